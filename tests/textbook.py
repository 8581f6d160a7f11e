"""Slow, plain versions of what the library computes, and data to try them on."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag, null_space
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from scipy.stats import Covariance, multivariate_normal

import altmin

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"


def real_folder(name):
    if not (REAL_DATA / name).is_dir():
        pytest.skip(f"the {name} data are not distributed with altmin")
    return REAL_DATA / name


def real_files(name):
    """The paths of a real network's observations and sites."""
    folder = real_folder(f"spatial/{name}")
    return folder / "observations.csv", folder / "sites.csv"


def loglik(values, covariance, mean=0.0):
    """The sum over rows of the Gaussian log-density of each row's observed cells."""
    total, covariance = 0.0, np.asarray(covariance)
    for row in np.asarray(values) - np.asarray(mean):
        seen = ~np.isnan(row)
        block = covariance[np.ix_(seen, seen)]
        squares = row[seen] @ np.linalg.solve(block, row[seen])
        total -= (np.linalg.slogdet(block)[1] + squares + seen.sum() * np.log(2 * np.pi)) / 2
    return total


def stacked(values, covariance, design):
    """All observed cells as one vector, with its covariance and its design."""
    seen = ~np.isnan(values).ravel()
    joint = block_diag(*[covariance] * len(values))[np.ix_(seen, seen)]
    return values.ravel()[seen], joint, np.tile(design, (len(values), 1))[seen]


def best_mean(values, covariance, design):
    """Generalised least squares."""
    vector, joint, columns = stacked(values, covariance, design)
    weighted = np.linalg.solve(joint, columns)
    return np.linalg.solve(weighted.T @ columns, weighted.T @ vector)


def restricted_loglik(values, covariance, design):
    """The density of orthonormal contrasts, with the constant that lme4 uses."""
    vector, joint, columns = stacked(values, covariance, design)
    contrasts = null_space(columns.T)
    density = multivariate_normal(cov=contrasts.T @ joint @ contrasts).logpdf(vector @ contrasts)
    return density - np.linalg.slogdet(columns.T @ columns)[1] / 2


def draw(rng, covariance, n_times, gaps=0.0):
    values = rng.multivariate_normal(np.zeros(len(covariance)), covariance, n_times, method="eigh")
    values[rng.random(values.shape) < gaps] = np.nan
    return values


def network(seed=0, n_sites=25, n_times=60, gaps=0.1, dimensions=2):
    """Values, coordinates and the true covariance: exponential, with a nugget of 0.2."""
    rng = np.random.default_rng(seed)
    points = rng.uniform(0, 10, (n_sites, dimensions))
    truth = 2 * np.exp(-cdist(points, points) / 3) + 0.2 * np.eye(n_sites)
    return draw(rng, truth, n_times, gaps), points, truth


def tables(seed=0, n_sites=8, n_times=30, gaps=0.1):
    """A network as labelled tables, rounded so that text files hold it exactly."""
    values, points, _ = network(seed, n_sites, n_times, gaps)
    names = pd.Index([f"{number:03d}" for number in range(1, n_sites + 1)], name="site")
    days = pd.date_range("2020-01-01", periods=n_times, name="date")
    observations = pd.DataFrame(values + 5, index=days, columns=names).round(2)
    return observations, pd.DataFrame(points, index=names, columns=["x", "y"]).round(4)


def relative_error(matrix, truth):
    return np.linalg.norm(np.asarray(matrix) - np.asarray(truth)) / np.linalg.norm(truth)


def real_tables(name):
    observations, sites = map(altmin.read_table, real_files(name))
    return observations.set_index("date"), sites


def deviance(matrix, sample_cov):
    """log det Ω + tr(Ω⁻¹Y), for a positive definite Ω."""
    return (
        2 * np.log(np.linalg.cholesky(matrix).diagonal()).sum()
        + np.linalg.solve(matrix, sample_cov).trace()
    )


