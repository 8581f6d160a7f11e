"""`completion.fit`, against the dense objective and known matrices."""

import weakref

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_limits

import altmin
from altmin import completion
from altmin.completion import fitting
from altmin.completion.ratings import Ratings
from altmin.completion.sparse import Rows, _add_weights

from textbook import real_folder


def dense(model, table, column):
    users, items = (
        model.users.get_indexer(table.iloc[:, 0]),
        model.items.get_indexer(table.iloc[:, 1]),
    )
    return sparse.coo_array(
        (column, (users, items)), (len(model.users), len(model.items))
    ).toarray()


def everything(model):
    return (
        model.mean
        + np.add.outer(model.user_biases, model.item_biases)
        + model.user_factors @ model.item_factors.T
    )


@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_gradient_of_the_stated_objective_vanishes(stars, rng, is_weighted):
    weights = rng.uniform(0.2, 3, len(stars)) if is_weighted else np.ones(len(stars))
    model = completion.fit(
        stars,
        rank=5,
        regularization=2,
        tol=1e-9,
        max_sweeps=3000,
        sample_weight=weights if is_weighted else None,
    )
    w = dense(model, stars, weights / weights.mean())
    unit = np.sqrt(np.cov(stars["stars"], aweights=weights, ddof=0))
    slopes = w * (everything(model) - dense(model, stars, stars["stars"]))
    objective = np.sum(slopes**2 / np.where(w > 0, w, 1))
    sides = (model.user_factors, model.item_factors), (model.user_biases, model.item_biases)
    for side, (own, totals) in enumerate(((slopes, w.sum(axis=1)), (slopes.T, w.sum(axis=0)))):
        scales = 2 * unit * totals**0.5 / np.average(totals**0.5, weights=totals)
        factors, biases, kappa = (
            sides[0][side],
            sides[1][side],
            min(model.settings.bias_penalties[side], 2),
        )
        assert_allclose(own @ sides[0][1 - side], -scales[:, None] * factors, atol=1e-6)
        assert_allclose(own.sum(axis=1), -kappa * biases, atol=1e-6)
        objective += scales @ np.sum(factors**2, axis=1) + kappa * biases @ biases
    assert model.convergence.history[-1] == pytest.approx(objective / unit**2)


def test_implicit_feedback_is_hu_koren_and_volinsky(purchases):
    model = completion.fit(
        purchases, implicit=True, rank=4, regularization=3, confidence=2, tol=1e-9, max_sweeps=3000
    )
    counts = dense(model, purchases, purchases["count"])
    confidences = 1 + 2 * np.log2(1 + counts / np.median(counts[counts > 0]))
    u, v = model.user_factors, model.item_factors
    errors = u @ v.T - (counts > 0)
    assert_allclose((confidences * errors) @ v, -3 * u, atol=1e-6)
    assert_allclose((confidences * errors).T @ u, -3 * v, atol=1e-6)
    objective = np.sum(confidences * errors**2) + 3 * (np.sum(u**2) + np.sum(v**2))
    assert model.convergence.history[-1] == pytest.approx(objective)


@pytest.mark.parametrize(
    ("decay", "options"),
    [(1, {}), (1, {"dtype": "float32"}), (0.7, {}), (0.7, {"rank": 10, "regularization": 0})],
)
def test_a_noise_free_matrix_is_recovered(rng, decay, options):
    truth = (rng.standard_normal((1000, 10)) * decay ** np.arange(10)) @ rng.standard_normal(
        (10, 1000)
    )
    i, j = np.nonzero(rng.random(truth.shape) < 0.1)
    model = completion.fit(sparse.coo_array((truth[i, j], (i, j))), **options)
    assert model.rank == 10
    assert np.linalg.norm(everything(model) - truth) < 1e-6 * np.linalg.norm(truth)


@given(
    st.integers(0, 999),
    st.integers(1, 20),
    st.sampled_from([0.01, 1, 30]),
    st.booleans(),
    st.booleans(),
)
def test_the_objective_never_rises(seed, rank, penalty, implicit, accelerate):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 40, 2)
    cells = sparse.coo_array(
        (rng.exponential(size=200), rng.integers(shape, size=(200, 2)).T), shape
    )
    model = completion.fit(
        cells,
        rank=rank,
        regularization=penalty,
        implicit=implicit,
        accelerate=accelerate,
        callback=lambda so_far: so_far.sweeps == 25,
    )
    history = np.array(model.convergence.history)
    assert np.diff(history).max() <= 1e-12 * history[0]


@pytest.mark.parametrize(
    "options", [{}, {"implicit": True}, {"method": "sgd"}, {"dtype": "float32"}]
)
def test_threads_change_no_bit(rng, options):
    cells = sparse.random_array((6000, 900), density=0.1, rng=rng)
    stop = {"rank": 20, "regularization": 0.5, "callback": lambda so_far: so_far.sweeps == 3}
    with threadpool_limits(1):
        one = completion.fit(cells, **stop, **options)
    more = completion.fit(cells, **stop, **options)
    assert_array_equal(one.user_factors, more.user_factors)
    assert_array_equal(one.item_factors, more.item_factors)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("factor", "shift"), [(1e-8, 0), (1e8, 0), (1, 1e8), (1, -1e8)])
