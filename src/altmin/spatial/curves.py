"""Covariance as a function of straight-line distance."""

from dataclasses import dataclass

import numpy as np

from altmin.core.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class GaussianMixture:
    """C(d) = constant + Σ weight · exp(−(d / scale)²).

    With no negative weight it is a valid covariance in any dimension (Schoenberg, 1938).
    """

    constant: float
    scales: FloatArray
    weights: FloatArray

    def __call__(self, distances: FloatArray) -> FloatArray:
        total = np.full(distances.shape, self.constant)
        for scale, weight in zip(self.scales, self.weights, strict=True):
            total += weight * np.exp(-np.square(distances / scale))
        return total
