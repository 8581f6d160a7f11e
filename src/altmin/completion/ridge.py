"""Half a sweep: a ridge regression for each row, by conjugate gradients from its last solution.

Row i has factors x and a bias a. With s = a + xᵀv over the factors v of its entries, it minimises

    Σ w(y − s)² + λ|x|² + κa²                          for ratings y, less the other biases
    xᵀGx + Σ [(1 + w)(1 − s)² − s²] + λ|x|²            for implicit feedback; G = VᵀV is diagonal

A step costs O(entries × rank), where a Cholesky solve would cost rank times as much.
"""

from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from altmin.completion.sparse import Rows
from altmin.core.arrays import FloatArray, IntArray, RealArray
from altmin.core.jit import inline_part, lean_kernel, part
from altmin.core.lanes import (
    LINE_BYTES,
    aligned_zeros,
    line_length,
    load_line,
    maximum,
    prefetch,
    store,
    total,
    zeros_like,
)
from altmin.core.threads import in_parts

# Rows of the vectors' space. The bias comes after the factors.
_START, _X, _RESIDUAL, _DIRECTION, _PRODUCT, _INVERSE, _PENALTY, _RIDGE = range(8)
# Rows of the entries' space.
_WEIGHT, _PULL, _SCORE = range(3)
_AHEAD = 16


class Half(NamedTuple):
    """`own` and `own_biases` are solved for, in place. A `confidence` of 0 means ratings.

    `gram` is the diagonal of G, as one padded row.

    Each row moves `relaxation` times as far as its `steps` take it. With no steps, it moves by that
    multiple of minus half its gradient over its λ, which from zero is a sparse product.
    """

    own: RealArray
    own_biases: RealArray
    other: RealArray
    other_biases: RealArray
    mean: float
    penalties: FloatArray
    bias_penalty: float
    confidence: float
    gram: RealArray
    steps: int
    relaxation: float


