"""The vector functions, against NumPy's."""

import numba
import numpy as np
from numpy.testing import assert_allclose

from altmin.core import lane_functions, lanes


@numba.njit
def exp_and_log(values, out):
    for i in range(len(values)):
        x = lanes.load(values, (i,))
        lanes.store(out, (0, i), lane_functions.exp(x))
        lanes.store(out, (1, i), lane_functions.log(x * x))


def test_exp_and_log_are_right_to_rounding(rng):
    values, out = rng.uniform(-1, 1, (400, lanes.WIDTH)), lanes.aligned_zeros(2, 400)
    values *= np.geomspace(1e-9, 690, 400)[:, None]
    exp_and_log(values, out)
    assert (np.abs(out[0] / np.exp(values) - 1) < 5e-16 * (2 + np.abs(values))).all()
    assert_allclose(out[1], np.log(values**2), rtol=1e-15)
