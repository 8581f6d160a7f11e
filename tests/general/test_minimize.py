"""`altmin.minimize`, `em` and `convex_concave`."""

import warnings
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import nnls
from sklearn.linear_model import Lasso
from sklearn.svm import SVC

import altmin
from altmin import prox


class Regression:
    """Least squares in three blocks of two columns."""

    def __init__(self, seed=0, likeness=1.0, unit=1.0):
        rng = np.random.default_rng(seed)
        self.design = rng.standard_normal((200, 6)) + likeness * rng.standard_normal((200, 1))
        self.response = unit * (self.design @ rng.standard_normal(6) + rng.standard_normal(200))
        self.best = np.linalg.lstsq(self.design, self.response)[0]
        self.start = {name: np.zeros(2) for name in "abc"}
        self.updates = {name: self._update(k) for k, name in enumerate("abc")}

    def errors(self, a, b, c):
        return self.response - self.design @ np.r_[a, b, c]

    def objective(self, **blocks):
        return np.sum(self.errors(**blocks) ** 2)

    def gradient(self, k):
        return lambda **blocks: -2 * self.errors(**blocks) @ self.design[:, 2 * k : 2 * k + 2]

    def _update(self, k):
        inverse = np.linalg.pinv(self.design[:, 2 * k : 2 * k + 2])
        return lambda **blocks: blocks["abc"[k]] + inverse @ self.errors(**blocks)

    def solve(self, updates=None, **options):
        result = altmin.minimize(
            self.objective, self.start, self.updates | (updates or {}), **options
        )
        return np.concatenate(list(result.solution.values())), result


@pytest.mark.parametrize("unit", [1, 1e-8, 1e8])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"accelerate": False},
        {"accelerate": "momentum"},
        {"order": "random"},
        {"order": "greedy"},
        {"proximal": 300},
    ],
    ids=str,
)
def test_every_variant_descends_to_the_optimum(options, unit):
    problem = Regression(unit=unit)
    found, result = problem.solve(**options)
    assert_allclose(found, problem.best, atol=1e-6 * unit)
    assert np.diff(result.convergence.history).max() < 1e-13 * result.objective
    assert not any(own.any() for own in problem.start.values())


@pytest.mark.parametrize("unit", [1, 1e-8, 1e8])
@pytest.mark.parametrize("proximal", [0, 100])
def test_built_updates_keep_their_constraints(unit, proximal):
    problem = Regression(2, unit=unit)
    problem.start["b"] -= unit
    updates = {
        "a": altmin.Numerical(lower=0),
        "b": altmin.ProximalGradient(problem.gradient(1), prox.nonnegative()),
        "c": altmin.Numerical(problem.gradient(2), lower=0),
    }
    expected = nnls(problem.design, problem.response / unit)[0]
    assert (expected == 0).any()
    assert_allclose(problem.solve(updates, proximal=proximal)[0] / unit, expected, atol=1e-5)


def test_a_block_with_no_update_is_minimised_numerically():
    result = altmin.minimize(
        lambda x, y: (1 - x) ** 2 + 100 * (y - x * x) ** 2, {"x": -1.2, "y": 1}
    )
    assert_allclose(list(result.solution.values()), 1, atol=1e-5)


def test_the_proximal_term_is_exact_for_a_scalar_and_passed_on_request():
    options = {"proximal": 3, "accelerate": False, "callback": lambda _: True}
    for update in (lambda x: 4, lambda x, proximal: (8 + proximal * x) / (2 + proximal), None):
        result = altmin.minimize(lambda x: (x - 4) ** 2, {"x": 1}, {"x": update}, **options)
        assert result.solution["x"] == pytest.approx(11 / 5)


@given(st.integers(0, 999), st.sampled_from([0.0, 0.5]))
def test_easy_problems_take_at_most_twice_the_updates(seed, likeness):
    problem, counts = Regression(seed, likeness), []
    for accelerate in (True, False):
        calls = []
        counted = {"a": lambda calls=calls, **own: calls.append(1) or problem.updates["a"](**own)}
        problem.solve(counted, accelerate=accelerate)
        counts.append(len(calls))
    assert counts[0] <= 2 * counts[1]


