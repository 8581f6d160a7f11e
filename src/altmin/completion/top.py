"""Each user's best items, with no users × items array.

A panel of users, one to a lane, meets the items in order of falling length. It stops once the
Cauchy–Schwarz inequality says that no later item can enter any of their lists.
"""

from typing import Any, NamedTuple

import numpy as np

from altmin.completion.factors import Factors
from altmin.completion.sparse import Entries, Rows
from altmin.core.arrays import FloatArray, IntArray, RealArray
from altmin.core.jit import lean_kernel, part
from altmin.core.lanes import (
    PAIR_BYTES,
    aligned_zeros,
    largest,
    load_pair,
    maximum,
    store,
    zeros_like,
)
from altmin.core.threads import in_parts

_GROUP = 6


class Catalogue(NamedTuple):
    """The candidates, longest first. `lengths` and `best_biases` bound those from each place on."""

    positions: Any
    factors: RealArray
    biases: RealArray
    lengths: RealArray
    best_biases: RealArray


def catalogue(factors: RealArray, biases: RealArray, allowed: IntArray) -> Catalogue:
    lengths = np.sqrt(np.einsum("ij,ij->i", factors, factors))[allowed]
    order = np.argsort(-(lengths + np.maximum(biases[allowed], 0)), kind="stable")
    positions, spare = allowed[order].astype(np.int32), -len(order) % _GROUP
    own = np.pad(biases[positions], (0, spare), constant_values=-np.inf)
    bounds = (np.maximum.accumulate(bound[::-1])[::-1].copy() for bound in (lengths[order], own))
    return Catalogue(positions, np.pad(factors[positions], ((0, spare), (0, 0))), own, *bounds)


