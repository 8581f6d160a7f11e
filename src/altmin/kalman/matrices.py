"""Checks of a model's matrices."""

import math
from typing import Any

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.errors import InputError
from altmin.core.jit import lean_kernel
from altmin.io.tables import numeric_array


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
    """The same, symmetric and semidefinite. Only `initial_cov` may have infinite variances."""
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

    Counting from 1: the first indefinite matrix, or minus an asymmetric one.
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


def roots(covariances: FloatArray) -> FloatArray:
    """An A with AAᵀ = each semidefinite matrix, in whatever units its variables have."""
    deviations, values, vectors = _spectra(covariances)
    return np.asarray(
        deviations[..., None] * vectors * np.sqrt(np.maximum(values, 0))[..., None, :]
    )


def precisions(covariances: FloatArray) -> FloatArray:
    """The inverses; for a singular matrix, a generalised one."""
    deviations, values, vectors = _spectra(covariances)
    halves = vectors / np.sqrt(np.where(values > 1e-13, values, np.inf))[..., None, :]
    halves /= np.where(deviations > 0, deviations, np.inf)[..., None]
    return np.asarray(halves @ halves.mT)


def _spectra(covariances: FloatArray) -> tuple[Any, Any, Any]:
    deviations = np.sqrt(np.diagonal(covariances, 0, -2, -1))
    units = np.where(deviations > 0, deviations, 1.0)
    values, vectors = np.linalg.eigh(covariances / units[..., None] / units[..., None, :])
    return deviations, values, vectors
