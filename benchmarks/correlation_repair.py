"""The nearest correlation matrix, beside R's nearPD and one eigendecomposition."""

from functools import partial

import numpy as np

from altmin import correlation

from harness import Row, RSession, race

NEAR_PD = "nearPD(A, corr = TRUE, maxit = 1000, base.matrix = TRUE)$normF"


def pairwise_deleted(size, n_rows, missing):
    generator = np.random.default_rng(size)
    common = generator.standard_normal((n_rows, 5)) @ generator.standard_normal((5, size))
    data = common / 2 + generator.standard_normal((n_rows, size))
    data[generator.random(data.shape) < missing] = np.nan
    return correlation.pairwise(data)


def beside_eigh(job, matrix, cap, rounds=3, **options):
    sides = partial(correlation.nearest, matrix, **options), partial(np.linalg.eigh, matrix)
    (ours, eigh), (repair, _) = race(*sides, rounds=rounds)
    accuracy = f"distance {repair.distance:.7f}, gap {repair.gap:.0e}"
    return Row(job, ours, eigh, "one `eigh`", at_most=cap, accuracy=accuracy)


def beside_near_pd(job, matrix, session):
    if session is None:
        return Row(job, yardstick="R's nearPD")
    session.assign("A", matrix)
    sides = partial(correlation.nearest, matrix), partial(session.number, NEAR_PD)
    times, (repair, theirs) = race(*sides, rounds=2)
    accuracy = f"distance {repair.distance:.7f}, {theirs:.7f}"
    accurate = repair.distance <= theirs * (1 + 1e-6)
    return Row(job, *times, "R's nearPD", at_least=100, accuracy=accuracy, accurate=accurate)


def rows(data):
    session = RSession.if_installed("Matrix")
    for size, n_rows, missing in ((500, 250, 0.3), (1000, 500, 0.3), (700, 200, 0.6)):
        matrix, _ = pairwise_deleted(size, n_rows, missing)
        job = f"nearest correlation, {size:,} variables, {n_rows} rows, {missing:.0%} gaps"
        yield beside_near_pd(job, matrix, session)
        yield beside_eigh("the same", matrix, 8)
    if (banks := data / "correlation" / "bccd16.npz").exists():
        yield beside_eigh("nearest correlation, bccd16 (3,250)", np.load(banks)["A"], 8, rounds=1)
    matrix, counts = pairwise_deleted(500, 250, 0.3)
    groups = np.arange(500) // 10
    spread = np.exp(np.random.default_rng(0).standard_normal(matrix.shape))
    for name, options in {
        "50 fixed blocks": {"fixed": groups[:, None] == groups},
        "weighted by pairs": {"weights": counts},
        "log-normal entry weights": {"weights": spread * spread.T},
        "bounds, a floor and weights": {"lower": -0.2, "min_eigenvalue": 0.01, "weights": counts},
    }.items():
        yield beside_eigh(f"nearest correlation, 500 variables, {name}", matrix, 100, **options)
