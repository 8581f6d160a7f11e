"""The `altmin` command. Commands import the library only when they run, to keep help quick."""

import gc

from altmin.cli.app import app


def main() -> None:
    """Run the command named by the process's arguments."""
    # Collecting among the libraries' objects, as they load and at exit, is a fifth of a small job.
    gc.set_threshold(200_000)
    try:
        app(prog_name="altmin")
    finally:
        gc.freeze()
