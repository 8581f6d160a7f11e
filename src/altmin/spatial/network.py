"""Sites, and the distances between them on a plane or on the globe."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist, pdist

from altmin.core.arrays import FloatArray, IntArray
from altmin.core.errors import InputError, listing
from altmin.io.labels import columns_named, label_texts, require_distinct
from altmin.io.tables import as_frame, numeric_array, numeric_columns

EARTH_RADIUS_KM = 6371.0

SITE_NAMES = (
    *("site", "siteid", "sitecode", "station", "stationid", "stationcode", "id", "code"),
    *("sensor", "sensorid", "location", "sitename", "stationname", "name"),
)
AXIS_NAMES = {
    "lon": ("lon", "longitude", "long", "lng"),
    "lat": ("lat", "latitude"),
    "x": ("x", "easting"),
    "y": ("y", "northing"),
    "z": ("z",),
}


@dataclass(frozen=True, eq=False)
class Network:
    """Sites with (n, d) `coordinates`: degrees of longitude and latitude if `geographic`.

    Sites that came as a plain array are not `labelled`, and their `names` are their positions.
    """

    coordinates: FloatArray
    geographic: bool
    names: "pd.Index[Any]"
    labelled: bool = True

    @classmethod
    def parse(cls, sites: object) -> Self:
        """Read a table of sites, or an array of planar coordinates. `check` comes after."""
        frame = as_frame(sites)
        if frame is None:
            coordinates = numeric_array(sites, "`sites`")
            if coordinates.ndim == 1:
                coordinates = coordinates[:, None]
            if coordinates.ndim != 2 or not 1 <= coordinates.shape[1] <= 3:
                raise InputError(
                    f"`sites` has shape {coordinates.shape}, but must have a row per site "
                    "and one to three coordinates."
                )
            return cls(coordinates, False, pd.RangeIndex(len(coordinates), name="site"), False)
        axes = _axis_columns(frame)
        labels = _site_labels(frame, list(axes.values()))
        require_distinct(labels, "site")
        coordinates = numeric_columns(frame[list(axes.values())], "the sites", labels)
        return cls(coordinates, "lon" in axes, labels)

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

    def sq_chords(self) -> FloatArray:
        """Squared straight-line distances between all sites."""
        return np.asarray(cdist(self.points, self.points, "sqeuclidean"), dtype=float)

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


def _axis_columns(frame: pd.DataFrame) -> dict[str, Any]:
    found = {axis: columns_named(frame, names) for axis, names in AXIS_NAMES.items()}
    present = "".join(axis for axis in "xyz" if found[axis])
    if found["lon"] and found["lat"]:
        axes = ["lon", "lat"]
    elif present in ("x", "xy", "xyz"):
        axes = list(present)
    else:
        raise InputError(
            "The sites need the columns `lon` and `lat`, or `x` and optionally `y` and `z`, "
            f"but their columns are {listing(frame.columns)}."
        )
    for axis in axes:
        if len(found[axis]) > 1:
            raise InputError(f"The sites give `{axis}` twice, as {listing(found[axis])}.")
    return {axis: found[axis][0] for axis in axes}


def _site_labels(frame: pd.DataFrame, axes: list[Any]) -> "pd.Index[Any]":
    """A `site` column; else an index that was set; else a column that looks like the ids."""
    others = [name for name in frame.columns if name not in axes]
    candidates = columns_named(frame, ("site",))
    is_row_count = frame.index.name is None and pd.api.types.is_integer_dtype(frame.index)
    if is_row_count:
        candidates += columns_named(frame, SITE_NAMES)
        # A first column of ids under any name, unless it could be a measurement such as height.
        if others and others[0] == frame.columns[0] and frame[others[0]].dtype.kind != "f":
            candidates.append(others[0])
    labels = pd.Index(frame[candidates[0]]) if candidates else frame.index
    texts = label_texts(labels)
    if "" in texts:
        raise InputError(f"Row {texts.index('') + 1} of the sites has no site id.")
    return labels.rename("site")
