"""Checks and small operations on symmetric matrices."""

from typing import Any

import numpy as np

from altmin.core.arrays import BoolArray, FloatArray
from altmin.core.errors import InputError

#: Relative to the largest entry. It allows for float32, and for text with seven digits.
_ROUNDING = 1e-6


def require_square(matrix: FloatArray, what: str) -> None:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise InputError(f"{what} has shape {matrix.shape}, but must be a square matrix.")


def averaged(
    matrix: FloatArray, what: str, *, gaps: bool = False, labels: Any = None, units: Any = None
) -> FloatArray:
    """A symmetric copy of a `matrix` whose two sides differ only by rounding.

    With `gaps`, NaN is allowed, and an entry given on one side holds for both. `units` has the
    size of each entry, where the largest is no guide to the others.
    """
    require_square(matrix, what)

    def first(faults: BoolArray) -> tuple[int, int, str, str]:
        i, j = np.argwhere(faults)[0].tolist()
        a, b = (i, j) if labels is None else (labels[i], labels[j])
        return i, j, f"({a}, {b})", f"({b}, {a})"

    mirrored = np.array(matrix.T, order="C")
    if not np.isfinite(matrix).all():
        if (faults := np.isinf(matrix) if gaps else ~np.isfinite(matrix)).any():
            i, j, entry, _ = first(faults)
            raise InputError(f"{what} must be finite, but entry {entry} is {matrix[i, j]}.")
        matrix = np.where(np.isnan(matrix), mirrored, matrix)
        mirrored = np.array(matrix.T, order="C")
    excess = np.abs(matrix - mirrored)
    if not (excess > 0).any():
        return mirrored
    sizes = np.nanmax(np.abs(matrix)) if units is None else np.maximum(units, np.abs(matrix))
    if (faults := excess > _ROUNDING * sizes).any():
        i, j, entry, opposite = first(faults & (excess == excess[faults].max()))
        hint = " To give one triangle, leave the other empty (NaN)." * gaps
        raise InputError(
            f"{what} must be symmetric, but entries {entry} and {opposite} are {matrix[i, j]:g} "
            f"and {matrix[j, i]:g}. If that is rounding, average it with its transpose.{hint}"
        )
    return (matrix + mirrored) / 2


def symmetric_part(matrices: FloatArray) -> FloatArray:
    """(A + Aᵀ) / 2 for a matrix or a stack of them, of any Array API library."""
    return (matrices + matrices.mT) / 2


def floored_inverse(matrix: FloatArray, floor: float) -> FloatArray:
    """The inverse once the eigenvalues are raised to at least `floor` times the largest."""
    eigenvalues, vectors = np.linalg.eigh(matrix)
    factor = vectors / np.sqrt(np.maximum(eigenvalues, floor * eigenvalues[-1]))
    return np.asarray(factor @ factor.T)


def least_eigenvalue(matrix: FloatArray) -> float:
    """By SciPy's LAPACK, as its callers' other work is."""
    from scipy.linalg import lapack

    return float(lapack.dsyevd(matrix, compute_v=0, lower=1)[0][0])
