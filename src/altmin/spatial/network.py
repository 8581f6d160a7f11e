"""Sites, and the distances between them on a plane or on the globe."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist, pdist

from altmin.core.arrays import FloatArray, IntArray
from altmin.core.errors import InputError, listing

EARTH_RADIUS_KM = 6371.0


@dataclass(frozen=True, eq=False)
class Network:
    """Sites with (n, d) `coordinates`: degrees of longitude and latitude if `geographic`.

    Sites that came as a plain array are not `labelled`, and their `names` are their positions.
    """

    coordinates: FloatArray
    geographic: bool
    names: "pd.Index[Any]"
    labelled: bool = True

    def check(self) -> None:
        """Refuse coordinates that are missing or impossible."""
        faults = {"a coordinate is missing": np.isnan(self.coordinates).any(axis=1)}
        if self.geographic:
            longitude, latitude = np.abs(self.coordinates.T)
            hint = "Are longitude and latitude swapped, or not in degrees (then name them x and y)?"
            faults[f"the latitude is beyond 90°. {hint}"] = latitude > 90
            faults[f"the longitude is beyond 360°. {hint}"] = longitude > 360
        for fault, where in faults.items():
            if where.any():
                stop = "" if fault.endswith("?") else "."
                raise InputError(
                    f"At site {listing(self.names[np.flatnonzero(where)])}, {fault}{stop}"
                )

    def __len__(self) -> int:
        return len(self.coordinates)

    def take(self, positions: IntArray) -> Self:
        return replace(self, coordinates=self.coordinates[positions], names=self.names[positions])

    def label(self, rows: FloatArray, columns: Any) -> pd.DataFrame | FloatArray:
        """A row per site: a table if the sites came with labels, else the array itself."""
        if not self.labelled:
            return rows
        return pd.DataFrame(rows, index=self.names, columns=columns, copy=False)

    @property
    def axes(self) -> list[str]:
        return ["lon", "lat"] if self.geographic else list("xyz"[: self.coordinates.shape[1]])

    @cached_property
    def points(self) -> FloatArray:
        """Cartesian positions. On the globe they are in kilometres, and distances are chords."""
        if not self.geographic:
            return self.coordinates
        longitude, latitude = np.radians(self.coordinates.T)
        ring = np.cos(latitude)
        unit = np.column_stack(
            [ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)]
        )
        return np.asarray(EARTH_RADIUS_KM * unit)

    def sq_chords(self, other: Self | None = None) -> FloatArray:
        """Squared straight-line distances from these sites to the `other` ones, or themselves."""
        points = self.points if other is None else other.points
        return np.asarray(cdist(self.points, points, "sqeuclidean"), dtype=float)

    def joined(self, other: Self) -> Self:
        coordinates = np.vstack([self.coordinates, other.coordinates])
        return replace(self, coordinates=coordinates, names=self.names.append(other.names))

    def require_like(self, fitted: Self) -> Self:
        """These sites, checked, and with the same kind of coordinates as the `fitted` ones."""
        if self.axes != fitted.axes:
            raise InputError(
                f"The model was fitted on the coordinates {listing(fitted.axes)}, but these "
                f"sites have {listing(self.axes)}. Give a table with the same columns."
            )
        self.check()
        return self

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The least and the greatest distance between two sites."""
        chords = pdist(self.points)
        least, greatest = self.to_distances(np.array([chords.min(), chords.max()]))
        return float(least), float(greatest)

    @property
    def diameter(self) -> float:
        return self.extremes[1]

    def to_chords(self, distances: FloatArray) -> FloatArray:
        """Straight-line distances, from the great-circle ones that users give on the globe."""
        if not self.geographic:
            return distances
        half_angles = np.minimum(distances / (2 * EARTH_RADIUS_KM), np.pi / 2)
        return np.asarray(2 * EARTH_RADIUS_KM * np.sin(half_angles))

    def to_distances(self, chords: FloatArray) -> FloatArray:
        """The inverse of `to_chords`."""
        if not self.geographic:
            return chords
        return 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(chords / (2 * EARTH_RADIUS_KM), 1.0))
