"""State-space models: filtering, smoothing, forecasting and learning."""

from typing import TYPE_CHECKING

from altmin.core.lazy import lazy_names

if TYPE_CHECKING:
    from altmin.kalman.estimates import Estimates
    from altmin.kalman.fitting import fit
    from altmin.kalman.least_squares import (
        RecursiveLeastSquares,
        Regression,
        recursive_least_squares,
    )
    from altmin.kalman.model import StateSpace
    from altmin.kalman.motion import constant_acceleration, constant_velocity
    from altmin.kalman.nonlinear import Nonlinear
    from altmin.kalman.online import Tracker
    from altmin.kalman.ready_made import structural
    from altmin.kalman.results import Fit, StructuralFit

__all__ = [
    "Estimates",
    "Fit",
    "Nonlinear",
    "RecursiveLeastSquares",
    "Regression",
    "StateSpace",
    "StructuralFit",
    "Tracker",
    "constant_acceleration",
    "constant_velocity",
    "fit",
    "recursive_least_squares",
    "structural",
]

__getattr__ = lazy_names(
    __name__,
    {"Estimates": "estimates", "Nonlinear": "nonlinear", "StateSpace": "model", "Tracker": "online"}
    | {"fit": "fitting", "structural": "ready_made", "Fit": "results", "StructuralFit": "results"}
    | dict.fromkeys(
        ("RecursiveLeastSquares", "Regression", "recursive_least_squares"), "least_squares"
    )
    | dict.fromkeys(("constant_acceleration", "constant_velocity"), "motion"),
)


def __dir__() -> list[str]:
    return list(__all__)
