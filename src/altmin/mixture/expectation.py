"""The E-step's kernels, on tiles of WIDTH rows that are stored column by column.

A component is a (d + 1, d + 1) array: its covariance, with its mean below and its weight in the
corner. Its sums over rows, of r·[x − μ, 1][x − μ, 1]ᵀ, have that layout too. Its whitener holds
U = L⁻¹ for the covariance LLᵀ, then the column −Uμ, and in the corner the logarithm of its
weight times its density at the mean.
"""

import math
from typing import Any

from altmin.core import lanes
from altmin.core.arrays import FloatArray, IntArray
from altmin.core.jit import lean_kernel, part
from altmin.core.lane_functions import exp, log
from altmin.core.lanes import WIDTH, load, store
from altmin.mixture.gaps import add_uncertainty, conditional_moments, fill_tile, set_precisions

#: Tiles whose sums are taken together: enough to repay adding up the lanes, yet within the cache.
GROUP = 12


@part
def _log_density(
    tiles: FloatArray,
    tile: int,
    whiteners: FloatArray,
    c: int,
    diagonal: bool,
    logs: FloatArray,
    slot: int,
) -> None:
    d = tiles.shape[1]
    squares = lanes.filled(0.0)
    if diagonal:
        for i in range(d):
            first = whiteners[c, i, i] * load(tiles, (tile, i)) + whiteners[c, i, d]
            squares += first * first
    else:
        for pair in range((d + 1) // 2):
            i = 2 * pair
            first, second = (
                lanes.filled(whiteners[c, i, d]),
                lanes.filled(whiteners[c, i + 1, d] if i + 1 < d else 0.0),
            )
            for j in range(min(i + 2, d)):
                column = load(tiles, (tile, j))
                first += whiteners[c, i, j] * column
                second += whiteners[c, i + 1, j] * column
            squares += first * first + second * second
    store(logs, (slot, c), whiteners[c, d, d] - 0.5 * squares)


@part
def weigh_tile(
    tiles: FloatArray,
    tile: int,
    components: FloatArray,
    whiteners: FloatArray,
    diagonal: bool,
    known: IntArray,
    gaps: Any,
    roots: FloatArray,
    slot: int,
) -> None:
    """Put the square root of each responsibility in `roots[slot]`, and then the log-density."""
    k = len(components)
    for c in range(k):
        if gaps is None:
            _log_density(tiles, tile, whiteners, c, diagonal, roots, slot)
        else:
            fill_tile(tiles, tile, components[c], c, diagonal, gaps, slot * k + c)
            _log_density(gaps.completed, slot * k + c, whiteners, c, diagonal, roots, slot)
            store(roots, (slot, c), load(roots, (slot, c)) + load(gaps.corrections, (0,)))
    if len(known):
        for lane in range(WIDTH):
            for c in range(k):
                if 0 <= known[tile, lane] != c:
                    roots[slot, c, lane] = -math.inf
    top, total = lanes.filled(-1e300), lanes.filled(0.0)
    for c in range(k):
        top = lanes.maximum(load(roots, (slot, c)), top)
    for c in range(k):
        # Smaller numbers would soon be subnormal, and those are slow.
        root = exp(lanes.maximum(0.5 * (load(roots, (slot, c)) - top), -150.0))
        store(roots, (slot, c), root)
        total += root * root
    scale = lanes.sqrt(1.0 / total)
    for c in range(k):
        store(roots, (slot, c), load(roots, (slot, c)) * scale)
    store(roots, (slot, k), top + log(total))


@part
def _add_products(terms: FloatArray, count: int, diagonal: bool, sums: FloatArray) -> None:
    """Add the products of the columns of `terms` to the lower triangle of `sums`."""
    d = len(sums) - 1
    if diagonal:
        for i in range(d + 1):
            own, mixed = lanes.filled(0.0), lanes.filled(0.0)
            for slot in range(count):
                column = load(terms, (i, slot))
                own += column * column
                mixed += column * load(terms, (d, slot))
            sums[d, i] += lanes.total(mixed)
            if i < d:
                sums[i, i] += lanes.total(own)
        return
    for pair in range(d // 2 + 1):
        i = d - 2 * pair
        above = max(i - 1, 0)
        for half in range(i // 2 + 1):
            j = 2 * half
            right = min(j + 1, d)
            a, b, c, e = lanes.filled(0.0), lanes.filled(0.0), lanes.filled(0.0), lanes.filled(0.0)
            for slot in range(count):
                row, row_above = load(terms, (i, slot)), load(terms, (above, slot))
                column, next_column = load(terms, (j, slot)), load(terms, (right, slot))
                a += row * column
                b += row * next_column
                c += row_above * column
                e += row_above * next_column
            sums[i, j] += lanes.total(a)
            if j + 1 <= i:
                sums[i, j + 1] += lanes.total(b)
                sums[above, j] += lanes.total(c)
            if j + 1 < i:
                sums[above, j + 1] += lanes.total(e)


@part
def _add_group(
    tiles: FloatArray,
    root_weights: FloatArray,
    start: int,
    count: int,
    components: FloatArray,
    diagonal: bool,
    gaps: Any,
    roots: FloatArray,
    terms: FloatArray,
    sums: FloatArray,
) -> None:
    k, d = len(components), tiles.shape[1]
    for c in range(k):
        for slot in range(count):
            root = load(roots, (slot, c)) * load(root_weights, (start + slot,))
            store(terms, (d, slot), root)
            for j in range(d):
                if gaps is None:
                    column = load(tiles, (start + slot, j))
                else:
                    column = load(gaps.completed, (slot * k + c, j))
                store(terms, (j, slot), root * (column - components[c, d, j]))
        _add_products(terms, count, diagonal, sums[c])
        if gaps is not None:
            add_uncertainty(start, count, c, diagonal, gaps, terms[d], sums[c])


@lean_kernel
def add_sums(
    tiles: FloatArray,
    root_weights: FloatArray,
    known: IntArray,
    first: int,
    end: int,
    components: FloatArray,
    whiteners: FloatArray,
    diagonal: bool,
    gaps: Any,
    roots: FloatArray,
    terms: FloatArray,
    sums: FloatArray,
    logliks: FloatArray,
) -> None:
    """For each of several mixtures, add some tiles to its sums and its log-likelihood."""
    k = components.shape[1]
    for m in range(len(components)):
        own, whitener = components[m], whiteners[m]
        if gaps is not None:
            set_precisions(whitener, diagonal, gaps)
        for group in range((end - first + GROUP - 1) // GROUP):
            start = first + group * GROUP
            count, logs = min(GROUP, end - start), lanes.filled(0.0)
            for slot in range(count):
                weigh_tile(tiles, start + slot, own, whitener, diagonal, known, gaps, roots, slot)
                root = load(root_weights, (start + slot,))
                logs += root * root * load(roots, (slot, k))
            logliks[m] += lanes.total(logs)
            _add_group(
                tiles, root_weights, start, count, own, diagonal, gaps, roots, terms, sums[m]
            )


@lean_kernel
def describe_tiles(
    tiles: FloatArray,
    known: IntArray,
    first: int,
    components: FloatArray,
    whiteners: FloatArray,
    diagonal: bool,
    gaps: Any,
    roots: FloatArray,
    fills: FloatArray,
) -> None:
    """`weigh_tile` for as many tiles as `roots` holds, and `conditional_moments` if asked for."""
    if gaps is not None:
        set_precisions(whiteners, diagonal, gaps)
    for slot in range(len(roots)):
        own = roots[slot : slot + 1]
        weigh_tile(tiles, first + slot, components, whiteners, diagonal, known, gaps, own, 0 * slot)
        if gaps is not None:  # noqa: SIM102  Numba drops only a plain test for None.
            if len(fills):
                conditional_moments(first + slot, diagonal, gaps, roots[slot], fills[slot])
