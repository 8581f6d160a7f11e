"""Covariance models for measurements repeated at a network of sites."""

from altmin.spatial.comparison import compare
from altmin.spatial.fitting import fit
from altmin.spatial.grids import grid
from altmin.spatial.model import Model
from altmin.spatial.pairs import distances, pair_covariances
from altmin.spatial.validation import Validation

__all__ = ["Model", "Validation", "compare", "distances", "fit", "grid", "pair_covariances"]
