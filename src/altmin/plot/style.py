"""The look that all figures share."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

#: A scatter plot of more points than this shows a sample of them.
MOST_DOTS = 20_000


def panels(columns: int, rows: int = 1) -> tuple[Figure, list[Axes]]:
    """A figure that needs no window, and its axes row by row."""
    figure = Figure(figsize=(max(5.5 * columns, 7), 4.4 * rows), layout="constrained")
    figure.subplots(rows, columns)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, figure.axes


def stride(count: int) -> int:
    """The step that thins `count` points to no more than `MOST_DOTS`."""
    return count // MOST_DOTS + 1
