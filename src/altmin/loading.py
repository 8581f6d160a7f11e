"""Open a saved model of any kind."""

from os import PathLike

from altmin import covariance, spatial
from altmin.core.errors import InputError
from altmin.io.archive import read_archive

_MODELS: tuple[type[spatial.Model | covariance.Fit], ...] = (
    spatial.Model,
    covariance.Fit,
    covariance.SampleFit,
)
_CLASSES = {model.kind: model for model in _MODELS}


def load(path: str | PathLike[str]) -> spatial.Model | covariance.Fit:
    """Open a file that a model's `save` wrote. Nothing in the file is ever run."""
    kind, header, arrays = read_archive(path)
    if kind not in _CLASSES:
        raise InputError(f"{path} holds a {kind!r} model, which this altmin lacks. Upgrade it.")
    try:
        return _CLASSES[kind].from_archive(header, arrays)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is a damaged {kind} model: {error!r}.") from error
