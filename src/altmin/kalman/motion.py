"""Models of a moving object whose position is measured."""

from typing import Any

import numpy as np
from scipy.special import factorial

from altmin.core.errors import InputError, require_count
from altmin.io.tables import numeric_array
from altmin.kalman.model import StateSpace

_QUANTITIES = ("position", "velocity", "acceleration")


def constant_velocity(
    dt: Any = 1.0,
    *,
    dimensions: int = 1,
    process_noise: float = 1.0,
    observation_noise: Any = 1.0,
    **start: Any,
) -> StateSpace:
    """A model of an object whose measured position moves under white acceleration.

    The state is all positions, then all velocities. `process_noise` is the acceleration's
    intensity. `dt` is the time step, or for each observation the time since the last. `start` may
    be an `initial_mean` and an `initial_cov`; otherwise it is diffuse.
    """
    return _moving(2, dt, dimensions, process_noise, observation_noise, start)


def constant_acceleration(
    dt: Any = 1.0,
    *,
    dimensions: int = 1,
    process_noise: float = 1.0,
    observation_noise: Any = 1.0,
    **start: Any,
) -> StateSpace:
    """A model of an object whose measured position moves under white jerk.

    The state is all positions, then all velocities, then all accelerations. The arguments are those
    of `constant_velocity`, with `process_noise` the jerk's intensity.
    """
    return _moving(3, dt, dimensions, process_noise, observation_noise, start)


def _moving(
    order: int, dt: Any, dimensions: int, intensity: float, noise: Any, start: dict[str, Any]
) -> StateSpace:
    require_count("`dimensions`", dimensions, least=1)
    if np.ndim(intensity):
        raise InputError("`process_noise` must be one number, the same for every dimension.")
    if np.asarray(dt).dtype.kind in "mM":
        raise InputError("`dt` must be numbers, such as the `total_seconds()` between the times.")
    steps = np.array(numeric_array(dt, "`dt`"))
    if steps.ndim == 1 and len(steps):
        steps[0] = 0.0
    if steps.ndim > 1 or not (steps >= 0).all():
        raise InputError("`dt` must be a time step, or one for each observation, and not negative.")
    steps, (i, j), each = steps[..., None, None], np.indices((order, order)), np.eye(dimensions)
    transition = (j >= i) * steps ** np.abs(j - i) / factorial(np.abs(j - i))
    power = 2 * order - 1 - i - j
    spread = steps**power / (power * factorial(order - 1 - i) * factorial(order - 1 - j))
    axes = [""] if dimensions == 1 else [f"_{n + 1}" for n in range(dimensions)]
    return StateSpace(
        transition=np.kron(transition, each),
        observation=np.eye(dimensions, order * dimensions),
        process_noise=intensity * np.kron(spread, each),
        observation_noise=noise * each if np.ndim(noise) == 0 else noise,
        states=[quantity + axis for quantity in _QUANTITIES[:order] for axis in axes],
        **start,
    )
