"""What the adapters share: input with gaps, seeds, and one kind of warning."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from altmin import mixture
from altmin.core import errors
from altmin.core.arrays import FloatArray
from altmin.core.convergence import Controls, Convergence


class ConvergenceWarning(errors.ConvergenceWarning, exceptions.ConvergenceWarning):
    """A filter on either library's class catches it."""


class Estimator(BaseEstimator):
    """An iterative fit to rows with gaps."""

    tol: float
    max_iter: int

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _rows(self, data: Any, *, reset: bool = False, least: int = 1) -> FloatArray:
        if not reset:
            check_is_fitted(self)
        options = {"ensure_all_finite": "allow-nan", "ensure_min_samples": least}
        return np.asarray(validate_data(self, data, reset=reset, dtype=np.float64, **options))

    def _controls(self) -> Controls:
        errors.require_count("`max_iter`", self.max_iter, least=0)
        return Controls(self.tol, self.max_iter)

    def _record(self, *endings: Convergence) -> None:
        # scikit-learn also counts the iteration that finds nothing left to do.
        self.n_iter_ = min(max((one.sweeps for one in endings), default=0) + 1, self.max_iter)
        self.converged_ = all(one.converged for one in endings)
        for ending in endings if self.max_iter else ():
            ending.warn_if_failed(ConvergenceWarning, limit="max_iter")


def seed_of(random_state: Any) -> int:
    """None gives altmin's default, so that fits repeat."""
    if random_state is None or isinstance(random_state, Integral):
        return int(random_state or 0)
    return int(check_random_state(random_state).randint(2**31 - 1))


def quiet_mixture(rows: FloatArray, k: int, controls: Controls, **options: Any) -> mixture.Model:
    """`mixture.fit`, leaving it to the estimator to warn of the fit that it keeps."""
    with warnings.catch_warnings(action="ignore", category=errors.ConvergenceWarning):
        return mixture.fit(
            rows,
            k,
            tol=controls.tol,
            max_sweeps=controls.max_sweeps,
            callback=controls.callback,
            **options,
        )
