"""Kriging of one Gaussian field, from rows of residuals that have gaps."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.cholesky import product
from altmin.core.resources import require_memory
from altmin.core.rows import Conditioned, GappyRows
from altmin.spatial.curves import Curve
from altmin.spatial.network import Network


@dataclass(frozen=True, eq=False)
class Field:
    """A curve and a nugget, about a level whose estimate has the variance `level_variance`."""

    shape: Curve
    nugget: float
    level_variance: float = 0.0

    @cached_property
    def variance(self) -> float:
        return float(self.shape(np.zeros(1))[0]) + self.nugget

    def between(self, rows: Network, columns: Network) -> FloatArray:
        """The covariances of different measurements, which share no nugget even at one place."""
        return self.shape(np.sqrt(rows.sq_chords(columns)))

    def covariance(self, network: Network) -> FloatArray:
        require_memory(40 * len(network) ** 2, f"The covariance of {len(network):,} sites")
        matrix = self.between(network, network)
        matrix.flat[:: len(matrix) + 1] += self.nugget
        return matrix

    def draw(self, network: Network, count: int, rng: np.random.Generator) -> FloatArray:
        require_memory(24 * count * len(network), f"{count:,} draws at {len(network):,} sites")
        lower = np.linalg.cholesky(self.covariance(network))
        return np.asarray(rng.standard_normal((count, len(network))) @ lower.T)


class Kriging:
    """A `field` given `residuals`: a row per time and a column per site of the `network`."""

    def __init__(self, field: Field, network: Network, residuals: FloatArray) -> None:
        self._field, self._network, self._observed = field, network, ~np.isnan(residuals)
        self._given = Conditioned(field.covariance(network), GappyRows(self._observed))
        self._weights = self._given.weights(residuals)

    @cached_property
    def _level_weights(self) -> FloatArray:
        return self._given.weights(np.ones(self._observed.shape))

    def predict(self, targets: Network, with_variance: bool) -> list[FloatArray]:
        """The conditional means, times × targets, and if asked their errors' variances."""
        field = self._field
        covariances = field.between(targets, self._network)
        means = product(self._weights, covariances.T)
        if not with_variance:
            return [means]
        variances = np.maximum(field.variance - self._given.explained(covariances), field.nugget)
        if field.level_variance:
            unweighted = 1 - product(self._level_weights, covariances.T)
            variances += field.level_variance * np.square(unweighted)
        return [means, variances]

    def leave_one_out(self) -> tuple[FloatArray, FloatArray]:
        """Each value less its prediction from the other sites, and that error's variance.

        With Q a time's precision, these are (Qz)ᵢ / Qᵢᵢ and 1 / Qᵢᵢ (Dubrule, 1983). An estimated
        level is estimated again without the site.
        """
        diagonal = self._given.explained(np.eye(len(self._network)))
        variances = 1 / np.where(self._observed, diagonal, np.nan)
        errors = self._weights * variances
        if self._field.level_variance:
            level = self._level_weights
            unweighted = level * variances
            # The level's precision, from all the fitted data, less what this site gave it.
            total = max(1 / self._field.level_variance, float(level.sum()))
            remaining = np.maximum(total - np.nansum(level * unweighted, axis=0), 1e-12 * total)
            shift = -np.nansum(level * errors, axis=0) / remaining
            errors, variances = errors - unweighted * shift, variances + unweighted**2 / remaining
        return errors, variances

    def draw_errors(self, targets: Network, count: int, rng: np.random.Generator) -> FloatArray:
        """Draws of what `predict` misses, times × count × targets, by kriging simulated data."""
        field, (n_times, n) = self._field, self._observed.shape
        draws = field.draw(self._network.joined(targets), n_times * count, rng)
        draws += (
            np.sqrt(field.level_variance) * np.tile(rng.standard_normal(count), n_times)[:, None]
        )
        known = np.where(np.repeat(self._observed, count, axis=0), draws[:, :n], np.nan)
        (kriged,) = Kriging(field, self._network, known).predict(targets, with_variance=False)
        return np.asarray((draws[:, n:] - kriged).reshape(n_times, count, -1))
