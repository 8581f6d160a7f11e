"""Funk's stochastic gradient method, on the objective of `als`.

Users and items each fall into bands. Blocks that share no band run at once, and the order of
the updates to any row is the same for every number of threads (Gemulla and others, 2011).
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from altmin.completion.als import ITEMS, USERS, Iterate, Problem, Settings
from altmin.completion.factors import Factors
from altmin.core.arrays import FloatArray, IntArray, RealArray
from altmin.core.convergence import Controls, Convergence
from altmin.core.gaps import starts_of
from altmin.core.jit import lean_kernel
from altmin.core.lanes import line_length, load_line, prefetch, store, total, zeros_like
from altmin.core.loop import Stop, iterate
from altmin.core.threads import in_parts

_BANDS = 16
_FIRST_STEP, _LAST_STEP = 0.04, 1e-3


class _Stream(NamedTuple):
    """The entries, shuffled within each block."""

    users: Any
    items: Any
    values: RealArray
    weights: RealArray


class _Side(NamedTuple):
    """`shares` is 1 over each row's count: every entry bears that much of its penalty."""

    factors: RealArray
    biases: RealArray
    shares: FloatArray
    penalties: FloatArray
    bias_penalty: float


@dataclass(frozen=True, eq=False)
class _Epoch:
    state: Iterate
    step: float
    residual: float

    @property
    def objective(self) -> float:
        return self.state.objective


def descend(
    problem: Problem, settings: Settings, factors: Factors, controls: Controls, seed: int
) -> Convergence:
    """Fit `factors` in place. The step halves whenever an epoch gains little, until it is tiny."""
    generator = np.random.default_rng(seed)
    stream, starts = _shuffled(problem, generator)
    users, items = (
        _Side(
            factors.rows(side),
            factors.biases(side),
            1 / np.maximum(problem.side(side).counts, 1),
            settings.ridge * problem.scales[side],
            float(settings.bias_penalty(side)),
        )
        for side in (USERS, ITEMS)
    )

    def epoch(last: _Epoch) -> _Epoch:
        if last.step < _LAST_STEP:
            raise Stop("early_stopped")
        for shift in generator.permutation(_BANDS).tolist():

            def task(first: int, end: int, shift: int = shift) -> None:
                for band in range(first, end):
                    block = band * _BANDS + (band + shift) % _BANDS
                    _update(
                        stream,
                        starts[block],
                        starts[block + 1],
                        users,
                        items,
                        factors.mean,
                        last.step,
                    )

            in_parts(task, _BANDS, len(stream.users) * (settings.rank + 32) * 4 / _BANDS)
        factors.centre_biases()
        state = Iterate.at(problem, settings, factors)
        gain = sum(problem.solve(factors, settings, side)[1] for side in (USERS, ITEMS))
        is_slow = state.objective > (1 - 2e-3) * last.objective
        return _Epoch(state, last.step / (1 + is_slow), math.sqrt(gain / (state.objective or 1)))

    first = _Epoch(Iterate.at(problem, settings, factors), _FIRST_STEP, 1.0)
    return iterate(epoch, first, controls)[1]


def _shuffled(problem: Problem, generator: np.random.Generator) -> tuple[_Stream, IntArray]:
    entries, rows = problem.entries, problem.entries.rows
    users, items = (
        (problem.side(side).rows.starts[:-1] * _BANDS // (len(entries) + 1)).astype(np.uint8)
        for side in (USERS, ITEMS)
    )
    owners, order = entries.owners(), generator.permutation(len(entries))
    blocks = (users[owners] * _BANDS + items[rows.columns])[order]
    order = order[np.argsort(blocks, kind="stable")]
    stream = _Stream(*(own[order] if len(own) else own for own in (owners, *rows[1:])))
    return stream, starts_of(np.bincount(blocks, minlength=_BANDS**2))


@lean_kernel
def _update(
    stream: _Stream, first: int, end: int, users: _Side, items: _Side, mean: float, step: float
) -> None:
    left, right, line = users.factors, items.factors, line_length(users.factors)
    for e in range(first, end):
        i, j, ahead = stream.users[e], stream.items[e], min(e + 6, end - 1)
        sums = zeros_like(load_line(left, (0, 0)))
        for c in range(0, left.shape[1], line):
            prefetch(left, (stream.users[ahead], c))
            prefetch(right, (stream.items[ahead], c))
            sums += load_line(left, (i, c)) * load_line(right, (j, c))
        error = stream.values[e] - mean - users.biases[i] - items.biases[j] - total(sums)
        # Heavy weights, far outliers and penalties are all damped, so that no step can diverge.
        rate = step * (stream.weights[e] if len(stream.weights) else 1)
        push = rate * error / (1 + rate * (2 + abs(error)))
        user_rate, item_rate = step * users.shares[i], step * items.shares[j]
        users.biases[i] = (users.biases[i] + push) / (1 + user_rate * users.bias_penalty)
        items.biases[j] = (items.biases[j] + push) / (1 + item_rate * items.bias_penalty)
        user_kept = 1 / (1 + user_rate * users.penalties[i])
        item_kept = 1 / (1 + item_rate * items.penalties[j])
        for c in range(0, left.shape[1], line):
            u, v = load_line(left, (i, c)), load_line(right, (j, c))
            store(left, (i, c), (u + push * v) * user_kept)
            store(right, (j, c), (v + push * u) * item_kept)
