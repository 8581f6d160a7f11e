"""Starts for a mixture, from `init_params` and the `*_init` values."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import sklearn.mixture
from sklearn.impute import SimpleImputer
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils import check_random_state

from altmin.core.arrays import FloatArray
from altmin.core.convergence import Controls
from altmin.core.devices import is_positive_definite
from altmin.core.errors import InputError
from altmin.core.symmetric import averaged
from altmin.estimators.base import quiet_mixture
from altmin.estimators.shapes import expanded
from altmin.io.tables import numeric_array
from altmin.mixture import Model

if TYPE_CHECKING:
    from altmin.estimators.mixture import GaussianMixture

INIT_PARAMS = ("auto", "kmeans", "k-means++", "random", "random_from_data")


def starts(own: "GaussianMixture", rows: FloatArray) -> Iterator[Model | None]:
    """None asks for the search."""
    is_given = [one is not None for one in (own.weights_init, own.means_init, own.precisions_init)]
    is_auto, kind, k = own.init_params == "auto", own.covariance_type, own.n_components
    if is_auto and not any(is_given):
        yield None
        return
    filler = SimpleImputer(keep_empty_features=True).set_output(transform="default")
    points = filler.fit_transform(rows)
    from_means = is_auto and own.means_init is not None
    # With no iterations, it only checks what is given and makes up the rest.
    first = sklearn.mixture.GaussianMixture(
        k,
        covariance_type=kind,
        # Some starts give a component one row, and so no variance of its own.
        reg_covar=own.reg_covar or 1e-6 * min(filter(None, points.var(axis=0)), default=1.0),
        max_iter=0,
        init_params="random_from_data" if from_means else "kmeans" if is_auto else own.init_params,
        weights_init=own.weights_init,
        means_init=own.means_init,
        random_state=check_random_state(own.random_state),
    )
    for _ in range(1 if from_means or all(is_given) else own.n_init):
        weights, means = first.fit(points).weights_, first.means_
        covariances = expanded(first.covariances_, kind, *means.shape)
        if from_means and not all(is_given):
            # Those of k-means would be in another order than the given means.
            labels = pairwise_distances_argmin(points, means)
            near = quiet_mixture(rows, k, Controls(0, 0), covariance=kind, start=labels)
            weights = near.weights if own.weights_init is None else weights
            covariances = near.covariances
        if own.precisions_init is not None:
            covariances = _inverses(own.precisions_init, kind, first)
        yield Model(weights / weights.sum(), means, covariances)


def _inverses(precisions: Any, kind: str, like: Any) -> FloatArray:
    what, shape = "`precisions_init`", like.covariances_.shape
    given = numeric_array(precisions, what)
    if given.shape != shape:
        raise InputError(f"{what} has shape {given.shape}, but must have {shape}.")
    matrices = [averaged(one, what) for one in expanded(given, kind, *like.means_.shape)]
    if not all(map(is_positive_definite, matrices)):
        raise InputError(f"{what} must be positive definite.")
    return np.asarray(np.linalg.inv(matrices), dtype=float)
