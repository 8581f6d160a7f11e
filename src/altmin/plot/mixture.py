"""The figure of a mixture."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from altmin import mixture
from altmin.core.chunks import is_lazy
from altmin.plot.style import panels, stride

#: The radius of the ellipse that holds 90% of a Gaussian in the plane.
_RADIUS = np.sqrt(-2 * np.log(0.1))
_COLOURS = colormaps["tab20"](np.r_[0:20:2, 1:20:2])


def clusters(model: mixture.Model, data: Any) -> Figure:
    """The rows by component with 90% ellipses, or one variable's density; and any choice by BIC.

    Of more than two variables, it draws the two combinations that best separate the components.
    """
    if is_lazy(data):
        from altmin.io.lazy_table import LazyTable

        rows = LazyTable(data)
        data = rows.take(np.arange(0, len(rows), stride(len(rows))))
    table = model.measurements(data)
    values = table.values[:: stride(len(table.values))]
    has_choice = model.fitted is not None and len(model.comparison) > 1
    figure, (first, *rest) = panels(1 + has_choice)
    (_density if values.shape[1] == 1 else _scatter)(first, model, values, table.names)
    legend = first.legend(
        frameon=False, title="component", fontsize=8, ncols=1 + model.n_components // 9
    )
    for text in (*legend.get_texts(), first.xaxis.label, first.yaxis.label):
        text.set_parse_math(False)
    if has_choice:
        _choice(rest[0], model)
    return figure


def _density(axes: Axes, model: mixture.Model, values: Any, names: list[str]) -> None:
    seen = values[~np.isnan(values)]
    bins = int(np.clip(2 * np.sqrt(len(seen)), 10, 100))
    edges = axes.hist(seen, bins, density=True, color="0.85")[1]
    grid = np.linspace(edges[0], edges[-1], 600)
    density = np.exp(model.logpdf(grid))
    for c, share in enumerate(model.predict_proba(grid).T):
        axes.plot(grid, density * share, color=_COLOURS[c % 20], label=f" {model.components[c]}")
    axes.plot(grid, density, color="black", linewidth=1, linestyle="--")
    axes.set(xlabel=names[0], ylabel="density")


def _scatter(axes: Axes, model: mixture.Model, values: Any, names: list[str]) -> None:
    view, centre = np.eye(2), np.zeros(2)
    if len(names) > 2:
        view, centre = _separating_view(model), model.weights @ model.means
        names = ["first separating direction", "second separating direction"]
    points = (model.impute(values) - centre) @ view
    choices = model.predict_proba(values).argmax(axis=1)
    angles = np.linspace(0, 2 * np.pi, 100)
    circle = _RADIUS * np.array([np.cos(angles), np.sin(angles)])
    for c, name in enumerate(model.components):
        colour, size = _COLOURS[c % 20], np.clip(8000 / len(points), 2, 14)
        x, y = points[choices == c].T
        axes.scatter(x, y, s=size, color=colour, alpha=0.6, linewidths=0)
        root = np.linalg.cholesky(view.T @ model.covariances[c] @ view)
        ring = root @ circle + ((model.means[c] - centre) @ view)[:, None]
        axes.plot(*ring, color=colour, label=f" {name}")
    axes.set(xlabel=names[0], ylabel=names[1])


def _separating_view(model: mixture.Model) -> Any:
    """Fisher's directions. Where the means span too few, those in which the covariances differ."""
    within = np.tensordot(model.weights, model.covariances, 1)
    whitener = np.linalg.inv(np.linalg.cholesky(within))
    offsets = (model.means - model.weights @ model.means) @ whitener.T
    excess = whitener @ (model.covariances - within) @ whitener.T
    between = (
        offsets.T * model.weights @ offsets + np.tensordot(model.weights, excess @ excess, 1) / 100
    )
    return whitener.T @ np.linalg.eigh(between)[1][:, :-3:-1]


def _choice(axes: Axes, model: mixture.Model) -> None:
    table = model.comparison.sort_values("n_components")
    for c, (code, rows) in enumerate(table.groupby("covariance")):
        axes.plot(rows["n_components"], rows["bic"], ".-", color=_COLOURS[c], label=code)
    axes.plot(model.n_components, model.bic, "o", color="black", markersize=10, fillstyle="none")
    axes.set(xlabel="components", ylabel="BIC (lower is better)")
    axes.locator_params(axis="x", integer=True)
    axes.legend(frameon=False, fontsize=8, ncols=1 + table["covariance"].nunique() // 5)
