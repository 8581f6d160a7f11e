"""A progress bar on standard error, for fits that take more than a moment."""

import math
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

QUIET_SECONDS = 0.7


class ProgressBar:
    """Shows how far the residual has fallen towards the tolerance, on a logarithmic scale."""

    def __init__(self, tol: float, max_sweeps: int) -> None:
        self._tol, self._max_sweeps = tol, max_sweeps
        self._due = time.monotonic() + QUIET_SECONDS
        self._worst = 0.0
        self._bar: Progress | None = None

    def update(self, sweeps: int, residual: float) -> None:
        self._worst = max(self._worst, residual)
        done = sweeps / max(self._max_sweeps, 1)
        if 0 < self._tol < residual:
            done = max(done, math.log(self._worst / residual) / math.log(self._worst / self._tol))
        self.show(done, f"sweep {sweeps}, residual {residual:.1e}")

    def show(self, done: float, description: str) -> None:
        if time.monotonic() >= self._due:
            bar = self._bar = self._bar or _open()
            bar.update(bar.task_ids[0], completed=done, description=description, refresh=True)

    def close(self) -> None:
        if self._bar is not None and not self._bar.disable:
            self._bar.stop()


def _open() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    console = Console(stderr=True)
    bar = Progress(
        "{task.description}",
        BarColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not (console.is_terminal or console.is_jupyter),
    )
    bar.add_task("", total=1.0)
    bar.start()
    # Ctrl-C can end the process at once, and must not leave the cursor hidden.
    console.show_cursor(True)
    return bar
