"""What every command does around its work: messages, exit status and Ctrl-C."""

import json
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import typer
from typer.core import TyperGroup

from altmin.core.chunks import is_lazy
from altmin.core.convergence import Convergence
from altmin.core.errors import InputError

BAD_INPUT, NOT_CONVERGED = 2, 3


class Printable(Protocol):
    def summary(self) -> str: ...

    def to_dict(self) -> dict[str, Any]: ...


class Result(Printable, Protocol):
    @property
    def convergence(self) -> Convergence: ...


class Commands(TyperGroup):
    """The root of the commands, through which each of them runs."""

    def invoke(self, ctx: Any) -> Any:
        with _interruptible(), _warning_lines(), _reported():
            return super().invoke(ctx)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Let Ctrl-C end the process at once, even inside LAPACK. `io.output` tidies up its drafts."""
    previous = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


@contextmanager
def _warning_lines() -> Iterator[None]:
    """Show each warning once, as one line."""
    shown: set[str] = set()

    def show_once(message: object, *_: object, **__: object) -> None:
        if (line := f"Warning: {message}") not in shown:
            shown.add(line)
            print(line, file=sys.stderr)

    with warnings.catch_warnings(action="always", category=UserWarning):
        warnings.showwarning = show_once
        yield


@contextmanager
def _reported() -> Iterator[None]:
    """Show bad input, or a lack of memory or disk, as one message with status 2."""
    try:
        try:
            yield
        finally:
            _flush()
    except BrokenPipeError:
        raise  # Typer ends quietly when a reader such as `head` has had enough.
    except (InputError, OSError, MemoryError) as error:
        lead = "Out of memory. " * isinstance(error, MemoryError)
        print(f"Error: {lead}{error}".strip(), file=sys.stderr)
        raise typer.Exit(BAD_INPUT) from error


def _flush() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        sys.stdout.close()  # Or the interpreter would try again at exit, and fail with status 120.
        raise


def check_paths(
    inputs: list[Path | None],
    out: Path | None,
    plot: Path | None,
    *others: Path | None,
    is_table: bool = False,
) -> None:
    """Refuse unusable output paths before the work, not after it."""
    from altmin.io.output import check_outputs, table_format

    check_outputs([out, plot, *others], inputs)
    for path in filter(None, (out, *others) if is_table else ()):
        table_format(path)
    if plot is not None:
        from altmin.plot.files import figure_format

        figure_format(plot)


def check_model_path(out: Path | None, instead: str) -> None:
    if out is not None and out.suffix.lower() in (".csv", ".tsv", ".parquet"):
        raise InputError(f"--out saves the model, as .npz. {instead}.")


def load_model(path: Path, kind: str) -> Any:
    from altmin.loading import load

    if (found := (model := load(path)).kind.split()[0]) != kind:
        raise InputError(f"{path} is not a {kind} model, but a {found} one.")
    return model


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
