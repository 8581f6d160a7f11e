"""From a grid of text cells to a table of numbers, dates and identifiers."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from altmin.core.arrays import BoolArray
from altmin.core.errors import InputError
from altmin.io import cells
from altmin.io.grids import Grid
from altmin.io.labels import column_positions, plain_name

_KINDS = ("site", "station", "sensor", "location", "id", "code", "name")
_IDENTIFIER_NAMES = {kind + ending for kind in _KINDS for ending in ("", "id", "code", "name")}


_FIELD_WORDS = re.compile(r"(?i)user|customer|item|product|movie|rating|name|.id$")
#: The names of columns, or a function from the typed table to their positions.
TextColumns = Sequence[Any] | Callable[[pd.DataFrame], Sequence[int]]


def is_identifier_name(name: str) -> bool:
    return plain_name(name) in _IDENTIFIER_NAMES


def typed_table(
    grid: Grid,
    *,
    header: bool | None,
    decimal: str | None,
    missing: Collection[str],
    point_is_usual: bool,
    empty_rows: bool,
    records: bool,
    text: TextColumns,
) -> pd.DataFrame:
    """Give each column its type. The options are those of `read_table`."""
    first_row, columns = grid
    first = pa.array([cell.strip() for cell in first_row], pa.large_string())
    if header is None:
        header = _names_fields(first, columns) if records else _is_header(first, columns)
    names: list[Any] = _unguarded(first).to_pylist() if header else list(range(len(first)))
    if not header:
        columns = [pa.concat_arrays([first[j : j + 1], column]) for j, column in enumerate(columns)]

    # All cells are judged at once, column after column, since a table may be very wide.
    flat, shape = pa.concat_arrays(columns), (len(columns), len(columns[0]))
    blank = np.asarray(pc.equal(flat, "")).reshape(shape)
    named_as_id = np.array([is_identifier_name(str(name)) for name in names])
    if decimal is None:
        measured = flat.filter(np.repeat(~named_as_id, shape[1])) if named_as_id.any() else flat
        decimal = cells.decimal_mark(measured, point_is_usual=point_is_usual)
    numbers = cells.parse_numbers(flat, decimal).reshape(shape)
    codes = cells.parse_numbers(pa.array(list(missing), pa.string()), decimal)
    gaps, is_other = np.isin(numbers, codes), ~np.isfinite(numbers)
    gaps[is_other] |= cells.is_gap(flat.filter(is_other.ravel()), missing)
    numbers[gaps] = np.nan
    padded = _is_only_an_identifier(flat).reshape(shape)
    is_text = named_as_id | ((np.isnan(numbers) & ~gaps) | padded).any(axis=1)
    is_whole = ((numbers == np.rint(numbers)) & (np.abs(numbers) < 2**53)) | blank.all(axis=0)

    rows, used = (np.asarray(~blank.all(axis=axis)) for axis in (0, 1))
    if not header and shape[0] == shape[1] and _has_inner_gap(rows | used, rows != used):
        # In a matrix without labels, an empty row or column holds a variable's place.
        rows[:] = used[:] = True
        is_whole &= ~blank
    if empty_rows:
        rows = np.logical_or.accumulate(rows[::-1])[::-1]
        is_whole &= ~blank | ~rows
    if not rows.any():
        raise InputError("It has a header, but no rows below it.")
    table: dict[int, Any] = {}
    for j, column in enumerate(columns):
        if is_text[j]:
            absent = blank[j] if named_as_id[j] else gaps[j]
            is_dotted = (np.asarray(pc.ends_with(column, ".0")) | absent).all()
            if is_dotted and (cells.matches(column, r"^\d+\.0$") | absent).all():
                # pandas writes whole numbers that way once their column has had a gap.
                column = pc.utf8_slice_codeunits(column, 0, -2)
            texts = _unguarded(column).filter(rows).to_pandas().mask(absent[rows])
            table[j] = texts if named_as_id[j] else cells.parse_dates(texts)
        elif used[j] or (header and names[j]):
            table[j] = numbers[j, rows].astype(np.int64 if is_whole[j].all() else float)
    frame = pd.DataFrame(table).set_axis([names[j] for j in table], axis=1)
    for place in text(frame) if callable(text) else column_positions(text, frame.columns):
        j = list(table)[place]
        own = columns[j].filter(rows)
        if frame.dtypes.iloc[place].kind != "i" or not _is_plain_whole(own):
            frame.isetitem(place, _unguarded(own).to_pandas().mask(blank[j, rows]))
    return frame


def _is_plain_whole(texts: pa.Array) -> bool:
    """As programs write them, which pandas may do with a point."""
    is_digits = pc.all(pc.ascii_is_decimal(texts)).as_py()
    return bool(is_digits or cells.matches(texts, r"^-?\d+(\.0)?$").all())


def _is_only_an_identifier(texts: pa.Array) -> BoolArray:
    """Leading zeros, or more digits than a float holds, would be lost in a number."""
    unsigned = pc.ascii_ltrim(texts, "-")
    lengths = np.asarray(pc.binary_length(unsigned))
    is_padded = np.asarray(pc.starts_with(texts, "0")) & (lengths > 1)
    return np.asarray((is_padded | (lengths > 15)) & np.asarray(pc.ascii_is_decimal(unsigned)))


def _unguarded(texts: pa.Array) -> pa.Array:
    """Without the apostrophe that keeps a spreadsheet from running a label."""
    if not pc.any(pc.starts_with(texts, "'")).as_py():
        return texts
    return pc.replace_substring_regex(texts, r"^'([-=+@])", r"\1")


def _has_inner_gap(used: BoolArray, one_sided: BoolArray) -> bool:
    return bool(not np.trim_zeros(used).all() or (one_sided[0] and one_sided[-1]))


def _names_fields(first: pa.Array, columns: list[pa.Array]) -> bool:
    """A first record, unlike a header, has numbers, gaps, or text that comes again."""
    names = first.to_pylist()
    named = [name for name in names if name]
    if cells.is_number(first).any():
        # pandas numbers the columns of a table that has no names.
        return len(named) > 2 and named == [str(j) for j in range(len(named))]
    pairs = zip(names, columns, strict=True)
    if cells.is_gap(pa.array(named, pa.string())).any():
        return False
    if not len(columns[0]) or any(cells.is_number(column[:50]).all() for column in columns):
        return True
    if any(name and pc.any(pc.equal(column, name)).as_py() for name, column in pairs):
        return False
    has_digits = [bool(re.search(r"\d", name)) for name in named]
    if all(has_digits) or any(_FIELD_WORDS.search(name) for name in named):
        return not all(has_digits)
    if any(cells.matches(column[:50], r"\d").all() for column in columns):
        return not any(has_digits)
    raise InputError(
        "Its first row could be names or data. Say which with --header or --no-header (`header=`)."
    )


def _is_like_its_columns(first: pa.Array, columns: list[pa.Array]) -> bool:
    """Names would not each lie in their own column's range, where those ranges lie far apart."""
    if not 1 < len(columns) < 10 < len(columns[0]):
        return False
    own, below = (cells.parse_numbers(pa.concat_arrays(side), ".") for side in ([first], columns))
    below = below.reshape(len(columns), -1)
    lows, highs = below.min(axis=1), below.max(axis=1)
    return bool(((lows <= own) & (own <= highs)).all() and own.max() > 100 * highs.min() > 0)


def _is_header(first: pa.Array, columns: list[pa.Array]) -> bool:
    """A first row of numbers is data, unless they look like identifiers."""
    if not (cells.is_number(first) | cells.is_gap(first)).all():
        return True
    names = [name for name in first.to_pylist() if name]
    # The labels of a matrix, with an empty corner, and a diagonal that is not empty.
    is_square = len(names) == len(columns[0]) == len(columns) - 1 > 0
    if is_square and not first[0].as_py() and not cells.is_gap(columns[1][:1])[0]:
        across, down = (np.sort(cells.parse_numbers(side, ".")) for side in (first[1:], columns[0]))
        if np.array_equal(across, down, equal_nan=True):
            return True
    # The first row of a lower triangle.
    if len(names) == 1 < len(columns) and first[0].as_py():
        return False
    if len(set(names)) < len(names) or not all(map(str.isdigit, names)):
        return False
    if sum(cells.matches(column[:50], "[.,]").any() for column in columns) * 2 > len(columns) > 2:
        return True
    if _is_like_its_columns(first, columns):
        return False
    raise InputError(
        "Its first row holds distinct whole numbers, which could be names or data. "
        "Say which with --header or --no-header (`header=`)."
    )