@singledispatch
def solve(side: Any, half: Half) -> tuple[float, float]:
    """The misfit afterwards, without penalties, and how much the unrelaxed steps gained.

    `side` is a `Side`, or another kind that has been registered.
    """
    dtype, width = half.own.dtype, half.own.shape[1]
    sums = np.zeros((len(side.blocks) - 1, 2))
    tiny = float(np.finfo(dtype).eps) ** 2

    def task(first: int, end: int) -> None:
        vectors = aligned_zeros(8, width=width + LINE_BYTES // dtype.itemsize, dtype=dtype)
        cells = np.zeros((3, side.longest + 4), dtype)
        index = np.zeros(side.longest + 4 + _AHEAD, np.uint32)
        blocks = side.blocks[first : end + 1]
        _solve_blocks(side.rows, half, blocks, tiny, vectors, cells, index, sums[first:end])

    in_parts(task, len(sums), 2 * len(side.rows.columns) * (width + 32) * (half.steps + 1))
    misfit, gain = sums.sum(axis=0)
    return max(float(misfit), 0.0), float(gain)


@lean_kernel
def _solve_blocks(
    rows: Rows,
    half: Half,
    blocks: IntArray,
    tiny: float,
    vectors: RealArray,
    cells: RealArray,
    index: Any,
    sums: FloatArray,
) -> None:
    width, line = half.own.shape[1], line_length(vectors)
    for block in range(len(sums)):
        for row in range(blocks[block], blocks[block + 1]):
            count = _gather(rows, row, half, cells, index)
            for c in range(0, width, line):
                x = load_line(half.own, (row, c))
                store(vectors, (_START, c), x)
                store(vectors, (_X, c), x)
                store(vectors, (_PENALTY, c), zeros_like(x) + half.penalties[row])
                store(vectors, (_RIDGE, c), load_line(half.gram, (0, c)) + half.penalties[row])
            vectors[_START, width] = vectors[_X, width] = half.own_biases[row]
            vectors[_RIDGE, width] = vectors[_PENALTY, width] = half.bias_penalty

            _multiply(half.other, cells, index, count, vectors, _X, True)
            loss = _misfit(rows, row, half, cells) + _square(vectors, _RIDGE)
            gain = _descend(half, cells, index, count, vectors, tiny * (loss + count))

            omega, misfit = half.relaxation, loss - _square(vectors, _PENALTY)
            for c in range(0, width + line, line):
                start = load_line(vectors, (_START, c))
                if half.steps:
                    x = start + omega * (load_line(vectors, (_X, c)) - start)
                else:
                    x = start + omega / half.penalties[row] * load_line(vectors, (_RESIDUAL, c))
                store(vectors, (_X, c), x)
                if c < width:
                    store(half.own, (row, c), x)
            if half.steps:
                half.own_biases[row] = vectors[_X, width]
                misfit = loss - omega * (2 - omega) * gain - _square(vectors, _PENALTY)
            sums[block, 0] += misfit
            sums[block, 1] += gain


@part
def _gather(rows: Rows, row: int, half: Half, cells: RealArray, index: Any) -> int:
    """Lay out a row's entries, padded to fours, and the next ones' columns to fetch ahead."""
    first = np.uintp(rows.starts[row])
    count = rows.starts[row + 1] - rows.starts[row]
    for e in range(np.uintp(min(count + 4 + _AHEAD, len(rows.columns) - rows.starts[row]))):
        index[e] = rows.columns[first + e]
    if half.confidence:
        for e in range(np.uintp(count)):
            cells[_WEIGHT, e] = half.confidence * rows.values[first + e]
            cells[_PULL, e] = 1 + cells[_WEIGHT, e]
    else:
        for e in range(np.uintp(count)):
            weight = rows.weights[first + e] if len(rows.weights) else 1
            cells[_WEIGHT, e] = weight
            cells[_PULL, e] = weight * (
                rows.values[first + e] - half.mean - half.other_biases[index[e]]
            )
    for spare in range(count, count + 4):
        cells[_WEIGHT, spare] = cells[_PULL, spare] = 0
    return int(count)


@part
def _misfit(rows: Rows, row: int, half: Half, cells: RealArray) -> float:
    misfit = 0.0
    for e in range(np.uintp(rows.starts[row + 1] - rows.starts[row])):
        weight, pull, score = cells[_WEIGHT, e], cells[_PULL, e], cells[_SCORE, e]
        slope = weight * score - pull
        misfit += score * (slope - pull) + pull if half.confidence else slope * slope / weight
    return misfit


@inline_part
def _square(vectors: RealArray, weights: int) -> float:
    sums = zeros_like(load_line(vectors, (0, 0)))
    for c in range(0, vectors.shape[1], line_length(vectors)):
        x = load_line(vectors, (_X, c))
        sums += x * x * load_line(vectors, (weights, c))
    return float(total(sums))


@inline_part
def _multiply(
    other: RealArray,
    cells: RealArray,
    index: Any,
    count: int,
    vectors: RealArray,
    source: int,
    is_first: bool,
) -> None:
    """The Hessian times row `source`. The first pass makes it a gradient, and sums the diagonal."""
    width, line = other.shape[1], line_length(other)
    shift, zero = vectors[source, width], zeros_like(load_line(vectors, (0, 0)))
    slopes = weights = 0.0
    for c in range(0, width + line, line):
        ridge = load_line(vectors, (_RIDGE, c))
        store(vectors, (_PRODUCT, c), ridge * load_line(vectors, (source, c)))
        if is_first:
            store(vectors, (_INVERSE, c), ridge)
    for first in range(0, count, 4):
        e0, e1, e2, e3 = (
            np.uintp(first),
            np.uintp(first + 1),
            np.uintp(first + 2),
            np.uintp(first + 3),
        )
        j0, j1, j2, j3 = index[e0], index[e1], index[e2], index[e3]
        if is_first or count > 1000:
            for ahead in range(first + _AHEAD, first + _AHEAD + 4):
                for c in range(0, width, line):
                    prefetch(other, (index[np.uintp(ahead)], c))
        s0 = s1 = s2 = s3 = zero
        for c in range(0, width, line):
            p = load_line(vectors, (source, c))
            s0 += p * load_line(other, (j0, c))
            s1 += p * load_line(other, (j1, c))
            s2 += p * load_line(other, (j2, c))
            s3 += p * load_line(other, (j3, c))
        d0, d1, d2, d3 = total(s0) + shift, total(s1) + shift, total(s2) + shift, total(s3) + shift
        w0, w1, w2, w3 = (
            cells[_WEIGHT, e0],
            cells[_WEIGHT, e1],
            cells[_WEIGHT, e2],
            cells[_WEIGHT, e3],
        )
        g0, g1, g2, g3 = w0 * d0, w1 * d1, w2 * d2, w3 * d3
        if is_first:
            cells[_SCORE, e0], cells[_SCORE, e1] = d0, d1
            cells[_SCORE, e2], cells[_SCORE, e3] = d2, d3
            g0, g1 = g0 - cells[_PULL, e0], g1 - cells[_PULL, e1]
            g2, g3 = g2 - cells[_PULL, e2], g3 - cells[_PULL, e3]
            weights += (w0 + w1) + (w2 + w3)
        slopes += (g0 + g1) + (g2 + g3)
        for c in range(0, width, line):
            v0, v1 = load_line(other, (j0, c)), load_line(other, (j1, c))
            v2, v3 = load_line(other, (j2, c)), load_line(other, (j3, c))
            more = g0 * v0 + g1 * v1 + g2 * v2 + g3 * v3
            store(vectors, (_PRODUCT, c), load_line(vectors, (_PRODUCT, c)) + more)
            if is_first:
                more = w0 * v0 * v0 + w1 * v1 * v1 + w2 * v2 * v2 + w3 * v3 * v3
                store(vectors, (_INVERSE, c), load_line(vectors, (_INVERSE, c)) + more)
    vectors[_PRODUCT, width] += slopes
    if is_first:
        vectors[_INVERSE, width] += weights


@part
def _descend(
    half: Half, cells: RealArray, index: Any, count: int, vectors: RealArray, floor: float
) -> float:
    """Conjugate gradients, preconditioned by the diagonal. Returns the fall in the objective."""
    width, line = half.own.shape[1], line_length(vectors)
    zero = zeros_like(load_line(vectors, (0, 0)))
    for c in range(0, width + line, line):
        store(vectors, (_INVERSE, c), 1 / maximum(load_line(vectors, (_INVERSE, c)), 1e-20))
        store(vectors, (_RESIDUAL, c), zero)
        store(vectors, (_DIRECTION, c), zero)
    if half.confidence:
        vectors[_INVERSE, width] = 0
    length, size, gain = 1.0, np.inf, 0.0
    for _ in range(max(half.steps, 1)):
        sums = zero
        for c in range(0, width + line, line):
            r = load_line(vectors, (_RESIDUAL, c)) - length * load_line(vectors, (_PRODUCT, c))
            store(vectors, (_RESIDUAL, c), r)
            sums += r * r * load_line(vectors, (_INVERSE, c))
        last, size = size, float(total(sums))
        if not half.steps:
            return size
        if not size > floor:
            break
        for c in range(0, width + line, line):
            z = load_line(vectors, (_RESIDUAL, c)) * load_line(vectors, (_INVERSE, c))
            store(vectors, (_DIRECTION, c), z + size / last * load_line(vectors, (_DIRECTION, c)))
        _multiply(half.other, cells, index, count, vectors, _DIRECTION, False)
        sums = zero
        for c in range(0, width + line, line):
            sums += load_line(vectors, (_DIRECTION, c)) * load_line(vectors, (_PRODUCT, c))
        # Rounding, in a direction that the row's entries leave free, has almost no curvature.
        if not total(sums) > 1e-6 * size:
            break
        length = size / total(sums)
        gain += length * size
        for c in range(0, width + line, line):
            x = load_line(vectors, (_X, c)) + length * load_line(vectors, (_DIRECTION, c))
            store(vectors, (_X, c), x)
    return gain
