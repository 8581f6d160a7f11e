"""The extended and unscented filters."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

import altmin
from altmin import kalman

from textbook import random_state_space

METHODS = ["unscented", "extended"]
MOTION = kalman.constant_velocity(dimensions=2, process_noise=0.01)


def move(x):
    return np.array([x[0] + x[2], x[1] + x[3], x[2], x[3]])


def sense(x):
    return np.hypot(x[0], x[1]), np.arctan2(x[1], x[0])


def sense_slopes(x):
    squares = x[0] ** 2 + x[1] ** 2
    return np.array([[x[0], x[1], 0.0, 0.0], [-x[1], x[0], 0.0, 0.0]]) / np.array(
        [[squares**0.5], [squares]]
    )


RADAR = {
    "transition": move,
    "observation": sense,
    "process_noise": MOTION.process_noise,
    "observation_noise": [1, 1e-4],
    "initial_mean": [-200, 30, 0, -2],
    "initial_cov": [4, 4, 0.1, 0.1],
    "observation_angles": [1],
}


def track(seed):
    """One that passes behind the radar, where the bearing jumps from π to −π."""
    start = {name: RADAR[name] for name in ("initial_mean", "initial_cov")}
    states = kalman.constant_velocity(dimensions=2, process_noise=0.01, **start).simulate(
        40, seed=seed
    )[0]
    z = np.transpose(sense(states.T)) + np.random.default_rng([1, seed]).normal(
        0, [1, 0.01], (40, 2)
    )
    z[:, 1] = np.angle(np.exp(1j * z[:, 1]))
    return states, z


@pytest.mark.parametrize("method", METHODS)
def test_a_linear_model_gives_the_linear_answer(rng, method):
    matrices, z, u = (
        random_state_space(rng, 3, 2),
        rng.standard_normal((30, 2)),
        rng.standard_normal((30, 2)),
    )
    z[rng.random(z.shape) < 0.2] = np.nan
    linear, (f, b, h) = (
        kalman.StateSpace(**matrices),
        map(matrices.pop, ("transition", "control", "observation")),
    )
    model = kalman.Nonlinear(
        transition=lambda x, u: f @ x + b @ u, observation=lambda x: h @ x, **matrices
    )
    for job in ("filter", "smooth"):
        ours, expected = (
            getattr(model, job)(z, method=method, controls=u),
            getattr(linear, job)(z, controls=u),
        )
        for name in ("means", "covariances", "loglik", "innovations"):
            assert_allclose(getattr(ours, name), getattr(expected, name), atol=1e-9)


def test_one_update_is_the_textbook_unscented_one():
    mean, covariance = np.array([1.0, 2]), np.array([[1, 0.3], [0.3, 0.5]])
    root = np.linalg.cholesky(3 * covariance).T
    points, weights = np.r_[[mean], mean + root, mean - root], np.array([1 / 3, *[1 / 6] * 4])
    values = points[:, 0] ** 2 * points[:, 1]
    errors = values - weights @ values
    spread = weights @ errors**2 + 2 * errors[0] ** 2 + 0.1
    gain = weights * errors @ (points - mean) / spread
    found = kalman.Nonlinear(
        transition=lambda x: x,
        observation=lambda x: x[0] ** 2 * x[1],
        process_noise=np.eye(2),
        observation_noise=0.1,
        initial_mean=mean,
        initial_cov=covariance,
    ).filter([3])
    assert_allclose(found.means[0], mean + gain * (3 - weights @ values))
    assert_allclose(found.covariances[0], covariance - spread * np.outer(gain, gain))


@pytest.mark.parametrize("job", ["filter", "smooth"])
@pytest.mark.parametrize("method", METHODS)
def test_errors_match_covariances_where_the_bearing_wraps(method, job):
    squares = []
    for states, z in map(track, range(60)):
        assert np.ptp(z[:, 1]) > 6
        found = getattr(kalman.Nonlinear(**RADAR), job)(z, method=method)
        errors = (found.means - states)[..., None]
        squares.append(errors.mT @ np.linalg.solve(found.covariances, errors))
    assert np.mean(squares) == pytest.approx(4, abs=0.35)


@pytest.mark.parametrize("method", METHODS)
def test_wide_priors(method):
    plain = {"transition": lambda x: x, "process_noise": 0.01, "observation_noise": 0.01}
    heading = kalman.Nonlinear(
        **plain,
        observation=lambda x: x,
        initial_mean=0,
        initial_cov=4,
        state_angles=[0],
        observation_angles=[0],
    )
    assert heading.filter([2], method=method).means.item() == pytest.approx(2 * 4 / 4.01)
    wave = kalman.Nonlinear(**plain, observation=np.sin, initial_mean=0.3, initial_cov=1e6)
    assert wave.filter([0.5], method="extended").means.item() == pytest.approx(
        0.3 + (0.5 - np.sin(0.3)) / np.cos(0.3)
    )


def test_a_heading_wraps_in_the_state(rng):
    turn = 0.3 * np.arange(100)
    found = kalman.Nonlinear(
        transition=lambda x: np.angle(np.exp(1j * (x + 0.3))),
        observation=lambda x: x,
        process_noise=1e-4,
        observation_noise=0.01,
        initial_mean=0,
        initial_cov=0.1,
        state_angles=[0],
        observation_angles=[0],
    ).smooth(np.angle(np.exp(1j * (turn + rng.normal(0, 0.1, 100)))))
    assert np.abs(found.means).max() <= np.pi
    assert np.abs(np.angle(np.exp(1j * (found.means[:, 0] - turn)))).max() < 0.07


@pytest.mark.parametrize("method", METHODS)
def test_compiled_functions_and_jacobians_change_nothing(method):
    z = track(0)[1]
    expected = kalman.Nonlinear(**RADAR).smooth(z, method=method).means
    functions = {"transition": move, "observation": sense, "observation_jacobian": sense_slopes}
    for own in (functions, {name: numba.njit(function) for name, function in functions.items()}):
        assert_allclose(
            kalman.Nonlinear(**RADAR | own).smooth(z, method=method).means, expected, atol=1e-7
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transition": lambda x: x[:2]}, r"gave shape \(2,\), but must give \(4,\)"),
        ({"transition": lambda x: x * np.nan}, "not finite at step 1"),
        ({"observation_angles": [2]}, "positions from 0 to 1"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(altmin.InputError, match=message):
        kalman.Nonlinear(**RADAR | change).filter(track(0)[1])


@pytest.mark.parametrize(
    ("mean", "message"), [(np.eye(2), r"must have \(any,\)"), ([0, np.nan], "a missing entry")]
)
def test_a_bad_initial_mean_is_told_what_is_wrong(mean, message):
    noises = dict.fromkeys(("process_noise", "observation_noise", "initial_cov"), np.eye(2))
    with pytest.raises(altmin.InputError, match=message):
        kalman.Nonlinear(transition=np.sin, observation=np.sin, initial_mean=mean, **noises)
