"""A factored covariance matrix, and the change of coordinates that whitens it.

Large products go through SciPy's BLAS alone, because NumPy's has its own threads, and the two
pools slow each other down.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from altmin.core.arrays import FloatArray
from altmin.core.jit import kernel


@kernel
def mirror_lower(matrix: FloatArray) -> FloatArray:
    """Copy the lower triangle of a square `matrix` onto its upper one, in place."""
    size, tile = len(matrix), 32
    for top in range(0, size, tile):
        for left in range(0, top + 1, tile):
            for i in range(top, min(top + tile, size)):
                for j in range(left, min(left + tile, i)):
                    matrix[j, i] = matrix[i, j]
    return matrix


def gram(columns: FloatArray) -> FloatArray:
    """AᵀA for A = `columns`, exactly symmetric."""
    if columns.flags.c_contiguous:
        return mirror_lower(blas.dsyrk(1.0, columns.T).T)
    return mirror_lower(blas.dsyrk(1.0, columns, trans=1).T)


def product(left: FloatArray, right: FloatArray) -> FloatArray:
    """`left @ right`, without copying either, in whichever order it is stored."""
    flip_left, flip_right = not left.flags.c_contiguous, not right.flags.c_contiguous
    first, second = (right if flip_right else right.T), (left if flip_left else left.T)
    return np.asarray(blas.dgemm(1.0, first, second, trans_a=flip_right, trans_b=flip_left)).T


def is_definite(matrix: FloatArray, share: float = 0.0) -> bool:
    """Whether each variable keeps over this `share` of its variance, given the earlier ones."""
    factor, failed = lapack.dpotrf(matrix.T, clean=0)
    return not failed and bool((factor.diagonal() ** 2 > share * matrix.diagonal()).all())


class Cholesky:
    """Ω = LLᵀ. Raises `LinAlgError` unless Ω is positive definite.

    Vectors are the rows of an array. The methods that transform an array may overwrite it.
    """

    def __init__(self, matrix: FloatArray) -> None:
        self.matrix = matrix
        self._lower, failed = lapack.dpotrf(matrix.T, lower=1)
        if failed:
            raise np.linalg.LinAlgError("The matrix is not positive definite.")
        self.logdet = 2 * float(np.log(self._lower.diagonal()).sum())

    def rows(self) -> FloatArray:
        """A copy of Lᵀ."""
        return np.array(self._lower.T)

    @cached_property
    def _inverse_lower(self) -> FloatArray:
        return np.asarray(lapack.dtrtri(self._lower, lower=1)[0])

    @cached_property
    def inverse(self) -> FloatArray:
        """Ω⁻¹."""
        return mirror_lower(lapack.dlauum(self._inverse_lower.T, lower=0)[0].T)

    @cached_property
    def precisions(self) -> FloatArray:
        """The diagonal of Ω⁻¹."""
        return np.asarray(np.einsum("ij,ij->j", self._inverse_lower, self._inverse_lower))

    @property
    def inflation(self) -> float:
        """The mean of ΩᵢᵢΩ⁻¹ᵢᵢ: a condition number that ignores the units of each variable."""
        return float(self.precisions @ self.matrix.diagonal()) / len(self.matrix)

    def apply(self, rows: FloatArray, *, inverse: bool, transpose: bool) -> FloatArray:
        """Mx for each row x, where M is L, Lᵀ, L⁻¹ or L⁻ᵀ."""
        factor = self._inverse_lower if inverse else self._lower
        columns = blas.dtrmm(1.0, factor, rows.T, lower=1, trans_a=transpose, overwrite_b=1)
        return np.asarray(columns).T

    def congruence(self, symmetric: FloatArray, *, inverse: bool, transpose: bool) -> FloatArray:
        """MSMᵀ for a `symmetric` S, with M as in `apply`."""
        factor = self._inverse_lower if inverse else self._lower
        half = self.apply(symmetric, inverse=inverse, transpose=transpose)
        both = blas.dtrmm(
            1.0, factor, half.T, side=1, lower=1, trans_a=not transpose, overwrite_b=1
        )
        return np.asarray(both).T

    def whitened(self, stack: FloatArray) -> FloatArray:
        """L⁻¹SL⁻ᵀ for each symmetric S of a `stack`, as a new one."""
        result = stack.copy()
        for matrix in result:
            matrix[...] = self.congruence(matrix, inverse=True, transpose=False)
        return result
