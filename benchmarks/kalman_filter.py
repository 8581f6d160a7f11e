"""State-space models, beside statsmodels, filterpy, simdkalman and dynamax."""

import importlib.util
import warnings
from functools import partial

import numba
import numpy as np

from altmin import kalman

from harness import Row, race

#: States, sensors and steps, and the targets for smoothing with gaps and for the rest.
SIZES = {
    (4, 2, 100_000): (15, 5),
    (12, 6, 20_000): (4, 3),
    (40, 20, 10_000): (2, 2),
    (40, 20, 500): (2, 2),
    (7, 3, 30_000): (4, 3),
}


def lacks(package):
    return importlib.util.find_spec(package) is None


def random_model(dx, dz):
    generator = np.random.default_rng(dx)
    transition = generator.standard_normal((dx, dx))
    return kalman.StateSpace(
        transition=0.95 * transition / np.abs(np.linalg.eigvals(transition)).max(),
        observation=generator.standard_normal((dz, dx)),
        process_noise=np.cov(generator.standard_normal((dx, 3 * dx))),
        observation_noise=np.cov(generator.standard_normal((dz, 3 * dz))),
        initial_cov=np.eye(dx),
    )


def with_gaps(z, share):
    return np.where(np.random.default_rng(0).random(z.shape) < share, np.nan, z)


def in_statsmodels(model, z):
    from statsmodels.tsa.statespace import kalman_smoother as module

    wanted = module.SMOOTHER_STATE | module.SMOOTHER_STATE_COV
    peer = module.KalmanSmoother(model.n_sensors, model.n_states, smoother_output=wanted)
    peer.bind(z)
    peer["transition"], peer["state_cov"] = model.transition, model.process_noise
    peer["design"], peer["obs_cov"] = model.observation, model.observation_noise
    peer["selection"] = np.eye(model.n_states)
    peer.initialize_known(model.initial_mean, model.initial_cov)
    return peer


def passes(_data):
    if lacks("statsmodels"):
        yield Row("Kalman filter", yardstick="statsmodels")
        return
    for (dx, dz, steps), (with_them, without) in SIZES.items():
        model = random_model(dx, dz)
        for share in (0.05, 0):
            z = with_gaps(model.simulate(steps)[1], share)
            peer, shape = (
                in_statsmodels(model, z),
                f"({dx}, {dz}), {steps:,} steps, {share:.0%} gaps",
            )
            times, (ours, theirs) = race(partial(model.smooth, z), peer.smooth, rounds=2)
            accuracy = f"means differ by {np.abs(ours.means - theirs.smoothed_state.T).max():.0e}"
            target = with_them if share else without
            yield Row(
                f"filter and smoother, {shape}", *times, "statsmodels", target, accuracy=accuracy
            )
            times, _ = race(partial(model.log_likelihood, z), peer.loglike, rounds=2)
            yield Row("its log-likelihood alone", *times, "statsmodels", without)


def move(x):
    return np.array([x[0] + x[2], x[1] + x[3], x[2], x[3]])


def sense(x):
    return np.array([np.hypot(x[0], x[1]), np.arctan2(x[1], x[0])])


def tracking(_data):
    if lacks("filterpy"):
        yield Row("tracking", yardstick="filterpy")
        return
    from filterpy import kalman as peers

    start = {"initial_mean": np.array([500.0, 100, 1, 1]), "initial_cov": np.eye(4)}
    model = kalman.constant_velocity(dimensions=2, process_noise=1e-4, **start)
    states, z = model.simulate(1000)
    radar, noise = np.array([sense(x) for x in states]), np.diag([1, 1e-4])
    compiled = numba.njit(move), numba.njit(sense)
    curved = kalman.Nonlinear(
        transition=compiled[0],
        observation=compiled[1],
        process_noise=model.process_noise,
        observation_noise=noise,
        **start,
    )

    def stepped(peer, values):
        peer.x, peer.P, peer.Q = start["initial_mean"].copy(), np.eye(4), model.process_noise
        for value in values:
            peer.predict()
            peer.update(value)
        return peer.x

    def ours_stepped():
        tracker = model.online()
        for value in z:
            tracker.predict()
            tracker.update(value)
            mean = tracker.mean
        return mean

    points = peers.MerweScaledSigmaPoints(4, 1, 2, 0)
    unscented = peers.UnscentedKalmanFilter(
        4, 2, 1, compiled[1], lambda x, _: compiled[0](x), points
    )
    linear = peers.KalmanFilter(4, 2)
    unscented.R, linear.F, linear.H = noise, model.transition, model.observation
    for job, target, sides in (
        (
            "unscented filter, compiled model, 1,000 steps",
            30,
            (lambda: curved.filter(radar).means[-1], partial(stepped, unscented, radar)),
        ),
        ("1,000 online steps", 3, (ours_stepped, partial(stepped, linear, z))),
    ):
        times, (ours, theirs) = race(*sides)
        yield Row(
            job,
            *times,
            "filterpy",
            target,
            accuracy=f"last means differ by {np.abs(ours - theirs).max():.0e}",
        )


