"""The coordinates X′ = S(X − floor·I)S, for a diagonal S.

They turn the floor into zero, and weights per variable into none.
"""

import math
from functools import cached_property

from altmin.core.devices import Array, clipped, inner, namespace, norm
from altmin.correlation.problem import Problem, outer, with_unit_diagonal


class Scaled:
    """A problem in those coordinates. `sizes` is the diagonal of S², and `target` is A′.

    `unit` times the loss in X′ is the loss in X.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.xp = problem, problem.xp
        self.sizes, self.unit = self._sizes_and_unit()
        self.scales = 1.0 if problem.weights is None else outer(self.xp.sqrt(self.sizes))
        self.diagonal = (1 - problem.floor) * self.sizes
        self.target = self.inward(problem.target)

    def _sizes_and_unit(self) -> tuple[Array, float]:
        problem = self.problem
        if problem.weights is None:
            return self.xp.ones_like(problem.target[0, :]), 1.0
        if problem.has_entry_weights:
            lower, upper = problem.bounds()
            return _nearest_product(problem.weights, (problem.weights > 0) & (lower < upper))
        typical = math.exp(float(self.xp.mean(self.xp.log(problem.weights))))
        return problem.weights / typical, typical**2

    def inward(self, matrix: Array) -> Array:
        return (matrix - self.problem.floor * self.problem.identity) * self.scales

    def outward(self, semidefinite: Array) -> Array:
        """X from an X′ that need not be optimal. Scaling its diagonal to 1 keeps the floor."""
        xp = self.xp
        variances = xp.linalg.diagonal(semidefinite)
        variances = xp.where(variances > 0, variances, xp.full_like(variances, xp.inf))
        doubled = semidefinite + semidefinite.mT
        doubled *= outer(xp.sqrt((1 - self.problem.floor) / (2 * variances)))
        return self.problem.within_bounds(with_unit_diagonal(doubled))

    def size_of(self, error: Array, rounding: float) -> float:
        """The root mean square over the variables, in X, of an `error` in X′ or in its diagonal."""
        excess = self.xp.abs(error) - rounding
        excess += self.xp.abs(excess)
        excess /= self.sizes if error.ndim == 1 else self.scales
        return norm(excess) / (2 * math.sqrt(self.problem.size))


class ScaledEntries(Scaled):
    """The same, with the weights and bounds of single entries. The typical weight is 1."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        xp = self.xp
        self.lower, self.upper = map(self.inward, problem.bounds())
        self.weights = problem.weight_matrix() / (self.unit * self.scales**2)
        self.bases = None
        if problem.null is not None:
            count = problem.null.shape[1]
            vectors = xp.linalg.qr(problem.null / xp.sqrt(self.sizes)[:, None], mode="complete")[0]
            self.bases = vectors[:, :count], vectors[:, count:]

    def within_bounds(self, matrix: Array) -> Array:
        return clipped(matrix, self.lower, self.upper)

    @cached_property
    def _limits(self) -> tuple[Array, Array]:
        """The bounds, tightened to those that every correlation has."""
        reach = self.xp.ones_like(self.target) * self.scales
        return self.xp.maximum(self.lower, -reach), self.xp.minimum(self.upper, reach)

    def least_loss(self, pull: Array) -> float:
        """The dual function: as ⟨`pull`, X′⟩ ≥ 0 for a semidefinite `pull`, a bound on the loss."""
        best = clipped(self.target + pull / (self.weights + 1e-200), *self._limits)
        change = best - self.target
        return self.unit * (inner(self.weights * change, change) - 2 * inner(pull, best))

    def greatest_product(self, pull: Array) -> float:
        """The greatest ⟨`pull`, X′⟩ within the bounds."""
        lower, upper = self._limits
        return float(self.xp.sum(self.xp.maximum(pull * lower, pull * upper)))


def _nearest_product(weights: Array, counted: Array) -> tuple[Array, float]:
    """A v and a c for which c·vᵢvⱼ is near the `counted` weights, in logarithms."""
    xp = namespace(weights)
    logs = xp.log(xp.where(counted, weights, xp.ones_like(weights)))
    counts = xp.astype(counted, weights.dtype)
    totals, sums = xp.sum(counts, axis=1), xp.sum(logs, axis=1)
    level = float(xp.sum(sums)) / max(float(xp.sum(totals)), 1.0)
    effects = xp.zeros_like(sums)
    for _ in range(8):
        misfit = sums - totals * (level + effects) - counts @ effects
        effects = effects + misfit / (2 * totals + 1e-9)
    return xp.exp(effects), math.exp(level)
