"""Rows with missing cells, grouped by which cells they have."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import qr

from altmin.core.arrays import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class Patterns:
    """The gap patterns of an array whose rows are sorted by pattern, those with most gaps last.

    Pattern g has the cells `observed[g]`, is shared by `counts[g]` replicates, and owns the rows
    from `row_starts[g]` up to `row_starts[g + 1]`.
    """

    observed: BoolArray
    counts: FloatArray
    row_starts: IntArray

    @classmethod
    def of(cls, observed: BoolArray) -> tuple[Self, IntArray]:
        """The patterns of the rows of `observed`, and the order that sorts the rows by them."""
        packed = np.ascontiguousarray(np.packbits(observed, axis=1))
        keys = packed.view(f"S{packed.shape[1]}").ravel()
        order = np.lexsort((keys, -np.count_nonzero(observed, axis=1)))
        keys = keys[order]
        starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1], True])
        return cls(observed[order[starts[:-1]]], np.diff(starts).astype(float), starts), order

    @cached_property
    def sizes(self) -> IntArray:
        """How many cells each pattern has."""
        return np.asarray(np.count_nonzero(self.observed, axis=1))

    @cached_property
    def n_full(self) -> int:
        """How many patterns have at least half of the cells. They come first."""
        return int(np.count_nonzero(2 * self.sizes >= self.observed.shape[1]))

    @cached_property
    def smaller_sides(self) -> tuple[IntArray, IntArray]:
        """The missing columns of each full pattern and the observed ones of the others.

        Returns the columns end to end, and where each pattern's columns start.
        """
        smaller = np.concatenate([~self.observed[: self.n_full], self.observed[self.n_full :]])
        columns = np.flatnonzero(smaller) % smaller.shape[1]
        return columns, starts_of(np.count_nonzero(smaller, axis=1))

    @cached_property
    def row_cells(self) -> BoolArray:
        """The observed cells of every row."""
        return np.repeat(self.observed, np.diff(self.row_starts), axis=0)

    def sample(self, size: int) -> Self:
        """The patterns of `size` rows spread evenly over the replicates."""
        ends = np.cumsum(self.counts)
        picks = np.searchsorted(ends, (np.arange(size) + 0.5) * ends[-1] / size)
        chosen, repeats = np.unique(picks, return_counts=True)
        return type(self)(self.observed[chosen], repeats * ends[-1] / size, starts_of(repeats))


@dataclass(frozen=True)
class Replicates:
    """Independent draws of one vector, reduced to what a Gaussian likelihood needs.

    For any mean μ, the rows `values - loadings[:, None] * μ` of a pattern have the same sums of
    squares and products as its replicates less μ. Gaps hold zero.
    """

    values: FloatArray
    loadings: FloatArray
    patterns: Patterns

    @classmethod
    def from_rows(cls, rows: FloatArray) -> Self:
        """Group `rows`, in which NaN marks a gap. Empty rows are dropped."""
        observed = ~np.isnan(rows)
        if not (used := observed.any(axis=1)).all():
            rows, observed = rows[used], observed[used]
        grouped, order = Patterns.of(observed)
        cells, firsts, counts = grouped.observed, grouped.row_starts, np.diff(grouped.row_starts)
        values = rows[order]
        np.putmask(values, np.isnan(values), 0.0)
        loadings = np.ones(len(values))

        # A pattern with k cells needs only k + 1 rows: its mean, and a factor of its scatter.
        n_rows, keep = counts.copy(), np.ones(len(values), dtype=bool)
        needed = grouped.sizes + 1
        for g in np.flatnonzero(counts > 2 * needed + 8):
            first, end, cut = firsts[g], firsts[g] + counts[g], firsts[g] + needed[g]
            block = values[first:end, cells[g]]
            mean = block.mean(axis=0)
            _, factor = qr(block - mean, mode="raw", overwrite_a=True, check_finite=False)
            loadings[first], loadings[first + 1 : cut] = np.sqrt(counts[g]), 0.0
            values[first:cut, cells[g]] = np.vstack([loadings[first] * mean, factor])
            n_rows[g], keep[cut:end] = needed[g], False
        patterns = Patterns(cells, grouped.counts, starts_of(n_rows))
        return cls(values if keep.all() else values[keep], loadings[keep], patterns)

    @property
    def count(self) -> float:
        """How many replicates have a value."""
        return float(self.patterns.counts.sum())

    @cached_property
    def n_cells(self) -> float:
        """How many values were observed."""
        return float(self.patterns.counts @ self.patterns.sizes)


def starts_of(lengths: IntArray) -> IntArray:
    """Where pieces of these `lengths` start when laid end to end, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths)])


def owners_of(starts: IntArray) -> IntArray:
    """For each place, which of the pieces with these `starts` it is in."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def places_by_piece(places: IntArray, starts: IntArray) -> list[IntArray]:
    """Sorted `places`, as places within each of the pieces with these `starts`."""
    parts = np.split(places, np.searchsorted(places, starts[1:-1]))
    return [own - first for own, first in zip(parts, starts, strict=False)]
