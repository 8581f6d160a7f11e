"""The minimum of a convex quadratic under lower bounds."""

import math

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import nnls

from altmin.core.arrays import FloatArray, IntArray
from altmin.core.jit import fortran_routine, kernel

_potrf = fortran_routine("lapack", "dpotrf")
_trsv = fortran_routine("blas", "dtrsv")
_LOWER, _PLAIN = ord("L"), ord("N")


def bounded_step(
    curvature: FloatArray, gradient: FloatArray, room: FloatArray, damping: float
) -> FloatArray:
    """The s ≥ −`room` that minimises gᵀs + sᵀHs / 2, with H's diagonal raised by `damping`."""
    m = len(room)
    work, order = np.empty((m + 3, m)), np.zeros(m + 1, dtype=np.intp)
    n_free = _free_step(curvature, gradient, room, damping, order, work)
    step: FloatArray = work[m + 2]
    if n_free < 0:
        return step

    # With the free coefficients first, the factor's last block is the bounded problem alone.
    factor, scales, target = work[:m], work[m], work[m + 1]
    free, bounded = order[:n_free], order[n_free:m]
    block, current = factor[n_free:, n_free:], room[bounded]
    wanted = target[n_free:] + block @ (current * scales[n_free:])
    step[bounded] = nnls(block, wanted, maxiter=30 * m)[0] / scales[n_free:] - current
    if n_free:
        rest = target[:n_free] - factor[:n_free, n_free:] @ (step[bounded] * scales[n_free:])
        step[free] = lapack.dtrtrs(factor[:n_free, :n_free], rest)[0] / scales[:n_free]
    return step


@kernel
def _free_step(
    curvature: FloatArray,
    gradient: FloatArray,
    room: FloatArray,
    damping: float,
    order: IntArray,
    work: FloatArray,
) -> int:
    """Solve without the bounds. Returns −1 if that will do, else how many coefficients are free.

    Fills `order` with the free coefficients and then the others. In that order, and scaled to a
    unit diagonal, `work` gets H's upper factor R, the scales and −R⁻ᵀg. Its last row is the step.
    """
    m, placed, n_free = len(room), 0, 0
    scales, target, step, failed = work[m], work[m + 1], work[m + 2], order[m:]
    for free in (True, False):
        n_free = placed
        for k in range(m):
            if (room[k] == np.inf) == free:
                order[placed] = k
                scales[placed] = math.sqrt(curvature[k, k]) if curvature[k, k] > 0 else 1.0
                placed += 1
    failed[0] = 1
    while failed[0] and damping < 1e3:
        for i in range(m):
            target[i] = -gradient[order[i]] / scales[i]
            for j in range(m):
                entry = curvature[order[i], order[j]] / (scales[i] * scales[j]) if j >= i else 0.0
                work[i, j] = entry + damping * (i == j)
        _potrf((_LOWER, m, work, m, failed))
        damping *= 100
    _trsv((_LOWER, _PLAIN, _PLAIN, m, work, m, target, 1))
    feasible, finite = True, not failed[0]
    for i in range(m - 1, -1, -1):
        total = target[i]
        for j in range(i + 1, m):
            total -= work[i, j] * step[order[j]] * scales[j]
        step[order[i]] = total / (work[i, i] * scales[i]) if finite else np.nan
        feasible &= step[order[i]] >= -room[order[i]]
        finite &= abs(step[order[i]]) < np.inf
    return -1 if feasible or not finite else n_free
