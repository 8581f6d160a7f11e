"""The extended and unscented filters and smoothers."""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from altmin.core.arrays import BoolArray, FloatArray
from altmin.core.errors import InputError, require_choice
from altmin.core.resources import require_memory
from altmin.kalman.checks import checked_covariance, checked_mean
from altmin.kalman.estimates import Estimates, Task
from altmin.kalman.factors import mean_space, working_space
from altmin.kalman.linearise import Linear, linearise
from altmin.kalman.online import begin, limits_for
from altmin.kalman.records import System
from altmin.kalman.series import Series

_MATRIX, _VECTOR = numba.float64[:, ::1], numba.float64[::1]
_AT_POINTS = numba.void(_MATRIX, _VECTOR, _MATRIX)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Nonlinear:
    """xₜ = f(xₜ₋₁) + wₜ and zₜ = h(xₜ) + vₜ. With `controls`, f is f(x, uₜ).

    Parameters
    ----------
    transition, observation
        f and h, from a vector to a vector. If all functions are Numba's, the pass is compiled.
    transition_jacobian, observation_jacobian
        For the extended filter, which otherwise takes differences.
    state_angles, observation_angles
        The positions of angles, in radians, which wrap.
    alpha, beta, kappa
        The scaled sigma points of van der Merwe. `kappa` is max(3 − dx, 0) by default.
    """

    transition: Callable[..., Any]
    observation: Callable[..., Any]
    process_noise: Any
    observation_noise: Any
    initial_mean: Any
    initial_cov: Any
    transition_jacobian: Callable[..., Any] | None = None
    observation_jacobian: Callable[..., Any] | None = None
    state_angles: Sequence[int] = ()
    observation_angles: Sequence[int] = ()
    alpha: float = 1.0
    beta: float = 2.0
    kappa: float | None = None

    def __post_init__(self) -> None:
        if not (callable(self.transition) and callable(self.observation)):
            raise InputError("`transition` and `observation` must be functions of the state.")
        mean = checked_mean(self.initial_mean, None)
        dx, dz = len(mean), np.size(self.observation(mean.copy()))
        kappa = max(3 - dx, 0) if self.kappa is None else self.kappa
        if not (self.alpha > 0 and dx + kappa > 0 and self.beta * dx + self.alpha**2 * kappa >= 0):
            raise InputError("`alpha`, `beta` and `kappa` would give indefinite covariances.")
        vars(self).update(
            initial_mean=mean,
            kappa=kappa,
            initial_cov=checked_covariance(self.initial_cov, "initial_cov", dx, may_vary=False),
            process_noise=checked_covariance(self.process_noise, "process_noise", dx),
            observation_noise=checked_covariance(self.observation_noise, "observation_noise", dz),
            state_angles=_positions(self.state_angles, dx, "state_angles"),
            observation_angles=_positions(self.observation_angles, dz, "observation_angles"),
        )
        if np.isinf(self.initial_cov).any():
            raise InputError(
                "A nonlinear model cannot start diffuse: `initial_cov` must be finite."
            )

    def filter(self, z: Any, *, method: str = "unscented", controls: Any = None) -> Estimates:
        """Each state given one series `z` so far, by the "unscented" or "extended" filter."""
        return self._linear(z, method, controls).estimates(smoothed=False, angles=self.state_angles)

    def smooth(self, z: Any, *, method: str = "unscented", controls: Any = None) -> Estimates:
        """Each state given all of `z`, by the Rauch–Tung–Striebel smoother of that `method`."""
        return self._linear(z, method, controls).estimates(smoothed=True, angles=self.state_angles)

    def _linear(self, z: Any, method: str, controls: Any) -> Task:
        require_choice("method", method, ("unscented", "extended"))
        dx, dz = len(self.initial_mean), self.observation_noise.shape[-1]
        is_extended = method == "extended"
        series = Series.of(z, dz)
        if series.ndim == 3:
            raise InputError("A nonlinear model takes one series at a time.")
        length, has_controls = series.length, controls is not None
        require_memory(16 * length * (dx + dz) ** 2, f"{length:,} steps of {dx} states")
        inputs = np.empty((length, 0))
        if has_controls:
            inputs = np.array(series.controls(controls, None)[0], order="C")
        motion = _room(length, dx, self.process_noise, self.state_angles, "process_noise")
        sensing = _room(
            length, dx, self.observation_noise, self.observation_angles, "observation_noise"
        )
        jacobians = (
            (self.transition_jacobian, self.observation_jacobian) if is_extended else (None, None)
        )
        first = (self.initial_mean, inputs[-1])[: 1 + has_controls]
        _check_shapes("transition", self.transition, jacobians[0], first, dx)
        _check_shapes("observation", self.observation, jacobians[1], first[:1], dz)
        functions = (
            _at_points(self.transition, jacobians[0], has_controls),
            _at_points(self.observation, jacobians[1], False),
        )

        work = working_space(dx, dz)
        means = mean_space(2, dx)
        means[0, :dx] = self.initial_mean
        begin(work, self.initial_cov)
        reach = 0.0 if is_extended else self.alpha * math.sqrt(dx + (self.kappa or 0))
        values = series.values[0].copy()
        space = work, means, np.empty((2 * dx + 1, dx)), np.empty(dx), limits_for(None, dz)
        tail = float(self.beta - self.alpha**2)
        arguments: Any = values, inputs, reach, tail, motion, sensing, *space
        is_compiled = all(map(is_jitted, functions))
        run = _compiled(tuple(map(numba.typeof, arguments))) if is_compiled else linearise
        if failed := run(*functions, *arguments):
            name = "transition" if failed > 0 else "observation"
            raise InputError(f"`{name}` gave a value that is not finite at step {abs(failed) - 1}.")
        system = System(
            motion.slopes,
            motion.noises,
            sensing.slopes,
            sensing.noises,
            self.initial_mean,
            self.initial_cov,
            is_diagonal=False,
        )
        return Task(system, replace(series, values=values[None]), motion.offsets[None])

    def __repr__(self) -> str:
        dx, dz = len(self.initial_mean), self.observation_noise.shape[-1]
        return f"<kalman.Nonlinear: {dx} states, {dz} sensors>"


