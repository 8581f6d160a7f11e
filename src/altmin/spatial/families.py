"""Curves as the solver sees them: parameters, their bounds, and the matrix's derivatives."""

import math
from typing import Protocol

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.covariance.operator import BasisOperator, StoredBasis
from altmin.spatial.anisotropy import Metric
from altmin.spatial.curves import CORRELATIONS, Curve, Parametric
from altmin.spatial.flexible import NUGGET_FLOOR, neighbour_distance

# The metric's parameters at a ratio of 30, and sills and lengths relative to the data's own.
_METRIC_WALL, _SILL_WALL, _LONGEST = 15.0, math.log(1e4), 100.0
_STEP = 1e-4


class Family(Protocol):
    """Covariance matrices at a network, by their parameters."""

    damping: float

    def at(self, parameters: FloatArray) -> tuple[FloatArray, BasisOperator]:
        """The matrix, and its derivatives by the parameters."""

    def starts(self, variance: float) -> list[FloatArray]: ...

    def lower_bounds(self, variance: float) -> FloatArray: ...

    def walls(self) -> FloatArray:
        """For each parameter, the size beyond which a penalty holds it back, or infinity."""

    def nugget(self, parameters: FloatArray) -> float: ...

    def curve(self, parameters: FloatArray) -> Curve: ...


class Stretchable(Family, Protocol):
    def moved(self, sq_distances: FloatArray) -> "Stretchable":
        """The same curves, at other distances."""

    def slope(self, parameters: FloatArray) -> FloatArray:
        """The curve's derivative by squared distance, at every pair."""


class ParametricFamily:
    """A named shape: the logarithms of sill, length and any smoothness, then the nugget."""

    damping = 1e-12

    def __init__(
        self,
        name: str,
        variance: float,
        sq_distances: FloatArray,
        extent: tuple[float, float] | None = None,
    ) -> None:
        self._name, self._variance, self._size = name, variance, len(sq_distances)
        self._pairs = np.triu_indices(self._size, 1)
        self._distances = np.sqrt(sq_distances[self._pairs])
        self._extent = extent or (neighbour_distance(sq_distances), float(self._distances.max()))
        # Each logarithm is measured from the middle of its range, so that its walls are symmetric.
        self._length = math.sqrt(self._extent[0] / 4 * self._extent[1] * _LONGEST)
        self._is_matern = name == "matern"

    def moved(self, sq_distances: FloatArray) -> "ParametricFamily":
        return ParametricFamily(self._name, self._variance, sq_distances, self._extent)

    def curve(self, parameters: FloatArray) -> Parametric:
        sill = self._variance * math.exp(parameters[0])
        length = self._length * math.exp(parameters[1])
        return CORRELATIONS[self._name](
            sill, length, 2 * math.exp(parameters[2]) if self._is_matern else math.nan
        )

    def nugget(self, parameters: FloatArray) -> float:
        return float(parameters[-1])

    def _square(self, pairs: FloatArray, diagonal: float) -> FloatArray:
        matrix = np.eye(self._size) * diagonal
        matrix[self._pairs] = matrix.T[self._pairs] = pairs
        return matrix

    def _derivative(self, parameters: FloatArray, k: int) -> FloatArray:
        shift = _STEP * np.eye(len(parameters))[k]
        ahead, behind = (self.curve(parameters + sign * shift)(self._distances) for sign in (1, -1))
        return np.asarray((ahead - behind) / (2 * _STEP))

    def at(self, parameters: FloatArray) -> tuple[FloatArray, BasisOperator]:
        if (np.abs(parameters) > self.walls() + 1).any():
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
        lengths = np.log(np.geomspace(self._extent[0], 2 * self._extent[1], 6) / self._length)
        return [
            np.array([-0.1, length, *[-0.7] * self._is_matern, 0.1 * variance])
            for length in lengths
        ]

    def lower_bounds(self, variance: float) -> FloatArray:
        return np.append(-self.walls()[:-1], NUGGET_FLOOR * variance)

    def walls(self) -> FloatArray:
        length = math.log(_LONGEST * self._extent[1] / self._length)
        return np.array([_SILL_WALL, length, *[math.log(15)] * self._is_matern, np.inf])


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
        if math.hypot(a, b) > 2 * _METRIC_WALL:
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
        return np.append(self._family.walls(), [_METRIC_WALL] * 2)

    def nugget(self, parameters: FloatArray) -> float:
        return self._family.nugget(parameters[:-2])

    def curve(self, parameters: FloatArray) -> Curve:
        return self._family.curve(parameters[:-2])
