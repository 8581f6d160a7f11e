"""What the text in a table's cells means: a gap, a number or a date."""

import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from altmin.core.arrays import BoolArray, FloatArray
from altmin.core.errors import InputError

GAP_WORDS = ("", "na", "n/a", "n.a.", "nan", "null", "none", "#n/a", "<na>", "\\n")
_RUN = 2**15
_GROUP_MARKS = " '’\u00a0\u202f"


def _number_pattern(decimal: str) -> str:
    group = "," if decimal == "." else "."
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}{_GROUP_MARKS}]\d{{3}})+)"
    fraction = rf"[{decimal}]\d"
    return rf"(?i)^[-+−]?(({whole}({fraction}*)?|{fraction}+)(e[-+−]?\d+)?|inf(inity)?)$"


@contextmanager
def as_utf8(column: object) -> Iterator[None]:
    """Around the turning of a `column`'s cells into text, which stray bytes make fail."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"The column {str(column)!r} holds {error.args[1][:40]!r}, which is not UTF-8 text. "
            "Decode the column, or drop it."
        ) from error


def matches(cells: pa.Array, pattern: str) -> BoolArray:
    return np.asarray(pc.match_substring_regex(cells, pattern))


def is_number(cells: pa.Array) -> BoolArray:
    """Which cells are numbers, with either decimal mark."""
    return matches(cells, _number_pattern(".")) | matches(cells, _number_pattern(","))


def is_gap(cells: pa.Array, extra_words: Collection[str] = ()) -> BoolArray:
    words = pa.array([*GAP_WORDS, *(word.strip().lower() for word in extra_words)], cells.type)
    return np.asarray(pc.is_in(pc.utf8_lower(cells), words))


def decimal_mark(cells: pa.Array, *, point_is_usual: bool) -> str:
    """The mark that most of the numbers among `cells` can only be read with."""
    if point_is_usual and not pc.any(pc.match_substring(cells, ",")).as_py():
        return "."
    point, comma = (matches(cells, _number_pattern(mark)) for mark in ".,")
    lead = np.count_nonzero(point & ~comma) - np.count_nonzero(comma & ~point)
    doubtful = cells.filter(point & comma & matches(cells, "," if point_is_usual else "[.,]"))
    if lead == 0 and len(doubtful):
        raise InputError(
            f"In {doubtful[0].as_py()!r} the mark could be a decimal one or separate thousands, "
            "and no other number settles it. Give the decimal mark with --decimal (`decimal=`)."
        )
    return "," if lead < 0 else "."


def parse_numbers(cells: pa.Array, decimal: str) -> FloatArray:
    """The number in each cell, or NaN where there is none."""
    values = np.empty(len(cells))
    for first in range(0, len(cells), _RUN):
        run = cells[first : first + _RUN]
        plain = _plain_numbers(run) if len(run) > 200 else None
        if plain is None or (decimal == "," and pc.any(pc.match_substring(run, ".")).as_py()):
            plain = _typed_numbers(run, decimal)
        values[first : first + _RUN] = plain
    return values


def _plain_numbers(cells: pa.Array) -> FloatArray | None:
    """If all are numbers as programs write them, Arrow reads them five times sooner."""
    is_absent = np.asarray(pc.is_in(cells, pa.array(["", "NA"], cells.type)))
    # In older releases of Arrow, `if_else` corrupts a slice of texts.
    texts = (
        cells.take(pa.array(np.arange(len(cells)), mask=is_absent)) if is_absent.any() else cells
    )
    try:
        # A cast is slow to fail, so a few cells go first.
        pc.cast(texts[:50], pa.float64())
        return np.asarray(pc.cast(texts, pa.float64()).fill_null(np.nan))
    except pa.ArrowInvalid:
        return None


def _typed_numbers(cells: pa.Array, decimal: str) -> FloatArray:
    valid = matches(cells, _number_pattern(decimal))
    numbers = cells.filter(valid)
    if decimal == "," or matches(numbers, f"[,−{_GROUP_MARKS}]").any():
        group = "," if decimal == "." else "."
        numbers = pc.replace_substring_regex(numbers, f"[{group}{_GROUP_MARKS}]", "")
        numbers = pc.replace_substring(pc.replace_substring(numbers, ",", "."), "−", "-")
    values = np.full(len(cells), np.nan)
    values[valid] = np.asarray(pc.cast(numbers, pa.float64()))
    return values


def parse_dates(texts: "pd.Series[Any]") -> "pd.Series[Any]":
    """`texts` as dates, if they all are dates and can be read in only one way. Else unchanged."""
    first = texts.iloc[int(texts.notna().to_numpy().argmax())]
    # Short codes such as "12-3" or "2020" are more often identifiers than dates.
    if not (isinstance(first, str) and matches(pa.array([first]), r"\w+\W+\w+\W+\w+")[0]):
        return texts
    has_zone = bool(re.search(r":\d\d(\.\d+)? ?(Z|[-+]\d\d:?\d\d)$", first))
    with warnings.catch_warnings(action="ignore"):
        guesses = {guess_datetime_format(first, dayfirst=day_first) for day_first in (False, True)}
        readings = []
        for form in ["ISO8601"] if first[:4].isdigit() else sorted(filter(None, guesses)):
            with suppress(ValueError):
                readings.append(pd.to_datetime(texts, format=form, utc=has_zone))
    return readings[0] if readings and readings[0].equals(readings[-1]) else texts
