"""Options that several commands share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

Command = TypeVar("Command", bound=Callable[..., None])
_READING = "Reading files (needed only where a file is ambiguous)"


def reading_option(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel=_READING, show_default=False)


Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Out = Annotated[Path | None, typer.Option(help="Save the model here, for `altmin.load`.")]
TableOut = Annotated[
    Path | None, typer.Option(help="A .csv, .tsv or .parquet file. By default, print CSV.")
]
Plot = Annotated[Path | None, typer.Option(help="Draw a figure: .png, .svg, .pdf or .jpg.")]
StdOut = Annotated[Path | None, typer.Option(help="Write the standard deviations here.")]
Tol = Annotated[float | None, typer.Option(help="The residual at which the fit has converged.")]
MaxSweeps = Annotated[int | None, typer.Option(help="The most sweeps that the fit may take.")]
Seed = Annotated[int, typer.Option(min=0, help="The seed of the random numbers.")]
SavedModel = Annotated[Path, typer.Argument(help="A model saved by `fit --out`.")]
Weights = Annotated[str | None, typer.Option(help="The column that weights the rows.")]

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


def only_given(**values: Any) -> dict[str, Any]:
    """Without the options left at None, so that the library's defaults hold."""
    return {name: value for name, value in values.items() if value is not None}


def listed(text: str | None) -> list[str] | None:
    return text.split(",") if text else None
