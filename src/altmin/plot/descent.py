"""How any fit converged."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from altmin.core.convergence import Convergence
from altmin.core.errors import InputError
from altmin.core.rates import gains_of
from altmin.plot.style import panels


def convergence(result: Any) -> Figure:
    """The objective of any fit by sweep, and each sweep's gain with the rate read from those."""
    ending = getattr(result, "convergence", result)
    if not isinstance(ending, Convergence):
        raise InputError("`result` must be a fit, or its `convergence`.")
    figure, (left, right) = panels(2)
    marker = "o" if ending.sweeps < 100 else ""
    left.plot(ending.history, marker=marker, markersize=3)
    left.set(xlabel="sweep", ylabel="objective", title=ending.summary())
    left.xaxis.set_major_locator(MaxNLocator(integer=True))
    sweeps, gains = gains_of(ending.history)
    right.plot(sweeps, gains, marker=marker, markersize=3)
    title = "too few sweeps to show a rate" if ending.rate is None else f"{ending.rate} rate"
    if ending.ratio is not None:
        later = slice(len(sweeps) // 2, None)
        line = np.log(ending.ratio) * sweeps[later]
        right.plot(sweeps[later], np.exp(line + np.mean(np.log(gains[later]) - line)), "k--")
        digits_to_show_below_one = 1 - int(np.floor(np.log10(1 - ending.ratio)))
        title += f", ratio {ending.ratio:.{max(2, digits_to_show_below_one)}g}"
    if len(gains):
        # Either rate is then a straight line.
        right.set(yscale="log", xscale="log" if ending.rate == "sublinear" else "linear")
    if ending.rate != "sublinear":
        right.xaxis.set_major_locator(MaxNLocator(integer=True))
    right.set(xlabel="sweep", ylabel="fall in the objective", title=title)
    return figure
