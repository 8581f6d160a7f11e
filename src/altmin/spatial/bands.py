"""Intervals for the curve, the nugget and the ranges, which allow for correlation in time.

This is a block bootstrap of the score. Each block of successive times gives a gradient; a random
sum of those stands for another record's; and one bounded Newton step stands for its fit.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from altmin.core.arrays import FloatArray
from altmin.core.gaps import Replicates
from altmin.core.resources import blas_threads_for
from altmin.covariance.likelihood import Likelihood
from altmin.covariance.quadratic import bounded_step
from altmin.spatial.curves import CORRELATIONS
from altmin.spatial.estimation import Solution
from altmin.spatial.flexible import neighbour_distance
from altmin.spatial.selection import LEAST_TIMES, time_blocks

LEVELS = (0.5, 0.05)
_DRAWS, _MOST_BLOCKS = 400, 24


@dataclass(frozen=True)
class Bands:
    """95% limits, lower then upper: of the curve at `chords`, and of the named `quantities`."""

    chords: list[float]
    curve: list[list[float]]
    quantities: dict[str, list[float]]


@dataclass(frozen=True, eq=False)
class Resampler:
    """Keeps a fit's data until its bands are asked for, as they cost more than the fit."""

    solution: Solution

    def __call__(self) -> Bands:
        return _bootstrap(self.solution)


def _bootstrap(solution: Solution) -> Bands:
    problem, parameters = solution.problem, solution.parameters
    model, family, rng = problem.model, problem.family, np.random.default_rng(0)
    with blas_threads_for(len(problem.network)):
        point = model(parameters)
        gradient, information = point.gradient(), point.curvature(3, True)
        n_times = int(model.likelihood.replicates.count)
        if n_times < LEAST_TIMES:
            # Too few to resample, so take them for independent and Gaussian.
            scales = np.sqrt(information.diagonal()) + 1e-300
            eigenvalues, vectors = np.linalg.eigh(information / scales / scales[:, None])
            scores = (vectors * np.sqrt(np.maximum(eigenvalues, 0))).T * scales
        else:
            blocks = time_blocks(solution.residuals, min(max(n_times // 20, 6), _MOST_BLOCKS))
            scores = np.array([_score(solution, block) for block in blocks])
            count = len(scores)
            # A variance from a few blocks is itself uncertain, as Student's t allows.
            widening = stdtrit(count - 1, 0.975) / 1.96 * np.sqrt(count / (count - 1))
            scores = widening * (scores - scores.mean(axis=0))
        room = parameters - model.lower
        noises = rng.standard_normal((_DRAWS, len(scores))) @ scores
        steps = np.array(
            [bounded_step(information, gradient + noise, room, 1e-9) for noise in noises]
        )
    if problem.curve in CORRELATIONS:
        # The sill's error is Gaussian, not its logarithm's, which differs greatly near zero.
        steps[:, 0] = np.log1p(np.maximum(steps[:, 0], 1e-9 - 1))
    draws = np.clip(parameters + steps, model.lower, np.maximum(model.walls, parameters))

    reach = problem.network.longest_chord
    chords = 2 * reach * np.linspace(0, 1, 241) ** 2
    # The first row is the fit itself.
    curves = np.array([family.curve(draw)(chords) for draw in (parameters, *draws)])
    nuggets = np.array([family.nugget(draw) for draw in (parameters, *draws)])
    quantities = {"variance": curves[:, 0] + nuggets, "nugget": nuggets}
    for level in LEVELS:
        excess = level * quantities["variance"][:, None] - curves
        crossings = np.array(
            [np.interp(0, np.maximum.accumulate(row), chords, right=np.inf) for row in excess]
        )
        distances = problem.network.to_distances(crossings)
        quantities[f"correlation {level}"] = np.where(crossings <= reach, distances, np.inf)
    growth = 1 + _absorbed_by_means(solution, n_times)
    limits = {name: _limits(values) for name, values in quantities.items()}
    for name in ("variance", "nugget"):
        limits[name] = _widened(quantities[name], growth, solution.nugget_floor)
    lower, upper = _widened(curves, growth, 0.0 if solution.shape.valid_anywhere else -np.inf)
    if problem.curve == "flexible":
        # Gaussians level off near zero. A rough field would keep its slope, at the nugget's cost.
        shortest = neighbour_distance(problem.network.sq_chords()) / 2
        top, near, far = solution.shape(shortest * np.arange(3.0))
        unseen = min(
            max((near - far) - (top - near), 0.0), limits["nugget"][0] - solution.nugget_floor
        )
        limits["nugget"][0] -= unseen
        upper = (upper + unseen * np.maximum(1 - chords / shortest, 0.0)).tolist()
    return Bands(chords.tolist(), [lower, upper], limits)


def _score(solution: Solution, block: FloatArray) -> FloatArray:
    model = solution.problem.model
    rows = Replicates.from_rows(block[:, solution.problem.order])
    return replace(model, likelihood=Likelihood(rows))(solution.parameters).gradient()


def _limits(draws: FloatArray) -> Any:
    return np.quantile(draws, [0.025, 0.975], axis=0, method="nearest").tolist()


def _widened(draws: FloatArray, growth: float, least: float) -> Any:
    """Limits that are also symmetric about the fit, as one near a bound is biased away from it."""
    (lower, upper), fitted = _limits(draws), draws[0]
    width = np.quantile(np.abs(draws - fitted), 0.95, axis=0)
    lower, upper = np.minimum(lower, fitted - width), np.maximum(upper, fitted + width)
    return [np.maximum(lower, least).tolist(), np.maximum(upper, growth * upper).tolist()]


def _absorbed_by_means(solution: Solution, n_times: int) -> float:
    """The share of the variance that site means take from correlated times, beyond REML's 1/T."""
    if solution.problem.mean != "site" or n_times < LEAST_TIMES:
        return 0.0
    residuals = solution.residuals
    products = (residuals[1:] * residuals[:-1]).ravel()
    products = products[~np.isnan(products)]
    lag_one = np.clip(products.sum() / max(len(products), 1) / np.nanmean(residuals**2), 0, 0.98)
    return float(min(2 * lag_one / (1 - lag_one) / n_times, 1.0))
