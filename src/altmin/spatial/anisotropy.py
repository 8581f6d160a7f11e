"""Geometric anisotropy: ranges that form an ellipse, whose area is that of the isotropic circle."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.spatial.network import Network


@dataclass(frozen=True)
class Anisotropy:
    """The `ratio` of the longest range to the shortest, and the `angle` of the longest.

    The angle is in degrees, anticlockwise from east.
    """

    ratio: float = 1.0
    angle: float = 0.0

    @classmethod
    def of_metric(cls, a: float, b: float) -> Self:
        """From the metric [[c + a, b], [b, c − a]], with c such that its determinant is 1."""
        return cls(
            math.exp(math.asinh(math.hypot(a, b))), math.degrees(math.atan2(-b, -a)) / 2 % 180
        )

    def stretch(self, angle: float) -> float:
        """What a distance in the direction `angle` is multiplied by."""
        turn = math.radians(angle - self.angle)
        return math.sqrt(math.cos(turn) ** 2 / self.ratio + math.sin(turn) ** 2 * self.ratio)

    def mapping(self, network: Network) -> FloatArray | None:
        """The matrix that takes rows of `network.points` to where the field is isotropic.

        Being linear, it keeps every curve valid, on the globe too.
        """
        if self.ratio == 1:
            return None
        cos, sin = math.cos(math.radians(self.angle)), math.sin(math.radians(self.angle))
        mapping = local_axes(network)
        mapping[:, :2] = (
            mapping[:, :2] @ [[cos, -sin], [sin, cos]] * self.ratio ** np.array([-0.5, 0.5])
        )
        return mapping


def local_axes(network: Network) -> FloatArray:
    """Columns that point east, north and up. On the globe, those at the network's centre."""
    if not network.geographic:
        return np.eye(network.points.shape[1])
    x, y, z = network.points.mean(axis=0)
    lon, lat = math.atan2(y, x), math.atan2(z, math.hypot(x, y))
    east = np.array([-math.sin(lon), math.cos(lon), 0.0])
    up = np.array([math.cos(lat) * math.cos(lon), math.cos(lat) * math.sin(lon), math.sin(lat)])
    return np.column_stack([east, np.cross(up, east), up])


def local_points(network: Network) -> FloatArray:
    """The sites along those axes, from the network's centre."""
    return np.asarray((network.points - network.points.mean(axis=0)) @ local_axes(network))


class Metric:
    """The squared distances between sites, as a function of the two parameters of `of_metric`."""

    def __init__(self, network: Network) -> None:
        east, north, *up = (np.subtract.outer(axis, axis) for axis in local_points(network).T)
        self._level, self._height = east**2 + north**2, np.square(up[0]) if up else 0.0
        self._parts = east**2 - north**2, 2 * east * north

    def sq_distances(self, a: float, b: float) -> FloatArray:
        level = math.hypot(1, a, b) * self._level + a * self._parts[0] + b * self._parts[1]
        return np.asarray(np.maximum(level, 0.0) + self._height)

    def slopes(self, a: float, b: float) -> FloatArray:
        """The derivatives of `sq_distances` by a and by b."""
        c = math.hypot(1, a, b)
        return np.array(
            [a / c * self._level + self._parts[0], b / c * self._level + self._parts[1]]
        )
