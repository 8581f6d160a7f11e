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
    """A curve and a nugget, isotropic after the `mapping` of points.

    If its mean is a design's, `drift_covariance` is the covariance of the estimated coefficients.
    """

    shape: Curve
    nugget: float
    drift_covariance: FloatArray
    mapping: FloatArray | None = None

    @cached_property
    def variance(self) -> float:
        return float(self.shape(np.zeros(1))[0]) + self.nugget

    def between(self, rows: Network, columns: Network) -> FloatArray:
        """The covariances of different measurements, which share no nugget even at one place."""
        return self.shape(np.sqrt(rows.sq_chords(columns, self.mapping)))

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
    def _design_weights(self) -> FloatArray:
        """QX, as columns of the design × times × sites."""
        shape = self._observed.shape
        return np.array(
            [self._given.weights(np.broadcast_to(x, shape)) for x in self._network.design.T]
        )

    def predict(self, targets: Network, with_variance: bool) -> list[FloatArray]:
        """The conditional means, times × targets, and if asked their errors' variances."""
        field = self._field
        covariances = field.between(targets, self._network)
        means = product(self._weights, covariances.T)
        if not with_variance:
            return [means]
        variances = np.maximum(field.variance - self._given.explained(covariances), field.nugget)
        if field.drift_covariance.size:
            # The part of the target's design that the weights do not reproduce.
            missed = targets.design.T[:, None] - self._design_weights @ covariances.T
            variances += (np.tensordot(field.drift_covariance, missed, 1) * missed).sum(axis=0)
        return [means, variances]

    def leave_one_out(self) -> tuple[FloatArray, FloatArray]:
        """Each value less its prediction from the other sites, and that error's variance.

        With Q a time's precision, these are (Qz)ᵢ / Qᵢᵢ and 1 / Qᵢᵢ (Dubrule, 1983). The design's
        coefficients are estimated again, from these times without the site.
        """
        diagonal = self._given.explained(np.eye(len(self._network)))
        variances = np.where(self._observed, 1 / np.where(self._observed, diagonal, 1.0), 0.0)
        errors = self._weights * variances
        if self._field.drift_covariance.size:
            design, weights = self._network.design, self._design_weights
            missed = weights * variances
            remaining = weights.sum(axis=1) @ design - np.einsum("ati,bti->iab", weights, missed)
            pull = self._weights.sum(axis=0) @ design - np.einsum("ati,ti->ia", weights, errors)
            covariance = np.linalg.pinv(remaining, hermitian=True)
            errors = errors - np.einsum("ati,iab,ib->ti", missed, covariance, pull)
            variances = variances + np.einsum("ati,iab,bti->ti", missed, covariance, missed)
        return np.where(self._observed, errors, np.nan), np.where(self._observed, variances, np.nan)

    def draw_errors(self, targets: Network, count: int, rng: np.random.Generator) -> FloatArray:
        """Draws of what `predict` misses, times × count × targets, by kriging simulated data."""
        field = self._field
        n_times, n = self._observed.shape
        sites = self._network.joined(targets)
        draws = field.draw(sites, n_times * count, rng)
        if q := len(field.drift_covariance):
            drifts = rng.standard_normal((count, q)) @ np.linalg.cholesky(field.drift_covariance).T
            draws += np.tile(drifts @ sites.design.T, (n_times, 1))
        known = np.where(np.repeat(self._observed, count, axis=0), draws[:, :n], np.nan)
        (kriged,) = Kriging(field, self._network, known).predict(targets, with_variance=False)
        return np.asarray((draws[:, n:] - kriged).reshape(n_times, count, -1))
