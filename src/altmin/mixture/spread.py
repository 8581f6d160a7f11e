"""A mixture's rows on Dask's workers, which return sums. The search runs here, on a sample."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from altmin.core.arrays import FloatArray, IntArray
from altmin.core.cluster import LazyChunks
from altmin.core.errors import InputError
from altmin.core.gaps import places_by_piece, starts_of
from altmin.io.lazy_table import LazyTable
from altmin.io.measurements import Measurements
from altmin.mixture.inputs import row_weights
from altmin.mixture.rows import Rows
from altmin.mixture.training import Training

_SAMPLE_ROWS, _SAMPLE_CELLS, _ROWS_OF_A_LABEL = 50_000, 2**21, 50


def _part(piece: Any, columns: Any, weight: str | None) -> tuple[FloatArray, Any]:
    """The values, and weights that are zero for rows with none."""
    table = Measurements.of(piece, columns)
    weights = row_weights(weight, table)
    return table.values, ~np.isnan(table.values).all(axis=1) * (1.0 if weights is None else weights)


def _survey(part: tuple[FloatArray, Any]) -> tuple[int, float, Any, Any]:
    """How many rows count and their weight; each column's extremes, and the rows with those."""
    values, weights = part
    is_out = np.isnan(values) | (weights == 0)[:, None]
    sides = np.array([np.where(is_out, np.inf, sign * values) for sign in (1, -1)])
    return (
        int(np.count_nonzero(weights)),
        float(weights.sum()),
        sides.min(axis=1).ravel(),
        sides.argmin(axis=1).ravel(),
    )


def _used(part: tuple[FloatArray, Any], scale: float) -> tuple[FloatArray, FloatArray]:
    is_used = part[1] > 0
    return part[0] if is_used.all() else part[0][is_used], part[1][is_used] / scale


def _variables(table: LazyTable, measure: Callable[[Any], Measurements]) -> tuple[Any, int]:
    """Their names and number. A column that starts with gaps may turn out to be text."""
    head = measure(table.head)
    if head.columns is None:
        return None, head.values.shape[1]
    columns, is_empty = head.columns, np.isnan(head.values).all(axis=0)
    if is_empty.any() and table.examples is not None:
        columns = columns[~is_empty | ~columns.astype(str).isin(measure(table.examples).carried)]
    return list(columns), len(columns)


def _drawn(table: LazyTable, parts: LazyChunks, counts: IntArray, size: int, seed: int) -> Any:
    """The places of `size` random rows, of those that count."""
    firsts = starts_of(counts)
    generator, size = np.random.default_rng(seed), min(size, firsts[-1])
    ranks = np.sort(generator.choice(firsts[-1], size, replace=False, shuffle=False))
    if firsts[-1] == len(table):
        return ranks
    local = places_by_piece(ranks, firsts)
    places = parts.each(lambda part, own: np.flatnonzero(part[1])[own], beside=local)
    return np.concatenate([own + start for own, start in zip(places, table.starts, strict=False)])


def _first_of_each(labels: "pd.Series[Any]") -> "pd.Series[Any]":
    return labels.groupby(labels.to_numpy(), sort=False).head(_ROWS_OF_A_LABEL).iloc[:_SAMPLE_ROWS]


def _labelled(table: LazyTable, columns: Any, name: str) -> Any:
    """The places of the first rows of each label, since a rare one still makes a component."""
    labels = table.map(
        lambda piece: pd.Series(Measurements.of(piece, columns).per_row(name, "`start`"))
    )
    found = zip(labels.each(_first_of_each), table.starts, strict=False)
    return _first_of_each(
        pd.concat([own.set_axis(own.index + first) for own, first in found])
    ).index


@dataclass(frozen=True, eq=False)
class Source:
    """`parts` are the used rows, with weights in units of `weight_scale`."""

    sample: Any
    columns: Any
    parts: LazyChunks
    count: int
    total: float
    weight_scale: float
    n_unused: int

    @classmethod
    def of(
        cls, data: Any, measure: Callable[[Any], Measurements], weight: Any, start: Any, seed: int
    ) -> Self:
        """The sample depends on no chunking, and holds every label and every column's extremes."""
        table = LazyTable(data)
        columns, d = _variables(table, measure)
        parts = table.map(_part, columns, weight)
        counts, totals, extremes, rows = map(np.array, zip(*parts.each(_survey), strict=True))
        if not counts.any():
            raise InputError("No row has both a value and a weight.")
        chunks = extremes.argmin(axis=0)
        picks = _drawn(table, parts, counts, min(_SAMPLE_ROWS, max(_SAMPLE_CELLS // d, 2000)), seed)
        picks = np.union1d(picks, table.starts[chunks] + rows[chunks, np.arange(len(chunks))])
        if isinstance(start, str):
            picks = np.union1d(picks, _labelled(table, columns, start).astype(np.intp))
        count = int(counts.sum())
        scale = min(totals.sum() / count, 1.0)
        used = parts.where(counts).map(_used, scale)
        return cls(
            table.take(picks), columns, used, count, totals.sum() / scale, scale, len(table) - count
        )


@dataclass(frozen=True, eq=False)
class SpreadTraining(Training):
    """`values` are a sample, which sets the scales and starts. `rows` are all of the `parts`."""

    source: Any = None
    parts: Any = None

    @property
    def has_all_rows(self) -> bool:
        return False

    @cached_property
    def rows(self) -> Any:
        pieces = self.parts.map(lambda part, centre: Rows(part[0], centre, part[1]), self.centre)
        return SpreadRows(pieces.kept(), self.source.count, self.values.shape[1], self.source.total)

    def each(self, function: Callable[[FloatArray, Any], Any]) -> list[Any]:
        return list(self.parts.each(lambda part: function(*part)))

    def mapped(self, function: Callable[[FloatArray], FloatArray]) -> Self:
        parts = self.parts.map(lambda part: (function(part[0]), part[1]))
        return type(self)(function(self.values), self.weights, None, self.source, parts)


@dataclass(frozen=True, eq=False)
class SpreadRows:
    """What EM needs of `Rows`."""

    pieces: LazyChunks
    count: int
    d: int
    total: float

    def sums(
        self, components: FloatArray, whiteners: FloatArray, diagonal: bool, part: None = None
    ) -> tuple[FloatArray, FloatArray]:
        sums, logliks = zip(
            *self.pieces.each(Rows.sums, components, whiteners, diagonal), strict=True
        )
        return np.sum(sums, axis=0), np.sum(logliks, axis=0)

    def doubt(self, components: FloatArray, whiteners: FloatArray, diagonal: bool) -> float:
        return float(sum(self.pieces.each(Rows.doubt, components, whiteners, diagonal)))
