"""Robust PCA: a matrix as a low-rank one plus a few gross errors. Each update is one prox."""

import numpy as np

import altmin
from altmin import prox

rng = np.random.default_rng(0)
TRUTH = rng.standard_normal((30, 2)) @ rng.standard_normal((2, 20))
M = TRUTH + 10 * (rng.random(TRUTH.shape) < 0.05) + rng.normal(0, 0.01, TRUTH.shape)
RANK_WEIGHT, ERROR_WEIGHT = 0.1, 0.1 / np.sqrt(30)


def objective(low, errors):
    penalty = RANK_WEIGHT * np.linalg.norm(low, "nuc") + ERROR_WEIGHT * np.abs(errors).sum()
    return np.sum((M - low - errors) ** 2) / 2 + penalty


result = altmin.minimize(
    objective,
    {"low": np.zeros_like(M), "errors": np.zeros_like(M)},
    {
        "errors": lambda low, errors: prox.l1(ERROR_WEIGHT)(M - low),
        "low": lambda low, errors: prox.nuclear_norm(RANK_WEIGHT)(M - errors),
    },
)
print(result.summary())
print(f"The low-rank part is off by {np.std(result.solution['low'] - TRUTH) / TRUTH.std():.1%}.")
