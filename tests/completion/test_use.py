"""What a fitted completion model does, against dense arithmetic."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import ndcg_score

import altmin
from altmin import completion
from altmin.io.archive import read_archive, write_archive


def scores_of(model):
    biases = model.mean + np.add.outer(model.user_biases, model.item_biases)
    return pd.DataFrame(
        biases + model.user_factors @ model.item_factors.T, model.users, model.items
    )


@given(
    st.integers(0, 999), st.integers(1, 90), st.booleans(), st.sampled_from(["float32", "float64"])
)
def test_lists_are_those_of_a_dense_sort(seed, n, implicit, dtype):
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 80, 2)
    is_seen = (rng.random(shape) < rng.random(shape[1])) | (np.arange(shape[1]) == 0)
    cells = sparse.coo_array(is_seen * rng.exponential(size=shape))
    model = completion.fit(
        cells,
        rank=int(rng.integers(1, 20)),
        regularization=0.5,
        implicit=implicit,
        dtype=dtype,
        tol=0.1,
    )
    allow, deny = (np.flatnonzero(rng.random(shape[1]) < share) for share in (0.8, 0.2))
    lists, scores = model.recommend(n=n, allow=allow, deny=deny), scores_of(model).to_numpy()
    for user in range(shape[0]):
        own = lists[lists["user"] == user]
        candidates = np.setdiff1d(allow, [*deny, *np.flatnonzero(is_seen[user])])
        assert set(own["item"]) <= set(candidates)
        assert own["item"].is_unique
        assert own["rank"].tolist() == list(range(1, len(own) + 1))
        assert_allclose(own["score"], np.sort(scores[user, candidates])[::-1][:n], atol=1e-4)
        assert_allclose(own["score"], scores[user, own["item"]], atol=1e-4)


def test_predictions_stay_on_the_scale_and_match_by_text(stars):
    model = completion.fit(stars)
    scores = scores_of(model)
    assert scores.max().max() > 5
    assert_allclose(model.predict("007", model.items), scores.loc["007"].clip(0, 5))
    assert model.predict("007", "8") == pytest.approx(scores.loc["007", 8])
    assert model.predict(stars[5:9]).index.tolist() == [5, 6, 7, 8]
    assert len(model.recommend("007", 99, include_seen=True)) == 60
    with pytest.raises(altmin.InputError, match="2 users but 3 items"):
        model.predict(["001", "002"], [1, 8, 15])


def test_strangers_get_the_biases_or_popularity(stars, purchases):
    model = completion.fit(stars)
    with pytest.warns(altmin.DataWarning, match="2 users and 1 item"):
        found, spread = model.predict([7, "007", "x", "007"], [1, 2, 2, 1], return_std=True)
    assert_allclose(
        found[:3] - model.mean, [model.item_biases[0], model.user_biases[7], 0], atol=1e-12
    )
    assert spread[:3].min() > 2 * spread[3]
    model = completion.fit(purchases, implicit=True)
    with pytest.warns(altmin.DataWarning, match="1 user"):
        lists = model.recommend(["new"], 5)
    shares = purchases.groupby("item")["user"].nunique() / 150
    assert_allclose(lists["score"], shares.nlargest(5))
    assert_allclose(lists["score"], shares[lists["item"]])


@pytest.mark.parametrize("options", [{}, {"rank": 4, "regularization": 1}])
def test_intervals_cover(rng, options):
    truth = rng.standard_normal((600, 4)) @ rng.standard_normal((4, 300))
    i, j = np.nonzero(rng.random(truth.shape) < rng.uniform(0.03, 0.3, (600, 1)))
    table = pd.DataFrame({"i": i, "j": j, "x": truth[i, j] + rng.normal(0, 0.5, len(i))}).sample(
        frac=1, random_state=0
    )
    values, deviations = completion.fit(table[3000:], **options).predict(
        table[:3000], return_std=True
    )
    assert 0.93 < (np.abs(values - table["x"][:3000]) < 1.96 * deviations).mean() < 0.975


def test_similar_items_have_the_largest_cosines(stars):
    model = completion.fit(stars)
    units = model.item_factors / np.linalg.norm(model.item_factors, axis=1, keepdims=True)
    expected = pd.Series(units @ units[1], model.items).drop(8).nlargest(4)
    found = model.similar(8, 4)
    assert found["similar"].tolist() == expected.index.tolist()
    assert_allclose(found["score"], expected)


@pytest.mark.parametrize("implicit", [False, True])
def test_a_user_folded_in_is_one_that_was_fitted(stars, purchases, implicit):
    table = purchases if implicit else stars
    model = completion.fit(
        table, rank=3, regularization=2, implicit=implicit, tol=1e-9, max_sweeps=3000
    )
    column, before = table.columns[0], scores_of(model)
    own = table[table[column] == model.users[4]].assign(**{column: "twin"})
    folded = model.fold_in(own[:5]).fold_in(own[5:].iloc[:, ::-1])
    assert_allclose(scores_of(folded).loc["twin"], before.iloc[4], atol=1e-6)
    assert_allclose(scores_of(folded)[:-1], before)
    assert (
        folded.recommend("twin")["item"].tolist()
        == model.recommend(model.users[4])["item"].tolist()
    )
    assert "twin" not in model.users
    with pytest.warns(altmin.DataWarning, match="1 item. Their 2 rows"):
        assert len(model.fold_in([("a", "?", 1), ("b", "?", 1)]).recommend("a")) == 10


def test_the_measures_are_those_of_scikit_learn(stars):
    test = stars.sample(frac=0.25, random_state=0)
    model = completion.fit(train := stars.drop(test.index))
    found, errors = completion.evaluate(model, test, 5), model.predict(test) - test["stars"]
    assert_allclose([found.rmse, found.mae], [np.sqrt(np.mean(errors**2)), np.abs(errors).mean()])
    liked = test[test["stars"] >= train["stars"].mean()]
    wanted = pd.crosstab(liked["who"], liked["what"]).reindex(columns=model.items, fill_value=0)
    scores = (scores_of(model) - 99 * pd.crosstab(train["who"], train["what"])).loc[wanted.index]
    assert found.ndcg == pytest.approx(ndcg_score(wanted, scores, k=5))
    is_listed = scores.rank(axis=1, ascending=False) <= 5
    assert found.recall == pytest.approx(
        ((wanted * is_listed).sum(axis=1) / wanted.sum(axis=1)).mean()
    )
    assert found.rmse < found.baseline["rmse"]


def test_splits_fit_anew(stars, purchases, rng):
    model = completion.fit(stars, rank=3, regularization=1)
    table = stars.assign(timestamp=rng.permutation(len(stars)))
    found = completion.evaluate(model, table, split="time")
    is_late = table["timestamp"] >= len(table) - found.n_pairs
    assert is_late.mean() == pytest.approx(0.2, abs=1e-3)
    earlier = completion.fit(table[~is_late], rank=3, regularization=1)
    assert found.rmse == pytest.approx(completion.evaluate(earlier, table[is_late]).rmse)
    found = completion.evaluate(model, stars)
    assert found.split == "random"
    assert found.rmse > 1.1 * np.sqrt(np.mean((model.predict(stars) - stars["stars"]) ** 2))
    found = completion.evaluate(completion.fit(purchases, implicit=True), purchases)
    assert found.ndcg > 2 * found.baseline["ndcg"]
    assert "RMSE" not in found.summary()


@pytest.mark.parametrize("implicit", [False, True])
def test_a_saved_model_is_whole(stars, tmp_path, implicit):
    model = completion.fit(stars, implicit=implicit)
    model.save(path := tmp_path / "m.npz")
    for copy in (altmin.load(path), pickle.loads(pickle.dumps(model))):
        assert copy.summary() == model.summary()
        pd.testing.assert_frame_equal(copy.recommend(), model.recommend())
        pd.testing.assert_frame_equal(copy.path, model.path)
        assert_allclose(*(own.predict(stars, return_std=not implicit) for own in (copy, model)))
    kind, header, arrays = read_archive(path)
    write_archive(path, kind, header, arrays | {"columns": arrays["columns"] + 1})
    with pytest.raises(altmin.InputError, match="damaged"):
        altmin.load(path)


@pytest.mark.parametrize("new", [7.0, 2**63 + 5, "x"])
def test_folding_in_changes_no_id(stars, new):
    table = stars.assign(who=stars["who"].astype(int) + 2**60)
    model = completion.fit(table.iloc[:, [1, 0, 2]], user="who", item="what")
    folded = model.fold_in(pd.DataFrame({"what": [1, 8], "who": [new, new], "other": [5, 1]}))
    assert folded.users.tolist() == [*model.users, new]
    assert_allclose(folded.predict(table), model.predict(table))


def test_returns_folded_in_cancel_in_float32(purchases):
    model = completion.fit(purchases, implicit=True, rank=3, regularization=1, dtype="float32")
    returns = purchases[purchases["user"] < 50]
    folded = model.fold_in(returns.assign(count=-returns["count"]))
    assert len(folded.entries) == len(purchases.query("user >= 50").groupby(["user", "item"]))


def test_rows_of_the_fit_or_of_no_weight_are_not_scored(stars):
    test = stars[::5]
    model = completion.fit(stars.drop(test.index).assign(w=1), sample_weight="w")
    expected = completion.evaluate(model, test).rmse
    with pytest.warns(altmin.DataWarning, match="were in the fit"):
        assert completion.evaluate(model, stars).rmse == expected
    junk = pd.concat([test.assign(w=1), test.assign(w=0, stars=1.0)])
    assert completion.evaluate(model, junk).rmse == expected
    with pytest.raises(altmin.InputError, match="every one"):
        completion.evaluate(model, stars[1:4])


@pytest.mark.parametrize("kind", ["i8", "u2", "f4"])
def test_the_byte_order_of_ids_and_values_does_not_matter(rng, kind):
    i, j = np.nonzero(rng.random((30, 20)) < 0.5)
    rows = np.c_[1000 * i, j, rng.integers(1, 6, len(i))]

    def results(table):
        model = completion.fit(table[20:], rank=2, regularization=1).fold_in(table[:20])
        users, items = table[:, 0], table[:, 1]
        return [
            pd.DataFrame(model.predict(users, items)),
            model.recommend(users[::50], deny=items[:2]),
            model.similar(items[:3]),
            pd.json_normalize(completion.evaluate(model, table, time=0).to_dict()),
        ]

    for big, little in zip(*(results(rows.astype(end + kind)) for end in "><"), strict=True):
        pd.testing.assert_frame_equal(big, little, check_exact=True)
