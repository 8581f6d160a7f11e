"""Iterates of the convex problem.

Each stands for a symmetric M whose projection onto the semidefinite cone is X′. Its `violation`
is zero at the optimum, and taking it from the `unknowns` is a step that converges. `objective`
is minus the dual function, so `-objective` bounds the loss from below.
"""

from functools import cached_property
from typing import Any, Self

from altmin.core.devices import Array, inner, norm
from altmin.core.krylov import Operator
from altmin.core.spectrum import Spectrum
from altmin.correlation.problem import Problem
from altmin.correlation.scaling import Scaled, ScaledEntries


class DiagonalPoint:
    """With only the diagonal constrained, M = A′ + diag(`unknowns`) (Qi and Sun, 2006)."""

    def __init__(self, scaled: Scaled, unknowns: Array) -> None:
        self.scaled, self.unknowns = scaled, unknowns

    @classmethod
    def start(cls, problem: Problem) -> Self:
        return cls(Scaled(problem), problem.xp.zeros_like(problem.target[0, :]))

    def at(self, unknowns: Array) -> Self:
        return type(self)(self.scaled, unknowns)

    @cached_property
    def spectrum(self) -> Spectrum:
        shifted = self.scaled.problem.identity * self.unknowns
        shifted += self.scaled.target
        return Spectrum.of(shifted)

    @cached_property
    def objective(self) -> float:
        squares = inner(self.unknowns, self.unknowns)
        return self.scaled.unit * (squares - self.spectrum.negative_squares())

    @cached_property
    def violation(self) -> Array:
        return self.spectrum.positive_diagonal() - self.scaled.diagonal

    @cached_property
    def residual(self) -> float:
        return self.scaled.size_of(self.violation, self.spectrum.rounding)

    def jacobian(self, dtype: Any) -> tuple[Operator, Array]:
        """The derivative of the violation, and its diagonal."""
        return self.spectrum.diagonal_derivative(dtype)

    def improved(self) -> Self:
        """The best point along M + αI, which has the same eigenvectors."""
        shift = self.spectrum.shift_to_trace(float(self.scaled.xp.sum(self.scaled.diagonal)))
        point = self.at(self.unknowns + shift)
        point.spectrum = Spectrum(self.spectrum.values + shift, self.spectrum.vectors)
        return point

    def conflict(self) -> None:
        """The identity is always valid."""


class EntryPoint:
    """The `unknowns` are M = X′ − Z, and `penalty`·Z is the multiplier of the cone.

    The step is Douglas–Rachford's, between the cone and the weighted loss within the bounds.
    """

    def __init__(self, scaled: ScaledEntries, unknowns: Array, penalty: float) -> None:
        self.scaled, self.unknowns, self.penalty = scaled, unknowns, penalty

    @classmethod
    def start(cls, problem: Problem) -> Self:
        scaled = ScaledEntries(problem)
        return cls(scaled, scaled.within_bounds(scaled.target), 2.0)

    def at(self, unknowns: Array) -> Self:
        return type(self)(self.scaled, unknowns, self.penalty)

    @cached_property
    def spectrum(self) -> Spectrum:
        return Spectrum.of(self.unknowns, self.scaled.bases)

    @cached_property
    def _parts(self) -> tuple[Array, Array]:
        return self.spectrum.parts(self.unknowns)

    @cached_property
    def _share(self) -> Array:
        return self.penalty / (self.scaled.weights + self.penalty)

    @cached_property
    def _wanted(self) -> Array:
        """Where each entry would go, but for its bounds."""
        positive, negative = self._parts
        return self.scaled.target + self._share * (positive + negative - self.scaled.target)

    @cached_property
    def violation(self) -> Array:
        return self._parts[0] - self.scaled.within_bounds(self._wanted)

    @cached_property
    def objective(self) -> float:
        return -self.scaled.least_loss(self.penalty * self._parts[1])

    @cached_property
    def residual(self) -> float:
        return self.scaled.size_of(self.violation, self.spectrum.rounding)

    def jacobian(self, dtype: Any) -> tuple[Operator, Array]:
        """The derivative of the violation, and about its diagonal."""
        scaled, xp = self.scaled, self.scaled.xp
        project, diagonal = self.spectrum.derivative(dtype)
        is_inside = (self._wanted > scaled.lower) & (self._wanted < scaled.upper)
        direct = xp.astype(self._share, dtype) * xp.astype(is_inside, dtype)
        through = 1 - 2 * direct
        return lambda step: through * project(step) + direct * step, through * diagonal + direct

    def improved(self) -> Self:
        """The same X′ and multiplier, with a larger penalty if the multiplier has outgrown X′."""
        positive, negative = self._parts
        ratio = self.penalty * norm(negative) / max(norm(positive), norm(self.scaled.diagonal))
        if (factor := self.penalty / max(ratio, 1.0) ** 0.5) > 0.5:
            return self
        point = type(self)(self.scaled, positive - factor * negative, self.penalty / factor)
        point.spectrum = self.spectrum.with_negatives_scaled(factor)
        return point

    def conflict(self) -> Array | None:
        """Each variable's part in a conflict, if ⟨Z, X′⟩ < 0 within the bounds proves one."""
        scaled, negative = self.scaled, self._parts[1]
        doubt = 10 * self.spectrum.rounding * float(scaled.xp.sum(scaled.diagonal))
        if not scaled.problem.has_bounds or scaled.greatest_product(negative) >= -doubt:
            return None
        return scaled.xp.abs(scaled.xp.linalg.diagonal(negative)) * scaled.sizes


class DykstraPoint(EntryPoint):
    """With equal weights, M − A′ and −Z are the two corrections of Dykstra's method."""

    @classmethod
    def start(cls, problem: Problem) -> Self:
        scaled = ScaledEntries(problem)
        return cls(scaled, scaled.target, 1.0)

    @cached_property
    def _wanted(self) -> Array:
        return self.scaled.target + self._parts[1]


class ProjectedPoint(EntryPoint):
    """With no corrections, a step just projects onto the cone and then onto the bounds."""

    @cached_property
    def _wanted(self) -> Array:
        return self._parts[0]

    @cached_property
    def objective(self) -> float:
        """The squared distance between the two projections."""
        return inner(self.violation, self.violation)

    def projected(self) -> Self:
        return self.at(self.scaled.within_bounds(self._wanted))


Point = DiagonalPoint | EntryPoint
