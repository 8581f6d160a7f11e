"""Anisotropy, named curves, structured means, and the bands."""

import gstools
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import gamma, kv

import altmin
from altmin import InputError, spatial
from altmin.experiments.reference import CASES, SITES
from altmin.spatial.curves import Matern

import textbook
from textbook import relative_error

SHAPES = {
    "exponential": gstools.Exponential,
    "gaussian": gstools.Gaussian,
    "spherical": gstools.Spherical,
    "matern": gstools.Matern,
}


def stretched(points, ratio, angle):
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    turned = points @ [[cos, -sin], [sin, cos]] / [ratio**0.5, ratio**-0.5]
    return cdist(turned, turned)


def correlated_days(rng, covariance, n_times, lag_one):
    values = textbook.draw(rng, covariance, n_times)
    for t in range(1, n_times):
        values[t] = lag_one * values[t - 1] + np.sqrt(1 - lag_one**2) * values[t]
    return values


@pytest.mark.parametrize(("case", "ratio"), list(zip(CASES, (1, 3, 3, 1), strict=True)))
def test_the_reference_cases_are_recovered_by_default(case, ratio):
    model = spatial.fit(case.samples, SITES)
    assert relative_error(model.covariance(), case.truth) <= 0.04
    assert model.anisotropy.ratio == pytest.approx(ratio, rel=0.01)


