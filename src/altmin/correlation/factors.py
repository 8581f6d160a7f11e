"""A correlation matrix of limited rank, or with a factor structure.

Off the diagonal X = FFᵀ. For a rank limit the rows of F have unit length. For a factor structure
they may be shorter, so each gets one more coordinate that makes up its length. Newton's method
runs on those spheres, and an augmented Lagrangian holds any bounds. There can be local minima.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from altmin.core.arrays import EPSILON
from altmin.core.convergence import Controls
from altmin.core.devices import Array, Place, inner, namespace, norm
from altmin.core.errors import InfeasibleError
from altmin.core.krylov import conjugate_gradients
from altmin.core.loop import Stop, iterate
from altmin.core.symmetric import symmetric_part
from altmin.correlation.convex import Solution
from altmin.correlation.problem import Problem, with_unit_diagonal

#: Bounds are met this much more closely than `tol`, so that rounding to them keeps the rank.
_STRICTNESS = 1e4


@dataclass(frozen=True, eq=False)
class _Rows:
    """Unit rows, whose first `count` columns are F. `weights` have mean 1 and a zero diagonal."""

    problem: Problem
    weights: Array
    count: int
    rows: Array
    shifts: Array = 0.0
    penalty: float = 10.0
    last_breach: float = math.inf

    @cached_property
    def _reach(self) -> Array:
        """The factor that takes each column of the rows to one of F."""
        xp = self.problem.xp
        reach = xp.zeros_like(self.rows[0, :])
        reach[: self.count] = math.sqrt(1 - self.problem.floor)
        return reach

    @cached_property
    def loadings(self) -> Array:
        return self.rows * self._reach

    @cached_property
    def matrix(self) -> Array:
        return with_unit_diagonal(self.loadings @ self.loadings.mT)

    def _excess(self, matrix: Array) -> Array:
        shifted = matrix + self.shifts
        excess = shifted - self.problem.within_bounds(shifted)
        return with_unit_diagonal(excess) - self.problem.identity

    def _losses(self, matrix: Array) -> Array:
        losses = self.weights * (matrix - self.problem.target) ** 2
        return (
            losses + self.penalty * self._excess(matrix) ** 2 if self.problem.has_bounds else losses
        )

    @cached_property
    def objective(self) -> float:
        return float(self.problem.xp.sum(self._losses(self.matrix)))

    @cached_property
    def _slopes(self) -> Array:
        slopes = self.weights * (self.matrix - self.problem.target)
        return (
            slopes + self.penalty * self._excess(self.matrix) if self.problem.has_bounds else slopes
        )

    @cached_property
    def _pull(self) -> Array:
        return self._slopes @ self.loadings * self._reach

    def _tangent(self, vectors: Array) -> Array:
        return vectors - self.problem.xp.vecdot(vectors, self.rows)[:, None] * self.rows

    @cached_property
    def _row_weights(self) -> Array:
        return self.problem.xp.mean(self.weights, axis=1)[:, None] + 1e-6

    @cached_property
    def _gains(self) -> Array:
        """What changing the sign of each row would take off the objective."""
        xp, flipped = self.problem.xp, with_unit_diagonal(-self.matrix)
        return xp.sum(self._losses(self.matrix) - self._losses(flipped), axis=1)

    @cached_property
    def _unrest(self) -> float:
        if self.rows.shape[1] == 1:
            return max(float(self.problem.xp.max(self._gains)), 0.0) / self.problem.size
        rounding = 4 * EPSILON * self.penalty * self.problem.has_bounds
        return max(
            norm(self._tangent(self._pull) / self._row_weights) / self.problem.size - rounding, 0.0
        )

    @cached_property
    def breach(self) -> float:
        """How far the bounds and their multipliers are from agreeing."""
        if not self.problem.has_bounds:
            return 0.0
        return float(self.problem.xp.max(abs(self._excess(self.matrix) - self.shifts)))

    @property
    def residual(self) -> float:
        return max(self._unrest, _STRICTNESS * self.breach)

    def sweep(self) -> "_Rows":
        if self._unrest < min(0.1 * self.breach, 1e-3):
            return self._with_new_multipliers()
        return self._flipped() if self.rows.shape[1] == 1 else self._newton_step()

    def _with_new_multipliers(self) -> "_Rows":
        growth = 10 if self.breach > 0.3 * self.last_breach else 1
        if self.penalty * growth > 1e9:
            raise Stop("stalled")
        shifts = self._excess(self.matrix) / growth
        return replace(self, shifts=shifts, penalty=self.penalty * growth, last_breach=self.breach)

    def _flipped(self) -> "_Rows":
        rows = 1 * self.rows
        rows[int(self.problem.xp.argmax(self._gains)), 0] *= -1
        return replace(self, rows=rows)

    def _newton_step(self) -> "_Rows":
        xp, loadings, gradient = self.problem.xp, self.loadings, self._tangent(self._pull)
        curvatures, outward = self.weights, xp.vecdot(self._pull, self.rows)[:, None]
        if self.problem.has_bounds:
            is_active = self._excess(self.matrix) != 0
            curvatures = curvatures + self.penalty * xp.astype(is_active, xp.float64)

        def multiply(step: Array) -> Array:
            moved = step * self._reach
            half = moved @ loadings.mT
            image = (curvatures * (half + half.mT)) @ loadings + self._slopes @ moved
            return self._tangent(image * self._reach) - outward * step

        gram = self.rows.mT @ self.rows
        metric = xp.linalg.inv(gram + 0.1 * self.problem.identity[: gram.shape[0], : gram.shape[0]])
        step = conjugate_gradients(
            multiply,
            -gradient,
            lambda vectors: self._tangent(vectors @ metric) / self._row_weights,
            min(0.1, max(math.sqrt(self._unrest), 1e-3)),
            300,
        )
        step = step / max(1.0, float(xp.max(xp.linalg.vector_norm(step, axis=1))))
        rounding = 8 * EPSILON * (self.objective + norm(self._slopes) * self.problem.size)
        for length in (0.5**k for k in range(40)):
            trial = replace(self, rows=_unit(self.rows + length * step))
            if trial.objective <= self.objective + 1e-3 * length * inner(gradient, step) + rounding:
                return trial
        raise Stop("stalled")


def _unit(rows: Array) -> Array:
    return rows / namespace(rows).linalg.vector_norm(rows, axis=1, keepdims=True)


def structured(
    problem: Problem, convex: Solution, count: int, is_rank: bool, controls: Controls, seed: int
) -> Solution:
    """The best of several starts, each taken from the `convex` problem's solution."""
    xp, size = problem.xp, problem.size
    values, vectors = xp.linalg.eigh(convex.matrix)
    root = xp.flip(vectors * xp.sqrt(xp.abs(values)), axis=1)
    if is_rank and int(xp.count_nonzero(values > 4 * size * EPSILON * values[-1])) <= count:
        return replace(convex, loadings=_principal(root[:, :count]))
    weights = problem.weight_matrix() * (1 - problem.identity)
    weights = weights / (float(xp.mean(weights)) or 1.0)
    generator, ends = np.random.default_rng(seed), []
    for attempt in range(10 if size <= 100 else 1):
        # The first start is the leading components. The noise keeps it off saddle points.
        mix = generator.standard_normal((size, count)) * (1 if attempt else 1e-3)
        rows = _unit(root @ Place.of(root).put(mix + np.eye(size, count)))
        if not is_rank:
            lengths = 0.9 * xp.linalg.vector_norm(root[:, :count], axis=1, keepdims=True) + 0.01
            lengths = lengths * xp.astype(xp.any(weights > 0, axis=1, keepdims=True), xp.float64)
            rows = xp.concat([rows * lengths, xp.sqrt(1 - lengths**2)], axis=1)
        ends.append(iterate(_Rows.sweep, _Rows(problem, weights, count, rows), controls))
        if ends[-1][1].status == "early_stopped":
            break
    valid = [end for end in ends if end[0].breach < 1e-11 or end[1].status == "early_stopped"]
    if not valid:
        raise InfeasibleError(
            f"No matrix {f'of rank {count}' if is_rank else f'with {count} factors'} was found "
            "that has the fixed entries and bounds, though one without that limit exists."
        )
    # A later start must do better than rounding, and a failed one better than `tol` explains.
    best, convergence = min(
        valid, key=lambda end: (problem.loss(end[0].matrix) + 1e-16) * (1 + 1e-6 * end[1].failed)
    )
    matrix = problem.within_bounds(symmetric_part(best.matrix))
    return Solution(matrix, convergence, loadings=_principal(best.loadings[:, :count]))


def _principal(loadings: Array) -> Array:
    """The rotation with orthogonal columns, in falling size, each with a positive sum."""
    xp = namespace(loadings)
    rotated = loadings @ xp.flip(xp.linalg.eigh(loadings.mT @ loadings)[1], axis=1)
    return rotated * xp.copysign(xp.ones_like(rotated[0, :]), xp.sum(rotated, axis=0))
