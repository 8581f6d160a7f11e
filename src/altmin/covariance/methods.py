"""Minimise f = log det Ω + tr(Ω⁻¹Y) over a span: by Newton's method, or a round at a time."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.cholesky import is_definite
from altmin.core.convergence import Controls, Convergence
from altmin.core.errors import InfeasibleError
from altmin.core.loop import Stop, iterate
from altmin.core.symmetric import floored_inverse
from altmin.covariance.ellipsoid import Bracket, Ellipsoid
from altmin.covariance.interior import Block, InteriorPoint, Local, bound_blocks
from altmin.covariance.newton import COLLAPSED, Iterate, Newton, stuck
from altmin.covariance.objectives import EXACT_ORDER, Deviance, DeviancePoint
from altmin.covariance.operator import StoredBasis, whiten
from altmin.covariance.span import Span, orthogonalising
from altmin.covariance.starts import centre
from altmin.covariance.valleys import other_starts

#: Relative to the largest eigenvalue, for the first M of the convex-concave procedure.
FLOOR = 1e-8
_REBASE = 30.0

#: The coefficients, the point there, and how it was reached.
Solution = tuple[FloatArray, DeviancePoint, Convergence]


class _Rebased(NamedTuple):
    """A Newton iterate, in coordinates that `transform` takes to those of the span."""

    iterate: Iterate[DeviancePoint]
    solver: Newton[DeviancePoint]
    transform: FloatArray | None
    inflation: float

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
            coefficients = (
                current.coefficients if transform is None else transform @ current.coefficients
            )
            whitened = whiten(span.operator.matrices, current.point.lower_factor)
            factor = np.linalg.qr(whitened.reshape(len(whitened), -1).T, mode="r")
            transform = orthogonalising(np.asarray(factor), np.isinf(span.lower))
            matrices = np.tensordot(transform.T, span.operator.matrices, 1)
            solver = Newton(replace(deviance, operator=StoredBasis(matrices)), span.lower, n)
            coefficients = np.maximum(np.linalg.solve(transform, coefficients), span.lower)
            inflation = current.point.inflation
            try:
                current = solver.plan(coefficients, solver.evaluate(coefficients))
            except np.linalg.LinAlgError:
                raise stuck(current.point) from None
        return _Rebased(solver.sweep(current, reuse), solver, transform, inflation)

    solver = Newton(deviance, span.lower, n)
    first = _Rebased(solver.plan(start, deviance(start)), solver, None, _REBASE)
    (best, _, transform, _), convergence = iterate(sweep, first, controls)
    if transform is None:
        return best.coefficients, best.point, convergence
    return transform @ best.coefficients, best.point, convergence


def best_valley(
    deviance: Deviance, span: Span, first: Solution, descend: Callable[[FloatArray], Solution]
) -> tuple[Solution, tuple[float, ...]]:
    """The best solution that `descend` reaches from other starts, and f at the worse minima."""
    coefficients, point, convergence = first
    if not convergence.converged:
        return first, ()
    found = []
    for start in _starts(deviance, span, coefficients, point):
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


def _starts(
    deviance: Deviance, span: Span, coefficients: FloatArray, point: DeviancePoint
) -> Iterator[FloatArray]:
    with suppress(np.linalg.LinAlgError):
        # The point may be in coordinates of its own.
        point = point if point.deviance is deviance else deviance(coefficients)
        yield from other_starts(deviance, point, coefficients, span.lower)
        sample = deviance.sample
        # Where Ω is far above Y, another valley may fit the small eigenvalues of Y instead.
        if len(sample) <= EXACT_ORDER and not is_definite(
            20 * sample - span.operator.combine(coefficients)
        ):
            procedure = ConvexConcave(deviance, span, "newton")
            yield procedure.round(floored_inverse(sample, FLOOR), coefficients).coefficients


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
        first = self.round(precision, start)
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
            _convex_oracle(surrogate), blocks, 0 * start, _metric(self.span, precision), value
        )
        return _Round(self, ellipsoid.locate(start, 1e-3 * residual / value))
