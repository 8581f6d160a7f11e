"""Labels, covariances, raw data, saved results and bad input."""

import dask.array
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import altmin
from altmin import correlation

from textbook import mirrored, noisy_correlation

NAMES = list("abcde")


def labelled(values, order=NAMES):
    return pd.DataFrame(values, NAMES, NAMES).loc[order, order]


def test_options_match_by_label(rng):
    matrix, weights = noisy_correlation(rng, 5), np.arange(1.0, 6)
    matrix[0, 3] = matrix[3, 0] = 0.1
    fixed, upper = matrix == 0.1, mirrored(rng.uniform(0.2, 0.9, (5, 5)))
    expected = correlation.nearest(matrix, weights=weights, fixed=fixed, upper=upper).matrix
    order = list("cadeb")
    for vector in (pd.Series(weights, NAMES)[order], dict(pd.Series(weights, NAMES)[order])):
        result = correlation.nearest(
            labelled(matrix),
            weights=vector,
            fixed=labelled(fixed, order),
            upper=labelled(upper, order),
        )
        pd.testing.assert_frame_equal(result.matrix, labelled(expected))


def test_changes_are_labelled_and_largest_first(rng):
    matrix = labelled(noisy_correlation(rng, 5))
    repair = correlation.nearest(matrix)
    moved = (repair.matrix - matrix).stack()
    assert len(repair.changes(None)) == 10
    table = repair.changes(3)
    assert_allclose(table["change"].abs(), moved.abs().sort_values(ascending=False)[:6:2])
    assert_array_equal(
        table["change"], moved[list(zip(table["row"], table["column"], strict=True))]
    )


def test_variances_are_kept_however_much_they_differ(rng):
    matrix, deviations = noisy_correlation(rng, 5), np.logspace(-8, 8, 5)
    matrix[0, 4] = matrix[4, 0] = 0.3
    covariance, fixed = matrix * np.outer(deviations, deviations), matrix == 0.3
    repair, expected = (
        correlation.nearest_covariance(covariance, fixed=fixed),
        correlation.nearest(matrix, fixed=fixed),
    )
    kept = fixed | np.eye(5, dtype=bool)
    assert_array_equal(repair.matrix[kept], covariance[kept])
    assert_allclose(repair.matrix / np.outer(deviations, deviations), expected.matrix, atol=1e-9)
    assert repair.distance == pytest.approx(expected.distance)
    np.linalg.cholesky(repair.matrix)
    assert_array_equal(correlation.nearest_covariance(repair.matrix).matrix, repair.matrix)


def test_a_variable_that_does_not_vary(rng):
    matrix = noisy_correlation(rng, 5)
    expected = correlation.nearest(matrix[1:, 1:], lower=0.1).matrix
    matrix[0, 0] = 0
    with pytest.warns(altmin.DataWarning, match="variance is zero for 'a'"):
        result = correlation.nearest_covariance(labelled(matrix), lower=0.1).values
    assert_allclose(result, np.pad(expected, (1, 0)))
    matrix[0] = matrix[:, 0] = np.nan
    assert_allclose(correlation.nearest(matrix).matrix[0], np.eye(5)[0], atol=1e-9)


def test_pairwise_correlations_agree_with_pandas_in_any_units(rng):
    data = rng.standard_normal((30, 5)) @ rng.standard_normal((5, 5))
    table = pd.DataFrame(np.where(rng.random(data.shape) < 0.5, np.nan, data), columns=NAMES)
    correlations, counts = correlation.pairwise(table * [1e-8, 1e8, 1, 1, 1] + [0, 0, 1e8, 0, 0])
    assert_allclose(correlations, table.corr(min_periods=3), atol=1e-7)
    assert_array_equal(counts, table.notna().T.astype(int) @ table.notna().astype(int))
    with pytest.warns(altmin.DataWarning, match="left out: 'row', 'who'"):
        repair = correlation.from_data(table.assign(row=range(30), who="x"))
    assert_allclose(
        repair.matrix, correlation.nearest(correlations, weights=counts).matrix, atol=1e-6
    )
    with pytest.warns(altmin.DataWarning, match="'a': constant"):
        assert correlation.pairwise(table.assign(a=0.1))[0]["a"].isna().sum() == 4


@pytest.mark.parametrize("options", [{}, {"factors": 1}])
def test_a_saved_repair_opens_whole(rng, tmp_path, options):
    repair = correlation.nearest(labelled(noisy_correlation(rng, 5)), **options)
    repair.save(tmp_path / "repair.npz")
    loaded = altmin.load(tmp_path / "repair.npz")
    assert (loaded.to_dict(), loaded.summary()) == (repair.to_dict(), repair.summary())


