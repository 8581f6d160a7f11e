"""A simulated station network with gaps, fitted and drawn against its truth."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from altmin import plot, spatial
from altmin.core.arrays import FloatArray
from altmin.core.errors import InputError
from altmin.io.output import atomic_file
from altmin.io.reader import read_table
from altmin.spatial.network import Network

TRUE_NUGGET = 0.6
_N_SITES, _N_DAYS = 80, 730


def true_curve(kilometres: FloatArray) -> FloatArray:
    """Local weather and regional weather: a shape that no single textbook model has."""
    return 2.0 * np.exp(-kilometres / 40) + 3.0 * np.exp(-((kilometres / 280) ** 2))


@dataclass(frozen=True)
class Demo:
    """The fitted model, its largest error as a fraction of the variance, and the files written."""

    model: spatial.Model
    error: float
    observations: Path
    sites: Path
    figure: Path


def simulate(seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Daily observations, with stray gaps and month-long outages, and the table of sites."""
    rng = np.random.default_rng(seed)
    names = pd.Index([f"S{number:02d}" for number in range(1, _N_SITES + 1)], name="site")
    places = rng.uniform((6, 47), (15, 54), (_N_SITES, 2)).round(4)
    sites = pd.DataFrame(places, index=names, columns=["lon", "lat"])
    covariance = true_curve(np.sqrt(Network(places, True, names).sq_chords()))
    covariance += TRUE_NUGGET * np.eye(_N_SITES)
    means = rng.normal(12, 2, _N_SITES)
    values = rng.multivariate_normal(means, covariance, _N_DAYS, method="cholesky").round(2)
    since_outage = np.arange(_N_DAYS)[:, None] - rng.integers(0, _N_DAYS, _N_SITES)
    values[(rng.random(values.shape) < 0.06) | (since_outage // 30 == 0)] = np.nan
    days = pd.date_range("2024-01-01", periods=_N_DAYS, name="date")
    return pd.DataFrame(values, index=days, columns=names), sites


def run(folder: Path, seed: int = 0) -> Demo:
    """Write the two input files into `folder`, fit them, and draw the fit there too."""
    observations, sites, figure = (
        folder / name for name in ("observations.csv", "sites.csv", "fit.png")
    )
    contents = {
        path: table.to_csv(lineterminator="\n").encode()
        for path, table in zip((observations, sites), simulate(seed), strict=True)
    }
    for path, content in contents.items():
        # These are the names that users give their own files.
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} exists and holds other data. Choose a folder with --out.")
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        with atomic_file(path) as stream:
            stream.write(content)

    table = read_table(observations)
    model = spatial.fit(table, read_table(sites))
    plot.save(plot.covariance_curve(model, table, truth=true_curve), figure)
    distances = spatial.pair_covariances(model, table)["distance"].to_numpy()
    error = np.abs(model.curve(distances) - true_curve(distances)).max() / model.variance
    return Demo(model, float(error), observations, sites, figure)
