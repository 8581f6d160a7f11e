"""`completion.impute` as a transformer."""

# ruff: noqa: N803  scikit-learn calls the data X.

from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from altmin.completion.imputation import Imputer
from altmin.core.arrays import FloatArray
from altmin.core.errors import DataWarning, listing, warn
from altmin.estimators.base import Estimator, seed_of


class LowRankImputer(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Fill each gap from the other cells of its row, by what `fit` learned of the columns.

    Held-out cells, which `random_state` picks, choose the rank and the penalties. The columns may
    be in any units, and the rows of the fit need have no gaps.
    """

    def __init__(
        self, *, tol: float = 1e-2, max_iter: int = 1000, random_state: Any = None
    ) -> None:
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from `X` how its columns go together. `y` is ignored."""
        rows = self._rows(X, reset=True)
        self.imputer_ = Imputer.of(rows, self._controls(), seed_of(self.random_state))
        if (is_empty := np.isnan(rows).all(axis=0)).any():
            names = listing(self.get_feature_names_out()[is_empty])
            warn(f"The columns {names} have no values. Their gaps get zeros.", DataWarning)
        self._record(*self.imputer_.endings)
        return self

    def transform(self, X: Any) -> FloatArray:
        """A filled copy. No row affects another, and an empty one gets the means of the fit."""
        rows = self._rows(X)
        return self.imputer_.filled(rows)
