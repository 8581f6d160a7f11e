"""One triangle of a symmetric matrix, in the layouts that people type."""

import csv
import io
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from altmin.core.arrays import FloatArray, IntArray
from altmin.io import cells


def padded_triangle(text: str, head: list[str], separator: str) -> list[list[str]] | None:
    """Rows of equal length, if each row of numbers is one cell longer than the last, or shorter."""
    try:
        first = _split(head, separator)
    except csv.Error:  # Under the wrong separator, a row of a wide table is one overlong cell.
        return None
    if _count_steps(first) < max(3, len(first) / 2):
        return None
    rows = _split(io.StringIO(text, newline=""), separator)
    count = _count_steps(rows)
    above, rows = rows[:-count], rows[-count:]
    short, width = sorted((len(rows[0]), len(rows[-1])))
    if count > 3 and len(rows[0]) == width and not _are_numbers(rows[0][1:]):
        above, rows, width = rows[:1], rows[1:], width - 1
    if count < 3 or short > 3 or not _are_numbers(cell for row in rows[:9] for cell in row[1:]):
        return None
    if above and len(above[-1]) >= width - 1:
        width = max(width, len(above[-1]))
        rows.insert(0, [""] * (width - len(above[-1])) + above[-1])
    elif not _are_numbers(rows[0][:1]):
        rows.insert(0, ["", *(row[0] for row in rows)])
    width = max(width, len(rows[0]))
    return [row + [""] * (width - len(row)) for row in rows]


def _split(lines: Iterable[str], separator: str) -> list[list[str]]:
    trimmed = filter(None, (line.strip(" \r\n") for line in lines))
    return list(csv.reader(trimmed, delimiter=separator, skipinitialspace=True))


def _count_steps(rows: list[list[str]]) -> int:
    """How many rows at the end form stairs."""
    steps = np.diff([len(row) for row in rows])[::-1]
    return 1 + int(np.cumprod((steps == steps[:1]) & (np.abs(steps) == 1)).sum())


def _are_numbers(texts: Iterable[str]) -> bool:
    array = pa.array([text.strip() for text in texts], pa.string())
    return bool((cells.is_number(array) | cells.is_gap(array)).all())


def is_triangle(values: FloatArray) -> bool:
    """Whether the gaps of a square matrix are just one side of its diagonal."""
    gaps, upper = np.isnan(values), np.triu(np.ones(values.shape, dtype=bool), 1)
    return len(values) > 2 and bool((gaps == upper).all() or (gaps == upper.T).all())


def right_aligned(values: FloatArray) -> FloatArray:
    """An upper triangle in its place, if it was typed with each row starting at the left."""
    if (
        values.ndim != 2
        or not 2 < len(values) == len(values.T)
        or not np.isnan(values[-1, 1:]).all()
    ):
        return values
    upper = np.triu(np.ones(values.shape, dtype=bool))
    gaps, typed = np.isnan(values), upper[:, ::-1]
    is_aligned = gaps[~typed].all() and (not gaps[typed].any() or (values[:, 0] == 1).all())
    if not is_aligned or np.array_equal(values, values.T, equal_nan=True):
        return values
    aligned = np.full(values.shape, np.nan)
    aligned[upper] = values[typed]
    return aligned


def with_diagonal(
    values: FloatArray, rows: IntArray, columns: "pd.Index[Any]", index: "pd.Index[Any]"
) -> tuple[FloatArray, "pd.Index[Any]"] | None:
    """The whole matrix, for a triangle without the row and column that only its diagonal needs."""
    size = len(values)
    if (rows == np.arange(size) - 1).all() and np.isnan(values[np.triu_indices(size, 1)]).all():
        return np.pad(values, ((1, 0), (0, 1)), constant_values=np.nan), columns.append(index[-1:])
    if (
        rows[-1] < 0
        and (rows[:-1] == np.arange(1, size)).all()
        and np.isnan(values[np.tril_indices(size, -1)]).all()
    ):
        return np.pad(values, ((0, 1), (1, 0)), constant_values=np.nan), index.append(columns[-1:])
    return None
