"""Fits, against textbook EM, a general optimiser and statsmodels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize, minimize_scalar
from statsmodels.datasets import co2, longley, nile
from statsmodels.tsa.arima.model import ARIMA
from statsmodels.tsa.statespace.structural import UnobservedComponents

import altmin
from altmin import kalman

from textbook import dense_smoother, random_state_space

NILE = nile.load_pandas().data
CO2 = co2.load_pandas().data["co2"].resample("MS").mean()[:200]
NOISES = ("process_noise", "observation_noise")


@pytest.mark.parametrize("scale", [1, 1e-7, 1e7])
def test_the_nile_from_any_start(scale):
    z = NILE["volume"].to_numpy() * scale
    found = kalman.structural(z + 1e8 * scale)
    assert_allclose(np.divide(list(found.variances.values()), scale**2), [1469.1, 15099], rtol=1e-4)
    for q, r in ((1, 1), (1e-20, 1), (1e6, 1e-12), (0, 0)):
        start = kalman.StateSpace(transition=1, observation=1, process_noise=q, observation_noise=r)
        assert kalman.fit(z, start).loglik + 99 * np.log(scale) == pytest.approx(
            -632.5456251, abs=1e-6
        )


def test_a_plain_step_is_textbook_em(rng):
    matrices, z, t = (
        random_state_space(rng, 3, 2, du=0),
        rng.standard_normal((20, 2)),
        np.arange(20),
    )
    mean, covariance, _ = dense_smoother(matrices, z)
    moments = covariance + mean[:, :, None, None] * mean
    now, lagged, f, h = (
        moments[t, :, t],
        moments[t[1:], :, t[:-1]].sum(0),
        matrices["transition"],
        matrices["observation"],
    )
    errors = z - mean @ h.T
    expected = {
        "transition": lagged @ np.linalg.inv(now[:-1].sum(0)),
        "observation": z.T @ mean @ np.linalg.inv(now.sum(0)),
        "process_noise": (now[1:].sum(0) - f @ lagged.T - lagged @ f.T + f @ now[:-1].sum(0) @ f.T)
        / 19,
        "observation_noise": (errors.T @ errors + h @ covariance[t, :, t].sum(0) @ h.T) / 20,
        "initial_mean": mean[0],
    }
    with pytest.warns(altmin.ConvergenceWarning):
        found = kalman.fit(
            z, kalman.StateSpace(**matrices), free=list(expected), accelerate=False, max_sweeps=1
        )
    for name, value in expected.items():
        assert_allclose(getattr(found.model, name), value, atol=1e-9)


FREE = [
    dict.fromkeys(NOISES, "full"),
    dict.fromkeys(NOISES, "diagonal"),
    {"transition": [[1, 0], [1, 1]], "control": "full", "observation_noise": "full"},
    {"observation": "full", "process_noise": [[0, 1], [1, 1]], "initial_mean": True},
]


@pytest.mark.parametrize("start", ["given", "stationary"])
@pytest.mark.parametrize("free", FREE)
def test_no_optimiser_improves_a_fit_to_series_with_gaps_and_controls(rng, free, start):
    model = kalman.StateSpace(
        **random_state_space(rng, 2, 2) | ({} if start == "given" else {"initial_cov": None})
    )
    controls = [rng.standard_normal((length, 2)) for length in (150, 90, 90)]
    series = [model.simulate(len(u), controls=u, seed=k)[1] for k, u in enumerate(controls)]
    series = [np.where(rng.random(z.shape) < 0.1, np.nan, z) for z in series]
    found = kalman.fit(series, model, free=free, controls=controls)
    assert np.diff(found.convergence.history).max() < 1e-9
    masks = {}
    for name, form in free.items():
        own = getattr(model, name)
        mask = (
            np.eye(2)
            if form == "diagonal"
            else np.ones(own.shape)
            if form in ("full", True)
            else form
        )
        masks[name] = np.array(mask, dtype=bool)
        assert_array_equal(getattr(found.model, name)[~masks[name]], own[~masks[name]])

    def loss(changes):
        parts, changes = {}, iter(changes)
        for name, mask in masks.items():
            change = np.zeros(mask.shape)
            change[mask] = [next(changes) for _ in range(mask.sum())]
            parts[name] = getattr(found.model, name) + (
                change + change.T if name in NOISES else change
            )
        try:
            near = replace(found.model, **parts)
        except altmin.InputError:
            return 1e9
        return -sum(
            near.log_likelihood(z, controls=u) for z, u in zip(series, controls, strict=True)
        )

    zero = np.zeros(sum(mask.sum() for mask in masks.values()))
    assert loss(zero) == pytest.approx(-found.loglik, abs=1e-9)
    assert minimize(loss, zero, options={"maxiter": 5}).fun > -found.loglik - 1e-7


def test_an_autoregression_agrees_with_statsmodels():
    z = np.diff(NILE["volume"]) / 100
    start = kalman.StateSpace(
        transition=[[0.1, 0.1], [1, 0]],
        observation=[1, 0],
        process_noise=[1, 0],
        observation_noise=0,
    )
    found = kalman.fit(z, start, free={"transition": [[1, 1], [0, 0]], "process_noise": "full"})
    peer = ARIMA(z, order=(2, 0, 0), trend="n").fit()
    assert_allclose(
        [*found.model.transition[0], found.model.process_noise[0, 0]], peer.params, rtol=1e-3
    )
    assert found.loglik == pytest.approx(peer.llf, abs=1e-6)
    with pytest.raises(altmin.InputError, match="Row 1 of `transition`"):
        kalman.fit(z, start, free="transition")


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("pole", "initial_cov"), [(1, None), (0.5, None), (0.5, np.eye(2))])
def test_everything_free_beats_the_truth_without_drifting_in_scale(seed, pole, initial_cov):
    eye = np.eye(2)
    truth = kalman.StateSpace(
        transition=[[0.8, 0.3], [-0.3, 0.6]],
        observation=[[1, 0.2], [-0.5, 1], [1, 1]],
        process_noise=[[1, 0.3], [0.3, 2]],
        observation_noise=np.diag([0.5, 1, 1.5]),
    )
    z = truth.simulate(400, seed=seed)[1]
    start = kalman.StateSpace(
        transition=pole * eye,
        observation=np.eye(3, 2),
        process_noise=eye,
        observation_noise=np.eye(3),
        initial_cov=initial_cov,
    )
    free = {"transition": True, "observation": True, NOISES[0]: True, NOISES[1]: "diagonal"}
    found = kalman.fit(z, start, free=free)
    assert found.loglik == pytest.approx(found.model.log_likelihood(z))
    # Past the first steps, the start no longer counts.
    ours, true = (own.log_likelihood(z) - own.log_likelihood(z[:3]) for own in (found.model, truth))
    assert true < ours < true + 25
    assert np.linalg.eigvalsh(found.model.process_noise).max() < 20


def test_a_known_first_state_fixes_the_scale_of_the_states():
    known = {"transition": 0.9, "initial_mean": 100, "initial_cov": 0.01, "observation_noise": 1}
    z = kalman.StateSpace(observation=3, process_noise=0.5, **known).simulate(300)[1]
    start = kalman.StateSpace(observation=1, process_noise=1, **known)
    found = kalman.fit(z, start, free=("observation", "process_noise"))
    assert found.model.observation.item() == pytest.approx(3, rel=0.02)


def test_the_scale_of_a_noise_that_varies(rng):
    dt = rng.exponential(size=3000)
    z = kalman.constant_velocity(dt, dimensions=2, process_noise=0.3, observation_noise=4).simulate(
        3000
    )[1]
    found = kalman.fit(
        z, kalman.constant_velocity(dt, dimensions=2), free=dict.fromkeys(NOISES, "scale")
    )
    assert_allclose(
        [found.model.process_noise[-1, -1, -1] / dt[-1], found.model.observation_noise[0, 0]],
        [0.3, 4],
        rtol=0.1,
    )


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning")
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"trend": "linear", "season": 12}, {"level": "lltrend", "seasonal": 12}),
        (
            {"trend": "drift", "season": 12, "harmonics": 2},
            {"level": "lldtrend", "freq_seasonal": [{"period": 12, "harmonics": 2}]},
        ),
        ({"trend": "smooth"}, {"level": "strend"}),
    ],
)
def test_structural_models_agree_with_statsmodels(ours, theirs):
    found, peer = (
        kalman.structural(CO2, **ours),
        UnobservedComponents(CO2, use_exact_diffuse=True, **theirs),
    )
    constant = found.model.n_states * np.log(2 * np.pi) / 2
    assert found.loglik - constant > peer.fit(disp=False).llf - 1e-6
    *others, irregular = found.variances.values()
    same = peer.smooth([irregular, *others])
    assert found.loglik - constant == pytest.approx(same.llf, abs=1e-5)
    assert_allclose(found.components(CO2)["level"], same.level.smoothed, atol=1e-5)
    values, deviations = found.forecast(CO2, 14, return_std=True)
    assert_allclose(deviations, same.get_forecast(14).se_mean, rtol=1e-5)
    pd.testing.assert_series_equal(
        values, same.forecast(14), check_names=False, check_freq=False, check_index_type=False
    )
    _, lower, upper = found.forecast_interval(CO2, 14, level=0.8)
    assert_allclose(np.c_[lower, upper], same.get_forecast(14).conf_int(alpha=0.2), rtol=1e-6)


def test_absent_and_shuffled_dates_are_gaps_and_regressors_follow_them(rng, tmp_path):
    x = pd.DataFrame(
        {"price": 1e6 + rng.standard_normal(203)},
        pd.date_range(CO2.index[0], periods=203, freq="MS"),
    )
    z = CO2 + 2 * x["price"][:200]
    found = kalman.structural(z, trend="linear", season=12, regressors=x[:200])
    assert abs(found.coefficients["price"] - 2) < 3 * found.standard_errors["price"] < 0.1
    rows = z.dropna().sample(frac=1, random_state=0)
    for own in (x, x.loc[rows.index].to_numpy()):
        assert kalman.structural(
            rows, trend="linear", season=12, regressors=own
        ).loglik == pytest.approx(found.loglik)
    found.save(tmp_path / "fit.npz")
    loaded = altmin.load(tmp_path / "fit.npz")
    assert loaded.to_dict() == found.to_dict()
    assert_array_equal(loaded.forecast(rows, 3, regressors=x), found.forecast(z, 3, regressors=x))
    values, lower, _ = found.forecast_interval(z, 3, regressors=x)
    assert values.equals(found.forecast(z, 3, regressors=x))
    assert (lower < values).all()
    with pytest.raises(altmin.InputError, match="'price' has no value for 1975-02-01"):
        found.forecast(z, 4, regressors=x)
    with pytest.raises(altmin.InputError, match="cannot be told"):
        kalman.structural(z, regressors=np.ones(200))


@pytest.mark.parametrize("period", [52.18, 365.25])
def test_slow_waves_equal_a_regression_and_can_be_fitted(rng, period):
    t = np.arange(1200)
    angles = 2 * np.pi * np.outer(t, np.arange(1, 7)) / period
    design = np.c_[np.ones(1200), np.cos(angles), np.sin(angles)]
    z = 1e6 + design @ rng.standard_normal(13) + rng.standard_normal(1200)
    found = kalman.structural(z, season=period)
    assert found.variances["irregular"] == pytest.approx(1, abs=0.15)
    assert found.loglik == pytest.approx(found.model.log_likelihood(z), abs=1e-5)
    rigid = replace(found.model, process_noise=np.zeros(13), observation_noise=1)
    signal = design @ np.linalg.lstsq(design, z)[0]
    assert_allclose(rigid.smooth(z).means @ rigid.observation[0], signal, rtol=0, atol=1e-5)
    terms = (
        1187 * np.log(2 * np.pi)
        + np.linalg.slogdet(design.T @ design)[1]
        + ((z - signal) ** 2).sum()
    )
    assert rigid.log_likelihood(z) == pytest.approx(-terms / 2, abs=1e-4)


def test_slow_waves_in_series_of_different_lengths(rng):
    z = np.sin(np.arange(1100) / 58) + rng.standard_normal(1100)
    start, series = kalman.structural(z, season=365.25).model, [z[:500], z[500:] + 1e4]
    found = kalman.fit(series, replace(start, observation_noise=3), free="observation_noise")

    def loss(variance):
        wide = replace(start, observation_noise=variance, initial_cov=1e8 * np.eye(13))
        return -sum(wide.log_likelihood(one - one.mean()) for one in series)

    best = minimize_scalar(loss, bounds=(0.5, 2))
    assert found.model.observation_noise.item() == pytest.approx(best.x, rel=1e-3)


def test_a_weekly_and_a_yearly_season_together(rng):
    z = np.zeros(1500)
    for t in range(1, 1500):
        z[t] = 0.5 * z[t - 1] + rng.standard_normal()
    found = kalman.structural(z, season=[7, 365.25])
    wide = replace(found.model, initial_cov=1e7 * np.eye(19))
    assert found.loglik == pytest.approx(
        wide.log_likelihood(z) + 9.5 * np.log(2e7 * np.pi), abs=1e-4
    )
    assert found.variances["season_365.25"] < 1e-6


def test_regressors_match_by_label_whatever_their_names_and_offsets(rng):
    x = pd.DataFrame({"level": rng.standard_normal(100), "t": np.arange(100.0)}, range(1871, 1971))
    z = NILE["volume"].to_numpy() + 300 * x["level"]
    expected = kalman.structural(z.to_numpy(), regressors=x.to_numpy())
    found = kalman.structural(z, regressors=(x + 1e8).sample(frac=1, random_state=0))
    assert_allclose(
        list(found.coefficients.values()), list(expected.coefficients.values()), rtol=1e-5
    )
    bands = found.components(z, regressors=x + 1e8), expected.components(z, regressors=x)
    assert_allclose(*(table[["signal", "std"]] for table in bands), rtol=1e-5)


def test_poor_starts_reach_the_maximum(rng):
    eye = np.eye(3)
    z = kalman.StateSpace(
        transition=0.7, observation=[[1], [2], [-1]], process_noise=1, observation_noise=eye
    ).simulate(200)[1]
    free = {"observation": "full", "observation_noise": "diagonal"}
    starts = (
        kalman.StateSpace(
            transition=0.7, observation=np.full((3, 1), h), process_noise=1, observation_noise=eye
        )
        for h in (0, 1)
    )
    assert np.ptp([kalman.fit(z, start, free=free).loglik for start in starts]) < 1e-6
    start = kalman.StateSpace(
        transition=0.1 * eye, observation=eye, process_noise=eye, observation_noise=0 * eye
    )
    fits = [
        kalman.fit(z * units, start, free=["transition", "process_noise"])
        for units in (1, [1e-4, 1, 1e4], [1e-8, 1, 1e8])
    ]
    assert np.ptp([found.loglik for found in fits]) < 1e-6
    start = kalman.StateSpace(transition=0.5, observation=1, process_noise=1, observation_noise=1)
    z = replace(start, transition=1.03, initial_mean=5, initial_cov=1).simulate(200)[1]
    assert kalman.fit(
        z, start, free=["transition", *NOISES]
    ).model.transition.item() == pytest.approx(1.03, abs=0.003)


def test_durations_date_objects_quarters_and_years_are_times(rng):
    z = np.where(np.arange(12) == 4, np.nan, rng.standard_normal(12))
    expected = kalman.structural(z).forecast(z, 1).item()
    quarters = pd.date_range("2000", periods=13, freq="QS")
    for times in (pd.to_timedelta(range(13), "s"), quarters.date, range(1990, 2003)):
        series = pd.Series(z, list(times)[:12]).dropna()[::-1]
        ahead = kalman.structural(series).forecast(series, 1)
        assert ahead.item() == pytest.approx(expected)
        assert str(ahead.index[0]).startswith(str(times[12]))
    table = pd.DataFrame({"year": quarters.year[:12], "quarter": quarters.quarter[:12], "v": z})
    assert kalman.structural(table).forecast(table, 1).index[0] == quarters[12]


def test_a_coefficient_that_forgetting_wears_away_is_unknown(rng):
    design = np.c_[np.ones(1500), np.r_[rng.standard_normal(50), np.full(1450, 0.3)]]
    found = kalman.recursive_least_squares(design, rng.standard_normal(1500), forgetting=0.95)
    assert np.isnan(found.coefficients).all()


def test_longley_to_nine_digits():
    data = longley.load_pandas()
    found = kalman.recursive_least_squares(data.exog.assign(one=1.0), data.endog)
    expected = [
        15.0618722713733,
        -0.0358191792925910,
        -2.02022980381683,
        -1.03322686717359,
        -0.0511041056535807,
        1829.15146461355,
        -3482258.63459582,
    ]
    assert_allclose(found.coefficients, expected, rtol=1e-10)
    assert found.path.isna().any(axis=1).sum() == 6


def test_forgetting_equals_weighted_least_squares_whole_or_online(rng):
    design, response = rng.standard_normal((40, 3)), rng.standard_normal(40)
    response[7] = np.nan
    path, online = (
        kalman.recursive_least_squares(design, response, forgetting=0.9).path,
        kalman.RecursiveLeastSquares(3, forgetting=0.9),
    )
    for t in range(40):
        assert_array_equal(online.update(design[t], response[t]), path[t])
        weights = (0.9 ** (t - np.arange(40)) * (np.arange(40) <= t) * ~np.isnan(response)) ** 0.5
        if t >= 2:
            assert_allclose(
                path[t],
                np.linalg.lstsq(design * weights[:, None], np.nan_to_num(response) * weights)[0],
            )
    with pytest.raises(altmin.InputError, match="column '3' follows"):
        kalman.recursive_least_squares(np.c_[design, design @ [0.1, 0.2, 0.3]], response)
