"""Figures, as functions of a result. Each returns a Matplotlib figure."""

from altmin.plot.covariance import matrix_fit
from altmin.plot.files import save
from altmin.plot.spatial import covariance_curve

__all__ = ["covariance_curve", "matrix_fit", "save"]
