"""What comes off the values before the curve is fitted: a transform, terms in time, site scales."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from altmin.core.arrays import FloatArray, IntArray
from altmin.core.errors import InputError, listing
from altmin.core.resources import require_memory
from altmin.io.cells import parse_dates
from altmin.io.labels import label_texts, plain_name
from altmin.spatial.network import Network
from altmin.spatial.observations import Observations
from altmin.spatial.site_maps import SiteMap

_DAYS_A_YEAR = 365.2425
# A site's own scale counts for as much as the network's once it has this many values.
_SCALE_PRIOR = 4.0


def transformed(data: Observations, transform: str | None) -> FloatArray:
    values = data.values
    if transform is None:
        return values
    if (bad := values <= 0 if transform == "log" else values < 0).any():
        hint = ' Use transform="sqrt".' if np.nanmin(values) == 0 else ""
        raise InputError(
            f"The {transform} transform cannot take the value {np.nanmin(values):g}, as at site "
            f"{listing(data.network.names[np.flatnonzero(bad.any(axis=0))], 3)}.{hint}"
        )
    return np.log(values) if transform == "log" else np.sqrt(values)


def untransformed(values: FloatArray, transform: str | None) -> FloatArray:
    if transform is None:
        return values
    return np.exp(values) if transform == "log" else np.square(values)


def moments(mean: FloatArray, std: FloatArray, transform: str) -> list[FloatArray]:
    """The mean and deviation in the original units, of a Gaussian on the transformed scale."""
    if transform == "log":
        level = np.exp(mean + std**2 / 2)
        return [level, level * np.sqrt(np.expm1(std**2))]
    return [mean**2 + std**2, std * np.sqrt(4 * mean**2 + 2 * std**2)]


def years_of(data: Observations) -> FloatArray | None:
    """The times in years since 1970, if they are dates."""
    times: Any = data.times
    if times is None or times.nlevels > 1:
        return None
    if times.dtype.kind == "i" and plain_name(str(times.name)) == "year":
        return np.asarray(times - 1970.0)
    if isinstance(times, pd.PeriodIndex):
        times = times.to_timestamp()
    elif isinstance(times.dtype, pd.ArrowDtype) and times.dtype.kind == "M":
        times = pd.DatetimeIndex(times.tolist())
    elif times.dtype.kind == "O":
        times = pd.Index(parse_dates(pd.Series(label_texts(times))))
    if not isinstance(times, pd.DatetimeIndex) or times.hasnans:
        return None
    return np.asarray((times.tz_localize(None) - pd.Timestamp(0)) / pd.Timedelta(days=_DAYS_A_YEAR))


@dataclass(frozen=True)
class TimeTerms:
    """Annual `harmonics` and a `trend` per year, each less its mean over the fitted times."""

    harmonics: int = 0
    trend: bool = False
    offsets: tuple[float, ...] = ()

    @classmethod
    def of(cls, data: Observations, harmonics: int, trend: bool) -> Self:
        require_memory(
            64.0 * harmonics * (len(data.values) + harmonics),
            f"A mean with {harmonics:,} harmonics",
        )
        raw = cls(harmonics, trend, (0.0,) * (2 * harmonics + trend)).at(data)
        return cls(harmonics, trend, tuple(raw.mean(axis=0).tolist()))

    def at(self, data: Observations) -> FloatArray:
        """A row per time and a column per term."""
        if not self.offsets:
            return np.empty((len(data.values), 0))
        if (years := years_of(data)) is None:
            raise InputError(
                "Harmonics and a trend need one date per row, written as year-month-day or in "
                "another way that cannot be misread, or a column `year`."
            )
        phases = 2 * np.pi * np.outer(years, np.arange(1, self.harmonics + 1))
        columns = np.column_stack([np.cos(phases), np.sin(phases), *[years] * self.trend])
        return np.asarray(columns - self.offsets)


def regress_on_time(
    values: FloatArray, columns: FloatArray, terms: TimeTerms, network: Network
) -> tuple[FloatArray, float]:
    """Each site's least-squares coefficients, terms × sites, and how many were fitted in all.

    A site whose record is too short or too one-sided to have its own gets them by kriging.
    """
    k, observed = columns.shape[1], ~np.isnan(values)
    if not k:
        return np.empty((0, len(network))), 0.0
    # A full year of a harmonic has this spread.
    scales = np.append(
        np.full(2 * terms.harmonics, 0.5**0.5), columns[:, k - terms.trend :].std(axis=0) + 1e-300
    )
    solvers = {}
    for site, seen in enumerate(observed.T):
        design = (columns[seen] - columns[seen].mean(axis=0)) / scales
        count, gram = len(design), design.T @ design
        if count >= 3 * (k + 1) and np.linalg.eigvalsh(gram)[0] > 0.05 * count:
            solvers[site] = np.linalg.inv(gram) / np.outer(scales, scales)
    if not (own := list(solvers)):
        raise InputError(
            "No site's record covers enough of the year for these harmonics and trend."
        )

    # The second pass allows for the weather of the times that a site happened to see.
    coefficients, shared = np.empty((k, len(network))), np.zeros((len(values), 1))
    for _ in range(2):
        records = values[:, own] - shared
        pulls = np.nan_to_num(records - np.nanmean(records, axis=0)).T @ columns
        coefficients[:, own] = np.array(
            [solvers[s] @ pull for s, pull in zip(own, pulls, strict=True)]
        ).T
        residuals = values[:, own] - columns @ coefficients[:, own]
        shared = _row_means(residuals - np.nanmean(residuals, axis=0))[:, None]

    for row in coefficients:
        _krige_the_rest(row, np.array(own), network)
    return coefficients, float(k * len(own))


def _krige_the_rest(values: FloatArray, own: IntArray, network: Network) -> None:
    """Overwrite all but the `own` sites' values: by kriging, or from very few by their mean."""
    others, known = np.setdiff1d(np.arange(len(network)), own), network.take(own)
    values[others] = values[own].mean()
    if others.size and len(own) >= known.design.shape[1] + 2 and np.ptp(known.points, axis=0).any():
        site_map, nowhere = SiteMap(known, values[own]), np.full(len(others), -1)
        values[others] = site_map.at(network.take(others), nowhere, with_variance=False)[0]


