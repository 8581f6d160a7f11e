"""Kernels over a run of gap patterns, each with a block of one symmetric matrix.

Pattern g has the block at the rows and columns `columns[starts[g]:starts[g + 1]]`. `inverses`
holds the inverse blocks, K, end to end. Sums fill the lower triangle of `total` alone. An unsigned
index spares the test for a negative one.
"""

import math

import numpy as np

from altmin.core import lanes
from altmin.core.arrays import FloatArray, IntArray
from altmin.core.cholesky import mirror_lower
from altmin.core.jit import fortran_routine, kernel, lean_kernel
from altmin.core.lanes import SHORT
from altmin.core.small_inverses import ROWS, invert_lanes

_potrf = fortran_routine("lapack", "dpotrf")
_potri = fortran_routine("lapack", "dpotri")
_gemm = fortran_routine("blas", "dgemm")
# Fortran's upper triangle is the lower one of a C array.
_UPPER, _PLAIN = ord("U"), ord("N")
_LARGEST_IN_LANES = 200


def invert(
    matrix: FloatArray, columns: IntArray, starts: IntArray, counts: FloatArray, out: FloatArray
) -> float:
    """Fill `out` with the inverses, and return Σ count · log det block."""
    order = ROWS * math.ceil(np.diff(starts).max() / ROWS)
    if order <= _LARGEST_IN_LANES and len(counts) > SHORT / 2:
        # An odd width keeps the rows apart in the cache.
        work = lanes.aligned_zeros(2 * order + 1, order + 1, width=SHORT)
        logdet = _invert_small(matrix, columns, starts, counts, out, work)
    else:
        logdet = _invert_large(matrix, columns, starts, counts, out, np.zeros(1, np.intp))
    if not math.isfinite(logdet):
        raise np.linalg.LinAlgError("The matrix is too near to singular.")
    return logdet


@kernel
def _gather(matrix: FloatArray, index: IntArray, block: FloatArray) -> None:
    for i in range(len(index)):
        row = matrix[index[i]]
        for j in range(i + 1):
            block[i, j] = row[np.uintp(index[j])]


@kernel
def _scatter(weight: float, block: FloatArray, index: IntArray, total: FloatArray) -> None:
    for i in range(len(index)):
        row = total[index[i]]
        for j in range(i + 1):
            # Both halves: the rounding errors of a product cancel only together.
            row[np.uintp(index[j])] += weight / 2 * (block[i, j] + block[j, i])


