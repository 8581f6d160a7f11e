"""Minimise ‖Y − Ω‖ over the positive semidefinite matrices of a span."""

from collections.abc import Sequence

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.cholesky import is_definite
from altmin.core.convergence import Controls, Convergence
from altmin.covariance.ellipsoid import Bracket, Ellipsoid
from altmin.covariance.interior import Block, InteriorPoint, Local, bound_blocks
from altmin.covariance.objectives import Norm
from altmin.covariance.span import Span
from altmin.covariance.starts import centre

# Gaps are relative to the norm, or to this fraction of ‖Y‖ where the fit is closer than that.
_LEAST_SCALE = 1e-3


def minimise_norm(
    sample: FloatArray, span: Span, spectral: bool, method: str, controls: Controls
) -> tuple[FloatArray, Convergence]:
    """The coefficients, by the "newton", "ellipsoid" or "bisection" `method`."""
    size = float(np.linalg.norm(sample))
    norm, matrices = Norm(sample, span.operator, spectral), span.operator.matrices
    nearest = span.nearest(sample)
    least = Norm(sample, span.operator, spectral=False)(nearest)[0]
    # Without the cone, the optimum is then `nearest`.
    is_projection = least <= 1e-12 * size or (method == "newton" and not spectral)
    if is_projection and is_definite(span.operator.combine(nearest), 1e-12):
        return nearest, Convergence("converged", 0.0, (norm(nearest)[0],))
    middle = size * centre(span)
    # A nudge lets a singular one be factored.
    nudged = nearest + 1e-12 * middle
    if is_projection and is_definite(span.operator.combine(nudged), 1e-14):
        return nudged, Convergence("converged", 0.0, (norm(nudged)[0],))

    blocks = [Block(np.zeros_like(sample), matrices), *bound_blocks(span.lower)]
    start, floor = middle / 2, _LEAST_SCALE * size
    if method == "newton":
        solve = _spectral_program if spectral else _frobenius_program
        return solve(norm, span, blocks, start, floor, controls)
    # A better point is within this Frobenius distance of Y, and so of its projection.
    value, stretch = norm(start)[0], np.sqrt(len(sample)) if spectral else 1.0
    projection = np.asarray(np.linalg.solve(span.gram, span.operator.traces(sample)), float)
    ellipsoid = Ellipsoid(norm, blocks, projection, span.gram, 1.01 * stretch * value)
    run = ellipsoid.bisect if method == "bisection" else ellipsoid.minimise
    best, convergence = run(Bracket(start, value, 0.0, floor), controls)
    return best.x, convergence


def _frobenius_program(
    norm: Norm,
    span: Span,
    blocks: Sequence[Block],
    start: FloatArray,
    floor: float,
    controls: Controls,
) -> tuple[FloatArray, Convergence]:
    """Minimise half the squared norm."""

    def local(x: FloatArray) -> Local:
        value, slope = norm(x)
        return Local(value**2 / 2, value * slope, span.gram, value, max(value, floor) ** 2)

    best, convergence = InteriorPoint(local, blocks).minimise(start, local(start).scale, controls)
    return best.x, convergence


def _spectral_program(
    norm: Norm,
    span: Span,
    blocks: Sequence[Block],
    start: FloatArray,
    floor: float,
    controls: Controls,
) -> tuple[FloatArray, Convergence]:
    """Minimise t over −tI ⪯ Y − Ω ⪯ tI."""
    m, identity = len(start), np.eye(len(norm.sample))[None]
    lifted = [Block(offset, np.concatenate([slopes, 0 * slopes[:1]])) for offset, slopes in blocks]
    for sign in (1.0, -1.0):
        slopes = np.concatenate([-sign * span.operator.matrices, identity])
        lifted.append(Block(sign * norm.sample, slopes))
    gradient, hessian = np.eye(m + 1)[m], np.zeros((m + 1, m + 1))

    def local(x: FloatArray) -> Local:
        return Local(x[m], gradient, hessian, norm.spectral_value(x[:m]), max(x[m], floor))

    height = 1.5 * norm(start)[0] + floor
    best, convergence = InteriorPoint(local, lifted).minimise(
        np.append(start, height), height, controls
    )
    return best.x[:m], convergence
