"""Estimation problems that are solved one block at a time."""

from typing import TYPE_CHECKING

from altmin.core.convergence import Convergence
from altmin.core.errors import ConvergenceWarning, DataWarning, InfeasibleError, InputError
from altmin.core.lazy import lazy_names

if TYPE_CHECKING:
    from altmin import completion, correlation, covariance, kalman, mixture, plot, spatial
    from altmin.io.reader import read_table
    from altmin.loading import load

__version__ = "0.1.0.dev0"
__all__ = [
    "Convergence",
    "ConvergenceWarning",
    "DataWarning",
    "InfeasibleError",
    "InputError",
    "completion",
    "correlation",
    "covariance",
    "kalman",
    "load",
    "mixture",
    "plot",
    "read_table",
    "spatial",
]

__getattr__ = lazy_names(
    __name__,
    {"load": "loading", "read_table": "io.reader"}
    | {
        name: name
        for name in (
            "completion",
            "correlation",
            "covariance",
            "kalman",
            "mixture",
            "plot",
            "spatial",
        )
    },
)


def __dir__() -> list[str]:
    return list(__all__)
