"""Results laid out as the commands write them."""

from typing import Any

import numpy as np
import pandas as pd

from altmin.core.errors import InputError, listing
from altmin.core.resources import require_memory
from altmin.io.labels import find_labels
from altmin.spatial.model import Model
from altmin.spatial.site_table import SiteTable


def one_time(model: Model, observations: object, sites: object, time: str | None) -> object:
    """The rows of `observations` that are labelled `time`, or all of them."""
    if time is None:
        return observations
    data = model.observations(observations, sites)
    labels = data.time_labels
    if (row := find_labels([time], labels)[0]) < 0:
        raise InputError(
            f"The observations have no time {time!r}. Theirs are {listing(labels, 3)}."
        )
    return pd.DataFrame(data.values[[row]], labels[[row]], data.site_ids)


def with_row_labels(values: Any) -> pd.DataFrame:
    """A table whose labels of rows, if it has any, are its first columns."""
    table = pd.DataFrame(values).rename_axis(columns=None)
    return table.reset_index() if any(name is not None for name in table.index.names) else table


def long_predictions(targets: object, values: Any, std: Any = None) -> pd.DataFrame:
    """A row per time and target: the time, the site and its coordinates, `value`, any `std`."""
    network, table = SiteTable.parse(targets).network(), pd.DataFrame(values)
    require_memory(120.0 * table.size, f"A table of {table.size:,} predictions")
    times = table.index.repeat(len(network))
    long = times.set_names([name or "time" for name in times.names]).to_frame(index=False)
    long["site"] = np.tile(network.names.to_numpy(), len(table))
    long[network.axes] = np.tile(network.coordinates, (len(table), 1))
    long["value"] = table.to_numpy().ravel()
    return long if std is None else long.assign(std=np.asarray(std).ravel())
