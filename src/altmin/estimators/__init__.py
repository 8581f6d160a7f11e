"""Adapters with scikit-learn's interface. All take NaN for a missing cell."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ImportError("altmin.estimators needs scikit-learn: pip install 'altmin[sklearn]'")

from altmin.estimators.covariance import EMCovariance
from altmin.estimators.imputer import LowRankImputer
from altmin.estimators.mixture import GaussianMixture

__all__ = ["EMCovariance", "GaussianMixture", "LowRankImputer"]