def test_units_and_row_order_do_not_matter(stars, dtype, factor, shift):
    other = stars.assign(stars=stars["stars"] * factor + shift).sample(frac=1, random_state=0)
    first, second = (completion.fit(own, dtype=dtype).predict(stars) for own in (stars, other))
    assert_allclose((second - shift) / factor, first, atol=1e-4)


def test_the_choice_finds_the_planted_structure(stars, purchases):
    model = completion.fit(stars)
    assert 3 <= model.rank <= 5
    assert model.held_out < 0.6 * model.baseline
    assert model.held_out == pytest.approx(model.path["held_out"].min(), rel=1e-3)
    assert completion.fit(stars, rank=7).rank == 7
    assert completion.fit(stars, regularization=1.5).regularization == 1.5
    lists = completion.fit(purchases, implicit=True).recommend(n=3)
    assert (lists["user"] % 3 == lists["item"] % 3).mean() > 0.95


def test_stochastic_gradients_come_near_the_same_optimum(stars):
    exact, funk = (
        completion.fit(stars, rank=3, regularization=2, method=own) for own in ("als", "sgd")
    )
    assert funk.convergence.history[-1] == pytest.approx(exact.convergence.history[-1], rel=0.01)
    assert np.abs(funk.predict(stars) - exact.predict(stars)).mean() < 0.05


def test_the_last_rating_holds_and_zero_is_one(stars):
    stale = stars[:40].assign(stars=3.3)
    model = completion.fit(pd.concat([stale, stars]))
    assert_allclose(model.predict(stars), completion.fit(stars).predict(stars))
    assert (model.report.touched.repeats, model.report.touched.zeros) == (
        40,
        (stars["stars"] == 0).sum(),
    )
    stored = sparse.csr_array(([0.0, 0, 0, 4], ([0, 0, 1, 1], [0, 1, 0, 1])))
    assert completion.fit(stored).to_dict()["n_entries"] == 4
    with pytest.raises(altmin.InputError, match="implicit=True"):
        completion.fit(pd.concat([stars[:400], stars]))


def test_counts_add_up_and_cancel(purchases):
    net = purchases.groupby(["user", "item"], as_index=False).sum()
    returns = net[:30].assign(count=-net["count"][:30] - np.arange(30) % 2)
    options = {"implicit": True, "rank": 3, "regularization": 1}
    model = completion.fit(pd.concat([purchases, returns]), **options)
    clean = completion.fit(
        net.assign(count=np.where(net.index < 30, 0, 1e-8 * net["count"])), **options
    )
    assert_allclose(model.predict(net), clean.predict(net), atol=1e-9)
    assert model.to_dict()["n_entries"] == len(net) - 30
    events = completion.fit(purchases[["user", "item"]], **options)
    assert_allclose(
        events.predict(net), completion.fit(purchases.assign(count=1), **options).predict(net)
    )


def test_a_weightless_row_is_absent(stars):
    junk = stars[:50].assign(stars=99.0, w=0)
    model = completion.fit(pd.concat([stars.assign(w=5), junk]), sample_weight="w")
    assert_allclose(model.predict(stars), completion.fit(stars).predict(stars), atol=1e-9)


