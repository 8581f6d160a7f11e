"""Between the values that users give and those that a fit works on, which have no units."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from altmin.completion.ratings import Ratings, Survey, Touched
from altmin.completion.sparse import Entries, Rows, Side, stretches
from altmin.core.arrays import FloatArray, RealArray
from altmin.core.errors import DataWarning, InputError, warn


@dataclass(frozen=True)
class Scale:
    """A rating is `centre` + `unit` · z. A count c has the strength log₂(1 + c / `unit`).

    Predictions stay between `lowest` and `highest`. Weights are in units of `weight`.
    """

    implicit: bool
    centre: float = 0.0
    unit: float = 1.0
    lowest: float = -math.inf
    highest: float = math.inf
    weight: float = 1.0

    @classmethod
    def fitted(cls, ratings: Ratings, implicit: bool, dtype: Any) -> tuple[Self, Entries, Touched]:
        """The scale of these `ratings`, and their entries on it."""
        survey = ratings.survey
        (low, high), heaviest = survey.ends, survey.heaviest or 1.0
        # A rough scale comes first, so that float32 holds values such as 1e8 + 3 exactly enough.
        origin = 0.0 if implicit or low <= 0 <= high else min(low, high, key=abs)
        unit = 2.0 ** math.frexp(max(high - origin, origin - low))[1]
        entries, touched = ratings.entries(implicit, dtype, origin, unit, heaviest)
        if not (count := len(entries)):
            raise InputError("No pair has a net count above zero, so nobody prefers anything.")
        if implicit:
            typical = float(
                np.median(entries.at(np.arange(0, count, count // 10**6 + 1)).rows.values)
            )
            entries = entries.rescaled(partial(_as_strengths, typical))
            return cls(True, unit=typical * unit * heaviest), entries, touched
        _warn_of_codes(survey)
        # An end that several ratings share is the end of a scale, such as five stars.
        lowest = low if survey.ties[0] > 2 else -math.inf
        highest = high if survey.ties[1] > 2 else math.inf
        runs, total = entries.runs()[1], float(entries.users.totals.sum())
        centre = sum(runs.each(_sum, 0.0, 1)) / total
        spread = math.sqrt(sum(runs.each(_sum, centre, 2)) / total)
        spread = spread if spread > 4 * np.finfo(dtype).eps * abs(centre) else 1.0
        entries = entries.rescaled(partial(_standardise, centre, spread, total / count))
        scale = cls(
            False, origin + centre * unit, spread * unit, lowest, highest, total / count * heaviest
        )
        return scale, entries, touched

    @property
    def limits(self) -> tuple[float, float]:
        return (self.lowest - self.centre) / self.unit, (self.highest - self.centre) / self.unit

    def inward(self, values: RealArray) -> FloatArray:
        own = (values.astype(float) - self.centre) / self.unit
        return np.asarray(np.log1p(own) / math.log(2) if self.implicit else own)

    def outward(self, values: RealArray) -> FloatArray:
        own = (
            np.expm1(math.log(2) * values.astype(float)) if self.implicit else values.astype(float)
        )
        return np.asarray(self.centre + self.unit * own)

    def predictions(self, scores: FloatArray) -> FloatArray:
        return scores if self.implicit else np.clip(self.outward(scores), self.lowest, self.highest)


def _warn_of_codes(survey: Survey) -> None:
    """A value such as 99 among stars would pull every estimate."""
    inner = survey.sample[~np.isin(survey.sample, survey.ends)].astype(float)
    if len(inner) > 50 and (reach := 5 * np.ptp(inner)) and len(np.unique(inner)) < 200:
        for end, row in zip(survey.ends, survey.rows, strict=True):
            if not inner.min() - reach < end < inner.max() + reach:
                warn(
                    f"The rating {end:g}, first in row {row + 1:,}, lies far from the others. If "
                    "it is a slip or marks a gap, remove those rows.",
                    DataWarning,
                )


def _sum(side: Side, centre: float, power: int) -> float:
    values, weights, total = side.rows.values, side.rows.weights, 0.0
    for part in stretches(len(values)):
        terms = (values[part].astype(float) - centre) ** power
        total += np.sum(terms * weights[part] if len(weights) else terms)
    return float(total)


def _standardise(centre: float, spread: float, weight: float, rows: Rows) -> None:
    rows.values[:] -= centre
    rows.values[:] /= spread
    rows.weights[:] /= weight


def _as_strengths(typical: float, rows: Rows) -> None:
    np.log1p(np.divide(rows.values, typical, out=rows.values), out=rows.values)
    rows.values[:] /= math.log(2)
