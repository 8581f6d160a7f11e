"""Covariance as a function of straight-line distance."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.covariance.bases import spline


@dataclass(frozen=True, eq=False)
class GaussianMixture:
    """C(d) = constant + Σ weight · exp(−(d / scale)²).

    With no negative weight it is a valid covariance in any dimension (Schoenberg, 1938).
    """

    name: ClassVar[str] = "flexible"
    valid_anywhere: ClassVar[bool] = True

    constant: float
    scales: FloatArray
    weights: FloatArray

    def __call__(self, distances: FloatArray) -> FloatArray:
        total, squares = np.full(distances.shape, self.constant), np.square(distances)
        for scale, weight in zip(self.scales, self.weights, strict=True):
            # The clip spares `exp` its slow path for results that underflow.
            total += weight * np.exp(np.maximum(squares * (-1 / scale**2), -700.0))
        return total


@dataclass(frozen=True, eq=False)
class Polynomial:
    """C(d) = Σ coefficients[k] · (d / reach)ᵏ, known to be valid at the fitted sites only."""

    name: ClassVar[str] = "polynomial"
    valid_anywhere: ClassVar[bool] = False

    coefficients: FloatArray
    reach: float

    def __call__(self, distances: FloatArray) -> FloatArray:
        return np.asarray(np.polyval(self.coefficients[::-1], distances / self.reach))


class Spline(Polynomial):
    """Quadratic B-splines with even knots up to `reach`, valid at the fitted sites only."""

    name: ClassVar[str] = "spline"

    def __call__(self, distances: FloatArray) -> FloatArray:
        return spline(self.coefficients, distances / self.reach)


Curve = GaussianMixture | Polynomial
CURVES: dict[str, type[Curve]] = {c.name: c for c in (GaussianMixture, Spline, Polynomial)}
