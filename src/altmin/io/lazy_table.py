"""The rows of a Dask array or data frame: some of them here, or a function of all of them there."""

from collections.abc import Callable
from functools import cached_property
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
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else pd.concat(parts)


def _located(piece: Any, first: int, function: Callable[..., Any], *shared: Any) -> Any:
    try:
        return function(piece, *shared)
    except InputError as error:
        raise InputError(f"In the chunk that starts at row {first + 1:,}: {error}") from None


def _bytes(piece: Any) -> int:
    return int(
        piece.nbytes if isinstance(piece, np.ndarray) else np.sum(piece.memory_usage(deep=True))
    )


class LazyTable:
    """`chunks` leaves out the empty ones, and `starts` has the first row of each."""

    def __init__(self, data: Any) -> None:
        chunks = LazyChunks.of(data)
        is_known = hasattr(data, "chunks") and not np.isnan(data.shape[0])
        lengths = np.array(data.chunks[0] if is_known else chunks.each(len))
        if not lengths.any():
            raise InputError("The table is empty: it has no rows.")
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

    def map(self, function: Callable[..., Any], *shared: Any) -> LazyChunks:
        return self.chunks.map(_located, function, *shared, beside=self.starts[:-1].tolist())

    def rowwise(self, function: Callable[[Any], Any], axis: int = 0) -> Any:
        """A function that gives a result for each row, or a pair of them, left lazy."""
        results, example = self.map(function), function(self.take(np.arange(1)))
        if not isinstance(example, tuple):
            return results.stacked(lambda own: own, self.lengths, example, axis)
        return tuple(
            results.stacked(itemgetter(k), self.lengths, part, axis)
            for k, part in enumerate(example)
        )

    def gathered(self, purpose: str, copies: float) -> Any:
        require_memory(copies * _bytes(self.head) / len(self.head) * len(self), purpose)
        return _joined(self.chunks.each(lambda piece: piece))
