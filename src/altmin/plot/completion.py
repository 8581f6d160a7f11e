"""How a completion model's settings were chosen."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from altmin.completion.report import baseline_name, metric_name
from altmin.plot.style import panels

if TYPE_CHECKING:
    from altmin.completion.model import Model


def held_out_path(model: "Model") -> Figure:
    """The held-out score of each trial, if there were any, beside the fit's own objective."""
    path = model.path
    figure, (*first, last) = panels(1 + bool(len(path)))
    if first:
        (axes,) = first
        keys = ["rank", "confidence"] if model.implicit else ["rank"]
        for key, own in path.sort_values("regularization").groupby(keys):
            label = f"rank {key[0]}"
            if model.implicit and key[1] != 1:
                label += f", confidence {key[1]:g}"
            axes.plot(own["regularization"], own["held_out"], "o-", markersize=4, label=label)
        axes.axhline(
            model.baseline or 0, color="0.5", linestyle="--", label=baseline_name(model.implicit)
        )
        axes.plot(model.regularization, model.held_out or 0, "k*", markersize=13, label="chosen")
        is_steep = 0 < 100 * path["held_out"].min() < path["held_out"].max()
        axes.set(
            xscale="log" if path["regularization"].min() > 0 else "linear",
            yscale="log" if is_steep else "linear",
            xlabel="regularization",
            ylabel=f"held-out {metric_name(model.implicit)}",
            title="The settings that were tried",
        )
        if 0 < path["regularization"].max() < 100 * path["regularization"].min():
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.7)))
        axes.legend(frameon=False, fontsize="small")
    history = np.array(model.convergence.history)
    last.plot(history, "o-", markersize=3)
    last.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    last.set(xlabel="sweep", ylabel="objective", title="The fit to all entries")
    return figure