@pytest.mark.parametrize(
    "ids",
    [
        lambda k: k + 2**62,
        lambda k: k.astype(np.uint64) * np.uint64(2**57),
        lambda k: (k - 60).astype(np.int8),
        lambda k: k / 4,
        lambda k: pd.to_datetime(k, unit="D"),
        lambda k: pd.Categorical([f"{own:03}" for own in k]),
        lambda k: pd.array(k, "Int64"),
        lambda k: pd.Series([(own // 10, "x", own % 10) for own in k + 100]),
    ],
)
def test_ids_of_any_type_are_kept(stars, ids, tmp_path):
    table = stars.assign(who=ids(stars["who"].astype(int).to_numpy()))
    model = completion.fit(table, rank=3, regularization=2)
    expected = completion.fit(stars, rank=3, regularization=2).predict(stars)
    assert_allclose(model.predict(table["who"], table["what"]), expected)
    assert model.recommend(table["who"][5], 1)["user"][0] == table["who"][5]
    model.save(tmp_path / "m.npz")
    assert_allclose(altmin.load(tmp_path / "m.npz").predict(table), expected)


def test_columns_are_found(stars):
    expected = completion.fit(stars).predict(stars["who"], stars["what"])
    usual = stars.set_axis(["User ID", "movieId", "rating"], axis=1)
    for table, options in (
        (usual.iloc[:, ::-1], {}),
        (stars.reset_index(), {}),
        (stars.set_axis(stars.index % 99).rename_axis("Unnamed: 0").reset_index(), {}),
        (stars.assign(on=pd.Timestamp("2020")).iloc[:, [3, 0, 1, 2]], {}),
        (usual.assign(count=1).iloc[:, [0, 1, 3, 2]], {}),
        (stars.rename(columns={"stars": "playtime"}), {}),
        (stars, {"sample_weight": np.full(len(stars), 1e60)}),
        (stars.set_index(["who", "what"])["stars"], {}),
        (pl.from_pandas(stars), {}),
        (list(stars.itertuples(index=False)), {}),
        (stars.iloc[:, ::-1], {"user": "who", "item": "what"}),
    ):
        assert_allclose(
            completion.fit(table, **options).predict(stars["who"], stars["what"]), expected
        )


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("who", None, "Row 4 has no user"),
        ("who", " ", "Row 4 has no user"),
        ("what", np.nan, "Row 4 has no item"),
        ("stars", np.nan, "Row 4.*not a number"),
        ("stars", np.inf, "Row 4.*infinite"),
        ("stars", "good", "Row 4.*'good'"),
    ],
)
def test_a_bad_cell_is_named(stars, column, cell, message):
    table = stars.astype(object)
    table.loc[3, column] = cell
    with pytest.raises(altmin.InputError, match=message):
        completion.fit(table.infer_objects())


@pytest.mark.parametrize(
    "options",
    [
        {"rank": 0},
        {"rank": 2.5},
        {"regularization": -1},
        {"regularization": np.nan},
        {"confidence": 2},
        {"implicit": True, "method": "sgd"},
        {"dtype": int},
        {"user": "nobody"},
        {"user": "who", "item": "who"},
        {"sample_weight": [1, 2]},
    ],
)
def test_bad_options_are_refused(stars, options):
    with pytest.raises(altmin.InputError):
        completion.fit(stars, **options)


@pytest.mark.parametrize("implicit", [False, True])
@pytest.mark.parametrize("n", [1, 2, 5, 30])
def test_few_and_constant_ratings(stars, n, implicit):
    table = stars[:: len(stars) // n][:n].assign(stars=4)
    found = completion.fit(table, implicit=implicit).predict(table)
    assert np.isfinite(found).all() if implicit else np.allclose(found, 4)
    with pytest.raises(altmin.InputError, match="empty"):
        completion.fit(table[:0])


@pytest.mark.parametrize(
    ("file", "best_peer"),
    [("movielens-latest-small.csv.gz", 0.8530), ("movietweetings-100k.dat.gz", 1.5701)],
)
def test_real_ratings_beat_surprise_and_cmfrec(file, best_peer):
    table = altmin.read_table(real_folder("ratings") / file)
    is_kept = np.random.default_rng(0).random(len(table)) < 0.8
    model, test = completion.fit(table[is_kept]), table[~is_kept]
    assert completion.evaluate(model, test).rmse < best_peer
    with pytest.warns(altmin.DataWarning):
        values, deviations = model.predict(test, return_std=True)
    assert 0.93 < (np.abs(values - test.iloc[:, 2]) < 1.96 * deviations).mean() < 0.96


def test_a_table_of_users_by_items_is_refused(stars):
    with pytest.raises(altmin.InputError, match="impute"):
        completion.fit(stars.pivot(index="who", columns="what", values="stars").fillna(0))


@pytest.mark.parametrize("row", range(0, 2000, 400))
def test_a_far_outlier_is_named_and_never_makes_the_factors_worse_than_none(stars, row):
    stars.loc[row, "stars"] = 999
    with pytest.warns(altmin.DataWarning, match=f"999, first in row {row + 1:,}"):
        model = completion.fit(stars)
    assert model.held_out < 1.001 * model.baseline


def test_the_unsorted_ratings_are_freed_before_training(stars, monkeypatch):
    read, train, references = Ratings.of, fitting.train, []

    def watched_read(*arguments):
        references.append(weakref.ref(ratings := read(*arguments)))
        return ratings

    def watched_train(*arguments):
        assert [reference() for reference in references] == [None]
        return train(*arguments)

    monkeypatch.setattr(Ratings, "of", watched_read)
    monkeypatch.setattr(fitting, "train", watched_train)
    completion.fit(stars, rank=2, regularization=1)


def test_weights_add_up_alike_wherever_they_lie_in_memory(rng):
    memory = np.r_[np.zeros(1000), rng.random(4000), np.zeros(1000)]
    rows = Rows(np.arange(0, 4001, 40), np.zeros(4000, np.int32), np.zeros(4000), memory[1000:5000])
    far, near = memory[:100], memory[5000:5100]
    for totals in (far, near):
        _add_weights(rows, totals)
    np.testing.assert_array_equal(near, far)
    np.testing.assert_allclose(near, rows.weights.reshape(100, 40).sum(axis=1))
