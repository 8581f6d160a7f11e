"""Writing a figure to a file."""

import io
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
    # Given a real file, Pillow's JPEG encoder does not notice a write cut short by a full disk.
    figure.savefig(image := io.BytesIO(), format=figure_format(path), dpi=150)
    with atomic_file(path) as stream:
        stream.write(image.getvalue())
