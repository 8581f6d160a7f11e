"""Linear covariance models, Ω(p) = Σ pₖFₖ."""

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
