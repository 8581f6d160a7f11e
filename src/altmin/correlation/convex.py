"""The methods for the convex problem, each run on the shared loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from altmin.core.arrays import FloatArray
from altmin.core.convergence import Controls, Convergence
from altmin.core.devices import Array, Place, on_host
from altmin.core.loop import Stop, iterate
from altmin.correlation.newton import Newton
from altmin.correlation.points import (
    DiagonalPoint,
    DykstraPoint,
    EntryPoint,
    Point,
    ProjectedPoint,
)
from altmin.correlation.problem import Problem


@dataclass(frozen=True)
class Solution:
    """A matrix, and where the problem is convex a bound from below on the loss."""

    matrix: Array
    convergence: Convergence
    least_loss: float | None = None
    loadings: Array = None
    shrinkage: float | None = None


class ConflictError(Exception):
    """The constraints cannot all hold. `blame` is each variable's part in that."""

    def __init__(self, blame: FloatArray) -> None:
        self.blame = blame


def solve(problem: Problem, method: str, controls: Controls) -> Solution:
    """The matrix keeps the bounds exactly, and the floor wherever they leave room for it."""
    is_plain = not (problem.has_bounds or problem.has_entry_weights)
    point: Point
    if method == "projections":
        start: Any = ProjectedPoint.start(problem)
        point, convergence = iterate(_checked(ProjectedPoint.projected), start, controls)
        convergence = (
            replace(convergence, status="feasible") if convergence.converged else convergence
        )
    elif method == "dykstra":
        kind = EntryPoint if problem.has_entry_weights else DykstraPoint
        point = (DiagonalPoint if is_plain else kind).start(problem)
        point, convergence = iterate(_checked(_plain_step), point, controls, _Unknowns(point))
    else:
        point = (DiagonalPoint if is_plain else EntryPoint).start(problem).improved()
        point, convergence = iterate(_checked(Newton(point, controls.tol)), point, controls)
    matrix = _matrix(point)
    if problem.has_bounds and not problem.meets_floor(matrix):
        matrix = _polished(replace(problem, target=matrix, weights=None))
    return Solution(matrix, convergence, None if method == "projections" else -point.objective)


def _matrix(point: Point) -> Array:
    return point.scaled.outward(point.spectrum.positive_part())


def _plain_step(point: Point) -> Point:
    return point.at(point.unknowns - point.violation)


def _checked(sweep: Callable[[Any], Point]) -> Callable[[Point], Point]:
    def checked_sweep(point: Point) -> Point:
        if (blame := point.conflict()) is not None:
            raise ConflictError(on_host(blame))
        return sweep(point)

    return checked_sweep


def _polished(problem: Problem) -> Array:
    """A valid matrix near a target that keeps the bounds, and so just misses the floor."""
    start: Point = EntryPoint.start(problem)
    newton = _checked(Newton(start, 0.0))

    def sweep(point: Point) -> Point:
        if point is not start and problem.meets_floor(_matrix(point)):
            raise Stop("feasible")
        return newton(point)

    return _matrix(iterate(sweep, start, Controls(0.0, 100))[0])


class _Unknowns:
    """A point's unknowns as the vector that the loop extrapolates."""

    def __init__(self, start: Point) -> None:
        self._at, self._shape = start.at, start.unknowns.shape
        self._place = Place.of(start.unknowns)

    def flatten(self, state: Point) -> FloatArray:
        return on_host(state.unknowns).reshape(math.prod(self._shape))  # type: ignore[no-any-return]

    def restore(self, vector: FloatArray) -> Point:
        return self._at(self._place.put(vector.reshape(self._shape)))
