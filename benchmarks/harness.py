"""Timing two sides fairly, and the rows of the table."""

import math
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Row:
    """Our measurement beside a yardstick's, with a floor on theirs/ours or a cap on ours/theirs."""

    job: str
    ours: float = math.nan
    theirs: float = math.nan
    yardstick: str = ""
    at_least: float | None = None
    at_most: float | None = None
    accuracy: str = ""
    accurate: bool = True
    unit: str = "s"

    def cells(self):
        if math.isnan(self.ours):
            return [self.job, "", self.yardstick, "", "", "skipped", self.accuracy]
        if self.at_least is not None:
            ratio = self.theirs / self.ours
            shown, target, met = (
                f"{ratio:,.1f}× faster",
                f"≥ {self.at_least:,}",
                ratio >= self.at_least,
            )
        else:
            ratio = self.ours / self.theirs
            shown, target, met = f"{ratio:.2f}× as much", f"≤ {self.at_most}", ratio <= self.at_most
        return [
            self.job,
            self._amount(self.ours),
            f"{self._amount(self.theirs)}, {self.yardstick}",
            shown,
            target,
            "yes" if met and self.accurate else "NO",
            self.accuracy,
        ]

    def _amount(self, value):
        if self.unit == "s" and value < 1:
            return f"{value * 1e3:.3g} ms"
        return f"{value:,.0f} {self.unit}" if value >= 100 else f"{value:.3g} {self.unit}"


def race(*sides, rounds=3):
    """The best time and the last result of each side, taking turns after a warm-up.

    A quick side repeats within its turn, so that threads left spinning by another can settle.
    """
    results = [side() for side in sides]
    best = [math.inf] * len(sides)
    for _ in range(rounds):
        for i, side in enumerate(sides):
            turn_ends = time.perf_counter() + 0.4
            while (start := time.perf_counter()) < turn_ends:
                results[i] = side()
                best[i] = min(best[i], time.perf_counter() - start)
    return best, results


class RSession:
    """One R process, so that its side of a race pays for neither start-up nor files."""

    def __init__(self, library):
        self._folder = tempfile.TemporaryDirectory()
        self._process = subprocess.Popen(
            ["R", "--no-echo", "--no-save"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.number(f"{{suppressMessages(library({library})); 0}}")

    @classmethod
    def if_installed(cls, library):
        probe = ["Rscript", "-e", f"library({library})"]
        found = (
            shutil.which("Rscript") and not subprocess.run(probe, capture_output=True).returncode
        )
        return cls(library) if found else None

    def assign(self, name, matrix):
        matrix.T.tofile(path := Path(self._folder.name) / name)
        read = f"readBin('{path.as_posix()}', 'double', {matrix.size})"
        self.number(f"{{{name} <- matrix({read}, {len(matrix)}); 0}}")

    def number(self, expression):
        print(f"cat(sprintf('%.17g\\n', {expression}))", file=self._process.stdin, flush=True)
        return float(self._process.stdout.readline())
