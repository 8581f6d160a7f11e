"""Spline and polynomial curves, with a nugget. They are valid at the fitted sites only."""

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.errors import InputError
from altmin.covariance.bases import polynomial_basis, spline_basis
from altmin.covariance.operator import StoredBasis
from altmin.covariance.span import Span
from altmin.spatial.curves import Polynomial, Spline
from altmin.spatial.flexible import NUGGET_FLOOR

_SIZES = {"polynomial": 4, "spline": 6}


class SiteBound(StoredBasis):
    """The terms of the named `curve` and the identity, in the solver's coordinates."""

    damping = 1e-14

    def __init__(self, curve: str, size: int | None, sq_distances: FloatArray) -> None:
        self._reach = float(np.sqrt(sq_distances.max()))
        self._kind = Spline if curve == "spline" else Polynomial
        fractions = np.sqrt(sq_distances) / self._reach
        size = _SIZES[curve] if size is None else size
        try:
            if curve == "spline":
                basis = spline_basis(fractions, size, decreasing=True)
            else:
                basis = polynomial_basis(fractions, size)
            self._span = Span.of(basis, nugget=True)
            if len(self._span.names) == size:
                raise InputError("Its terms cannot be told from the nugget.")
        except InputError as error:
            raise InputError(
                f"A {curve} with `basis_size` {size} does not suit the distances between these "
                f"sites. {error}"
            ) from error
        super().__init__(self._span.operator.matrices)

    def walls(self) -> FloatArray:
        return np.full(len(self.matrices), np.inf)

    def starts(self, variance: float) -> list[FloatArray]:
        """All nugget."""
        return [self._span.nearest(variance * np.eye(self.matrices.shape[1]))]

    def lower_bounds(self, variance: float) -> FloatArray:
        floor = NUGGET_FLOOR * variance / self._span.transform[-1, -1]
        return np.append(self._span.lower[:-1], floor)

    def nugget(self, coefficients: FloatArray) -> float:
        return float(self._span.given(coefficients)[-1])

    def curve(self, coefficients: FloatArray) -> Polynomial:
        return self._kind(self._span.given(coefficients)[:-1], self._reach)
