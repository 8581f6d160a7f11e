"""The figure of a time series."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from altmin.plot.style import MOST_DOTS, panels

_MOST_SENSORS = 6


def series_bands(
    smoothed: pd.DataFrame, sensors: Sequence[str], forecast: pd.DataFrame | None = None
) -> Figure:
    """Each sensor's data, estimate and band, from the tables of `altmin kalman`."""
    figure, axes = panels(1, len(shown := sensors[:_MOST_SENSORS]))
    figure.set_size_inches(10, 1.4 + 3 * len(shown))
    smoothed = smoothed.iloc[:: len(smoothed) // MOST_DOTS + 1]
    tables = {"estimate": smoothed} | ({} if forecast is None else {"forecast": forecast})
    for own, sensor in zip(axes, shown, strict=True):
        prefix, size = f"{sensor}_" * (len(sensors) > 1), np.clip(800 / len(smoothed), 1, 4)
        own.plot(
            _times(smoothed),
            smoothed.iloc[:, list(sensors).index(sensor)],
            ".",
            color="0.35",
            markersize=size,
            label="data",
        )
        for (name, table), colour in zip(tables.items(), ("C0", "C1"), strict=False):
            start = len(smoothed) * (name == "forecast")
            middle, lower, upper = (
                table.loc[:, [prefix + kind]].iloc[:, -1] for kind in (name, "lower", "upper")
            )
            own.plot(_times(table, start), middle, color=colour, linewidth=1.2, label=name)
            own.fill_between(
                _times(table, start), lower, upper, color=colour, alpha=0.25, linewidth=0
            )
        own.set_ylabel(sensor, parse_math=False)
    axes[0].legend(frameon=False)
    return figure


def _times(table: pd.DataFrame, start: int = 0) -> Any:
    if isinstance(table.index, pd.PeriodIndex):
        return table.index.to_timestamp()
    return start + np.arange(len(table)) if table.index.dtype.kind == "O" else table.index
