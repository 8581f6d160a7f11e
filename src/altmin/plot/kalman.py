"""The figure of a time series."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from altmin.plot.style import panels, stride

_MOST_SENSORS = 6


def series_bands(
    smoothed: pd.DataFrame, sensors: Sequence[str], forecast: pd.DataFrame | None = None
) -> Figure:
    """The data, the estimate and its band for each sensor of a series, and any forecast.

    Parameters
    ----------
    smoothed
        A table indexed by time. Its first columns are the data, one for each of `sensors` and in
        that order. It also has the columns `estimate`, `lower` and `upper`. With several sensors,
        each has its own three, such as `flow_estimate`. `altmin kalman smooth` writes such a
        table, with the time as a first column that must be made the index.
    sensors
        A list of the sensors' names. The first six are drawn.
    forecast
        A table indexed by later times, with the columns `forecast`, `lower` and `upper`, named in
        the same way. `altmin kalman forecast` writes one.
    """
    figure, axes = panels(1, len(shown := sensors[:_MOST_SENSORS]))
    figure.set_size_inches(10, 1.4 + 3 * len(shown))
    smoothed = smoothed.iloc[:: stride(len(smoothed))]
    tables = {"estimate": smoothed} | ({} if forecast is None else {"forecast": forecast})
    for j, (own, sensor) in enumerate(zip(axes, shown, strict=True)):
        prefix, size = f"{sensor}_" * (len(sensors) > 1), np.clip(800 / len(smoothed), 1, 4)
        data = smoothed.iloc[:, j]
        own.plot(_times(smoothed), data, ".", color="0.35", markersize=size, label="data")
        for (name, table), colour in zip(tables.items(), ("C0", "C1"), strict=False):
            times = _times(table, len(smoothed) if name == "forecast" else 0)
            # A sensor may itself be called `lower`, and its data come first.
            middle, lower, upper = (
                table.loc[:, [prefix + kind]].iloc[:, -1] for kind in (name, "lower", "upper")
            )
            own.plot(times, middle, color=colour, linewidth=1.2, label=name)
            own.fill_between(times, lower, upper, color=colour, alpha=0.25, linewidth=0)
        own.set_ylabel(sensor, parse_math=False)
    axes[0].legend(frameon=False)
    return figure


def _times(table: pd.DataFrame, start: int = 0) -> Any:
    if isinstance(table.index, pd.PeriodIndex):
        return table.index.to_timestamp()
    return start + np.arange(len(table)) if table.index.dtype.kind == "O" else table.index
