"""Kernels for f = log det Ω + tr(Ω⁻¹Y) and its derivatives, for a stored basis.

`flat` holds a basis matrix in each row. `work` holds three matrices: a Cholesky factor of Ω, its
inverse P, and PYP. Each kernel is a few LAPACK calls, so one version serves every size.
"""

import math

import numpy as np

from altmin.core.arrays import FloatArray, IntArray
from altmin.core.cholesky import mirror_lower
from altmin.core.jit import fortran_routine, kernel

_gemv = fortran_routine("blas", "dgemv")
_gemm = fortran_routine("blas", "dgemm")
_trmm = fortran_routine("blas", "dtrmm")
_trsm = fortran_routine("blas", "dtrsm")
_syrk = fortran_routine("blas", "dsyrk")
_potrf = fortran_routine("lapack", "dpotrf")
_potri = fortran_routine("lapack", "dpotri")
# As Fortran sees them: it takes each C array for its transpose.
_UPPER, _LEFT, _PLAIN, _TRANSPOSED = map(ord, "ULNT")


@kernel
def evaluate(
    flat: FloatArray,
    coefficients: FloatArray,
    sample: FloatArray,
    work: FloatArray,
    precisions: FloatArray,
    failed: IntArray,
) -> tuple[float, float, float]:
    """log det Ω, tr(PY) and the mean of ΩᵢᵢPᵢᵢ, or NaN unless Ω is positive definite."""
    n, factor, inverse = len(sample), work[0], work[1]
    _gemv((_PLAIN, n * n, len(flat), 1.0, flat, n * n, coefficients, 1, 0.0, factor, 1))
    for i in range(n):
        precisions[i] = factor[i, i]
    _potrf((_UPPER, n, factor, n, failed))
    if failed[0]:
        return np.nan, np.nan, np.nan
    logdet = trace = inflation = 0.0
    for i in range(n):
        logdet += 2 * math.log(factor[i, i])
        for j in range(i + 1):
            inverse[i, j] = factor[i, j]
    _potri((_UPPER, n, inverse, n, failed))
    for i in range(n):
        inflation += precisions[i] * inverse[i, i]
        precisions[i] = inverse[i, i]
        row = inverse[i, i] * sample[i, i] / 2
        for j in range(i):
            row += inverse[i, j] * sample[i, j]
        trace += 2 * row
    return logdet, trace, inflation / n


@kernel
def differentiate(
    flat: FloatArray, root: FloatArray, weight: float, work: FloatArray, gradient: FloatArray
) -> None:
    """The gradient of `weight` · log det Ω + tr(PY), with Y = RRᵀ for a lower triangular `root`."""
    n, inverse, sandwich = len(root), mirror_lower(work[1]), work[2]
    half = np.empty((n, n))
    for i in range(n):
        for j in range(n):
            half[i, j] = inverse[i, j]
    _trmm((_LEFT, _UPPER, _PLAIN, _PLAIN, n, n, 1.0, root, n, half, n))
    _syrk((_UPPER, _TRANSPOSED, n, n, 1.0, half, n, 0.0, sandwich, n))
    mirror_lower(sandwich)
    for i in range(n):
        for j in range(n):
            half[i, j] = weight * inverse[i, j] - sandwich[i, j]
    _gemv((_TRANSPOSED, n * n, len(flat), 1.0, flat, n * n, half, 1, 0.0, gradient, 1))


@kernel
def curvatures(flat: FloatArray, probes: FloatArray, work: FloatArray, out: FloatArray) -> None:
    """Put tr(PFₖPFₗ) and tr(PFₖPFₗPY) in `out`, as `probes` with Σξξᵀ ≈ I estimate them.

    Overwrites the probes. With the rows of I, both are exact.
    """
    m, (r, n) = len(flat), probes.shape
    images, weighted = np.empty((m, r, n)), np.empty((m, r, n))
    _trsm((_LEFT, _UPPER, _PLAIN, _PLAIN, n, r, 1.0, work[0], n, probes, n))
    for k in range(m):
        _gemm((_PLAIN, _PLAIN, n, r, n, 1.0, flat[k], n, probes, n, 0.0, images[k], n))
    for which in range(2):
        _gemm((_PLAIN, _PLAIN, n, m * r, n, 1.0, work[1 + which], n, images, n, 0.0, weighted, n))
        size = r * n
        _gemm(
            (_TRANSPOSED, _PLAIN, m, m, size, 1.0, images, size, weighted, size, 0.0, out[which], m)
        )
        mirror_lower(out[which])


@kernel
def profile(
    flat: FloatArray, points: FloatArray, sample: FloatArray, work: FloatArray, values: FloatArray
) -> None:
    """f at the best multiple of each of `points`, or NaN where Ω is not positive definite."""
    n = len(sample)
    precisions, failed = np.empty(n), np.zeros(1, dtype=np.intp)
    for i in range(len(points)):
        logdet, trace, _ = evaluate(flat, points[i], sample, work, precisions, failed)
        values[i] = logdet + n * (math.log(trace / n) + 1)
