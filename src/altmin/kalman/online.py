"""The filter, one step at a time."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import chdtri

from altmin.core.arrays import FloatArray
from altmin.core.errors import InputError
from altmin.core.jit import lean_kernel
from altmin.io.tables import numeric_array
from altmin.kalman import steps
from altmin.kalman.checks import checked_covariance, checked_matrix
from altmin.kalman.factors import (
    FIRST,
    LINES,
    NOISE,
    NOISE_VARIANCES,
    OWED,
    PRECISIONS,
    ROWS,
    VARIANCES,
    copy,
    mean_space,
    working_space,
)

#: Far above the limit of the passes, as a tracker cannot go back and widen its start.
_MOST_STRAIN = 1e9


@lean_kernel
def begin(work: FloatArray, covariance: FloatArray) -> None:
    steps.set_start(work, covariance)


@lean_kernel
def advance(work: FloatArray, means: FloatArray, transition: FloatArray, noise: FloatArray) -> None:
    dx = len(transition)
    steps.set_transition(work, transition)
    steps.set_covariance(work, NOISE, NOISE_VARIANCES, noise)
    steps.predict_rows(work, dx, dx, dx > 0)
    steps.predict_mean(work, means, 0 * dx, dx, dx)


@lean_kernel
def absorb(
    work: FloatArray,
    means: FloatArray,
    observation: FloatArray,
    noise: FloatArray,
    values: FloatArray,
    limits: FloatArray,
) -> tuple[bool, float, float]:
    """Whether the values are within their limit, their squared distance, and their log-density.

    The distance is NaN for an infinite value, and negative where a diffuse start is strained.
    """
    dx, is_diagonal, n_informative = observation.shape[1], len(values) == 1, 0
    for i in range(len(values)):
        if math.isinf(values[i]):
            return False, math.nan, 0.0
    copy(work[ROWS], 0, work[FIRST], 0, dx, dx)
    copy(work[LINES, VARIANCES:], 0, work[FIRST, dx:], 0, 1, dx)
    copy(means, 0, means[1:], 0, 1, dx)
    count = steps.set_sensors(work, observation, noise, values, is_diagonal)
    level = steps.update_rows(work, dx, dx, count, steps.needs_care(work, dx, count))
    squares = steps.update_mean(work, means, 0 * dx, values, dx, dx, count, is_diagonal)
    for i in range(count):
        n_informative += work[LINES, PRECISIONS, i] > 0
    if steps.strain(work, dx, count) > _MOST_STRAIN:
        squares = -1.0
    elif squares <= limits[n_informative]:
        return True, squares, level - squares / 2
    copy(work[FIRST], 0, work[ROWS], 0, dx, dx)
    copy(work[FIRST, dx:], 0, work[LINES, VARIANCES:], 0, 1, dx)
    copy(means[1:], 0, means, 0, 1, dx)
    return False, squares, 0.0


@lean_kernel
def _write_covariance(work: FloatArray, out: FloatArray) -> None:
    steps.write_state_covariance(work, out)


@functools.lru_cache
def limits_for(gate: float | None, size: int) -> FloatArray:
    """The greatest squared distance to accept, for 0 to `size` values."""
    limits = np.full(size + 1, np.inf)
    if gate is not None:
        if not 0 < gate < 1:
            raise InputError(f"`gate` is {gate!r}, but must be a probability, such as 0.999.")
        limits[1:] = chdtri(np.arange(1, size + 1), 1 - gate)
    return limits


def _floats(z: Any) -> FloatArray:
    """The general conversion is slow beside an update, so only masks and `pd.NA` get it."""
    try:
        if not isinstance(z, np.ma.MaskedArray):
            return np.array(z, dtype=float)
    except TypeError:
        pass
    return numeric_array(z, "`z`", finite=False).copy()


class Tracker:
    """A filter that takes one observation at a time, from `StateSpace.online`.

    It starts at the first observation: `update` with that, then `predict` and `update` by turns.
    Both take matrices for this step alone, in place of the model's. After an update, `distance` is
    the observation's squared Mahalanobis distance. `loglik` adds up those that were accepted.
    """

    def __init__(self, matrices: Mapping[str, Any], gate: float | None) -> None:
        self._matrices, self._gate = matrices, gate
        self._dx, self._dz = len(matrices["initial_mean"]), matrices["observation"].shape[-2]
        self._work = working_space(self._dx, self._dz)
        self._means = mean_space(2, self._dx)
        self._means[0, : self._dx] = matrices["initial_mean"]
        self.step, self.loglik, self.distance = 0, 0.0, math.nan
        limits_for(gate, self._dz)
        begin(self._work, matrices["initial_cov"])

    @property
    def mean(self) -> FloatArray:
        """The state's mean, given the observations so far."""
        return self._means[0, : self._dx].copy()

    @property
    def cov(self) -> FloatArray:
        """The state's covariance, which is infinite where a diffuse state is not yet resolved."""
        _write_covariance(self._work, covariance := np.empty((self._dx, self._dx)))
        return covariance

    def _matrix(self, name: str, given: Any, step: int, *shape: Any) -> Any:
        if given is not None:
            check: Any = checked_covariance if len(shape) == 1 else checked_matrix
            return check(given, name, *shape, may_vary=False)
        own = self._matrices[name]
        if own is None or own.ndim == 2:
            return own
        if step >= len(own):
            raise InputError(f"`{name}` ends after {len(own)} steps. Pass one for this step.")
        return own[step]

    def predict(
        self,
        *,
        transition: Any = None,
        process_noise: Any = None,
        control: Any = None,
        controls: Any = None,
    ) -> None:
        """Move to the next step, under this step's `controls` u."""
        dx, step, drift = self._dx, self.step + 1, None
        transition = self._matrix("transition", transition, step, dx, dx)
        process_noise = self._matrix("process_noise", process_noise, step, dx)
        control = self._matrix("control", control, step, dx, None)
        if (control is None) != (controls is None):
            raise InputError("`controls` are needed if, and only if, there is a `control` matrix.")
        if control is not None:
            drift = control @ checked_matrix(
                controls, "controls", control.shape[1], 1, may_vary=False
            )
        advance(self._work, self._means, transition, process_noise)
        if drift is not None:
            self._means[0, :dx] += drift[:, 0]
        self.step = step

    def update(self, z: Any, *, observation: Any = None, observation_noise: Any = None) -> bool:
        """Take in `z`, where NaN or None is missing. Returns whether it passed the gate.

        Call it once for each sensor that reports at this step.
        """
        observation = self._matrix("observation", observation, self.step, None, self._dx)
        size = len(observation)
        noise = self._matrix("observation_noise", observation_noise, self.step, size)
        try:
            values = np.full(size, np.nan) if z is None else _floats(z).reshape(size)
        except (TypeError, ValueError) as error:
            raise InputError(f"`z` is {z!r}, but must have shape ({size},).") from error
        if len(noise) != size:
            raise InputError(
                f"`observation_noise` has shape {noise.shape}, but must have ({size}, {size})."
            )
        if size > self._dz:
            self._make_room(size)
        limits = limits_for(self._gate, size)
        accepted, distance, loglik = absorb(
            self._work, self._means, observation, noise, values, limits
        )
        if math.isnan(distance):
            raise InputError("`z` has an infinite value. Use NaN for a gap.")
        if distance < 0:
            raise InputError(
                "These steps hardly tell the diffuse states apart, and rounding would swamp them. "
                "Give the model a large but finite `initial_cov`."
            )
        self.distance, self.loglik = distance, self.loglik + loglik
        return accepted

    def _make_room(self, size: int) -> None:
        dx, work = self._dx, working_space(self._dx, size)
        work[ROWS, :dx, :dx] = self._work[ROWS, :dx, :dx]
        work[LINES, [VARIANCES, OWED], :dx] = self._work[LINES, [VARIANCES, OWED], :dx]
        self._work, self._dz = work, size
