"""`mixture.fit` under the names of scikit-learn's `GaussianMixture`."""

# ruff: noqa: N803  scikit-learn calls the data X.

import math
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from altmin.core import criteria
from altmin.core.arrays import FloatArray, IntArray
from altmin.core.convergence import Controls, Convergence
from altmin.core.errors import InputError, require_choice, require_count
from altmin.estimators.base import Estimator, quiet_mixture, seed_of
from altmin.estimators.shapes import COVARIANCE_TYPES, compact, expanded
from altmin.estimators.starts import INIT_PARAMS, starts
from altmin.mixture import Model
from altmin.mixture.ridge import with_ridge
from altmin.mixture.search import MOST_RESTARTS
from altmin.mixture.structures import Structure


class GaussianMixture(DensityMixin, Estimator):
    """A Gaussian mixture with scikit-learn's arguments and attributes, for data with gaps too.

    Parameters
    ----------
    tol
        The length of an EM step at which to stop. A step gains about its square in
        `lower_bound_`, so this is stricter than scikit-learn's rule.
    reg_covar
        Added to every variance at each step, in place of altmin's own guard against a collapse.
    init_params
        "auto" is altmin's search for the best optimum. Any other gives the start that
        scikit-learn would take. With that, or any of the `*_init` values, there is no search.
    n_init
        How many of those starts to try, or the least number of trial runs in the search.
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-6,
        reg_covar: float = 0.0,
        max_iter: int = 5000,
        n_init: int = 1,
        init_params: str = "auto",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the mixture to the rows of `X`, in which NaN is a gap. `y` is ignored."""
        self._check_options()
        controls = replace(self._controls(), callback=self._report if self.verbose else None)
        is_warm = self.warm_start and hasattr(self, "converged_")
        rows = self._rows(X, reset=not is_warm, least=2)
        fits = (
            self._fitted_from(rows, start, controls)
            for start in ([self.model_] if is_warm else starts(self, rows))
        )
        scored = ((float(model.logpdf(rows).sum()), model, ending) for model, ending in fits)
        loglik, model, ending = max(scored, key=lambda one: one[0])
        self._keep(model)
        self._record(ending)
        # The history leaves out constant columns, which add the same to every iterate.
        logliks = loglik + ending.history[-1] - np.array(ending.history[: self.n_iter_])
        self.lower_bounds_ = (logliks / len(rows)).tolist()
        self.lower_bound_ = self.lower_bounds_[-1] if self.n_iter_ else -math.inf
        return self

    def _check_options(self) -> None:
        for name in ("n_components", "n_init", "verbose_interval"):
            require_count(f"`{name}`", getattr(self, name), least=1)
        require_choice("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        require_choice("init_params", self.init_params, INIT_PARAMS)
        require_choice("warm_start", self.warm_start, (True, False))
        if not (isinstance(self.reg_covar, Real) and 0 <= self.reg_covar < math.inf):
            raise InputError(
                f"`reg_covar` is {self.reg_covar!r}, but must be a number, zero or more."
            )

    def _report(self, convergence: Convergence) -> None:
        if convergence.sweeps % self.verbose_interval == 0:
            print(f"{convergence.summary()}, log-likelihood {-convergence.history[-1]:,.3f}")

    def _fitted_from(
        self, rows: FloatArray, start: Model | None, controls: Controls
    ) -> tuple[Model, Convergence]:
        k, kind = self.n_components, self.covariance_type
        if start is not None and start.n_components != k:
            raise InputError(f"`warm_start` needs the {start.n_components} components, not {k}.")
        if start is None or not self.reg_covar:
            # Asking for more trial runs must never give fewer than the search makes by itself.
            restarts = "auto" if self.n_init == 1 else max(self.n_init, MOST_RESTARTS)
            options = {"restarts": restarts, "seed": seed_of(self.random_state)}
            start = quiet_mixture(rows, k, controls, covariance=kind, start=start, **options)
            # A constant column gets a variance of its own, which a sphere has no place for.
            is_uneven = kind == "spherical" and start.fitted and start.fitted.redundant
            if not (self.reg_covar or is_uneven):
                return start, start.convergence
            widened = start.covariances + self.reg_covar * np.eye(rows.shape[1])
            start = Model(start.weights, start.means, widened)
        return with_ridge(rows, start, Structure.named(kind), self.reg_covar, controls)

    def _keep(self, model: Model) -> None:
        roots = np.triu(np.linalg.inv(np.linalg.cholesky(model.covariances).mT))
        self.weights_, self.means_ = model.weights.copy(), model.means.copy()
        self.covariances_, self.precisions_cholesky_, self.precisions_ = (
            compact(one, self.covariance_type)
            for one in (model.covariances, roots, roots @ roots.mT)
        )

    @property
    def model_(self) -> Model:
        """`weights_`, `means_` and `covariances_` as a `mixture.Model`, which can also `impute`."""
        check_is_fitted(self)
        covariances = expanded(self.covariances_, self.covariance_type, *np.shape(self.means_))
        return Model(self.weights_, self.means_, covariances)

    def fit_predict(self, X: Any, y: Any = None) -> IntArray:
        """Fit the mixture to `X`, and return the likeliest component of each row."""
        return self.fit(X).predict(X)

    def predict(self, X: Any) -> IntArray:
        """The likeliest component of each row."""
        return np.asarray(self.model_.predict(self._rows(X)))

    def predict_proba(self, X: Any) -> FloatArray:
        """Rows × components: the probability that each row came from each."""
        return np.asarray(self.model_.predict_proba(self._rows(X)))

    def score_samples(self, X: Any) -> FloatArray:
        """The log-density of each row's observed cells."""
        return np.asarray(self.model_.logpdf(self._rows(X)))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-density of the rows' observed cells."""
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1) -> tuple[FloatArray, IntArray]:
        """Draws and their components, sorted by component."""
        require_count("`n_samples`", n_samples, least=1)
        seed = seed_of(check_random_state(self.random_state))
        draws, components = self.model_.simulate(n_samples, seed=seed, return_components=True)
        order = np.argsort(components, kind="stable")
        return draws[order], components[order]

    def _n_parameters(self) -> int:
        k, d = self.means_.shape
        return int(k - 1 + k * d + Structure.named(self.covariance_type).n_parameters(k, d))

    def aic(self, X: Any) -> float:
        """Akaike's information criterion on `X`. Lower is better."""
        return criteria.aic(float(self.score_samples(X).sum()), self._n_parameters())

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion on the rows of `X` with a value. Lower is better."""
        count = int(np.count_nonzero(~np.isnan(self._rows(X)).all(axis=1)))
        return criteria.bic(float(self.score_samples(X).sum()), self._n_parameters(), count)
