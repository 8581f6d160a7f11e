"""Between the values that users give and those that a fit works on, which have no units."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from altmin.completion.ratings import Ratings, Touched
from altmin.completion.sparse import Entries
from altmin.core.arrays import FloatArray, RealArray
from altmin.core.errors import InputError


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
        entries, touched = ratings.entries(implicit, dtype, origin, unit)
        values, weights = entries.rows.values, entries.rows.weights
        if not len(values):
            raise InputError("No pair has a net count above zero, so nobody prefers anything.")
        if implicit:
            typical = float(np.median(values[:: len(values) // 10**6 + 1]))
            values[:] = np.log2(1 + values / typical)
            return cls(True, unit=typical * unit), entries, touched
        weight = float(weights.mean(dtype=float)) if len(weights) else 1.0
        weights /= weight
        # An end that several ratings share is the end of a scale, such as five stars.
        ends = [
            end if np.count_nonzero(ratings.values == end) > 2 else side * math.inf
            for side, end in ((-1, low), (1, high))
        ]
        values -= (centre := values.dtype.type(_mean(values, weights)))
        values /= (spread := values.dtype.type(math.sqrt(_mean(values**2, weights)) or 1))
        scale = cls(
            False, origin + float(centre) * unit, float(spread) * unit, ends[0], ends[1], weight
        )
        return scale, entries, touched

    @property
    def limits(self) -> tuple[float, float]:
        return (self.lowest - self.centre) / self.unit, (self.highest - self.centre) / self.unit

    def inward(self, values: RealArray) -> FloatArray:
        own = (values.astype(float) - self.centre) / self.unit
        return np.asarray(np.log2(1 + own) if self.implicit else own)

    def outward(self, values: RealArray) -> FloatArray:
        own = np.exp2(values.astype(float)) - 1 if self.implicit else values.astype(float)
        return np.asarray(self.centre + self.unit * own)

    def predictions(self, scores: FloatArray) -> FloatArray:
        return scores if self.implicit else np.clip(self.outward(scores), self.lowest, self.highest)


def _mean(values: RealArray, weights: RealArray) -> float:
    return float((values * weights if len(weights) else values).mean(dtype=float))