@lean_kernel
def _invert_small(
    matrix: FloatArray,
    columns: IntArray,
    starts: IntArray,
    counts: FloatArray,
    inverses: FloatArray,
    work: FloatArray,
) -> float:
    """Eight at a time, padded with the identity. Sorted patterns have blocks of similar order."""
    logdet, offset = 0.0, 0
    for first in range(0, len(counts), SHORT):
        n_lanes, order = min(SHORT, len(counts) - first), 0
        for g in range(first, first + n_lanes):
            order = max(order, -((starts[g] - starts[g + 1]) // ROWS) * ROWS)
        for i in range(order):
            for j in range(i + 1):
                lanes.store(work, (i, j), lanes.filled_short((i == j) * 1.0))
        for lane in range(n_lanes):
            index = columns[starts[first + lane] : starts[first + lane + 1]]
            for i in range(len(index)):
                row = matrix[index[i]]
                for j in range(i + 1):
                    work[i, j, lane] = row[np.uintp(index[j])]
        invert_lanes(work, order)
        for lane in range(n_lanes):
            k = starts[first + lane + 1] - starts[first + lane]
            for i in range(k):
                logdet -= 2 * counts[first + lane] * math.log(work[2 * order, i, lane])
                for j in range(i + 1):
                    entry = work[i, j, lane]
                    inverses[np.uintp(offset + i * k + j)] = entry
                    inverses[np.uintp(offset + j * k + i)] = entry
            offset += k * k
    return logdet


@kernel
def _invert_large(
    matrix: FloatArray,
    columns: IntArray,
    starts: IntArray,
    counts: FloatArray,
    inverses: FloatArray,
    failed: IntArray,
) -> float:
    logdet, offset = 0.0, 0
    for g in range(len(counts)):
        index = columns[starts[g] : starts[g + 1]]
        k = len(index)
        if k == 0:
            continue
        block = inverses[offset : offset + k * k].reshape(k, k)
        offset += k * k
        _gather(matrix, index, block)
        _potrf((_UPPER, k, block, k, failed))
        if failed[0]:
            return np.nan
        for i in range(k):
            logdet += 2 * counts[g] * math.log(block[i, i])
        _potri((_UPPER, k, block, k, failed))
        mirror_lower(block)
    return logdet


@kernel
def add_up(
    inverses: FloatArray,
    columns: IntArray,
    starts: IntArray,
    counts: FloatArray,
    middle: FloatArray,
    scratch: FloatArray,
    total: FloatArray,
) -> None:
    """Add count · KMK to `total`, with M the block of `middle`; count · K if that is empty."""
    offset = 0
    for g in range(len(counts)):
        index = columns[starts[g] : starts[g + 1]]
        k = len(index)
        term = inverses[offset : offset + k * k].reshape(k, k)
        offset += k * k
        if k and len(middle):
            inverse, term = term, scratch[: k * k].reshape(k, k)
            half = scratch[k * k :]
            _gather(middle, index, term)
            mirror_lower(term)
            _gemm((_PLAIN, _PLAIN, k, k, k, 1.0, inverse, k, term, k, 0.0, half, k))
            _gemm((_PLAIN, _PLAIN, k, k, k, 1.0, half, k, inverse, k, 0.0, term, k))
        _scatter(counts[g], term, index, total)


@kernel
def solve_rows(
    inverses: FloatArray,
    columns: IntArray,
    starts: IntArray,
    row_starts: IntArray,
    precision: FloatArray,
    scratch: FloatArray,
    rows: FloatArray,
) -> None:
    """Overwrite the block's cells in each row z.

    Given the `precision` P, they are its gaps, and become their conditional means. If that is
    empty, they are its observed cells, and become Kz.
    """
    offset = 0
    for g in range(len(starts) - 1):
        index = columns[starts[g] : starts[g + 1]]
        k = len(index)
        inverse = inverses[offset : offset + k * k].reshape(k, k)
        offset += k * k
        for t in range(row_starts[g], row_starts[g + 1]):
            row = rows[t]
            for i in range(k):
                if len(precision):
                    weights, total = precision[index[i]], 0.0
                    for j in range(len(row)):
                        total -= weights[j] * row[j]
                    scratch[i] = total
                else:
                    scratch[i] = row[index[i]]
            for i in range(k):
                total = 0.0
                for j in range(k):
                    total += inverse[i, j] * scratch[j]
                row[index[i]] = total


@kernel
def add_forms(
    inverses: FloatArray,
    columns: IntArray,
    starts: IntArray,
    sign: float,
    vectors: FloatArray,
    scratch: FloatArray,
    totals: FloatArray,
) -> None:
    """Add `sign` · vᵀKv to each pattern's row of `totals`, for every column v of `vectors`."""
    offset, count = 0, vectors.shape[1]
    part, image = scratch[0], scratch[1]
    for g in range(len(starts) - 1):
        k = starts[g + 1] - starts[g]
        for i in range(k):
            row = vectors[columns[starts[g] + i]]
            for j in range(count):
                part[i, j] = row[j]
        if k and count:
            inverse = inverses[offset:]
            _gemm((_PLAIN, _PLAIN, count, k, k, sign, part, count, inverse, k, 0.0, image, count))
        for i in range(k):
            for j in range(count):
                totals[g, j] += part[i, j] * image[i, j]
        offset += k * k
