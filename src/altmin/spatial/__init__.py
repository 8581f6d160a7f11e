"""Covariance models for measurements repeated at a network of sites."""

from altmin.spatial.fitting import fit
from altmin.spatial.model import Model
from altmin.spatial.pairs import pair_covariances

__all__ = ["Model", "fit", "pair_covariances"]
