"""The projection onto the semidefinite cone, and its derivative."""

from functools import cached_property
from typing import Self

from altmin.core.arrays import EPSILON
from altmin.core.devices import Array, inner, namespace
from altmin.core.krylov import Operator

#: An eigenvalue so negative that no change brings its direction into the projection.
_EXCLUDED = -1e30
#: No true eigenvalue is this large.
_HUGE = 1e20


def shift_to_total(falling: Array, total: float) -> Array:
    """The α for which the positive parts of `falling` + α add up to `total`, row by row."""
    xp = namespace(falling)
    counts = xp.cumulative_sum(xp.ones_like(falling), axis=-1)
    return xp.min((total - xp.cumulative_sum(falling, axis=-1)) / counts, axis=-1)


class Spectrum:
    """A symmetric M = X − Z, split into semidefinite parts with XZ = 0. X is M's projection.

    Work is done on the side of zero that has fewer eigenvalues.
    """

    def __init__(self, values: Array, vectors: Array) -> None:
        self.values, self.vectors = values, vectors
        self.xp = namespace(values)
        self.size = int(values.shape[0])
        count = int(self.xp.count_nonzero(values < 0))
        self._negative, self._positive = slice(0, count), slice(count, self.size)
        self._few_negative = 2 * count < self.size and float(values[0]) > -_HUGE

    @classmethod
    def of(cls, matrix: Array, bases: tuple[Array, Array] | None = None) -> Self:
        """Given `bases` of a null space and of its complement, X is held to the latter."""
        xp = namespace(matrix)
        if bases is None:
            return cls(*xp.linalg.eigh(matrix))
        null, rest = bases
        values, vectors = xp.linalg.eigh(rest.mT @ matrix @ rest)
        excluded = xp.full_like(null[0, :], _EXCLUDED)
        return cls(xp.concat([excluded, values]), xp.concat([null, rest @ vectors], axis=1))

    @cached_property
    def rounding(self) -> float:
        """About the error of an entry of X."""
        sizes = self.xp.abs(self.values)
        return 4 * EPSILON * float(self.xp.max(sizes[sizes < _HUGE]))

    def _factor(self, side: slice) -> Array:
        return self.vectors[:, side] * self.xp.sqrt(self.xp.abs(self.values[side]))

    def positive_part(self) -> Array:
        factor = self._factor(self._positive)
        return factor @ factor.mT

    def parts(self, matrix: Array) -> tuple[Array, Array]:
        """X and Z, given M."""
        if self._few_negative:
            factor = self._factor(self._negative)
            negative = factor @ factor.mT
            return matrix + negative, negative
        positive = self.positive_part()
        return positive, positive - matrix

    def positive_diagonal(self) -> Array:
        vectors = self.vectors[:, self._positive]
        return (vectors * vectors) @ self.values[self._positive]

    def negative_squares(self) -> float:
        """‖Z‖²."""
        return inner(self.values[self._negative], self.values[self._negative])

    def shift_to_trace(self, trace: float) -> float:
        """The α for which the projection of M + αI has this `trace`."""
        return float(shift_to_total(self.xp.flip(self.values), trace))

    def with_negatives_scaled(self, factor: float) -> "Spectrum":
        is_scaled = (self.values < 0) & (self.values > _EXCLUDED)
        return Spectrum(self.xp.where(is_scaled, factor * self.values, self.values), self.vectors)

    def _sides(self, dtype: object) -> tuple[Array, Array, Array]:
        """The vectors of the smaller side and of the other, and the weight of each mixed pair.

        The derivative of the smaller side's part is H ↦ P(Ω ∘ PᵀHP)Pᵀ, where Ω is 1 within that
        side, 0 within the other, and |λ| / (|λ| + |μ|) between them.
        """
        sides, xp = (self._negative, self._positive), self.xp
        few, many = sides if self._few_negative else sides[::-1]
        own, other = xp.abs(self.values[few])[:, None], xp.abs(self.values[many])[None, :]
        arrays = self.vectors[:, few], self.vectors[:, many], own / (own + other)
        first, second, third = (xp.astype(array, dtype) for array in arrays)
        return first, second, third

    def derivative(self, dtype: object) -> tuple[Operator, Array]:
        """The map from a symmetric change of M to that of X, and about its diagonal."""
        xp, (few, many, mixed) = self.xp, self._sides(dtype)
        vectors = xp.concat([few, many], axis=1)
        weights = xp.concat([xp.full_like(few[: few.shape[1], :], 0.5), mixed], axis=1)

        def combined(rows: Array, columns: Array, middle: Array) -> Array:
            half = rows @ (middle @ columns.mT)
            return half + half.mT

        def apply(change: Array) -> Array:
            part = combined(few, vectors, weights * (few.mT @ change @ vectors))
            return change - part if self._few_negative else part

        diagonal = combined(few * few, vectors * vectors, weights)
        return apply, xp.abs(1 - diagonal) if self._few_negative else diagonal

    def diagonal_derivative(self, dtype: object) -> tuple[Operator, Array]:
        """The same, between the diagonals of M and X."""
        xp, (few, many, mixed) = self.xp, self._sides(dtype)
        within = few @ few.mT
        within *= within
        mixed *= 2

        def apply(change: Array) -> Array:
            between = mixed * ((few * change[:, None]).mT @ many)
            part = within @ change + xp.vecdot(few, many @ between.mT)
            return change - part if self._few_negative else part

        diagonal = xp.linalg.diagonal(within) + xp.vecdot(few * few, (many * many) @ mixed.mT)
        return apply, xp.abs(1 - diagonal) if self._few_negative else diagonal
