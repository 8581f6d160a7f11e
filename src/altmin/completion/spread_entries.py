"""Entries on Dask's workers, in runs of users and in runs of items. A sweep moves only factors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from altmin.completion import ridge, tall
from altmin.completion.sparse import Entries, Rows, Side, joined_rows
from altmin.core.arrays import FloatArray, IntArray
from altmin.core.cluster import LazyChunks
from altmin.core.gaps import places_by_piece, starts_of
from altmin.core.resources import require_memory


@dataclass(frozen=True, eq=False)
class SpreadSide:
    """Piece k is the `Side` of the rows from `bounds[k]` up to `bounds[k + 1]`."""

    pieces: LazyChunks
    bounds: IntArray
    counts: IntArray
    totals: FloatArray

    @classmethod
    def kept(cls, pieces: LazyChunks, bounds: IntArray) -> Self:
        pieces = pieces.kept()
        sizes = zip(*pieces.each(lambda own: (own.counts, own.totals)), strict=True)
        return cls(pieces, bounds, *map(np.concatenate, sizes))

    def by_piece(self, places: IntArray) -> list[IntArray]:
        """Sorted `places` among all entries, as places in each piece."""
        return places_by_piece(places, starts_of(self.counts)[self.bounds])


class _Shared:
    """What all of a worker's pieces need for a half-sweep, laid out once."""

    def __init__(self, half: ridge.Half) -> None:
        self._half = half._replace(
            own=half.own[:0], own_biases=half.own_biases[:0], penalties=half.penalties[:0]
        )

    @cached_property
    def half(self) -> ridge.Half:
        half, dtype = self._half, self._half.other.dtype
        other, gram = tall.padded(half.other, dtype), tall.padded(half.gram, dtype)
        return half._replace(other=other, gram=gram, other_biases=np.array(half.other_biases))


def _solved(piece: Side, given: tuple[Any, ...], shared: _Shared) -> tuple[Any, ...]:
    # Copies, since Dask may run a task again.
    own, biases = tall.padded(given[0], given[0].dtype), np.array(given[1])
    half = shared.half._replace(own=own, own_biases=biases, penalties=np.array(given[2]))
    return ridge.solve(piece, half), (own, biases) if half.relaxation else None


@ridge.solve.register
def _solve(side: SpreadSide, half: ridge.Half) -> tuple[float, float]:
    spans = [slice(*pair) for pair in pairwise(side.bounds)]
    given = [(half.own[span], half.own_biases[span], half.penalties[span]) for span in spans]
    results = side.pieces.each(_solved, _Shared(half), beside=given)
    for span, (_, moved) in zip(spans, results, strict=True):
        if moved is not None:
            half.own[span], half.own_biases[span] = moved
    misfit, gain = np.sum([sums for sums, _ in results], axis=0)
    return float(misfit), float(gain)


def _without_pairs(piece: Side, pairs: tuple[Any, Any], n_columns: int) -> Side:
    own = Entries(piece.rows, n_columns)
    return Side(own.split(np.sort(own.places_of(*pairs)))[0].rows)


def _of_rows(piece: Side, rows: IntArray) -> Rows:
    is_wanted = np.zeros(len(piece.counts), dtype=bool)
    is_wanted[rows] = True
    return Entries(piece.rows, 0).at(np.flatnonzero(np.repeat(is_wanted, piece.counts))).rows


@dataclass(frozen=True, eq=False)
class SpreadEntries:
    """What fits and models need of `Entries`. `whole` has those from before a split."""

    users: SpreadSide
    items: SpreadSide
    dtype: Any
    whole: "SpreadEntries | None" = None

    def __len__(self) -> int:
        return int(self.users.counts.sum())

    @property
    def n_items(self) -> int:
        return len(self.items.counts)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users.counts), self.n_items

    @property
    def item_counts(self) -> IntArray:
        return self.items.counts

    @property
    def popularity(self) -> FloatArray:
        return self.item_counts / self.shape[0]

    def runs(self) -> tuple[IntArray, LazyChunks]:
        return self.users.bounds, self.users.pieces

    def rescaled(self, function: Callable[[Rows], None]) -> Self:
        def changed(piece: Side) -> Side:
            rows = piece.rows._replace(
                values=piece.rows.values.copy(), weights=piece.rows.weights.copy()
            )
            function(rows)
            return Side(rows)

        users, items = (
            SpreadSide.kept(side.pieces.map(changed), side.bounds)
            for side in (self.users, self.items)
        )
        return replace(self, users=users, items=items)

    def at(self, places: IntArray) -> Entries:
        parts = self.users.pieces.each(
            lambda piece, own: Entries(piece.rows, 0).at(own).rows,
            beside=self.users.by_piece(places),
        )
        return Entries(joined_rows(parts), self.n_items)

    def split(self, places: IntArray) -> tuple[Self, Entries]:
        held, sides = self.at(places), []
        pairs = held.owners(), held.rows.columns
        for side, (rows, columns), n_columns in zip(
            (self.users, self.items), (pairs, pairs[::-1]), self.shape[::-1], strict=True
        ):
            inside = (
                (first, (first <= rows) & (rows < end)) for first, end in pairwise(side.bounds)
            )
            own = [(rows[is_in] - first, columns[is_in]) for first, is_in in inside]
            sides.append(
                SpreadSide.kept(side.pieces.map(_without_pairs, n_columns, beside=own), side.bounds)
            )
        return type(self)(sides[0], sides[1], self.dtype, self), held

    def with_entries(self, held: Entries, places: IntArray) -> Any:
        return self.whole

    def of_users(self, users: IntArray) -> Entries:
        """Here, with only these users' rows filled in."""
        users = np.unique(users[users >= 0])
        count = int(self.users.counts[users].sum())
        require_memory(
            3.0 * count * (4 + self.dtype.itemsize), f"Fetching {count:,} entries from the workers"
        )
        own = [
            users[(first <= users) & (users < end)] - first
            for first, end in pairwise(self.users.bounds)
        ]
        entries = Entries(joined_rows(self.users.pieces.each(_of_rows, beside=own)), self.n_items)
        return entries.with_popularity(self.popularity)

    def gathered(self) -> Entries:
        return self.of_users(np.arange(self.shape[0]))

    def __reduce__(self) -> tuple[Any, ...]:
        return Entries, (self.gathered().rows, self.n_items)
