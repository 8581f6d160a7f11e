"""`GaussianMixture`, against scikit-learn's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture as Reference

from altmin import InputError, mixture
from altmin.estimators import GaussianMixture

IRIS = datasets.load_iris().data
PRECISIONS = {
    "full": np.stack([np.eye(4) + 0.2] * 3),
    "tied": np.eye(4) + 0.2,
    "diag": np.arange(1.0, 13).reshape(3, 4),
    "spherical": np.array([1.0, 2, 3]),
}
ARRAYS = ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_")
each_type = pytest.mark.parametrize("kind", PRECISIONS)


def whole_start(kind):
    start = {"weights_init": [0.2, 0.3, 0.5], "means_init": IRIS[[0, 60, 120]]}
    return start | {"precisions_init": PRECISIONS[kind], "covariance_type": kind}


def both(rows, **options):
    options = {"tol": 1e-13, "max_iter": 10_000, "reg_covar": 0, "random_state": 0} | options
    return GaussianMixture(3, **options).fit(rows), Reference(3, **options).fit(rows)


def assert_same(ours, theirs, rows=IRIS, tol=1e-4):
    for name in (*ARRAYS, "lower_bound_"):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=tol, atol=tol)
    for name in ("predict", "predict_proba", "score_samples", "score", "aic", "bic"):
        assert_allclose(getattr(ours, name)(rows), getattr(theirs, name)(rows), rtol=tol, atol=tol)


def test_it_has_every_argument_and_attribute():
    ours, theirs = GaussianMixture().fit(IRIS), Reference().fit(IRIS)
    assert ours.get_params().keys() == theirs.get_params().keys()
    assert {name for name in dir(theirs) if name[0] != "_"} <= set(dir(ours))


@each_type
@pytest.mark.parametrize("reg_covar", [0, 0.05])
def test_the_same_start_gives_the_same_fit(kind, reg_covar):
    ours, theirs = both(IRIS, reg_covar=reg_covar, **whole_start(kind))
    assert_same(ours, theirs)
    assert ours.converged_
    assert len(ours.lower_bounds_) == ours.n_iter_


@pytest.mark.parametrize(
    "options",
    [
        {"init_params": "kmeans", "n_init": 1},
        {"init_params": "k-means++", "reg_covar": 1e-6},
        {"means_init": IRIS[[120, 0, 60]], "init_params": "kmeans"},
        {"weights_init": [0.1, 0.1, 0.8]},
        {"precisions_init": PRECISIONS["full"]},
    ],
    ids=lambda options: next(iter(options)),
)
def test_part_of_a_start_is_completed_in_the_same_way(options):
    assert_same(*both(IRIS, **options))


@each_type
def test_given_means_alone_order_the_components(kind):
    fit = GaussianMixture(3, covariance_type=kind, means_init=IRIS[[120, 0, 60]]).fit(IRIS)
    assert fit.predict(IRIS[[120, 0, 60]]).tolist() == [0, 1, 2]


@pytest.mark.parametrize("init_params", ["random", "random_from_data"])
def test_more_starts_give_a_better_fit(init_params):
    one, many = (
        GaussianMixture(4, init_params=init_params, n_init=n, random_state=1).fit(IRIS)
        for n in (1, 8)
    )
    assert many.lower_bound_ > one.lower_bound_


@each_type
def test_a_warm_start_takes_the_same_steps(kind):
    options = {"max_iter": 1, "warm_start": True, "reg_covar": 0, **whole_start(kind)}
    ours, theirs = GaussianMixture(3, **options), Reference(3, **options)
    for estimator in (ours, theirs) * 3:
        with pytest.warns(ConvergenceWarning):
            estimator.fit(IRIS)
    assert_same(ours, theirs, tol=1e-9)


@each_type
@pytest.mark.parametrize("reg_covar", [0, 0.1])
def test_the_search_ends_at_a_fixed_point_of_scikit_learns_em(kind, reg_covar):
    rows = np.c_[IRIS, np.ones(150)] if reg_covar or kind == "spherical" else IRIS
    options = {"covariance_type": kind, "reg_covar": reg_covar}
    ours = GaussianMixture(3, **options).fit(rows)
    start = {
        f"{name}_init": getattr(ours, f"{name}_") for name in ("weights", "means", "precisions")
    }
    assert_same(ours, Reference(3, **options, **start).fit(rows), rows)
    assert ours.score(rows) > Reference(3, **options, random_state=0).fit(rows).score(rows) - 1e-3


def test_a_given_ridge_is_all_that_a_collapsed_component_gets():
    rows = np.r_[IRIS, np.full((5, 4), 20.0)]
    assert_allclose(
        GaussianMixture(2, reg_covar=1e-4).fit(rows).covariances_[1], 1e-4 * np.eye(4), atol=1e-12
    )


@pytest.mark.parametrize("reg_covar", [0, 1e-6])
def test_a_start_that_no_row_is_near_still_gives_a_fit(reg_covar):
    fit = GaussianMixture(3, means_init=[IRIS[0], IRIS[99], IRIS[0] + 1e3], reg_covar=reg_covar)
    assert fit.fit(IRIS).score(IRIS) > GaussianMixture(2).fit(IRIS).score(IRIS) - 1e-6


def test_gaps_are_left_out_of_the_density(rng):
    rows = np.where(rng.random(IRIS.shape) < 0.15, np.nan, IRIS)
    fit = GaussianMixture(3).fit(rows)
    assert_array_equal(fit.means_, mixture.fit(rows, 3).means)
    parts = zip(fit.weights_, fit.means_, fit.covariances_, strict=True)
    density = sum(w * multivariate_normal(m[:2], c[:2, :2]).pdf([5, 3]) for w, m, c in parts)
    assert_allclose(fit.score_samples([[5, 3, np.nan, np.nan]]), np.log(density))
    assert fit.lower_bound_ == pytest.approx(fit.score(rows))


def test_samples_follow_the_fit():
    fit = GaussianMixture(3, random_state=1).fit(IRIS)
    draws, components = fit.sample(30_000)
    assert (np.diff(components) >= 0).all()
    assert_allclose(np.bincount(components) / 30_000, fit.weights_, atol=0.01)
    assert_allclose(np.cov(draws[components == 1].T), fit.covariances_[1], atol=0.02)
    assert_array_equal(fit.sample(5)[0], fit.sample(5)[0])
    fit.set_params(random_state=None)
    assert (fit.sample()[0] != fit.sample()[0]).all()


def test_verbose_prints_the_sweeps(capsys):
    GaussianMixture(3, verbose=1, verbose_interval=2, **whole_start("full")).fit(IRIS)
    assert "after 2 sweeps" in capsys.readouterr().out


@pytest.mark.parametrize(
    "options",
    [
        {"reg_covar": -1},
        {"n_init": 0},
        {"max_iter": 1.5},
        {"init_params": "best"},
        {"covariance_type": "VEV"},
        {"precisions_init": np.eye(4)},
        {"precisions_init": -PRECISIONS["full"]},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        GaussianMixture(3, **options).fit(IRIS)
