"""The files that commands read, as their options say."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from altmin.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_DIALECT = ("separator", "decimal", "sheet")


def load_model(path: Path, kind: str) -> Any:
    from altmin.loading import load

    if (found := (model := load(path)).kind.split()[0]) != kind:
        raise InputError(f"{path} is not a {kind} model, but a {found} one.")
    return model


def read(path: Path, **options: Any) -> Any:
    """A table, or a plain array if the file has only numbers."""
    from altmin.io.reader import read_table

    table: pd.DataFrame = read_table(path, **options)
    has_text = any(dtype.kind == "O" for dtype in (table.columns.dtype, *table.dtypes))
    return table if has_text else table.to_numpy()


def reading_options(reading: dict[str, Any]) -> dict[str, Any]:
    return {
        "missing": reading["missing"] or (),
        **{name: reading[name] for name in ("header", *_DIALECT)},
    }


def read_main(path: Path, reading: dict[str, Any], *, empty_rows: bool = False) -> Any:
    """A command's main table, as its `reading` options say."""
    return read(path, empty_rows=empty_rows, **reading_options(reading))


def read_measurements(path: Path, reading: dict[str, Any], measure: Callable[[Any], Any]) -> Any:
    """A table to write out again, with all but its measurements as they are written."""

    def carried(frame: "pd.DataFrame") -> list[int]:
        measured = set(measure(frame).positions)
        return [place for place in range(frame.shape[1]) if place not in measured]

    return read(path, text=carried, **reading_options(reading))


def read_beside(path: Path, reading: dict[str, Any]) -> Any:
    """A matrix that is laid out like the main one, or a column with or without labels."""
    from altmin.io.reader import read_table
    from altmin.io.tables import is_wording

    settings: dict[str, Any] = reading_options(reading) | {"header": False}
    try:
        # The main file's sheet or separator need not be this one's, so it serves only in doubt.
        plain: dict[str, Any] = settings | {"sheet": None, "separator": None}
        cells, settings = read_table(path, **plain), plain
    except InputError:
        cells = read_table(path, **settings)
    header = reading["header"]
    if cells.shape[1] <= 2 < len(cells):
        header = bool(is_wording(cells.iloc[:1, -1]) or cells.iloc[:1, 0].isna().all())
    return read(path, **settings | {"header": header})


def read_sites(path: Path | None, reading: dict[str, Any]) -> Any:
    """The sites if given, with any error naming the options that apply to this file."""
    settings = {name: reading[f"sites_{name}"] for name in _DIALECT}
    try:
        return None if path is None else read(path, header=True, **settings)
    except InputError as error:
        raise InputError(re.sub(f" --(?={'|'.join(_DIALECT)})", " --sites-", str(error))) from error
