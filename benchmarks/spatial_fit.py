"""The flexible fit: beside GPBoost on networks of usual size, and alone on a large one."""

import importlib.util
import os
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

import altmin
from altmin import spatial
from altmin.spatial.site_table import SiteTable

from harness import Row, race

REAL_SETS = ("irish_wind", "midwest_ozone", "german_pm10", "noaa_tmax")


def simulate(n_sites, n_times, gaps):
    rng = np.random.default_rng(0)
    points = rng.random((n_sites, 2))
    scaled = cdist(points, points) / 0.12
    truth = (1 + scaled) * np.exp(-scaled) + 0.1 * np.eye(n_sites)
    values = rng.multivariate_normal(np.zeros(n_sites), truth, n_times, method="cholesky")
    values[rng.random(values.shape) < gaps] = np.nan
    return values, points, truth


def gpboost_loglik(values, points, threads):
    import gpboost

    times, sites = np.nonzero(~np.isnan(values))
    model = gpboost.GPModel(
        gp_coords=points[sites],
        cov_function="exponential",
        cluster_ids=times,
        num_parallel_threads=threads,
    )
    # Its default, L-BFGS, is faster on these sets than its Fisher scoring.
    model.fit(y=values[times, sites])
    return -model.get_current_neg_log_likelihood()


def beside_gpboost(name, observations, sites):
    if importlib.util.find_spec("gpboost") is None:
        yield Row(f"fit, {name}", accuracy="GPBoost is not installed")
        return
    centred = observations - observations.mean()
    peer = partial(gpboost_loglik, centred.to_numpy(), SiteTable.parse(sites).network().points)
    times, (model, default, loglik, _) = race(
        lambda: spatial.fit(centred, sites, mean="zero", anisotropy=False),
        lambda: spatial.fit(observations, sites),
        partial(peer, threads=1),
        partial(peer, threads=os.cpu_count()),
        rounds=2,
    )
    jobs = [(f"isotropic fit, {name}", model, 20), ("the same, default options", default, 2)]
    for (job, result, target), time in zip(jobs, times, strict=False):
        yield Row(
            job, time, min(times[2:]), "GPBoost", at_least=target,
            accuracy=f"log-likelihood {result.loglik:.2f}, {loglik:.2f}",
            accurate=result.loglik > loglik,
        )  # fmt: skip


def real_tables(data):
    """Each real set's name, with its observations and sites if it is there."""
    for name in REAL_SETS:
        paths = [data / "spatial" / name / file for file in ("observations.csv", "sites.csv")]
        tables = [altmin.read_table(path) for path in paths if path.exists()]
        yield name, (tables[0].set_index("date"), tables[1]) if tables else None


def networks(data):
    for name, tables in real_tables(data):
        if tables is None:
            yield Row(f"fit, {name}", accuracy="the data set is absent")
        else:
            yield from beside_gpboost(name, *tables)
    for n_sites, n_times, gaps in ((30, 1000, 0.2), (100, 300, 0.5), (400, 40, 0.05)):
        values, points, _ = simulate(n_sites, n_times, gaps)
        job = f"{n_sites} sites × {n_times} times, {gaps:.0%} gaps"
        yield from beside_gpboost(job, pd.DataFrame(values), points)


def large(_data):
    values, points, truth = simulate(2000, 1000, 0.05)
    other = truth.copy()
    for mean in ("zero", "site"):
        fit = partial(spatial.fit, values, points, mean=mean, anisotropy=False)
        (ours, product), (model, _) = race(fit, lambda: truth @ other, rounds=2)
        error = np.linalg.norm(model.covariance() - truth) / np.linalg.norm(truth)
        yield Row(
            f'isotropic fit, 2,000 sites × 1,000 times, 5% gaps, mean="{mean}"', ours, product,
            "one matrix product", at_most=150, accuracy=f"error against the truth {error:.3f}",
            accurate=model.convergence.converged,
        )  # fmt: skip
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "network.npz", values=values, points=points)
        peak = float(subprocess.check_output([sys.executable, __file__, path]))
    yield Row("its peak memory, whole process", peak / 1e9, 1.0, "the limit", at_most=1, unit="GB")


if __name__ == "__main__":
    arrays = np.load(sys.argv[1])
    spatial.fit(arrays["values"], arrays["points"], anisotropy=False)
    # Linux's own record, as `getrusage` would include the peak of the parent process.
    print(1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]))
