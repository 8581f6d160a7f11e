"""A table of sites: which columns are its coordinates, and which could be its ids."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from altmin.core.errors import InputError, listing
from altmin.io.labels import columns_named, find_labels, label_texts, plain_name, require_distinct
from altmin.io.tables import as_frame, numeric_array, numeric_columns
from altmin.spatial.labelled import places_of
from altmin.spatial.network import Network

SITE_NAMES = (
    *("site", "siteid", "sitecode", "station", "stationid", "stationcode", "id", "code"),
    *("sensor", "sensorid", "location", "sitename", "stationname", "name"),
)
ROW_NUMBER_NAMES = ("", "unnamed0", "index", "indexlevel0", "fid", "objectid")
AXIS_NAMES = {
    "lon": ("lon", "longitude", "long", "lng", "londd", "londeg"),
    "lat": ("lat", "latitude", "latdd", "latdeg"),
    "x": ("x", "easting", "east", "xcoord", "xutm", "utmx"),
    "y": ("y", "northing", "north", "ycoord", "yutm", "utmy"),
    "z": ("z",),
}
# How likely a column is to hold the ids, the likeliest first.
_DECLARED, _POSSIBLE, _ROW_NUMBERS, _POSITIONS = range(4)


class _Ids(NamedTuple):
    rank: int
    labels: "pd.Index[Any]"


@dataclass(frozen=True, eq=False)
class SiteTable:
    """The `unnamed` sites, and the columns that could name them, the likeliest first."""

    unnamed: Network
    choices: Sequence[_Ids]

    @classmethod
    def parse(cls, sites: object, covariates: tuple[str, ...] = ()) -> Self:
        """Read a table of sites, or an array of planar coordinates."""
        if isinstance(sites, cls):
            return sites
        if isinstance(sites, Network):
            return cls(sites, [_Ids(_DECLARED, sites.names)] if sites.labelled else [])
        sites = places_of(sites)[0]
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
            geographic, choices = False, []
            if covariates:
                frame = pd.DataFrame(coordinates, columns=list("xyz"[: coordinates.shape[1]]))
        else:
            require_distinct(frame.columns, "column")
            frame = frame.reset_index() if frame.index.nlevels > 1 else frame
            aside = set(columns_named(frame, covariates)) - set(_coordinate_names(frame))
            axes = _axis_columns(frame.drop(columns=list(aside)))
            axis_of = {plain_name(str(column)): axis for axis, column in axes.items()}
            covariates = tuple(axis_of.get(plain_name(name), name) for name in covariates)
            frame = frame.rename(columns={column: axis for axis, column in axes.items()})
            geographic, choices = "lon" in axes, _id_choices(frame, list(axes))
            coordinates = numeric_columns(frame[list(axes)], "the sites", choices[0].labels)
        positions = pd.RangeIndex(len(coordinates), name="site")
        network = Network(coordinates, geographic, positions, labelled=False)
        if covariates and frame is not None:
            network = _with_covariates(network, frame, covariates)
        return cls(network, choices)

    def share_known(self, labels: Sequence[object]) -> float:
        """The greatest fraction of `labels` that one choice of ids holds."""
        return max((_share(labels, choice) for choice in self.choices), default=0.0)

    def network(self, wanted: Sequence[object] = ()) -> Network:
        """The sites, named by the ids that hold most of the `wanted` labels."""
        if not self.choices:
            return self.unnamed
        best, rivals = self.choices[0], []
        if len(self.choices) > 1 and len(wanted):
            scores = [(_share(wanted, choice), -choice.rank) for choice in self.choices]
            best, *rivals = (
                c for c, s in zip(self.choices, scores, strict=True) if s == max(scores)
            )
        for rival in rivals:
            if (find_labels(wanted, rival.labels) != find_labels(wanted, best.labels)).any():
                raise InputError(
                    f"The columns {listing([best.labels.name, rival.labels.name])} of the sites "
                    "could both be their ids. Name the right one `site`."
                )
        if "" in (texts := label_texts(best.labels)):
            raise InputError(f"Row {texts.index('') + 1} of the sites has no site id.")
        require_distinct(best.labels, "site")
        return replace(self.unnamed, names=best.labels.rename("site"), labelled=True)

    def select(self, wanted: Sequence[object]) -> Network:
        """The sites with the `wanted` ids, in that order."""
        network = self.network(wanted)
        positions = find_labels(wanted, network.names)
        if unknown := [label for label, at in zip(wanted, positions, strict=True) if at < 0]:
            ids = f"whose ids are {listing(network.names, 4)}"
            raise InputError(
                f"There are no coordinates for {listing(unknown)}. Each needs a row in the sites, "
                f"{ids if network.labelled else 'which as an array are numbered from 0'}. "
                "A column of times should be called `date` or `time`, and one of ids `site`."
            )
        return network.take(positions)


def _with_covariates(network: Network, frame: pd.DataFrame, covariates: tuple[str, ...]) -> Network:
    if absent := [name for name in covariates if not columns_named(frame, (name,))]:
        raise InputError(f"The sites have no column {listing(absent)} for the covariate.")
    columns = frame[[columns_named(frame, (name,))[0] for name in covariates]]
    values = numeric_columns(columns, "the sites")
    if network.geographic and "lon" in covariates:
        values = values.copy()
        values[:, covariates.index("lon")] = network.unwrapped()[:, 0]
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    units = np.array([(low + high) / 2, np.where(high > low, high - low, 1.0)])
    return replace(
        network, covariate_names=covariates, covariate_values=values, covariate_units=units
    )


def _share(labels: Sequence[object], choice: _Ids) -> float:
    return float(np.count_nonzero(find_labels(labels, choice.labels) >= 0)) / max(len(labels), 1)


def _id_choices(frame: pd.DataFrame, axes: list[Any]) -> list[_Ids]:
    if declared := columns_named(frame, ("site",)):
        return [_Ids(_DECLARED, pd.Index(frame[declared[0]]))]
    if frame.index.name is not None or not pd.api.types.is_integer_dtype(frame.index):
        return [_Ids(_DECLARED, frame.index)]
    named = columns_named(frame, SITE_NAMES)
    choices = [_Ids(_POSSIBLE, pd.Index(frame[name])) for name in named]
    for name in frame.columns.difference([*named, *axes], sort=False):
        labels = pd.Index(frame[name])
        if labels.is_unique and (labels.dtype.kind != "f" or not (labels % 1).any()):
            counts_rows = plain_name(str(name)) in ROW_NUMBER_NAMES and labels.dtype.kind == "i"
            choices.append(_Ids(_ROW_NUMBERS if counts_rows else _POSSIBLE, labels))
    return [*sorted(choices, key=lambda choice: choice.rank), _Ids(_POSITIONS, frame.index)]


def _coordinate_names(frame: pd.DataFrame) -> list[Any]:
    return columns_named(frame, [name for names in AXIS_NAMES.values() for name in names])


def _axis_columns(frame: pd.DataFrame) -> dict[str, Any]:
    found = {axis: columns_named(frame, names) for axis, names in AXIS_NAMES.items()}
    axes = ["lon", "lat"] if found["lon"] and found["lat"] else [a for a in "xyz" if found[a]]
    # A lone `x` beside other real numbers is more likely half of a pair than a line.
    real = [name for name, dtype in frame.dtypes.items() if dtype.kind == "f"]
    if "".join(axes) not in ("lonlat", "x", "xy", "xyz") or (
        axes == ["x"] and set(real) - set(found["x"])
    ):
        raise InputError(
            "The sites need the columns `lon` and `lat`, or `x` and `y` and optionally `z`, or "
            f"for a line `x` and no other numbers. Their columns are {listing(frame.columns)}."
        )
    for axis in axes:
        if len(found[axis]) > 1:
            raise InputError(f"The sites give `{axis}` twice, as {listing(found[axis])}.")
    return {axis: found[axis][0] for axis in axes}
