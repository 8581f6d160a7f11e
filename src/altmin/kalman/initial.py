"""The state at the first observation: stationary, diffuse, or finite in place of diffuse."""

import warnings
from typing import Any

import numpy as np
from scipy.linalg import LinAlgWarning, matrix_balance, solve_discrete_lyapunov

from altmin.core.arrays import BoolArray, FloatArray
from altmin.core.symmetric import symmetric_part

#: Rounding moves a repeated unit root by about this much.
_MARGIN = 1e-6


def spectral_radius(transition: FloatArray) -> float:
    return float(np.abs(np.linalg.eigvals(transition)).max(initial=0))


def is_stable(transition: FloatArray) -> bool:
    return spectral_radius(transition) < 1 - _MARGIN


def stationary_states(transition: FloatArray, noise: FloatArray) -> BoolArray:
    """Those that noise reaches, and that depend on no unstable part of a constant model."""
    size = transition.shape[-1]
    if transition.ndim == 3 or noise.ndim == 3:
        return np.zeros(size, dtype=bool)
    depends = (transition != 0) | np.eye(size, dtype=bool)
    for _ in range((size - 1).bit_length()):
        depends = depends.astype(float) @ depends > 0
    is_calm = depends @ (noise.diagonal() > 0)
    for loop in {tuple(np.flatnonzero(row)) for row in depends & depends.T}:
        is_calm[list(loop)] &= is_stable(transition[np.ix_(loop, loop)])
    return np.asarray(~(depends @ ~is_calm))


def lyapunov(transition: FloatArray, noise: FloatArray) -> FloatArray:
    """The P with P = FPFᵀ + Q, solved in balanced units."""
    balanced, (scales, _) = matrix_balance(transition, permute=False, separate=True)
    units = np.outer(scales, scales)
    # The estimated condition still reflects unequal units, which do the solution no harm.
    with warnings.catch_warnings(action="ignore", category=LinAlgWarning):
        solution = solve_discrete_lyapunov(balanced, noise / units) * units
    return symmetric_part(np.asarray(solution, float))


def initial_covariance(
    transition: FloatArray, noise: FloatArray, stationary: BoolArray
) -> FloatArray:
    covariance = np.diag(np.where(stationary, 0, np.inf))
    if stationary.any():
        block = np.ix_(stationary, stationary)
        covariance[block] = lyapunov(transition[block], noise[block])
    return covariance


def with_finite_start(
    mean: FloatArray, covariance: FloatArray, chosen: BoolArray, means: Any, variances: Any
) -> dict[str, Any]:
    """The initial mean and covariance by name, with these values at the `chosen` diffuse states."""
    return {
        "initial_mean": np.where(chosen, means, mean),
        "initial_cov": np.where(np.diag(chosen), np.diag(variances), covariance),
    }


def or_largest(variances: FloatArray, is_usable: BoolArray) -> FloatArray:
    """The `variances`, with the largest usable one in place of each of the others."""
    return np.where(is_usable, variances, variances.max(where=is_usable, initial=0) or 1.0)
