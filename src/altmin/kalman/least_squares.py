"""Recursive least squares, by plane rotations of a QR factor."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from altmin.core.arrays import FloatArray
from altmin.core.errors import InputError, listing, require_count
from altmin.core.jit import lean_kernel
from altmin.core.summary import Contents, Summarised, aligned
from altmin.io.labels import label_texts
from altmin.io.matrices import in_row_order
from altmin.io.tables import as_columns, numeric_array, numeric_columns


@lean_kernel
def _take_rows(
    factor: FloatArray, design: FloatArray, response: FloatArray, decay: float, path: FloatArray
) -> None:
    """`factor` is [R, Qᵀy] over two rows of space. Undetermined coefficients are NaN."""
    size, row, sizes = design.shape[1], factor[-2], factor[-1]
    for t in range(len(design)):
        total = row[size] = response[t]
        for j in range(size):
            row[j], sizes[j] = design[t, j], abs(design[t, j])
            total += row[j]
        for i in range(size):
            for j in range(i, size + 1):
                factor[i, j] *= decay
            # What cancellation leaves of a column that the earlier ones explain is rounding.
            if math.isnan(total) or abs(row[i]) <= (0 if factor[i, i] else 1e-12 * sizes[i]):
                continue
            length = math.hypot(factor[i, i], row[i])
            cos, sin = factor[i, i] / length, row[i] / length
            for j in range(i, size + 1):
                sizes[j] = abs(cos) * sizes[j] + abs(sin * factor[i, j])
                factor[i, j], row[j] = (
                    cos * factor[i, j] + sin * row[j],
                    cos * row[j] - sin * factor[i, j],
                )
        for i in range(size - 1, -1, -1):
            total = factor[i, size]
            for j in range(i + 1, size):
                total -= factor[i, j] * path[t, j] if factor[i, j] else 0.0
            # Forgetting can wear away all that told a column from the earlier ones.
            least = 1e-290
            for j in range(i if decay < 1 else 0):
                least = max(least, 1e-10 * abs(factor[j, i]))
            path[t, i] = total / factor[i, i] if factor[i, i] > least else math.nan


class RecursiveLeastSquares:
    """The coefficients that minimise Σ forgettingᵃᵍᵉ (y − xᵀb)², updated as rows arrive."""

    def __init__(self, n_coefficients: int, *, forgetting: float = 1.0) -> None:
        require_count("`n_coefficients`", n_coefficients, least=1)
        if not 0 < forgetting <= 1:
            raise InputError(f"`forgetting` is {forgetting!r}, but must be above 0 and at most 1.")
        self._decay = math.sqrt(forgetting)
        self._factor = np.zeros((n_coefficients + 2, n_coefficients + 1))
        #: NaN where the rows so far do not determine them.
        self.coefficients: FloatArray = np.full(n_coefficients, np.nan)

    def update(self, design: Any, response: Any) -> FloatArray:
        """Take one row or several, and return the coefficients after each. A gap skips its row."""
        rows, values = numeric_array(design, "`design`"), numeric_array(response, "`response`")
        size = len(self.coefficients)
        is_one = values.ndim == 0
        fits = rows.shape == (*values.shape, size) or (size == 1 and rows.shape == values.shape)
        if values.ndim > 1 or not fits:
            raise InputError(
                f"`design` has shape {rows.shape} and `response` {values.shape}, but they must "
                f"have (rows, {size}) and (rows,)."
            )
        path = np.empty((values.size, size))
        rows = np.array(rows, order="C").reshape(path.shape)
        _take_rows(self._factor, rows, values.flatten(), self._decay, path)
        self.coefficients = path[-1].copy() if len(path) else self.coefficients
        return path[0] if is_one else path

    def _dependent(self) -> Any:
        return self._factor.diagonal()[: len(self.coefficients)] == 0


@dataclass(frozen=True, eq=False, repr=False)
class Regression(Summarised):
    """A regression's last `coefficients`, and their `path` row by row: NaN until determined."""

    coefficients: Any
    path: Any

    def _contents(self) -> Contents:
        own = pd.Series(self.coefficients)
        cells = [
            [name, f"{value:.9g}"] for name, value in zip(label_texts(own.index), own, strict=True)
        ]
        return (
            f"Recursive least squares on {len(self.path):,} rows",
            {"coefficients": aligned(cells)},
        )

    def __repr__(self) -> str:
        return (
            f"<kalman.Regression: {len(self.coefficients)} coefficients, {len(self.path):,} rows>"
        )


def recursive_least_squares(design: Any, response: Any, *, forgetting: float = 1.0) -> Regression:
    """Regress `response` on the columns of `design`, row by row. No intercept is added."""
    frame = as_columns(design)
    rows = (
        numeric_array(design, "`design`")
        if frame is None
        else numeric_columns(frame, "`design`", frame.index)
    )
    if frame is not None and isinstance(response, pd.Series):
        response = in_row_order(response, response.index, frame.index, "`response`")
    values = numeric_array(response, "`response`")
    solver = RecursiveLeastSquares(rows.shape[1] if rows.ndim > 1 else 1, forgetting=forgetting)
    path = solver.update(rows, values[:, 0] if values.shape[1:] == (1,) else np.atleast_1d(values))
    if (dependent := solver._dependent()).any():
        names = np.array(label_texts(range(len(dependent)) if frame is None else frame.columns))
        raise InputError(
            f"The column {listing(names[dependent])} follows from earlier ones in the complete "
            "rows, so the coefficients are not determined."
        )
    if frame is None:
        return Regression(solver.coefficients, path)
    return Regression(
        pd.Series(solver.coefficients, frame.columns),
        pd.DataFrame(path, frame.index, frame.columns),
    )
