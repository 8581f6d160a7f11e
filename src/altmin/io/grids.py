"""Text files and worksheets as grids of text cells, without their title rows."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from altmin.core.errors import InputError, listing
from altmin.core.resources import require_memory
from altmin.io import cells
from altmin.io.archive import unpacked_size
from altmin.io.labels import label_text
from altmin.io.triangles import padded_triangle

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
# In order of preference, as a comma may also be a decimal mark.
_SEPARATORS = "\t;|,"
_HEAD_LINES = 60
# Bytes of memory at the peak of reading.
_PER_CHARACTER, _PER_CELL, _PER_COLUMN, _PER_SHEET_CELL = 4, 70, 10_000, 200

#: The first row, and the columns below it.
Grid = tuple[list[str], list[pa.Array]]


def text_grid(data: bytes, separator: str | None, empty_rows: bool) -> tuple[Grid, str]:
    """The cells of a delimited text file, and the separator between them."""
    # The detector takes longer to load than a small fit takes to run.
    encoding = "ascii" if data.isascii() and b"\0" not in data else _detected_encoding(data)
    if encoding is None:
        raise InputError("It is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 CSV.")
    text = data.decode(encoding)
    head = list(islice(io.StringIO(text[: 2**22], newline=""), _HEAD_LINES))
    for mark in _SEPARATORS + " " if separator is None else [separator]:
        if len(mark) == 1 and (padded := padded_triangle(text, head, mark)):
            return _grid_of(padded), mark
    separator = separator or _sniff_separator(head)
    if len(separator) > 1 and '"' not in text and "\t" not in text:
        return text_grid(text.replace(separator, "\t").encode(), "\t", empty_rows)
    if separator == " " or len(separator) > 1:
        text = re.sub(r"(?m)^ +| +(?=\r?$)", "", text)
        between = rf'("[^"]*")|{" +" if separator == " " else re.escape(separator)}'
        text = re.sub(between, lambda found: found[1] or "\t", text)
        return text_grid(text.encode(), "\t", empty_rows)

    n_cells = text.count(separator) + (text.count("\n") or text.count("\r"))
    n_columns = max((line.count(separator) for line in head), default=0)
    needed = _PER_CHARACTER * len(text) + _PER_CELL * n_cells + _PER_COLUMN * n_columns
    require_memory(needed, "Reading it")
    reader = csv.reader(head, delimiter=separator)
    rows = [(row, reader.line_num) for row in reader]
    first_row, n_lines = rows[_first_table_row([row for row, _ in rows])]
    below = [row for row, line in rows if line > n_lines and any(map(str.strip, row))]
    width = max(len(first_row), _usual([len(row) for row in below]))
    if len(first_row) == width - 1:
        # R leaves out the header of its row names; some programs end each row with a separator.
        has_last = any(row[-1].strip() for row in below)
        first_row = ["", *first_row] if has_last else [*first_row, ""]
    body = text[sum(map(len, head[:n_lines])) :]
    if empty_rows and len(first_row) == 1:
        # In one column an empty line is an empty cell, unless the file is double-spaced.
        lines = body.strip().splitlines()
        body = "\n".join(line or '""' for line in lines) if any(lines[1::2]) else body
    return (first_row, _split_rows(body, separator, len(first_row), n_lines)), separator


def _grid_of(rows: list[list[str]]) -> Grid:
    columns = list(zip(*rows[1:], strict=True)) or [()] * len(rows[0])
    texts = [pa.array([cell.strip() for cell in column], pa.large_string()) for column in columns]
    return rows[0], texts


def _detected_encoding(data: bytes) -> str | None:
    import chardet

    return chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]


def _usual(counts: Sequence[int]) -> int:
    return Counter(counts).most_common(1)[0][0] if counts else 0


def _sniff_separator(head: list[str]) -> str:
    """Judge by a few lines from the middle, away from titles and footnotes."""
    lines = [re.sub(r'"[^"]*"|["\']', "x", line.strip("\r\n")) for line in head if line.strip()]
    middle = len(lines) // 2
    sample = "\n".join(lines[middle : middle + min(5, (middle + 1) // 2 or 1)])
    if not any(separator in sample for separator in _SEPARATORS):
        if sample and all("::" in line for line in sample.splitlines()):
            return "::"
        return " " if " " in sample.strip() and " " in lines[0].strip() else ","
    # Commas that all lie between digits may be decimal marks, below a title with a comma.
    for mark in _SEPARATORS if re.search(r"\D,|,\D", sample) else _SEPARATORS.rstrip(","):
        if _is_alone_in_header(mark, lines[: middle + 5], middle):
            return mark
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        return sniffer.sniff(sample, delimiters=_SEPARATORS).delimiter
    except csv.Error:
        raise InputError(
            "Its rows have unequal numbers of cells, whichever the separator is. "
            "Name it with --separator (`separator=`) to see which row is at fault."
        ) from None


def _is_alone_in_header(mark: str, lines: list[str], middle: int) -> bool:
    """If so, any other mark in the rows is part of a text, as in Drama|Comedy."""
    count = lines[middle].count(mark)
    rows = list(takewhile(lambda line: line.count(mark) == count, reversed(lines)))
    return len(rows) > len(lines) - middle and set(rows[-1]) & set(_SEPARATORS) == {mark}


def _first_table_row(rows: Sequence[Sequence[str]]) -> int:
    """Skip empty rows, comments, and words that fill only the left of the table's width."""
    filled = [[j for j, cell in enumerate(row) if cell.strip()] for row in rows]
    if not any(filled):
        raise InputError("It is empty.")
    last_column = _usual([columns[-1] for columns in filled if columns][::-1])
    for i, columns in enumerate(filled):
        if not columns:
            continue
        lead = rows[i][columns[0]].strip()
        short = columns[-1] < last_column and len(columns) <= max(2, last_column / 2)
        is_title = short and any(map(str.isalpha, lead)) and not _has_number([lead])
        if len(columns) == last_column > 1 and i + 1 < len(rows) and _has_number(rows[i + 1]):
            is_title = False  # It is a header with no name for the row labels.
        if not (is_title or (lead.startswith("#") and columns[-1] != last_column)):
            return i
    raise InputError("It holds only comments.")


