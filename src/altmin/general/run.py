"""A user's problem on the shared loop.

The loop cannot know the problem's constraints, so an extrapolated point is never an iterate. It
gets one more sweep, which puts it back within them, and that result is judged.
"""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from altmin.core.anderson import Anderson
from altmin.core.arrays import FloatArray
from altmin.core.convergence import Controls, Convergence
from altmin.core.loop import Stop, iterate
from altmin.core.momentum import Momentum
from altmin.general.conservation import conserves, is_spanned
from altmin.general.distance import PathEstimate, Ruler, SecantEstimate, creep
from altmin.general.problem import Point, Problem, Validity, tried
from altmin.general.ranges import Ranges

_KEPT_ENTRIES = 2**20


class Run:
    """Plain sweeps."""

    _least_step: float

    def __init__(self, problem: Problem, controls: Controls, ruler: Ruler | None = None) -> None:
        least = 30 * problem.layout.epsilon * bool(controls.tol)
        self.problem, self.controls = problem, replace(controls, tol=max(controls.tol, least))
        self.ruler = ruler or Ruler(problem.layout)
        self._still = 4 * problem.layout.epsilon
        self._count = self._last_progress = 0
        self._least_objective = math.inf
        self._rescaled()

    def finish(self, start: Point) -> tuple[Point, Convergence]:
        self.ruler.fit(start.vector)
        return iterate(self.sweep, start, self.controls)

    def sweep(self, point: Point) -> Point:
        if self._count > 50 + 1.25 * self._last_progress:
            if self._least_step > min(2500 * self._still, 1e-5) * self.ruler.whole:
                raise Stop("stalled")
            # The steps are the updates' own rounding.
            self._still = 100 * self._least_step / self.ruler.whole
            self._last_progress = self._count
        count = self._count = self._count + 1
        if count == 1:
            self.problem.highest = point.objective
        image = self.problem.swept(point, count)
        if image.objective < -1e100:
            raise Stop("unbounded")
        is_due = count < 8 or not count % 32 or point.residual < 100 * self.controls.tol
        if is_due and self.ruler.fit(image.vector):
            self._rescaled()
        step = image.vector - point.vector
        step *= self.ruler.weights
        length = math.sqrt(step.dot(step))
        distance = self._distance(point.vector, step, length)
        image.residual = self._residual(image, step, length, distance)
        if length < self._least_step or image.objective < self._least_objective:
            self._least_step, self._last_progress = min(length, self._least_step), count
            least = image.objective - self.problem.rounding(image.objective)
            self._least_objective = min(least, self._least_objective)
        return image

    def _residual(self, image: Point, step: FloatArray, length: float, distance: float) -> float:
        self._steps.append(step)
        if length < self._still * self.ruler.whole:
            distance = length / self.ruler.whole
        elif distance <= self.controls.tol:
            rounding = 300 * self._still * np.abs(image.vector) * self.ruler.weights
            distance = max(distance, creep(self._steps, rounding))
        # The distance means nothing if the blocks have since changed their sizes.
        if distance <= self.controls.tol and self.ruler.fit(image.vector):
            self._rescaled()
            distance = 1.0
        return self.problem.residual(image, distance)

    def _rescaled(self) -> None:
        self._least_step = math.inf
        self._steps: deque[FloatArray] = deque(maxlen=3)
        self._path = PathEstimate(1 if self.problem.is_steady else 4)

    def _distance(self, origin: FloatArray, step: FloatArray, length: float) -> float:
        return self._path.advance(length)


