"""The rows to fit: their scales, and a sample of them for the search."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from altmin.core.arrays import FloatArray, IntArray
from altmin.mixture.rows import Rows

#: A component whose deviation is below this part of the data's spread has collapsed.
_LEAST_DEVIATION = 1e-9
_SURVEYED, _CHUNK_CELLS = 2048, 2**16


@dataclass(frozen=True, eq=False)
class Training:
    """Rows with a value, and positive `weights` that average 1 or more. `known` is −1 for none."""

    values: FloatArray
    weights: FloatArray | None = None
    known: IntArray | None = None
    _samples: dict[int, "Sample"] = field(default_factory=dict, init=False)

    def _chunks(self) -> list[slice]:
        size = _CHUNK_CELLS // self.values.shape[1] + 1
        return [slice(first, first + size) for first in range(0, len(self.values), size)]

    @cached_property
    def _moments(self) -> tuple[FloatArray, FloatArray]:
        """Each column's mean and deviation. A constant's deviation is exactly zero."""
        origin = self.values[0]
        for j in np.flatnonzero(np.isnan(origin)):
            origin = np.where(np.arange(len(origin)) == j, np.nanmin(self.values[:, j]), origin)
        sums = np.zeros((3, len(origin)))
        for chunk in self._chunks():
            offsets = self.values[chunk] - origin
            weights = np.ones(len(offsets)) if self.weights is None else self.weights[chunk]
            if (missing := np.isnan(offsets)).any():
                offsets[missing] = 0.0
                sums[0] -= weights @ missing
            sums += [np.full(len(origin), weights.sum()), weights @ offsets, weights @ offsets**2]
        means = sums[1] / sums[0]
        return origin + means, np.sqrt(np.maximum(sums[2] / sums[0] - means**2, 0))

    @property
    def deviations(self) -> FloatArray:
        return self._moments[1]

    @property
    def varies(self) -> Any:
        return self.deviations > 0

    @cached_property
    def _ranking(self) -> tuple[IntArray, FloatArray]:
        """The rows in an order that depends on neither their given order nor the units.

        Also the running total of their chances to be sampled, which favour remote rows, so that a
        small far cluster is not missed.
        """
        means, deviations = self._moments
        keys, ones = np.empty(len(self.values)), np.ones(len(means))
        for chunk in self._chunks():
            scores = (self.values[chunk] - means) / np.where(self.varies, deviations, 1) + 0.137
            keys[chunk] = np.fmax(scores * scores, 0, out=scores) @ ones
        order = np.argsort(keys)
        chances = np.sqrt(keys, out=keys)[order]
        chances += chances.mean()
        if self.weights is not None:
            chances *= self.weights[order]
        return order, np.cumsum(chances, out=chances)

    def _picks(self, size: int) -> tuple[IntArray, FloatArray]:
        """About `size` rows in that order, with weights that undo their chances."""
        order, totals = self._ranking
        weights = np.ones(1) if self.weights is None else self.weights
        if 1.5 * size >= len(order):
            return order, np.broadcast_to(weights, order.shape)[order]
        marks = (np.arange(size) + 0.5) * totals[-1] / size
        at, repeats = np.unique(np.searchsorted(totals, marks), return_counts=True)
        chances = totals[at] - np.where(at > 0, totals[at - 1], 0)
        shares = repeats * np.broadcast_to(weights, order.shape)[order[at]] / chances
        return order[at], shares * (len(at) / shares.sum())

    @cached_property
    def surveyed(self) -> FloatArray:
        return self.values[self._picks(_SURVEYED)[0]]

    @cached_property
    def _location(self) -> tuple[FloatArray, FloatArray]:
        """Each column's median, and a deviation that far outliers do not inflate."""
        ranked, columns = np.sort(self.surveyed, axis=0), np.arange(self.values.shape[1])
        last = np.maximum(np.count_nonzero(~np.isnan(ranked), axis=0) - 1, 0)
        low, median, high = (
            ranked[np.rint(q * last).astype(int), columns] for q in (0.1, 0.5, 0.9)
        )
        means, deviations = self._moments
        spreads = np.where(high > low, np.minimum(deviations, high - low), deviations)
        typical = np.exp(np.log(spreads[self.varies]).mean()) if self.varies.any() else 1.0
        return np.where(np.isnan(median), means, median), np.where(self.varies, spreads, typical)

    @property
    def centre(self) -> FloatArray:
        """What the kernels' rows, and all means below this level, are measured from."""
        return self._location[0]

    @property
    def spreads(self) -> FloatArray:
        return self._location[1]

    @cached_property
    def floors(self) -> FloatArray:
        return (_LEAST_DEVIATION * self.spreads) ** 2

    @cached_property
    def rounding(self) -> FloatArray:
        """The variance of rounding each column to its usual step h, which is h²/12.

        On an even scale it is h²/4, or a spike at each level would beat the smooth density.
        """
        variances = self.spreads**2 / 3
        for j, steps in enumerate(np.diff(np.sort(self.surveyed, axis=0), axis=0).T):
            if len(steps := steps[steps > 0]):
                usual = np.median(steps)
                is_even = len(steps) > 2 and usual < 1.01 * steps.min()
                variances[j] = min(usual**2 / (4 if is_even else 12), variances[j])
        return variances

    @cached_property
    def mean_and_covariance(self) -> tuple[FloatArray, FloatArray]:
        """With the mean in each gap, but the variances of the observed cells."""
        means, deviations = self._moments
        centred = np.nan_to_num(self.values - means)
        weighted = centred if self.weights is None else centred * self.weights[:, None]
        covariance = (
            weighted.T @ centred / (len(centred) if self.weights is None else self.weights.sum())
        )
        np.fill_diagonal(covariance, np.maximum(deviations**2, self.floors))
        return means - self.centre, covariance

    @cached_property
    def rows(self) -> Rows:
        return Rows(self.values, self.centre, self.weights, self.known)

    @property
    def has_all_rows(self) -> bool:
        """Whether `values` are the `rows`, and not a sample of them."""
        return True

    def each(self, function: Callable[[FloatArray, Any], Any]) -> list[Any]:
        """`function(values, weights)` for each run of all the rows."""
        return [function(self.values, self.weights)]

    def mapped(self, function: Callable[[FloatArray], FloatArray]) -> Self:
        return replace(self, values=function(self.values))

    def sample(self, size: int) -> "Sample":
        size = min(size, len(self.values))
        if size not in self._samples:
            self._samples[size] = Sample.of(self, *self._picks(size))
        return self._samples[size]


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows for trial runs. `points` are the same as an array, with the median in each gap.

    `order` is where the points are among the rows.
    """

    rows: Rows
    points: FloatArray
    weights: FloatArray
    spreads: FloatArray
    order: Any

    @classmethod
    def of(cls, training: Training, picks: IntArray, weights: FloatArray) -> Self:
        points = training.values[picks] - training.centre
        is_whole = training.has_all_rows and len(picks) == len(training.values)
        known = None if training.known is None else training.known[picks]
        rows = training.rows if is_whole else Rows(points, 0.0, weights, known)
        return cls(
            rows,
            np.nan_to_num(points),
            weights,
            training.spreads,
            picks if is_whole else slice(None),
        )

    def choices(self, components: FloatArray, whiteners: FloatArray) -> IntArray:
        """The likeliest component of each point."""
        choices = np.empty(self.rows.count, np.intp)
        for chunk in self.rows.describe(components, whiteners, False):
            choices[chunk.index] = chunk.choices()
        return np.asarray(choices[self.order])

    @cached_property
    def _correlations(self) -> FloatArray:
        tamed = np.clip(self.points / self.spreads, -10, 10)
        return np.cov(tamed.T, aweights=self.weights, bias=True) + 1e-4 * np.eye(tamed.shape[1])

    @property
    def covariance(self) -> FloatArray:
        """Of all rows, with far outliers drawn in."""
        return self._correlations * np.outer(self.spreads, self.spreads)

    @cached_property
    def views(self) -> tuple[FloatArray, FloatArray]:
        """The columns standardised, and decorrelated too: two metrics that ignore units."""
        scores = np.ascontiguousarray((self.points / self.spreads).T)
        return scores, np.linalg.inv(np.linalg.cholesky(self._correlations)) @ scores