def best(
    items: Catalogue, factors: RealArray, users: IntArray, seen: Rows, n: int
) -> tuple[Any, FloatArray]:
    """For the `users`' rows of `factors`, their `n` best items but those `seen`, and the scores.

    A list that runs out ends in −1.
    """
    lanes, n = PAIR_BYTES // factors.itemsize, min(n, len(items.positions))
    found = np.full((len(users), n), -1, np.int32)
    scores = np.full(found.shape, -np.inf, factors.dtype)

    def task(first: int, end: int) -> None:
        space = aligned_zeros(factors.shape[1] + 2 + _GROUP, width=lanes, dtype=factors.dtype)
        # Python handles Ctrl-C only between kernels.
        step = max(2**27 // max(items.factors.size, 1), 1)
        for start in range(first, end, step):
            own = slice(start * lanes, min(start + step, end) * lanes)
            lists = found[own], scores[own]
            _best(items, factors, users[own], seen.starts, seen.columns, space, *lists)

    if found.size:
        in_parts(task, -(-len(users) // lanes), len(users) * (items.factors.size + 500) / 8)
    order = np.argsort(-scores, axis=1, kind="stable")
    return np.take_along_axis(found, order, 1), np.take_along_axis(scores, order, 1).astype(float)


def ranked(
    factors: Factors,
    entries: Entries,
    users: IntArray,
    n: int,
    *,
    implicit: bool,
    allowed: IntArray | None = None,
    with_seen: bool = False,
) -> tuple[IntArray, FloatArray]:
    """Each user's `n` best items and their scores. User −1 gets the biases, or popularity."""
    allowed = np.arange(entries.n_items) if allowed is None else allowed
    seen = (
        entries.rows._replace(starts=np.zeros_like(entries.rows.starts))
        if with_seen
        else entries.rows
    )
    is_cold = (users < 0) | (entries.users.counts[users] == 0)
    fallback = entries.popularity if implicit else factors.item_biases
    biases = factors.item_biases if factors.rank else fallback.astype(factors.items.dtype)
    items = catalogue(factors.items[:, : factors.rank], biases, allowed)
    found, scores = best(items, factors.users, np.maximum(users, 0), seen, n)
    if is_cold.any():
        usual = allowed[np.argsort(-fallback[allowed], kind="stable")[:n]]
        found[is_cold], scores[is_cold] = usual, fallback[usual]
    scores += (np.where(is_cold, 0, factors.user_biases[users]) + np.float64(factors.mean))[:, None]
    return found, scores


def nearest(
    factors: RealArray, trust: FloatArray, chosen: IntArray, n: int
) -> tuple[Any, FloatArray]:
    """For each `chosen` row but zeros, the others with the largest cosine times their `trust`."""
    lengths = np.linalg.norm(factors, axis=1)
    units = factors / np.where(lengths > 0, lengths, 1)[:, None]
    items = catalogue(
        units * trust[:, None].astype(units.dtype), np.zeros_like(lengths), np.flatnonzero(lengths)
    )
    own = Rows(np.arange(len(units) + 1), np.arange(len(units), dtype=np.int32), lengths, lengths)
    found, scores = best(items, units, chosen, own, n)
    found[lengths[chosen] == 0] = -1
    return found, np.clip(scores, -1, 1)


@lean_kernel
def _best(
    items: Catalogue,
    factors: RealArray,
    users: IntArray,
    starts: IntArray,
    seen: Any,
    space: RealArray,
    found: Any,
    scores: RealArray,
) -> None:
    rank, lanes, v = items.factors.shape[1], space.shape[1], items.factors
    # Below the panel come each user's bar for entry, their length, and a group's scores.
    bars, lengths, group = rank, rank + 1, rank + 2
    for first in range(0, len(users), lanes):
        size = min(lanes, len(users) - first)
        for lane in range(lanes):
            user, square = users[first + min(lane, size - 1)], 0.0
            for k in range(rank):
                space[k, lane] = factors[user, k]
                square += factors[user, k] ** 2
            space[lengths, lane] = np.sqrt(square) * 1.0001
            space[bars, lane] = -1e30 if lane < size else 1e30
        for j in range(0, len(items.positions), _GROUP):
            bar = load_pair(space, (bars,))
            reach = load_pair(space, (lengths,)) * items.lengths[j] + items.best_biases[j]
            if largest(reach - bar) <= 0:
                break
            j0, j1, j2 = np.uintp(j), np.uintp(j + 1), np.uintp(j + 2)
            j3, j4, j5 = np.uintp(j + 3), np.uintp(j + 4), np.uintp(j + 5)
            zero = zeros_like(bar)
            s0, s1, s2 = zero + items.biases[j0], zero + items.biases[j1], zero + items.biases[j2]
            s3, s4, s5 = zero + items.biases[j3], zero + items.biases[j4], zero + items.biases[j5]
            for column in range(np.uintp(rank)):
                u = load_pair(space, (column,))
                s0, s1, s2 = s0 + u * v[j0, column], s1 + u * v[j1, column], s2 + u * v[j2, column]
                s3, s4, s5 = s3 + u * v[j3, column], s4 + u * v[j4, column], s5 + u * v[j5, column]
            top = maximum(maximum(maximum(s0, s1), maximum(s2, s3)), maximum(s4, s5))
            if largest(top - bar) <= 0:
                continue
            store(space, (group,), s0)
            store(space, (group + 1,), s1)
            store(space, (group + 2,), s2)
            store(space, (group + 3,), s3)
            store(space, (group + 4,), s4)
            store(space, (group + 5,), s5)
            for m in range(_GROUP):
                if largest(load_pair(space, (group + m,)) - bar) <= 0:
                    continue
                for lane in range(size):
                    score = space[group + m, lane]
                    if score > space[bars, lane]:
                        row, item = first + lane, items.positions[j + m]
                        if not _holds(seen, starts[users[row]], starts[users[row] + 1], item):
                            _replace_least(found, scores, row, item, score)
                            space[bars, lane] = max(scores[row, 0], -1e30)


@part
def _holds(values: Any, first: int, end: int, wanted: int) -> bool:
    size = end - first
    while size > 1:
        half = size // 2
        first += half * (values[first + half] <= wanted)
        size -= half
    return bool(size == 1 and values[first] == wanted)


@part
def _replace_least(found: Any, scores: RealArray, row: int, item: int, score: float) -> None:
    """In a heap with the least score first."""
    place, n = 0, scores.shape[1]
    while 2 * place + 1 < n:
        child = 2 * place + 1
        if child + 1 < n and scores[row, child + 1] < scores[row, child]:
            child += 1
        if scores[row, child] >= score:
            break
        scores[row, place], found[row, place] = scores[row, child], found[row, child]
        place = child
    scores[row, place], found[row, place] = score, item
