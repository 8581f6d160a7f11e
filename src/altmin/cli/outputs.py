"""What commands write and print."""

import json
from pathlib import Path
from typing import Any, Protocol

import typer

from altmin.cli.running import NOT_CONVERGED
from altmin.core.chunks import is_lazy
from altmin.core.convergence import Convergence
from altmin.core.errors import InputError


class Printable(Protocol):
    def summary(self) -> str: ...

    def to_dict(self) -> dict[str, Any]: ...


class Result(Printable, Protocol):
    @property
    def convergence(self) -> Convergence: ...


def check_paths(
    inputs: list[Path | None],
    out: Path | None,
    plot: Path | None,
    *others: Path | None,
    is_table: bool = False,
) -> None:
    """Refuse unusable output paths before the work, not after it."""
    from altmin.io.output import TABLE_FORMATS, check_outputs, table_format

    check_outputs([out, plot, *others], inputs)
    for path in filter(None, (out, *others) if is_table else ()):
        table_format(path)
    if out is not None and not is_table and out.suffix.lower() in TABLE_FORMATS:
        raise InputError(f"--out saves the model, as .npz, so it cannot be the table {out}.")
    if plot is not None:
        from altmin.plot.files import figure_format

        figure_format(plot)


def deliver(table: Any, path: Path | None, *, quiet: bool = False, header: bool = True) -> None:
    """Write a table to `path` and say so, or else print it."""
    from altmin.io.output import write_parts, write_table

    if is_lazy(table) and path is not None and path.suffix.lower() not in (".csv", ".tsv"):
        count = write_parts(table, path)
    else:
        if is_lazy(table):
            from altmin.io.lazy_table import LazyTable

            table = LazyTable(table).gathered("Writing one file, and not a .parquet folder,", 3)
        write_table(table, path, header=header)
        count = len(table)
    if path is not None and not quiet:
        print(f"Wrote {count:,} rows × {len(table.columns):,} columns to {path}.")


def deliver_filled(found: Any, out: Path | None, std_out: Path | None) -> None:
    """What an `impute` gave: one table, or for `std_out` two. Data with no header get none."""
    import pandas as pd

    for table, path in zip([found] if std_out is None else found, (out, std_out), strict=False):
        own = table if hasattr(table, "columns") else pd.DataFrame(table)
        deliver(own, path, quiet=out is None, header=own.columns.dtype.kind == "O")


def show(result: Printable, as_json: bool) -> None:
    if as_json:
        # Strict JSON has no NaN or infinity.
        fields = json.loads(json.dumps(result.to_dict()), parse_constant=lambda _: None)
        print(json.dumps(fields))
    else:
        print(result.summary())


def finish(result: Result, as_json: bool) -> None:
    """Print `result`, and exit with status 3 if its fit did not converge."""
    show(result, as_json)
    if result.convergence.failed:
        raise typer.Exit(NOT_CONVERGED)
