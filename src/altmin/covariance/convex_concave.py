"""The convex-concave procedure for f = log det Ω + tr(Ω⁻¹Y)."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.cholesky import is_definite
from altmin.core.convergence import Controls
from altmin.core.loop import Stop, iterate
from altmin.covariance.ellipsoid import Ellipsoid
from altmin.covariance.interior import Block, bound_blocks
from altmin.covariance.newton import COLLAPSED, Newton, stuck
from altmin.covariance.objectives import Deviance, DeviancePoint
from altmin.covariance.rebased import Solution
from altmin.covariance.span import Span

#: Relative to the largest eigenvalue, for the first M.
FLOOR = 1e-8


@dataclass(frozen=True, eq=False)
class _Round:
    """Where a round of the convex-concave procedure ended."""

    procedure: "ConvexConcave"
    coefficients: FloatArray

    @cached_property
    def point(self) -> DeviancePoint:
        return self.procedure.deviance(self.coefficients)

    @property
    def objective(self) -> float:
        return self.point.objective

    @cached_property
    def residual(self) -> float:
        deviance, span = self.procedure.deviance, self.procedure.span
        solver = Newton(deviance, span.lower, len(deviance.sample))
        return solver.plan(self.coefficients, self.point).residual


@dataclass(frozen=True, eq=False)
class ConvexConcave:
    """Each round minimises tr(Ω⁻¹Y) + tr(MΩ), with M the inverse of the last round's Ω.

    That lies above f and touches it at the last Ω, so f never rises.
    """

    deviance: Deviance
    span: Span
    subproblem: str

    def minimise(self, precision: FloatArray, start: FloatArray, controls: Controls) -> Solution:
        """Take `precision` as the first M. Its round starts from the definite `start`."""
        first = self.round(precision, start)
        best, convergence = iterate(self._sweep, first, controls, self)
        return Solution(best.coefficients, best.point, convergence)

    def flatten(self, state: _Round) -> FloatArray:
        return state.coefficients

    def restore(self, vector: FloatArray) -> _Round | None:
        coefficients = np.maximum(vector, self.span.lower)
        is_valid = is_definite(self.span.operator.combine(coefficients), 1e-9)
        return _Round(self, coefficients) if is_valid else None

    def _sweep(self, last: _Round) -> _Round:
        if last.point.collapse > COLLAPSED:
            raise Stop("unbounded")
        result = self.round(last.point.precision, last.coefficients, min(last.residual, 1.0))
        if (result.coefficients == last.coefficients).all():
            raise stuck(last.point)
        return result

    def round(self, precision: FloatArray, start: FloatArray, residual: float = 1.0) -> _Round:
        tangent = self.span.operator.traces(precision)
        surrogate = replace(self.deviance, tangent=tangent)
        if residual > 0.1:
            # Along a ray the minimum is known, where the two traces are equal.
            start = start * np.sqrt(surrogate(start).trace / (tangent @ start))
        value = surrogate(start).objective
        if self.subproblem == "newton":
            controls = Controls(1e-4 * residual, 100, accelerate=False)
            best, _ = Newton(surrogate, self.span.lower, value).minimise(start, controls)
            return _Round(self, best.coefficients)
        # Any better point has tr(MΩ) ≤ value, which bounds its whitened Frobenius norm.
        blocks = [Block(0 * precision, self.span.operator.matrices), *bound_blocks(self.span.lower)]
        ellipsoid = Ellipsoid(
            surrogate.value_and_gradient, blocks, 0 * start, _metric(self.span, precision), value
        )
        return _Round(self, ellipsoid.locate(start, 1e-3 * residual / value))


def _metric(span: Span, precision: FloatArray) -> FloatArray:
    """The Gram matrix of the basis, whitened by `precision`."""
    weighted = precision @ span.operator.matrices
    return np.asarray(np.einsum("kij,lji->kl", weighted, weighted))
