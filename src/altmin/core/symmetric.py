"""Checks and small operations on symmetric matrices."""

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.errors import InputError
from altmin.core.jit import kernel

#: Relative to the largest entry. It allows for float32, and for text with seven digits.
_ROUNDING = 1e-6


def symmetrised(matrix: FloatArray, what: str, out: FloatArray | None = None) -> FloatArray:
    """A copy of `matrix` with rounding averaged out of it. It must be finite and symmetric."""
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise InputError(f"{what} has shape {matrix.shape}, but must be a square matrix.")
    out = np.empty(matrix.shape) if out is None else out
    out[...] = matrix
    if _is_finite_and_symmetric(out):
        return out
    if not np.isfinite(matrix).all():
        i, j = np.argwhere(~np.isfinite(matrix))[0]
        raise InputError(f"{what} must be finite, but entry ({i}, {j}) is {matrix[i, j]}.")
    excess = np.abs(matrix - matrix.T)
    i, j = np.unravel_index(excess.argmax(), excess.shape)
    if excess[i, j] > _ROUNDING * np.abs(matrix).max():
        raise InputError(
            f"{what} must be symmetric, but entries ({i}, {j}) and ({j}, {i}) are {matrix[i, j]:g} "
            f"and {matrix[j, i]:g}. If that is rounding, average it with its transpose."
        )
    return np.divide(matrix + matrix.T, 2, out=out)


@kernel
def _is_finite_and_symmetric(matrix: FloatArray) -> bool:
    size, tile, faults = len(matrix), 32, 0
    for top in range(0, size, tile):
        for left in range(0, top + 1, tile):
            for i in range(top, min(top + tile, size)):
                for j in range(left, min(left + tile, size)):
                    faults += (matrix[i, j] != matrix[j, i]) | (abs(matrix[i, j]) == np.inf)
    return faults == 0


def floored_inverse(matrix: FloatArray, floor: float) -> FloatArray:
    """The inverse once the eigenvalues are raised to at least `floor` times the largest."""
    eigenvalues, vectors = np.linalg.eigh(matrix)
    factor = vectors / np.sqrt(np.maximum(eigenvalues, floor * eigenvalues[-1]))
    return np.asarray(factor @ factor.T)


def least_eigenvalue(matrix: FloatArray) -> float:
    return float(np.linalg.eigvalsh(matrix)[0])
