"""A neural network learns to start a family of problems: the lasso on a blurred spectrum.

The spectrum has lines at known places, and their heights differ from one instance to the next.
"""

import numpy as np
from sklearn.neural_network import MLPRegressor

import altmin

PLACES = np.arange(60)
BLUR = np.exp(-(((PLACES[:, None] - PLACES) / 3) ** 2) / 2)
LINES, PENALTY = [12, 22, 35, 47], 0.05


def solve(spectrum, proposal=None):
    step = altmin.ProximalGradient(lambda x: BLUR @ (BLUR @ x - spectrum), altmin.prox.l1(PENALTY))
    return altmin.minimize(
        lambda x: np.sum((BLUR @ x - spectrum) ** 2) / 2 + PENALTY * np.abs(x).sum(),
        {"x": np.zeros(60)},
        {"x": step},
        proposal=proposal,
    )


rng = np.random.default_rng(0)
spectra = rng.uniform(1, 3, (80, 4)) @ BLUR[LINES] + rng.normal(0, 1e-3, (80, 60))
known, unseen = spectra[:60], spectra[60:]
network = MLPRegressor(
    hidden_layer_sizes=16, activation="tanh", solver="lbfgs", max_iter=5000, random_state=0
)
learned = altmin.LearnedStart(network, known, [solve(spectrum) for spectrum in known])

plain = [solve(spectrum) for spectrum in unseen]
helped = [solve(spectrum, learned.propose(spectrum)) for spectrum in unseen]
sweeps = [np.mean([result.convergence.sweeps for result in own]) for own in (plain, helped)]
print(f"On unseen instances, {sweeps[0]:.1f} sweeps became {sweeps[1]:.1f}.")
