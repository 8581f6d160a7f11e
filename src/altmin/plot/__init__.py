"""Figures, as functions of a result. Each returns a Matplotlib figure."""

from altmin.plot.covariance import matrix_fit
from altmin.plot.files import save
from altmin.plot.maps import prediction_map, site_map
from altmin.plot.report import report
from altmin.plot.spatial import covariance_curve, directional_curves

__all__ = [
    "covariance_curve",
    "directional_curves",
    "matrix_fit",
    "prediction_map",
    "report",
    "save",
    "site_map",
]