def mirrored(matrix):
    """The part above the diagonal, on both sides of it."""
    return np.triu(matrix, 1) + np.triu(matrix, 1).T


def noisy_correlation(rng, size):
    return mirrored(rng.uniform(-1, 1, (size, size))) + np.eye(size)


def assert_valid_correlation(matrix):
    assert (matrix == matrix.T).all()
    assert (matrix.diagonal() == 1).all()
    np.linalg.cholesky(matrix)


def clustered(rng, n, d, k, apart=6):
    """Rows from k unequal Gaussian clusters, and their model."""
    roots = rng.standard_normal((k, d, d + 3))
    means = rng.standard_normal((k, d)) * apart / np.sqrt(d)
    truth = altmin.mixture.Model(rng.dirichlet(np.full(k, 5)), means, roots @ roots.mT / (d + 3))
    return truth.simulate(n, seed=rng.integers(1000)), truth


def mixture_loglik(rows, model):
    """The sum over rows of the log-density of each row's observed cells."""
    total, gaps = 0.0, np.isnan(rows)
    for seen in ~np.unique(gaps[~gaps.all(axis=1)], axis=0):
        own, logs = rows[(gaps != seen).all(axis=1)][:, seen], []
        for weight, mean, covariance in zip(
            model.weights, model.means, model.covariances, strict=True
        ):
            root = Covariance.from_cholesky(np.linalg.cholesky(covariance[np.ix_(seen, seen)]))
            logs.append(np.log(weight) + multivariate_normal(mean[seen], root).logpdf(own))
        total += logsumexp(logs, axis=0).sum()
    return total


def random_state_space(rng, dx, dz, steps=None, du=2):
    """The matrices of a model, which all vary if given `steps`."""
    lead = () if steps is None else (steps,)

    def covariance(size, lead=lead):
        roots = rng.standard_normal((*lead, size, size + 2))
        return roots @ roots.mT / (size + 2)

    return {
        "transition": rng.standard_normal((*lead, dx, dx)) * 0.6 / np.sqrt(dx),
        "observation": rng.standard_normal((*lead, dz, dx)),
        "process_noise": covariance(dx),
        "observation_noise": covariance(dz),
        "control": rng.standard_normal((*lead, dx, du)) if du else None,
        "initial_mean": rng.standard_normal(dx),
        "initial_cov": covariance(dx, ()),
    }


def dense_smoother(matrices, z, controls=None):
    """The mean (T, dx), covariance (T, dx, T, dx) and log-likelihood from the joint Gaussian."""
    steps, dx = len(z), len(matrices["initial_mean"])
    f, h, q, r = (
        np.broadcast_to(matrices[name], (steps, *np.shape(matrices[name])[-2:]))
        for name in ("transition", "observation", "process_noise", "observation_noise")
    )
    drifts = (
        np.zeros((steps, dx))
        if controls is None
        else (matrices["control"] @ controls[..., None])[..., 0]
    )
    drifts[0] = matrices["initial_mean"]
    differences = np.eye(steps * dx)
    differences[dx:, : -dx or None] -= block_diag(*f[1:]) if steps > 1 else 0
    spread = np.linalg.inv(differences)
    mean, covariance = (
        spread @ drifts.ravel(),
        spread @ block_diag(matrices["initial_cov"], *q[1:]) @ spread.T,
    )
    seen = ~np.isnan(z.ravel())
    design, noise = block_diag(*h)[seen], block_diag(*r)[np.ix_(seen, seen)]
    total, errors = design @ covariance @ design.T + noise, z.ravel()[seen] - design @ mean
    gain = np.linalg.solve(total, design @ covariance).T
    loglik = (
        -(np.linalg.slogdet(2 * np.pi * total)[1] + errors @ np.linalg.solve(total, errors)) / 2
    )
    covariance = (covariance - gain @ design @ covariance).reshape(steps, dx, steps, dx)
    return (mean + gain @ errors).reshape(steps, dx), covariance, loglik
