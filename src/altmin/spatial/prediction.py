"""Prediction at new sites: the kriged departure from the site means, plus the kriged mean."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from altmin.core.arrays import FloatArray, IntArray
from altmin.core.convergence import Controls
from altmin.core.errors import InputError
from altmin.core.resources import blas_threads_for, require_memory
from altmin.io.labels import label_texts
from altmin.spatial.estimation import estimate
from altmin.spatial.kriging import Field, Kriging
from altmin.spatial.network import Network

# Targets go in chunks of about this many covariances, which stay in the cache.
_CHUNK_ENTRIES = 2**16


@dataclass(frozen=True, eq=False)
class Predictor:
    """A `field` about the `means` of a `network`. Any `own_means` form a field too."""

    field: Field
    network: Network
    means: FloatArray
    own_means: bool

    @cached_property
    def _mean_field(self) -> tuple[float, Kriging] | None:
        """The level of the site means, and a flexible curve fitted to them. None if all agree."""
        if not self.own_means or np.ptp(self.means) <= 1e-9 * np.sqrt(self.field.variance):
            return None
        found = estimate(self.means[None], self.network, "constant", Controls(1e-6, 200))
        field, level = Field(found.shape, found.nugget, found.level_variance), found.mean_values[0]
        return float(level), Kriging(field, self.network, self.means[None] - level)

    def require_valid_at(self, targets: Network, *, on_their_own: bool = False) -> None:
        """Refuse `targets` at which the curve may not be a covariance."""
        shape = self.field.shape
        if shape.valid_anywhere:
            return
        spare = Counter(map(tuple, self.network.coordinates.tolist()))
        spare.subtract(map(tuple, targets.coordinates.tolist()))
        if not on_their_own or min(spare.values()) < 0:
            raise InputError(
                f"A {shape.name} curve is valid only at the sites it was fitted to, once each, so "
                'not for new measurements. Fit with curve="flexible", which is valid anywhere.'
            )

    def _fitted_positions(self, targets: Network) -> IntArray:
        """Where each target is among the fitted sites, or −1: by place, and by any id."""
        by_id = targets.labelled and self.network.labelled

        def keys(network: Network) -> list[tuple[object, ...]]:
            ids = label_texts(network.names) if by_id else [""] * len(network)
            return list(zip(ids, *network.coordinates.T.tolist(), strict=True))

        positions = np.full(len(targets), -1)
        near = np.flatnonzero(np.isin(targets.coordinates[:, 0], self.network.coordinates[:, 0]))
        if near.size:
            fitted = {key: position for position, key in enumerate(keys(self.network))}
            positions[near] = [fitted.get(key, -1) for key in keys(targets.take(near))]
        return positions

    def site_means(self, targets: Network, with_variance: bool = True) -> list[FloatArray]:
        """The mean at each target, and its variance. A fitted site keeps its own mean."""
        positions = (
            self._fitted_positions(targets) if self.own_means else np.zeros(len(targets), int)
        )
        results = [self.means[positions], np.zeros(len(targets))][: 1 + with_variance]
        if (new := positions < 0).any() and self._mean_field is not None:
            level, kriging = self._mean_field
            kriged = kriging.predict(targets.take(np.flatnonzero(new)), with_variance)
            for result, row, offset in zip(results, kriged, (level, 0.0), strict=False):
                result[new] = offset + row[0]
        return results

    def predict(self, values: FloatArray, targets: Network, with_std: bool) -> list[FloatArray]:
        """Times × targets, and if asked the standard deviations too."""
        shape = len(values), len(targets)
        require_memory(
            8.0 * (1 + with_std) * shape[0] * shape[1],
            f"Predicting {shape[0]:,} times at {shape[1]:,} sites",
        )
        results = [np.empty(shape) for _ in range(1 + with_std)]
        step = max(_CHUNK_ENTRIES // len(self.network), 512)
        with blas_threads_for(len(self.network)):
            kriging = Kriging(self.field, self.network, values - self.means)
            for first in range(0, len(targets), step):
                chunk = targets.take(np.arange(first, min(first + step, len(targets))))
                parts = zip(
                    kriging.predict(chunk, with_std), self.site_means(chunk, with_std), strict=True
                )
                for result, (departure, mean) in zip(results, parts, strict=True):
                    np.add(departure, mean, out=result[:, first : first + step])
        if with_std:
            np.sqrt(results[1], out=results[1])
        return results

    def extended(self, values: FloatArray, others: Network, their_values: FloatArray) -> Self:
        """With `others` as sites too. Their kriged means give way to their own records."""
        self.require_valid_at(others)
        means, uncertainty = self.site_means(others)
        predicted, std = self.predict(values, others, with_std=True)
        precisions = np.where(np.isnan(their_values), 0.0, 1 / (std**2 - uncertainty))
        surprise = np.nansum(precisions * (their_values - predicted), axis=0)
        means = means + uncertainty * surprise / (1 + uncertainty * precisions.sum(axis=0))
        return replace(
            self, network=self.network.joined(others), means=np.append(self.means, means)
        )

    def leave_one_out(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each value less its prediction as a new site, and that error's variance."""
        if np.isnan(values).all():
            raise InputError("The observations hold no value at a fitted site.")
        with blas_threads_for(len(self.network)):
            errors, variances = Kriging(
                self.field, self.network, values - self.means
            ).leave_one_out()
            if self._mean_field is not None:
                mean_errors, mean_variances = self._mean_field[1].leave_one_out()
                errors, variances = errors + mean_errors, variances + mean_variances
        return errors, variances

    def simulate(self, targets: Network, count: int, rng: np.random.Generator) -> FloatArray:
        return (
            self.field.draw(targets, count, rng) + self.site_means(targets, with_variance=False)[0]
        )

    def simulate_given(
        self, values: FloatArray, targets: Network, count: int, rng: np.random.Generator
    ) -> FloatArray:
        """`count` draws for each time. An error in a site's mean is the same at every time."""
        draws = Kriging(self.field, self.network, values - self.means).draw_errors(
            targets, count, rng
        )
        draws += self.predict(values, targets, with_std=False)[0][:, None]
        if self._mean_field is not None:
            new = self._fitted_positions(targets) < 0
            draws += new * self._mean_field[1].draw_errors(targets, count, rng)
        return draws.reshape(-1, len(targets))
