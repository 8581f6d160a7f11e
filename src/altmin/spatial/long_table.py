"""Rows of (time, site, value), turned into times × sites."""

from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from altmin.core.errors import InputError, listing
from altmin.core.resources import require_memory
from altmin.io.labels import columns_named, label_texts
from altmin.io.tables import is_wording, numeric_columns
from altmin.io.times import require_one_spelling, time_columns
from altmin.spatial.site_table import AXIS_NAMES, ROW_NUMBER_NAMES, SITE_NAMES, SiteTable

_MOST_COLUMNS = 40


def site_column(frame: pd.DataFrame, sites: SiteTable) -> Any | None:
    """The column that names a site in every row, or None if the table is not long."""
    named = columns_named(frame, SITE_NAMES)
    if columns_named(frame, ("site",)) or not sites.choices or frame.shape[1] > _MOST_COLUMNS:
        return named[0] if named else None
    taken = time_columns(frame) + columns_named(frame, ("value", *ROW_NUMBER_NAMES))
    scores = {}
    for name in frame.columns.difference(taken, sort=False):
        labels = frame[name].dropna().unique().tolist()
        if len(labels) <= 2 * len(sites.unnamed) and (share := sites.share_known(labels)) > 0.5:
            scores[name] = (share if len(labels) > 2 else 0.5, name in named)
    best = [name for name, score in scores.items() if score == max(scores.values())]
    # Rival columns are harmless if they name the same sites, as a code and a name do.
    if len(best) > 1 and len(frame[best].drop_duplicates()) > frame[best[0]].nunique():
        raise InputError(
            f"The columns {listing(best)} of the observations could each hold the site ids. "
            "Name the right one `site`."
        )
    return next(iter(best + named), None)


def widen(frame: pd.DataFrame, site: Any, axes: list[str]) -> tuple[pd.DataFrame, str]:
    """The wide table, and which columns it came from. `axes` are the sites' coordinates."""
    times, value = _time_and_value(frame, site, axes)
    values = numeric_columns(frame[[value]], "the observations")[:, 0]
    site_codes, sites = pd.factorize(frame[site])
    by_time = frame.groupby(
        times or np.zeros(len(frame)),
        sort=all(frame[name].dtype.kind != "O" for name in times),
        observed=True,
    )
    time_codes = by_time.ngroup().fillna(-1).to_numpy(dtype=np.intp)
    rows = np.flatnonzero(~np.isnan(values))
    for codes, what in ((site_codes, "site"), (time_codes, "time")):
        if (unnamed := rows[codes[rows] < 0]).size:
            raise InputError(f"Row {unnamed[0] + 1} of the observations has a value but no {what}.")

    index = by_time.size().index
    require_one_spelling(index)
    require_memory(8 * len(index) * len(sites), f"A table of {len(index):,} × {len(sites):,} cells")
    wide = np.full((len(index), len(sites)), np.nan)
    cells = time_codes[rows], site_codes[rows]
    wide[cells] = values[rows]
    roles = f"{str(value)!r} by {listing([site, *times])}"
    if (clashes := rows[wide[cells] != values[rows]]).size:
        row = clashes[0]
        raise InputError(
            f"Site {str(sites[site_codes[row]])!r} has two different values at "
            f"{label_texts(index)[time_codes[row]] if times else 'one time'}, one in row {row + 1} "
            f"of the observations, read as {roles}. Keep one, or name the column that tells them "
            "apart `time` or `replicate`."
        )
    return pd.DataFrame(wide, index=index, columns=pd.Index(sites), copy=False), roles


def _time_and_value(frame: pd.DataFrame, site: Any, axes: list[str]) -> tuple[list[Any], Any]:
    """The columns that give the time, and the one to fit. A doubt is an error, never a guess."""
    declared = columns_named(frame, ("value",))
    coordinates = chain(*(AXIS_NAMES[axis] for axis in ("lon", "lat", *axes)))
    labels = columns_named(frame, (*SITE_NAMES, *ROW_NUMBER_NAMES, *coordinates))
    rest = frame.columns.difference([site, *declared, *labels], sort=False).tolist()
    by_site = frame.groupby(site, observed=True)
    repeats = by_site.ngroups < frame[site].count()
    if repeats:
        # What never changes at a site, such as its height or opening date, describes the site.
        rest = [name for name in rest if by_site[name].nunique().max() > 1] or rest
    times = time_columns(frame[rest])
    rest = [name for name in rest if name not in times]
    if repeats and not times and len(rest) + len(declared) > 1:
        keys = [name for name in rest if _could_be_time(frame, site, name)]
        times = keys if len(keys) == 1 else []
    others = [name for name in rest if name not in times and frame[name].dtype.kind != "M"]
    candidates = declared or [name for name in others if not is_wording(frame[name])] or others
    if len(candidates) != 1:
        raise InputError(
            f"The observations have the site column {str(site)!r}, so each row should be a time, "
            f"a site and a value. The value could be {listing(candidates) or 'no column'}. Name it "
            "`value`, or give --value, and name the time `time`. If each row is a site and each "
            "column a time, transpose the table."
        )
    return times, candidates[0]


def _could_be_time(frame: pd.DataFrame, site: Any, name: Any) -> bool:
    """Times recur across sites, but not within one."""
    return 2 * frame[name].nunique() <= len(frame) and not frame.duplicated([site, name]).any()
