"""From the tables and arrays that users pass, to plain float arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from altmin.core.arrays import FloatArray
from altmin.core.chunks import is_lazy
from altmin.core.errors import InputError
from altmin.io import cells
from altmin.io.labels import label_text


def as_frame(table: object) -> pd.DataFrame | None:
    """A pandas, Polars or Arrow table as pandas, or None for anything else.

    A pandas series is one row, labelled by its index.
    """
    if isinstance(table, pd.DataFrame):
        return _with_plain_types(table)
    if isinstance(table, pd.Series):
        if table.index.nlevels > 1:
            return table.rename("value").reset_index()
        row = table.to_frame().T
        return row if isinstance(table.name, pd.Timestamp) else row.reset_index(drop=True)
    if isinstance(table, dict):
        try:
            is_tall = any(isinstance(column, dict) or np.ndim(column) for column in table.values())
            return pd.DataFrame(table, index=None if is_tall else [0])
        except ValueError as error:
            raise InputError(f"The dict is not a table of columns: {error}.") from error
    if isinstance(table, np.ndarray) and table.dtype.names:
        return pd.DataFrame(table)
    if isinstance(table, np.ndarray | list | tuple):
        return None
    if is_lazy(table) and not hasattr(table, "chunks"):
        from altmin.io.lazy_table import LazyTable

        return pd.DataFrame(LazyTable(table).gathered("Reading a Dask table whole", 2))
    import narwhals

    frame: Any = narwhals.from_native(table, pass_through=True)
    frame = frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame
    return frame.to_pandas() if isinstance(frame, narwhals.DataFrame) else None


def as_series(column: object) -> "pd.Series[Any] | None":
    """A pandas series, a Polars one or a column of an Arrow table as pandas, or else None."""
    if isinstance(column, pd.Series):
        return column
    if column is None or isinstance(column, np.ndarray | list | tuple | str | int | float):
        return None
    import narwhals

    series: Any = narwhals.from_native(column, pass_through=True, series_only=True)
    if not isinstance(series, narwhals.Series):
        return None
    return series.to_pandas().rename(series.name or None)


def as_columns(table: object) -> pd.DataFrame | None:
    """`as_frame`, but a series is one column."""
    return as_frame(table if (series := as_series(table)) is None else series.to_frame())


def _with_plain_types(frame: pd.DataFrame) -> pd.DataFrame:
    """Arrow-backed columns and fixed-width bytes lack much of what pandas' own types can do."""

    def converted(own: Any) -> Any:
        array = pa.array(own)
        # Floats would round long ids.
        types = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
        mapper = types.get if array.null_count else None
        return array.to_pandas(date_as_object=False, types_mapper=mapper).array

    kinds = frame.dtypes.tolist()
    if places := [k for k, dtype in enumerate(kinds) if isinstance(dtype, pd.ArrowDtype)]:
        frame = frame.copy(deep=False)
        for k in places:
            frame.isetitem(k, converted(frame.iloc[:, k]))
    if fixed_width := [k for k, dtype in enumerate(kinds) if dtype.kind == "S"]:
        frame = frame.astype(dict.fromkeys(frame.columns[fixed_width], object))
    if isinstance(frame.index.dtype, pd.ArrowDtype):
        frame = frame.set_axis(pd.Index(converted(frame.index), name=frame.index.name), axis=0)
    return frame


def numeric_array(values: Any, what: str, *, finite: bool = True) -> FloatArray:
    """`values` as floats, which may share its memory. Masked entries are gaps."""
    if isinstance(values, str) or hasattr(values, "__fspath__"):
        raise InputError(f"{what} is a path. Read it first, with `altmin.read_table`.")
    try:
        values = np.asanyarray(values)
        if np.iscomplexobj(values):
            raise TypeError("it holds complex numbers")
        if values.dtype == object:
            values = np.where(pd.isna(values), np.nan, values)
        array = np.asarray(np.ma.filled(np.asanyarray(values, dtype=float), np.nan))
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be a table or an array of numbers: {error}.") from error
    if finite and np.isinf(array).any():
        position = tuple(np.argwhere(np.isinf(array))[0].tolist())
        raise InputError(f"{what} has an infinite value at {position}. Use NaN for a gap.")
    return array


def with_columns(frame: pd.DataFrame, added: Mapping[str, Any]) -> pd.DataFrame:
    """A copy with more columns. A name that is taken gets an underscore."""
    whole = frame.copy()
    for name, column in added.items():
        while name in whole.columns:
            name += "_"
        whole[name] = column
    return whole


def is_wording(column: "pd.Series[Any]", numbers: float = 0.5) -> bool:
    """Whether `column` is text, with less than this share of `numbers` in it."""
    if column.dtype.kind != "O":
        return False
    texts = _texts(column)
    return bool(cells.is_number(texts).sum() < numbers * (~cells.is_gap(texts)).sum())


def _texts(column: "pd.Series[Any]") -> pa.Array:
    with cells.as_utf8(column.name):
        texts = pa.array(column.astype("string").fillna("").tolist(), pa.string())
    return pc.utf8_trim_whitespace(texts)


def numeric_columns(
    frame: pd.DataFrame,
    what: str,
    row_labels: "pd.Index[Any] | None" = None,
    *,
    finite: bool = True,
) -> FloatArray:
    """Every column of `frame` as floats. A cell that is not a finite number or a gap is refused."""

    def refuse(row: int, column: int, fault: str) -> InputError:
        place = f"Row {row + 1}"
        if row_labels is not None and not isinstance(row_labels, pd.RangeIndex):
            place += f" ({label_text(row_labels[row])})".removesuffix(" ()")
        name = label_text(frame.columns[column])
        return InputError(f"{place}, column {name!r} of {what} {fault}.")

    numeric = np.array([dtype.kind in "fiub" for dtype in frame.dtypes.tolist()], dtype=bool)
    if numeric.all():
        values = frame.to_numpy(dtype=float, na_value=np.nan)
    else:
        values = np.empty(frame.shape)
        values[:, numeric] = frame.iloc[:, numeric].to_numpy(dtype=float, na_value=np.nan)
    for column in np.flatnonzero(~numeric).tolist():
        trimmed = _texts(frame.iloc[:, column])
        for word, digit in (("true", "1"), ("false", "0")):
            trimmed = pc.replace_substring_regex(trimmed, f"(?i)^{word}$", digit)
        gaps = cells.is_gap(trimmed)
        bad = ~gaps & ~cells.is_number(trimmed)
        if not bad.any():
            decimal = cells.decimal_mark(trimmed, point_is_usual=True)
            values[:, column] = cells.parse_numbers(trimmed, decimal)
            bad = ~gaps & np.isnan(values[:, column])
        if bad.any():
            text = trimmed[bad.argmax()].as_py()
            hint = "If it marks a gap, say so with --missing (`missing=` in `read_table`)"
            raise refuse(int(bad.argmax()), column, f"is {text!r}, not a number. {hint}")
    if finite and np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0].tolist()
        raise refuse(row, column, "is infinite")
    return values


def in_native_order(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """pandas can neither hash nor index big-endian numbers, such as FITS and netCDF files hold."""
    if isinstance(column.dtype, np.dtype) and not column.dtype.isnative:
        return column.astype(column.dtype.newbyteorder())
    return column
