"""Linear covariance models, Ω(p) = Σ pₖFₖ."""

from typing import TYPE_CHECKING

from altmin.core.lazy import lazy_names

if TYPE_CHECKING:
    from altmin.covariance.bases import (
        Basis,
        group_basis,
        polynomial_basis,
        spline_basis,
        toeplitz_basis,
    )
    from altmin.covariance.fitting import fit, nearest_precision
    from altmin.covariance.results import Fit, SampleFit
    from altmin.covariance.samples import fit_samples

__all__ = [
    "Basis",
    "Fit",
    "SampleFit",
    "fit",
    "fit_samples",
    "group_basis",
    "nearest_precision",
    "polynomial_basis",
    "spline_basis",
    "toeplitz_basis",
]

__getattr__ = lazy_names(
    __name__,
    dict.fromkeys(__all__, "bases")
    | {"fit": "fitting", "nearest_precision": "fitting", "fit_samples": "samples"}
    | {"Fit": "results", "SampleFit": "results"},
)


def __dir__() -> list[str]:
    return list(__all__)
