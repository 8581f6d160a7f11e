"""Newton's method for f = log det Ω + tr(Ω⁻¹Y), in a basis that keeps up with Ω."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.convergence import Controls, Convergence
from altmin.core.loop import iterate
from altmin.covariance.newton import Iterate, Newton, stuck
from altmin.covariance.objectives import EXACT_ORDER, Deviance, DeviancePoint
from altmin.covariance.operator import StoredBasis, whiten
from altmin.covariance.span import Span

#: The basis is made orthogonal again once Ω's inflation has grown by this factor.
_REBASE = 30.0


class Solution(NamedTuple):
    """`point` may be in a basis of its own, but the `coefficients` are those of the span."""

    coefficients: FloatArray
    point: DeviancePoint
    convergence: Convergence


class _Rebased(NamedTuple):
    """A Newton iterate, in coordinates that `transform` takes to those of the span."""

    iterate: Iterate[DeviancePoint]
    solver: Newton[DeviancePoint]
    transform: FloatArray | None
    inflation: float

    @property
    def coefficients(self) -> FloatArray:
        own = self.iterate.coefficients
        return own if self.transform is None else self.transform @ own

    @property
    def objective(self) -> float:
        return self.iterate.objective

    @property
    def residual(self) -> float:
        return self.iterate.residual


def newton(deviance: Deviance, span: Span, start: FloatArray, controls: Controls) -> Solution:
    """Newton's method, from a positive definite `start`.

    The information's condition number goes as the square of Ω's. So each time Ω gets much nearer
    to singular, the basis is made orthogonal again in Ω's own metric.
    """
    n = len(deviance.sample)
    reuse = controls.accelerate and n > EXACT_ORDER

    def sweep(last: _Rebased) -> _Rebased:
        current, solver, transform, inflation = last
        if current.point.inflation > _REBASE * inflation:
            whitened = whiten(span.operator.matrices, current.point.lower_factor)
            transform = span.orthogonalising(whitened)
            matrices = np.tensordot(transform.T, span.operator.matrices, 1)
            solver = Newton(replace(deviance, operator=StoredBasis(matrices)), span.lower, n)
            coefficients = np.maximum(np.linalg.solve(transform, last.coefficients), span.lower)
            inflation = current.point.inflation
            try:
                current = solver.plan(coefficients, solver.evaluate(coefficients))
            except np.linalg.LinAlgError:
                raise stuck(current.point) from None
        return _Rebased(solver.sweep(current, reuse), solver, transform, inflation)

    solver = Newton(deviance, span.lower, n)
    first = _Rebased(solver.plan(start, deviance(start)), solver, None, _REBASE)
    best, convergence = iterate(sweep, first, controls)
    return Solution(best.coefficients, best.iterate.point, convergence)