@given(
    st.integers(0, 99),
    st.sampled_from([1, 5]),
    st.sampled_from([1e-2, 1e-5]),
    st.sampled_from([True, False, "momentum"]),
)
def test_converged_means_near_the_fixed_point(seed, likeness, tol, accelerate):
    problem = Regression(seed, likeness)
    found, _ = problem.solve(tol=tol, accelerate=accelerate)
    assert np.linalg.norm(found - problem.best) < 5 * tol * np.linalg.norm(problem.best)


@pytest.mark.parametrize(
    ("update", "rate", "ratio"),
    [
        (lambda x: 1 + (1 - 1e-9) * (x - 1), "linear", 1),
        (lambda x: x - (x - 1) ** 3 / 10, "sublinear", None),
    ],
)
def test_slow_progress_is_not_convergence(update, rate, ratio):
    with pytest.warns(altmin.ConvergenceWarning, match="sweep_limit"):
        result = altmin.minimize(
            lambda x: (x - 1) ** 2,
            {"x": 2},
            {"x": update},
            accelerate=False,
            tol=1e-3,
            max_sweeps=2000,
        )
    assert result.convergence.residual > 0.03
    assert (result.convergence.rate, result.convergence.ratio) == (rate, pytest.approx(ratio))


def test_rates_are_told_apart_and_drawn():
    histories = {
        ("linear", 0.9): 5 + 0.9 ** np.arange(100),
        ("linear", 0.999): 0.999 ** np.arange(500),
        ("sublinear", None): 5 + 1 / np.arange(1, 100),
        ("superlinear", None): 0.5 ** (2.0 ** np.arange(7)),
        (None, None): [3, 2, 2],
    }
    for (rate, ratio), history in histories.items():
        ending = altmin.Convergence("converged", 0, tuple(history))
        assert (ending.rate, ending.ratio) == (rate, pytest.approx(ratio))
        assert (rate or "too few") in altmin.plot.convergence(ending).axes[1].get_title()


@pytest.mark.parametrize("order", ["cyclic", "random"])
@pytest.mark.parametrize("when", [1, 4, 35])
@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda b: b + 9, "raised the objective"),
        (lambda b: b * np.nan, "NaN"),
        (lambda b: b[:, None], r"shape \(2, 1\)"),
        (lambda b: None, "None"),
    ],
)
def test_a_faulty_update_is_named_with_its_sweep(slip, message, when, order):
    problem, calls = Regression(likeness=5), []

    def update(**blocks):
        calls.append(right := problem.updates["b"](**blocks))
        return slip(right) if len(calls) == when else right

    with pytest.raises(altmin.UpdateError, match=f"`b` in sweep {when} .*{message}"):
        problem.solve({"b": update}, accelerate=False, order=order)


@pytest.mark.parametrize("options", [{}, {"order": "greedy"}])
def test_slips_in_a_derivation_are_found(options):
    problem = Regression()
    forgetful = {"b": lambda a, b, c: problem.updates["b"](a=a, b=b, c=0 * c)}
    backwards = {"b": altmin.ProximalGradient(lambda **own: -problem.gradient(1)(**own))}
    for updates in (forgetful, backwards):
        with pytest.raises(altmin.UpdateError) as caught:
            problem.solve(updates, **options)
        assert caught.value.block == "b"


def test_extrapolation_never_leaves_the_valid_points():
    seen = []

    def update(x):
        seen.append(x)
        if x < -1:
            raise ValueError("out of range")
        return -1 + 0.9 * (x + 1) ** 1.01 / 1.1

    assert altmin.minimize(lambda x: x, {"x": 1}, {"x": update}).objective == pytest.approx(-1)
    assert min(seen) < -1
    seen.clear()
    altmin.minimize(lambda x: x, {"x": 1}, {"x": update}, valid=lambda x: x >= -1)
    assert min(seen) >= -1


