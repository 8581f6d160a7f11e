"""Ratings in a Dask data frame, sorted once into runs of users and once into runs of items."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from altmin.completion.ids import Ids
from altmin.completion.ratings import Ratings, Survey, Touched
from altmin.completion.sparse import ROW_COST, Side
from altmin.completion.spread_entries import SpreadEntries, SpreadSide
from altmin.core.arrays import IntArray
from altmin.core.cluster import LazyChunks, worker_count
from altmin.core.errors import InputError
from altmin.core.gaps import starts_of
from altmin.io.lazy_table import LazyTable

# A run has as many entries as a chunk of the input had rows, but no fewer than this.
_LEAST_RUN = 500_000


def _tally(ratings: Ratings) -> list[tuple[Ids, IntArray]]:
    """The ids of each side, and their numbers of rows."""
    sides = (ratings.users, ratings.user_codes), (ratings.items, ratings.item_codes)
    return [(ids, np.bincount(codes, minlength=len(ids))) for ids, codes in sides]


def _united(*tallies: list[tuple[Ids, IntArray]]) -> list[tuple[Ids, IntArray]]:
    united = []
    for side in zip(*tallies, strict=True):
        labels, counts = [ids.labels.to_series() for ids, _ in side], [own for _, own in side]
        dtypes = {own.dtype for own in labels}
        # A common type could change an id's text, unless all are signed whole numbers.
        if len(dtypes) > 1 and any(dtype.kind != "i" for dtype in dtypes):
            labels = [own.astype(object) for own in labels]
        ids, codes = Ids.of(pd.concat(labels), "id")
        united.append((ids, np.bincount(codes, np.concatenate(counts)).astype(np.intp)))
    return united


def _dealt(
    ratings: Ratings, ids: tuple[Ids, Ids], side: int, bounds: IntArray
) -> list[tuple[Any, ...]]:
    """For each run, its rows in their order: their place in it, the other id, value and weight."""
    codes = [
        ids[0].positions(ratings.users.labels)[ratings.user_codes],
        ids[1].positions(ratings.items.labels)[ratings.item_codes],
    ]
    runs = np.repeat(np.arange(len(bounds) - 1, dtype=np.uint16), np.diff(bounds))[codes[side]]
    order = np.argsort(runs, kind="stable")
    ends = np.cumsum(np.bincount(runs, minlength=len(bounds) - 1))
    return [
        (
            codes[side][own] - np.int32(first),
            codes[1 - side][own],
            ratings.values[own],
            ratings.weights[own] if len(ratings.weights) else ratings.weights,
        )
        for first, own in zip(bounds, np.split(order, ends[:-1]), strict=False)
    ]


def _run(
    k: int, *parts: tuple[Any, ...], bounds: IntArray, n_columns: int, given: tuple[Any, ...]
) -> tuple[Side, Touched]:
    rows, columns = (Ids(pd.RangeIndex(count)) for count in (bounds[k + 1] - bounds[k], n_columns))
    places, others, values, weights = map(np.concatenate, zip(*parts, strict=True))
    entries, touched = Ratings(rows, columns, places, others, values, weights, {}).entries(*given)
    return entries.users, touched


@dataclass(frozen=True, eq=False)
class SpreadRatings:
    """What a fit needs of `Ratings`. `counts` has each user's rows, and each item's."""

    users: Ids
    items: Ids
    names: dict[str, str]
    survey: Survey
    counts: tuple[IntArray, IntArray]
    chunks: LazyChunks

    @classmethod
    def of(cls, ratings: Any, given: Mapping[str, Any], sample_weight: Any) -> Self:
        if not isinstance(sample_weight, str | None):
            raise InputError("On Dask, `sample_weight` must be the name of a column.")
        table = LazyTable(ratings)
        names = Ratings.of(table.head, given, sample_weight).names
        chunks = table.map(
            Ratings.of, {role: names.get(role, False) for role in given}, sample_weight
        )
        (users, user_counts), (items, item_counts) = chunks.map(_tally).folded(_united)
        survey = chunks.map(lambda own: own.survey).folded(Survey.joined)
        return cls(users, items, names, survey, (user_counts, item_counts), chunks)

    def entries(self, implicit: bool, dtype: Any, *units: float) -> tuple[SpreadEntries, Touched]:
        workers = worker_count()
        count = min(len(self.chunks), self.survey.count // _LEAST_RUN, 2**15)
        count = workers * max(-(-count // workers), 1)
        (users, touched), (items, _) = (
            self._side(side, count, (implicit, dtype, *units)) for side in (0, 1)
        )
        weightless = self.survey.n_weightless
        touched = replace(touched, rows=touched.rows + weightless, weightless=weightless)
        return SpreadEntries(users, items, np.dtype(dtype)), touched

    def _side(self, side: int, count: int, given: tuple[Any, ...]) -> tuple[SpreadSide, Touched]:
        costs = starts_of(self.counts[side] + ROW_COST)
        bounds = np.unique(np.searchsorted(costs, np.linspace(0, costs[-1], count + 1)))
        join = partial(_run, bounds=bounds, n_columns=len(self.counts[1 - side]), given=given)
        dealt = self.chunks.map(_dealt, (self.users, self.items), side, bounds)
        runs = dealt.regrouped(len(bounds) - 1, join).kept()
        touched = Touched(*np.sum(runs.each(lambda own: astuple(own[1])), axis=0).tolist())
        return SpreadSide.kept(runs.map(lambda own: own[0]), bounds), touched
