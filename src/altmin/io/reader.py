"""The one reader of tables, for the library and every command."""

import csv
import gzip
import zlib
from collections.abc import Iterable
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from altmin.core.chunks import require_dask
from altmin.core.errors import InputError, listing, require_choice
from altmin.core.resources import require_memory
from altmin.io.archive import read_arrays
from altmin.io.columns import TextColumns, typed_table
from altmin.io.grids import sheet_grid, text_grid

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# The least memory that text takes for each of its bytes. Its cells are counted once it is read.
_TEXT_OVERHEAD = 8


def read_table(
    path: str | PathLike[str],
    *,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    missing: Iterable[str | float] | str | float = (),
    sheet: str | None = None,
    empty_rows: bool = False,
    records: bool = False,
    text: TextColumns = (),
) -> pd.DataFrame:
    """Read CSV or TSV (also gzipped), Parquet, a workbook, NPY or NPZ.

    A column of numbers becomes numeric, and one of unambiguous dates becomes dates. Any other
    stays text, as do identifiers such as `007`. Options are needed only where the file is
    ambiguous, and the error then names the one to give.

    Parameters
    ----------
    header
        Whether the first row of the table names its columns.
    separator, decimal
        The text between cells, and the decimal mark, "." or ",".
    missing
        Codes for a gap, such as -999, besides an empty cell and `NA` in its usual spellings.
    sheet
        The worksheet, or the array in an NPZ file.
    empty_rows
        Keep empty rows between the others, as the gaps of a series.
    records
        Each row is a record, such as a rating, so a header has no numbers in it.
    text
        Columns to keep as they are written, such as codes `1.10` and `NA`, unless they are plain
        whole numbers.
    """
    require_choice("decimal", decimal, (None, ".", ","))
    codes = [missing] if isinstance(missing, str | int | float) else missing
    words, file = [str(code) for code in codes], Path(path)
    suffix = file.suffix.lower()
    try:
        if suffix in (".parquet", ".pq"):
            return _without_codes(_read_parquet(file), words)
        if suffix in (".npy", ".npz"):
            return _without_codes(_read_array(file, sheet), words)
        if suffix in _WORKBOOKS:
            grid = sheet_grid(file, sheet)
        else:
            grid, separator = text_grid(_read_bytes(file), separator, empty_rows)
        return typed_table(
            grid,
            header=header,
            decimal=decimal,
            missing=words,
            point_is_usual=separator != ";",
            empty_rows=empty_rows,
            records=records,
            text=[text] if isinstance(text, str) else text,
        )
    except InputError as error:
        raise InputError(f"Cannot read {path}. {error}") from error
    except (OSError, EOFError, UnicodeError, csv.Error, zlib.error, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {reason}.") from error


def read_folder(folder: Path, missing: Iterable[str]) -> Any:
    """A folder of Parquet files as a Dask data frame."""
    require_dask(f"Reading the folder {folder}")
    from dask.dataframe import read_parquet

    _require_same_columns(folder)
    try:
        frame = read_parquet(folder.resolve())
        is_empty = not len(frame.columns)
    except (OSError, ValueError, pa.ArrowException) as error:
        raise InputError(f"Cannot read the Parquet files in {folder}: {error}") from error
    if is_empty:
        raise InputError(f"There are no Parquet files in {folder}.")
    words = list(missing)
    return frame.map_partitions(_without_codes, words, enforce_metadata=False) if words else frame


def _require_same_columns(folder: Path) -> None:
    """Dask goes by the first file, and would silently drop a column that only later ones have."""
    from pyarrow.parquet import read_schema

    first = None
    for file in sorted(folder.rglob("*")):
        is_hidden = any(own[0] in "._" for own in file.relative_to(folder).parts)
        if file.suffix in (".parquet", ".parq", ".pq") and file.is_file() and not is_hidden:
            try:
                names = {own for own in read_schema(file).names if not own.startswith("__")}
            except (OSError, pa.ArrowException) as error:
                raise InputError(f"Cannot read {file}: {error}") from error
            first = first or (file, names)
            if odd := sorted(names ^ first[1]):
                raise InputError(f"Only one of {first[0]} and {file} has {listing(odd)}.")


def _read_bytes(file: Path) -> bytes:
    require_memory(least := _TEXT_OVERHEAD * file.stat().st_size, "Reading it")
    if file.suffix.lower() != ".gz":
        return file.read_bytes()
    pieces: list[bytes] = []
    with file.open("rb") as packed, gzip.open(packed) as stream:
        while piece := stream.read(2**24):
            pieces.append(piece)
            # A gzip file does not say how large it is, so judge by the ratio so far.
            require_memory(least * sum(map(len, pieces)) / packed.tell(), "Unpacking it")
    return b"".join(pieces)


def _read_parquet(file: Path) -> pd.DataFrame:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(file) as parquet:
        size = parquet.metadata
        packed = sum(size.row_group(k).total_byte_size for k in range(size.num_row_groups))
        require_memory(max(2 * packed, 16 * size.num_rows * size.num_columns), "Reading it")
        # Text that repeats is stored once, so only decoded rows show how large it is.
        texts = [own.name for own in parquet.schema if own.physical_type == "BYTE_ARRAY"]
        for head in islice(parquet.iter_batches(100, columns=texts), bool(texts)):
            require_memory(2 * head.nbytes / len(head) * size.num_rows, "Reading it")
        frame: pd.DataFrame = parquet.read().to_pandas(date_as_object=False)
    return frame


def _read_array(file: Path, name: str | None) -> pd.DataFrame:
    arrays = read_arrays(file)
    chosen = [array for key, array in arrays.items() if name in (None, key)]
    if len(chosen) != 1:
        raise InputError(f"Its arrays are {listing(arrays)}. Choose one with --sheet (`sheet=`).")
    if chosen[0].ndim not in (1, 2):
        raise InputError(f"Its array has shape {chosen[0].shape}, but a table has two dimensions.")
    if not chosen[0].size:
        raise InputError("It is empty.")
    require_memory(8 * chosen[0].size, "Using its numbers")
    return pd.DataFrame(chosen[0], copy=False)


def _without_codes(frame: pd.DataFrame, words: list[str]) -> pd.DataFrame:
    if not words:
        return frame
    numbers = pd.to_numeric(pd.Series(words), errors="coerce").dropna().to_numpy(dtype=float)
    return frame.mask(frame.isin([*words, *numbers, *numbers.astype(np.float32)]))
