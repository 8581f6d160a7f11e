"""The least step along a straight line that makes a matrix valid."""

from dataclasses import dataclass, replace
from functools import cached_property

from altmin.core.convergence import Controls
from altmin.core.devices import Array
from altmin.core.errors import InfeasibleError
from altmin.core.loop import iterate
from altmin.correlation.convex import Solution
from altmin.correlation.problem import ALLOWANCE, Problem


@dataclass(frozen=True, eq=False)
class _Share:
    """The least eigenvalue is concave in the share, so Newton's steps rise to the floor."""

    problem: Problem
    change: Array
    share: float

    @cached_property
    def matrix(self) -> Array:
        return self.problem.target + self.share * self.change

    @cached_property
    def _least(self) -> tuple[float, Array]:
        values, vectors = self.problem.xp.linalg.eigh(self.matrix)
        return float(values[0]), vectors[:, 0]

    @cached_property
    def residual(self) -> float:
        is_valid = self.share == 1 or self.problem.meets_floor(self.matrix)
        return 0.0 if is_valid else max(self.problem.floor - self._least[0], ALLOWANCE)

    @property
    def objective(self) -> float:
        return self.residual

    def sweep(self) -> "_Share":
        vector = self._least[1]
        slope = max(float(vector @ self.change @ vector), ALLOWANCE)
        return replace(self, share=min(self.share + self.residual / slope, 1.0))


def shrunk(problem: Problem, goal: Array) -> Solution:
    if not problem.meets_floor(goal):
        raise InfeasibleError(
            "The target, with any fixed entries, has the least eigenvalue "
            f"{float(problem.xp.linalg.eigvalsh(goal)[0]):.3g}, which is below the floor."
        )
    start = _Share(problem, goal - problem.target, 0.0)
    end, convergence = iterate(_Share.sweep, start, Controls(0.0, 200))
    return Solution(end.matrix, convergence, shrinkage=end.share)