@pytest.mark.parametrize("curve", ["flexible", "exponential"])
@pytest.mark.parametrize(("ratio", "angle", "n_sites"), [(2, 30, 40), (5, 115, 40), (1.5, 70, 280)])
def test_rotated_fields_recover_their_ratio_and_angle(rng, ratio, angle, n_sites, curve):
    points = rng.random((n_sites, 2))
    truth = np.exp(-stretched(points, ratio, angle) / 0.3) + 0.05 * np.eye(n_sites)
    model = spatial.fit(textbook.draw(rng, truth, 16_000 // n_sites, 0.1), points, curve=curve)
    assert model.anisotropy.ratio == pytest.approx(ratio, rel=0.1)
    assert model.anisotropy.angle == pytest.approx(angle, abs=4)
    step = 0.2 * np.array([np.cos(1), np.sin(1)])
    assert model.covariance([[0, 0], step])[0, 1] == pytest.approx(model.curve(0.2, np.degrees(1)))


def test_angles_on_the_globe_are_from_east_and_the_likelihood_is_the_matrixs(rng):
    kilometres = rng.uniform(-200, 200, (40, 2))
    sites = pd.DataFrame(
        {"lon": 179.5 + kilometres[:, 0] / 55.6, "lat": 60 + kilometres[:, 1] / 111.2}
    )
    values = textbook.draw(
        rng, np.exp(-stretched(kilometres, 2.5, 140) / 150) + 0.05 * np.eye(40), 400, 0.1
    )
    model = spatial.fit(values, sites)
    assert (model.anisotropy.ratio, model.anisotropy.angle) == pytest.approx(
        (2.5, 140), abs=3, rel=0.1
    )
    assert model.loglik == pytest.approx(
        textbook.loglik(values, model.covariance(), model.site_means)
    )


def test_isotropic_data_stay_isotropic_though_days_correlate(rng):
    _, points, truth = textbook.network()
    fits = [spatial.fit(correlated_days(rng, truth, 200, 0.8), points) for _ in range(30)]
    assert sum(model.anisotropy.ratio > 1 for model in fits) <= 2


@pytest.mark.parametrize("curve", SHAPES)
def test_named_curves_reach_the_optimum_of_gstools_formulas(rng, curve):
    points = rng.random((25, 2))
    distances = cdist(points, points)

    def matrix(sill, length, nugget, nu=None):
        shape = SHAPES[curve](
            dim=2, var=sill, len_scale=length, rescale=1.0, **({"nu": nu} if nu else {})
        )
        return shape.covariance(distances) + nugget * np.eye(25)

    truth = [2.0, 0.4, 0.1, *[1.5] * (curve == "matern")]
    values = textbook.draw(rng, matrix(*truth), 300)
    sample = values.T @ values / 300
    bounds = [(np.log(value) - 1, np.log(value) + 1) for value in truth]
    peer = minimize(
        lambda x: textbook.deviance(matrix(*np.exp(x)), sample), np.log(truth), bounds=bounds
    )
    model = spatial.fit(values * 1e6, points * 1e-6, curve=curve, mean="zero", anisotropy=False)
    assert textbook.deviance(model.covariance() / 1e12, sample) <= peer.fun + 1e-9
    assert relative_error(model.covariance() / 1e12, matrix(*np.exp(peer.x))) < 2e-3


def test_compare_puts_the_true_shape_near_the_top(rng):
    points = rng.random((40, 2))
    values = textbook.draw(
        rng, np.exp(-cdist(points, points, "sqeuclidean") / 0.1) + 0.05 * np.eye(40), 200
    )
    ranking = spatial.compare(values, points).set_index("curve")
    assert ranking.loc["gaussian", "behind"] <= 2 * ranking.loc["gaussian", "standard_error"]
    assert set(ranking.index[-2:]) == {"exponential", "spherical"}


def test_the_band_covers_the_truth_though_days_correlate(rng):
    _, points, truth = textbook.network()
    distances, hits = np.array([1.0, 3.0, 7.0]), []
    for _ in range(80):
        lower, upper = spatial.fit(correlated_days(rng, truth, 365, 0.7), points).curve_band(
            distances
        )
        hits.append((lower <= 2 * np.exp(-distances / 3)) & (2 * np.exp(-distances / 3) <= upper))
    assert np.mean(hits, axis=0).min() >= 0.9
    assert (upper - lower).max() < 0.8


@pytest.mark.parametrize("n_times", [3, 200])
def test_intervals_hold_their_estimates(n_times):
    intervals = spatial.fit(*textbook.network(n_sites=60, n_times=n_times)[:2]).intervals()
    assert (intervals["lower"] <= intervals["estimate"]).all()
    assert (intervals["estimate"] <= intervals["upper"]).all()
    assert intervals.loc["nugget", "lower"] < 0.2 < intervals.loc["nugget", "upper"]


def test_site_variances_are_recovered_and_enter_the_likelihood(rng):
    values, points, truth = textbook.network(n_times=1500)
    scales = np.exp(rng.normal(0, 0.5, 25))
    model = spatial.fit(values * scales, points, variances="site")
    assert relative_error(model.covariance(), truth * np.outer(scales, scales)) < 0.1
    assert model.loglik == pytest.approx(
        textbook.loglik(values * scales, model.covariance(), model.site_means)
    )


def seasonal_tables():
    observations, sites = textbook.tables(n_sites=20, n_times=800, gaps=0)
    wave = np.cos(2 * np.pi * np.arange(800) / 365.2425)
    return observations + np.outer(wave, 4 + sites["x"]) + np.arange(800)[:, None] / 400, sites


def test_a_season_is_pointed_out_and_harmonics_take_it_off_by_reml():
    observations, sites = seasonal_tables()
    assert "harmonics=2" in spatial.fit(observations, sites).summary()
    model = spatial.fit(observations, sites, harmonics=1, trend=True, anisotropy=False)
    assert "harmonics=2" not in model.summary()
    days = np.arange(800)
    design = np.column_stack(
        [days**0, days, np.cos(2 * np.pi * days / 365.2425), np.sin(2 * np.pi * days / 365.2425)]
    )
    contrasts = np.linalg.qr(design, mode="complete")[0][:, 4:].T @ observations.to_numpy()
    expected = spatial.fit(contrasts, sites, mean="zero", anisotropy=False)
    assert relative_error(model.covariance(), expected.covariance()) < 1e-4
    residuals = observations - design @ np.linalg.lstsq(design, observations)[0]
    assert model.loglik == pytest.approx(textbook.loglik(residuals, model.covariance()))
    assert model.validate(observations).rmse < 1.2


@pytest.mark.parametrize("n_times", [1, 4])
def test_covariates_give_the_generalised_least_squares_mean_in_any_units(rng, n_times):
    observations, sites = textbook.tables(n_sites=40, n_times=n_times, gaps=0)
    height = rng.random(40)
    values = observations - 6 * height
    model = spatial.fit(values, sites.assign(height=1e8 + height), covariates=["height", "x"])
    design = np.column_stack([np.ones(40), height, sites["x"]])
    expected = design @ textbook.best_mean(values.to_numpy(), model.covariance().to_numpy(), design)
    np.testing.assert_allclose(model.site_means, expected, atol=1e-5)
    assert model.loglik == pytest.approx(textbook.loglik(values, model.covariance(), expected))
    with pytest.raises(InputError, match="no column 'height'"):
        model.predict(values, sites)


def test_a_model_with_every_option_saves_whole(rng, tmp_path):
    observations, sites = seasonal_tables()
    observations, sites = observations + 30, sites.assign(height=rng.random(20))
    options = {"anisotropy": True, "variances": "site", "covariates": "height", "transform": "log"}
    model = spatial.fit(observations, sites, curve="matern", harmonics=1, **options)
    model.save(tmp_path / "model")
    loaded, targets = altmin.load(tmp_path / "model"), model.sites + 0.3
    assert loaded.summary() == model.summary()
    assert loaded.intervals().equals(model.intervals())
    np.testing.assert_allclose(
        loaded.predict(observations, targets), model.predict(observations, targets)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"harmonics": 1}, "enough of the year"),
        ({"harmonics": 1, "mean": "zero"}, 'need mean="site"'),
        ({"covariates": ["x", "x"]}, "linearly dependent"),
        ({"covariates": "depth"}, "no column 'depth'"),
        ({"transform": "log"}, "cannot take the value -"),
        ({"anisotropy": True, "curve": "spline"}, "valid anywhere"),
    ],
)
def test_options_that_do_not_suit_the_data_are_refused(options, message):
    observations, sites = textbook.tables()
    with pytest.raises(InputError, match=message):
        spatial.fit(observations - 5, sites, **options)