def by_simdkalman(model):
    import simdkalman

    peer = simdkalman.KalmanFilter(
        model.transition, model.process_noise, model.observation, model.observation_noise
    )
    return lambda z: (
        peer.smooth(z, model.initial_mean, model.initial_cov, observations=False).states.mean
    )


def by_dynamax(model):
    import jax

    jax.config.update("jax_enable_x64", True)
    from dynamax.linear_gaussian_ssm.inference import lgssm_smoother, make_lgssm_params

    matrices = (
        model.initial_mean,
        model.initial_cov,
        model.transition,
        model.process_noise,
        model.observation,
        model.observation_noise,
    )
    parameters = make_lgssm_params(*map(jax.numpy.asarray, matrices))
    smooth = jax.jit(jax.vmap(partial(lgssm_smoother, parameters)))
    return lambda z: np.asarray(jax.block_until_ready(smooth(z)).smoothed_means)


def batches(_data):
    """dynamax takes no gaps."""
    model = kalman.constant_velocity(initial_cov=np.eye(2))
    for share, name, maker in (
        (0, "simdkalman", by_simdkalman),
        (0, "dynamax", by_dynamax),
        (0.05, "simdkalman", by_simdkalman),
    ):
        job = f"10,000 series of 100 steps, smoothed, {share:.0%} gaps"
        if lacks(name):
            yield Row(job, yardstick=name)
            continue
        z = with_gaps(model.simulate(100, n_series=10_000)[1], share)
        times, (ours, theirs) = race(partial(model.smooth, z), partial(maker(model), z))
        yield Row(
            job,
            *times,
            name,
            5,
            accuracy=f"means differ by {np.abs(ours.means - theirs).max():.0e}",
        )


def seasonal_series(steps, period, seed=0):
    generator = np.random.default_rng(seed)
    slope, level, noise = generator.standard_normal((3, steps)) * [[0.01], [0.3], [1]]
    return (
        np.cumsum(np.cumsum(slope) + level)
        + np.resize(generator.normal(0, 2, period), steps)
        + noise
    )


def by_unobserved_components(z, **options):
    from statsmodels.tsa.statespace.structural import UnobservedComponents

    with warnings.catch_warnings(action="ignore"):
        model = UnobservedComponents(z, use_exact_diffuse=True, **options)
        found = model.fit(disp=False, maxiter=500, return_params=True)
    return model.loglike(found) + model.k_states * np.log(2 * np.pi) / 2


def learning(_data):
    if lacks("statsmodels"):
        yield Row("structural fit", yardstick="statsmodels")
        return
    for steps, trend, period in (
        (100, "level", None),
        (5000, "linear", None),
        (144, "linear", 12),
        (1000, "level", 7),
    ):
        z = seasonal_series(steps, period or 1)
        theirs = partial(
            by_unobserved_components,
            z,
            level={"level": "llevel", "linear": "lltrend"}[trend],
            seasonal=period,
        )
        times, (found, loglik) = race(
            partial(kalman.structural, z, trend=trend, season=period), theirs
        )
        job = f"structural fit, {steps:,} steps, {trend} trend" + f", season {period}" * bool(
            period
        )
        accuracy = f"log-likelihood {found.loglik:.4f}, {loglik:.4f}"
        yield Row(
            job,
            *times,
            "UnobservedComponents",
            5,
            accuracy=accuracy,
            accurate=found.loglik > loglik - 1e-4,
        )
