"""Estimation problems that are solved one block at a time."""

from typing import TYPE_CHECKING

from altmin.core.convergence import Convergence
from altmin.core.errors import (
    ConvergenceWarning,
    DataWarning,
    InfeasibleError,
    InputError,
    UpdateError,
)
from altmin.core.lazy import lazy_names

if TYPE_CHECKING:
    from altmin import completion, correlation, covariance, kalman, mixture, plot, spatial
    from altmin import estimators as estimators
    from altmin.general import prox
    from altmin.general.blocks import minimize
    from altmin.general.intersection import project
    from altmin.general.learned import LearnedStart
    from altmin.general.mappings import convex_concave, em
    from altmin.general.minibatch import Minibatch
    from altmin.general.result import Result
    from altmin.general.updates import Numerical, ProximalGradient
    from altmin.io.reader import read_table
    from altmin.loading import load

__version__ = "0.1.0.dev0"
__all__ = [
    "Convergence",
    "ConvergenceWarning",
    "DataWarning",
    "InfeasibleError",
    "InputError",
    "LearnedStart",
    "Minibatch",
    "Numerical",
    "ProximalGradient",
    "Result",
    "UpdateError",
    "completion",
    "convex_concave",
    "correlation",
    "covariance",
    "em",
    "kalman",
    "load",
    "minimize",
    "mixture",
    "plot",
    "project",
    "prox",
    "read_table",
    "spatial",
]

_PACKAGES = ("completion", "correlation", "covariance", "kalman", "mixture", "plot", "spatial")
__getattr__ = lazy_names(
    __name__,
    {
        **{name: name for name in _PACKAGES},
        "LearnedStart": "general.learned",
        "Minibatch": "general.minibatch",
        "Numerical": "general.updates",
        "ProximalGradient": "general.updates",
        "Result": "general.result",
        "convex_concave": "general.mappings",
        "em": "general.mappings",
        # Not in `__all__`, or `import *` would need scikit-learn.
        "estimators": "estimators",
        "load": "loading",
        "minimize": "general.blocks",
        "project": "general.intersection",
        "prox": "general.prox",
        "read_table": "io.reader",
    },
)


def __dir__() -> list[str]:
    return list(__all__)