def test_harmonics_need_dates():
    with pytest.raises(InputError, match="one date per row"):
        spatial.fit(*textbook.network()[:2], harmonics=1)


@pytest.mark.parametrize("curve", SHAPES)
@pytest.mark.parametrize("seed", range(4))
def test_named_curves_cope_with_pure_noise_and_twin_sites(curve, seed):
    rng = np.random.default_rng(seed)
    points, values = rng.random((8, 2))[[0, *range(8)]], rng.normal(size=(60, 9))
    model = spatial.fit(values, points, curve=curve)
    assert relative_error(model.covariance(), np.eye(9)) < 0.4
    assert model.curve_band(0.5)[1] < 1
    assert np.isfinite(model.predict(values, points + 0.1, return_std=True)).all()


def test_yearly_rows_take_a_trend_but_no_harmonics():
    observations, sites = textbook.tables(n_times=60)
    yearly = observations.set_axis(pd.Index(range(1950, 2010), name="year")).add(
        np.arange(60), axis=0
    )
    assert spatial.fit(yearly, sites, trend=True).time_coefficients == pytest.approx(1, abs=0.05)
    with pytest.raises(InputError, match="enough of the year"):
        spatial.fit(
            observations.set_axis(pd.date_range("1950", periods=60, freq="YS")), sites, harmonics=1
        )


@pytest.mark.parametrize("nu", [0.1, 0.5, 2.5, 20])
def test_the_matern_curve_at_many_distances_equals_its_formula(nu):
    h = np.geomspace(1e-4, 30, 50_000)
    x = np.sqrt(nu) * h
    expected = 2 ** (1 - nu) / gamma(nu) * x**nu * kv(nu, x)
    np.testing.assert_allclose(Matern(1, 1, nu)(np.r_[0, h]), np.r_[1, expected], rtol=1e-12)
