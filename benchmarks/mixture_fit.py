"""Gaussian mixtures, beside scikit-learn and mclust."""

import importlib.util
import warnings
from functools import partial

import numpy as np

from altmin import mixture

from harness import Row, RSession, race

SWEEPS = {(1_000_000, 2, 8): 30, (200_000, 16, 16): 12, (50_000, 64, 8): 6, (300_000, 5, 11): 12}
MCLUST = "max(mclustBIC(X, verbose = FALSE), na.rm = TRUE)"


def simulated(n, d, k, apart, seed=0):
    """Rows from k unequal clusters whose means are about `apart` deviations from each other."""
    generator = np.random.default_rng(seed)
    roots = generator.standard_normal((k, d, d + 2)) * generator.uniform(0.5, 1.5, (k, 1, 1))
    means = generator.standard_normal((k, d)) * apart * k ** (1 / d) / np.sqrt(2 * d)
    truth = mixture.Model(generator.dirichlet(np.full(k, 2)), means, roots @ roots.mT / (d + 2))
    return truth.simulate(n, seed=seed), truth


def by_scikit_learn(rows, k, **options):
    from sklearn.mixture import GaussianMixture

    with warnings.catch_warnings(action="ignore"):
        return GaussianMixture(k, random_state=0, **options).fit(rows)


def ours_from(rows, start, sweeps):
    with warnings.catch_warnings(action="ignore"):
        return mixture.fit(rows, start=start, tol=0, max_sweeps=sweeps, accelerate=False)


def theirs_from(rows, start, sweeps):
    given = {
        "weights_init": start.weights,
        "means_init": start.means,
        "precisions_init": np.linalg.inv(start.covariances),
    }
    return by_scikit_learn(rows, len(start.weights), tol=0, max_iter=sweeps, reg_covar=0, **given)


def sweeps(_data):
    """A sweep is the difference between a long run and a short one."""
    for (n, d, k), target in SWEEPS.items():
        job = f"mixture sweep, ({n:,}, {d}, {k})"
        if importlib.util.find_spec("sklearn") is None:
            yield Row(job, yardstick="scikit-learn")
            continue
        rows, _ = simulated(n, d, k, 3)
        # From here EM is far from converging, so every sweep is run.
        start = mixture.Model(np.full(k, 1 / k), rows[:k] / 10, [np.cov(rows.T)] * k)
        runs = [(ours_from, 5), (ours_from, 15), (theirs_from, 1), (theirs_from, 5)]
        times, fits = race(*(partial(fit, rows, start, count) for fit, count in runs))
        accuracy = f"means differ by {np.abs(fits[0].means - fits[3].means_).max():.0e}"
        ours, theirs = (times[1] - times[0]) / 10, (times[3] - times[2]) / 4
        yield Row(job, ours, theirs, "scikit-learn", at_least=target, accuracy=accuracy)


def whole_fits(_data):
    if importlib.util.find_spec("sklearn") is None:
        yield Row("whole mixture fit", yardstick="scikit-learn")
        return
    for n, d, k, apart in (
        (1_000_000, 2, 8, 4),
        (100_000, 8, 6, 3),
        (50_000, 16, 12, 8),
        (2000, 4, 4, 3),
    ):
        rows, _ = simulated(n, d, k, apart)
        peers = {"scikit-learn": {}, "scikit-learn, `n_init=10`": {"n_init": 10}}
        sides = [partial(by_scikit_learn, rows, k, **options) for options in peers.values()]
        (ours, *times), (model, *fits) = race(partial(mixture.fit, rows, k), *sides, rounds=2)
        for name, time, fit in zip(peers, times, fits, strict=True):
            loglik = fit.score(rows) * n
            accuracy = f"log-likelihood {model.loglik:.1f}, {loglik:.1f}"
            job = "the same" if peers[name] else f"whole mixture fit, ({n:,}, {d}, {k})"
            yield Row(
                job, ours, time, name, 10, accuracy=accuracy, accurate=model.loglik > loglik - 0.01
            )


def choices(_data):
    session = RSession.if_installed("mclust")
    for n, d, k in ((200, 4, 3), (2000, 5, 4), (20_000, 3, 6)):
        job = f"choice among 14 structures and 1 to 9 components, ({n:,}, {d})"
        if session is None:
            yield Row(job, yardstick="mclust")
            continue
        rows, _ = simulated(n, d, k, 4)
        session.assign("X", rows)
        ours = partial(mixture.fit, rows, range(1, 10), covariance="auto")
        times, (model, bic) = race(ours, partial(session.number, MCLUST), rounds=1)
        accuracy = f"BIC {model.bic:.1f}, {-bic:.1f}"
        yield Row(job, *times, "mclust", 5, accuracy=accuracy, accurate=model.bic < 0.01 - bic)
