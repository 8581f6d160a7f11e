"""What the solvers need of the matrices F₁ … Fₘ, which may be too large to store."""

from typing import Protocol

from altmin.core.arrays import FloatArray
from altmin.core.cholesky import mirror_lower, product


class Basis(Protocol):
    """Symmetric (n, n) matrices F₁ … Fₘ."""

    def combine(self, coefficients: FloatArray) -> FloatArray:
        """Σ pₖFₖ, exactly symmetric."""

    def traces(self, matrix: FloatArray) -> FloatArray:
        """tr(Fₖ · `matrix`) for every k."""

    def apply(self, rows: FloatArray) -> FloatArray:
        """Fₖx for each of r `rows` x and every k, as a new (r, m, n) array."""


class StoredBasis:
    """A basis held as an (m, n, n) array."""

    def __init__(self, matrices: FloatArray) -> None:
        self.matrices = matrices
        self._flat = matrices.reshape(len(matrices), -1)

    def combine(self, coefficients: FloatArray) -> FloatArray:
        return mirror_lower(
            product(coefficients[None], self._flat).reshape(self.matrices.shape[1:])
        )

    def traces(self, matrix: FloatArray) -> FloatArray:
        return product(self._flat, matrix.reshape(-1, 1))[:, 0]

    def apply(self, rows: FloatArray) -> FloatArray:
        m, n, _ = self.matrices.shape
        return product(rows, self.matrices.reshape(m * n, n).T).reshape(len(rows), m, n)
