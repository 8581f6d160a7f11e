"""Prediction at new sites: the kriged mean, plus the kriged departure from the means."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from altmin.core.arrays import FloatArray, IntArray
from altmin.core.errors import InputError
from altmin.core.resources import blas_threads_for, require_memory
from altmin.io.labels import find_labels
from altmin.spatial.kriging import Field, Kriging
from altmin.spatial.network import Network
from altmin.spatial.site_maps import SiteMap

# Targets go in chunks of about this many covariances, which stay in the cache.
_CHUNK_ENTRIES = 2**16


class Record(NamedTuple):
    """Times × sites: `departures` from the means, in units of each site's scale.

    `terms` has a row per time: 1, then that time's harmonics and trend.
    """

    network: Network
    departures: FloatArray
    terms: FloatArray


class Local(NamedTuple):
    """At some sites: the mean by time, the scale, and the variances of the mean and log scale."""

    mean: FloatArray
    mean_variance: FloatArray
    scale: FloatArray
    scale_variance: FloatArray

    def variance(self, departures: FloatArray, variances: FloatArray) -> FloatArray:
        """That of mean + scale · departure, given the departure's estimate and variance."""
        if self.scale_variance.any():
            variances = variances + self.scale_variance * (variances + np.square(departures))
        return np.asarray(self.mean_variance + np.square(self.scale) * variances)


@dataclass(frozen=True, eq=False)
class Predictor:
    """A value is Σ term · map + scale · `field`. `means` has a map for each term in time."""

    field: Field
    network: Network
    means: Sequence[SiteMap]
    log_scales: SiteMap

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

    def _positions(self, targets: Network) -> IntArray:
        """Where each target is among the fitted sites, or −1: by place, and by any id."""
        if targets is self.network:
            return np.arange(len(targets))
        positions, fitted = np.full(len(targets), -1), self.network
        sq_chords = targets.sq_chords(fitted)
        # Coordinates may have been through float32 or a text file.
        is_near = sq_chords <= (1e-5 * fitted.longest_chord) ** 2
        if (near := np.flatnonzero(is_near.any(axis=1))).size:
            found = sq_chords[near].argmin(axis=1)
            has_ids = targets.labelled and not isinstance(targets.names, pd.RangeIndex)
            if has_ids and fitted.labelled:
                found = find_labels(targets.names[near], fitted.names)
            positions[near] = np.where(is_near[near, found], found, -1)
        return positions

    def scales(self, targets: Network) -> FloatArray:
        return np.asarray(np.exp(self.log_scales.at(targets, self._positions(targets), False)[0]))

    def local(self, targets: Network, terms: FloatArray, with_variance: bool = False) -> Local:
        positions = self._positions(targets)
        maps = np.array([each.at(targets, positions, with_variance) for each in self.means])
        log_scale, scale_variance = self.log_scales.at(targets, positions, with_variance)
        return Local(
            terms @ maps[:, 0], np.square(terms) @ maps[:, 1], np.exp(log_scale), scale_variance
        )

    def extended(self, record: Record, others: Network, values: FloatArray) -> tuple[Record, Local]:
        """With the `values` of `others` too, whose kriged means give way to their own records."""
        self.require_valid_at(others)
        local = self.local(others, record.terms, with_variance=True)
        predicted, std = self.predict(record, others, with_std=True)
        prior = local.mean_variance.mean(axis=0)
        precisions = np.where(np.isnan(values), 0.0, 1 / (std**2 - local.mean_variance))
        surprise = np.nansum(precisions * (values - predicted), axis=0)
        local = local._replace(
            mean=local.mean + prior * surprise / (1 + prior * precisions.sum(axis=0))
        )
        departures = np.hstack([record.departures, (values - local.mean) / local.scale])
        return Record(record.network.joined(others), departures, record.terms), local

    def predict(self, record: Record, targets: Network, with_std: bool) -> list[FloatArray]:
        """Times × targets, and if asked the standard deviations too."""
        shape = len(record.terms), len(targets)
        require_memory(
            8.0 * (2 + with_std) * shape[0] * shape[1],
            f"Predicting {shape[0]:,} times at {shape[1]:,} sites",
        )
        results = [np.empty(shape) for _ in range(1 + with_std)]
        step = max(_CHUNK_ENTRIES // len(record.network), 512)
        with blas_threads_for(len(record.network)):
            kriging = Kriging(self.field, record.network, record.departures)
            for first in range(0, len(targets), step):
                chunk = targets.take(np.arange(first, min(first + step, len(targets))))
                kriged = kriging.predict(chunk, with_std)
                local = self.local(chunk, record.terms, with_std)
                results[0][:, first : first + step] = local.mean + local.scale * kriged[0]
                if with_std:
                    results[1][:, first : first + step] = np.sqrt(local.variance(*kriged))
        return results

    def leave_one_out(self, record: Record) -> tuple[FloatArray, FloatArray]:
        """Each value's prediction as at a new site, and its standard deviation."""
        if np.isnan(record.departures).all():
            raise InputError("The observations hold no value at a fitted site.")
        own = self.local(self.network, record.terms)
        with blas_threads_for(len(self.network)):
            errors, variances = Kriging(self.field, self.network, record.departures).leave_one_out()
            maps = np.array([each.leave_one_out() for each in self.means])
            scale_error, scale_variance = self.log_scales.leave_one_out()
        mean = own.mean - record.terms @ maps[:, 0]
        mean_variance = np.square(record.terms) @ maps[:, 1]
        local = Local(mean, mean_variance, own.scale / np.exp(scale_error), scale_variance)
        kriged = record.departures - errors
        return local.mean + local.scale * kriged, np.sqrt(local.variance(kriged, variances))

    def simulate(self, targets: Network, count: int, rng: np.random.Generator) -> FloatArray:
        """Draws about the long-run means."""
        local = self.local(targets, np.eye(1, len(self.means)))
        return local.mean + local.scale * self.field.draw(targets, count, rng)

    def simulate_given(
        self, record: Record, targets: Network, count: int, rng: np.random.Generator
    ) -> FloatArray:
        """`count` draws for each time. An error in a site's map is the same at every time."""
        kriging = Kriging(self.field, record.network, record.departures)
        positions = self._positions(targets)
        local = self.local(targets, record.terms)
        (kriged,) = kriging.predict(targets, with_variance=False)
        departures = kriged[:, None] + kriging.draw_errors(targets, count, rng)
        errors = np.array([each.draw_errors(targets, positions, count, rng) for each in self.means])
        scales = local.scale * np.exp(self.log_scales.draw_errors(targets, positions, count, rng))
        draws = local.mean[:, None] + np.tensordot(record.terms, errors, 1) + scales * departures
        return np.asarray(draws.reshape(-1, len(targets)))
