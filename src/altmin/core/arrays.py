"""The array types used throughout, and the size of their numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.intp]
#: Of float32 or float64.
RealArray = NDArray[Any]
BoolArray = NDArray[np.bool_]

EPSILON = float(np.finfo(np.float64).eps)


def largest_size(values: FloatArray) -> float:
    """The greatest absolute value that is not NaN, found without a copy."""
    return float(max(np.fmax.reduce(values, axis=None), -np.fmin.reduce(values, axis=None)))
