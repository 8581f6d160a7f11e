"""What every command does around its work: messages, exit status and Ctrl-C."""

import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer
from typer.core import TyperGroup

from altmin.core.errors import InputError

BAD_INPUT, NOT_CONVERGED = 2, 3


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
