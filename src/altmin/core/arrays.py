"""Names for the array types used throughout."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.intp]
#: Of float32 or float64.
RealArray = NDArray[Any]
BoolArray = NDArray[np.bool_]

EPSILON = float(np.finfo(np.float64).eps)
