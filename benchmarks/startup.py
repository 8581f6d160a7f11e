"""Whole processes, beside one that only imports NumPy, SciPy and pandas."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from completion_fit import ratings
from harness import Row, race
from kalman_filter import seasonal_series
from mixture_fit import simulated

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
        table = Path(scratch) / "table.csv"
        np.savetxt(table, simulated(300, 4, 3, 4)[0], delimiter=",")
        clusters = ALTMIN, "mixture", "fit", table
        series = Path(scratch) / "series.csv"
        np.savetxt(series, seasonal_series(144, 12))
        forecast = ALTMIN, "kalman", "forecast", series, "--season", "12", "--steps", "6"
        ratings(300, 200, 8000, seed=0).to_csv(stars := Path(scratch) / "stars.csv", index=False)
        factors = ALTMIN, "completion", "fit", stars
        jobs = {
            "`altmin --help`": (partial(run, ALTMIN, "--help"), 0.5),
            f"`altmin spatial fit`, {folder.name}": (partial(run, *fit), 2.5),
            "the same, first use after installing": (partial(first_use, *fit), 25),
            "`altmin correlation nearest`": (
                partial(run, ALTMIN, "correlation", "nearest", matrix),
                2.5,
            ),
            "`altmin mixture fit`, 300 rows": (partial(run, *clusters), 2.5),
            "`altmin mixture fit`, first use": (partial(first_use, *clusters), 25),
            "`altmin kalman forecast`, fit included": (partial(run, *forecast), 2.5),
            "`altmin kalman forecast`, first use": (partial(first_use, *forecast), 25),
            "`altmin completion fit`, 8,000 rows": (partial(run, *factors), 2.5),
            "`altmin completion fit`, first use": (partial(first_use, *factors), 25),
        }
        imports = partial(run, sys.executable, "-c", "import numpy, scipy.linalg, pandas")
        (baseline, *times), _ = race(imports, *(job for job, _ in jobs.values()), rounds=4)
    for (name, (_, cap)), time in zip(jobs.items(), times, strict=True):
        yield Row(name, time, baseline, "the imports", at_most=cap)
