"""Every result can be copied and pickled, and shows itself in a notebook."""

import copy
import pickle
from xml.etree import ElementTree

import array_api_strict
import numpy as np
import pandas as pd
import pytest

import altmin
from altmin import completion, correlation, covariance, kalman, mixture, spatial
from altmin.core.summary import Summarised

MARKUP = "<b>&amp;$x$"
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(60, 4)).cumsum(axis=1), columns=[MARKUP, "b", "c", "d"])
GAPPY = TABLE.mask(RNG.random(TABLE.shape) < 0.1)
SITES = pd.DataFrame({"x": [0, 1, 2, 4], "y": [0, 1, 0, 1]}, TABLE.columns)
RATINGS = TABLE.stack().rename_axis(["user", "item"]).rename(MARKUP).reset_index()
BASIS = {MARKUP: np.eye(4), "ones": np.ones((4, 4))}
Z = GAPPY[MARKUP]


def level():
    parts = {"process_noise": 1, "observation_noise": 1, "states": [MARKUP]}
    return kalman.StateSpace(transition=1, observation=1, **parts)


def nonlinear():
    parts = {"process_noise": 1, "observation_noise": 1, "initial_mean": 0, "initial_cov": 1}
    return kalman.Nonlinear(transition=lambda x: x / 2, observation=lambda x: x, **parts)


def ratings_model():
    return completion.fit(RATINGS, rank=2, regularization=1.0)


#: How to make each result, what to ask of it, and whether it shows the label with markup.
CASES = {
    "spatial": (
        lambda: spatial.fit(GAPPY, SITES),
        lambda own: (own.predict(GAPPY, [[1, 2]]), own.curve_band([1]), own.impute(GAPPY)),
        False,
    ),
    **{
        curve: (
            lambda curve=curve, options=options: spatial.fit(GAPPY, SITES, curve=curve, **options),
            lambda own: (own.covariance(), own.intervals()),
            False,
        )
        for curve, options in (("matern", {"variances": "site"}), ("spline", {"basis_size": 3}))
    },
    "validation": (lambda: spatial.fit(GAPPY, SITES).validate(GAPPY), vars, True),
    "covariance": (lambda: covariance.fit(TABLE.cov(), BASIS), lambda own: own.to_dict(), True),
    "samples": (lambda: covariance.fit_samples(GAPPY, BASIS), lambda own: own.to_dict(), True),
    "repair": (lambda: correlation.nearest(TABLE.corr(), upper=0.3), lambda own: own.matrix, True),
    "repair on a device": (
        lambda: correlation.nearest(array_api_strict.asarray(TABLE.corr().to_numpy()), upper=0.3),
        lambda own: (type(own.matrix), own.matrix.device, own.distance),
        False,
    ),
    "mixture": (
        lambda: mixture.fit(GAPPY, 2),
        lambda own: (own.impute(GAPPY), own.update(GAPPY).means, own.means.flags.writeable),
        True,
    ),
    "state space": (
        level,
        lambda own: (own.smooth(Z).means, own.transition.flags.writeable),
        False,
    ),
    "estimates": (lambda: level().smooth(Z), lambda own: own.lag_one_covariances, True),
    "nonlinear": (lambda: nonlinear().smooth(Z), lambda own: own.innovations, False),
    "kalman fit": (lambda: kalman.fit(Z, level()), lambda own: own.model.forecast(Z, 2), False),
    "structural": (lambda: kalman.structural(Z, season=4), lambda own: own.components(Z), True),
    "regression": (lambda: kalman.recursive_least_squares(TABLE, Z), vars, True),
    "completion": (
        ratings_model,
        lambda own: (
            own.predict(RATINGS, return_std=True),
            own.fold_in([(99, "b", 1.0)]).recommend(),
            own.similar(),
        ),
        True,
    ),
    "evaluation": (lambda: completion.evaluate(ratings_model(), RATINGS), vars, False),
    "own problem": (
        lambda: altmin.project(np.ones(2), [lambda x: np.minimum(x, 0.5)]),
        lambda own: (own.solution, own.convergence),
        False,
    ),
}


def assert_same(found, wanted):
    if isinstance(wanted, dict):
        found, wanted = (tuple(own.items()) for own in (found, wanted))
    if isinstance(wanted, tuple):
        for pair in zip(found, wanted, strict=True):
            assert_same(*pair)
    elif isinstance(wanted, pd.DataFrame | pd.Series):
        assert found.equals(wanted)
    else:
        np.testing.assert_equal(found, wanted)


def pickled(result):
    return pickle.loads(pickle.dumps(result))


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy])
@pytest.mark.parametrize("name", CASES)
def test_a_copy_works_like_the_result(name, duplicate, tmp_path):
    make, ask, _ = CASES[name]
    fresh = duplicate(result := make())
    wanted = ask(result), result.summary()
    copies = [fresh, duplicate(result)]
    for own in copies:
        assert_same((ask(own), own.summary()), wanted)
    if hasattr(result, "save"):
        result.save(tmp_path / "saved.npz")
        assert duplicate(altmin.load(tmp_path / "saved.npz")).summary() == wanted[1]


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy])
def test_a_copy_of_a_running_filter_goes_its_own_way(duplicate):
    tracker, solver = level().online(), kalman.RecursiveLeastSquares(1)
    tracker.update(1.0), solver.update([1], 1.0)
    for _ in range(2):
        own, other = duplicate((tracker, solver))
        own.update(3.0), other.update([1], 3.0)
        np.testing.assert_allclose([own.mean, other.coefficients], 2)


@pytest.mark.parametrize("name", CASES)
def test_a_notebook_gets_the_summary_as_a_table_of_text(name):
    make, _, shows_label = CASES[name]
    table = ElementTree.fromstring((result := make())._repr_html_())
    assert {part.tag for part in table.iter()} == {
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
        "pre",
    }
    text = " ".join(table.itertext())
    assert text.split() == result.summary().split()
    assert (MARKUP in text) == shows_label


def test_the_cases_cover_every_class_of_result():
    kinds = {type(make()) for make, *_ in CASES.values()}
    assert set(Summarised.__subclasses__()) <= kinds
