"""Whole processes, beside one that only imports NumPy, SciPy and pandas."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import Row, race

ALTMIN = Path(sys.executable).with_name("altmin")


def run(*command, **variables):
    environment = {**os.environ, **variables}
    return subprocess.run(command, env=environment, check=True, capture_output=True, text=True)


def first_use(*command):
    with tempfile.TemporaryDirectory() as empty_cache:
        return run(*command, NUMBA_CACHE_DIR=empty_cache)


def rows(data):
    with tempfile.TemporaryDirectory() as scratch:
        folder = data / "spatial" / "german_pm10"
        if not folder.is_dir():
            run(ALTMIN, "demo", "--out", folder := Path(scratch) / "demo")
        fit = (
            ALTMIN,
            "spatial",
            "fit",
            folder / "observations.csv",
            "--sites",
            folder / "sites.csv",
        )
        (matrix := Path(scratch) / "matrix.csv").write_text("1,.9,.7\n.9,1,-.4\n.7,-.4,1\n")
        jobs = {
            "`altmin --help`": (partial(run, ALTMIN, "--help"), 0.5),
            f"`altmin spatial fit`, {folder.name}": (partial(run, *fit), 2.5),
            "the same, first use after installing": (partial(first_use, *fit), 25),
            "`altmin correlation nearest`": (
                partial(run, ALTMIN, "correlation", "nearest", matrix),
                2.5,
            ),
        }
        imports = partial(run, sys.executable, "-c", "import numpy, scipy.linalg, pandas")
        (baseline, *times), _ = race(imports, *(job for job, _ in jobs.values()), rounds=4)
    for (name, (_, cap)), time in zip(jobs.items(), times, strict=True):
        yield Row(name, time, baseline, "the imports", at_most=cap)
