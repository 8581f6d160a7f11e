"""Positive definite points of a span, from which the solvers can start."""

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.cholesky import is_definite
from altmin.core.convergence import Controls
from altmin.core.errors import InputError
from altmin.covariance.interior import Block, InteriorPoint, Local, bound_blocks
from altmin.covariance.span import Span

# A start keeps this share of each variance once the earlier variables are known.
_SAFE_SHARE = 1e-7


def centre(span: Span) -> FloatArray:
    """Coefficients strictly above zero bounds, whose matrix is well inside the cone."""
    n, bounded = span.operator.matrices.shape[1], np.isfinite(span.lower)
    point = span.nearest(np.eye(n))
    point = point + 1e-3 * np.abs(point).max() * bounded / bounded.size
    if not is_definite(span.operator.combine(point), 1e-12):
        point = _most_definite(span)
    if point.any():
        return np.asarray(point / np.linalg.norm(point))
    signs = ", with the constraints on its coefficients," if bounded.any() else ""
    raise InputError(
        f"The basis{signs} spans no positive definite matrix. Add the identity to it, "
        "as `nugget=True` does."
    )


def _most_definite(span: Span) -> FloatArray:
    """Maximise t over tI ⪯ Ω ⪯ I. Zeros if no t is positive."""
    matrices, bounded = span.operator.matrices, np.isfinite(span.lower)
    m, identity = len(matrices), np.eye(matrices.shape[1])
    blocks = [
        Block(0 * identity, np.concatenate([matrices, -identity[None]])),
        Block(identity, np.concatenate([-matrices, 0 * identity[None]])),
        *bound_blocks(np.append(np.where(bounded, 0.0, -np.inf), -np.inf)),
    ]
    gradient, hessian = -np.eye(m + 1)[m], np.zeros((m + 1, m + 1))
    solver = InteriorPoint(
        lambda x: Local(-x[m], gradient, hessian, -x[m], max(x[m], 1e-10)), blocks
    )
    best, _ = solver.minimise(np.append(0.5 * bounded / m, -1.0), 2.0, Controls(0.1, 60))
    return np.asarray(best.x[:m] * (best.x[m] > 1e-11))


def inside(span: Span, point: FloatArray, sample: FloatArray) -> FloatArray:
    """`point` if its matrix is safely definite, else that plus enough of the centre."""
    if is_definite(span.operator.combine(point), _SAFE_SHARE):
        return point
    push = 0.01 * max(np.linalg.norm(sample), np.linalg.norm(point)) * centre(span)
    while not is_definite(span.operator.combine(point + push)):
        push *= 3
    return np.asarray(point + 2 * push)
