"""A table of rows × variables, split into its measurements and the columns that label them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from altmin.core.arrays import FloatArray
from altmin.core.errors import InputError
from altmin.io.columns import is_identifier_name
from altmin.io.labels import (
    column_positions,
    find_labels,
    label_texts,
    plain_name,
    require_distinct,
)
from altmin.io.matrices import in_row_order
from altmin.io.tables import as_columns, is_wording, numeric_array, numeric_columns

# The look-behinds spare measurements such as acid, lipid, fluid, solid and steroid.
_KEY_NAMES = re.compile(
    r"unnamed\d*|index|row(names?|no|number)?|seqn|respondent|participant|subject"
    r"|.*(?<!ac)(?<!lip)(?<!u)(?<!sol)(?<!o)id"
)
_COUNTER_NAMES = re.compile(
    r"obs|no|number|seq|case|date|time(stamp)?|year|month|day|period|yyyy.*"
)


@dataclass(frozen=True)
class Measurements:
    """`values` is rows × variables. A table gives `frame`, and the variables' `positions` in it."""

    values: FloatArray
    frame: pd.DataFrame | None = None
    positions: Sequence[int] = ()

    @classmethod
    def of(
        cls,
        table: Any,
        columns: Sequence[Any] | None = None,
        what: str = "the data",
        apart: Sequence[Any] = (),
    ) -> Self:
        """Take these `columns`, or all but text, dates, booleans, identifiers and row numbers.

        Columns that have another role are set `apart`, each by its name or as a series.
        """
        columns = [columns] if isinstance(columns, str | int) else columns
        if columns is not None and not len(columns):
            raise InputError("`columns` is empty.")
        frame = as_columns(table)
        if frame is None:
            values = numeric_array(table, what.capitalize())
            if values.ndim not in (1, 2) or not values.size:
                raise InputError(f"The shape of {what} is {values.shape}, not rows × variables.")
            values = values.reshape(len(values), -1)
            if columns is None:
                return cls(values)
            positions = column_positions(columns, range(values.shape[1]))
            return cls(values[:, positions], None, positions)
        if columns is None:
            taken = column_positions([one for one in apart if isinstance(one, str)], frame.columns)
            names = [one.name for one in apart if isinstance(one, pd.Series) and one.name]
            taken += find_labels(names, frame.columns).tolist()
            positions = [
                k for k in range(frame.shape[1]) if k not in taken and not _is_label(frame, k)
            ]
        else:
            positions = column_positions(columns, frame.columns)
        if not (positions and len(frame)):
            raise InputError(f"There are no measurements in {what}: no rows, or no numeric column.")
        chosen = frame.iloc[:, positions]
        require_distinct(chosen.columns, "variable")
        values = numeric_columns(chosen, what, frame.index)
        _refuse_totals(frame, values)
        return cls(values, frame, positions)

    def per_row(self, option: Any, what: str) -> Any:
        """An array with a value for each row, from one of the table's columns if it names one."""
        if isinstance(option, np.ma.MaskedArray):
            option = pd.Series(option.ravel()).to_numpy().reshape(option.shape)
        if isinstance(option, pd.DataFrame) and option.shape[1] == 1:
            option = option.iloc[:, 0]
        if isinstance(option, str):
            if self.frame is None:
                raise InputError(
                    f"{what} is the name {option!r}, but the data have no column names."
                )
            option = self.frame.iloc[:, column_positions([option], self.frame.columns)[0]]
        elif isinstance(option, pd.Series) and self.frame is not None:
            option = in_row_order(option, option.index, self.frame.index, what)
        values = np.asarray(option, dtype=object if isinstance(option, list | tuple) else None)
        if values.shape not in ((len(self.values),), (len(self.values), 1)):
            raise InputError(
                f"{what} has shape {values.shape}, but there are {len(self.values):,} rows."
            )
        return values.ravel()

    def filled(self, values: FloatArray, deviations: FloatArray | None, like: Any) -> Any:
        """The table that was given, `like`, with these `values`; and any `deviations` beside it."""
        if self.frame is None:
            whole = np.array(numeric_array(like, "The data"), ndmin=1)
            if self.positions:
                whole.reshape(len(whole), -1)[:, self.positions] = values
                return whole if deviations is None else (whole, deviations)
            values = values.reshape(whole.shape)
            return values if deviations is None else (values, deviations.reshape(whole.shape))
        table = (like if isinstance(like, pd.DataFrame) else self.frame).copy()
        for j in np.flatnonzero(np.isnan(self.values).any(axis=0)).tolist():
            table.isetitem(self.positions[j], values[:, j])
        if deviations is None:
            return table
        return table, pd.DataFrame(deviations, table.index, self.columns)

    @property
    def columns(self) -> "pd.Index[Any] | None":
        if self.frame is None:
            return pd.Index(self.positions) if self.positions else None
        return self.frame.columns[list(self.positions)]

    @property
    def names(self) -> list[str]:
        return label_texts(range(self.values.shape[1]) if self.columns is None else self.columns)

    @property
    def carried(self) -> list[str]:
        """The names of the other columns."""
        if self.frame is None:
            return []
        names = label_texts(self.frame.columns)
        return np.delete(np.array(names, dtype=object), list(self.positions)).tolist()  # type: ignore[no-any-return]


def _refuse_totals(frame: pd.DataFrame, values: FloatArray) -> None:
    """A last row of totals would pass for a far outlier."""
    cells = [frame.index[-1], *frame.iloc[-1]]
    if any(isinstance(cell, str) and re.match(r"(?i)(grand )?total|sum", cell) for cell in cells):
        is_sum = np.isclose(values[-1], np.nansum(values[:-1], axis=0), rtol=1e-3, atol=0)
        if len(values) > 2 and (is_sum & (values[-1] != 0)).any():
            raise InputError("The last row holds the totals of the others. Remove it.")


def _is_label(frame: pd.DataFrame, position: int) -> bool:
    column, name = frame.iloc[:, position], frame.columns[position]
    is_text = column.dtype.kind == "O"
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind in "Mmb":
        return True
    if is_text and (
        is_wording(column, numbers=0.1)
        or column.astype("string").str.fullmatch(r"0\d+|\d{16,}").any()
    ):
        return True
    if isinstance(name, str) and (
        is_identifier_name(name)
        or not name.strip()
        or re.search(r"[ _.](?i:id)$|[a-z]I[Dd]$", name)
    ):
        return True
    if is_text or frame.shape[1] == 1 or not (column.iloc[:9] % 1 == 0).all():
        return False
    plain, steps = plain_name(str(name)), np.diff(column.to_numpy(dtype=float, na_value=np.nan))
    if _KEY_NAMES.fullmatch(plain):
        return bool(column.is_unique and (column % 1 == 0).all())
    if _COUNTER_NAMES.fullmatch(plain):
        return bool((steps > 0).all() or (steps < 0).all())
    return len(steps) > 8 and bool((steps == 1).all() or (steps == -1).all())
