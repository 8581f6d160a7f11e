"""The conjugate prior that a user may ask for."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from altmin.core.devices import is_positive_definite
from altmin.core.errors import InputError
from altmin.core.symmetric import averaged
from altmin.io.matrices import in_row_order, reordered, square_matrix
from altmin.io.tables import numeric_array
from altmin.mixture.em import Rule, packed
from altmin.mixture.training import Training


@dataclass(frozen=True)
class Prior:
    """For each component, Σ ~ inverse Wishart(`dof`, `scale`) and μ ~ N(`mean`, Σ / `shrinkage`).

    By default `mean` is the data's, `dof` is d + 2, and `scale` is their covariance over k^(2/d)
    (Fraley and Raftery, 2007).
    """

    shrinkage: float = 0.01
    dof: float | None = None
    mean: Any = None
    scale: Any = None

    def added_to(self, rule: Rule, training: Training) -> Rule:
        k, size, _ = rule.priors.shape
        d, (mean, covariance) = size - 1, training.mean_and_covariance
        dof, scale = d + 2 if self.dof is None else self.dof, covariance / k ** (2 / d)
        if not all(
            isinstance(one, Real) and 0 <= float(one) < np.inf for one in (self.shrinkage, dof)
        ):
            raise InputError("The prior's `shrinkage` and `dof` must be numbers, zero or more.")
        if self.mean is not None:
            mean = np.atleast_1d(numeric_array(self.mean, "The prior's mean"))
            if mean.shape != (d,) or np.isnan(mean).any():
                raise InputError(f"The prior's mean must be {d} numbers.")
            mean = mean - training.centre
        if self.scale is not None:
            what = "The prior's scale"
            scale = averaged(np.atleast_2d(numeric_array(self.scale, what)), what)
            if scale.shape != (d, d) or not is_positive_definite(scale):
                raise InputError(f"{what} must be a positive definite {d} × {d} matrix.")
        priors = packed(dof + d + 2, np.broadcast_to(mean, (k, d)), scale)
        return replace(rule, priors=priors, shrinkage=float(self.shrinkage))


def checked_prior(option: Any, columns: "pd.Index[Any] | None") -> Prior | None:
    """The prior, with any labelled parts in the order of `columns`."""
    if option is None or isinstance(option, bool | np.bool_):
        return Prior() if option else None
    if not isinstance(option, Prior):
        raise InputError(f"`prior` is {option!r}, but must be True, False or a `mixture.Prior`.")
    mean, scale = option.mean, option.scale
    if isinstance(mean, pd.Series):
        mean = in_row_order(mean, mean.index, columns, "The prior's mean")
    if isinstance(scale, pd.DataFrame):
        scale = reordered(*square_matrix(scale, "The prior's scale"), columns, "The prior's scale")
    return replace(option, mean=mean, scale=scale)
