"""`completion.impute`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import altmin
from altmin import completion
from altmin.completion import filling


def with_holes(whole, rng, share=0.2):
    is_hidden = rng.random(whole.shape) < share
    is_hidden[np.arange(len(whole)), rng.integers(whole.shape[1], size=len(whole))] = False
    return np.where(is_hidden, np.nan, whole), is_hidden


def soft_impute(table):
    """Mazumder, Hastie and Tibshirani's path of solutions."""
    filled = np.zeros_like(table)
    for penalty in np.linalg.norm(np.nan_to_num(table), 2) * 0.7 ** np.arange(1, 16):
        for _ in range(15):
            u, s, vt = np.linalg.svd(np.where(np.isnan(table), filled, table), full_matrices=False)
            filled = u * np.maximum(s - penalty, 0) @ vt
        yield filled


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "whole",
    [
        datasets.load_wine().data,
        datasets.load_diabetes().data,
        datasets.load_breast_cancer().data,
        datasets.load_digits().data[:90].T[8:56],
    ],
    ids=["wine", "diabetes", "cancer", "wide"],
)
def test_real_tables_are_filled_as_well_as_by_the_peers(whole, rng):
    whole = (whole - whole.mean(axis=0)) / whole.std(axis=0)
    table, is_hidden = with_holes(whole, rng)
    peers = IterativeImputer(max_iter=4, random_state=0).fit_transform(table), *soft_impute(table)
    filled, deviations = completion.impute(table, return_std=True)
    errors = [np.sqrt(np.mean((own - whole)[is_hidden] ** 2)) for own in (filled, *peers)]
    assert errors[0] < 1.01 * min(errors[1:])
    assert 0.9 < np.mean((np.abs(filled - whole) < 1.96 * deviations)[is_hidden]) < 0.99
    assert_array_equal(filled[~is_hidden], whole[~is_hidden])
    assert not deviations[~is_hidden].any()


def test_many_normal_rows_get_their_conditional_means(rng):
    covariance = np.array([[1, 0.8, 0.3], [0.8, 1, 0.5], [0.3, 0.5, 1]])
    table = rng.multivariate_normal([0, 0, 0], covariance, 40_000)
    table[::4, 0] = np.nan
    slopes = np.linalg.solve(covariance[1:, 1:], covariance[0, 1:])
    filled, deviations = completion.impute(table, return_std=True)
    assert np.abs(filled[::4, 0] - table[::4, 1:] @ slopes).mean() < 0.02
    assert_allclose(deviations[::4, 0], np.sqrt(1 - slopes @ covariance[0, 1:]), rtol=0.05)


@pytest.mark.parametrize("shape", [(150, 100), (40, 300)])
@pytest.mark.parametrize("most_work", [0, 1e12])
def test_a_low_rank_table_is_recovered(rng, shape, most_work, monkeypatch):
    monkeypatch.setattr(filling, "_MOST_WORK", most_work)
    whole = rng.standard_normal((shape[0], 3)) @ rng.standard_normal((3, shape[1]))
    assert_allclose(completion.impute(with_holes(whole, rng)[0]), whole, atol=1e-4)


def test_units_do_not_matter(rng):
    table, _ = with_holes(datasets.load_wine().data, rng)
    units, shifts = 10.0 ** rng.integers(-200, 200, 13), np.eye(13)[-1] * 1e8
    found = completion.impute((table + shifts) * units) / units - shifts
    assert_allclose(found, completion.impute(table), rtol=1e-5)


def test_text_passes_through_and_empty_lines_get_their_fallback(rng):
    table = pd.DataFrame(
        with_holes(datasets.load_wine().data[:, [0, 4, 12]], rng)[0], columns=list("abc")
    )
    table = table.assign(name=[f"w{k}" for k in range(178)], same=0.1, remark=np.nan)
    table.loc[5, ["a", "b", "c", "same"]] = np.nan
    with pytest.warns(altmin.DataWarning) as said:
        filled = completion.impute(table)
    assert ["1 of the rows" in str(said[0].message), "stay empty" in str(said[1].message)] == [
        True
    ] * 2
    pd.testing.assert_frame_equal(filled.where(table.notna()), table)
    assert_allclose(filled.loc[5, list("abc")].astype(float), table[list("abc")].mean())
    assert filled.loc[5, "same"] == 0.1
    assert filled["remark"].isna().all()
    alike = np.column_stack([rng.standard_normal((30, 5)), np.full(30, np.nan)])
    with pytest.warns(altmin.DataWarning, match="row's average"):
        assert_allclose(completion.impute(alike)[:, 5], alike[:, :5].mean(axis=1))


@pytest.mark.parametrize("shape", [(2, 2), (3, 2), (2, 5), (9, 1), (5, 5), (4, 30)])
def test_tiny_tables(rng, shape):
    table = rng.standard_normal(shape)
    table[0, -1] = np.nan
    if shape[1] == 1:
        with pytest.warns(altmin.DataWarning):
            assert completion.impute(table)[0, 0] == pytest.approx(np.nanmean(table))
    else:
        filled, deviations = completion.impute(table, return_std=True)
        assert np.isfinite(filled).all()
        assert np.isnan(deviations[0, -1]) if shape[0] == 2 else deviations[0, -1] > 0
    with pytest.raises(altmin.InputError, match="no values"):
        completion.impute(table * np.nan)


@pytest.mark.parametrize("shape", [(120, 40), (30, 200)])
def test_order_does_not_matter(rng, shape):
    whole = rng.standard_normal((shape[0], 3)) @ rng.standard_normal((3, shape[1]))
    table, _ = with_holes(whole + rng.normal(0, 0.3, shape), rng)
    order = np.ix_(*map(rng.permutation, shape))
    assert_allclose(completion.impute(table[order]), completion.impute(table)[order], atol=1e-8)
