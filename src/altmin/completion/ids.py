"""The ids of users or of items, kept as given and matched by their text."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from altmin.completion.sparse import stretches
from altmin.core.errors import DataWarning, InputError, warn
from altmin.io.labels import label_texts, storable_labels
from altmin.io.tables import in_native_order

_MOST = 2**31 - 1


@dataclass(frozen=True, eq=False)
class Ids:
    labels: "pd.Index[Any]"

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def of(cls, column: "pd.Series[Any]", what: str) -> tuple[Self, Any]:
        """The distinct ids in order, and each row's position among them."""
        column = in_native_order(column)
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu" and len(column):
            values = column.to_numpy()
            if int(values.max()) - int(least := values.min()) < min(4 * len(values), _MOST):
                labels, codes = _numbered(values, least)
                return cls(pd.Index(labels)), codes
        try:
            codes, found = pd.factorize(column)
        except TypeError as error:
            raise InputError(f"Each {what} must be one value, such as a number or text.") from error
        labels = (
            found.astype(found.categories.dtype)
            if isinstance(found, pd.CategoricalIndex)
            else found
        )
        if labels.dtype == object and labels.inferred_type in ("integer", "floating"):
            labels = labels.infer_objects()
        is_plain = labels.dtype.kind in "iufMmb"
        keys: Any = labels if is_plain else pd.Index(label_texts(labels), dtype="string[pyarrow]")
        is_absent = np.append(
            np.zeros(len(keys), bool) if is_plain else np.asarray(keys == "", bool), True
        )
        if (absent := is_absent[codes]).any():
            raise InputError(
                f"Row {absent.argmax() + 1:,} has no {what}: the cell is empty, or NA."
            )
        if len(labels) > _MOST:
            raise InputError(
                f"There are {len(labels):,} {what}s, but at most {_MOST:,} can be used."
            )
        places, _ = pd.factorize(keys, sort=True)
        return cls(labels[np.unique(places, return_index=True)[1]]), places.astype(np.int32)[codes]

    def is_one(self, wanted: Any) -> bool:
        is_pair = isinstance(wanted, tuple) and isinstance(self.labels[0], tuple)
        return is_pair or not pd.api.types.is_list_like(wanted)

    def listed(self, wanted: Any) -> "pd.Series[Any]":
        """One id or several, as a series."""
        if isinstance(wanted, pd.Series):
            return wanted
        if self.is_one(wanted):
            return pd.Series([wanted])
        if hasattr(wanted, "__array__"):
            if np.ndim(wanted) != 1:
                raise InputError(f"Ids must be one or a list, but have shape {np.shape(wanted)}.")
            return pd.Series(wanted if isinstance(wanted, pd.Index) else np.asarray(wanted))
        wanted = list(wanted)
        return pd.Series(wanted, dtype=None if len(set(map(type, wanted))) == 1 else object)

    @cached_property
    def _texts(self) -> "pd.Index[Any]":
        return pd.Index(label_texts(self.labels), dtype=object)

    def positions(self, labels: "pd.Index[Any]") -> Any:
        """Those of distinct `labels`, or −1."""
        if labels.dtype.kind == self.labels.dtype.kind == "i":
            return self.labels.get_indexer(labels).astype(np.int32)
        return self._texts.get_indexer(pd.Index(label_texts(labels), dtype=object)).astype(np.int32)

    def find(self, wanted: "pd.Series[Any]", what: str) -> tuple[Any, int]:
        """The position of each `wanted` id, or −1; and how many distinct ones are unknown."""
        distinct, codes = Ids.of(wanted, what)
        positions = self.positions(distinct.labels)
        return positions[codes], int(np.count_nonzero(positions < 0))

    def with_more(self, labels: "pd.Index[Any]") -> Self:
        """Ids of another type join as they are, since a common type might round some."""
        if labels.dtype != self.labels.dtype:
            with suppress(TypeError, ValueError, OverflowError):
                same = labels.astype(self.labels.dtype)
                labels = same if label_texts(same) == label_texts(labels) else labels
        if labels.dtype == self.labels.dtype:
            return type(self)(self.labels.append(labels))
        return type(self)(pd.Index([*self.labels, *labels], dtype=object, tupleize_cols=False))

    def stored(self) -> Any:
        """An array of numbers or times if they are that, and else a list for JSON."""
        plain = self.labels.to_numpy()
        return plain if plain.dtype.kind in "iufMmb" else storable_labels(self.labels)


def warn_of_unknown(fate: str, **counts: int) -> None:
    """`counts` are those of the `users` and the `items` that a model lacks."""
    parts = [
        f"{count:,} {what.removesuffix('s') if count == 1 else what}"
        for what, count in counts.items()
        if count
    ]
    if parts:
        warn(f"The model does not know {' and '.join(parts)}. {fate}", DataWarning)


def _numbered(values: Any, least: Any) -> tuple[Any, Any]:
    """Whole numbers in a narrow range index a table, which is several times sooner than hashing."""
    parts = stretches(len(values))
    wide = np.uint64 if values.dtype == np.uint64 else np.int64
    is_used = np.zeros(int(values.max()) - int(least) + 1, dtype=bool)
    for part in parts:
        is_used[values[part] - wide(least)] = True
    table, codes = np.cumsum(is_used, dtype=np.int32) - 1, np.empty(len(values), np.int32)
    for part in parts:
        codes[part] = table[values[part] - wide(least)]
    return (np.flatnonzero(is_used).astype(wide) + wide(least)).astype(values.dtype), codes
