"""The vector functions, against NumPy's."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from altmin.core import blocks, lane_functions, lanes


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


@pytest.mark.parametrize("orders", [[0, 1, 2, 3, 3, 4, 5, 8, 9, 17, 30], [5, 30], [0] * 6])
def test_inverses_of_blocks_equal_numpy_s(rng, orders):
    root = rng.standard_normal((30, 60))
    matrix, counts = root @ root.T, rng.random(len(orders))
    picks = [np.sort(rng.permutation(30)[:k]) for k in orders]
    parts = [matrix[np.ix_(own, own)] for own in picks]
    expected = np.concatenate([np.linalg.inv(own).ravel() for own in parts])
    given = np.concatenate(picks), np.cumsum([0, *orders]), counts, np.empty(len(expected))
    logdet = blocks.invert(matrix, *given)
    np.testing.assert_allclose(given[-1], expected, atol=1e-14)
    assert logdet == pytest.approx(counts @ [np.linalg.slogdet(own)[1] for own in parts])
    if any(orders):
        with pytest.raises(np.linalg.LinAlgError):
            blocks.invert(matrix - 20 * np.eye(30), *given)
