"""Square matrices, with or without labels."""

from typing import Any

import numpy as np
import pandas as pd

from altmin.core.arrays import FloatArray, IntArray
from altmin.core.errors import InputError, listing
from altmin.io.labels import find_labels, require_distinct
from altmin.io.tables import as_frame, is_wording, numeric_array, numeric_columns
from altmin.io.triangles import is_triangle, right_aligned, with_diagonal


def square_matrix(
    matrix: object, what: str, *, finite: bool = True, mirror: bool = True
) -> tuple[FloatArray, "pd.Index[Any] | None"]:
    """The entries and labels of a matrix. A table's row labels may be one of its columns.

    With `mirror`, a table's one triangle is copied to the other.
    """
    if type(matrix) is np.ndarray and matrix.dtype == float:
        return right_aligned(matrix), None
    frame = as_frame(matrix)
    if frame is None:
        return numeric_array(matrix, what, finite=finite), None
    frame = _with_row_labels(frame)
    if frame.shape[0] != frame.shape[1]:
        hint = " If its first row is data, give --no-header." * (frame.shape[1] == len(frame) + 1)
        raise InputError(
            f"{what} has {len(frame)} rows and {frame.shape[1]} columns, so it is not square.{hint}"
        )
    values = numeric_columns(frame, what[0].lower() + what[1:], frame.index, finite=finite)
    labels = frame.columns
    values = right_aligned(values)
    if _counts_rows(labels) and frame.index.dtype.kind != "i":
        labels = frame.index
    require_distinct(labels, "variable")
    rows = find_labels(labels, frame.index)
    if (rows >= 0).all():
        values = values[rows]
    elif not (_counts_rows(frame.index) or _counts_rows(labels)):
        if (whole := with_diagonal(values, rows, labels, frame.index)) is None:
            raise InputError(f"{what} has the column {listing(labels[rows < 0])}, but no such row.")
        values, labels = whole
    if mirror and is_triangle(values):
        values = np.where(np.isnan(values), values.T, values)
    return values, labels


def _with_row_labels(frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` with any column of row labels as its index, and without columns of remarks."""
    size, kinds, headers = len(frame), enumerate(frame.dtypes.tolist()), frame.columns
    texts = [k for k, dtype in kinds if dtype.kind == "O" and is_wording(frame.iloc[:, k])]
    matches = [int((find_labels(frame.iloc[:, k], headers) >= 0).sum()) for k in texts]
    if any(matches):
        at = texts[int(np.argmax(matches))]
    elif frame.shape[1] > size:
        at = texts[0] if 0 < len(texts) <= frame.shape[1] - size else 0
        if frame.shape[1] > size + 1 and at not in texts:
            return frame
    else:
        return frame
    names = frame.iloc[:, at]
    remarks = [k for k in texts if find_labels([headers[k]], names)[0] < 0]
    dropped = [at, *remarks] if len(headers) > size + 1 else [at]
    frame = frame.iloc[:, np.delete(np.arange(len(headers)), dropped)]
    if frame.shape[1] == size and frame.columns.dtype.kind == "O":
        # The reader takes the labels 1.0 and NA for values, but only below the header.
        numbers = pd.Index(pd.to_numeric(frame.columns.to_numpy(), errors="coerce"))
        if names.dtype.kind in "fi" and numbers.is_unique and names.isin(numbers).all():
            names = pd.Series(frame.columns[numbers.get_indexer(pd.Index(names))])
        names = names.mask(names.isna(), frame.columns.to_numpy()) if names.hasnans else names
    return frame.set_axis(pd.Index(names), axis=0)


def labelled_vector(vector: object, what: str) -> tuple[FloatArray, "pd.Index[Any] | None"] | None:
    """The entries and labels of one row or column of numbers, or None for a matrix."""
    if isinstance(vector, pd.Series):
        vector = vector.to_frame()
    if (frame := as_frame(vector)) is None:
        values = np.squeeze(numeric_array(vector, what))
        return (np.atleast_1d(values), None) if values.ndim < 2 else None
    if frame.shape[1] == 2 and (is_wording(frame.iloc[:, 0]) or len(frame) > 2):
        frame = frame.set_axis(pd.Index(frame.iloc[:, 0]), axis=0).iloc[:, 1:]
    if 1 not in frame.shape:
        return None
    labels = frame.index if len(frame) > 1 else frame.columns
    require_distinct(labels, "variable")
    return numeric_columns(frame, what, frame.index).ravel(), labels


def is_default(index: "pd.Index[Any]") -> bool:
    """Whether `index` is the one that pandas gives a table with no labels."""
    return isinstance(index, pd.RangeIndex) and (index.start, index.step) == (0, 1)


def _counts_rows(index: "pd.Index[Any]") -> bool:
    return index.dtype.kind == "i" and any(
        list(index) == list(range(k, k + len(index))) for k in (0, 1)
    )


def row_order(
    own: "pd.Index[Any] | None", wanted: "pd.Index[Any] | None", what: str
) -> IntArray | None:
    """Where each `wanted` label is among the `own`, or None if the two match by position."""
    if own is None or wanted is None or own.equals(wanted):
        return None
    order = find_labels(wanted, own)
    if is_default(own) or is_default(wanted):
        if len(own) == len(wanted) and (order >= 0).all() and (np.diff(order) < 0).any():
            raise InputError(
                f"{what} and the data have the same row numbers in different orders, so they could "
                "match by number or by position. Put them in one order, or pass plain arrays."
            )
        return order if len(own) > len(wanted) and (order >= 0).all() else None
    if (order < 0).any():
        raise InputError(f"{what} has no row for {listing(wanted[order < 0])}.")
    return order


def in_row_order(
    rows: Any, own: "pd.Index[Any] | None", wanted: "pd.Index[Any] | None", what: str
) -> Any:
    """An array or a table with its rows in the `wanted` order, if both sides have labels."""
    order = row_order(own, wanted, what)
    return rows if order is None else rows.take(order, axis=0)


def reordered(
    matrix: FloatArray, own: "pd.Index[Any] | None", wanted: "pd.Index[Any] | None", what: str
) -> FloatArray:
    """`matrix` with its rows and columns in the `wanted` order, if both sides have labels."""
    order = row_order(own, wanted, what)
    return matrix if order is None else matrix[np.ix_(order, order)]
