"""Two Poisson laws with close means, by EM.

The data are Hasselblad's (1969): the days on which The Times had 0, 1, 2, … notices of the death
of a woman over eighty.
"""

import numpy as np
from scipy.stats import poisson

import altmin

DAYS = np.array([162, 267, 271, 185, 111, 61, 27, 8, 3, 1])
NOTICES = np.arange(10)


def e_step(params):
    joint = params["weights"] * poisson.pmf(NOTICES[:, None], params["means"])
    chances = joint.sum(axis=1)
    return joint * (DAYS / chances)[:, None], DAYS @ np.log(chances)


def m_step(days):
    return {"weights": days.sum(axis=0) / DAYS.sum(), "means": NOTICES @ days / days.sum(axis=0)}


start = {"weights": [0.5, 0.5], "means": [1.0, 3.0]}
result = altmin.em(e_step, m_step, start)
print(result.summary(), result.solution, sep="\n")
