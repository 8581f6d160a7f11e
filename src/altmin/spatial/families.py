"""Curves as the solver sees them: parameters, their bounds, and the matrix's derivatives."""

import math
from typing import Protocol

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.covariance.operator import BasisOperator, StoredBasis
from altmin.spatial.anisotropy import Metric
from altmin.spatial.curves import CORRELATIONS, Curve, Parametric
from altmin.spatial.flexible import NUGGET_FLOOR, neighbour_distance

#: The metric's parameters stay within this, a ratio of 60, which they meet as a steep wall.
_METRIC_LIMIT = 30.0
_STEP = 1e-4


class Family(Protocol):
    """Covariance matrices at a network, by their parameters."""

    damping: float

    def at(self, parameters: FloatArray) -> tuple[FloatArray, BasisOperator]:
        """The matrix, and its derivatives by the parameters."""

    def starts(self, variance: float) -> list[FloatArray]: ...

    def lower_bounds(self, variance: float) -> FloatArray: ...

    def walls(self) -> FloatArray:
        """For each parameter, the size near which a steep penalty holds it back, or infinity."""

    def nugget(self, parameters: FloatArray) -> float: ...

    def curve(self, parameters: FloatArray) -> Curve: ...


class Stretchable(Family, Protocol):
    def moved(self, sq_distances: FloatArray) -> "Stretchable":
        """The same curves, at other distances."""

    def slope(self, parameters: FloatArray) -> FloatArray:
        """The curve's derivative by squared distance, at every pair."""


class ParametricFamily:
    """A named shape: log sill, log(range / diameter), for Matérn 1 / smoothness, and the nugget."""

    damping = 1e-12

    def __init__(
        self, name: str, sq_distances: FloatArray, extent: tuple[float, float] | None = None
    ) -> None:
        self._name, self._size = name, len(sq_distances)
        self._pairs = np.triu_indices(self._size, 1)
        self._distances = np.sqrt(sq_distances[self._pairs])
        self._extent = extent or (neighbour_distance(sq_distances), float(self._distances.max()))
        self._is_matern = name == "matern"

    def moved(self, sq_distances: FloatArray) -> "ParametricFamily":
        return ParametricFamily(self._name, sq_distances, self._extent)

    def curve(self, parameters: FloatArray) -> Parametric:
        smoothness = 1 / parameters[2] if self._is_matern else math.nan
        length = self._extent[1] * math.exp(parameters[1])
        return CORRELATIONS[self._name](math.exp(parameters[0]), length, smoothness)

    def nugget(self, parameters: FloatArray) -> float:
        return float(parameters[-1])

    def _square(self, pairs: FloatArray, diagonal: float) -> FloatArray:
        matrix = np.eye(self._size) * diagonal
        matrix[self._pairs] = matrix.T[self._pairs] = pairs
        return matrix

    def _derivative(self, parameters: FloatArray, k: int) -> FloatArray:
        step = _STEP * (parameters[k] if k == 2 else 1.0)
        shift = step * np.eye(len(parameters))[k]
        ahead, behind = (self.curve(parameters + sign * shift)(self._distances) for sign in (1, -1))
        return np.asarray((ahead - behind) / (2 * step))

    def at(self, parameters: FloatArray) -> tuple[FloatArray, BasisOperator]:
        if parameters[0] > 400 or parameters[1] > 30:
            raise np.linalg.LinAlgError("The step is too long to evaluate.")
        curve = self.curve(parameters)
        signal, identity = self._square(curve(self._distances), curve.sill), np.eye(self._size)
        bends = [
            self._square(self._derivative(parameters, k), 0.0)
            for k in range(1, len(parameters) - 1)
        ]
        return signal + parameters[-1] * identity, StoredBasis(np.array([signal, *bends, identity]))

    def slope(self, parameters: FloatArray) -> FloatArray:
        # A longer range is the same as a shorter distance.
        squares = np.where(self._distances > 0, self._distances**2, np.inf)
        return self._square(-self._derivative(parameters, 1) / (2 * squares), 0.0)

    def starts(self, variance: float) -> list[FloatArray]:
        reaches = np.linspace(math.log(self._extent[0] / self._extent[1]), math.log(2), 6)
        return [
            np.array([math.log(0.9 * variance), reach, *[1.0] * self._is_matern, 0.1 * variance])
            for reach in reaches
        ]

    def lower_bounds(self, variance: float) -> FloatArray:
        floor, shortest = NUGGET_FLOOR * variance, math.log(self._extent[0] / self._extent[1] / 4)
        return np.array([math.log(floor), shortest, *[1 / 30] * self._is_matern, floor])

    def walls(self) -> FloatArray:
        return np.array([np.inf, np.inf, *[30.0] * self._is_matern, np.inf])


class _Joined:
    """The terms of one operator, then those of another."""

    def __init__(self, first: BasisOperator, second: BasisOperator) -> None:
        self._both = first, second

    def traces(self, matrix: FloatArray) -> FloatArray:
        return np.concatenate([part.traces(matrix) for part in self._both])

    def apply(self, rows: FloatArray) -> FloatArray:
        return np.concatenate([part.apply(rows) for part in self._both], axis=1)


class Stretched:
    """A family of curves, with the two parameters of a `Metric` after its own."""

    def __init__(self, family: Stretchable, metric: Metric) -> None:
        self._family, self._metric, self.damping = family, metric, family.damping

    def at(self, parameters: FloatArray) -> tuple[FloatArray, BasisOperator]:
        own, (a, b) = parameters[:-2], parameters[-2:]
        if math.hypot(a, b) > _METRIC_LIMIT:
            raise np.linalg.LinAlgError("The anisotropy is beyond its limit.")
        moved = self._family.moved(self._metric.sq_distances(a, b))
        matrix, derivatives = moved.at(own)
        return matrix, _Joined(
            derivatives, StoredBasis(moved.slope(own) * self._metric.slopes(a, b))
        )

    def starts(self, variance: float) -> list[FloatArray]:
        return [np.append(start, [0.0, 0.0]) for start in self._family.starts(variance)]

    def lower_bounds(self, variance: float) -> FloatArray:
        return np.append(self._family.lower_bounds(variance), [-np.inf, -np.inf])

    def walls(self) -> FloatArray:
        return np.append(self._family.walls(), [_METRIC_LIMIT / 2] * 2)

    def nugget(self, parameters: FloatArray) -> float:
        return self._family.nugget(parameters[:-2])

    def curve(self, parameters: FloatArray) -> Curve:
        return self._family.curve(parameters[:-2])
