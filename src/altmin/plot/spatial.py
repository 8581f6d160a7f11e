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
    unit = _unit(model) + ", reduced to the mean range" * (model.anisotropy.ratio > 1)
    for quantity, axes in zip(("covariance", "semivariance"), both, strict=True):
        if pairs is not None:
            _draw_pairs(axes, pairs, quantity)
        heights = fitted if quantity == "covariance" else model.variance - fitted
        axes.plot(distances, heights, color="C3", linewidth=2, label="fitted curve")
        if quantity == "covariance":
            axes.fill_between(
                distances,
                *model.curve_band(distances),
                color="C3",
                alpha=0.18,
                linewidth=0,
                label="95% band",
            )
        axes.axhline(0, color="0.6", linewidth=0.6)
        axes.set(xlim=(0, 1.01 * distances[-1]), xlabel=f"distance ({unit})", ylabel=quantity)

    axes = both[0]
    if truth is not None:
        axes.plot(distances, truth(distances), "k--", linewidth=1.2, label="true curve")
    axes.plot(0, model.variance, "D", color="C3", clip_on=False, label="variance, with nugget")
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False
    )
    return figure


def _unit(model: spatial.Model) -> str:
    return "km" if model.network.geographic else "coordinate units"


def directional_curves(model: spatial.Model, observations: object) -> Figure:
    """The variogram along and across the major axis, over the pairs within 22.5° of each."""
    figure, (axes,) = panels(1)
    pairs = spatial.pair_covariances(model, observations)
    distances = np.linspace(0, 0.7 * model.network.diameter, 200)
    for angle, colour in (
        (model.anisotropy.angle, "C0"),
        ((model.anisotropy.angle + 90) % 180, "C1"),
    ):
        label = f"{angle:.0f}° from east"
        axes.plot(
            distances, model.variance - model.curve(distances, angle), color=colour, label=label
        )
        along = pairs[
            (np.abs((pairs["angle"] - angle + 90) % 180 - 90) <= 22.5)
            & (pairs["distance"] <= distances[-1])
        ]
        axes.plot(
            *_binned(along, "distance", "semivariance"), "o", color=colour, markerfacecolor="white"
        )
    axes.set(xlabel=f"distance ({_unit(model)})", ylabel="semivariance", xlim=0, ylim=0)
    axes.legend(frameon=False, title="fitted; circles are means of pairs")
    return figure


def _binned(pairs: pd.DataFrame, distance: str, quantity: str) -> list[FloatArray]:
    """Means by count, in bins that are narrower at short distances."""
    bins = (15 * pairs[distance].rank(pct=True) ** 0.5).round()
    sums = pairs[[distance, quantity]].mul(pairs["count"], axis=0).groupby(bins).sum()
    return list(sums.div(pairs["count"].groupby(bins).sum(), axis=0).to_numpy().T)


def _draw_pairs(axes: Axes, pairs: pd.DataFrame, quantity: str) -> None:
    # Pairs that share far fewer times than most would only stretch the axis.
    steady = pairs[pairs["count"] >= pairs["count"].median() / 4]
    dots = steady.sample(min(len(steady), MOST_DOTS), random_state=0)
    size = float(np.clip(600 / np.sqrt(len(dots)), 3, 22))
    axes.scatter(
        dots["reduced_distance"], dots[quantity], size, color="C0", alpha=min(0.6, 0.1 + size / 50),
        linewidths=0, rasterized=True, label="site pairs",
    )  # fmt: skip
    if len(pairs) >= 150:
        means = _binned(pairs, "reduced_distance", quantity)
        axes.plot(
            *means, "o", color="navy", markerfacecolor="white", markersize=5, label="their mean"
        )