class AcceleratedRun(Run):
    """It is the loop's coordinates and its extrapolator, around Anderson's or momentum."""

    def __init__(
        self,
        problem: Problem,
        controls: Controls,
        ruler: Ruler | None = None,
        valid: Validity | None = None,
    ) -> None:
        super().__init__(problem, controls, ruler)
        self._valid, self._secants = valid, SecantEstimate()
        self._last: tuple[FloatArray, FloatArray] | None = None
        self._ranges, self._failures, self._rest = Ranges(problem.layout), 0, 0
        self._has_jumped = False
        self._plain_steps: list[FloatArray] = []
        #: How many steps' length a jump may have, and had last.
        self._reach = self._jump = 1e3

    def finish(self, start: Point) -> tuple[Point, Convergence]:
        self.ruler.fit(start.vector)
        controls = replace(self.controls, accelerate=True)
        try:
            end, ending = iterate(self.sweep, start, controls, self, self)
            if not (ending.converged and self._may_have_strayed(start, end)):
                return end, ending
        except (ValueError, ArithmeticError):
            if not self._has_jumped:
                raise
        # The fault may lie with a jump. If it is the updates', plain sweeps will show it too.
        return Run(self.problem, self.controls, self.ruler.anew()).finish(start)

    def _may_have_strayed(self, start: Point, end: Point) -> bool:
        tol = self.controls.tol
        return (
            self._has_jumped
            and self.problem.may_conserve
            and conserves(self.problem, start, end, tol, self._valid)
            and not is_spanned(end.vector - start.vector, self._plain_steps, tol)
        )

    def _rescaled(self) -> None:
        super()._rescaled()
        # A longer memory copes with more slow directions, at a cost that grows as its square.
        depth = min(max(math.isqrt(20_000_000 // self.problem.layout.size), 8), 32)
        is_momentum = str(self.controls.accelerate) == "momentum"
        self._method = Momentum() if is_momentum else Anderson(depth)
        self._last = None

    def _distance(self, origin: FloatArray, step: FloatArray, length: float) -> float:
        self._observe(origin, step)
        self._last = origin, step
        return self._secants.advance(length)

    def _observe(self, origin: FloatArray, step: FloatArray) -> None:
        if self._last is not None:
            self._secants.observe(
                (origin - self._last[0]) * self.ruler.weights, step - self._last[1]
            )

    def flatten(self, state: Point) -> FloatArray:
        self._plain = state
        return state.vector

    def extrapolate(self, point: FloatArray, image: FloatArray) -> FloatArray | None:
        self._ranges.include(image)
        if self.problem.may_conserve and len(self._plain_steps) * len(image) < _KEPT_ENTRIES:
            self._plain_steps.append(image - point)
        origin, plain = point * self.ruler.weights, image * self.ruler.weights
        guess, step = self._method.extrapolate(origin, plain), plain - origin
        self._rest -= 1
        if self._rest >= 0 or self._plain.residual <= self.controls.tol or not step.any():
            return None
        if guess is None and self._count < 4:
            return None
        # Steps that never change give the method nothing to go on, but to go further.
        jump = self._reach * step if guess is None else guess - plain
        length = math.sqrt(jump @ jump / (step @ step))
        self._jump = min(length, self._reach)
        if not length > 0:
            return None
        return self._ranges.within(image + self._jump / length * jump / self.ruler.weights, image)

    def restore(self, vector: FloatArray) -> Point | None:
        trial = tried(self.problem, vector, self._valid)
        plain = self._plain
        if trial is None or trial.objective > plain.objective + self.problem.rounding(
            plain.objective
        ):
            return None
        weights = self.ruler.weights
        step = (trial.vector - vector) * weights
        self._observe(vector, step)
        length = math.sqrt(step @ step)
        if isinstance(self._method, Anderson):
            self._method.record(vector * weights, trial.vector * weights)
        trial.residual = self._residual(trial, step, length, self._secants.distance(length))
        # Much longer jumps could land where a step is lost in rounding, and seems to have ended.
        self._failures, self._reach = 0, min(max(self._reach, 8 * self._jump), 1e9)
        self._has_jumped = True
        return trial

    def restart(self) -> None:
        self._failures += 1
        self._rest, self._reach = min(self._failures - 1, 4), max(self._jump / 3, 2.0)
        self._method.restart()


def run_of(
    problem: Problem, controls: Controls, valid: Validity | None = None, ruler: Ruler | None = None
) -> Run:
    if controls.accelerate and problem.is_steady:
        return AcceleratedRun(problem, controls, ruler, valid)
    return Run(problem, controls, ruler)
