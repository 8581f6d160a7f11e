"""The convex problem, against published distances and CVXPY."""

import array_api_strict
import cvxpy
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import toeplitz

import altmin
from altmin import correlation

from textbook import assert_valid_correlation, mirrored, noisy_correlation, real_folder

HIGHAM = np.array([[1.0, 1, 0], [1, 1, 1], [0, 1, 1]])
METHODS = [{}, {"method": "dykstra"}, {"method": "dykstra", "accelerate": False}]
COLLECTION = "high02 tec03 bhwi01 mmb13 fing97 tyda99r1 tyda99r2 tyda99r3 beyu11 usgs13"


@pytest.mark.parametrize("method", METHODS)
def test_published_examples(method):
    repair = correlation.nearest(HIGHAM, **method)
    assert repair.distance == pytest.approx(0.527790, abs=1e-6)
    assert_allclose(repair.matrix[0], [1, 0.7607, 0.1573], atol=5e-5)
    with pytest.warns(altmin.DataWarning, match="nearest_covariance"):
        repair = correlation.nearest(toeplitz([2, -1, 0, 0]), **method)
    assert repair.distance == pytest.approx(2.133729, abs=1e-6)
    assert repair.gap < 1e-9


def test_plain_projections_are_valid_but_not_nearest():
    repair = correlation.nearest(HIGHAM, method="projections")
    assert_valid_correlation(repair.matrix)
    assert (repair.convergence.status, repair.gap) == ("feasible", None)
    assert repair.distance == pytest.approx(0.527911, abs=1e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", COLLECTION.split())
def test_the_collection(name, method):
    folder = real_folder("correlation")
    expected = pd.read_csv(folder / "reference.csv", index_col="name").loc[name]
    matrix = np.loadtxt(folder / f"{name}.csv", delimiter=",")
    repair = correlation.nearest(matrix, **method)
    assert_valid_correlation(repair.matrix)
    assert repair.distance == pytest.approx(expected.distance, rel=1e-6)
    if expected.distance_fixed > 0:
        fixed = np.loadtxt(folder / f"{name}_fixed.csv", delimiter=",") == 1
        repair = correlation.nearest(matrix, fixed=fixed, **method)
        assert_valid_correlation(repair.matrix)
        assert_array_equal(repair.matrix[fixed], matrix[fixed])
        assert repair.distance == pytest.approx(expected.distance_fixed, rel=1e-6)


def test_the_largest_of_the_collection():
    repair = correlation.nearest(np.load(real_folder("correlation") / "bccd16.npz")["A"])
    assert repair.distance == pytest.approx(29.05631277, rel=1e-6)
    assert_valid_correlation(repair.matrix)


def random_mix(seed):
    """A matrix, and options that a known matrix meets."""
    rng = np.random.default_rng(seed)
    size = int(rng.integers(3, 10))
    truth = (np.corrcoef(rng.standard_normal((size, 2 * size))) + np.eye(size)) / 2
    truth = mirrored(truth) + np.eye(size)
    fixed = mirrored(rng.random((size, size)) < rng.choice([0, 0.3])) > 0
    matrix = np.where(fixed, truth, truth + mirrored(rng.standard_normal((size, size))))
    matrix[(mirrored(rng.random((size, size)) < rng.choice([0, 0.2])) > 0) & ~fixed] = np.nan
    weights = [None, rng.lognormal(size=size), mirrored(rng.lognormal(size=(size, size)))]
    return matrix, {
        "weights": weights[rng.integers(3)],
        "fixed": fixed,
        "lower": truth - rng.choice([0.1, 2]),
        "upper": rng.choice([0.5, 1]),
        "min_eigenvalue": rng.choice([0, 0.05, 0.3]),
    }


def semidefinite_program(matrix, weights, fixed, lower, upper, min_eigenvalue):
    size = len(matrix)
    weights = np.ones(size) if weights is None else weights
    weights = (np.outer(weights, weights) if weights.ndim == 1 else weights) * ~np.isnan(matrix)
    x, target = cvxpy.Variable((size, size), symmetric=True), np.nan_to_num(matrix)
    constraints = [
        cvxpy.diag(x) == 1,
        x >> min_eigenvalue * np.eye(size),
        cvxpy.multiply(fixed, x - target) == 0,
        x >= lower,
        x <= upper + np.eye(size),
    ]
    loss = cvxpy.norm(cvxpy.multiply(np.sqrt(weights), x - target), "fro")
    return cvxpy.Problem(cvxpy.Minimize(loss), constraints).solve(solver="CLARABEL")


@pytest.mark.parametrize("method", ["newton", "dykstra"])
@given(seed=st.integers(0, 10**6))
def test_mixed_constraints_agree_with_cvxpy(method, seed):
    matrix, options = random_mix(seed)
    repair = correlation.nearest(matrix, method=method, **options)
    result, off = repair.matrix, ~np.eye(len(matrix), dtype=bool)
    assert repair.distance == pytest.approx(semidefinite_program(matrix, **options), abs=2e-6)
    assert repair.gap < 1e-5
    assert_array_equal(result[options["fixed"]], matrix[options["fixed"]])
    assert ((result >= options["lower"]) & (result <= options["upper"]))[off].all()
    assert np.linalg.eigvalsh(result)[0] > options["min_eigenvalue"] - 1e-10


@pytest.mark.parametrize("weighted", [False, True])
def test_optimality_conditions_at_a_size_that_steers_in_float32(rng, weighted):
    matrix = noisy_correlation(rng, 130)
    weights = mirrored(rng.lognormal(size=matrix.shape)) if weighted else None
    result = correlation.nearest(matrix, weights=weights, min_eigenvalue=0).matrix
    multiplier = (result - matrix) * (weights if weighted else 1)
    multiplier -= np.diag((multiplier @ result).diagonal())
    assert np.abs(multiplier @ result).max() < 1e-6
    assert np.linalg.eigvalsh(multiplier)[0] > -1e-6


@pytest.mark.parametrize("options", [{"max_sweeps": 1}, {"method": "dykstra", "max_sweeps": 2}])
def test_an_unfinished_fit_is_valid_and_its_gap_is_honest(rng, options):
    matrix, fixed = noisy_correlation(rng, 12), np.eye(12, k=1)
    matrix[(fixed + fixed.T) > 0] = 0.4
    best = correlation.nearest(matrix, fixed=fixed).distance
    with pytest.warns(altmin.ConvergenceWarning):
        repair = correlation.nearest(matrix, fixed=fixed, **options)
    assert_valid_correlation(repair.matrix)
    assert repair.distance - repair.gap <= best < repair.distance


def test_a_valid_matrix_needs_no_eigenvalues(rng, monkeypatch):
    valid = correlation.nearest(noisy_correlation(rng, 20)).matrix
    monkeypatch.delattr(np.linalg, "eigh")
    repair = correlation.nearest(valid, lower=-1, fixed=np.eye(20, k=1))
    assert_array_equal(repair.matrix, valid)
    assert (repair.distance, repair.convergence.sweeps, len(repair.changes())) == (0, 0, 0)


def test_the_smallest_sizes():
    assert_array_equal(correlation.nearest([[1]]).matrix, [[1]])
    assert_array_equal(correlation.nearest([[np.nan]], weights=[2], lower=0).matrix, [[1]])
    pair = correlation.nearest([[1, -1.5], [-1.5, 1]], min_eigenvalue=0.1)
    assert pair.matrix[0, 1] == pytest.approx(-0.9)


@given(seed=st.integers(0, 10**6))
def test_order_and_the_unit_of_the_weights_do_not_matter(seed):
    rng = np.random.default_rng(seed)
    matrix, weights = noisy_correlation(rng, 7), mirrored(rng.lognormal(size=(7, 7)))
    order = np.ix_(*[rng.permutation(7)] * 2)
    expected = correlation.nearest(matrix, weights=weights).matrix[order]
    result = correlation.nearest(matrix[order], weights=1e8 * weights[order]).matrix
    assert_allclose(result, expected, atol=1e-6)


def test_unknown_entries_add_no_dependence_of_their_own():
    chain = toeplitz([1, 0.9, np.nan, np.nan, np.nan])
    repair = correlation.nearest(chain)
    assert_allclose(repair.matrix, toeplitz(0.9 ** np.arange(5)), atol=1e-8)
    assert repair.distance == 0
    assert correlation.nearest(chain, upper=0.9, lower=0.85).matrix.min() >= 0.85


def test_a_singular_fixed_block_gives_a_semidefinite_result():
    matrix = np.array([[1, 1, 0.2], [1, 1, 0.8], [0.2, 0.8, 1]])
    with pytest.warns(altmin.DataWarning, match="force a singular result"):
        result = correlation.nearest(matrix, fixed=matrix == 1).matrix
    assert_allclose(result[2], [0.5, 0.5, 1], atol=1e-9)
    assert result[0, 1] == 1
    with pytest.raises(altmin.InfeasibleError, match=r"no eigenvalue below 0\.01"):
        correlation.nearest(matrix, fixed=matrix == 1, min_eigenvalue=0.01)


@pytest.mark.parametrize("method", ["newton", "dykstra"])
@pytest.mark.parametrize("cycle", [(3, 17, 29), (5, 11, 23, 32)])
def test_a_conflict_names_just_its_variables(rng, cycle, method):
    matrix, fixed = noisy_correlation(rng, 40), np.eye(40, k=20, dtype=bool)
    matrix[fixed | fixed.T] = 0.1
    for k, (i, j) in enumerate(zip(cycle, np.roll(cycle, 1), strict=True)):
        matrix[i, j] = matrix[j, i] = 0.9 if k else -0.9
        fixed[i, j] = True
    names = ", ".join(f"'{k}'" for k in cycle)
    with pytest.raises(altmin.InfeasibleError, match=rf"variables {names}\."):
        correlation.nearest(matrix, fixed=fixed, method=method)


def test_a_conflict_of_bounds_names_the_fewest_variables(rng):
    with pytest.raises(altmin.InfeasibleError) as caught:
        correlation.nearest(noisy_correlation(rng, 60), upper=-0.3)
    assert str(caught.value).count("'") == 2 * 5


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "dykstra", "lower": -0.5},
        {"method": "projections"},
        {"weights": np.arange(1.0, 7), "fixed": np.eye(6, k=1), "min_eigenvalue": 0.1},
        {"weights": 1 - np.eye(6, k=2) - np.eye(6, k=-2), "upper": 0.6},
        {"weights": np.eye(6, k=1) + np.eye(6, k=-1)},
        {"rank": 1},
        {"rank": 2, "upper": 0.9},
        {"factors": 2},
    ],
)
def test_another_array_library_keeps_its_device(rng, options):
    matrix = noisy_correlation(rng, 6)
    matrix[(np.eye(6, k=1) + np.eye(6, k=-1)) > 0] = 0.3
    device = array_api_strict.Device("device1")
    result = correlation.nearest(array_api_strict.asarray(matrix, device=device), **options).matrix
    assert result.device == device
    assert_allclose(
        np.from_dlpack(result), correlation.nearest(matrix, **options).matrix, atol=1e-7
    )
