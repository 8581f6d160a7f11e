"""Sites, and the distances between them on a plane or on the globe."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist, pdist

from altmin.core.arrays import FloatArray, IntArray
from altmin.core.errors import DataWarning, InputError, listing, warn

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
    covariate_names: tuple[str, ...] = ()
    covariate_values: FloatArray = field(default_factory=lambda: np.empty((0, 0)))
    #: An origin and a unit for each covariate, which keep the design well conditioned.
    covariate_units: FloatArray = field(default_factory=lambda: np.empty((2, 0)))

    def check(self) -> None:
        """Refuse coordinates that are missing or impossible."""
        faults = {"a coordinate is missing": np.isnan(self.coordinates).any(axis=1)}
        if self.covariate_names:
            faults["a covariate is missing"] = np.isnan(self.covariate_values).any(axis=1)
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

    def warn_if_swapped(self, fitted: "Network") -> None:
        """Far from the `fitted` sites a prediction is the mean, which can pass for a result."""
        least, most = fitted.coordinates.min(axis=0), fitted.coordinates.max(axis=0)

        def are_near(places: FloatArray) -> Any:
            return (np.abs(places - (least + most) / 2) <= most - least).all(axis=1)

        if (
            self.geographic
            and len(self)
            and not are_near(self.coordinates).any()
            and are_near(self.coordinates[:, ::-1]).all()
        ):
            warn(
                "The new sites are far from the network. Are longitude and latitude swapped?",
                DataWarning,
            )

    def __len__(self) -> int:
        return len(self.coordinates)

    def take(self, positions: IntArray) -> Self:
        covariates = (
            self.covariate_values[positions] if self.covariate_names else self.covariate_values
        )
        coordinates, names = self.coordinates[positions], self.names[positions]
        return replace(self, coordinates=coordinates, names=names, covariate_values=covariates)

    @property
    def design(self) -> FloatArray:
        """A column of ones, then the covariates."""
        ones = np.ones((len(self), 1))
        if not self.covariate_names:
            return ones
        origin, unit = self.covariate_units
        offsets = self.covariate_values - origin
        is_longitude = [self.geographic and name == "lon" for name in self.covariate_names]
        return np.hstack(
            [ones, np.where(is_longitude, (offsets + 180) % 360 - 180, offsets) / unit]
        )

    def unwrapped(self) -> FloatArray:
        """The coordinates, with longitudes that run on across the date line if the network does."""
        coordinates = self.coordinates.copy()
        if self.geographic:
            east = np.sort(coordinates[:, 0] % 360)
            west_edge = east[np.diff(east, prepend=east[-1] - 360).argmax()]
            along = (coordinates[:, 0] % 360 - west_edge) % 360
            if np.ptp(along) < np.ptp(coordinates[:, 0]) - 1e-6:
                coordinates[:, 0] = along + west_edge - 360 * (west_edge > 180)
        return coordinates

    def table(self) -> pd.DataFrame | FloatArray:
        """The sites in a form that `SiteTable.parse` takes back."""
        extra = [k for k, name in enumerate(self.covariate_names) if name not in self.axes]
        columns = (
            np.hstack([self.coordinates, self.covariate_values[:, extra]])
            if extra
            else self.coordinates.copy()
        )
        return self.label(columns, [*self.axes, *(self.covariate_names[k] for k in extra)])

    def series(self, values: FloatArray, name: str) -> "pd.Series[float] | FloatArray":
        return (
            pd.Series(values, index=self.names, name=name, copy=True)
            if self.labelled
            else values.copy()
        )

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

    def sq_chords(self, other: Self | None = None, mapping: FloatArray | None = None) -> FloatArray:
        """Squared straight-line distances to the `other` sites, or to these, after a `mapping`."""
        ends = [self.points, self.points if other is None else other.points]
        if mapping is not None:
            ends = [(points - ends[1][0]) @ mapping for points in ends]
        return np.asarray(cdist(ends[0], ends[1], "sqeuclidean"), dtype=float)

    def joined(self, other: Self) -> Self:
        coordinates = np.vstack([self.coordinates, other.coordinates])
        covariates = np.vstack([self.covariate_values, other.covariate_values])
        names = self.names.append(other.names)
        return replace(self, coordinates=coordinates, names=names, covariate_values=covariates)

    def require_like(self, fitted: Self) -> Self:
        """These sites, checked, and with the same kind of coordinates as the `fitted` ones."""
        if self.axes != fitted.axes:
            raise InputError(
                f"The model was fitted on the coordinates {listing(fitted.axes)}, but these "
                f"sites have {listing(self.axes)}. Give a table with the same columns. "
                "An array is planar, with a row per site."
            )
        self.check()
        return replace(self, covariate_units=fitted.covariate_units)

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The least and the greatest distance between two sites."""
        chords = pdist(self.points)
        least, greatest = self.to_distances(np.array([chords.min(), chords.max()]))
        return float(least), float(greatest)

    @property
    def diameter(self) -> float:
        return self.extremes[1]

    @property
    def longest_chord(self) -> float:
        return float(self.to_chords(np.array(self.diameter)))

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
