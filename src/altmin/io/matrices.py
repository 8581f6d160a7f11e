"""Square matrices, with or without labels."""

from typing import Any

import numpy as np
import pandas as pd

from altmin.core.arrays import FloatArray, IntArray
from altmin.core.errors import InputError, listing
from altmin.io.labels import find_labels, require_distinct
from altmin.io.tables import as_frame, is_wording, numeric_array, numeric_columns
from altmin.io.triangles import right_aligned, with_diagonal


def square_matrix(matrix: object, what: str) -> tuple[FloatArray, "pd.Index[Any] | None"]:
    """The entries and labels of a matrix. A table's row labels may be one of its columns."""
    if type(matrix) is np.ndarray and matrix.dtype == float:
        return right_aligned(matrix), None
    frame = as_frame(matrix)
    if frame is None:
        return numeric_array(matrix, what), None
    kinds = enumerate(frame.dtypes.tolist())
    is_text = np.array([d.kind == "O" and is_wording(frame.iloc[:, k]) for k, d in kinds], bool)
    if frame.shape[1] - is_text[1:].sum() == len(frame) + 1:
        is_text[0] = True
    if is_text.any():
        # Of several columns of text, the others are remarks.
        texts = [column for _, column in frame.iloc[:, is_text].items()]
        names = max(texts, key=lambda column: (find_labels(column, frame.columns) >= 0).sum())
        frame = frame.set_axis(pd.Index(names), axis=0).iloc[:, ~is_text]
    if frame.shape[0] != frame.shape[1]:
        hint = " If its first row is data, give --no-header." * (frame.shape[1] == len(frame) + 1)
        raise InputError(
            f"{what} has {len(frame)} rows and {frame.shape[1]} columns, so it is not square.{hint}"
        )
    values, labels = numeric_columns(frame, what[0].lower() + what[1:], frame.index), frame.columns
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
    # People type one triangle.
    gaps, upper = np.isnan(values), np.triu(np.ones(values.shape, dtype=bool), 1)
    if len(values) > 2 and ((gaps == upper).all() or (gaps == upper.T).all()):
        values = np.where(gaps, values.T, values)
    return values, labels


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


def reordered(
    matrix: FloatArray, own: "pd.Index[Any] | None", wanted: "pd.Index[Any] | None", what: str
) -> FloatArray:
    """`matrix` with its rows and columns in the `wanted` order, if both sides have labels."""
    order = row_order(own, wanted, what)
    return matrix if order is None else matrix[np.ix_(order, order)]
