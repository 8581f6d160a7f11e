"""xarray and Dask objects as the tables that spatial models take, and results in their form."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from altmin.core.chunks import is_lazy
from altmin.core.errors import InputError, listing
from altmin.core.resources import require_memory
from altmin.io.labels import plain_name
from altmin.io.times import time_columns

_AXES = {"lon", "longitude", "lat", "latitude", "x", "y", "z"}
_SITES = {"site", "station", "location", "sensor", "sites", "stations", "id", "point", "points"}


def is_xarray(data: object) -> bool:
    return type(data).__module__.startswith("xarray.")


def _one_variable(data: Any) -> Any:
    if not hasattr(data, "data_vars"):
        return data
    widest = max((own.ndim for own in data.data_vars.values()), default=0)
    names = [name for name, own in data.data_vars.items() if own.ndim == widest]
    if len(names) != 1:
        raise InputError(f"The dataset has the variables {listing(names)}. Pick one.")
    return data.set_coords([name for name in data.data_vars if name != names[0]])[names[0]]


def _site_dimension(array: Any) -> Any:
    carrying = {
        own.dims[0]
        for name, own in array.coords.items()
        if plain_name(str(name)) in _AXES and own.ndim == 1
    }
    found = carrying or {name for name in array.dims if plain_name(str(name)) in _SITES}
    if len(found) != 1 or array.ndim > 2:
        raise InputError(
            f"The observations have the dimensions {listing(array.dims)}, but need one of sites, "
            "called `site` or with lon and lat along it, and at most one more."
        )
    return found.pop()


def _ids(array: Any, site: Any) -> Any:
    """The dimension's labels, or a coordinate of ids. Failing those a site goes by its place.

    Its position would match it to another site once the array is reordered or cut.
    """
    along = {name: own.to_numpy() for name, own in array.coords.items() if own.dims == (site,)}
    named = [
        name
        for name, own in along.items()
        if plain_name(str(name)).removesuffix("id") in {"", *_SITES} and pd.Index(own).is_unique
    ]
    if site in along or named:
        ids = along[site if site in along else named[0]]
        return pd.Index(np.char.decode(ids, errors="replace") if ids.dtype.kind == "S" else ids)
    if not (axes := sorted(name for name in along if plain_name(str(name)) in _AXES)):
        return pd.RangeIndex(array.sizes[site])
    places = pd.Series(zip(*(along[name] for name in axes), strict=True)).map(
        lambda place: " ".join(f"{name}={own}" for name, own in zip(axes, place, strict=True))
    )
    repeats = places.groupby(places).cumcount()
    return pd.Index(places.where(repeats == 0, places + " #" + (repeats + 1).astype(str)))


def _without_partitions(table: Any) -> Any:
    """A folder split by year or month has those as categories, which repeat what its dates say."""
    if not isinstance(table, pd.DataFrame):
        return table
    dates: Any = [own for _, own in table.items() if own.dtype.kind == "M"] or [table.index]
    if dates[0].dtype.kind != "M":
        return table
    keys = table[time_columns(table)].select_dtypes("category")
    is_implied = keys.groupby(np.asarray(dates[0])).nunique().max() <= 1
    return table.drop(columns=keys.columns[is_implied.to_numpy(dtype=bool)])


def record_of(observations: Any) -> Any:
    """The whole record, here. The likelihood's work grows with its gaps, not with its bytes."""
    purpose = "A spatial model works on the whole record at once, which"
    if is_lazy(observations):
        from altmin.io.lazy_table import LazyTable

        return _without_partitions(LazyTable(observations).gathered(purpose, 6))
    if not is_xarray(observations):
        return observations
    array = _one_variable(observations)
    require_memory(48.0 * array.size, purpose)
    site = _site_dimension(array)
    if array.ndim == 1:
        dates = [own for own in array.coords.values() if not own.ndim and own.dtype.kind == "M"]
        array = array.expand_dims(dates[0].name) if dates else array
    table = array.transpose(..., site).to_pandas()
    return table.set_axis(_ids(array, site).rename(site), axis=table.ndim - 1)


def sites_of(observations: Any) -> pd.DataFrame:
    """The coordinates along an xarray's dimension of sites."""
    if not is_xarray(observations):
        raise InputError(
            "`sites` is needed, unless the observations are an xarray with coordinates."
        )
    array = _one_variable(observations)
    site = _site_dimension(array)
    along = {
        name: own.to_numpy()
        for name, own in array.coords.items()
        if own.dims == (site,) and (name != site or plain_name(str(name)) in _AXES)
    }
    return pd.DataFrame(along, _ids(array, site).rename("site"))


def places_of(sites: Any) -> tuple[Any, Any]:
    """A table of an xarray's points or grid, and an xarray of their shape. Others pass through."""
    if not is_xarray(sites):
        return sites, None
    import xarray

    sites = sites.to_dataset() if isinstance(sites, xarray.Coordinates) else sites
    fields = {**sites.coords, **getattr(sites, "data_vars", {})}
    if not (axes := [own for name, own in fields.items() if plain_name(str(name)) in _AXES]):
        raise InputError(f"The sites need lon and lat, or x and y, among {listing(fields)}.")
    form = xarray.broadcast(*axes)[0]
    form = form.transpose(*(name for name in sites.dims if name in form.dims))
    columns = {
        name: own.broadcast_like(form).transpose(*form.dims).to_numpy().ravel()
        for name, own in fields.items()
        # A slice of a grid keeps an axis as one number. One height is more often a remark.
        if (own.ndim or plain_name(str(name)) in _AXES - {"z"}) and set(own.dims) <= set(form.dims)
    }
    return pd.DataFrame(columns), form


def like_observations(results: Any, observations: Any) -> Any:
    """Tables of times × sites, as xarrays if the `observations` were."""
    if not is_xarray(observations):
        return results
    array = _one_variable(observations)
    turned = array.transpose(..., _site_dimension(array))
    return _each(
        results,
        lambda own: turned.copy(data=np.asarray(own).reshape(turned.shape)).transpose(*array.dims),
    )


def in_chunks(places: Any, sites: Any) -> Any:
    """The table of an xarray's `places` in as many chunks as it had, if it had any."""
    if not (is_xarray(sites) and getattr(sites, "chunks", None)):
        return places
    from dask.dataframe import from_pandas

    return from_pandas(places, int(np.prod([len(own) for own in sites.chunksizes.values()])))


def at_places(results: Any, times: "pd.Index[Any]", form: Any, observations: Any) -> Any:
    """Times × places as xarrays, if the `observations` were, or the places had a `form`."""
    if form is None and not is_xarray(observations):
        return results
    import xarray

    if form is None:
        first = results[0] if isinstance(results, tuple) else results
        names = {"site": first.columns.rename("site")} if hasattr(first, "columns") else {}
        form = xarray.DataArray(np.empty(first.shape[1], bool), names, "site")
    time = times.name or "time"
    coordinates = {**form.coords, time: times.rename(time)}
    return _each(
        results,
        lambda own: xarray.DataArray(
            getattr(own, "values", own).reshape(len(times), *form.shape),
            coordinates,
            (time, *form.dims),
        ),
    )


def _each(results: Any, function: Callable[[Any], Any]) -> Any:
    return tuple(map(function, results)) if isinstance(results, tuple) else function(results)
