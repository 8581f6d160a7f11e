"""The objective, and alternating least squares on it.

    misfit + λ Σ sᵢ|uᵢ|² + λ Σ tⱼ|vⱼ|² + κ Σ aᵢ² + κ′ Σ bⱼ²

Ratings are in standard deviations. sᵢ and tⱼ grow as the root of a row's weight, and are 1 for the
row of an average entry. Implicit feedback has s = t = 1, and no biases.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from altmin.completion import tall
from altmin.completion.factors import Factors
from altmin.completion.ridge import Half, solve
from altmin.completion.sparse import Entries, Side
from altmin.core.arrays import FloatArray
from altmin.core.convergence import Controls, Convergence
from altmin.core.loop import iterate
from altmin.core.resources import blas_threads_for

#: Below this, a penalty only keeps rows with few entries determined.
LEAST_REGULARIZATION = 1e-12
USERS, ITEMS = 0, 1


@dataclass(frozen=True)
class Settings:
    """`confidence` is 0 for ratings. A bias is never penalised more than a factor."""

    rank: int
    regularization: float
    confidence: float = 0.0
    bias_penalties: tuple[float, float] = (1.0, 1.0)

    @property
    def ridge(self) -> float:
        return max(self.regularization, LEAST_REGULARIZATION)

    def bias_penalty(self, side: int) -> float:
        return min(self.bias_penalties[side], self.ridge)


def root_weights(side: Side) -> FloatArray:
    return np.sqrt(np.maximum(side.totals, 1))


def typical_root_weight(side: Side) -> float:
    return float(np.sum(root_weights(side) * side.totals) / side.totals.sum())


@dataclass(frozen=True, eq=False)
class Problem:
    entries: Entries
    implicit: bool

    def side(self, side: int) -> Side:
        return self.entries.items if side else self.entries.users

    @cached_property
    def scales(self) -> list[FloatArray]:
        """s and t."""
        if self.implicit:
            return [np.ones(count) for count in self.entries.shape]
        sides = self.side(USERS), self.side(ITEMS)
        return [root_weights(side) / typical_root_weight(side) for side in sides]

    def zeros(self, rank: int) -> Factors:
        return Factors.zeros(self.entries.shape, rank, self.entries.dtype)

    def gram(self, factors: Factors, side: int) -> FloatArray:
        whole = tall.gram(factors.rows(side), self.scales[side])
        return whole[: factors.rank, : factors.rank]

    def align(self, factors: Factors, side: int) -> FloatArray:
        """Turn the factors so that this side's columns are orthogonal. Returns their squares."""
        squares, axes = principal_axes(self.gram(factors, side))
        for own in (USERS, ITEMS):
            tall.transform(factors.rows(own), axes)
        return squares

    def solve(
        self,
        factors: Factors,
        settings: Settings,
        side: int,
        squares: FloatArray | None = None,
        steps: int = 0,
        relaxation: float = 0.0,
    ) -> tuple[float, float]:
        """One side, given the other's `squares`. By default it only measures."""
        penalties = settings.ridge * self.scales[side]
        half = half_of(factors, settings, side, penalties, squares)
        return solve(self.side(side), half._replace(steps=steps, relaxation=relaxation))


def half_of(
    factors: Factors,
    settings: Settings,
    side: int,
    penalties: FloatArray,
    squares: FloatArray | None,
) -> Half:
    gram = tall.padded_zeros(1, factors.rank, factors.users.dtype)
    if settings.confidence and squares is not None:
        gram[0, : factors.rank] = squares
    return Half(
        *(factors.rows(side), factors.biases(side)),
        *(factors.rows(1 - side), factors.biases(1 - side)),
        float(factors.mean),
        penalties,
        float(settings.bias_penalty(side)),
        float(settings.confidence),
        gram,
        steps=0,
        relaxation=0.0,
    )


def principal_axes(gram: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Eigenvalues, the largest first, and eigenvectors whose signs do not hang on rounding."""
    with blas_threads_for(len(gram), threaded_from=2**31):
        values, vectors = np.linalg.eigh(gram)
    vectors = vectors * np.where(vectors.sum(axis=0) < 0, -1, 1)
    return np.maximum(values[::-1], 0), vectors[:, ::-1]


@dataclass(frozen=True, eq=False)
class Iterate:
    """The `factors` change in place. `squares` are those of the items' orthogonal columns.

    The residual is the root of the share of the objective that the last sweep could remove.
    """

    problem: Problem
    settings: Settings
    factors: Factors
    squares: FloatArray
    objective: float
    residual: float
    count: int

    @classmethod
    def at(cls, problem: Problem, settings: Settings, factors: Factors) -> "Iterate":
        squares = problem.align(factors, ITEMS)
        misfit, _ = problem.solve(factors, settings, USERS, squares)
        norms = float(squares.sum() + problem.gram(factors, USERS).trace())
        objective = misfit + settings.ridge * norms + _bias_penalty(factors, settings)
        return cls(problem, settings, factors, squares, objective, 1.0, 0)

    @property
    def has_dead_components(self) -> bool:
        return bool(self.squares[-1] < 1e-8 * self.squares[0])

    def sweep(self, accelerate: bool) -> "Iterate":
        problem, settings, factors = self.problem, self.settings, self.factors
        # Overshooting each block's minimum, by less than double, still descends. A fit that has
        # proved slow gains from more of that, and from more exact rows.
        relaxation = min(max(2 - 20 / self.count, 1.5), 1.92) if accelerate and self.count else 1.0
        steps, squares, gain = min(2 + self.count // 20, 8), self.squares, 0.0
        for side in (USERS, ITEMS):
            misfit, own = problem.solve(factors, settings, side, squares, steps, relaxation)
            squares, gain = self._balance(side, squares), gain + own
        factors.centre_biases()
        objective = misfit + 2 * settings.ridge * squares.sum() + _bias_penalty(factors, settings)
        # An exact fit has no objective left to compare with.
        floor = (1e-8 if factors.users.dtype == np.float32 else 1e-10) * len(problem.entries)
        residual = math.sqrt(gain / (objective + floor))
        return Iterate(
            problem, settings, factors, squares, float(objective), residual, self.count + 1
        )

    def _balance(self, solved: int, squares: FloatArray) -> FloatArray:
        """Split the same product into the factors of least penalty: its SVD, shared equally.

        ALS alone would take about 1/λ sweeps to get there.
        """
        roots = np.sqrt(squares)
        values, axes = principal_axes(
            self.problem.gram(self.factors, solved) * np.outer(roots, roots)
        )
        # Components that are dying out would end as subnormal numbers, which are slow.
        is_alive = values > max(1e-14 * values.max(initial=0), 1e-20)
        fourths = np.where(is_alive, values, 1) ** 0.25
        inverses = np.divide(1, roots, out=np.zeros_like(roots), where=roots > 0)
        tall.transform(self.factors.rows(solved), roots[:, None] * axes * (is_alive / fourths))
        tall.transform(self.factors.rows(1 - solved), inverses[:, None] * axes * is_alive * fourths)
        return np.asarray(is_alive * fourths**2)


def _bias_penalty(factors: Factors, settings: Settings) -> float:
    return sum(
        settings.bias_penalty(side) * float(np.square(factors.biases(side), dtype=float).sum())
        for side in (USERS, ITEMS)
    )


def alternate(
    problem: Problem, settings: Settings, factors: Factors, controls: Controls
) -> tuple[Iterate, Convergence]:
    """Fit `factors` in place."""
    start = Iterate.at(problem, settings, factors)
    return iterate(lambda state: state.sweep(controls.accelerate), start, controls)
