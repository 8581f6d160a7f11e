"""Maps of a network and of predictions."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from altmin import spatial
from altmin.core.arrays import FloatArray
from altmin.io.labels import label_text
from altmin.plot.style import panels
from altmin.spatial.network import Network
from altmin.spatial.site_table import SiteTable


def prediction_map(model: spatial.Model, sites: object, values: Any, std: Any) -> Figure:
    """Maps of the last time in the `values` and `std` that `model.predict` gave for `sites`."""
    network = SiteTable.parse(sites).network()
    places = _plane(
        replace(network, coordinates=np.vstack([model.network.coordinates, network.coordinates]))
    )
    stations, targets = places[: len(model.network)], places[len(model.network) :]
    # In three dimensions, points that lie over one another would hide all but one layer.
    layer, depth = np.ones(len(targets), dtype=bool), ""
    if network.coordinates.shape[1] == 3 and len(np.unique(targets, axis=0)) < len(targets):
        height = np.quantile(network.coordinates[:, 2], 0.5, method="lower")
        layer, depth = network.coordinates[:, 2] == height, f", z = {height:.4g}"
    targets = targets[layer]
    figure, both = panels(2)
    side = round(len(targets) ** 0.5)
    is_grid = (
        side > 1
        and side**2 == len(targets)
        and [len(np.unique(axis)) for axis in targets.T] == [side, side]
    )
    for axes, table, title, colours in zip(
        both, (values, std), ("prediction", "standard deviation"), ("viridis", "magma"), strict=True
    ):
        last = pd.DataFrame(table).iloc[-1][layer]
        if network.coordinates.shape[1] == 1:
            axes.plot(targets[:, 0], last.to_numpy(), ".")
            axes.plot(*stations.T, "k|", markersize=12, transform=axes.get_xaxis_transform())
        else:
            if is_grid:
                order = np.lexsort(targets.T)
                mesh = (a[order].reshape(side, side) for a in (*targets.T, last.to_numpy()))
                shown: Any = axes.pcolormesh(*mesh, cmap=colours, rasterized=True)
            else:
                shown = axes.scatter(targets[:, 0], targets[:, 1], c=last.to_numpy(), cmap=colours)
            axes.plot(
                *stations.T,
                "o",
                markersize=3,
                markerfacecolor="white",
                color="black",
                markeredgewidth=0.5,
            )
            figure.colorbar(shown, ax=axes, shrink=0.85)
        _frame(axes, model.network)
        axes.set_title(f"{title}, {label_text(last.name)}{depth}", parse_math=False)
    return figure


def site_map(model: spatial.Model, validation: spatial.Validation | None = None) -> Figure:
    """A map of the site means, and with a `validation` one of how badly each site is predicted."""
    places = _plane(model.network)
    figure, all_axes = panels(1 if validation is None else 2)
    layers: list[tuple[str, Any, dict[str, Any]]] = [("site mean", model.mean_values, {})]
    if validation is not None:
        scores = validation.by_site["score"].to_numpy()
        layers.append(
            ("error over its expected size", scores, {"cmap": "coolwarm", "vmin": 0, "vmax": 2})
        )
        for worst in np.argsort(-np.nan_to_num(scores))[:3]:
            name = label_text(model.network.names[worst])
            all_axes[1].annotate(
                name,
                places[worst],
                (4, 4),
                textcoords="offset points",
                fontsize=8,
                parse_math=False,
            )
    for axes, (title, values, style) in zip(all_axes, layers, strict=True):
        shown = axes.scatter(
            places[:, 0], places[:, 1], 36, values, edgecolors="0.3", linewidths=0.4, **style
        )
        figure.colorbar(shown, ax=axes, shrink=0.85)
        axes.set_title(title)
        _frame(axes, model.network)
    return figure


def _plane(network: Network) -> FloatArray:
    return np.asarray(np.pad(network.unwrapped(), ((0, 0), (0, 1)))[:, :2])


def _frame(axes: Axes, network: Network) -> None:
    x, y, *_ = *network.axes, ""
    axes.set(xlabel=x, ylabel=y)
    if y:
        latitude = np.radians(network.coordinates[:, 1].mean()) if network.geographic else 0.0
        axes.set_aspect(1 / max(float(np.cos(latitude)), 0.1))
