"""The `altmin` command. Commands import the library only when they run, to keep help quick."""

import gc
import io
import sys

from altmin.cli.app import app


def main() -> None:
    """Run the command named by the process's arguments."""
    # Collecting among the libraries' objects, as they load and at exit, is a fifth of a small job.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        app(prog_name="altmin")
    finally:
        gc.freeze()
