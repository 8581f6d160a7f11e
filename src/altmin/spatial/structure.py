"""What comes off the values before the curve is fitted: a transform, terms in time, site scales."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from altmin.core.arrays import FloatArray
from altmin.core.errors import InputError, listing
from altmin.io.cells import parse_dates
from altmin.io.labels import label_texts
from altmin.spatial.observations import Observations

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
    return (
        values if transform is None else np.exp(values) if transform == "log" else np.square(values)
    )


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
    if isinstance(times, pd.PeriodIndex):
        times = times.to_timestamp()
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
        raw = cls(harmonics, trend, (0.0,) * (2 * harmonics + trend)).at(data)
        return cls(harmonics, trend, tuple(raw.mean(axis=0).tolist()))

    def at(self, data: Observations) -> FloatArray:
        """A row per time and a column per term."""
        if not self.offsets:
            return np.empty((len(data.values), 0))
        if (years := years_of(data)) is None:
            raise InputError(
                "Harmonics and a trend need one date per row, written as year-month-day or in "
                "another way that cannot be misread."
            )
        phases = 2 * np.pi * np.outer(years, np.arange(1, self.harmonics + 1))
        columns = np.column_stack([np.cos(phases), np.sin(phases), *[years] * self.trend])
        return np.asarray(columns - self.offsets)


def regress_on_time(values: FloatArray, terms: FloatArray) -> tuple[FloatArray, float]:
    """Each site's least-squares coefficients, terms × sites, and how many were fitted in all.

    A site whose record is too short or too one-sided to have its own takes the others' mean.
    """
    k, observed = terms.shape[1], ~np.isnan(values)
    coefficients = np.full((k, values.shape[1]), np.nan)
    scales = terms.std(axis=0) + 1e-300
    for site in range(values.shape[1] * (k > 0)):
        seen = observed[:, site]
        columns = (terms[seen] - terms[seen].mean(axis=0)) / scales
        if len(columns) >= 3 * (k + 1) and np.linalg.eigvalsh(columns.T @ columns)[0] > 0.05 * len(
            columns
        ):
            record = values[seen, site]
            coefficients[:, site] = np.linalg.lstsq(columns, record - record.mean())[0] / scales
    own = ~np.isnan(coefficients).any(axis=0)
    if not own.any():
        raise InputError(
            "No site's record covers enough of the year for these harmonics and trend."
        )
    coefficients[:, ~own] = coefficients[:, own].mean(axis=1, keepdims=True)
    return coefficients, float(k * np.count_nonzero(own))


def site_scales(values: FloatArray, mean: str) -> FloatArray:
    """Each site's standard deviation over the network's, drawn towards 1 where values are few."""
    counts = np.count_nonzero(~np.isnan(values), axis=0) - (mean == "site")
    centre = 0.0 if mean == "zero" else np.nanmean(values, axis=0 if mean == "site" else None)
    squares = np.nansum(np.square(values - centre), axis=0)
    pooled = squares.sum() / counts.sum() or 1.0
    return np.asarray(np.sqrt((squares / pooled + _SCALE_PRIOR) / (counts + _SCALE_PRIOR)))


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
