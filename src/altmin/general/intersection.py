"""`altmin.project`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.convergence import Callback, Controls
from altmin.core.errors import InfeasibleError, InputError, require_choice
from altmin.general.distance import FixedRuler
from altmin.general.layout import Layout, MismatchError
from altmin.general.problem import Point, Problem, fault
from altmin.general.result import Result
from altmin.general.run import run_of
from altmin.general.solving import MAX_SWEEPS, controls_of

#: Sets are taken not to meet once any common point would lie this many times their gap away.
_FAR = 1e7


def project(
    point: Any,
    projections: Sequence[Callable[[Any], Any]],
    *,
    method: str = "dykstra",
    tol: float = 1e-9,
    max_sweeps: int = MAX_SWEEPS,
    accelerate: bool | str = True,
    progress: bool = False,
    callback: Callback | None = None,
) -> Result:
    """The point nearest to `point` in an intersection of convex sets, given their `projections`.

    `method="projections"` only alternates, and ends as "feasible" at some common point. The
    objective is half the squared distance. The solution is exactly in the last set, and within
    `tol` times that distance of the others. Sets that do not meet are an `InfeasibleError`.
    """
    require_choice("method", method, ("dykstra", "projections"))
    controls = controls_of(tol, max_sweeps, accelerate, progress, callback)
    if not (
        isinstance(projections, list | tuple) and projections and all(map(callable, projections))
    ):
        raise InputError("`projections` must be a list of functions, one for each set.")
    sets = _Sets(point, projections)
    problem = _Dykstra(sets, controls) if method == "dykstra" else _Alternation(sets)
    end, ending = sets.finish(problem, sets.origin, controls)
    if ending.failed and isinstance(problem, _Dykstra):
        problem.require_common_point(max(ending.sweeps, 100))
    if ending.converged and method == "projections":
        ending = replace(ending, status="feasible")
    ending.warn_if_failed()
    moved = end.extra[-1] - sets.origin
    return Result(sets.layout.rebuild(end.extra[-1]), float(moved @ moved) / 2, ending)


class _Sets:
    def __init__(self, point: Any, projections: Sequence[Callable[[Any], Any]]) -> None:
        self.layout, self.projections = Layout(point, "the point", whole=False), projections
        self.origin = self.layout.flatten(point)
        moves = [self.onto(k, self.origin, 1) - self.origin for k in range(len(projections))]
        #: The solution is at least this far away.
        self.reach = max(float(np.linalg.norm(move)) for move in moves)
        self._rounding = 30 * self.layout.epsilon * float(np.linalg.norm(self.origin) + self.reach)

    def onto(self, k: int, vector: FloatArray, count: int) -> FloatArray:
        try:
            image = self.layout.flatten(self.projections[k](self.layout.rebuild(vector)))
        except MismatchError as error:
            raise fault(f"projections[{k}]", count, f"returned {error}") from None
        if not np.isfinite(image).all():
            raise fault(f"projections[{k}]", count, "returned NaN or infinity")
        return image

    def gap(self, images: FloatArray) -> float:
        """How far the sets' points lie from the last, beyond rounding."""
        return max(float(np.linalg.norm(images - images[-1], axis=1).max() - self._rounding), 0)

    def finish(self, problem: "_Alternation", start: FloatArray, controls: Controls) -> Any:
        ruler = FixedRuler(problem.layout, self.reach or 1.0)
        return run_of(problem, controls, ruler=ruler).finish(problem.first(start))


class _Alternation(Problem):
    """A point's `extra` has the image in each set. The objective is the cycle's sum of squares."""

    def __init__(self, sets: _Sets, copies: int = 1) -> None:
        super().__init__(Layout(np.zeros(copies * sets.layout.size)))
        self._sets = sets

    def at(self, vector: FloatArray) -> Point:
        return self.swept(Point(vector, math.inf), 0)

    def swept(self, point: Point, count: int) -> Point:
        path = [point.vector]
        for k in range(len(self._sets.projections)):
            path.append(self._sets.onto(k, path[-1], count))
        legs, images = np.diff(path, axis=0), np.array(path[1:])
        squares, gap = float(np.vdot(legs, legs)), self._sets.gap(images)
        # Each projection brings a common point nearer, by the square of its leg at least.
        drift = float(np.linalg.norm(path[-1] - path[0])) + self.rounding(
            float(np.abs(path[0]).max())
        )
        if count and gap > 1e-9 * self._sets.reach and squares > 2 * _FAR * gap * drift:
            raise InfeasibleError(
                "The sets have no point in common: projecting onto them in turn goes round a "
                f"cycle {gap:.3g} across."
            )
        return Point(path[-1], squares, images)

    def residual(self, point: Point, distance: float) -> float:
        return self._sets.gap(point.extra) / (self._sets.reach or 1.0)


class _Dykstra(_Alternation):
    """The unknowns are the corrections, and the objective is minus the dual function.

    Each correction is normal to its set, so images that coincide are optimal.
    """

    def __init__(self, sets: _Sets, controls: Controls) -> None:
        super().__init__(sets, len(sets.projections))
        self._controls = replace(controls, progress=False, callback=None, accelerate=True)
        self._may_be_empty, self._due, self._last_gap = True, 4, sets.reach
        self._common = sets.origin

    def first(self, vector: FloatArray) -> Point:
        return Point(np.zeros(self.layout.size), 0.0, vector[None])

    def swept(self, point: Point, count: int) -> Point:
        sets = self._sets
        corrections = point.vector.reshape(len(sets.projections), -1).copy()
        images, x = np.empty_like(corrections), sets.origin - corrections.sum(axis=0)
        for k, correction in enumerate(corrections):
            correction += x
            x = images[k] = sets.onto(k, correction, count)
            correction -= x
        moved = sets.origin - x
        image = Point(
            corrections.ravel(),
            moved @ moved / 2 - np.vdot(corrections, sets.origin - images),
            images,
        )
        if count >= self._due:
            last, self._last_gap, self._due = self._last_gap, sets.gap(images), 3 * count
            if self._last_gap > last / 10:
                self.require_common_point(count)
        return image

    def require_common_point(self, sweeps: int) -> None:
        """Plain alternation shows an empty intersection much sooner than corrections that grow."""
        if self._may_be_empty:
            controls = replace(self._controls, max_sweeps=sweeps)
            end, ending = self._sets.finish(_Alternation(self._sets), self._common, controls)
            self._may_be_empty, self._common = not ending.converged, end.vector
