"""Checks of a model's matrices and names."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.errors import InputError, require_choice
from altmin.core.jit import lean_kernel
from altmin.io.labels import require_distinct
from altmin.io.tables import numeric_array
from altmin.kalman.initial import is_stable


def checked_matrices(given: Mapping[str, Any]) -> dict[str, FloatArray]:
    """The arrays among the arguments of a `StateSpace`, by name."""
    is_scalar = all(
        numeric_array(given[name], f"`{name}`").ndim < 2 for name in ("transition", "observation")
    )
    size = 1 if is_scalar else None
    own = {"transition": checked_matrix(given["transition"], "transition", size, size)}
    dx = own["transition"].shape[-1]
    own["observation"] = checked_matrix(given["observation"], "observation", None, dx)
    for name, size in (("process_noise", dx), ("observation_noise", own["observation"].shape[-2])):
        own[name] = checked_covariance(given[name], name, size)
    if given["control"] is not None:
        own["control"] = checked_matrix(given["control"], "control", dx, None)
    mean, covariance = given["initial_mean"], given["initial_cov"]
    own["initial_mean"] = np.zeros(dx) if mean is None else checked_mean(mean, dx)
    if isinstance(covariance, str):
        require_choice("initial_cov", covariance, ("diffuse", "stationary"))
        is_constant = own["transition"].ndim == own["process_noise"].ndim == 2
        if covariance == "stationary" and not (is_constant and is_stable(own["transition"])):
            raise InputError(
                "A stationary start needs a constant `process_noise`, and a constant "
                "`transition` with every eigenvalue inside the unit circle."
            )
    elif covariance is not None:
        own["initial_cov"] = checked_covariance(covariance, "initial_cov", dx, may_vary=False)
    for name, array in own.items():
        if name.endswith(("noise", "cov")) and array.max(where=array < np.inf, initial=0) > 1e70:
            raise InputError(f"`{name}` has a variance above 1e70. Use inf for a diffuse start.")
    return own


def checked_names(names: Any, count: int, what: str) -> tuple[Any, ...] | None:
    if names is None:
        return None
    names = tuple(names) if np.ndim(names) else (names,)
    if len(names) != count:
        raise InputError(f"There are {len(names)} names for {count} {what}s.")
    require_distinct(names, what)
    return names  # type: ignore[no-any-return]


def checked_mean(value: Any, dx: int | None) -> FloatArray:
    mean = numeric_array(value, "`initial_mean`")
    is_vector = mean.size == max(mean.shape, default=1)
    if not is_vector or mean.size != (dx or mean.size):
        raise InputError(f"`initial_mean` has shape {mean.shape}, but must have ({dx or 'any'},).")
    if np.isnan(mean).any():
        raise InputError("`initial_mean` has a missing entry.")
    return mean.flatten()


def checked_matrix(
    value: Any, name: str, rows: int | None, columns: int | None, *, may_vary: bool = True
) -> FloatArray:
    """A matrix of this shape, where None is any size, or one for each step."""
    given = numeric_array(value, f"`{name}`", finite=name != "initial_cov")
    matrix = given
    if given.ndim == 0:
        matrix = given.reshape(1, 1)
    elif given.ndim == 1 and rows == columns == 1 < len(given):
        matrix = given.reshape(-1, 1, 1)
    elif given.ndim == 1:
        is_diagonal = name.endswith(("noise", "cov"))
        matrix = np.diag(given) if is_diagonal else given[None] if rows is None else given[:, None]
    if 2 <= matrix.ndim <= 2 + may_vary and matrix.size:
        rows, columns = rows or matrix.shape[-2], columns or matrix.shape[-1]
        columns = rows if name == "transition" else columns
        if matrix.shape[-2:] == (rows, columns):
            if np.isnan(matrix).any():
                raise InputError(f"`{name}` has a missing entry.")
            return np.array(matrix, order="C")
    wanted = f"{rows or 'any'}, {columns or 'any'}"
    varying = f", or (steps, {wanted})" * may_vary
    raise InputError(f"`{name}` has shape {given.shape}, but must have ({wanted}){varying}.")


def checked_covariance(value: Any, name: str, size: int, *, may_vary: bool = True) -> FloatArray:
    """A symmetric, semidefinite matrix. Only `initial_cov` may have infinite variances."""
    matrix = checked_matrix(value, name, size, size, may_vary=may_vary)
    stack = matrix.reshape(-1, size, size)
    if fault := _symmetrise(stack, np.empty((size, size))):
        where = f" at step {abs(fault) - 1}" * (matrix.ndim == 3)
        if fault < 0:
            raise InputError(f"`{name}` is not symmetric{where}.")
        least = np.linalg.eigvalsh(np.nan_to_num(stack[fault - 1], posinf=1e100, neginf=-1e100))[0]
        raise InputError(
            f"`{name}` is not positive semidefinite{where}: it has the eigenvalue {least:.3g}."
        )
    return matrix


@lean_kernel
def _symmetrise(stack: FloatArray, lower: FloatArray) -> int:
    """Average out rounding.

    Returns 0, or counting from 1: the first indefinite matrix, or minus an asymmetric one.
    """
    for t in range(len(stack)):
        matrix = stack[t]
        for i in range(len(matrix)):
            pivot = matrix[i, i] * (1 + 1e-9)
            for j in range(i):
                if not abs(matrix[i, j] - matrix[j, i]) <= 1e-6 * math.sqrt(
                    abs(min(matrix[i, i], 1e150) * min(matrix[j, j], 1e150))
                ):
                    return -t - 1
                matrix[i, j] = matrix[j, i] = total = (matrix[i, j] + matrix[j, i]) / 2
                for k in range(j):
                    total -= lower[i, k] * lower[j, k]
                lower[i, j] = total / lower[j, j] if total else 0.0
                pivot -= lower[i, j] ** 2
            if not pivot >= 0:
                return t + 1
            lower[i, i] = math.sqrt(pivot)
    return 0
