"""The known entries of a matrix, row by row and column by column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from altmin.core.arrays import FloatArray, IntArray, RealArray
from altmin.core.chunks import Chunks
from altmin.core.gaps import starts_of
from altmin.core.jit import lean_kernel
from altmin.core.lanes import prefetch
from altmin.core.threads import in_parts

# Sums are taken block by block, whatever the number of threads, so that they round alike.
_BLOCK_COST = 2**13
#: A row costs as much as this many entries, besides its own.
ROW_COST = 12
_RUN_USERS = 200_000


class Rows(NamedTuple):
    """Row i owns the entries from `starts[i]` up to `starts[i + 1]`. No `weights` means ones."""

    starts: IntArray
    columns: Any
    values: RealArray
    weights: RealArray


def stretches(length: int, size: int = 2**18) -> list[slice]:
    """Slices that cover `length` entries, short enough that temporary arrays stay small."""
    return [slice(first, first + size) for first in range(0, length, size)]


def grouped(keys: Any, count: int, columns: Any, values: RealArray, weights: RealArray) -> Rows:
    """Entries by their `keys`, each row's in their given order."""
    return _sorted(keys, count, np.empty(0, np.intp), columns, values, weights)


def transposed(rows: Rows, n_columns: int) -> Rows:
    """The same entries by column, each column's in the order of their rows."""
    return _sorted(rows.columns, n_columns, rows.starts, rows.columns, rows.values, rows.weights)


def joined_rows(parts: Sequence[Rows]) -> Rows:
    counts = np.concatenate([np.diff(own.starts) for own in parts])
    return Rows(
        starts_of(counts),
        *(np.concatenate(arrays) for arrays in list(zip(*parts, strict=True))[1:]),
    )


def _sorted(keys: Any, count: int, old_starts: IntArray, *payload: Any) -> Rows:
    """A counting sort. Each thread takes a stretch of the entries, and has its own places."""

    def counted(first: int, end: int) -> tuple[int, IntArray]:
        counts = np.zeros(count, np.intp)
        _count(keys[first:end], counts)
        return first, counts

    parts = dict(in_parts(counted, len(keys), 30 * len(keys)))
    starts = starts_of(np.sum(list(parts.values()), axis=0))
    places, taken = {}, starts[:-1]
    for first, counts in parts.items():
        places[first], taken = taken.copy(), taken + counts
    out = Rows(starts, *map(np.empty_like, payload))
    source = Rows(old_starts, *payload)
    in_parts(
        lambda first, end: _scatter(keys, source, first, end, places[first], out),
        len(keys),
        30 * len(keys),
    )
    return out


@lean_kernel
def _count(keys: Any, counts: IntArray) -> None:
    for key in keys:
        counts[key] += 1


@lean_kernel
def _scatter(keys: Any, source: Rows, first: int, end: int, places: IntArray, out: Rows) -> None:
    """If `source` has starts, an entry's new column is the row that it came from."""
    owner = 0
    for e in range(first, end):
        ahead = places[keys[min(e + 16, end - 1)]]
        prefetch(out.columns, (ahead,))
        prefetch(out.values, (ahead,))
        place = places[keys[e]]
        places[keys[e]] = place + 1
        if len(source.starts):
            while source.starts[owner + 1] <= e:
                owner += 1
            out.columns[place] = owner
        else:
            out.columns[place] = source.columns[e]
        out.values[place] = source.values[e]
        if len(source.weights):
            out.weights[place] = source.weights[e]


def merged(rows: Rows, add: bool, rounding: float) -> tuple[Rows, int, int]:
    """Without repeats, in place: the last entry holds, or they `add` up and must end above zero.

    Also counts the entries that repeated a pair, and those of pairs that were dropped.
    """
    repeats, dropped = _merge(rows, add, rounding)
    return Rows(rows.starts, *(own[: rows.starts[-1]] for own in rows[1:])), repeats, dropped


@lean_kernel
def _merge(rows: Rows, add: bool, rounding: float) -> tuple[int, int]:
    e = kept = repeats = dropped = 0
    for row in range(len(rows.starts) - 1):
        end = rows.starts[row + 1]
        while e < end:
            first, net, gross = e, 0.0, 0.0
            while e < end and rows.columns[e] == rows.columns[first]:
                net, gross, e = net + rows.values[e], gross + abs(rows.values[e]), e + 1
            repeats += e - first - 1
            if add and net <= rounding * gross:
                dropped += e - first
                continue
            rows.columns[kept] = rows.columns[first]
            rows.values[kept] = net if add else rows.values[e - 1]
            if len(rows.weights):
                rows.weights[kept] = rows.weights[e - 1]
            kept += 1
        rows.starts[row + 1] = kept
    return repeats, dropped


@lean_kernel
def _add_weights(rows: Rows, totals: FloatArray) -> None:
    for row in range(len(totals)):
        # A sum kept in `totals` would be vectorised, and so round, as the arrays' addresses allow.
        total = 0.0
        for e in range(rows.starts[row], rows.starts[row + 1]):
            total += rows.weights[e]
        totals[row] += total


