"""Values for unknown entries, where the known ones need no repair.

Many completions are then equally near. The one of greatest determinant adds no dependence of its
own: its inverse K is zero at each unknown entry (Dempster, 1972). K minimises tr(KA) − log det K.
"""

import math
from dataclasses import replace
from functools import cached_property

from altmin.core.convergence import Controls
from altmin.core.devices import Array, inner, is_positive_definite, norm
from altmin.core.krylov import conjugate_gradients
from altmin.core.loop import Stop, iterate
from altmin.core.symmetric import symmetric_part
from altmin.correlation.problem import Problem


class _Precision:
    def __init__(self, problem: Problem, known: Array, matrix: Array) -> None:
        self.problem, self.known, self.matrix = problem, known, matrix

    @cached_property
    def _target(self) -> Array:
        problem = self.problem
        return problem.within_bounds(problem.target) - problem.floor * problem.identity

    @cached_property
    def objective(self) -> float:
        if not is_positive_definite(self.matrix):
            return math.inf
        logdet = float(self.problem.xp.linalg.slogdet(self.matrix)[1])
        return inner(self.matrix, self._target) - logdet

    @cached_property
    def inverse(self) -> Array:
        return symmetric_part(self.problem.xp.linalg.inv(self.matrix))

    @cached_property
    def misfit(self) -> Array:
        return self.known * (self.inverse - self._target)

    @cached_property
    def residual(self) -> float:
        return norm(self.misfit) / math.sqrt(self.problem.size)

    def newton_step(self) -> "_Precision":
        if inner(self.matrix, self._target) <= 0:
            raise Stop("unbounded")
        step = conjugate_gradients(
            lambda change: self.known * (self.inverse @ change @ self.inverse),
            self.misfit,
            lambda change: self.known * (self.matrix @ change @ self.matrix),
            0.01,
            50,
        )
        step, decrement = symmetric_part(step), inner(step, self.misfit)
        for length in (0.5**k for k in range(30)):
            trial = _Precision(self.problem, self.known, self.matrix + length * step)
            # Near the optimum the full step is safe, and its gain is lost in rounding.
            if trial.objective < (math.inf if decrement < 1e-4 else self.objective):
                return trial
        raise Stop("stalled")


def most_neutral_completion(problem: Problem) -> Array | None:
    """That completion, if it exists and meets the constraints."""
    xp, (lower, upper) = problem.xp, problem.bounds()
    is_known = ~problem.unknown | (lower == upper)
    # If that matrix is below the floor, det(X − floor·I) takes the place of det X.
    for floor in sorted({0.0, problem.floor}):
        start = _Precision(
            replace(problem, floor=floor), xp.astype(is_known, xp.float64), problem.identity
        )
        precision, convergence = iterate(_Precision.newton_step, start, Controls(1e-10, 60))
        if not convergence.residual < 1e-6:
            break
        matrix = problem.within_bounds(xp.where(is_known, problem.target, precision.inverse))
        if problem.meets_floor(matrix):
            return matrix
    return None
