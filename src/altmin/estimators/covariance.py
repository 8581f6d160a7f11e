"""The mean and covariance of data with gaps, as a mixture of one component."""

# ruff: noqa: N803  scikit-learn calls the data X.

from typing import Any, Self

import numpy as np
from sklearn.covariance import EmpiricalCovariance

from altmin.core.arrays import FloatArray
from altmin.core.cholesky import Cholesky
from altmin.core.errors import DataWarning, require_choice, warn
from altmin.core.rows import Conditioned, GappyRows
from altmin.estimators.base import Estimator, quiet_mixture
from altmin.mixture import Model


class EMCovariance(Estimator, EmpiricalCovariance):
    """The maximum-likelihood `location_` and `covariance_`, from the observed cells.

    `covariance_` is positive definite. Where the maximum is not, it is regularised, with a warning.
    """

    def __init__(
        self,
        *,
        store_precision: bool = True,
        assume_centered: bool = False,
        tol: float = 1e-6,
        max_iter: int = 5000,
    ) -> None:
        self.store_precision = store_precision
        self.assume_centered = assume_centered
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimate `location_` and `covariance_` from the rows of `X`. `y` is ignored."""
        for name in ("store_precision", "assume_centered"):
            require_choice(name, getattr(self, name), (True, False))
        rows = self._rows(X, reset=True, least=2)
        # With their mirror images, the rows have a zero mean and the same likelihood there.
        model = quiet_mixture(
            np.r_[rows, -rows] if self.assume_centered else rows, 1, self._controls()
        )
        if model.fitted and model.fitted.regularised:
            warn(
                "The likeliest covariance is singular, as with too few rows, so it is regularised.",
                DataWarning,
            )
        self.location_ = np.zeros(rows.shape[1]) if self.assume_centered else model.means[0].copy()
        self.covariance_ = model.covariances[0].copy()
        self.precision_ = self.get_precision() if self.store_precision else None
        self._record(model.convergence)
        return self

    def get_precision(self) -> FloatArray:
        """The inverse of `covariance_`."""
        return Cholesky(self.covariance_).inverse

    def score(self, X_test: Any, y: Any = None) -> float:
        """The mean log-density of the rows' observed cells."""
        rows = self._rows(X_test)
        model = Model(np.ones(1), self.location_[None], self.covariance_[None])
        return float(model.logpdf(rows).mean())

    def mahalanobis(self, X: Any) -> FloatArray:
        """Each row's squared distance over its observed cells: χ², with a degree for each."""
        rows = self._rows(X)
        given = Conditioned(self.covariance_.copy(), GappyRows(~np.isnan(rows)))
        return np.asarray(np.square(given.whiten(rows - self.location_)).sum(axis=1))
