"""Between the values that users give and those that a fit works on, which have no units."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from altmin.completion.ratings import Ratings, Touched
from altmin.completion.sparse import Entries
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
        low, high = float(ratings.values.min()), float(ratings.values.max())
        # A rough scale comes first, so that float32 holds values such as 1e8 + 3 exactly enough.
        origin = 0.0 if implicit or low <= 0 <= high else min(low, high, key=abs)
        unit = 2.0 ** math.frexp(max(high - origin, origin - low))[1]
        heaviest = float(ratings.weights.max(initial=0)) or 1.0
        entries, touched = ratings.entries(implicit, dtype, origin, unit, heaviest)
        values, weights = entries.rows.values, entries.rows.weights
        if not len(values):
            raise InputError("No pair has a net count above zero, so nobody prefers anything.")
        if implicit:
            typical = float(np.median(values[:: len(values) // 10**6 + 1]))
            values[:] = np.log1p(values / typical) / math.log(2)
            return cls(True, unit=typical * unit * heaviest), entries, touched
        weight = float(weights.mean(dtype=float)) if len(weights) else 1.0
        weights /= weight
        _warn_of_codes(ratings.values, low, high)
        # An end that several ratings share is the end of a scale, such as five stars.
        ends = [
            end if np.count_nonzero(ratings.values == end) > 2 else side * math.inf
            for side, end in ((-1, low), (1, high))
        ]
        values -= (centre := values.dtype.type(_mean(values, weights)))
        values /= (spread := values.dtype.type(math.sqrt(_mean(values**2, weights)) or 1))
        scale = cls(
            False,
            origin + float(centre) * unit,
            float(spread) * unit,
            ends[0],
            ends[1],
            weight * heaviest,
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


def _warn_of_codes(values: RealArray, low: float, high: float) -> None:
    """A value such as 99 among stars would pull every estimate."""
    sample = values[:: len(values) // 10**4 + 1]
    inner = sample[(sample != low) & (sample != high)].astype(float)
    if len(inner) > 50 and (reach := 5 * np.ptp(inner)) and len(np.unique(inner)) < 200:
        for end in (
            own for own in (low, high) if not inner.min() - reach < own < inner.max() + reach
        ):
            warn(
                f"The rating {end:g}, first in row {np.argmax(values == end) + 1:,}, lies far from "
                "the others. If it is a slip or marks a gap, remove those rows.",
                DataWarning,
            )


def _mean(values: RealArray, weights: RealArray) -> float:
    return float((values * weights if len(weights) else values).mean(dtype=float))
