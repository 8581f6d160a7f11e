"""Writing a figure to a file."""

from os import PathLike
from pathlib import Path

from matplotlib.figure import Figure

from altmin.core.errors import InputError
from altmin.io.output import atomic_file

_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")


def figure_format(path: str | PathLike[str]) -> str:
    """The format that the ending of `path` asks for."""
    ending = Path(path).suffix.lower().removeprefix(".")
    if ending not in _FORMATS:
        raise InputError(f"Cannot draw to {path}: its name must end in .png, .svg, .pdf or .jpg.")
    return ending


def save(figure: Figure, path: str | PathLike[str]) -> None:
    """Write `figure` atomically, as PNG, SVG, PDF or JPEG."""
    ending = figure_format(path)
    with atomic_file(path) as stream:
        figure.savefig(stream, format=ending, dpi=150)
