"""Products of tall matrices of factors, whose rows are padded to whole lines.

BLAS would do, but its rounding may depend on its threads, and they would compete with ours.
"""

from typing import Any

import numpy as np

from altmin.core.arrays import FloatArray, RealArray
from altmin.core.jit import lean_kernel
from altmin.core.lanes import LINE_BYTES, aligned_zeros, line_length, load_line, store, zeros_like
from altmin.core.threads import in_parts

# A run of rows stays in the first cache; a block's sum is the same on any thread.
_RUN, _MOST_BLOCKS = 64, 32


def padded_zeros(n_rows: int, rank: int, dtype: Any) -> RealArray:
    line = LINE_BYTES // np.dtype(dtype).itemsize
    return aligned_zeros(n_rows, width=-(-rank // line) * line, dtype=dtype)


def padded(matrix: RealArray, dtype: Any, rank: int | None = None) -> RealArray:
    """A copy of the first `rank` columns, with zeros after them."""
    rank = matrix.shape[1] if rank is None else rank
    out = padded_zeros(len(matrix), rank, dtype)
    out[:, : min(rank, matrix.shape[1])] = matrix[:, :rank]
    return out


def gram(rows: RealArray, weights: FloatArray) -> FloatArray:
    """Σ weight · row rowᵀ."""
    width, n_blocks = rows.shape[1], min(len(rows) // (8 * _RUN) + 1, _MOST_BLOCKS)
    sums = np.zeros((n_blocks, width, width))

    def task(first: int, end: int) -> None:
        space = padded_zeros(_RUN + 4, width, rows.dtype)
        for block in range(first, end):
            own = slice(len(rows) * block // n_blocks, len(rows) * (block + 1) // n_blocks)
            _add_gram(rows[own], weights[own], space, sums[block])

    in_parts(task, n_blocks, rows.size * width / 2)
    lower = np.tril(sums.sum(axis=0))
    return np.asarray(lower + np.tril(lower, -1).T)


@lean_kernel
def _add_gram(rows: RealArray, weights: FloatArray, space: RealArray, sums: FloatArray) -> None:
    width, line = rows.shape[1], line_length(rows)
    for first in range(0, len(rows), _RUN):
        size = min(_RUN, len(rows) - first)
        for i in range(size):
            for c in range(0, width, line):
                store(space, (i, c), weights[first + i] * load_line(rows, (first + i, c)))
        for k in range(0, width, 4):
            for c in range(0, k + 1, line):
                s0 = s1 = s2 = s3 = zeros_like(load_line(space, (0, 0)))
                for i in range(np.uintp(size)):
                    x = load_line(rows, (first + np.intp(i), c))
                    s0 += space[i, np.uintp(k)] * x
                    s1 += space[i, np.uintp(k + 1)] * x
                    s2 += space[i, np.uintp(k + 2)] * x
                    s3 += space[i, np.uintp(k + 3)] * x
                store(space, (_RUN, 0), s0)
                store(space, (_RUN + 1, 0), s1)
                store(space, (_RUN + 2, 0), s2)
                store(space, (_RUN + 3, 0), s3)
                for m in range(4):
                    for lane in range(line):
                        sums[np.uintp(k + m), np.uintp(c + lane)] += space[_RUN + m, lane]


def transform(rows: RealArray, matrix: FloatArray) -> None:
    """Replace `rows` by their product with a square `matrix`."""
    own = padded_zeros(rows.shape[1], rows.shape[1], rows.dtype)
    own[: len(matrix), : len(matrix)] = matrix

    def task(first: int, end: int) -> None:
        _transform(rows[first:end], own, padded_zeros(8, len(own), rows.dtype))

    in_parts(task, len(rows), rows.size * len(own))


@lean_kernel
def _transform(rows: RealArray, matrix: RealArray, space: RealArray) -> None:
    width, line = rows.shape[1], line_length(rows)
    for first in range(0, len(rows), 4):
        size = min(4, len(rows) - first)
        for i in range(size):
            for c in range(0, width, line):
                store(space, (i, c), load_line(rows, (first + i, c)))
        for c in range(0, width, line):
            s0 = s1 = s2 = s3 = zeros_like(load_line(space, (0, 0)))
            for k in range(np.uintp(width)):
                x = load_line(matrix, (k, c))
                s0 += space[0, k] * x
                s1 += space[1, k] * x
                s2 += space[2, k] * x
                s3 += space[3, k] * x
            store(space, (4, c), s0)
            store(space, (5, c), s1)
            store(space, (6, c), s2)
            store(space, (7, c), s3)
        for i in range(size):
            for c in range(0, width, line):
                store(rows, (first + i, c), load_line(space, (4 + i, c)))
