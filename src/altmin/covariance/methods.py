"""Minimise f = log det Ω + tr(Ω⁻¹Y) over a span: by Newton's method, or a round at a time."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.convergence import Controls, Convergence
from altmin.core.errors import InfeasibleError
from altmin.core.loop import Stop, iterate
from altmin.covariance.ellipsoid import Bracket, Ellipsoid
from altmin.covariance.interior import Block, InteriorPoint, Local, bound_blocks
from altmin.covariance.newton import Newton
from altmin.covariance.objectives import EXACT_ORDER, Deviance, DeviancePoint
from altmin.covariance.span import Span
from altmin.covariance.starts import centre, is_definite
from altmin.covariance.valleys import other_starts

#: The coefficients, the point there, and how it was reached.
Solution = tuple[FloatArray, DeviancePoint, Convergence]


def newton(deviance: Deviance, span: Span, start: FloatArray, controls: Controls) -> Solution:
    """Newton's method, from a positive definite `start`."""
    n = len(deviance.sample)
    if n <= EXACT_ORDER and controls.accelerate:
        controls = replace(controls, accelerate=False)
    best, convergence = Newton(deviance, span.lower, n).minimise(start, controls)
    return best.coefficients, best.point, convergence


def best_valley(
    deviance: Deviance, span: Span, first: Solution, descend: Callable[[FloatArray], Solution]
) -> tuple[Solution, tuple[float, ...]]:
    """The best solution that `descend` reaches from other starts, and f at the worse minima."""
    coefficients, point, convergence = first
    if not convergence.converged:
        return first, ()
    found = []
    for start in other_starts(deviance, point, coefficients, span.lower):
        with suppress(np.linalg.LinAlgError):
            _, trial, outcome = newton(deviance, span, start, Controls(1e-5, 50))
            if outcome.converged or trial.objective < point.objective:
                found.append((trial.objective, start))
    distinct = 1e-7 * len(deviance.sample) + point.rounding
    lowest, start = min(found, key=itemgetter(0), default=(math.inf, coefficients))
    if lowest < point.objective - distinct:
        second = descend(start)
        if second[1].objective < point.objective - distinct:
            best, worse = best_valley(deviance, span, second, descend)
            return best, (
                *(f for f in worse if abs(f - point.objective) > distinct),
                point.objective,
            )
    values = np.sort([point.objective, *(value for value, _ in found)]) if found else np.zeros(1)
    return first, tuple(values[1:][np.diff(values) > distinct].tolist())


def _convex_oracle(deviance: Deviance) -> Callable[[FloatArray], tuple[float, FloatArray]]:
    def oracle(x: FloatArray) -> tuple[float, FloatArray]:
        point = deviance(x)
        return point.objective, point.gradient()

    return oracle


def _metric(span: Span, precision: FloatArray) -> FloatArray:
    """The Gram matrix of the basis, whitened by `precision`."""
    weighted = precision @ span.operator.matrices
    return np.asarray(np.einsum("kij,lji->kl", weighted, weighted))


def within_trust_region(
    deviance: Deviance, span: Span, method: str, controls: Controls
) -> tuple[FloatArray, Convergence]:
    """The minimum over 0 ≺ Ω ⪯ 2Y, where f is convex, by "newton" or "ellipsoid"."""
    sample, matrices, n = deviance.sample, span.operator.matrices, len(deviance.sample)
    if deviance.rank < n:
        raise InfeasibleError(
            f"The trust region Ω ⪯ 2Y is empty: Y has rank {deviance.rank} of {n}, as when there "
            "are fewer replicates than variables, and no positive definite Ω lies below a singular "
            "matrix. Leave `trust_region` off; the likelihood does not need it."
        )
    inverse_root = np.linalg.inv(deviance.root)
    start = centre(span)
    start *= (
        1.5 / np.linalg.eigvalsh(inverse_root @ span.operator.combine(start) @ inverse_root.T)[-1]
    )
    blocks = [Block(0 * sample, matrices), Block(2 * sample, -matrices), *bound_blocks(span.lower)]
    # f is least at Ω = Y. Measured from there it has no units.
    least = 2 * float(np.log(np.abs(deviance.root.diagonal())).sum()) + n
    if method == "ellipsoid":
        metric = _metric(span, inverse_root.T @ inverse_root)
        ellipsoid = Ellipsoid(_convex_oracle(deviance), blocks, 0 * start, metric, 2 * np.sqrt(n))
        first = Bracket(start, deviance(start).objective, least, n, least)
        bracket, convergence = ellipsoid.minimise(first, controls)
        return bracket.x, convergence

    def local(x: FloatArray) -> Local:
        point = deviance(x)
        fisher, average = point.curvatures()
        value = point.objective
        return Local(value, point.gradient(), 2 * average - fisher, value, value - least + n)

    solver = InteriorPoint(local, blocks, quadratic=False)
    best, convergence = solver.minimise(start, local(start).scale, controls)
    return best.x, convergence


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
        return (
            Newton(deviance, span.lower, len(deviance.sample))
            .plan(self.coefficients, self.point)
            .residual
        )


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
        first = self._round(precision, start)
        best, convergence = iterate(self._sweep, first, controls, self)
        return best.coefficients, best.point, convergence

    def flatten(self, state: _Round) -> FloatArray:
        return state.coefficients

    def restore(self, vector: FloatArray) -> _Round | None:
        coefficients = np.maximum(vector, self.span.lower)
        return (
            _Round(self, coefficients)
            if is_definite(self.span.operator.combine(coefficients), 1e-9)
            else None
        )

    def _sweep(self, last: _Round) -> _Round:
        if last.point.is_collapsing:
            raise Stop("unbounded")
        result = self._round(last.point.precision, last.coefficients, min(last.residual, 1.0))
        if (result.coefficients == last.coefficients).all():
            raise Stop("stalled")
        return result

    def _round(self, precision: FloatArray, start: FloatArray, residual: float = 1.0) -> _Round:
        tangent = self.span.operator.traces(precision)
        surrogate = replace(self.deviance, tangent=tangent)
        # Along a ray the minimum is known, where the two traces are equal.
        scale = np.sqrt(surrogate(start).trace / (tangent @ start))
        start = start * scale if residual > 0.1 else start
        value = surrogate(start).objective
        if self.subproblem == "newton":
            controls = Controls(1e-4 * residual, 100, accelerate=False)
            best, _ = Newton(surrogate, self.span.lower, value).minimise(start, controls)
            return _Round(self, best.coefficients)
        # Any better point has tr(MΩ) ≤ value, which bounds its whitened Frobenius norm.
        blocks = [Block(0 * precision, self.span.operator.matrices), *bound_blocks(self.span.lower)]
        ellipsoid = Ellipsoid(
            _convex_oracle(surrogate), blocks, 0 * start, _metric(self.span, precision), value
        )
        return _Round(self, ellipsoid.locate(start, 1e-3 * residual / value))
