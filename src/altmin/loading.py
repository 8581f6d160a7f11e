"""Open a saved model of any kind."""

from os import PathLike
from pkgutil import resolve_name
from typing import Any

from altmin.core.errors import InputError
from altmin.io.archive import read_archive

# By name, so that opening one kind does not import the others.
_CLASSES = {
    "spatial": "altmin.spatial:Model",
    "covariance": "altmin.covariance:Fit",
    "covariance samples": "altmin.covariance:SampleFit",
    "kalman": "altmin.kalman:StateSpace",
    "kalman fit": "altmin.kalman:Fit",
    "kalman structural fit": "altmin.kalman:StructuralFit",
    "mixture": "altmin.mixture:Model",
    "completion": "altmin.completion:Model",
    "correlation": "altmin.correlation:Repair",
}


def load(path: str | PathLike[str]) -> Any:
    """Open a file that a model's `save` wrote. Nothing in the file is ever run."""
    kind, header, arrays = read_archive(path)
    if kind not in _CLASSES:
        raise InputError(f"{path} holds a {kind!r} model, which this altmin lacks. Upgrade it.")
    try:
        return resolve_name(_CLASSES[kind]).from_archive(header, arrays)
    except KeyError as error:
        raise InputError(f"{path} is a damaged {kind} model. It lacks {error}.") from error
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"{path} is a damaged {kind} model: {error}") from error
