"""Conditioning on rows with gaps, for callers that need each row back in its place."""

import numpy as np

from altmin.core.arrays import BoolArray, FloatArray
from altmin.core.cholesky import Cholesky
from altmin.core.conditioning import Conditioner
from altmin.core.gaps import Patterns, owners_of


class GappyRows:
    """The gap patterns of a table, which can then be conditioned under any covariance."""

    def __init__(self, observed: BoolArray) -> None:
        self.observed = observed
        self.patterns, self.order = Patterns.of(observed)
        self.place = np.argsort(self.order)
        self.pattern = owners_of(self.patterns.row_starts)[self.place]


class Conditioned:
    """`rows` under a `covariance`. The notation is that of `altmin.core.conditioning`."""

    def __init__(self, covariance: FloatArray, rows: GappyRows) -> None:
        self.cholesky, self._rows = Cholesky(covariance), rows
        self.conditioner = Conditioner(self.cholesky, rows.patterns)

    def whiten(self, values: FloatArray) -> FloatArray:
        """LᵀQz for each row z of `values`, whatever its gaps hold."""
        rows = self._rows
        return self.conditioner.whiten(np.where(rows.observed, values, 0.0)[rows.order])[rows.place]

    def weights(self, values: FloatArray) -> FloatArray:
        """Qz for each row. Its product with a variable's covariances is that variable's mean."""
        return self.cholesky.apply(self.whiten(values), inverse=True, transpose=True)

    def explained(self, covariances: FloatArray) -> FloatArray:
        """For each row, the variance that it explains of each variable with these `covariances`."""
        return self.conditioner.explained(covariances)[self._rows.pattern]
