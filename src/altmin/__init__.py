"""Estimation problems that are solved one block at a time."""

import importlib
from typing import TYPE_CHECKING, Any

from altmin.core.convergence import Convergence
from altmin.core.errors import ConvergenceWarning, DataWarning, InfeasibleError, InputError

if TYPE_CHECKING:
    from altmin import covariance, plot, spatial
    from altmin.io.reader import read_table
    from altmin.loading import load

__all__ = [
    "Convergence",
    "ConvergenceWarning",
    "DataWarning",
    "InfeasibleError",
    "InputError",
    "covariance",
    "load",
    "plot",
    "read_table",
    "spatial",
]

_FUNCTION_MODULES = {"load": "altmin.loading", "read_table": "altmin.io.reader"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `import altmin` and `altmin --help` are quick."""
    if name in _FUNCTION_MODULES:
        return getattr(importlib.import_module(_FUNCTION_MODULES[name]), name)
    if name in __all__:
        return importlib.import_module(f"altmin.{name}")
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("altmin")
    raise AttributeError(f"module 'altmin' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
