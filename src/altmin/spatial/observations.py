"""Measurements as times × sites, from a wide table, a long table or an array."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from altmin.core.arrays import FloatArray, IntArray
from altmin.core.errors import DataWarning, InputError, listing, warn
from altmin.io.labels import columns_named, find_labels, require_distinct
from altmin.io.tables import as_frame, is_wording, numeric_array, numeric_columns
from altmin.io.times import check_rows, time_columns
from altmin.spatial import long_table
from altmin.spatial.labelled import record_of
from altmin.spatial.network import Network
from altmin.spatial.site_table import ROW_NUMBER_NAMES, SiteTable


@dataclass(frozen=True, eq=False)
class Observations:
    """`values` has a row per time and a column per site of the `network`, with NaN for gaps.

    The network goes by the columns' labels, and `site_ids` by those that the sites had.
    `times` is None for an array. `roles` says how the columns of a long table were read.
    """

    values: FloatArray
    network: Network
    site_ids: "pd.Index[Any]"
    times: "pd.Index[Any] | None" = None
    roles: str = ""

    @classmethod
    def parse(cls, observations: object, sites: object, *, skip_unknown: bool = False) -> Self:
        """Give each column of `observations` its site: by label if both have labels.

        A column with no coordinates is an error, or with `skip_unknown` left out with a warning.
        """
        observations = record_of(observations)
        table, frame = SiteTable.parse(sites), as_frame(observations)
        if frame is None:
            values = np.atleast_2d(numeric_array(observations, "`observations`"))
            if values.ndim != 2:
                raise InputError(f"`observations` has shape {values.shape}, not times × sites.")
            network = _by_position(table.network(), values.shape[1])
            return cls(values, network, network.names)

        wide, roles = _as_wide(frame, table)
        check_rows(wide)
        if roles:
            # The order of a long table's rows means nothing, so go by that of the sites.
            ids = table.network(wide.columns.tolist()).names
            wide = wide.iloc[:, np.argsort(find_labels(wide.columns, ids), kind="stable")]
        if skip_unknown and table.choices:
            known = find_labels(wide.columns, table.network(wide.columns.tolist()).names) >= 0
            if known.any() and not known.all():
                unknown = listing(wide.columns[~known])
                warn(f"Not used, for lack of coordinates: {unknown}.", DataWarning)
                wide = wide.loc[:, known]
        values, labels = numeric_columns(wide, "the observations", wide.index), wide.columns
        network = table.select(labels.tolist()) if table.choices or roles else table.unnamed
        named = replace(
            _by_position(network, len(labels)), names=labels.rename("site"), labelled=True
        )
        return cls(values, named, network.names, wide.index, roles)

    @property
    def time_labels(self) -> "pd.Index[Any]":
        return pd.RangeIndex(len(self.values), name="time") if self.times is None else self.times

    def in_time_order(self) -> Self:
        """Sorted, if the rows are dates."""
        if not isinstance(self.times, pd.DatetimeIndex) or self.times.is_monotonic_increasing:
            return self
        order = self.times.argsort()
        return replace(self, values=self.values[order], times=self.times[order])

    def take(self, positions: IntArray) -> Self:
        network, site_ids = self.network.take(positions), self.site_ids[positions]
        return replace(self, values=self.values[:, positions], network=network, site_ids=site_ids)

    def values_at(self, network: Network) -> FloatArray:
        """A column for each site of `network`, by its id among the sites. Absent ones are gaps."""
        positions = find_labels(network.names, self.site_ids)
        return np.where(positions < 0, np.nan, self.values[:, positions])

    def tabulate(self, results: Sequence[FloatArray], sites: Network) -> Any:
        """One result, or a pair, each as a table of times × `sites` if either had labels."""
        if self.times is not None or (sites.labelled and sites is not self.network):
            tables = [
                pd.DataFrame(each, self.time_labels, sites.names, copy=False) for each in results
            ]
            return tables[0] if len(tables) == 1 else tuple(tables)
        return results[0] if len(results) == 1 else tuple(results)


def _as_wide(frame: pd.DataFrame, sites: SiteTable) -> tuple[pd.DataFrame, str]:
    while frame.columns.nlevels > 1:
        if len(quantities := frame.columns.unique(0)) > 1:
            raise InputError(f"The observations have columns for {listing(quantities)}. Pick one.")
        frame = frame.droplevel(0, axis=1)
    require_distinct(frame.columns, "column")
    if sites.share_known(frame.columns.tolist()) <= 0.5:
        long = _unindexed(frame)
        if (site := long_table.site_column(long, sites)) is not None:
            if sites.share_known([site]):
                raise InputError("The observations need a header row, such as `time,site,value`.")
            return long_table.widen(long, site, sites.unnamed.axes)
    known = find_labels(frame.columns, sites.network(frame.columns.tolist()).names) >= 0
    return _only_measurements(frame, frame.columns[~(known & bool(sites.choices))]), ""


def _unindexed(frame: pd.DataFrame) -> pd.DataFrame:
    """Move an index that holds data, and not just row numbers, into the columns."""
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
        frame = frame.rename_axis("time")
    names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(names) if names else frame


def _only_measurements(frame: pd.DataFrame, unknown: "pd.Index[Any]") -> pd.DataFrame:
    """Of the `unknown` columns, move those that say when into the index, and drop remarks."""
    if not len(unknown):
        return frame
    others = frame[unknown]
    when = time_columns(others) + columns_named(others, ROW_NUMBER_NAMES)
    texts = [
        name for name, dtype in others.dtypes.items() if dtype.kind == "O" and name not in when
    ]
    remarks = [name for name in texts if is_wording(others[name])]
    if frame.columns[0] in remarks:
        when.insert(0, remarks.pop(0))
    if remarks:
        warn(f"Columns of text left out of the observations: {listing(remarks)}.", DataWarning)
        frame = frame.drop(columns=remarks)
    if len(when) == frame.shape[1]:
        raise InputError(f"The observations have no column of numbers, only {listing(when)}.")
    return frame.set_index(when) if when else frame


def _by_position(network: Network, n_columns: int) -> Network:
    if n_columns != len(network):
        raise InputError(
            f"The observations have {n_columns} columns, but there are {len(network)} sites. "
            "Without labels on both, they match by position: one for every site, used or not."
        )
    return network
