"""Awkward data, and bad input."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

import altmin
from altmin import mixture
from altmin.mixture.structures import CODES

from textbook import mixture_loglik


def three_clusters(rng, size=100, d=3):
    labels = np.repeat(range(3), size)
    return rng.standard_normal((3 * size, d)) + 12 * np.eye(3, d)[labels], labels


def assert_sound(model, rows):
    assert model.convergence.converged
    assert (model.covariances == model.covariances.mT).all()
    assert model.loglik == pytest.approx(mixture_loglik(rows, model), rel=1e-6, abs=1e-4)
    assert_allclose(model.predict_proba(rows).sum(axis=1), 1)


SPOILED = {
    "float32": lambda rows: rows.astype(np.float32),
    "constant column": lambda rows: np.c_[rows, np.full(len(rows), 0.1)],
    "duplicated column": lambda rows: np.c_[rows, rows[:, 0]],
    "total column": lambda rows: np.c_[rows.sum(axis=1) * 1e-3 + 5, rows],
    "duplicate of a column with gaps": lambda rows: np.c_[
        np.where(rows < -1.5, np.nan, rows), rows * 10
    ],
    "very far apart": lambda rows: rows + 1e7 * (np.arange(len(rows)) < 100)[:, None],
    "rounded": np.round,
}


@pytest.mark.parametrize("covariance", ["full", "tied", "auto"])
@pytest.mark.parametrize("name", SPOILED)
def test_the_clusters_are_still_found(rng, name, covariance):
    rows, labels = three_clusters(rng)
    model = mixture.fit(rows := SPOILED[name](rows), covariance=covariance)
    assert_sound(model, rows.astype(float))
    assert adjusted_rand_score(model.predict(rows), labels) == 1


@pytest.mark.parametrize("far", [1e2, 1e6, 1e12])
def test_a_far_outlier_neither_hides_the_clusters_nor_collapses(rng, far):
    rows, labels = three_clusters(rng)
    rows[0] = far
    model = mixture.fit(rows)
    assert_sound(model, rows)
    assert adjusted_rand_score(model.predict(rows)[1:], labels[1:]) == 1
    assert np.linalg.eigvalsh(model.covariances).min() > 0.2
    assert "handicapped: 1 regularised" in model.summary()


def test_many_repeats_of_one_row_give_no_spike(rng):
    rows, _ = three_clusters(rng)
    rows[:60] = rows[0]
    for k in (3, 4, 6, "auto"):
        assert_sound(model := mixture.fit(rows, k), rows)
        assert np.linalg.eigvalsh(model.covariances).min() > 1e-3


def test_rounding_makes_no_clusters(rng):
    assert mixture.fit(rng.standard_normal(5000).round()).n_components == 1


def test_a_rare_flag_leaves_no_empty_components(rng):
    rows, _ = three_clusters(rng)
    model = mixture.fit(np.c_[rows, np.arange(300) == 5])
    assert model.n_components <= 4
    assert model.weights.min() * 300 > 0.9


def test_a_component_without_labels_gets_rows(rng):
    rows, labels = three_clusters(rng)
    model = mixture.fit(rows, 3, start=np.minimum(labels, 1))
    assert adjusted_rand_score(model.predict(rows), labels) == 1


def test_an_update_keeps_what_the_fit_kept(rng):
    rows = np.c_[three_clusters(rng)[0], np.ones(300)]
    rows[0, :3] = 1000
    model = first = mixture.fit(rows, 4, covariance="diag")
    for _ in range(20):
        model = model.update(rows[:150] + np.array([0.1, 0, 0, 0]))
    assert model.is_diagonal
    assert_allclose(model.covariances[3], first.covariances[3])
    held = mixture.fit(rows[:, :2], start=mixture.fit(rows[:, :2], 4), fixed="means")
    assert_allclose(held.update(rows[:, :2] + 1).means, held.means)


def test_as_many_components_as_distinct_rows():
    points = np.array([[0.0, 0], [1, 3], [4, 1]])
    model = mixture.fit(rows := np.repeat(points, [30, 20, 10], axis=0), 3)
    assert_sound(model, rows)
    assert_allclose(model.means, points, atol=0.01)


def test_more_columns_than_a_cluster_has_rows(rng):
    rows, labels = three_clusters(rng, size=12, d=20)
    assert_sound(model := mixture.fit(rows, 3), rows)
    assert adjusted_rand_score(model.predict(rows), labels) == 1
    assert np.linalg.eigvalsh(model.covariances).min() > 0.05


@given(seed=st.integers(0, 10**6), code=st.sampled_from(CODES))
def test_any_small_table_gives_a_sound_model(seed, code):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(1, 40), rng.integers(1, 6)
    rows = np.round(rng.standard_t(2, (n, d)), rng.choice([0, 8])) * 10.0 ** rng.integers(-3, 4, d)
    rows[1:][rng.random((n - 1, d)) < rng.choice([0, 0.2])] = np.nan
    assert_sound(mixture.fit(rows, range(1, 4), covariance=code), rows)


def test_memory_does_not_grow_with_rows_times_components(rng):
    rows = rng.standard_normal((200_000, 4))
    start = mixture.Model(np.full(50, 0.02), rows[:50], [np.eye(4)] * 50)
    mixture.fit(rows[:100], 2)
    tracemalloc.start()
    mixture.fit(rows, start=start, callback=lambda _: True).predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * rows.nbytes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": [[1, 2], [1, 2], [3, 4]], "n_components": 3}, "only 2 distinct rows"),
        ({"data": [[1, 2], [np.inf, 4]]}, "infinite"),
        ({"data": [[1, np.nan], [2, np.nan]]}, "'1' has no values"),
        ({"data": np.empty((0, 2))}, "shape"),
        ({"data": pd.DataFrame({"a": ["1", "2", "x"]})}, "Row 3, column 'a'"),
        ({"data": pd.DataFrame({"a": [1, 2, 3]}, ["x", "y", "Total"])}, "holds the totals"),
        ({"data": np.r_[np.arange(30.0) ** 2, 9.97e36]}, "marks a gap"),
        ({"data": pd.DataFrame({"a": ["<LOD", "<LOD", "2"], "b": 1.5})}, "'<LOD', not a number"),
        ({"prior": "yes"}, "must be True"),
        ({"restarts": None}, "whole number"),
        ({"sample_weight": [1, -1, 1, 1]}, "row 2 is negative"),
        ({"sample_weight": [1, 1]}, "4 rows"),
        ({"n_components": 0}, "1 or more"),
        ({"covariance": "VVX"}, "must be one of"),
        ({"columns": ["c"]}, "no column 'c'"),
        ({"start": [0, 1, 2, 2], "n_components": 2}, "3 different labels"),
        ({"start": mixture.Model([1], [0], [1])}, "variables"),
        ({"fixed": "means"}, "must then be a `mixture.Model`"),
        ({"known": True}, "a label per row"),
        ({"prior": mixture.Prior(scale=np.eye(3))}, "2 × 2"),
        ({"data": np.broadcast_to(np.arange(3.0)[:, None], (3, 10**5))}, "GB of memory"),
    ],
)
def test_bad_input_is_named(options, message):
    data = pd.DataFrame({"a": [1.0, 2, 4, 7], "b": [3.0, 1, 4, 2]})
    with pytest.raises(altmin.InputError, match=message):
        mixture.fit(**{"data": data} | options)


@pytest.mark.parametrize("kind", [">i2", ">i8", ">f8"])
def test_the_byte_order_of_labels_does_not_matter(rng, kind):
    rows, labels = three_clusters(rng)
    model = mixture.fit(rows, start=(10 * labels).astype(kind))
    assert model.components == (0, 10, 20)
    assert model.loglik == mixture.fit(rows, start=10 * labels).loglik