def _has_number(row: Sequence[str]) -> bool:
    return bool(cells.is_number(pa.array([cell.strip() for cell in row], pa.string())).any())


def _split_rows(body: str, separator: str, width: int, n_lines_above: int) -> list[pa.Array]:
    names = [str(j) for j in range(width)]
    uneven: list[Any] = []

    def judge(row: Any) -> str:
        is_note = row.actual_columns == 1 and re.match(r"[^\W\d]+:? ", row.text)
        if row.text.strip(f"{separator} \t") and not is_note:
            uneven.append(row)
            return "error"
        return "skip"

    rows = body.rstrip("\x1a")
    # Where most rows start with #, it is part of their ids.
    if "#" in rows and 0 < 2 * f"\n{rows}".count("\n#") <= rows.count("\n"):
        rows = re.sub(r"(?m)^#(?![A-Z/0]+[!?]|N/A).*", "", rows)
    encoded = rows.encode() + b"\n"
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(encoded),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**26),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values='"' in rows, invalid_row_handler=judge
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid as error:
        if not uneven:
            raise
        row = uneven[0]
        line = n_lines_above + len(body[: max(body.find(row.text), 0)].splitlines()) + 1
        raise InputError(
            f"Line {line} has {row.actual_columns} cell{'s' * (row.actual_columns != 1)}, but the "
            f"table has {width} columns. It starts {row.text[:40]!r}."
        ) from error
    return [pc.utf8_trim_whitespace(column.combine_chunks()) for column in table.columns]


def sheet_grid(path: Path, sheet: str | None) -> Grid:
    """The cells of a workbook's only table, or of the named `sheet`."""
    from python_calamine import CalamineError, CalamineWorkbook

    # Calamine names what is wrong with a file that is not a ZIP archive, as .xls is not.
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        require_memory(_PER_CHARACTER * unpacked_size(archive), "Unpacking it")
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            sheets = [
                book.get_sheet_by_name(name, load_merged_cells=False)
                for name in names
                if sheet in (None, name)
            ]
    except CalamineError as error:
        raise InputError(f"It is not a readable workbook ({error}).") from error
    # Notes and empty sheets hold no numbers.
    sheets = [candidate for candidate in sheets if _holds_numbers(candidate)] or sheets[:1]
    if len(sheets) != 1:
        raise InputError(f"Its sheets are {listing(names)}. Choose one with --sheet (`sheet=`).")
    height, width = sheets[0].height, sheets[0].width
    require_memory(_PER_SHEET_CELL * height * width, f"A sheet of {height:,} × {width:,} cells")
    rows = [[_cell_text(cell) for cell in row] for row in sheets[0].to_python(preserve_errors=True)]
    return _grid_of(rows[_first_table_row(rows[:_HEAD_LINES]) :])


def _holds_numbers(sheet: Any) -> bool:
    rows = sheet.to_python(nrows=_HEAD_LINES)
    texts = pa.array([label_text(cell) for row in rows for cell in row], pa.string())
    return bool(np.count_nonzero(cells.is_number(texts)) > 2)


def _cell_text(cell: object) -> str:
    text = label_text(cell)
    # A stored 1.234 must not be taken for text with a thousands mark.
    has_three_decimals = isinstance(cell, float) and text[-4:-3] == "." and "e" not in text
    return text + "0" if has_three_decimals else text
