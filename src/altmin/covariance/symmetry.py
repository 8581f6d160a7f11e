"""The check of each input matrix, compiled since a basis can hold many large ones."""

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.jit import kernel
from altmin.core.symmetric import averaged, require_square


def symmetrised(matrix: FloatArray, what: str, out: FloatArray | None = None) -> FloatArray:
    """A copy of `matrix` with rounding averaged out of it. It must be finite and symmetric."""
    require_square(matrix, what)
    out = np.empty(matrix.shape) if out is None else out
    out[...] = matrix
    if not _is_finite_and_symmetric(out):
        out[...] = averaged(matrix, what)
    return out


@kernel
def _is_finite_and_symmetric(matrix: FloatArray) -> bool:
    size, tile, faults = len(matrix), 32, 0
    for top in range(0, size, tile):
        for left in range(0, top + 1, tile):
            for i in range(top, min(top + tile, size)):
                for j in range(left, min(left + tile, size)):
                    faults += (matrix[i, j] != matrix[j, i]) | (abs(matrix[i, j]) == np.inf)
    return faults == 0
