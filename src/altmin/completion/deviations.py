"""How far a new rating lies from its prediction, learned from held-out errors."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from altmin.completion.factors import Factors
from altmin.completion.holdout import Holdout
from altmin.core.arrays import FloatArray, IntArray


@dataclass(frozen=True)
class Deviations:
    """The variance is c₀ + c₁/(3 + the user's count) + c₂/(3 + the item's).

    With no count at all, it is at least the biases' error plus the variance of the unknown bias.
    """

    coefficients: tuple[float, ...]
    baseline: float
    biases: tuple[float, ...]

    @classmethod
    def of(cls, holdout: Holdout, factors: Factors, baseline_error: float) -> Self:
        from scipy.optimize import nnls

        entries = holdout.training.entries
        counts = (
            entries.users.counts[holdout.owners],
            entries.item_counts[holdout.held.rows.columns],
        )
        terms, squares = _terms(*counts), holdout.residuals(factors) ** 2
        size = float(squares.mean()) or 1.0
        coefficients = size * nnls(terms, squares / size)[0]
        biases = (
            float(np.var(own, dtype=float)) for own in (factors.user_biases, factors.item_biases)
        )
        return cls(tuple(coefficients.tolist()), baseline_error**2, tuple(biases))

    def at(self, user_counts: IntArray, item_counts: IntArray) -> FloatArray:
        is_new = np.column_stack([user_counts, item_counts]) == 0
        floors = is_new.any(axis=1) * self.baseline + is_new @ np.array(self.biases)
        variances = _terms(user_counts, item_counts) @ np.array(self.coefficients)
        return np.asarray(np.sqrt(np.maximum(variances, floors)))


def _terms(user_counts: IntArray, item_counts: IntArray) -> FloatArray:
    return np.column_stack(
        [np.ones(len(user_counts)), 1 / (3 + user_counts), 1 / (3 + item_counts)]
    )
