"""Measurements as times × sites, from a wide table, a long table or an array."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from altmin.core.arrays import FloatArray, IntArray
from altmin.core.errors import DataWarning, InputError, listing, warn
from altmin.core.resources import require_memory
from altmin.io.labels import columns_named, find_labels, label_texts, require_distinct
from altmin.io.tables import as_frame, is_wording, numeric_array, numeric_columns
from altmin.spatial.network import AXIS_NAMES, SITE_NAMES, Network

_TIME_NAMES = (
    *("time", "date", "datetime", "timestamp", "t", "datum", "period", "replicate"),
    *("year", "month", "week", "day", "hour", "minute"),
)
_ROW_NUMBER_NAMES = ("", "unnamed0", "index", "indexlevel0")
_WHAT = "the observations"


@dataclass(frozen=True, eq=False)
class Observations:
    """`values` has a row per time and a column per site of the `network`, with NaN for gaps."""

    values: FloatArray
    network: Network

    @classmethod
    def parse(cls, observations: object, network: Network) -> Self:
        """Give each column of `observations` its site: by label if both have labels."""
        values, labels = _times_by_sites(observations, network)
        if labels is not None and network.labelled:
            network = network.take(_positions(labels, network.names))
        elif values.shape[1] != len(network):
            raise InputError(
                f"The observations have {values.shape[1]} columns, but there are {len(network)} "
                "sites. Without labels on both, they match by position: a column per site."
            )
        if labels is not None:
            network = replace(network, names=labels, labelled=True)
        return cls(values, network)

    def values_at(self, network: Network) -> FloatArray:
        """A column for each site of `network`: all gaps for one that was not observed."""
        positions = find_labels(network.names, self.network.names)
        return np.where(positions < 0, np.nan, self.values[:, positions])

    def take(self, positions: IntArray) -> Self:
        return type(self)(self.values[:, positions], self.network.take(positions))


def _times_by_sites(
    observations: object, network: Network
) -> tuple[FloatArray, "pd.Index[Any] | None"]:
    """The values, and the labels of their columns if they have any."""
    frame = as_frame(observations)
    if frame is None:
        values = np.atleast_2d(numeric_array(observations, "`observations`"))
        if values.ndim != 2:
            raise InputError(f"`observations` has shape {values.shape}, not times × sites.")
        return values, None
    known = set(label_texts(network.names)) if network.labelled else set()
    wide = _only_measurements(_widened_if_long(frame, known), known)
    require_distinct(wide.columns, "column")
    return numeric_columns(wide, _WHAT, wide.index), wide.columns.rename("site")


def widen(table: object, *, value: str | None = None) -> pd.DataFrame:
    """Turn rows of (time, site, value) into a table of times × sites.

    `spatial.fit` does this itself. Call it to pick the `value` column when there are several.
    """
    frame = as_frame(table)
    if frame is None or not (sites := columns_named(frame := _unindexed(frame), SITE_NAMES)):
        raise InputError("A long table needs a `site` column, beside its times and values.")
    return _pivot(frame, sites[0], value)


def _unindexed(frame: pd.DataFrame) -> pd.DataFrame:
    """Move an index that holds data, and not just row numbers, into the columns."""
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
        frame = frame.rename_axis("time")
    names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(names) if names else frame


def _widened_if_long(frame: pd.DataFrame, known: set[str]) -> pd.DataFrame:
    if 2 * len(known.intersection(label_texts(frame.columns))) > frame.shape[1]:
        return frame
    long = _unindexed(frame)
    sites = columns_named(long, SITE_NAMES)
    if long.shape[1] <= 8 and not known.intersection(label_texts(frame.columns)):
        # A column under any name will do, and so will the better of two, if it holds the ids.
        others = [name for name in long.columns if name not in _time_columns(long)]
        matching = [name for name in sites + others if _holds_sites(long[name], known)]
        sites = matching + sites
    return _pivot(long, sites[0], None) if sites else frame


def _holds_sites(column: "pd.Series[Any]", known: set[str]) -> bool:
    found = set() if column.dtype.kind == "f" else set(label_texts(column.unique()))
    return 2 * len(found & known) > len(found)


def _time_columns(frame: pd.DataFrame) -> list[Any]:
    named = columns_named(frame, _TIME_NAMES)
    dated = [name for name, dtype in frame.dtypes.items() if dtype.kind == "M"]
    return [name for name in frame.columns if name in named + dated]


def _pivot(frame: pd.DataFrame, site: Any, value: str | None) -> pd.DataFrame:
    require_distinct(frame.columns, "column")
    times = [name for name in _time_columns(frame) if name != value]
    descriptive = (*SITE_NAMES, *_ROW_NUMBER_NAMES, *sum(AXIS_NAMES.values(), ()))
    rest = [name for name in frame.columns if name not in (site, *times)]
    rest = [name for name in rest if name not in columns_named(frame, descriptive)] or rest
    if not times and len(rest) == 2 and value != rest[0] and frame[site].duplicated().any():
        times = [rest.pop(0)]
    chosen = columns_named(frame, (value or "value",)) or ([] if value else rest)
    if len(chosen) != 1:
        raise InputError(
            f"The observations have the site column {str(site)!r}, so each row should be a time, "
            f"a site and a value. Their other columns are {listing(rest) or 'none'}. Name the one "
            "to fit with --value or `spatial.widen(table, value=...)`. If each row is a site and "
            "each column a time, transpose the table."
        )

    values = numeric_columns(frame[chosen], _WHAT)[:, 0]
    site_codes, sites = pd.factorize(frame[site])
    by_time = frame.groupby(times or np.zeros(len(frame)), sort=False, observed=True)
    time_codes = by_time.ngroup().fillna(-1).to_numpy(dtype=np.intp)
    rows = np.flatnonzero(~np.isnan(values))
    for codes, what in ((site_codes, "site"), (time_codes, "time")):
        if (unnamed := rows[codes[rows] < 0]).size:
            raise InputError(f"Row {unnamed[0] + 1} of the observations has a value but no {what}.")

    index = by_time.size().index
    require_memory(8 * len(index) * len(sites), f"A table of {len(index):,} × {len(sites):,} cells")
    wide = np.full((len(index), len(sites)), np.nan)
    cells = time_codes[rows], site_codes[rows]
    wide[cells] = values[rows]
    if (clashes := rows[wide[cells] != values[rows]]).size:
        row = clashes[0]
        raise InputError(
            f"Site {str(sites[site_codes[row]])!r} has two different values at "
            f"{label_texts(index)[time_codes[row]] if times else 'one time'}, "
            f"one in row {row + 1} of the observations. Keep one, or add a `time` column that "
            "tells them apart."
        )
    return pd.DataFrame(wide, index=index, columns=pd.Index(sites, name="site"), copy=False)


def _only_measurements(frame: pd.DataFrame, known: set[str]) -> pd.DataFrame:
    """Move the columns that say when into the index, and drop those of remarks."""
    unknown = frame.columns[[text not in known for text in label_texts(frame.columns)]]
    if len(unknown):
        require_distinct(unknown, "column")
        others = frame[unknown]
        when = _time_columns(others) + columns_named(others, _ROW_NUMBER_NAMES)
        remarks = [name for name in unknown if name not in when and is_wording(others[name])]
        if frame.columns[0] in remarks:
            when.insert(0, remarks.pop(0))
        if remarks:
            warn(f"Columns of text left out of the observations: {listing(remarks)}.", DataWarning)
            frame = frame.drop(columns=remarks)
        frame = frame.set_index(when) if when else frame
    _refuse_summary_rows(frame)
    return frame


def _refuse_summary_rows(frame: pd.DataFrame) -> None:
    """A row of totals or means, among dated rows, would pass for one more time."""
    times = frame.index.get_level_values(0)
    if times.dtype.kind == "O" and len(times) > 2:
        last = times[-8:]
        worded = [not any(map(str.isdigit, text)) for text in label_texts(last)]
        suspects = np.array(worded) & frame.iloc[-8:].notna().to_numpy().any(axis=1)
        if suspects.any() and any(map(str.isdigit, str(times[0]))):
            raise InputError(
                f"The observations end with the row {listing(last[suspects])}, which is not a "
                "time. Remove totals and notes from the table."
            )


def _positions(columns: "pd.Index[Any]", sites: "pd.Index[Any]") -> IntArray:
    positions = find_labels(columns, sites)
    if (positions < 0).any():
        raise InputError(
            f"There are no coordinates for {listing(columns[positions < 0])}. Every site in the "
            f"observations needs a row in the sites, whose ids are {listing(sites, 4)}. A column "
            "of times should be called `date` or `time`."
        )
    return positions
