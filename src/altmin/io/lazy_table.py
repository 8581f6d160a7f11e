"""The rows of a Dask array or data frame: some of them here, or a function of all of them there."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from altmin.core.arrays import IntArray
from altmin.core.cluster import LazyChunks
from altmin.core.errors import InputError
from altmin.core.gaps import starts_of
from altmin.core.resources import require_memory


def _joined(parts: list[Any]) -> Any:
    if not isinstance(parts[0], np.ndarray):
        return pd.concat(parts)
    return (np.ma if any(map(np.ma.isMaskedArray, parts)) else np).concatenate(parts)


def _outline(piece: Any) -> tuple[int, Any]:
    """The length, and the rows with each column's first gap and first value."""
    if isinstance(piece, np.ndarray) or not len(piece):
        return len(piece), piece[:1]
    gaps = piece.isna().to_numpy(dtype=bool)
    return len(piece), piece.take(np.union1d(gaps.argmax(axis=0), gaps.argmin(axis=0)))


def _placed(piece: Any, first: int) -> tuple[Any, int]:
    return piece, first


def _located(function: Callable[..., Any], placed: tuple[Any, int], *rest: Any) -> Any:
    piece, first = placed
    try:
        return function(piece, *rest)
    except InputError as error:
        raise InputError(f"In the chunk that starts at row {first + 1:,}: {error}") from None


def _part(function: Callable[[Any], Any], k: int, piece: Any) -> Any:
    return function(piece)[k]


def _like(example: Any, function: Callable[[Any], Any], piece: Any, partition_info: Any) -> Any:
    """With the `example`'s types, since gaps or a file's own types may change a chunk's."""
    if not len(piece):
        return example
    try:
        return function(piece).astype(example.dtypes)
    except InputError as error:
        raise InputError(f"In chunk {partition_info['number'] + 1:,}: {error}") from None


def _bytes(piece: Any) -> int:
    return int(
        piece.nbytes if isinstance(piece, np.ndarray) else np.sum(piece.memory_usage(deep=True))
    )


class LazyTable:
    """`chunks` leaves out the empty ones, and `starts` has the first row of each.

    `examples` are a few rows of a frame, with a gap and a value of each column that has any.
    """

    def __init__(self, data: Any) -> None:
        self._data, chunks = data, LazyChunks.of(data)
        if hasattr(data, "chunks") and not np.isnan(data.shape[0]):
            lengths, rows = np.array(data.chunks[0]), []
        else:
            outlines = chunks.each(_outline)
            lengths = np.array([length for length, _ in outlines])
            rows = [own for length, own in outlines if length]
        if not lengths.any():
            raise InputError("The table is empty: it has no rows.")
        self.examples: Any = None if hasattr(data, "chunks") else _outline(_joined(rows))[1]
        self.chunks, self.lengths = chunks.where(lengths > 0), lengths[lengths > 0].tolist()
        self.starts = starts_of(np.array(self.lengths))

    def __len__(self) -> int:
        return int(self.starts[-1])

    def take(self, rows: IntArray) -> Any:
        """The `rows` at these sorted positions."""
        parts = np.split(rows, np.searchsorted(rows, self.starts[1:-1]))
        places = [own - first for own, first in zip(parts, self.starts, strict=False) if len(own)]
        chunks = self.chunks.where([len(own) for own in parts])
        return _joined(chunks.each(lambda piece, own: piece.take(own, axis=0), beside=places))

    @cached_property
    def head(self) -> Any:
        """Enough rows to tell what each column is."""
        return self.take(np.arange(min(len(self), 2000)))

    def map(
        self, function: Callable[..., Any], *shared: Any, beside: Sequence[Any] | None = None
    ) -> LazyChunks:
        """As for any chunks, but an error says where its chunk starts."""
        placed = self.chunks.map(_placed, beside=self.starts[:-1].tolist())
        return placed.map(partial(_located, function), *shared, beside=beside)

    def rowwise(self, function: Callable[[Any], Any], axis: int = 0) -> Any:
        """A function that gives a result for each row, or a pair of them, left lazy."""
        results, example = self.map(function), function(self.take(np.arange(1)))
        if not isinstance(example, tuple):
            return results.stacked(lambda own: own, self.lengths, example, axis)
        return tuple(
            results.stacked(itemgetter(k), self.lengths, part, axis)
            for k, part in enumerate(example)
        )

    def aligned(self, function: Callable[[Any], Any]) -> Any:
        """The same from a frame to frames, which Dask can then put beside it without a join."""

        def mapped(own: Callable[[Any], Any], example: Any) -> Any:
            task = partial(_like, example.iloc[:0], own)
            return self._data.map_partitions(task, meta=example.iloc[:0], enforce_metadata=False)

        if not isinstance(example := function(self.examples), tuple):
            return mapped(function, example)
        return tuple(mapped(partial(_part, function, k), part) for k, part in enumerate(example))

    def gathered(self, purpose: str, copies: float) -> Any:
        require_memory(copies * _bytes(self.head) / len(self.head) * len(self), purpose)
        return _joined(self.chunks.each(lambda piece: piece))
