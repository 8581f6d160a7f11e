"""Figures of a spatial model."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from altmin import spatial
from altmin.core.arrays import FloatArray
from altmin.plot.style import MOST_DOTS, panels


def covariance_curve(
    model: spatial.Model,
    observations: object = None,
    *,
    truth: Callable[[FloatArray], FloatArray] | None = None,
) -> Figure:
    """The fitted curve as a covariance and as a variogram, over the site pairs if given.

    Where sites differ in variance the covariances scatter widely, and the curve may pass to one
    side of them. The variogram then shows better what the likelihood has fitted.
    """
    figure, both = panels(2)
    pairs = None if observations is None else spatial.pair_covariances(model, observations)
    # Squaring puts more points near zero, where the curve bends most.
    distances = model.network.diameter * np.linspace(0, 1, 400) ** 2
    fitted = model.curve(distances)
    unit = "km" if model.network.geographic else "in the units of the coordinates"
    for quantity, axes in zip(("covariance", "semivariance"), both, strict=True):
        if pairs is not None:
            _draw_pairs(axes, pairs, quantity)
        heights = fitted if quantity == "covariance" else model.variance - fitted
        axes.plot(distances, heights, color="C3", linewidth=2, label="fitted curve")
        axes.axhline(0, color="0.6", linewidth=0.6)
        axes.set(xlim=(0, 1.01 * distances[-1]), xlabel=f"distance ({unit})", ylabel=quantity)

    axes = both[0]
    if truth is not None:
        axes.plot(distances, truth(distances), "k--", linewidth=1.2, label="true curve")
    axes.plot(0, model.variance, "D", color="C3", clip_on=False, label="variance, with nugget")
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False
    )
    return figure


def _draw_pairs(axes: Axes, pairs: pd.DataFrame, quantity: str) -> None:
    # Pairs that share far fewer times than most would only stretch the axis.
    steady = pairs[pairs["count"] >= pairs["count"].median() / 4]
    dots = steady.sample(min(len(steady), MOST_DOTS), random_state=0)
    size = float(np.clip(600 / np.sqrt(len(dots)), 3, 22))
    axes.scatter(
        dots["distance"], dots[quantity], size, color="C0", alpha=min(0.6, 0.1 + size / 50),
        linewidths=0, rasterized=True, label="site pairs",
    )  # fmt: skip
    if len(pairs) >= 150:
        bins = (15 * pairs["distance"].rank(pct=True) ** 0.5).round()
        sums = pairs[["distance", quantity]].mul(pairs["count"], axis=0).groupby(bins).sum()
        means = sums.div(pairs["count"].groupby(bins).sum(), axis=0)
        axes.plot(
            means["distance"], means[quantity], "o", color="navy", markerfacecolor="white",
            markersize=5, label="their mean by distance",
        )  # fmt: skip
