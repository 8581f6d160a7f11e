"""The filter and the smoother, against dense conditioning, exact fractions and statsmodels."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import solve_discrete_lyapunov
from statsmodels.datasets import nile
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother
from threadpoolctl import threadpool_limits

import altmin
from altmin import kalman

from textbook import dense_smoother, random_state_space

NILE = nile.load_pandas().data["volume"].to_numpy()
LEVEL = {"transition": 1, "observation": 1, "process_noise": 1, "observation_noise": 1}


def with_gaps(rng, *shape, share=0.25):
    return np.where(rng.random(shape) < share, np.nan, rng.standard_normal(shape))


def singular(rng, matrices, name):
    roots = rng.standard_normal(matrices[name].shape)[..., 1:]
    return matrices | {name: roots @ roots.mT}


@pytest.mark.parametrize("flaw", [None, "process_noise", "observation_noise", "initial_cov"])
@given(
    seed=st.integers(0, 10**6),
    dx=st.sampled_from([1, 2, 4, 5, 9, 19]),
    dz=st.sampled_from([1, 2, 3, 10]),
)
def test_everything_equals_dense_conditioning(flaw, seed, dx, dz):
    rng = np.random.default_rng(seed)
    steps = int(rng.integers(1, 8))
    matrices = random_state_space(rng, dx, dz, steps)
    matrices = singular(rng, matrices, flaw) if flaw else matrices
    model, z, u = (
        kalman.StateSpace(**matrices),
        with_gaps(rng, steps, dz),
        rng.standard_normal((steps, 2)),
    )
    mean, covariance, loglik = dense_smoother(matrices, z, u)
    smoothed, filtered, t = (
        model.smooth(z, controls=u),
        model.filter(z, controls=u),
        np.arange(steps),
    )
    close = {"rtol": 1e-9, "atol": 1e-9}
    assert_allclose(smoothed.means, mean, **close)
    assert_allclose(smoothed.covariances, covariance[t, :, t], **close)
    assert_allclose(smoothed.lag_one_covariances, covariance[t[1:], :, t[:-1]], **close)
    assert_allclose(
        [smoothed.loglik, filtered.loglik, model.log_likelihood(z, controls=u)], loglik, **close
    )
    tracker = model.online()
    for now in t:
        before = dense_smoother(matrices, np.where(t[:, None] < now, z, np.nan), u)
        h, r = matrices["observation"][now], matrices["observation_noise"][now]
        assert_allclose(filtered.innovations[now], z[now] - h @ before[0][now], **close)
        assert_allclose(
            filtered.innovation_covariances[now], h @ before[1][now, :, now] @ h.T + r, **close
        )
        if now:
            tracker.predict(controls=u[now])
        tracker.update(z[now])
        mean, covariance, _ = dense_smoother(matrices, np.where(t[:, None] <= now, z, np.nan), u)
        assert_allclose([filtered.means[now], tracker.mean], [mean[now]] * 2, **close)
        assert_allclose(
            [filtered.covariances[now], tracker.cov], [covariance[now, :, now]] * 2, **close
        )
    assert tracker.loglik == pytest.approx(loglik)


@pytest.mark.parametrize("dx", [1, 3])
def test_steady_stretches_change_nothing(rng, dx):
    matrices, z, t = (
        random_state_space(rng, dx, 2, du=0),
        rng.standard_normal((250, 2)),
        np.arange(250),
    )
    z[80:170, 0] = z[200] = np.nan
    mean, covariance, loglik = dense_smoother(matrices, z)
    smoothed = kalman.StateSpace(**matrices).smooth(z)
    assert_allclose(smoothed.means, mean, atol=1e-11)
    assert_allclose(smoothed.covariances, covariance[t, :, t], atol=1e-11)
    assert_allclose(smoothed.lag_one_covariances, covariance[t[1:], :, t[:-1]], atol=1e-11)
    assert smoothed.loglik == pytest.approx(loglik, abs=1e-9)


@given(seed=st.integers(0, 10**6), dx=st.integers(1, 5), dz=st.integers(1, 3))
def test_a_diffuse_start_agrees_with_statsmodels(seed, dx, dz):
    rng = np.random.default_rng(seed)
    matrices, z = random_state_space(rng, dx, dz, du=0), with_gaps(rng, 30, dz)
    matrices["transition"] = np.linalg.qr(matrices["transition"])[0]
    matrices["observation_noise"] *= np.eye(dz)
    peer = KalmanSmoother(dz, dx, tolerance=0)
    peer.bind(z)
    peer["transition"], peer["design"], peer["selection"] = (
        matrices["transition"],
        matrices["observation"],
        np.eye(dx),
    )
    peer["state_cov"], peer["obs_cov"] = matrices["process_noise"], matrices["observation_noise"]
    peer.initialize_diffuse()
    theirs, ours = peer.smooth(), kalman.StateSpace(**matrices | {"initial_cov": None}).smooth(z)
    assert_allclose(ours.means, theirs.smoothed_state.T, rtol=1e-6, atol=1e-6)
    assert ours.loglik == pytest.approx(theirs.llf_obs.sum() + dx * np.log(2 * np.pi) / 2)
    wide = dense_smoother(matrices | {"initial_cov": 1e6 * np.eye(dx)}, z)[1]
    assert_allclose(ours.covariances[0], wide[0, :, 0], atol=1e-2 * np.abs(wide[0, :, 0]).max())


@pytest.mark.parametrize("scale", [1, 1e-7, 1e7])
def test_the_nile(scale):
    noises = {"process_noise": 1469.1 * scale**2, "observation_noise": 15099 * scale**2}
    smoothed = kalman.StateSpace(**LEVEL | noises).smooth(NILE * scale)
    assert smoothed.loglik + 99 * np.log(scale) == pytest.approx(-632.5456251, abs=1e-7)
    assert_allclose(smoothed.means[[0, -1], 0] / scale, [1111.668319, 798.370293], atol=1e-6)
    assert_allclose(smoothed.covariances[[0, -1], 0, 0] / scale**2, 4032.157942, atol=1e-6)


def test_variances_far_apart_against_exact_fractions(rng):
    f, h, z = np.array([[1, 1], [0, 1]]), np.array([[1, 0]]), rng.standard_normal(8)
    q, r, p = Fraction(1, 10**9), Fraction(1, 10**8), np.diag([Fraction(10**8)] * 2)
    model = kalman.StateSpace(
        transition=f,
        observation=h,
        process_noise=[0, float(q)],
        observation_noise=float(r),
        initial_cov=p.astype(float),
    )
    filtered, predicted = [], []
    for t in range(8):
        predicted.append(p := f @ p @ f.T + np.diag([0, q]) if t else p)
        filtered.append(p := p - np.outer(p[0], p[0]) / (p[0, 0] + r))
    assert_allclose(model.filter(z).covariances, np.array(filtered, float), rtol=1e-12)
    for t in range(6, -1, -1):
        (a, b), (_, d) = predicted[t + 1]
        gain = filtered[t] @ f.T @ np.array([[d, -b], [-b, a]]) / (a * d - b * b)
        p = filtered[t] + gain @ (p - predicted[t + 1]) @ gain.T
    assert_allclose(model.smooth(z).covariances[0], p.astype(float), rtol=1e-12)


def test_an_arma_model_with_exact_measurements_starts_stationary(rng):
    f, q = np.array([[0.6, 1], [0, 0]]), np.outer([1, 0.3], [1, 0.3])
    matrices = {
        "transition": f,
        "observation": [[1, 0]],
        "process_noise": q,
        "observation_noise": [[0]],
    }
    z, start = (
        with_gaps(rng, 120, 1, share=0.03),
        {"initial_mean": [0, 0], "initial_cov": solve_discrete_lyapunov(f, q)},
    )
    smoothed, (mean, _, loglik) = (
        kalman.StateSpace(**matrices).smooth(z),
        dense_smoother(matrices | start, z),
    )
    assert_allclose(smoothed.means, mean, atol=1e-9)
    assert smoothed.loglik == pytest.approx(loglik)


def test_repeated_exact_measurements():
    model = kalman.constant_velocity(0.1, process_noise=0, observation_noise=0)
    line = 0.3 + 0.7 * np.arange(50)
    smoothed = model.smooth(line)
    assert_allclose(smoothed.means, np.c_[line, np.full(50, 7)])
    assert_array_equal(smoothed.covariances, 0)
    assert np.isfinite([smoothed.loglik, model.log_likelihood([0.3, 0.2, 0.1, 0])]).all()
    assert model.log_likelihood(np.r_[line, 0]) == -np.inf


@pytest.mark.parametrize(
    ("transition", "gaps"), [([[1.5, -0.5], [1, 0]], 200), ([[1.2, 0], [1, 1]], 2000)]
)
def test_leading_gaps_leave_a_start_diffuse(rng, transition, gaps):
    model = kalman.StateSpace(
        transition=transition,
        observation=np.eye(2),
        process_noise=[1, 0],
        observation_noise=np.eye(2),
    )
    z = rng.standard_normal((20, 2))
    late, expected = model.filter(np.r_[np.full((gaps, 2), np.nan), z]), model.filter(z)
    assert_allclose(late.means[gaps:], expected.means, atol=1e-9)
    assert late.loglik + gaps * np.log(np.linalg.det(transition)) == pytest.approx(expected.loglik)


def test_what_the_data_leave_diffuse_is_infinite(rng):
    model = kalman.StateSpace(
        transition=np.diag([1, 1, 0.5]),
        observation=[[1, 0, 1]],
        process_noise=np.eye(3),
        observation_noise=1,
    )
    assert_array_equal(model.smooth([np.nan] * 3).std, [[np.inf, np.inf, np.sqrt(4 / 3)]] * 3)
    z = np.r_[np.nan, rng.standard_normal(9)]
    assert_array_equal(np.isinf(model.filter(z).std[:2]), [[1, 1, 0], [0, 1, 0]])
    part = kalman.StateSpace(
        transition=np.diag([1, 0.5]),
        observation=[[1, 1]],
        process_noise=np.eye(2),
        observation_noise=1,
    )
    assert_allclose(model.smooth(z).std, np.insert(part.smooth(z).std, 1, np.inf, axis=1))


@pytest.mark.parametrize("n_patterns", [1, 3, 300])
def test_a_batch_equals_its_series(rng, n_patterns):
    model = kalman.StateSpace(**random_state_space(rng, 3, 2))
    z = (
        rng.standard_normal((300, 40, 2))
        + 0 * with_gaps(rng, n_patterns, 40, 2)[np.arange(300) % n_patterns]
    )
    u = rng.standard_normal((300, 40, 2))
    batch, ahead = (
        model.smooth(z, controls=u),
        model.forecast(z[:, :35], 5, controls=u, return_std=True),
    )
    for s in (0, 65, 299):
        one = model.smooth(z[s], controls=u[s])
        for name in ("means", "covariances", "loglik", "lag_one_covariances", "innovations", "std"):
            assert_allclose(getattr(batch, name)[s], getattr(one, name), atol=1e-12)
        assert_allclose(
            np.array(ahead)[:, s], model.forecast(z[s, :35], 5, controls=u[s], return_std=True)
        )


@pytest.mark.parametrize("flaw", [None, "long gap", "never forgets", "unseen state"])
def test_threads_do_not_change_a_long_series(rng, flaw):
    matrices, z, u = (
        random_state_space(rng, 3, 2),
        with_gaps(rng, 20_000, 2),
        rng.standard_normal((20_000, 2)),
    )
    if flaw:
        matrices |= {"transition": np.eye(3), "observation": np.eye(2, 3), "initial_cov": None}
        matrices["transition"][2, 2] = 1 if flaw == "unseen state" else 0.5
        matrices["process_noise"] *= flaw != "never forgets"
        z[10_000:12_000] = np.nan
    model = kalman.StateSpace(**matrices)
    for job in (model.filter, model.smooth):
        with threadpool_limits(1):
            expected = job(z, controls=u)
        found = job(z, controls=u)
        for name in ("means", "covariances", "loglik", "innovations"):
            assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-10, atol=1e-10)


def test_a_million_steps_stay_semidefinite(rng):
    model = kalman.constant_velocity(process_noise=1e-8, observation_noise=1e8)
    covariances = model.smooth(with_gaps(rng, 10**6, share=0.05)).covariances
    assert (covariances == covariances.mT).all()
    assert (np.linalg.det(covariances) > 0).all()


def test_simulated_series_have_the_model_s_moments_and_forecasts_cover_them(rng):
    matrices, u = random_state_space(rng, 2, 1, 6), rng.standard_normal((6, 2))
    model = kalman.StateSpace(**matrices)
    states, z = model.simulate(6, controls=u, n_series=40_000)
    mean, covariance, _ = dense_smoother(matrices, np.full((6, 1), np.nan), u)
    assert_allclose(states.mean(axis=0), mean, atol=0.03)
    assert_allclose(np.cov(states.reshape(-1, 12).T), covariance.reshape(12, 12), atol=0.06)
    _, lower, upper = model.forecast_interval(z[:, :4], 2, controls=u, level=0.9)
    assert ((lower < z[:, 4:]) & (z[:, 4:] < upper)).mean() == pytest.approx(0.9, abs=0.005)


def test_uneven_time_steps_equal_even_ones_with_gaps(rng):
    z, times = (
        with_gaps(rng, 30, 2, share=0),
        np.sort(rng.choice(np.arange(1, 60), 30, replace=False)),
    )
    for maker in (kalman.constant_velocity, kalman.constant_acceleration):
        padded = np.full((60, 2), np.nan)
        padded[times] = z
        uneven = maker(0.5 * np.diff(times, prepend=np.nan), dimensions=2).smooth(z)
        assert_allclose(
            uneven.means, maker(0.5, dimensions=2).smooth(padded).means[times], atol=1e-8
        )


def test_a_tracker_takes_several_sensors_and_gates_outliers(rng):
    matrices, z = random_state_space(rng, 3, 1, du=0), rng.standard_normal(20) / 10
    design, noise = rng.standard_normal((20, 3)), rng.uniform(1, 2, 20)
    together, in_turn = (kalman.StateSpace(**matrices).online(gate=0.999) for _ in range(2))
    assert together.update(z, observation=design, observation_noise=noise)
    for value, row, variance in zip(z, design, noise, strict=True):
        assert in_turn.update(value, observation=row, observation_noise=variance)
        assert not in_turn.update(1000)
    assert_allclose(in_turn.cov, together.cov)
    assert_allclose([*in_turn.mean, in_turn.loglik], [*together.mean, together.loglik])


def test_dates_are_kept_and_continued_and_columns_match_by_name(rng, tmp_path):
    model = kalman.StateSpace(
        **random_state_space(rng, 2, 2, du=0), states=["a", "b"], sensors=["x", "y"]
    )
    table = pd.DataFrame(
        rng.standard_normal((5, 2)),
        pd.date_range("2020-01-31", periods=5, freq="ME").tolist(),
        ["x", "y"],
    )
    assert_array_equal(model.smooth(table[["y", "x"]]).means, model.smooth(table.to_numpy()).means)
    assert model.forecast(table.reset_index(names="date"), 2).index.tolist() == [
        pd.Timestamp("2020-06-30"),
        pd.Timestamp("2020-07-31"),
    ]
    with pytest.warns(altmin.DataWarning, match="do not rise evenly"):
        model.filter(table.iloc[[0, 1, 3]])
    model.save(tmp_path / "model.npz")
    assert (
        altmin.load(tmp_path / "model.npz").smooth(table).summary()
        == pickle.loads(pickle.dumps(model.smooth(table))).summary()
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"transition": np.ones((2, 3))},
            r"`transition` has shape \(2, 3\), but must have \(2, 2\)",
        ),
        ({"observation": [[1, 1]]}, r"`observation` has shape \(1, 2\), but must have \(1, 1\)"),
        ({"process_noise": -1}, "`process_noise` is not positive semidefinite"),
        ({"observation": [[1], [1]], "observation_noise": [[1, 2], [2, 1]]}, "eigenvalue -1"),
        ({"observation": [[1], [1]], "observation_noise": [[1, 0.5], [0, 1]]}, "not symmetric"),
        ({"observation": [[1], [1]], "observation_noise": np.eye(2)}, r"`z` has shape \(3,\)"),
        ({"process_noise": np.ones((5, 1, 1))}, r"\(5, 1, 1\), but must have \(3, 1, 1\)"),
        ({"control": 1}, "`controls` are needed"),
        ({"initial_cov": "stationary"}, "unit circle"),
        ({"initial_mean": [1, 2]}, "`initial_mean` has shape"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(altmin.InputError, match=message):
        kalman.StateSpace(**LEVEL | change).filter([1, 2, 3])


@pytest.mark.parametrize("method", ["filter", "smooth"])
@pytest.mark.parametrize("start", ["diffuse", np.eye(2)], ids=["diffuse", "given"])
@pytest.mark.parametrize("level", [0, 1e5, 1e8])
def test_many_short_series_equal_each_alone(rng, method, start, level):
    model = kalman.StateSpace(
        transition=[[1, 1], [0, 1]],
        observation=[[1, 0], [1, 2]],
        process_noise=[0.3, 0.1],
        observation_noise=[[1, 0.4], [0.4, 2]],
        control=[[1], [0.5]],
        initial_mean=[level, 1],
        initial_cov=start,
    )
    z, controls = level + rng.standard_normal((1500, 8, 2)), rng.standard_normal((8, 1))
    z[:, 2, 0] = z[:, 5] = np.nan
    run = getattr(model, method)
    batch, slack = run(z, controls=controls), 1e-10 + 1e-14 * level
    for k in (0, 1023, 1499):
        alone = run(z[k], controls=controls)
        np.testing.assert_allclose(batch.means[k], alone.means, rtol=0, atol=slack)
        np.testing.assert_allclose(batch.covariances[k], alone.covariances)
        assert batch.loglik[k] == pytest.approx(alone.loglik, abs=30 * slack)