@dataclass(frozen=True, eq=False)
class Side:
    """The entries by user, or by item."""

    rows: Rows

    @cached_property
    def counts(self) -> IntArray:
        return np.diff(self.rows.starts)

    @cached_property
    def totals(self) -> FloatArray:
        """Each row's weight."""
        if not len(self.rows.weights):
            return self.counts.astype(float)
        _add_weights(self.rows, totals := np.zeros(len(self.counts)))
        return totals

    def only(self, chosen: IntArray) -> "Side":
        """These rows, in order. The others must be empty."""
        starts = np.append(self.rows.starts[chosen], self.rows.starts[-1])
        return Side(self.rows._replace(starts=starts))

    @cached_property
    def longest(self) -> int:
        return int(self.counts.max(initial=0))

    @cached_property
    def blocks(self) -> IntArray:
        """Where runs of rows with about equal work start. A long row leaves some of them empty."""
        costs = self.rows.starts + ROW_COST * np.arange(len(self.rows.starts))
        return np.searchsorted(costs, np.append(np.arange(0, costs[-1], _BLOCK_COST), costs[-1]))


@dataclass(frozen=True, eq=False)
class Entries:
    """Users × items. Each user's entries are in the order of the items, and none repeats."""

    rows: Rows
    n_items: int

    @classmethod
    def of_table(cls, table: FloatArray) -> tuple[Self, IntArray]:
        """The cells that are not NaN, and their flat places."""
        places, width = np.flatnonzero(~np.isnan(table)), table.shape[1]
        starts = np.searchsorted(places, width * np.arange(len(table) + 1))
        rows = Rows(starts, (places % width).astype(np.int32), table.ravel()[places], np.empty(0))
        return cls(rows, width), places

    def __len__(self) -> int:
        return len(self.rows.columns)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows.starts) - 1, self.n_items

    @cached_property
    def users(self) -> Side:
        return Side(self.rows)

    @cached_property
    def items(self) -> Side:
        return Side(transposed(self.rows, self.n_items))

    @cached_property
    def item_counts(self) -> IntArray:
        _count(self.rows.columns, counts := np.zeros(self.n_items, np.intp))
        return counts

    @property
    def weights(self) -> RealArray:
        return self.rows.weights if len(self.rows.weights) else np.ones(len(self), np.float32)

    @property
    def dtype(self) -> Any:
        return self.rows.values.dtype

    @cached_property
    def popularity(self) -> FloatArray:
        """The share of the users who have each item."""
        return self.item_counts / self.shape[0]

    def with_popularity(self, popularity: FloatArray) -> Self:
        """For some users' entries, that of all."""
        vars(self)["popularity"] = popularity
        return self

    def places_of(self, users: Any, items: Any) -> IntArray:
        """Each pair's entry, or −1 if it has none, as position −1 never has."""
        keys = np.append(self.owners().astype(np.intp) * self.n_items + self.rows.columns, 2**62)
        wanted = users.astype(np.intp) * self.n_items + items
        places = np.searchsorted(keys, wanted)
        return np.where((keys[places] == wanted) & (items >= 0), places, -1)

    def of_users(self, users: IntArray) -> Self:
        """Entries in memory that include all of these users'."""
        return self

    def gathered(self) -> Self:
        """All of the entries, in memory."""
        return self

    def runs(self) -> tuple[IntArray, Chunks]:
        """Where runs of users start, and the `Side` of each."""
        starts, n_users = self.rows.starts, self.shape[0]
        bounds = np.append(np.arange(0, n_users, _RUN_USERS), n_users)
        return bounds, Chunks(
            Side(self._part(starts[a : b + 1] - starts[a], slice(starts[a], starts[b])).rows)
            for a, b in pairwise(bounds)
        )

    def rescaled(self, function: Callable[[Rows], None]) -> Self:
        """After a `function` has changed the values and weights in place."""
        function(self.rows)
        return type(self)(self.rows, self.n_items)

    def owners(self) -> Any:
        """Each entry's user."""
        return np.repeat(np.arange(self.shape[0], dtype=np.int32), self.users.counts)

    def at(self, places: IntArray) -> Self:
        """The entries at these sorted `places`."""
        return self._part(np.searchsorted(places, self.rows.starts), places)

    def split(self, places: IntArray) -> tuple[Self, Self]:
        """The other entries, and those."""
        is_kept, held = np.ones(len(self), dtype=bool), self.at(places)
        is_kept[places] = False
        return self._part(self.rows.starts - held.rows.starts, is_kept), held

    def _part(self, starts: IntArray, chosen: Any) -> Self:
        arrays = (own[chosen] if len(own) else own for own in self.rows[1:])
        return type(self)(Rows(starts, *arrays), self.n_items)

    def with_entries(self, held: Self, places: IntArray) -> Self:
        """The inverse of `split`."""
        before = places - np.arange(len(places))
        pairs = zip(self.rows[1:], held.rows[1:], strict=True)
        arrays = (np.insert(own, before, more) if len(own) else own for own, more in pairs)
        return type(self)(Rows(self.rows.starts + held.rows.starts, *arrays), self.n_items)
