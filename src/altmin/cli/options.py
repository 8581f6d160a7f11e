"""Options that several commands share."""

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from altmin.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Command = TypeVar("Command", bound=Callable[..., None])
_DIALECT = ("separator", "decimal", "sheet")
_READING = "Reading files (needed only where a file is ambiguous)"


def reading_option(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel=_READING, show_default=False)


Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Out = Annotated[Path | None, typer.Option(help="Save the model here, for `altmin.load`.")]
TableOut = Annotated[
    Path | None, typer.Option(help="A .csv, .tsv or .parquet file. By default, print CSV.")
]
Plot = Annotated[Path | None, typer.Option(help="Draw a figure: .png, .svg, .pdf or .jpg.")]
TOL = typer.Option(help="The residual at which the fit has converged.")
MAX_SWEEPS = typer.Option(help="The most sweeps that the fit may take.")
MaxSweeps = Annotated[int, MAX_SWEEPS]

Columns = Annotated[
    str | None, typer.Option(help="The columns to use, such as a,b,c. By default all but labels.")
]

Separator = Annotated[str | None, reading_option("The text between cells.")]
Decimal = Annotated[str | None, reading_option("The decimal mark, '.' or ','.")]
Sheet = Annotated[str | None, reading_option("The worksheet, or the array of an NPZ file.")]
Header = Annotated[bool | None, reading_option("Whether the first row names the columns.")]
Missing = Annotated[list[str] | None, reading_option("A code for a gap, such as -999. Repeatable.")]
SitesSeparator = Annotated[str | None, reading_option("--separator, for the sites.")]
SitesDecimal = Annotated[str | None, reading_option("--decimal, for the sites.")]
SitesSheet = Annotated[str | None, reading_option("--sheet, for the sites.")]


def with_reading(*, sites: bool) -> Callable[[Command], Command]:
    """Give a command the options for reading files, which it takes as `**reading`."""
    added = {
        "missing": Missing,
        "header": Header,
        "separator": Separator,
        "decimal": Decimal,
        "sheet": Sheet,
    }
    if sites:
        added |= {
            "sites_separator": SitesSeparator,
            "sites_decimal": SitesDecimal,
            "sites_sheet": SitesSheet,
        }
    return with_options(**added)


def with_options(**added: Any) -> Callable[[Command], Command]:
    """Give a command more options, which it takes as keywords and which default to None."""

    def decorate(command: Any) -> Any:
        given = inspect.signature(command).parameters.values()
        own = [parameter for parameter in given if parameter.kind != parameter.VAR_KEYWORD]
        kind = inspect.Parameter.KEYWORD_ONLY
        more = [
            inspect.Parameter(name, kind, default=None, annotation=hint)
            for name, hint in added.items()
        ]
        command.__signature__ = inspect.Signature([*own, *more])
        return command

    return decorate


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

    settings = {"decimal": reading["decimal"], "missing": reading["missing"] or ()}
    cells, header = read_table(path, header=False, **settings), reading["header"]
    if cells.shape[1] <= 2 < len(cells):
        header = bool(is_wording(cells.iloc[:1, -1]) or cells.iloc[:1, 0].isna().all())
    return read(path, header=header, **settings)


def read_sites(path: Path | None, reading: dict[str, Any]) -> Any:
    """The sites if given, with any error naming the options that apply to this file."""
    settings = {name: reading[f"sites_{name}"] for name in _DIALECT}
    try:
        return None if path is None else read(path, header=True, **settings)
    except InputError as error:
        raise InputError(re.sub(f" --(?={'|'.join(_DIALECT)})", " --sites-", str(error))) from error
