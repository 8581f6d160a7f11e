"""A user's unknowns as one vector, and back.

They are numbers, arrays or pandas objects, in any nest of dicts, tuples and lists.
"""

from collections.abc import Callable, Iterator, Mapping
from numbers import Number
from typing import Any

import numpy as np

from altmin.core.arrays import EPSILON, FloatArray
from altmin.core.errors import InputError, listing


class MismatchError(Exception):
    """A value is not shaped like the start. The text completes "It returned …"."""


class Leaf:
    """One array or number. An array of whole numbers stays whole until an update says otherwise."""

    def __init__(self, value: Any, name: str, first: int, whole: bool) -> None:
        array = _array(value)
        if array.dtype.kind not in "fiubc" or not np.isfinite(array).all():
            raise InputError(f"{name} must hold finite numbers, but is {value!r:.60}.")
        self.name, self.shape = name, array.shape
        is_kept = array.dtype.kind in "fc" or (
            whole and array.ndim and isinstance(value, np.ndarray)
        )
        self.dtype: Any = array.dtype if is_kept else np.dtype(float)
        self.span = slice(first, first + array.size * (1 + (array.dtype.kind == "c")))
        self._labelled = value if hasattr(value, "iloc") else None
        self._is_plain = self.dtype == float and self._labelled is None

    @property
    def is_discrete(self) -> bool:
        return self.dtype.kind in "iub"

    def checked(self, value: Any) -> Any:
        """`value` in the form of the start."""
        if self._is_plain and (
            isinstance(value, float)
            if not self.shape
            else type(value) is np.ndarray and value.shape == self.shape and value.dtype == float
        ):
            return value
        if self._labelled is not None and type(value) is type(self._labelled):
            for own, wanted in zip(value.axes, self._labelled.axes, strict=True):
                if len(strangers := own.difference(wanted, sort=False)):
                    raise MismatchError(f"the labels {listing(strangers)}, which {self.name} lacks")
            value = value.reindex_like(self._labelled) if value.shape == self.shape else value
        array = _array(value)
        if array.dtype.kind not in "fiub" + "c" * (self.dtype.kind == "c"):
            hint = ", though its start is real" * (array.dtype.kind == "c")
            raise MismatchError(f"{value!r:.60} in place of numbers{hint}")
        if array.shape != self.shape:
            raise MismatchError(f"shape {array.shape}, but {self.name} has shape {self.shape}")
        if self.is_discrete and not np.can_cast(array.dtype, self.dtype):
            self.dtype = np.result_type(array.dtype, self.dtype)
            self._is_plain = self.dtype == float
        return self._formed(array)

    def _formed(self, array: Any) -> Any:
        array = array.astype(self.dtype, copy=False)
        if self._labelled is not None:
            return type(self._labelled)(array, *self._labelled.axes)
        return array if self.shape else array[()]

    def numbers(self, value: Any) -> Any:
        return np.asarray(value, complex).ravel().view(float) if self.dtype.kind == "c" else value

    def read(self, vector: FloatArray) -> Any:
        if self._is_plain:
            return vector[self.span].reshape(self.shape) if self.shape else vector[self.span.start]
        part: Any = vector[self.span]
        return self._formed(
            (part.view(complex) if self.dtype.kind == "c" else part).reshape(self.shape)
        )


class Layout:
    """With `is_flat`, each entry of a dict is one leaf. Without `whole`, all are inexact."""

    def __init__(
        self, start: Any, name: str = "the start", *, is_flat: bool = False, whole: bool = True
    ) -> None:
        self._is_flat, self._whole = is_flat, whole
        self.leaves: list[Leaf] = []
        self.tree = self._described(start, name)
        self.size = self.leaves[-1].span.stop if self.leaves else 0
        if not self.size:
            raise InputError(f"There are no numbers in {name}.")
        self._has_complex = any(leaf.dtype.kind == "c" for leaf in self.leaves)
        inexact = (np.finfo(leaf.dtype).eps for leaf in self.leaves if not leaf.is_discrete)
        self.epsilon = max(EPSILON, float(max(inexact, default=0)))

    def _described(self, value: Any, name: str, is_inner: bool = False) -> Any:
        if not _is_nest(value) or (is_inner and self._is_flat):
            first = self.leaves[-1].span.stop if self.leaves else 0
            self.leaves.append(Leaf(value, name, first, self._whole))
            return self.leaves[-1]
        if isinstance(value, Mapping):
            return {key: self._described(own, f"`{key}`", True) for key, own in value.items()}
        return _like(
            value, [self._described(own, f"part {k} of {name}") for k, own in enumerate(value)]
        )

    def joined(self, values: list[Any]) -> FloatArray:
        """The vector of a checked value for each leaf."""
        if self._has_complex:
            values = [leaf.numbers(own) for leaf, own in zip(self.leaves, values, strict=True)]
        return np.concatenate(values, axis=None, dtype=float)

    def flatten(self, value: Any) -> FloatArray:
        return self.joined([leaf.checked(own) for leaf, own in paired(self.tree, value)])

    def rebuild(self, vector: FloatArray) -> Any:
        """On a copy, which a user's function is free to overwrite."""
        own = vector.copy()
        return mapped(self.tree, lambda leaf: leaf.read(own))


def _array(value: Any) -> Any:
    try:
        return np.asarray(value)
    except ValueError:  # It is ragged.
        return np.empty(0, object)


def _is_nest(value: Any) -> bool:
    if isinstance(value, list):
        return not all(
            isinstance(own, Number) or (isinstance(own, list) and not _is_nest(own))
            for own in value
        )
    return isinstance(value, Mapping | tuple)


def _like(nest: Any, parts: list[Any]) -> Any:
    return nest._make(parts) if hasattr(nest, "_make") else type(nest)(parts)


def mapped(tree: Any, function: Callable[[Leaf], Any]) -> Any:
    if type(tree) is Leaf:
        return function(tree)
    if type(tree) is dict:
        return {key: mapped(own, function) for key, own in tree.items()}
    return _like(tree, [mapped(own, function) for own in tree])


def paired(tree: Any, value: Any) -> Iterator[tuple[Leaf, Any]]:
    if type(tree) is Leaf:
        yield tree, value
    elif type(tree) is dict:
        if not (isinstance(value, Mapping) and value.keys() == tree.keys()):
            raise MismatchError(f"{value!r:.60} in place of a dict of {listing(tree)}")
        for key, own in tree.items():
            yield from paired(own, value[key])
    else:
        if isinstance(value, Mapping) or not hasattr(value, "__len__") or len(value) != len(tree):
            raise MismatchError(f"{value!r:.60} in place of {len(tree)} parts")
        for own, part in zip(tree, value, strict=True):
            yield from paired(own, part)
