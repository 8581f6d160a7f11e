"""`LowRankImputer`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import altmin
from altmin.completion import filling
from altmin.estimators import LowRankImputer


@pytest.mark.parametrize("shape", [(300, 15), (200, 40), (40, 200)])
@pytest.mark.parametrize("most_work", [0, 1e12], ids=["factors", "blend"])
def test_new_rows_are_filled_one_by_one_nearly_as_by_the_true_law(
    rng, shape, most_work, monkeypatch
):
    monkeypatch.setattr(filling, "_MOST_WORK", most_work)
    (n, d), units = shape, 10.0 ** rng.integers(-8, 8, shape[1])
    loadings = rng.standard_normal((d, 3))
    covariance = loadings @ loadings.T + 0.09 * np.eye(d)
    whole = rng.multivariate_normal(np.zeros(d), covariance, n + 100)
    table = np.where(rng.random(whole.shape) < 0.2, np.nan, whole)
    best, gaps = table[n:].copy(), np.isnan(table[n:])
    for row, gap in zip(best, gaps, strict=True):
        row[gap] = covariance[gap][:, ~gap] @ np.linalg.solve(covariance[~gap][:, ~gap], row[~gap])

    old, new = np.split((table + 5) * units, [n])
    imputer = LowRankImputer().fit(old)
    filled = imputer.transform(new)
    errors = [np.linalg.norm(own - whole[n:]) for own in (filled / units - 5, best)]
    assert errors[0] < (1.15 if most_work and n > d else 1.3) * errors[1]
    assert_array_equal(filled[~gaps], new[~gaps])
    copy = pickle.loads(pickle.dumps(imputer))
    assert_allclose([copy.transform(row[None])[0] for row in new[:9]], filled[:9], rtol=1e-9)
    apart = (imputer.transform(old) - altmin.completion.impute(old)) / units
    assert np.sqrt(np.mean(apart[np.isnan(old)] ** 2)) < 0.1


def test_complete_rows_teach_it_too(rng):
    x = rng.standard_normal(100)
    imputer = LowRankImputer().fit(np.c_[x, 2 * x + 1])
    assert_allclose(imputer.transform([[1, np.nan], [np.nan, 5]]), [[1, 3], [2, 5]], atol=1e-2)


def test_empty_rows_get_the_means_and_empty_columns_zeros(rng):
    table = np.c_[rng.standard_normal((30, 2)), np.full(30, 0.1), np.full(30, np.nan)]
    with pytest.warns(altmin.DataWarning, match="'x3' have no values"):
        imputer = LowRankImputer().fit(table)
    filled = imputer.transform([[np.nan] * 4, [1, 2, 3, 4]])
    assert_allclose(filled, [[*table[:, :3].mean(axis=0), 0], [1, 2, 3, 4]])
