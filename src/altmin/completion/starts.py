"""Where a fit starts: the biases alone, then a truncated SVD of what they leave."""

import math
from dataclasses import dataclass, replace

import numpy as np

from altmin.completion import tall
from altmin.completion.als import ITEMS, USERS, Problem, Settings, alternate, principal_axes
from altmin.completion.factors import Factors
from altmin.core.arrays import FloatArray
from altmin.core.convergence import Controls
from altmin.core.loop import iterate

_POWER_STEPS = 3


@dataclass(frozen=True, eq=False)
class Baseline:
    """The biases alone, as random effects. `penalties` are the noise's variance over theirs."""

    factors: Factors
    penalties: tuple[float, float] = (3.0, 3.0)
    objective: float = 0.0
    residual: float = 1.0

    @classmethod
    def of(cls, problem: Problem) -> "Baseline":
        start = cls(problem.zeros(0), objective=len(problem.entries))
        if problem.implicit:
            return start
        return iterate(lambda state: state.sweep(problem), start, Controls(0.1, 6))[0]

    def sweep(self, problem: Problem) -> "Baseline":
        """Solve for the biases, then update their variances as MacKay (1992) does."""
        settings = Settings(0, math.inf, 0.0, self.penalties)
        for side in (ITEMS, USERS):
            misfit, _ = problem.solve(self.factors, settings, side, None, 1, 1.0)
        self.factors.centre_biases()
        totals = (problem.side(side).totals for side in (USERS, ITEMS))
        freedoms = [
            np.sum(own / (own + ridge)) for own, ridge in zip(totals, self.penalties, strict=True)
        ]
        # One imagined residual keeps a handful of ratings from seeming free of noise.
        noise = (misfit + 1) / (max(len(problem.entries) - sum(freedoms), 0) + 1)
        squares = [
            np.square(self.factors.biases(side), dtype=float).sum() for side in (USERS, ITEMS)
        ]
        ratios = np.clip(noise * np.array(freedoms) / np.maximum(squares, 1e-30), 1e-6, 1e4)
        change = float(np.abs(np.log(ratios / self.penalties)).max())
        return Baseline(self.factors, (float(ratios[0]), float(ratios[1])), misfit, change)


def svd_start(
    problem: Problem, baseline: Baseline, rank: int, confidence: float, seed: int
) -> tuple[Factors, float]:
    """The items' leading singular vectors, by subspace iteration on the sparse matrix.

    Also the largest singular value, which is the least penalty that leaves no factors.
    """
    factors, unit = baseline.factors.resized(rank), Settings(rank, 1.0, confidence)
    _fill(problem, factors, 0, seed)
    for _ in range(_POWER_STEPS):
        _whiten(problem, factors)
        for side in (USERS, ITEMS):
            problem.solve(factors, unit, side, relaxation=1.0)
            if side == USERS:
                factors.items[:] = 0
        factors.users[:] = 0
    largest = _whiten(problem, factors) ** 0.25
    # Equal lengths would leave the axes, and so the path of the fit, to rounding.
    squares = _column_square(problem, baseline.objective, rank) * np.linspace(1.3, 0.7, rank)
    factors.items[:, :rank] *= np.sqrt(squares)
    return factors, largest


def eased(problem: Problem, settings: Settings, factors: Factors, ceiling: float) -> Factors:
    """Come down to a tiny penalty by stages. Begun there, ALS can stay far from the optimum."""
    stage = ceiling / 10
    while stage > max(10 * settings.ridge, 1e-5 * ceiling):
        own = replace(settings, regularization=stage)
        state, _ = alternate(problem, own, factors, Controls(0.03, 8))
        stage /= 8
        if state.has_dead_components:
            factors = renewed(problem, factors, state.squares, settings.rank, seed=0)
    return factors


def renewed(
    problem: Problem, factors: Factors, squares: FloatArray, rank: int, seed: int
) -> Factors:
    """A copy of this `rank`, with random items' columns in place of dead or absent components."""
    copy = factors.resized(rank)
    alive = min(int(np.count_nonzero(squares > 1e-2 * squares.max(initial=0))), rank)
    if alive < rank:
        size = squares[alive - 1] if alive else _column_square(problem, len(problem.entries), rank)
        copy.users[:, alive:] = 0
        _fill(problem, copy, alive, seed, size / 2)
    return copy


def _fill(problem: Problem, factors: Factors, first: int, seed: int, square: float = 1.0) -> None:
    scales = problem.scales[ITEMS]
    draws = (
        np.random.default_rng(seed).random((len(scales), factors.rank - first), np.float32) - 0.5
    )
    factors.items[:, first : factors.rank] = (
        draws * np.sqrt(12 * square / len(scales) / scales)[:, None]
    )


def _whiten(problem: Problem, factors: Factors) -> float:
    squares, axes = principal_axes(problem.gram(factors, ITEMS))
    is_real = squares > max(10 * float(np.finfo(factors.items.dtype).eps) * squares[0], 1e-30)
    tall.transform(factors.items, axes * is_real / np.sqrt(np.where(is_real, squares, 1)))
    return float(squares[0])


def _column_square(problem: Problem, misfit: float, rank: int) -> float:
    """The singular value at which `rank` equal components would explain part of a `misfit`."""
    cells = (
        1.0
        if problem.implicit
        else math.prod(own.sum() for own in problem.scales) / len(problem.entries)
    )
    return math.sqrt((1.0 if problem.implicit else 0.3) * misfit * cells / rank)
