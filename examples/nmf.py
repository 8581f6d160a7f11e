"""Non-negative matrix factorisation, X ≈ WH, by proximal-gradient steps on each factor (PALM)."""

import numpy as np

import altmin

rng = np.random.default_rng(0)
X = rng.exponential(size=(60, 4)) ** 2 @ rng.exponential(size=(4, 30)) ** 2 + rng.random((60, 30))

positive = altmin.prox.nonnegative()
result = altmin.minimize(
    lambda w, h: np.sum((w @ h - X) ** 2) / 2,
    lambda generator: {"w": generator.random((60, 4)), "h": generator.random((4, 30))},
    {
        "w": altmin.ProximalGradient(lambda w, h: (w @ h - X) @ h.T, positive),
        "h": altmin.ProximalGradient(lambda w, h: w.T @ (w @ h - X), positive),
    },
    restarts=3,
)
print(result.summary())
