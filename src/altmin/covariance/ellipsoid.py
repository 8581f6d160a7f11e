"""The ellipsoid method, and bisection with it, on ellalgo's ellipsoids."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.cholesky import is_definite
from altmin.core.convergence import Controls, Convergence
from altmin.core.loop import iterate
from altmin.covariance.interior import Block

#: A function's value and subgradient at a point.
Oracle = Callable[[FloatArray], tuple[float, FloatArray]]


class Bracket(NamedTuple):
    """The best point so far, and a bound below the optimum.

    The residual is their gap, relative to the objective's height above `zero`, or to `scale`.
    """

    x: FloatArray
    objective: float
    bound: float
    scale: float
    zero: float = 0.0

    @property
    def residual(self) -> float:
        return max(self.objective - self.bound, 0.0) / max(self.objective - self.zero, self.scale)


@dataclass(eq=False)
class Ellipsoid:
    """A region that holds every feasible point better than those seen. It starts as the x with
    (x − `origin`)ᵀ · `metric` · (x − `origin`) ≤ `radius`².
    """

    oracle: Oracle
    blocks: Sequence[Block]
    origin: FloatArray
    metric: FloatArray
    radius: float

    def __post_init__(self) -> None:
        from ellalgo import Ell

        m = len(self.origin)
        scales = np.sqrt(self.metric.diagonal())
        eigenvalues, vectors = np.linalg.eigh(self.metric / scales / scales[:, None])
        lengths = self.radius / np.sqrt(np.maximum(eigenvalues, 1e-15))
        # ellalgo needs two dimensions at least.
        self._axes = np.pad(vectors * lengths / scales[:, None], ((0, 0), (0, int(m == 1))))
        self._space: Any = Ell(1.0, np.zeros(self._axes.shape[1]))
        #: This many cuts shrink its axes by about e.
        self.round = 2 * max(m, 2) * (m + 1)

    def _examine(self) -> tuple[FloatArray, float, FloatArray, float]:
        """The centre; its value, infinite if it is infeasible; a cut; and how deep that can go."""
        x = self.origin + self._axes @ self._space.xc()
        for place, block in enumerate(self.blocks):
            # The first block is Ω, which the likelihood cannot take right up to the edge.
            if not is_definite(matrix := block.at(x), 0.0 if place else 1e-11):
                eigenvalues, vectors = np.linalg.eigh(matrix)
                slope = -block.traces(np.outer(vectors[:, 0], vectors[:, 0]))
                return x, math.inf, self._axes.T @ slope, max(-float(eigenvalues[0]), 0.0)
        value, slope = self.oracle(x)
        return x, value, self._axes.T @ slope, 0.0

    def _shrink(self, slope: FloatArray, depth: float) -> bool:
        """Make the cut, and say whether anything is left."""
        return bool(slope.any()) and self._space.update_bias_cut((slope, depth)).name == "Success"

    def cut(self, best: Bracket, level: float = math.inf) -> Bracket:
        """Cut off what cannot be below `level` and the best value. Returns what is known."""
        x, value, slope, depth = self._examine()
        if value < best.objective:
            best = best._replace(x=x, objective=value)
        level, feasible = min(level, best.objective), value < math.inf
        if not self._shrink(slope, value - level if feasible else depth):
            return best._replace(bound=max(best.bound, level))
        bound = min(level, value - math.sqrt(self._space.tsq())) if feasible else -math.inf
        return best._replace(bound=max(best.bound, bound))

    def locate(self, feasible: FloatArray, precision: float) -> FloatArray:
        """The optimum, to about `precision` times the radius.

        It goes by gradients alone, since values near an optimum differ by less than rounding.
        """
        for _ in range(self.round * (math.ceil(-math.log(precision)) + 2)):
            x, value, slope, depth = self._examine()
            feasible = x if value < math.inf else feasible
            if not self._shrink(slope, depth):
                break
        return feasible

    def minimise(self, first: Bracket, controls: Controls) -> tuple[Bracket, Convergence]:
        """Cut until the bracket closes. A sweep is one `round` of cuts."""

        def sweep(best: Bracket) -> Bracket:
            for _ in range(self.round):
                if (best := self.cut(best)).residual <= controls.tol:
                    break
            return best

        return iterate(sweep, first, controls)

    def bisect(self, first: Bracket, controls: Controls) -> tuple[Bracket, Convergence]:
        """Halve the bracket in each sweep, by asking if any feasible point is below its middle."""

        def sweep(best: Bracket) -> Bracket:
            level, before = (best.bound + best.objective) / 2, copy.deepcopy(self._space)
            for _ in range(100 * self.round):
                best = self.cut(best, level)
                if best.objective <= level:
                    return best
                if best.bound >= level:
                    break
            # Cuts for a level that was too low may have removed the optimum.
            self._space = before
            return best

        return iterate(sweep, first, controls)
