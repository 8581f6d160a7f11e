"""`altmin.project` and `altmin.prox`, against CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import altmin
from altmin import prox

NORMAL, GROUPS = np.arange(16.0).reshape(4, 4) - 5, np.arange(16).reshape(4, 4) % 3
PAIRS = {
    "l1": (prox.l1(np.abs(NORMAL) / 9), lambda z: (cp.sum(cp.abs(cp.multiply(NORMAL / 9, z))), [])),
    "rows": (prox.group_l1(2.5), lambda z: (2.5 * cp.sum(cp.norm(z, axis=1)), [])),
    "groups": (
        prox.group_l1([1, 2, 9], GROUPS),
        lambda z: (sum(w * cp.norm(z[k == GROUPS]) for k, w in enumerate([1, 2, 9])), []),
    ),
    "nuclear": (prox.nuclear_norm(2), lambda z: (2 * cp.normNuc(z), [])),
    "nonnegative": (prox.nonnegative(), lambda z: (0, [z >= 0])),
    "box": (prox.box(-0.2, np.abs(NORMAL)), lambda z: (0, [z >= -0.2, z <= np.abs(NORMAL)])),
    "simplex": (prox.simplex(2, axis=0), lambda z: (0, [z >= 0, cp.sum(z, axis=0) == 2])),
    "ball": (prox.ball(2, 1), lambda z: (0, [cp.norm(z - 1, "fro") <= 2])),
    "half": (prox.half_space(NORMAL, -60), lambda z: (0, [cp.sum(cp.multiply(NORMAL, z)) <= -60])),
    "affine": (
        prox.affine(NORMAL, NORMAL @ GROUPS),
        lambda z: (0, [NORMAL[:2] @ (z - GROUPS) == 0]),
    ),
    "semidefinite": (prox.semidefinite(0.1), lambda z: (0, [z == z.T, z >> 0.1 * np.eye(4)])),
}


@pytest.mark.parametrize("name", PAIRS)
def test_each_operator_solves_its_problem(name, rng):
    x, z = rng.standard_normal((4, 4)), cp.Variable((4, 4))
    penalty, constraints = PAIRS[name][1](z)
    cp.Problem(cp.Minimize(0.7 * penalty + cp.sum_squares(z - x) / 2), constraints).solve(
        cp.CLARABEL
    )
    assert_allclose(PAIRS[name][0](x, 0.7), z.value, atol=2e-4)


def test_fixed_rank_is_eckart_and_young(rng):
    x = rng.standard_normal((6, 4))
    near = prox.fixed_rank(2)(x)
    assert np.linalg.matrix_rank(near) == 2
    assert np.sum((x - near) ** 2) == pytest.approx(np.linalg.eigvalsh(x.T @ x)[:2].sum())


@given(st.integers(0, 999), st.sampled_from([1, 300]), st.sampled_from([1, 1e-8, 1e8]))
def test_an_intersection_is_projected_on_or_found_empty(seed, distance, unit):
    rng = np.random.default_rng(seed)
    normals, offsets, point = (
        rng.standard_normal((4, 5)),
        rng.standard_normal(4) - 0.5,
        distance * rng.standard_normal(5),
    )
    z = cp.Variable(5)
    peer = cp.Problem(
        cp.Minimize(cp.sum_squares(z) - 2 * point @ z), [normals @ z <= offsets, cp.abs(z) <= 0.6]
    )
    peer.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11)
    sets = [*map(prox.half_space, normals, unit * offsets), prox.box(-0.6 * unit, 0.6 * unit)]
    for method, status in (("dykstra", "converged"), ("projections", "feasible")):
        if z.value is None:
            with pytest.raises(altmin.InfeasibleError):
                altmin.project(unit * point, sets, method=method)
            continue
        result = altmin.project(unit * point, sets, method=method)
        assert result.convergence.status == status
        assert (normals @ result.solution / unit - offsets).max() < 1e-8 * distance
        assert method == "projections" or np.allclose(result.solution / unit, z.value, atol=1e-5)


def test_the_nearest_correlation_matrix_of_higham():
    matrix = np.array([[1, 1, 0], [1, 1, 1], [0, 1, 1]])
    result = altmin.project(matrix, [prox.semidefinite(), lambda x: x - np.diag(x.diagonal() - 1)])
    assert_allclose(result.solution[0], [1, 0.7607, 0.1573], atol=1e-4)
    assert result.objective == pytest.approx(0.5278**2 / 2, abs=1e-4)


def test_sets_that_meet_only_far_away_or_at_a_point_are_not_empty():
    wedge = [prox.half_space([0, 1], 0), prox.half_space([1e-3, -1], -1)]
    assert_allclose(altmin.project([1, 1], wedge).solution, [-1000, 0], atol=1e-5)
    assert_allclose(
        altmin.project([0, 3], [prox.ball(1, [-1, 0]), prox.ball(1, [1, 0])]).solution, 0, atol=1e-3
    )
    far = altmin.project(np.array([1, 0.3, -0.5]) * 1e7, [prox.simplex(), prox.box(0, 0.6)])
    assert_allclose(far.solution, [0.6, 0.4, 0], atol=0.02)
    inside = altmin.project([0.1, 0.2], [prox.ball(), prox.nonnegative()])
    assert (inside.solution.tolist(), inside.convergence.converged) == ([0.1, 0.2], True)


def test_faulty_sets_are_named():
    with pytest.raises(altmin.UpdateError, match=r"projections\[1\]"):
        altmin.project([1, 2], [prox.ball(), lambda x: x[:1]])
    with pytest.raises(altmin.InfeasibleError):
        prox.affine([[1, 1], [2, 2]], [1, 3])


@pytest.mark.parametrize(
    "operator",
    [
        prox.l1([1, 2]),
        prox.group_l1([1, 2, 3], [0, 0, 1]),
        prox.box(np.zeros((3, 3))),
        prox.ball(1, [0, 0]),
        prox.half_space([1, 1], 0),
        prox.affine([[1, 1]], 0),
        prox.nuclear_norm(),
        prox.fixed_rank(1),
    ],
)
def test_an_operator_refuses_a_point_of_another_shape(operator):
    with pytest.raises(altmin.InputError, match=r"shape|groups"):
        operator(np.ones(3))
