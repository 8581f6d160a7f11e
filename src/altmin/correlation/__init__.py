"""The nearest correlation matrix, under weights, fixed entries, bounds and an eigenvalue floor."""

from altmin.correlation.fitting import from_data, nearest, nearest_covariance, shrink
from altmin.correlation.pairs import pairwise
from altmin.correlation.repair import Repair

__all__ = ["Repair", "from_data", "nearest", "nearest_covariance", "pairwise", "shrink"]
