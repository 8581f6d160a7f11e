"""The figures of the estimator study."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from altmin import plot
from altmin.experiments.reference import CASES, DISTANCES, SWEEP
from altmin.experiments.study import DISTINCT, STARTS, Study, deviance
from altmin.plot.style import panels


def draw(study: Study, folder: Path) -> list[Path]:
    """Write the four figures into `folder`."""
    figures = {
        "curves.png": _curves(study),
        "error_by_size.png": _error_by_size(study),
        "descent.png": _descent(study),
        "curvature.png": _curvature(),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        plot.save(figure, folder / name)
    return [folder / name for name in figures]


def _curves(study: Study) -> Figure:
    figure, grid = panels(2, 2)
    distances = np.linspace(0, DISTANCES.max(), 200)
    for case, axes in zip(CASES, grid, strict=True):
        axes.scatter(DISTANCES, case.truth, 8, color="0.55", label="true kernel, at the site pairs")
        for name in DISTINCT:
            axes.plot(distances, study.estimates[case.name, name].curve(distances), label=name)
        axes.set(title=f"case {case.name}", xlabel="distance", ylabel="covariance", ylim=(-2, 8))
        likeliest = study.estimates[case.name, "likelihood"].matrix[0, 0]
        if likeliest > 8:
            axes.text(
                0.3,
                0.95,
                f"the likelihood fit starts at {likeliest:.0f}",
                color="C0",
                transform=axes.transAxes,
            )
    grid[0].legend(frameon=False)
    return figure


def _error_by_size(study: Study) -> Figure:
    figure, (axes,) = panels(1)
    errors = study.table.pivot_table("error_truth", "case", "estimator")
    cases = (*SWEEP, CASES[0])
    for name in DISTINCT:
        heights = errors.loc[[case.name for case in cases], name]
        axes.loglog([case.n_samples for case in cases], heights, "o-", label=name)
    axes.set(title="case (1, 1)", xlabel="replicates, N", ylabel="relative error against the truth")
    axes.legend(frameon=False)
    return figure


def _descent(study: Study) -> Figure:
    figure, (axes,) = panels(1)
    histories = {name: np.array(study.descents[CASES[0].name, name]) for name in STARTS}
    least = min(history.min() for history in histories.values())
    for name, history in histories.items():
        excess = history[history > least + 1e-11] - least
        axes.semilogy(
            np.arange(1, len(excess) + 1), excess, "o-", markersize=4, label=f"{name} start"
        )
    axes.set(
        title="the convex-concave procedure, case (1, 1)",
        xlabel="round",
        ylabel="f less its minimum",
    )
    axes.legend(frameon=False)
    return figure


def _curvature() -> Figure:
    figure, (values, bends) = panels(2)
    sample = CASES[0].sample_cov
    multiples = np.linspace(0.5, 6, 221)
    heights = np.array([deviance(t * sample, sample) for t in multiples])
    values.plot(multiples, heights)
    values.set(ylabel="f(tY)")
    far = multiples >= 1.2
    second = np.diff(heights, 2) / (multiples[1] - multiples[0]) ** 2
    bends.plot(
        multiples[far], (len(sample) * (2 - multiples) / multiples**3)[far], label="n(2 − t) / t³"
    )
    bends.plot(multiples[1:-1][far[1:-1]][::8], second[far[1:-1]][::8], "o", label="by differences")
    bends.axhline(0, color="0.6", linewidth=0.6)
    bends.set(ylabel="f″")
    bends.legend(frameon=False)
    for axes in (values, bends):
        axes.axvline(2, color="0.4", linestyle="--")
        axes.set(xlabel="t, along Ω = tY: convex up to 2, concave beyond")
    return figure
