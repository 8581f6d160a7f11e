"""Between a full matrix for each component and the shape that a `covariance_type` has."""

from typing import Any

import numpy as np

from altmin.core.arrays import FloatArray

COVARIANCE_TYPES = ("full", "tied", "diag", "spherical")


def compact(matrices: FloatArray, covariance_type: str) -> FloatArray:
    """From (k, d, d) to that, (d, d), (k, d) or (k,)."""
    diagonals = matrices.diagonal(0, 1, 2)
    forms = matrices, matrices[0], diagonals, diagonals[:, 0]
    return np.array(forms[COVARIANCE_TYPES.index(covariance_type)])


def expanded(values: Any, covariance_type: str, k: int, d: int) -> FloatArray:
    """The inverse of `compact`."""
    if covariance_type in ("full", "tied"):
        return np.broadcast_to(values, (k, d, d))
    return np.asarray(np.reshape(values, (k, -1, 1)) * np.eye(d))
