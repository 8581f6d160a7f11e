"""A user's basis, checked, and put in the coordinates in which the solvers work.

There the free matrices are orthonormal, the bounded ones are orthogonal to them, and every
constraint is a lower bound on one coefficient.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import lapack

from altmin.core.arrays import BoolArray, FloatArray
from altmin.core.cholesky import gram, product
from altmin.core.errors import InputError
from altmin.covariance.bases import Basis
from altmin.covariance.operator import StoredBasis
from altmin.covariance.quadratic import bounded_step
from altmin.io.tables import numeric_array

# Of unit matrices: a combination shorter than this is zero, up to rounding.
_DEPENDENT = 1e-12
# Down to this length, their Gram matrix still resolves it.
_RESOLVED = 1e-5
_PIECE = 4096


@dataclass(frozen=True, eq=False)
class Span:
    """The matrices Σ qₖGₖ with q ≥ `lower`, where G is the `operator` and `gram` its Gram matrix.

    `transform` takes q to the given coefficients, the first `n_falling` of which it leaves as the
    drops from each to the next.
    """

    operator: StoredBasis
    gram: FloatArray
    lower: FloatArray
    names: tuple[str, ...]
    transform: FloatArray
    n_falling: int

    @classmethod
    def of(cls, basis: Basis, nonnegative: Any = None, nugget: bool = False) -> Self:
        """The span of a `basis`, which it overwrites, and for a `nugget` of the identity too."""
        matrices, names = basis.matrices, basis.names
        lower = np.where(_signs(basis, nonnegative), 0.0, -np.inf)
        n_falling = basis.n_falling
        if nugget:
            extended = np.concatenate([matrices, np.eye(matrices.shape[1])[None]])
            if not dependent_rows(extended.reshape(len(extended), -1)).size:
                matrices, names, lower = extended, (*names, "nugget"), np.append(lower, 0.0)
        flat = matrices.reshape(len(matrices), -1)
        factor = require_independent(flat, names)

        drops = np.eye(len(flat))
        if n_falling:
            drops[:n_falling, :n_falling] = np.triu(np.ones((n_falling, n_falling)))
            lower[: n_falling - 1] = 0.0
        transform = _orthogonalising(factor @ drops, np.isinf(lower))
        # In place and in pieces, as a second copy of a large basis costs as much as a sweep.
        mixing = (drops @ transform).T.copy()
        for first in range(0, flat.shape[1], _PIECE):
            piece = flat[:, first : first + _PIECE]
            piece[...] = product(mixing, np.ascontiguousarray(piece))
        return cls(StoredBasis(matrices), gram(flat.T), lower, names, transform, n_falling)

    def given(self, inner: FloatArray) -> FloatArray:
        """The coefficients of the basis as it was given."""
        coefficients = self.transform @ inner
        if falling := self.n_falling:
            coefficients[:falling] = np.cumsum(coefficients[:falling][::-1], axis=0)[::-1]
        return coefficients

    @cached_property
    def jacobian(self) -> FloatArray:
        """The matrix of `given`."""
        return self.given(np.eye(len(self.lower)))

    def inner(self, given: Any) -> FloatArray:
        """The inverse of `given`, moved within the bounds. A nugget may be left off."""
        coefficients = numeric_array(given, "`start`", finite=False)
        if self.names[-1] == "nugget" and coefficients.shape == (len(self.names) - 1,):
            coefficients = np.append(coefficients, 0.0)
        if coefficients.shape != self.lower.shape or not np.isfinite(coefficients).all():
            raise InputError(f"`start` must hold {len(self.lower)} finite coefficients.")
        return np.asarray(np.maximum(np.linalg.solve(self.jacobian, coefficients), self.lower))

    def orthogonalising(self, whitened: FloatArray) -> FloatArray:
        """To these coordinates, from ones that suit the metric in which the basis is `whitened`."""
        factor = np.linalg.qr(whitened.reshape(len(whitened), -1).T, mode="r")
        return _orthogonalising(np.asarray(factor), np.isinf(self.lower))

    def on_boundary(self, inner: FloatArray, *, exact: bool = True) -> BoolArray:
        """Which coefficients a bound holds. Interior methods only come near one."""
        return np.asarray(inner - self.lower <= (0.0 if exact else 1e-9) * np.abs(inner).max())

    def nearest(self, matrix: FloatArray) -> FloatArray:
        """The coefficients within the bounds that are nearest to `matrix`, definite or not."""
        pull, point = self.operator.traces(matrix), np.maximum(self.lower, 0.0)
        if np.isinf(self.lower).all():
            return np.asarray(lapack.dposv(self.gram, pull)[1])
        for _ in range(3):
            point = point + bounded_step(
                self.gram, self.gram @ point - pull, point - self.lower, 1e-14
            )
        return np.asarray(np.maximum(point, self.lower))


def _signs(basis: Basis, nonnegative: Any) -> BoolArray:
    if nonnegative is None or isinstance(nonnegative, bool):
        return np.full(len(basis), basis.nonnegative if nonnegative is None else nonnegative)
    flags = np.asarray(nonnegative)
    if flags.dtype != bool or flags.shape not in ((), (len(basis),)):
        raise InputError(f"`nonnegative` must be True, False, or {len(basis)} of those.")
    flags = np.broadcast_to(flags, len(basis))
    if len(set(flags[: basis.n_falling])) > 1:
        raise InputError("`nonnegative` must be the same for all the terms of a decreasing spline.")
    return flags


def require_independent(flat: FloatArray, names: tuple[str, ...], where: str = "") -> FloatArray:
    """R with RᵀR the Gram matrix of the rows of `flat`. Refuses rows that are dependent."""
    factor, involved = _factor(flat)
    if involved.size:
        listed = ", ".join(f"{k}" + f" ({names[k]})" * (names[k] != f"F{k}") for k in involved)
        fault = (
            f"matrix {listed} is zero"
            if len(involved) == 1
            else f"matrices {listed} are linearly dependent"
        )
        raise InputError(
            f"In the basis, {fault}{where}, so the coefficients cannot be told apart. "
            "Drop a matrix, or use a smaller basis."
        )
    return factor


def dependent_rows(flat: FloatArray) -> Any:
    """The rows that take part in the first linear dependence, if there is one."""
    return _factor(flat)[1]


def _factor(flat: FloatArray) -> tuple[FloatArray, Any]:
    """The triangular factor, and the rows of the first dependence if any."""
    factor, failed = lapack.dpotrf(products := gram(flat.T))
    lengths = np.sqrt(products.diagonal())
    if not failed and (factor.diagonal() > _RESOLVED * lengths).all():
        return factor, np.empty(0, dtype=np.intp)
    factor = np.zeros_like(products)
    factor[: flat.shape[1]] = np.triu(lapack.dgeqrf(flat.T)[0][: len(flat)])
    for last in np.flatnonzero(np.abs(factor.diagonal()) <= _DEPENDENT * lengths)[:1]:
        shares = np.abs(np.linalg.solve(factor[:last, :last], factor[:last, last])) * lengths[:last]
        return factor, np.append(np.flatnonzero(shares > 1e-6 * lengths[last]), last)
    return factor, np.empty(0, dtype=np.intp)


def _orthogonalising(factor: FloatArray, free: BoolArray) -> FloatArray:
    """T such that the columns of `factor` · T have unit length and are orthogonal to free ones."""
    if free.all():
        return np.asarray(lapack.dtrtri(factor)[0])
    transform = np.eye(len(factor))
    if free.any():
        directions, triangle = np.linalg.qr(factor[:, free])
        inverse = lapack.dtrtri(triangle)[0]
        transform[np.ix_(free, free)] = inverse
        transform[np.ix_(free, ~free)] = -inverse @ (directions.T @ factor[:, ~free])
    transform /= np.linalg.norm(factor @ transform, axis=0)
    return transform
