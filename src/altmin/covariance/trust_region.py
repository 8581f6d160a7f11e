"""Minimise f = log det Ω + tr(Ω⁻¹Y) over 0 ≺ Ω ⪯ 2Y, where it is convex."""

from dataclasses import replace

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.cholesky import is_definite
from altmin.core.convergence import Controls, Convergence
from altmin.core.errors import InfeasibleError
from altmin.covariance.ellipsoid import Bracket, Ellipsoid
from altmin.covariance.interior import Block, InteriorPoint, Local, bound_blocks
from altmin.covariance.objectives import Deviance
from altmin.covariance.operator import StoredBasis, whiten
from altmin.covariance.rebased import newton
from altmin.covariance.span import Span
from altmin.covariance.starts import centre, inside


def within_trust_region(
    deviance: Deviance, span: Span, method: str, controls: Controls
) -> tuple[FloatArray, Convergence]:
    """The coefficients, by the "newton" or "ellipsoid" `method`."""
    sample, matrices, n = deviance.sample, span.operator.matrices, len(deviance.sample)
    if deviance.rank < n:
        raise InfeasibleError(
            f"The trust region Ω ⪯ 2Y is empty: Y has rank {deviance.rank} of {n}, as when there "
            "are fewer replicates than variables, and no positive definite Ω lies below a singular "
            "matrix. Leave `trust_region` off; the likelihood does not need it."
        )
    if method == "newton":
        # If the free minimum lies in the region, it is the answer, and more accurately found.
        free = newton(deviance, span, inside(span, span.nearest(sample), sample), controls)
        margin = 2 * sample - span.operator.combine(free.coefficients)
        if free.convergence.converged and is_definite(margin):
            return free.coefficients, free.convergence
    # Whitened by Y, the region is 0 ≺ Ω ⪯ 2I however ill-conditioned Y is.
    whitened = StoredBasis(whiten(matrices, deviance.root))
    start = centre(span)
    start *= 1.5 / np.linalg.eigvalsh(whitened.combine(start))[-1]
    blocks = [
        Block(0 * sample, matrices),
        Block(2 * np.eye(n), -whitened.matrices),
        *bound_blocks(span.lower),
    ]
    # f is least at Ω = Y. Measured from there it has no units.
    least = 2 * float(np.log(np.abs(deviance.root.diagonal())).sum()) + n
    if method == "ellipsoid":
        metric = whitened.flat @ whitened.flat.T
        ellipsoid = Ellipsoid(
            deviance.value_and_gradient, blocks, 0 * start, metric, 2 * np.sqrt(n)
        )
        first = Bracket(start, deviance(start).objective, least, n, least)
        bracket, convergence = ellipsoid.minimise(first, controls)
        return bracket.x, convergence

    def local(x: FloatArray) -> Local:
        point = deviance(x)
        fisher, average = point.curvatures()
        value = point.objective
        return Local(value, point.gradient(), 2 * average - fisher, value, value - least + n)

    # In Y's metric the basis can be all but dependent, and the solver squares that condition.
    transform = span.orthogonalising(whitened.matrices)
    blocks = [Block(offset, np.tensordot(transform.T, slopes, 1)) for offset, slopes in blocks]
    deviance = replace(deviance, operator=StoredBasis(blocks[0].slopes))
    start = np.asarray(np.linalg.solve(transform, start), float)
    solver = InteriorPoint(local, blocks, quadratic=False)
    best, convergence = solver.minimise(start, local(start).scale, controls)
    return transform @ best.x, convergence
