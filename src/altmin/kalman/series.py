"""Observations and controls, from what users pass and back."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from altmin.core.arrays import FloatArray
from altmin.core.chunks import is_lazy
from altmin.core.errors import DataWarning, InputError, warn
from altmin.io.calendar import even_times, with_time_index
from altmin.io.labels import column_positions
from altmin.io.matrices import in_row_order
from altmin.io.rowwise import Method
from altmin.io.tables import as_columns, as_frame, as_series, numeric_array, numeric_columns


def by_series(method: Method) -> Method:
    """For `method(self, z, ..., controls=)`, which then stays lazy on a Dask array."""

    @functools.wraps(method)
    def wrapper(self: Any, z: Any, *rest: Any, controls: Any = None, **options: Any) -> Any:
        if not is_lazy(z):
            return method(self, z, *rest, controls=controls, **options)
        from altmin.kalman.spread import LazySeries

        bound = getattr(self, method.__name__)
        return LazySeries(z, controls).arrays(
            lambda one, own: bound(one, *rest, controls=own, **options)
        )

    return cast(Method, wrapper)


def timed_table(z: Any, spared: Iterable[object] = ()) -> pd.DataFrame | None:
    """A table indexed by time, or None for an array."""
    if (series := as_series(z)) is not None:
        z = series.to_frame("value" if series.name is None else series.name)
    return None if (frame := as_frame(z)) is None else with_time_index(frame, spared)


def input_table(table: Any, times: "pd.Index[Any] | None") -> pd.DataFrame | None:
    """`timed_table` for inputs, where a column of times must be dates, or the series' own."""
    frame = timed_table(table, () if (given := as_columns(table)) is None else given.columns)
    if frame is None or times is None:
        return frame
    spared = [
        name for name, own in frame.items() if own.dtype.kind not in "MO" and name != times.name
    ]
    return with_time_index(frame, spared)


def named_columns(frame: pd.DataFrame, names: Sequence[Any], what: str) -> pd.DataFrame:
    return frame.iloc[:, column_positions(names, frame.columns, f"{what} has")]


@dataclass(frozen=True)
class Series:
    """`values` is series × steps × sensors. `ndim` is that of the input."""

    values: FloatArray
    ndim: int
    index: "pd.Index[Any] | None" = None
    columns: "pd.Index[Any] | None" = None

    @classmethod
    def of(cls, z: Any, dz: int, sensors: Sequence[Any] | None = None) -> Self:
        """A table's columns are matched to the `sensors` by name, if the model has names."""
        labels: tuple[Any, ...]
        if (frame := timed_table(z, sensors or ())) is None:
            values, labels = numeric_array(z, "`z`"), ()
        else:
            if sensors is not None and (dz > 1 or frame.shape[1] > 1):
                frame = named_columns(frame, sensors, "`z`")
            values = numeric_columns(frame, "`z`", frame.index)
            labels = frame.index, frame.columns
        if not (1 <= values.ndim <= 3 and values.size and (values.shape[1:] or (1,))[-1] == dz):
            flat = "(steps,), " * (dz == 1)
            raise InputError(
                f"`z` has shape {values.shape}, but must have {flat}(steps, {dz}) or (series, "
                f"steps, {dz})."
            )
        count = len(values) if values.ndim == 3 else 1
        ndim = values.ndim if as_series(z) is None else 1
        return cls(np.array(values, order="C").reshape(count, -1, dz), ndim, *labels)

    @property
    def length(self) -> int:
        return int(self.values.shape[1])

    def warn_if_uneven(self) -> None:
        if isinstance(self.index, pd.DatetimeIndex | pd.PeriodIndex) and self.length > 1:
            grid = even_times(self.index)
            if grid is None or len(grid) > self.length:
                warn(
                    "The dates do not rise evenly, but each row counts as one step. Sort them, and "
                    "add an empty row for each absent step.",
                    DataWarning,
                )

    def extended(self, steps: int) -> Self:
        """With empty steps at the end. Times that cannot be continued give way to step numbers."""
        index = self.index
        if index is not None:
            grid = even_times(index, steps)
            index = (
                pd.RangeIndex(self.length + steps) if grid is None else index.append(grid[-steps:])
            )
        values = np.pad(self.values, ((0, 0), (0, steps), (0, 0)), constant_values=np.nan)
        return replace(self, values=values, index=index)

    def controls(self, given: Any, count: int | None) -> FloatArray:
        """Known inputs, as (1 or series) × steps × `count`. Step 0 is unused, so may be missing."""
        what = "`controls`"
        if (frame := input_table(given, self.index)) is None:
            values = numeric_array(given, what)
        else:
            if len(frame) <= self.length:
                frame = in_row_order(frame, frame.index, self.index, what)
            values = numeric_columns(frame, what, frame.index)
        shape = values.shape
        values = values[:, None] if values.ndim == 1 else values
        values = values[None] if values.ndim == 2 else values
        fits = values.ndim == 3 and values.shape[1:] == (self.length, count or values.shape[2])
        if not fits or len(values) not in (1, len(self.values)):
            raise InputError(
                f"{what} has shape {shape}, but must have ({self.length}, {count or 'any'})."
            )
        if (missing := np.isnan(values[:, 1:]).any(axis=(0, 2))).any():
            raise InputError(f"{what} has a missing value in row {missing.argmax() + 2}.")
        return np.nan_to_num(values)

    def unbatched(self, array: Any) -> Any:
        return array if self.ndim == 3 else array[0]

    def like_states(self, array: FloatArray, names: Sequence[Any] | None) -> Any:
        if self.index is None:
            return self.unbatched(array)
        return pd.DataFrame(array[0], self.index, None if names is None else list(names))

    def like_values(self, array: FloatArray) -> Any:
        """An array like the last steps of `values`, in the form of the input."""
        if self.index is None:
            return array[0, :, 0] if self.ndim == 1 else self.unbatched(array)
        frame = pd.DataFrame(array[0], self.index[-array.shape[1] :], self.columns)
        return frame.iloc[:, 0] if self.ndim == 1 else frame
