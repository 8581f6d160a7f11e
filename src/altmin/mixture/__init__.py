"""Gaussian mixtures by EM, with mclust's 14 covariance structures."""

from altmin.mixture.fitting import fit
from altmin.mixture.model import Model
from altmin.mixture.priors import Prior

__all__ = ["Model", "Prior", "fit"]
