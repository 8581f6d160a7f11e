"""What a model does with new rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

import altmin
from altmin import mixture

from textbook import clustered


@pytest.mark.parametrize("diagonal", [False, True])
def test_imputing_equals_conditioning_row_by_row(rng, diagonal):
    rows, model = clustered(rng, 70, 4, 3, apart=2)
    if diagonal:
        model = mixture.Model(model.weights, model.means, model.covariances * np.eye(4))
    rows[rng.random(rows.shape) < 0.4] = rows[0] = np.nan
    filled, deviations = model.impute(rows, return_std=True)
    for i, row in enumerate(rows):
        seen, chances, means, variances = ~np.isnan(row), [], [], []
        for weight, mean, cov in zip(model.weights, model.means, model.covariances, strict=True):
            block = cov[np.ix_(seen, seen)]
            gain = np.linalg.solve(block, cov[seen]).T
            chances.append(
                weight
                * (multivariate_normal(mean[seen], block).pdf(row[seen]) if seen.any() else 1)
            )
            means.append(mean + gain @ (row - mean)[seen])
            variances.append((cov - gain @ cov[seen]).diagonal())
        assert model.logpdf(rows)[i] == pytest.approx(np.log(sum(chances)), abs=1e-12)
        expected = np.average(means, 0, chances)
        assert_allclose(filled[i], expected)
        assert_allclose(
            deviations[i] ** 2,
            np.average(variances + (means - expected) ** 2, 0, chances),
            atol=1e-12,
        )
    assert_array_equal(filled[~np.isnan(rows)], rows[~np.isnan(rows)])


def test_simulated_rows_have_the_model_s_moments(rng):
    _, model = clustered(rng, 1, 2, 2)
    rows, which = model.simulate(100_000, return_components=True)
    assert_allclose(np.bincount(which) / len(rows), model.weights, atol=0.01)
    assert_allclose(rows[which == 1].mean(axis=0), model.means[1], atol=0.03)
    assert_allclose(np.cov(rows[which == 1].T), model.covariances[1], atol=0.05)


@pytest.fixture
def table(rng):
    rows, _ = clustered(rng, 200, 2, 2)
    rows[3, 0] = np.nan
    frame = pd.DataFrame(rows, np.arange(200)[::-1] * 2, ["x", "y"])
    return frame.assign(row=range(200), who=[f"p{n}" for n in range(200)])


def test_labels_are_carried_and_columns_match_by_name(table):
    model = mixture.fit(table)
    assert "'row', 'who': carried through" in model.summary()
    predicted = model.predict(table[["y", "who", "x"]])
    assert_array_equal(predicted, model.predict(table[["x", "y"]].to_numpy()))
    assert predicted.index.equals(table.index)
    assert model.predict(table.iloc[5]).item() == predicted.iloc[5]
    pd.testing.assert_frame_equal(model.impute(table).mask(table.isna()), table)
    assert not model.impute(table).isna().any(axis=None)
    assert list(model.simulate(3)) == ["x", "y"]
    assert mixture.fit(table[["y", "x"]], start=model).convergence.sweeps == 0


def test_a_series_of_weights_matches_by_index(table, rng):
    weights = pd.Series(rng.integers(1, 9, 200), table.index)
    expected = mixture.fit(table.assign(w=weights), 2, sample_weight="w")
    assert mixture.fit(table, 2, sample_weight=weights.sort_index()).loglik == expected.loglik


def test_a_saved_model_opens_whole(table, tmp_path):
    for model in (mixture.fit(table), mixture.Model([0.5, 0.5], [0, 1], [1, 2])):
        model.save(tmp_path / "model.npz")
        for copy in (altmin.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
            assert (copy.to_dict(), copy.summary()) == (model.to_dict(), model.summary())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0.5, 0.6], [0, 1], [1, 1]), "add up to 1"),
        (([1], [[0, 0]], [[[1, 2], [2, 1]]]), "not positive definite"),
        (([1], [[0, 0]], [1]), "shapes"),
    ],
)
def test_a_given_model_is_checked(arguments, message):
    with pytest.raises(altmin.InputError, match=message):
        mixture.Model(*arguments)
