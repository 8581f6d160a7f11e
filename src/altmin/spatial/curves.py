"""Covariance as a function of straight-line distance."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import gammaln, kve

from altmin.core.arrays import FloatArray
from altmin.core.summary import figure
from altmin.covariance.bases import spline

_KNOT_SPACING = 2.0**-9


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

    def describe(self, unit: str) -> str:
        """Its weights and scales mean nothing one by one."""
        return ""


@dataclass(frozen=True, eq=False)
class Polynomial:
    """C(d) = Σ coefficients[k] · (d / reach)ᵏ, known to be valid at the fitted sites only."""

    name: ClassVar[str] = "polynomial"
    valid_anywhere: ClassVar[bool] = False

    coefficients: FloatArray
    reach: float

    def __call__(self, distances: FloatArray) -> FloatArray:
        return np.asarray(np.polyval(self.coefficients[::-1], distances / self.reach))

    def describe(self, unit: str) -> str:
        return f"{len(self.coefficients)} terms"


class Spline(Polynomial):
    """Quadratic B-splines with even knots up to `reach`, valid at the fitted sites only."""

    name: ClassVar[str] = "spline"

    def __call__(self, distances: FloatArray) -> FloatArray:
        return spline(self.coefficients, distances / self.reach)


@dataclass(frozen=True, eq=False)
class Parametric(ABC):
    """C(d) = sill · ρ(h), with h = d / length. Lengths follow GSTools with `rescale=1`."""

    name: ClassVar[str]
    valid_anywhere: ClassVar[bool] = True

    sill: float
    length: float
    smoothness: float

    @abstractmethod
    def correlation(self, h: FloatArray) -> FloatArray: ...

    def __call__(self, distances: FloatArray) -> FloatArray:
        return np.asarray(self.sill * self.correlation(distances / self.length))

    def describe(self, unit: str) -> str:
        text = f"sill {figure(self.sill)}, length {figure(self.length)}{unit}"
        return text + f", smoothness {self.smoothness:.3g}" * (self.name == "matern")


class Exponential(Parametric):
    name = "exponential"

    def correlation(self, h: FloatArray) -> FloatArray:
        return np.exp(-h)


class Gaussian(Parametric):
    name = "gaussian"

    def correlation(self, h: FloatArray) -> FloatArray:
        return np.exp(-np.square(h))


class Spherical(Parametric):
    name = "spherical"

    def correlation(self, h: FloatArray) -> FloatArray:
        inside = np.minimum(h, 1.0)
        return np.asarray(1 - inside * (1.5 - 0.5 * inside**2))


class Matern(Parametric):
    """ρ = 2¹⁻ᵛ / Γ(ν) · xᵛKᵥ(x), with x = √ν · h."""

    name = "matern"

    def correlation(self, h: FloatArray) -> FloatArray:
        nu = self.smoothness
        # Below the clip, Kᵥ could overflow, and ρ is 1 to rounding unless ν is small.
        x = np.clip(np.sqrt(nu) * h, 10 ** (-150 / max(nu, 1)), 1e6)
        logs = np.log(np.where(h == 0, 1.0, x))
        value = np.exp((1 - nu) * np.log(2) - gammaln(nu) + _log_bessel(nu, logs) - x)
        return np.asarray(np.where(h == 0, 1.0, np.minimum(value, 1.0)))


def _log_bessel(nu: float, logs: FloatArray) -> FloatArray:
    """log(xᵛeˣKᵥ(x)), from log x.

    Kᵥ is slow, so for many x this is a cubic between knots, whose error is below 1e-12.
    """

    def exact(t: FloatArray) -> FloatArray:
        return np.asarray(nu * t + np.log(kve(nu, np.exp(t))))

    places = logs / _KNOT_SPACING
    # A knot costs three evaluations. A NaN fails the test too, and so never becomes an index.
    if not (places.size and 3 * np.ptp(places) + 10 < places.size):
        return exact(logs)
    knots = np.arange(np.floor(places.min()), np.floor(places.max()) + 2) * _KNOT_SPACING
    values, x = exact(knots), np.exp(knots)
    slopes = _KNOT_SPACING * x * (1 - kve(nu - 1, x) / kve(nu, x))
    # Hermite's cubic in each interval, by Horner's rule.
    rise, before, after = np.diff(values), slopes[:-1], slopes[1:]
    whole = np.floor(places)
    k, part = (whole - whole.min()).astype(np.intp), places - whole
    total = (before + after - 2 * rise)[k]
    for coefficients in (3 * rise - 2 * before - after, before, values):
        total *= part
        total += coefficients[k]
    return np.asarray(total)


Curve = GaussianMixture | Polynomial | Parametric
CORRELATIONS: dict[str, type[Parametric]] = {
    "exponential": Exponential,
    "gaussian": Gaussian,
    "spherical": Spherical,
    "matern": Matern,
}
CURVES: dict[str, type[Curve]] = {
    "flexible": GaussianMixture,
    **CORRELATIONS,
    "spline": Spline,
    "polynomial": Polynomial,
}
