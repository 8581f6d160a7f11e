"""Which columns of a table say when, and whether their labels can be trusted."""

import re
from typing import Any

import numpy as np
import pandas as pd

from altmin.core.errors import DataWarning, InputError, listing, warn
from altmin.io.labels import columns_named, label_texts

_TIME_NAMES = (
    *("time", "date", "datetime", "timestamp", "datum", "period", "replicate", "step"),
    *("year", "month", "week", "day", "doy", "hour", "hr", "minute"),
)
_DATE = re.compile(r"(?:(\d{4})|\d\d?)([-/.])\d\d?[-/.]\d")


def time_columns(frame: pd.DataFrame) -> list[Any]:
    """The columns named as times. Failing those, the columns of dates, or one called `t`."""
    named = columns_named(frame, _TIME_NAMES)
    dated = [name for name, dtype in frame.dtypes.items() if dtype.kind == "M"]
    return (
        [name for name in frame.columns if name in named] or dated or columns_named(frame, ("t",))
    )


def require_one_spelling(times: "pd.Index[Any]") -> None:
    """Times kept as text are compared as text, so one day must not be written in two ways."""
    for level in range(times.nlevels):
        labels = times.get_level_values(level)
        if labels.dtype.kind == "O":
            dates = filter(None, map(_DATE.match, label_texts(labels)))
            examples = {(date[1] is None, date[2]): date.string for date in dates}
            if len(examples) > 1:
                raise InputError(
                    f"The times are written in different ways, such as {listing(examples.values())}"
                    ", so equal ones cannot be matched. Write them all as year-month-day."
                )


def check_rows(table: pd.DataFrame) -> None:
    """Refuse a row of totals, which would pass for one more time, and point out repeated dates."""
    times = table.index.get_level_values(0)
    if times.dtype.kind in "OM" and len(times) > 2:
        first, *last = label_texts(times[:1].append(times[-8:]))
        odd = np.array([_lead(label) != _lead(first) for label in last]) & (_lead(first) > 0)
        if odd.any() and (odd := odd & table.iloc[-8:].notna().to_numpy().any(axis=1)).any():
            label = last[int(odd.argmax())]
            raise InputError(
                f"The observations end with a row labelled {label!r}, which is not a time. "
                "Remove totals and notes from the table."
            )
    if times.dtype.kind == "M" and not table.index.is_unique:
        repeated = label_texts(table.index[table.index.duplicated()].unique())
        warn(f"Each row counts as a time, though some repeat: {listing(repeated, 3)}.", DataWarning)


def _lead(label: str) -> int:
    """2 if `label` starts with a digit, 1 if it has one, else 0."""
    return label[:1].isdigit() + any(map(str.isdigit, label))
