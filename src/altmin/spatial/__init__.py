"""Covariance models for measurements repeated at a network of sites."""

from altmin.spatial.fitting import fit
from altmin.spatial.model import Model
from altmin.spatial.pairs import distances, pair_covariances

__all__ = ["Model", "distances", "fit", "pair_covariances"]
