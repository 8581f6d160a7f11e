"""A CP decomposition by ALS. Its factors are so alike that plain alternation crawls."""

import numpy as np

import altmin

rng = np.random.default_rng(0)
FACTORS = rng.standard_normal((3, 12, 1)) + 0.25 * rng.standard_normal((3, 12, 3))
T = np.einsum("ir,jr,kr->ijk", *FACTORS) + rng.normal(0, 1e-3, (12, 12, 12))


def objective(a, b, c):
    return np.sum((T - np.einsum("ir,jr,kr->ijk", a, b, c)) ** 2)


def best(subscripts, first, second):
    products = np.einsum(subscripts, T, first, second)
    return np.linalg.solve((first.T @ first) * (second.T @ second), products).T


start = dict(zip("abc", rng.standard_normal((3, 12, 3)), strict=True))
updates = {
    "a": lambda a, b, c: best("ijk,jr,kr->ri", b, c),
    "b": lambda a, b, c: best("ijk,ir,kr->rj", a, c),
    "c": lambda a, b, c: best("ijk,ir,jr->rk", a, b),
}
result = altmin.minimize(objective, start, updates)
print(result.summary())
