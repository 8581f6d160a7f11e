"""Kernels for rows with missing cells m, given a component of precision P.

The gaps have the mean μₘ − Pₘₘ⁻¹Pₘₒ(xₒ − μₒ) and the covariance Pₘₘ⁻¹. The density of the observed
cells is that of the row so completed, over that of the gaps at their mean.
"""

import math
from typing import NamedTuple

from altmin.core.arrays import FloatArray, IntArray
from altmin.core.jit import part
from altmin.core.lanes import WIDTH, load, store


class Gaps(NamedTuple):
    """Each row's pattern g lacks `columns[starts[g]:starts[g + 1]]`. The rest is working space."""

    patterns: IntArray
    starts: IntArray
    columns: IntArray
    precisions: FloatArray
    completed: FloatArray
    corrections: FloatArray
    inverse: FloatArray


@part
def set_precisions(whiteners: FloatArray, diagonal: bool, gaps: Gaps) -> None:
    d = whiteners.shape[1] - 1
    for c in range(len(whiteners)):
        for i in range(d):
            for j in range(i if diagonal else 0, i + 1):
                total = 0.0
                for row in range(i, i + 1 if diagonal else d):
                    total += whiteners[c, row, i] * whiteners[c, row, j]
                gaps.precisions[c, i, j] = gaps.precisions[c, j, i] = total


@part
def _invert(pattern: int, c: int, diagonal: bool, gaps: Gaps) -> float:
    """Put Pₘₘ⁻¹ in `gaps.inverse`, by elimination, and return ½ log det 2πPₘₘ⁻¹."""
    index, block = gaps.columns[gaps.starts[pattern] : gaps.starts[pattern + 1]], gaps.inverse
    size, logdet = len(index), 0.0
    for i in range(size):
        for j in range(size):
            block[i, j] = 0.0 if diagonal and i != j else gaps.precisions[c, index[i], index[j]]
    for p in range(size):
        scale = 1 / block[p, p]
        logdet += math.log(2 * math.pi * scale)
        block[p, p] = 1.0
        for j in range(size):
            block[p, j] *= scale
        for i in range(0 if diagonal else size):
            if i != p:
                factor, block[i, p] = block[i, p], 0.0
                for j in range(size):
                    block[i, j] -= factor * block[p, j]
    return logdet / 2


@part
def fill_tile(
    tiles: FloatArray,
    tile: int,
    component: FloatArray,
    c: int,
    diagonal: bool,
    gaps: Gaps,
    slot: int,
) -> None:
    """Complete the tile in `gaps.completed[slot]`, and set what to add to its log-densities."""
    d, completed, pulls = tiles.shape[1], gaps.completed[slot], gaps.inverse[-1]
    for j in range(d):
        store(completed, (j,), load(tiles, (tile, j)))
    last, correction = -1, 0.0
    for lane in range(WIDTH):
        pattern = gaps.patterns[tile, lane]
        if pattern != last:
            last, correction = pattern, _invert(pattern, c, diagonal, gaps)
        gaps.corrections[0, lane] = correction
        index = gaps.columns[gaps.starts[pattern] : gaps.starts[pattern + 1]]
        for j in index:
            completed[j, lane] = component[d, j]
        size = 0 if diagonal else len(index)
        for i in range(size):
            pull = 0.0
            for j in range(d):
                pull += gaps.precisions[c, index[i], j] * (completed[j, lane] - component[d, j])
            pulls[i] = pull
        for i in range(size):
            for j in range(size):
                completed[index[i], lane] -= gaps.inverse[i, j] * pulls[j]


@part
def add_uncertainty(
    start: int, count: int, c: int, diagonal: bool, gaps: Gaps, roots: FloatArray, sums: FloatArray
) -> None:
    """Add the covariance of each row's gaps, times its root squared, to the lower triangle."""
    patterns, total = gaps.patterns[start:], 0.0
    for row in range(count * WIDTH):
        pattern = patterns[row // WIDTH, row % WIDTH]
        total += roots[row // WIDTH, row % WIDTH] ** 2
        if row + 1 < count * WIDTH and patterns[(row + 1) // WIDTH, (row + 1) % WIDTH] == pattern:
            continue
        if total > 1e-30:
            _invert(pattern, c, diagonal, gaps)
            index = gaps.columns[gaps.starts[pattern] : gaps.starts[pattern + 1]]
            for i in range(len(index)):
                for j in range(i + 1):
                    sums[index[i], index[j]] += total * gaps.inverse[i, j]
        total = 0.0


@part
def conditional_moments(
    tile: int, diagonal: bool, gaps: Gaps, roots: FloatArray, fills: FloatArray
) -> None:
    """Add the mixture's mean of each gap to `fills[0]`, and its variance to `fills[1]`."""
    for lane in range(WIDTH):
        pattern = gaps.patterns[tile, lane]
        index = gaps.columns[gaps.starts[pattern] : gaps.starts[pattern + 1]]
        for c in range(len(gaps.precisions)):
            for j in index:
                fills[0, j, lane] += roots[c, lane] ** 2 * gaps.completed[c, j, lane]
        for c in range(len(gaps.precisions)):
            _invert(pattern, c, diagonal, gaps)
            for i, j in enumerate(index):
                spread = (gaps.completed[c, j, lane] - fills[0, j, lane]) ** 2
                fills[1, j, lane] += roots[c, lane] ** 2 * (gaps.inverse[i, i] + spread)
