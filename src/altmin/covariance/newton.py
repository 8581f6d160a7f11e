"""A Newton method for a few coefficients, which may have lower bounds.

Each sweep minimises a quadratic model under the bounds, then searches along that step. The
model's curvature is costly, so it is taken afresh only once the fit has moved some way. In
between, BFGS corrects it from the gradients, which also makes up for its being approximate.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.convergence import Controls, Convergence
from altmin.core.loop import Stop, iterate
from altmin.covariance.quadratic import bounded_step

# Distances are root-mean-square relative changes of the covariance matrix, like the residual.
_STALE_DISTANCE = 0.1
_SECANT_DISTANCE = 0.2
_NEAR_DISTANCE = 0.5
# One variable's precision can change a lot while the mean square hardly does.
_STALE_RATIO = 1.5
_TRIALS = 30

#: Past this ratio of variance to conditional variance, rounding can fake a high likelihood.
WORST_INFLATION = 1e13
#: A fit that goes past this ratio, for data with a singular covariance, is heading for infinity.
COLLAPSED = 1e10


class Point(Protocol):
    """An objective at one vector of coefficients."""

    @property
    def objective(self) -> float: ...

    @property
    def rounding(self) -> float:
        """The size of a change in the objective that rounding could explain."""

    @property
    def precisions(self) -> FloatArray:
        """The diagonal of the inverse covariance, by which the curvature goes."""

    @property
    def collapse(self) -> float:
        """The data's variance over the matrix's least conditional one. 0 if that is bounded."""

    def gradient(self) -> FloatArray: ...

    def curvature(self, effort: int, near: bool) -> FloatArray:
        """A positive semidefinite stand-in for the Hessian: the more `effort`, the closer.

        Unless the optimum is `near`, another matrix may steer better than the Hessian does.
        """

    def release(self) -> None:
        """Free the working memory. Neither derivative will be asked for again."""


P = TypeVar("P", bound=Point)


class _Curvature(NamedTuple):
    """A curvature matrix, with the precisions where it was taken and the distance gone since."""

    matrix: FloatArray
    precisions: FloatArray
    travelled: float
    effort: int

    @classmethod
    def at(cls, point: Point, effort: int, near: bool) -> Self:
        return cls(point.curvature(effort, near), point.precisions, 0.0, effort)

    def is_stale(self, point: Point) -> bool:
        ratios = point.precisions / self.precisions
        drift = float(max(ratios.max(), 1 / ratios.min()))
        return self.travelled > _STALE_DISTANCE or drift > _STALE_RATIO


class Iterate(NamedTuple, Generic[P]):
    """A point, with the quadratic model there and the step that minimises it."""

    coefficients: FloatArray
    point: P
    gradient: FloatArray
    curvature: _Curvature
    step: FloatArray
    residual: float

    @property
    def objective(self) -> float:
        return self.point.objective


@dataclass(frozen=True)
class Newton(Generic[P]):
    """Minimises what `evaluate` gives, which raises `LinAlgError` outside its domain.

    `lower` holds the bounds, with −inf for a free coefficient. The residual is √(−gᵀs / `unit`)
    for the gradient g and the step s. That is the length of the projected gradient in the metric
    of the inverse curvature, so no choice of units or of basis changes it. `unit` is sᵀHs for a
    step that doubles the covariance matrix.
    """

    evaluate: Callable[[FloatArray], P]
    lower: FloatArray
    unit: float
    #: Raises the curvature's diagonal, which shortens steps but leaves the optimum unchanged.
    damping: float = 1e-14

    def minimise(self, start: FloatArray, controls: Controls) -> tuple[Iterate[P], Convergence]:
        first = self.plan(start, self.evaluate(start))
        return iterate(lambda state: self.sweep(state, controls.accelerate), first, controls)

    def plan(self, coefficients: FloatArray, point: P) -> Iterate[P]:
        """The first iterate at `point`, with its residual."""
        return self._plan(coefficients, point, point.gradient(), _Curvature.at(point, 0, False))

    def sweep(self, last: Iterate[P], accelerate: bool) -> Iterate[P]:
        if last.point.collapse > COLLAPSED:
            raise Stop("unbounded")
        fraction, coefficients, point = self._search(last)
        gradient = point.gradient()
        distance = fraction * last.residual
        matrix, precisions, travelled, effort = last.curvature
        # A step that had to be cut short calls for a better curvature next time.
        curvature = _Curvature(matrix, precisions, travelled + distance, effort + (fraction < 0.5))
        if not accelerate or curvature.is_stale(point):
            curvature = _Curvature.at(point, curvature.effort, distance < _NEAR_DISTANCE)
        if accelerate and distance < _SECANT_DISTANCE:
            matrix = _secant(curvature.matrix, fraction * last.step, gradient - last.gradient)
            curvature = curvature._replace(matrix=matrix)
        return self._plan(coefficients, point, gradient, curvature)

    def _search(self, last: Iterate[P]) -> tuple[float, FloatArray, P]:
        """Shorten the step until the objective falls by a fair part of what its slope promises."""
        slope, fraction = float(last.gradient @ last.step), 1.0
        for _ in range(_TRIALS):
            coefficients = np.maximum(last.coefficients + fraction * last.step, self.lower)
            try:
                point = self.evaluate(coefficients)
            except np.linalg.LinAlgError:
                fraction /= 2
                continue
            change = point.objective - last.objective
            if change <= 1e-4 * fraction * slope + last.point.rounding:
                return fraction, coefficients, point
            point.release()
            parabola_minimum = fraction * slope / (2 * (fraction * slope - change))
            fraction *= min(0.5, max(0.25 if fraction < 1 else 0.5, parabola_minimum))
        raise stuck(last.point)

    def _plan(
        self, coefficients: FloatArray, point: P, gradient: FloatArray, curvature: _Curvature
    ) -> Iterate[P]:
        point.release()
        step = bounded_step(curvature.matrix, gradient, coefficients - self.lower, self.damping)
        # −gᵀs is at least sᵀHs. The excess, from bounds and damping, counts unless it is rounding.
        change, gain = float(step @ curvature.matrix @ step), -float(gradient @ step)
        decrement = max(abs(change), gain - point.rounding, 0.0)
        residual = math.sqrt(decrement / self.unit)
        if point.collapse > COLLAPSED:
            residual = max(residual, 1.0)  # What is left of the gradient there is rounding.
        return Iterate(coefficients, point, gradient, curvature, step, residual)


def stuck(point: Point) -> Stop:
    """Why no step can be made from `point`. Rounding stops a collapse before it is complete."""
    return Stop("unbounded" if point.collapse > 1e-3 * COLLAPSED else "stalled")


def _secant(curvature: FloatArray, step: FloatArray, change: FloatArray) -> FloatArray:
    """The BFGS update for a `change` of gradient, with Powell's damping to keep it definite."""
    predicted = curvature @ step
    expected, found = step @ predicted, step @ change
    if not expected > 0:
        return curvature
    if found < 0.2 * expected:
        trust = 0.8 * expected / (expected - found)
        change, found = trust * change + (1 - trust) * predicted, 0.2 * expected
    gained, lost = change / math.sqrt(found), predicted / math.sqrt(expected)
    return np.asarray(curvature + gained[:, None] * gained - lost[:, None] * lost)