def test_updates_may_work_in_place():
    problem, buffer = Regression(likeness=5), np.empty(2)

    def into_itself(a, b, c):
        a[:] = problem.updates["a"](a=a, b=b, c=c)
        return a

    def into_a_buffer(**blocks):
        buffer[:] = problem.updates["b"](**blocks)
        return buffer

    assert_allclose(
        problem.solve({"a": into_itself, "b": into_a_buffer})[0], problem.best, atol=1e-6
    )


def test_k_means_with_whole_labels_and_several_starts(rng):
    points = np.repeat([0.0, 10, 20, 30], 20) + rng.standard_normal(80)

    def centres(labels, centres):
        counts = np.bincount(labels, minlength=4)
        return np.where(counts, np.bincount(labels, points, 4) / np.maximum(counts, 1), centres)

    result = altmin.minimize(
        lambda labels, centres: np.sum((points - centres[labels]) ** 2),
        lambda generator: {"labels": np.zeros(80, int), "centres": generator.choice(points, 4)},
        {
            "labels": lambda labels, centres: np.abs(points[:, None] - centres).argmin(axis=1),
            "centres": centres,
        },
    )
    assert_allclose(np.sort(result.solution["centres"]), points.reshape(4, 20).mean(axis=1))
    assert result.objective == min(result.objectives) < max(result.objectives)


@pytest.mark.parametrize(
    "target", [np.array([1 + 2j, 3j]), np.float32([1, 2]), pd.Series([1.0, 2], ["p", "q"])]
)
def test_blocks_keep_their_kind(target):
    result = altmin.minimize(
        lambda x: np.sum(np.abs(x - target) ** 2),
        {"x": 0 * target},
        {"x": lambda x: (9 * x + target) / 10},
    )
    found = result.solution["x"]
    assert (type(found), found.dtype) == (type(target), target.dtype)
    assert_allclose(found, target, rtol=1e-5)


def test_minibatches_come_near_the_optimum():
    problem = Regression(likeness=0)

    def update(x, batch):
        assert len(batch) == 50
        return np.linalg.lstsq(problem.design[batch], problem.response[batch])[0]

    def objective(x, batch):
        return np.mean((problem.design[batch] @ x - problem.response[batch]) ** 2)

    def gradient(x, batch):
        return (
            2
            * (problem.design[batch] @ x - problem.response[batch])
            @ problem.design[batch]
            / len(batch)
        )

    for own in (update, altmin.ProximalGradient(gradient)):
        result = altmin.minimize(
            objective, {"x": np.zeros(6)}, {"x": own}, minibatch=altmin.Minibatch(200, 50, 60)
        )
        assert (result.convergence.status, result.convergence.sweeps) == ("early_stopped", 60)
        assert_allclose(result.solution["x"], problem.best, atol=0.02)


Params = namedtuple("Params", "theta")


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (float, float),
        (Params, lambda p: p.theta),
        (lambda t: {"a": [np.array([t])]}, lambda p: p["a"][0][0]),
    ],
)
def test_em_on_the_genetic_linkage_of_dempster_laird_and_rubin(wrap, unwrap):
    def e_step(params):
        t = unwrap(params)
        return 125 * t / (2 + t), 125 * np.log(2 + t) + 38 * np.log(1 - t) + 34 * np.log(t)

    result = altmin.em(e_step, lambda hidden: wrap((hidden + 34) / (hidden + 72)), wrap(0.5))
    assert unwrap(result.solution) == pytest.approx((15 + np.sqrt(53809)) / 394)
    assert result.objective == -e_step(result.solution)[1]
    with pytest.raises(altmin.UpdateError, match="`m_step` in sweep 1 raised"):
        altmin.em(e_step, lambda hidden: wrap(hidden / (hidden + 72)), wrap(0.6))


