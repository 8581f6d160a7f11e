"""The step of a series' dates or numbers: finding it, filling absent steps, and going on."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from altmin.core.errors import DataWarning, InputError, listing, warn
from altmin.io.labels import columns_named, label_text, label_texts, plain_name
from altmin.io.times import check_rows, time_columns

#: A grid may have up to this many steps for each time that is given.
_SPARSEST = 20
_SPELLINGS = (
    (r"\d{4}-\d\d-\d\d.*", "ISO8601", ""),
    (r"(1[89]|20)\d{6}", "%Y%m%d", ""),
    (r"(1[89]|20)\d{4}", "%Y%m", "M"),
    (r"\d{4}-\d\d?", "%Y-%m", "M"),
    (r"\d{4}/\d\d?", "%Y/%m", "M"),
    (r"\d\d/\d{4}", "%m/%Y", "M"),
    (r"[A-Za-z]{3,9}[ -]\d{4}", "mixed", "M"),
    (r"\d{4}-?Q[1-4]", "", "Q"),
)


def with_time_index(frame: pd.DataFrame, spared: Iterable[object] = ()) -> pd.DataFrame:
    """`frame` indexed by its times, which may be in a column, or in a year and a month or quarter.

    The `spared` columns are values, whatever their names.
    """
    index, kept = _as_times(frame.index), set(label_texts(spared))
    unnamed = [name for name in frame.columns[:1] if name in ("", "Unnamed: 0")]
    names = [name for name in time_columns(frame) or unnamed if label_text(name) not in kept]
    if holds_dates(index) or len(names) in (0, frame.shape[1]):
        return frame if index is frame.index else frame.set_axis(index, axis=0)
    if [plain_name(str(name)) for name in names] == ["year"]:
        names += columns_named(frame, ("quarter",))
    parts = {plain_name(str(name)): frame[name] for name in names}
    if "quarter" in parts:
        parts["month"] = 3 * pd.to_numeric(parts.pop("quarter"), errors="coerce") - 2
    if {"year", "month"} <= set(parts) <= {"year", "month", "day", "hour", "minute"}:
        try:
            times = pd.to_datetime(pd.DataFrame({"day": 1} | parts))
        except ValueError as error:
            raise InputError(f"The columns {listing(names)} do not make dates: {error}") from error
        return frame.drop(columns=names).set_axis(pd.Index(times, name="date"), axis=0)
    # Beside a column of dates, one such as `hour` or `month` is a value.
    names = [name for name in names if frame[name].dtype.kind == "M"] or names
    if len(names) > 1:
        raise InputError(f"The columns {listing(names)} all look like times. Join them into one.")
    frame = frame.set_index(names[0])
    return frame.set_axis(_as_times(frame.index), axis=0)


def holds_dates(index: "pd.Index[Any]") -> bool:
    return isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex)


def _as_times(labels: "pd.Index[Any]") -> "pd.Index[Any]":
    """Labels such as 20240301, 2024-03, Mar 2024 or 2024Q1 as times. Others stay as they are."""
    if holds_dates(labels) or not len(labels) or len(first := label_text(labels[0])) < 6:
        return labels
    for pattern, form, step in _SPELLINGS:
        if re.fullmatch(pattern, first):
            with suppress(ValueError):
                if step == "Q":
                    return pd.PeriodIndex(label_texts(labels), freq=step, name=labels.name)
                times = pd.to_datetime(label_texts(labels), format=form).rename(labels.name)
                return times.to_period(step) if step else times
    return labels


def even_times(times: "pd.Index[Any]", extra: int = 0) -> "pd.Index[Any] | None":
    """The evenly spaced times that hold the rising `times`, and `extra` more, if there are any."""
    if len(times) < 2 or not (times.is_monotonic_increasing and times.is_unique):
        return None
    grid: Any = None
    if isinstance(times, pd.PeriodIndex):
        grid = pd.period_range(times[0], times[-1] + extra, name=times.name)
    elif isinstance(times, pd.DatetimeIndex):
        for step in _likely_steps(times):
            count = len(pd.date_range(times[0], times[-1], freq=step))
            grid = pd.date_range(
                times[0], periods=count + extra, freq=step, name=times.name, unit=times.unit
            )
            if times.isin(grid).all():
                return grid  # type: ignore[no-any-return]
        return None
    elif isinstance(times, pd.TimedeltaIndex):
        ticks = even_times(pd.Index(times.to_numpy().view(np.int64)), extra)
        if ticks is not None:
            grid = pd.Index(ticks.to_numpy().view(str(times.dtype)), name=times.name)
    elif times.dtype.kind in "iuf":
        numbers = times.to_numpy()
        step = np.diff(numbers).min()
        places = np.cumsum(np.rint(np.diff(numbers, prepend=numbers[0]) / step)).astype(int)
        step = (numbers[-1] - numbers[0]) / places[-1]
        is_even = np.abs(numbers[0] + step * places - numbers).max() < 0.1 * step
        if is_even and places[-1] < _SPARSEST * len(times):
            values = numbers[0] + step * np.arange(places[-1] + 1 + extra)
            values[places] = numbers
            grid = pd.Index(
                values if times.dtype.kind == "f" else np.rint(values).astype(int), name=times.name
            )
    return grid  # type: ignore[no-any-return]


def _likely_steps(times: pd.DatetimeIndex) -> list[Any]:
    local = times.tz_localize(None)
    least = pd.Timedelta(np.diff(times.values).min())
    days = pd.Timedelta(np.diff(local.values).min()).days
    steps: list[Any] = [times.freq] if times.freq else []
    if days >= 26:
        months = int(np.diff(local.year * 12 + local.month).min()) or 1
        kinds = ("MS", "ME", "BMS", "BME")
        steps += [*(f"{months}{kind}" for kind in kinds), pd.DateOffset(months=months)]
    if days == 1 and local.day_of_week.max() < 5 and local[-1] - local[0] > pd.Timedelta(days=6):
        steps.append("B")
    if (times[-1] - times[0]) / least < _SPARSEST * len(times):
        steps += [f"{days}D"] * (days > 0) + [least]
    return steps


def with_every_step(frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` in order of time, with an empty row for each step that it leaves out."""
    times = frame.index
    if times.dtype.kind == "O" and not isinstance(times, pd.PeriodIndex):
        check_rows(frame)
        dated = pd.Series(label_texts(times)).str.fullmatch(r"\d\d?[-/.]\d\d?[-/.]\d{2,4}.*")
        if dated.any():
            raise InputError(
                f"The dates, such as {times[0]!r}, can be read in two ways, or not all in one. "
                "Write them as year-month-day."
            )
        warn(
            f"The times, such as {times[0]!r}, are not dates, so each row is the next step.",
            DataWarning,
        )
        return frame
    if times.hasnans:
        raise InputError(f"Row {int(times.isna().argmax()) + 1} has no time.")
    if not times.is_unique:
        raise InputError(
            f"The time {listing(label_texts(times[times.duplicated()].unique()), 3)} is repeated."
        )
    frame = frame.sort_index()
    if (grid := even_times(frame.index)) is None and len(frame) > 1:
        raise InputError(
            "The times are not evenly spaced, even allowing for absent ones. Resample them."
        )
    return frame if grid is None else frame.reindex(grid)
