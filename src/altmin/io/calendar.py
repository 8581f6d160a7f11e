"""The step of a series' dates or numbers: finding it, filling absent steps, and going on."""

from typing import Any

import numpy as np
import pandas as pd

from altmin.core.errors import InputError, listing
from altmin.io.labels import label_texts
from altmin.io.times import time_columns

_SPARSEST = 20


def with_time_index(frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` indexed by its column of times, if it has one, or by a year and a month."""
    names = time_columns(frame) or [
        name for name in frame.columns[:1] if name in ("", "Unnamed: 0")
    ]
    if len(names) == frame.shape[1]:
        return frame
    parts = {str(name).strip().lower(): frame[name] for name in names}
    if {"year", "month"} <= set(parts) <= {"year", "month", "day", "hour", "minute"}:
        try:
            times = pd.to_datetime(pd.DataFrame({"day": 1} | parts))
        except ValueError as error:
            raise InputError(f"The columns {listing(names)} do not make dates: {error}") from error
        return frame.drop(columns=names).set_axis(pd.Index(times, name="date"), axis=0)
    if len(names) > 1:
        raise InputError(f"The columns {listing(names)} all look like times. Join them into one.")
    if not names:
        return frame
    frame = frame.set_index(names[0])
    if frame.index.dtype.kind == "O":
        frame.index = _as_periods(frame.index)
    return frame


def _as_periods(labels: "pd.Index[Any]") -> "pd.Index[Any]":
    """Labels such as 2024-03 or 2024Q1 as periods. Others stay as they are."""
    texts = pd.Series(label_texts(labels))
    for pattern, step in ((r"\d{4}[-/](0?[1-9]|1[0-2])", "M"), (r"\d{4}-?Q[1-4]", "Q")):
        if texts.str.fullmatch(pattern).all():
            return pd.PeriodIndex(texts, freq=step, name=labels.name)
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
    elif times.dtype.kind in "iuf":
        numbers = times.to_numpy()
        step = np.diff(numbers).min()
        places = np.cumsum(np.rint(np.diff(numbers, prepend=numbers[0]) / step)).astype(int)
        step = (numbers[-1] - numbers[0]) / places[-1]
        if np.abs(numbers[0] + step * places - numbers).max() < 0.1 * step and places[
            -1
        ] < _SPARSEST * len(times):
            values = numbers[0] + step * np.arange(places[-1] + 1 + extra)
            values[places] = numbers
            grid = pd.Index(
                values if times.dtype.kind == "f" else np.rint(values).astype(int), name=times.name
            )
    return grid  # type: ignore[no-any-return]


def _likely_steps(times: pd.DatetimeIndex) -> list[Any]:
    local = times.tz_localize(None)
    least, days = (
        pd.Timedelta(np.diff(times.values).min()),
        pd.Timedelta(np.diff(local.values).min()).days,
    )
    steps: list[Any] = [times.freq] if times.freq else []
    if days >= 28:
        months = int(np.diff(local.year * 12 + local.month).min()) or 1
        steps += [
            pd.offsets.MonthBegin(months),
            pd.offsets.MonthEnd(months),
            pd.DateOffset(months=months),
        ]
    if days == 1 and local.day_of_week.max() < 5 and local[-1] - local[0] > pd.Timedelta(days=14):
        steps.append("B")
    if (times[-1] - times[0]) / least < _SPARSEST * len(times):
        steps += [f"{days}D"] * (days > 0) + [least]
    return steps


def with_every_step(frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` in order of time, with an empty row for each step that it leaves out."""
    times = frame.index
    if times.dtype.kind == "O" and not isinstance(times, pd.PeriodIndex):
        dated = pd.Series(label_texts(times)).str.fullmatch(r"\d\d?[-/.]\d\d?[-/.]\d{2,4}.*")
        if dated.any():
            raise InputError(
                f"The dates, such as {times[0]!r}, can be read in two ways, or not all in one. "
                "Write them as year-month-day."
            )
        return frame
    if times.hasnans:
        raise InputError(f"Row {int(times.isna().argmax()) + 1} has no time.")
    if not times.is_unique:
        raise InputError(
            f"The time {listing(label_texts(times[times.duplicated()]), 3)} is repeated."
        )
    frame = frame.sort_index()
    if (grid := even_times(frame.index)) is None and len(frame) > 1:
        raise InputError(
            "The times are not evenly spaced, even allowing for absent ones. Resample them."
        )
    return frame if grid is None else frame.reindex(grid)
