"""Rank limits, factors and shrinking."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq, minimize

import altmin
from altmin import correlation

from textbook import assert_valid_correlation, mirrored, noisy_correlation


def test_a_planted_rank_is_recovered_through_unknown_entries(rng):
    truth = np.corrcoef(rng.standard_normal((15, 4)))
    hidden = np.where(mirrored(rng.random((15, 15)) < 0.3), np.nan, truth)
    repair = correlation.nearest(hidden, rank=3)
    assert_allclose(repair.matrix, truth, atol=1e-6)
    assert_allclose(repair.loadings @ repair.loadings.T, truth, atol=1e-6)


def test_rank_two_agrees_with_a_search_over_angles(rng):
    matrix, weights = noisy_correlation(rng, 7), mirrored(rng.lognormal(size=(7, 7)))

    def loss(angles):
        return (weights * (np.cos(angles[:, None] - angles) - matrix) ** 2).sum()

    best = min(minimize(loss, rng.uniform(0, 7, 7)).fun for _ in range(20))
    repair = correlation.nearest(matrix, weights=weights, rank=2)
    assert repair.distance**2 == pytest.approx(best, rel=1e-7)
    assert (np.linalg.matrix_rank(repair.matrix), repair.gap) == (2, None)


def test_rank_one_agrees_with_trying_every_sign(rng):
    matrix = noisy_correlation(rng, 8)
    signs = 1 - 2.0 * ((np.arange(256)[:, None] >> np.arange(8)) & 1)
    best = min(np.linalg.norm(np.outer(row, row) - matrix) for row in signs)
    assert correlation.nearest(matrix, rank=1).distance == pytest.approx(best)


def test_planted_factors_are_recovered(rng):
    loadings = rng.uniform(-0.6, 0.6, (12, 2))
    truth = mirrored(loadings @ loadings.T) + np.eye(12)
    repair = correlation.nearest(truth, factors=2)
    assert repair.distance < 1e-7
    assert_allclose(repair.loadings @ repair.loadings.T, loadings @ loadings.T, atol=1e-6)


def test_a_loading_stops_at_one_and_keeps_the_floor():
    matrix = np.array([[1, 0.9, 0.9], [0.9, 1, 0.6], [0.9, 0.6, 1]])
    assert_valid_correlation(correlation.nearest(matrix, factors=1).matrix)
    loadings = correlation.nearest(matrix, factors=1, min_eigenvalue=0.19).loadings
    assert loadings[0, 0] == pytest.approx(0.9)


def test_a_rank_limit_keeps_fixed_entries_and_bounds(rng):
    matrix = noisy_correlation(rng, 9)
    matrix[0, 1] = matrix[1, 0] = 0.25
    result = correlation.nearest(matrix, rank=3, fixed=matrix == 0.25, lower=-0.4).matrix
    assert (result[0, 1], result.min()) == (0.25, -0.4)
    assert np.linalg.matrix_rank(result, tol=1e-10) == 3
    with pytest.raises(altmin.InfeasibleError, match="No matrix of rank 2 was found"):
        correlation.nearest(np.eye(3), rank=2, fixed=np.ones((3, 3)))


def test_shrinking_takes_the_least_share_and_keeps_fixed_entries(rng):
    matrix, target = noisy_correlation(rng, 8), 0.3 + 0.7 * np.eye(8)
    matrix[0, 1] = matrix[1, 0] = 0.55
    fixed = matrix == 0.55
    goal = np.where(fixed, matrix, target)
    share = brentq(lambda a: np.linalg.eigvalsh(matrix + a * (goal - matrix))[0] - 0.05, 0, 1)
    repair = correlation.shrink(matrix, target, fixed=fixed, min_eigenvalue=0.05)
    assert repair.shrinkage == pytest.approx(share)
    assert_allclose(repair.matrix, matrix + share * (goal - matrix), atol=1e-10)
    assert_array_equal(repair.matrix[fixed], 0.55)
    assert_valid_correlation(correlation.shrink(matrix).matrix)
    assert correlation.shrink(target).shrinkage == 0
    with pytest.raises(altmin.InfeasibleError, match="target"):
        correlation.shrink(matrix, matrix)