def test_ways_to_say_that_an_entry_has_no_bound(rng):
    matrix, free = noisy_correlation(rng, 5), np.eye(5, k=1) == 0
    expected = correlation.nearest(matrix, lower=np.where(free, np.nan, 0.5)).matrix
    for lower in (
        np.ma.array(np.full((5, 5), 0.5), mask=free),
        np.where(free, -np.inf, 0.5).tolist(),
    ):
        assert_array_equal(correlation.nearest(matrix, lower=lower).matrix, expected)


def test_identifiers_are_not_variables(rng):
    table = pd.DataFrame(rng.integers(0, 5, (12, 5)), columns=["a", "b", "acid", "year", "e"])
    table = table.assign(respid=rng.permutation(12) * 7, Date=20240131 - 2 * np.arange(12))
    with pytest.warns(altmin.DataWarning, match="left out: 'respid', 'Date'"):
        assert len(correlation.from_data(table).matrix) == 5
    assert list(correlation.from_data(table, columns=["respid", "a"]).matrix) == ["respid", "a"]


def test_what_is_valid_stays_as_it_is(rng):
    valid = correlation.nearest(noisy_correlation(rng, 5)).matrix
    assert_array_equal(correlation.nearest(valid, weights=[1, 1, 0, 1, 1]).matrix, valid)
    loadings = correlation.nearest(valid, rank=5).loadings
    assert_allclose(loadings @ loadings.T, valid, atol=1e-12)
    np.linalg.cholesky(correlation.shrink(noisy_correlation(rng, 5), valid).matrix)
    chain = [[1, 0.9, np.nan], [0.9, 1, 0.9], [np.nan, 0.9, 1]]
    assert correlation.nearest(chain, min_eigenvalue=0.05).matrix[0, 2] == pytest.approx(0.81)


def test_rounding_is_averaged_and_the_input_is_left_alone(rng):
    matrix = noisy_correlation(rng, 5) + np.triu(np.full((5, 5), 1e-8), 1)
    matrix.flags.writeable = False
    expected = correlation.nearest((matrix + matrix.T) / 2).matrix
    assert_array_equal(correlation.nearest(matrix).matrix, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"matrix": labelled(np.eye(5) + np.eye(5, k=4))}, r"\(a, e\) and \(e, a\)"),
        ({"matrix": np.full((2, 2), np.inf)}, "finite"),
        ({"matrix": np.ones((2, 3))}, "square"),
        ({"weights": [1, 2]}, "2 weights for 5"),
        ({"weights": [1, 1, -1, 1, 1]}, "weight for 'c' is -1"),
        ({"weights": pd.Series(1.0, list("abcdx"))}, "no row for 'e'"),
        ({"fixed": np.full((5, 5), 0.5)}, "1 to hold"),
        ({"fixed": np.ones((5, 5)), "lower": 0.2}, r"\(a, b\) is fixed at 0"),
        ({"lower": 0.5, "upper": 0.2}, "at least 0.5, yet at most 0.2"),
        ({"lower": np.zeros((4, 4))}, "shape"),
        ({"min_eigenvalue": 1.5}, "below 1"),
        ({"min_eigenvalue": -1}, "zero or more"),
        ({"rank": 2, "min_eigenvalue": 0.1}, "eigenvalues of 0"),
        ({"rank": 2, "method": "dykstra"}, "needs the method"),
        ({"factors": 5}, "fewer than"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(altmin.InputError, match=message):
        correlation.nearest(**{"matrix": labelled(np.eye(5))} | options)


def test_dask_arrays_are_gathered_if_they_fit(rng):
    matrix, weights = noisy_correlation(rng, 5), np.arange(1.0, 6)
    lazy = correlation.nearest(dask.array.asarray(matrix), weights=dask.array.asarray(weights))
    assert isinstance(lazy.matrix, np.ndarray)
    assert_array_equal(lazy.matrix, correlation.nearest(matrix, weights=weights).matrix)
    with pytest.raises(altmin.InputError, match="Dask array whole needs about"):
        correlation.nearest(dask.array.ones((10**6, 10**6), chunks=10**5))


def test_a_count_may_be_a_numpy_integer(rng):
    assert correlation.nearest(noisy_correlation(rng, 5), factors=np.int64(2)).method == "2 factors"