def test_convex_concave_finds_the_leading_eigenvector(rng):
    matrix = np.cov(rng.standard_normal((8, 30)))
    values, vectors = np.linalg.eigh(matrix)
    result = altmin.convex_concave(
        lambda x: (x @ x) ** 2 / 4 - x @ matrix @ x / 2,
        lambda x: matrix @ x,
        lambda g: g / np.linalg.norm(g) ** (2 / 3),
        np.ones(8),
    )
    assert_allclose(np.abs(result.solution), np.abs(vectors[:, -1]) * values[-1] ** 0.5, atol=1e-6)


def test_an_objective_with_no_floor_is_not_convergence():
    with pytest.warns(altmin.ConvergenceWarning):
        altmin.minimize(lambda x: -x, {"x": 1}, {"x": lambda x: x + 1})


@pytest.mark.parametrize(
    ("start", "updates", "options"),
    [
        ([1, 2], None, {}),
        ({"x": "a"}, None, {}),
        ({"x": np.nan}, None, {}),
        ({"x": [1, 2]}, None, {}),
        ({"x": 1}, {"y": abs}, {}),
        ({"x": 1}, {"x": 3}, {}),
        ({"x": 1}, None, {"order": "best"}),
        ({"x": 1}, None, {"proximal": -1}),
        ({"x": 1}, None, {"restarts": 3}),
        ({"x": 1}, None, {"proposal": {"y": 1}}),
        ({"x": 1}, None, {"minibatch": altmin.Minibatch(10)}),
    ],
)
def test_bad_input(start, updates, options):
    with pytest.raises(altmin.InputError):
        altmin.minimize(lambda x: x * x, start, updates, **options)


def test_an_offset_or_a_whole_start_costs_no_accuracy():
    for target, start in (
        (np.array([1e8 + 0.7, 1e8]), np.full(2, 1e8)),
        (np.array([0.7, 1.6]), np.array([0, 0])),
    ):

        def update(x, target=target):
            x[:] = x + (target - x) / 10
            return x

        result = altmin.minimize(
            lambda x, t=target: np.sum((x - t) ** 2), {"x": start}, {"x": update}, accelerate=False
        )
        assert_allclose(result.solution["x"], target, rtol=0, atol=3e-3)


@pytest.mark.parametrize("kind", [np.float32, float])
def test_rounding_is_never_blamed(rng, kind):
    m = (rng.standard_normal((20, 3)) @ rng.standard_normal((3, 15))).astype(kind)
    updates = {"u": lambda u, v: m @ np.linalg.pinv(v), "v": lambda u, v: np.linalg.pinv(u) @ m}
    start = {"u": np.ones((20, 3), kind), "v": rng.standard_normal((3, 15)).astype(kind)}
    for objective in (
        lambda u, v: np.sum((m - u @ v) ** 2),
        lambda u, v: np.vdot(m, m) + np.vdot(u @ v - 2 * m, u @ v),
    ):
        found = altmin.minimize(objective, start, updates).solution
        again = altmin.minimize(objective, found, updates, max_sweeps=500).solution
        assert_allclose(again["u"] @ again["v"], m, atol=1e-4)


def test_a_wrong_gradient_or_no_floor_is_not_convergence():
    with pytest.raises(altmin.UpdateError, match="gradient"):
        altmin.minimize(lambda x: x @ x, {"x": np.ones(3)}, {"x": altmin.Numerical(lambda x: -x)})
    with pytest.warns(altmin.ConvergenceWarning):
        altmin.minimize(lambda x: x.sum(), {"x": np.ones(2)}, max_sweeps=200)