def _row_means(values: FloatArray) -> FloatArray:
    """Zero for an empty row."""
    return np.asarray(np.nansum(values, axis=1) / np.maximum((~np.isnan(values)).sum(axis=1), 1))


def site_scales(values: FloatArray, network: Network) -> FloatArray:
    """Each site's standard deviation over the network's at the same times.

    It is drawn towards 1 where values are few, and kriged for a record under half the usual length.
    """
    residuals, observed = values - np.nanmean(values, axis=0), ~np.isnan(values)
    counts = observed.sum(axis=0)
    theirs = _row_means(residuals**2) @ observed - (_row_means(residuals) @ observed) ** 2 / counts
    ratios = np.nansum(residuals**2, axis=0) / np.where(theirs > 0, theirs, np.inf)
    logs = np.log(((counts - 1) * ratios + _SCALE_PRIOR) / (counts - 1 + _SCALE_PRIOR)) / 2
    _krige_the_rest(logs, np.flatnonzero(counts >= np.median(counts) / 2), network)
    return np.asarray(np.exp(logs))


def seasonal_share(data: Observations, residuals: FloatArray) -> float:
    """The share of the variance that one annual wave explains, if the dates span most of a year."""
    years = years_of(data)
    if years is None or len(years) < 12 or np.ptp(years) < 0.9:
        return 0.0
    counts = np.count_nonzero(~np.isnan(residuals), axis=1)
    roots, filled = np.sqrt(counts), np.nan_to_num(residuals)
    wave = roots[:, None] * np.column_stack([np.cos(2 * np.pi * years), np.sin(2 * np.pi * years)])
    fitted = wave @ np.linalg.lstsq(wave, filled.sum(axis=1) / np.maximum(roots, 1))[0]
    return float(np.square(fitted).sum() / np.square(filled).sum())
