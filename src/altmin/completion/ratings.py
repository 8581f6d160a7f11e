"""From a table of (user, item, value) rows to checked entries."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from scipy import sparse

from altmin.completion.ids import Ids
from altmin.completion.roles import roles_in, table_of
from altmin.completion.sparse import Entries, grouped, merged, stretches, transposed
from altmin.core.arrays import RealArray
from altmin.core.errors import InputError
from altmin.io.labels import label_text
from altmin.io.measurements import Measurements
from altmin.io.tables import in_native_order, numeric_columns


@dataclass(frozen=True)
class Touched:
    """How many rows there were, and how many each rule applied to."""

    rows: int
    zeros: int
    repeats: int
    cancelled: int
    weightless: int


@dataclass(frozen=True, eq=False)
class Survey:
    """Of the values: the least and the greatest, and for each its `ties` and its first row."""

    count: int
    ends: tuple[float, ...]
    ties: tuple[int, ...]
    rows: tuple[int, ...]
    sample: RealArray
    heaviest: float
    n_weightless: int

    @classmethod
    def joined(cls, *parts: Self) -> Self:
        lows, highs = zip(*(own.ends for own in parts), strict=True)
        ends, firsts = (min(lows), max(highs)), np.cumsum([0, *(own.count for own in parts)])
        holders = [[k for k, own in enumerate(parts) if own.ends[e] == ends[e]] for e in (0, 1)]
        return cls(
            int(firsts[-1]),
            ends,
            tuple(sum(parts[k].ties[e] for k in holders[e]) for e in (0, 1)),
            tuple(firsts[holders[e][0]] + parts[holders[e][0]].rows[e] for e in (0, 1)),
            _thinned(np.concatenate([own.sample for own in parts])),
            max(own.heaviest for own in parts),
            sum(own.n_weightless for own in parts),
        )


def _thinned(values: RealArray) -> RealArray:
    return values[:: len(values) // 10**4 + 1].copy()


@dataclass(frozen=True, eq=False)
class Ratings:
    """Row by row. `names` are the columns that were used; with no "value", each row counts once.

    `has_weight` picks these rows out of the table's.
    """

    users: Ids
    items: Ids
    user_codes: Any
    item_codes: Any
    values: RealArray
    weights: RealArray
    names: dict[str, str]
    has_weight: Any = ...
    n_weightless: int = 0

    @classmethod
    def of(cls, ratings: Any, given: Mapping[str, Any], sample_weight: Any = None) -> Self:
        frame = table_of(ratings)
        if not len(frame):
            raise InputError("There are no ratings: the matrix has no stored entries.")
        apart = {"weight": sample_weight} if isinstance(sample_weight, str) else {}
        places = roles_in(frame, {**given, **apart})
        columns = {role: in_native_order(frame.iloc[:, place]) for role, place in places.items()}
        if sparse.issparse(ratings):
            users, items = (Ids(pd.RangeIndex(count)) for count in cast(Any, ratings).shape)
            user_codes, item_codes = (columns[role].to_numpy(np.int32) for role in ("user", "item"))
            names = {"value": "value"}
        else:
            users, user_codes = Ids.of(columns["user"], "user")
            items, item_codes = Ids.of(columns["item"], "item")
            names = {role: label_text(column.name) for role, column in columns.items()}
        values: RealArray = (
            _numbers(columns["value"]) if "value" in columns else np.ones(len(frame), np.int8)
        )
        whole = cls(users, items, user_codes, item_codes, values, np.empty(0), names)
        if sample_weight is None:
            return whole
        per_row = Measurements(values, frame).per_row(sample_weight, "`sample_weight`")
        weights = _numbers(pd.Series(per_row, name="sample_weight"))
        if weights.min() < 0:
            raise InputError(
                f"Row {weights.argmin() + 1:,} has the negative weight {weights.min()}."
            )
        kept = replace(whole, weights=weights).part(weights > 0)
        return replace(kept, has_weight=weights > 0, n_weightless=len(values) - len(kept.values))

    @cached_property
    def survey(self) -> Survey:
        values = self.values
        ends = (float(values.min()), float(values.max())) if len(values) else (np.inf, -np.inf)
        places = [values == end for end in ends]
        ties = tuple(int(np.count_nonzero(own)) for own in places)
        rows = tuple(int(own.argmax()) if len(own) else 0 for own in places)
        heaviest = float(self.weights.max(initial=0))
        return Survey(len(values), ends, ties, rows, _thinned(values), heaviest, self.n_weightless)

    def part(self, is_kept: Any) -> Self:
        """Some of the rows, with all of the ids."""
        if is_kept.all():
            return self
        arrays = {
            name: getattr(self, name) for name in ("user_codes", "item_codes", "values", "weights")
        }
        return replace(self, **{name: own[is_kept] for name, own in arrays.items() if len(own)})

    def entries(
        self,
        implicit: bool,
        dtype: Any = float,
        origin: float = 0.0,
        unit: float = 1.0,
        weight: float = 1.0,
        precision: Any = None,
    ) -> tuple[Entries, Touched]:
        """One entry for each pair, with its value measured from `origin` in that `unit`."""
        values = np.empty(len(self.values), dtype)
        for part in stretches(len(values)):
            values[part] = (self.values[part].astype(float) - origin) / unit
        weights = np.divide(self.weights, weight, dtype=float)
        weights = weights.astype(dtype, copy=False)
        if implicit and len(weights):
            values, weights = values * weights, weights[:0]
        weights = np.maximum(weights, 1e-20, dtype=dtype)
        # Counts that were stored in some `precision` have been through its logarithm too.
        rounding = float(
            4 * np.finfo(dtype).eps if precision is None else 64 * np.finfo(precision).eps
        )
        # Writable and contiguous, so that the kernels are compiled for one kind of array.
        keys, columns = (
            np.require(own, requirements=["C", "W"]) for own in (self.item_codes, self.user_codes)
        )
        rows = grouped(keys, len(self.items), columns, values, weights)
        del values, weights
        rows, repeats, cancelled = merged(transposed(rows, len(self.users)), implicit, rounding)
        zeros = 0 if implicit else int(np.count_nonzero(self.values == 0))
        touched = Touched(
            len(self.values) + self.n_weightless, zeros, repeats, cancelled, self.n_weightless
        )
        return Entries(rows, len(self.items)), touched


def _numbers(column: "pd.Series[Any]") -> RealArray:
    is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu"
    values = (
        column.to_numpy() if is_plain else numeric_columns(column.to_frame(), "the ratings")[:, 0]
    )
    if not -1e300 < float(values.min()) <= float(values.max()) < 1e300:
        row = int(np.argmin(np.abs(values.astype(float)) < 1e300))
        fault = "is empty, or not a number" if np.isnan(values[row]) else "is infinite, or nearly"
        raise InputError(
            f"Row {row + 1:,}, column {label_text(column.name)!r} of the ratings {fault}. Every "
            "row needs a value; for a table with holes, use `completion.impute`."
        )
    return values