def test_pair_steps_stay_on_the_simplex(rng):
    points = rng.standard_normal((12, 30)) + rng.standard_normal(30) * rng.random((12, 1))
    gram = points @ points.T

    def pairs(w):
        for i, j in zip(*np.triu_indices(12, 1), strict=True):
            step = (gram[j] - gram[i]) @ w / (gram[i, i] + gram[j, j] - 2 * gram[i, j])
            w[[i, j]] += np.clip(step / 5, -w[i], w[j]) * np.array([1, -1])
        return w

    result = altmin.minimize(lambda w: w @ gram @ w, {"w": np.full(12, 1 / 12)}, {"w": pairs})
    assert result.solution["w"].sum() == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("seed", range(12))
def test_a_constraint_that_updates_only_preserve_is_kept(seed, offset):
    rng = np.random.default_rng(seed)
    y = np.repeat([1.0, -1.0], 6)
    features = rng.standard_normal((12, 3)) + y[:, None] / 2
    kernel, tops = features @ features.T, rng.uniform(0.5, 3, 12)
    lower, upper = np.minimum(y * tops, 0), np.maximum(y * tops, 0)

    def pair_steps(alpha):
        signed = y * alpha
        for i, j in zip(*np.triu_indices(12, 1), strict=True):
            slope = (kernel[i] - kernel[j]) @ signed - y[i] + y[j]
            step = -slope / (kernel[i, i] + kernel[j, j] - 2 * kernel[i, j])
            step = max(step, lower[i] - signed[i], signed[j] - upper[j])
            step = min(step, upper[i] - signed[i], signed[j] - lower[j])
            signed[[i, j]] += step, -step
        return np.clip(y * signed, 0, tops)

    result = altmin.minimize(
        lambda alpha: (y * alpha) @ kernel @ (y * alpha) / 2 - alpha.sum() + offset,
        {"alpha": np.zeros(12)},
        {"alpha": pair_steps},
    )
    peer = SVC(kernel="linear", tol=1e-10).fit(features, y, sample_weight=tops)
    assert abs(y @ result.solution["alpha"]) < 1e-6
    assert_allclose(y * result.solution["alpha"] @ features, peer.coef_[0], atol=1e-4)


@pytest.mark.parametrize("accelerate", [True, False])
def test_one_creeping_entry_is_not_convergence(accelerate):
    ratios = np.array([0.5, 0.3, 1 - 1e-8])
    with warnings.catch_warnings(action="ignore"):
        result = altmin.minimize(
            lambda x: np.sum((x - 1) ** 2),
            {"x": np.zeros(3)},
            {"x": lambda x: 1 + ratios * (x - 1)},
            accelerate=accelerate,
            max_sweeps=500,
        )
    assert result.convergence.converged == accelerate
    assert (abs(result.solution["x"][2] - 1) < 1e-3) == accelerate


def test_other_labels_are_named():
    with pytest.raises(altmin.UpdateError, match="the labels"):
        altmin.minimize(
            lambda x: x @ x,
            {"x": pd.Series(1.0, ["a", "b"])},
            {"x": lambda x: pd.Series(0.0, ["a", "c"])},
        )


@pytest.mark.parametrize("seed", range(6))
def test_a_start_far_larger_than_the_solution(seed):
    rng = np.random.default_rng(seed)
    design = rng.normal(size=(40, 12)) + 1.5 * rng.normal(size=(40, 1))
    response = design @ (rng.random(12) * (rng.random(12) < 0.5)) + rng.normal(size=40)
    peer = Lasso(2 / 40, fit_intercept=False, tol=1e-14, max_iter=10**6).fit(design, response)
    design, weight = design * 1e8, 2e8

    def coordinate_descent(x):
        for i, column in enumerate(design.T):
            pull = column @ (response - design @ x) + column @ column * x[i]
            x[i] = np.sign(pull) * max(abs(pull) - weight, 0) / (column @ column)
        return x

    result = altmin.minimize(
        lambda x: np.sum((design @ x - response) ** 2) / 2 + weight * np.abs(x).sum(),
        {"x": np.ones(12)},
        {"x": coordinate_descent},
    )
    assert_allclose(result.solution["x"] * 1e8, peer.coef_, atol=1e-4)
