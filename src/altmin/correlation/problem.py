"""A checked problem, as plain arrays on one device."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from altmin.core.arrays import IntArray
from altmin.core.devices import (
    Array,
    Place,
    clipped,
    identity_like,
    inner,
    is_positive_definite,
    namespace,
)

#: Just enough for a Cholesky factorisation to succeed, at any size that fits in memory.
LEAST_FLOOR = 1e-10
#: How far below the floor an eigenvalue may be, so that a result passes as an input.
ALLOWANCE = LEAST_FLOOR / 2


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise Σ wᵢⱼ(Aᵢⱼ − Xᵢⱼ)² over X with unit diagonal, within bounds, and X ⪰ `floor`·I.

    A is `target`, which has a unit diagonal, and weight 0 where it is `unknown`. `weights` is None,
    a vector or a matrix. The bounds are both None, or matrices that are equal on the diagonal and
    at fixed entries. The orthonormal columns of `null` are known to lie in the null space of X.
    """

    target: Array
    weights: Array = None
    lower: Array = None
    upper: Array = None
    floor: float = LEAST_FLOOR
    null: Array = None
    unknown: Array = None

    @property
    def size(self) -> int:
        return int(self.target.shape[0])

    @property
    def xp(self) -> Any:
        return namespace(self.target)

    @cached_property
    def identity(self) -> Array:
        return identity_like(self.target)

    @property
    def has_bounds(self) -> bool:
        return self.lower is not None

    @property
    def has_entry_weights(self) -> bool:
        return self.weights is not None and self.weights.ndim == 2

    def weight_matrix(self) -> Array:
        if self.weights is None:
            return self.xp.ones_like(self.target)
        return self.weights if self.has_entry_weights else outer(self.weights)

    def bounds(self) -> tuple[Array, Array]:
        """The bounds as matrices, infinite where there is none."""
        if self.has_bounds:
            return self.lower, self.upper
        endless = self.xp.full_like(self.target, self.xp.inf)
        return with_unit_diagonal(-endless), with_unit_diagonal(endless)

    def within_bounds(self, matrix: Array) -> Array:
        return clipped(matrix, self.lower, self.upper) if self.has_bounds else matrix

    def meets_floor(self, matrix: Array) -> bool:
        return is_positive_definite(matrix - (self.floor - ALLOWANCE) * self.identity)

    def clears_floor(self, matrix: Array) -> bool:
        return is_positive_definite(matrix - (self.floor + ALLOWANCE) * self.identity)

    def loss(self, matrix: Array) -> float:
        change = matrix - self.target
        return inner(change, change if self.weights is None else change * self.weight_matrix())

    def at(self, place: Place) -> Self:
        names = ("target", "weights", "lower", "upper", "null", "unknown")
        return replace(self, **{name: place.put(getattr(self, name)) for name in names})

    def among(self, variables: IntArray) -> "Problem":
        """The problem for some of the variables. The arrays must be NumPy's."""
        target, weights, lower, upper, unknown = (
            None if array is None else array[np.ix_(*[variables] * array.ndim)]
            for array in (self.target, self.weights, self.lower, self.upper, self.unknown)
        )
        return Problem(target, weights, lower, upper, self.floor, unknown=unknown)


def outer(vector: Array) -> Array:
    return vector[:, None] * vector[None, :]


def with_unit_diagonal(matrix: Array) -> Array:
    """A square `matrix` that the caller owns, with its diagonal set to 1."""
    xp, size = namespace(matrix), matrix.shape[0]
    entries = xp.reshape(matrix, (-1,))
    entries[:: size + 1] = 1.0
    return xp.reshape(entries, (size, size))
