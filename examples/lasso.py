"""The lasso, by proximal-gradient steps. The intercept has an exact update."""

import numpy as np

import altmin

rng = np.random.default_rng(0)
X = rng.standard_normal((80, 200))
y = 3 + X[:, :5] @ [4, -3, 2, -2, 1] + rng.normal(0, 0.5, 80)
ALPHA = 0.1


def objective(slopes, intercept):
    return np.mean((y - intercept - X @ slopes) ** 2) / 2 + ALPHA * np.abs(slopes).sum()


def gradient(slopes, intercept):
    return X.T @ (intercept + X @ slopes - y) / len(y)


result = altmin.minimize(
    objective,
    {"slopes": np.zeros(200), "intercept": 0.0},
    {
        "intercept": lambda slopes, intercept: np.mean(y - X @ slopes),
        "slopes": altmin.ProximalGradient(gradient, altmin.prox.l1(ALPHA)),
    },
)
print(result.summary())
print("The slopes that are not zero:", np.flatnonzero(result.solution["slopes"]))
