"""What the solvers need of the matrices F₁ … Fₘ, which may be too large to store."""

from typing import Protocol

import numpy as np
from scipy.linalg import blas, lapack

from altmin.core.arrays import FloatArray
from altmin.core.cholesky import mirror_lower, product
from altmin.core.symmetric import symmetric_part


class BasisOperator(Protocol):
    """Symmetric (n, n) matrices F₁ … Fₘ."""

    def traces(self, matrix: FloatArray) -> FloatArray:
        """tr(Fₖ · `matrix`) for every k."""

    def apply(self, rows: FloatArray) -> FloatArray:
        """Fₖx for each of r `rows` x and every k, as a new (r, m, n) array."""


class Parametrisation(Protocol):
    def at(self, parameters: FloatArray) -> tuple[FloatArray, BasisOperator]:
        """The matrix, exactly symmetric, and its derivatives: for a linear model, the basis."""


class StoredBasis:
    """A basis held as an (m, n, n) array."""

    def __init__(self, matrices: FloatArray) -> None:
        self.matrices = matrices
        self.flat = matrices.reshape(len(matrices), -1)

    def at(self, parameters: FloatArray) -> tuple[FloatArray, BasisOperator]:
        return self.combine(parameters), self

    def combine(self, coefficients: FloatArray) -> FloatArray:
        return mirror_lower(
            blas.dgemv(1.0, self.flat.T, coefficients).reshape(self.matrices.shape[1:])
        )

    def traces(self, matrix: FloatArray) -> FloatArray:
        return np.asarray(blas.dgemv(1.0, self.flat.T, matrix.ravel(), trans=1))

    def apply(self, rows: FloatArray) -> FloatArray:
        m, n, _ = self.matrices.shape
        return product(rows, self.matrices.reshape(m * n, n).T).reshape(len(rows), m, n)


def whiten(matrices: FloatArray, lower: FloatArray) -> FloatArray:
    """L⁻¹FL⁻ᵀ for each of `matrices`, exactly symmetric, given the triangular L = `lower`."""
    inverse = lapack.dtrtri(lower, lower=1)[0]
    return symmetric_part(inverse @ matrices @ inverse.T)