def _positions(given: Any, size: int, name: str) -> tuple[int, ...]:
    positions = np.atleast_1d(given).tolist()
    if not all(type(position) is int and 0 <= position < size for position in positions):
        raise InputError(f"`{name}` is {given!r}, but must be positions from 0 to {size - 1}.")
    return tuple(positions)


def _room(length: int, dx: int, noise: FloatArray, angles: Sequence[int], name: str) -> Linear:
    size = noise.shape[-1]
    if noise.ndim == 3 and len(noise) != length:
        raise InputError(f"`{name}` has shape {noise.shape}, but must have {(length, size, size)}.")
    is_angle: BoolArray = np.isin(np.arange(size), angles)
    noises = np.broadcast_to(noise, (length, size, size)).copy()
    return Linear(
        np.zeros((length, size, dx)),
        np.zeros((length, size)),
        noises,
        is_angle,
        np.empty((2 * dx + 1, size)),
    )


def _check_shapes(name: str, function: Any, jacobian: Any, arguments: Any, size: int) -> None:
    for own, title, wanted in (
        (function, name, (size,)),
        (jacobian, f"{name}_jacobian", (size, len(arguments[0]))),
    ):
        if own is not None:
            try:
                inspect.signature(own).bind(*arguments)
            except TypeError as error:
                wanted_call = "f(x, u), as there are" if len(arguments) > 1 else "f(x), with no"
                raise InputError(
                    f"`{title}` is called as {wanted_call} `controls`: {error}."
                ) from error
            except ValueError:
                pass  # Some built-in functions have no signature.
            shape = np.shape(own(*(argument.copy() for argument in arguments)))
            if shape not in [wanted] + [wanted[1:]] * (size == 1):
                raise InputError(f"`{title}` gave shape {shape}, but must give {wanted}.")


@functools.lru_cache(maxsize=32)
def _at_points(function: Any, jacobian: Any, has_controls: bool) -> Any:
    """`function` at each of several points, or its tangent at the first. Compiled if it is."""
    is_compiled = is_jitted(function) and (jacobian is None or is_jitted(jacobian))

    def with_controls(own: Any) -> Any:
        if has_controls:
            return own
        return (numba.njit if is_compiled else lambda plain: plain)(lambda x, _: own(x))

    value, slopes = with_controls(function), jacobian and with_controls(jacobian)

    def values(points: FloatArray, controls: FloatArray, out: FloatArray) -> None:
        # The function may change its argument.
        for i in range(len(points)):
            _put(out, i, value(points[i].copy(), controls))

    def tangents(points: FloatArray, controls: FloatArray, out: FloatArray) -> None:
        matrix = np.asarray(slopes(points[0].copy(), controls)).ravel()
        _put(out, 0, value(points[0].copy(), controls))
        for i in range(1, len(points)):
            for j in range(out.shape[1]):
                change = 0.0
                for k in range(points.shape[1]):
                    change += matrix[j * points.shape[1] + k] * (points[i, k] - points[0, k])
                out[i, j] = out[0, j] + change

    chosen = values if jacobian is None else tangents
    return numba.njit(_AT_POINTS)(chosen) if is_compiled else chosen


def _put(out: FloatArray, row: int, value: Any) -> None:
    out[row] = value


@numba.extending.overload(_put)  # type: ignore[untyped-decorator, unused-ignore]
def _compiled_put(out, row, value):  # type: ignore[no-untyped-def]
    """Numba takes seconds to compile the assignment of a whole row."""

    def put_number(out, row, value):  # type: ignore[no-untyped-def]
        out[row, 0] = value

    def put_each(out, row, value):  # type: ignore[no-untyped-def]
        for j in range(min(out.shape[1], len(value))):
            out[row, j] = value[j]

    return put_number if isinstance(value, numba.types.Number) else put_each


@functools.cache
def _compiled(kinds: tuple[Any, ...]) -> Any:
    """The pass takes the functions by address, so one cached compilation serves every model."""
    function = numba.types.FunctionType(_AT_POINTS)
    return numba.njit((function, function, *kinds), cache=True)(linearise)
