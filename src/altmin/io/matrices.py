"""Square matrices, with or without labels."""

from typing import Any

import numpy as np
import pandas as pd

from altmin.core.arrays import FloatArray
from altmin.core.errors import InputError, listing
from altmin.io.labels import find_labels, require_distinct
from altmin.io.tables import as_frame, numeric_array, numeric_columns


def square_matrix(matrix: object, what: str) -> tuple[FloatArray, "pd.Index[Any] | None"]:
    """The entries and labels of a matrix. A table's row labels may be its first column."""
    if type(matrix) is np.ndarray and matrix.dtype == float:
        return matrix, None
    frame = as_frame(matrix)
    if frame is None:
        return numeric_array(matrix, what), None
    if frame.shape[1] == len(frame) + 1:
        frame = frame.set_axis(pd.Index(frame.iloc[:, 0]), axis=0).iloc[:, 1:]
    values, labels = numeric_columns(frame, what, frame.index), frame.columns
    require_distinct(labels, "variable")
    if isinstance(labels, pd.RangeIndex) and not isinstance(frame.index, pd.RangeIndex):
        labels = frame.index
    elif frame.shape[0] == frame.shape[1] and not isinstance(frame.index, pd.RangeIndex):
        if ((rows := find_labels(labels, frame.index)) < 0).any():
            raise InputError(f"{what} has the column {listing(labels[rows < 0])}, but no such row.")
        values = values[rows]
    return values, labels


def reordered(
    matrix: FloatArray, own: "pd.Index[Any] | None", wanted: "pd.Index[Any] | None", what: str
) -> FloatArray:
    """`matrix` with its rows and columns in the `wanted` order, if both sides have labels."""
    if own is None or wanted is None or own.equals(wanted) or matrix.shape != (len(own),) * 2:
        return matrix
    # A table that only counts its rows takes the order of the other side.
    if isinstance(own, pd.RangeIndex) or isinstance(wanted, pd.RangeIndex):
        return matrix
    if ((order := find_labels(wanted, own)) < 0).any():
        raise InputError(f"{what} has no row for {listing(wanted[order < 0])}.")
    return matrix[np.ix_(order, order)]
