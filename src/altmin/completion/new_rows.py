"""More rows of a table, each by a ridge regression of its cells on the columns' loadings."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from altmin.completion import folding, tall
from altmin.completion.als import Problem, Settings, typical_root_weight
from altmin.completion.factors import Factors
from altmin.completion.sparse import Entries
from altmin.core.arrays import BoolArray, FloatArray


@dataclass(frozen=True, eq=False)
class Loadings:
    """The columns are the items of `factors`, which has no users."""

    factors: Factors
    settings: Settings
    typical: float

    @classmethod
    def of_factors(cls, problem: Problem, settings: Settings, fitted: Factors, side: int) -> Self:
        """For new rows on this `side` of a low-rank fit."""
        factors = replace(
            Factors.zeros((0, 0), fitted.rank, float),
            items=fitted.rows(1 - side),
            item_biases=fitted.biases(1 - side),
            mean=fitted.mean,
        )
        settings = replace(settings, bias_penalties=(settings.bias_penalties[side],) * 2)
        return cls(factors, settings, typical_root_weight(problem.side(side)))

    @classmethod
    def of_variables(cls, centred: FloatArray, observed: BoolArray, ridge: float) -> Self:
        """For a wide table, whose rows were the variables of a normal law with this `ridge`.

        A new row is one more variable, and is regressed on the `centred` ones, gaps filled.
        """
        # Orthogonal loadings span the same regression, and suit the solver's preconditioner.
        left, values, _ = np.linalg.svd(centred, full_matrices=False)
        rank, count = len(values), float(observed.sum(axis=0).mean())
        factors = Factors.zeros((0, len(centred)), rank, float)
        factors.items = tall.padded(left * values, float)
        return cls(factors, Settings(rank, ridge * count), math.sqrt(count))

    def __call__(self, rows: FloatArray) -> FloatArray:
        entries, users = Entries.of_table(rows)[0], np.arange(len(rows))
        # The kernel cannot take the read-only arrays of a model that joblib has mapped from disk.
        own = self.factors.resized(self.factors.rank)
        return cells_of(folding.refitted(own, entries, users, self.settings, self.typical))


def cells_of(factors: Factors) -> FloatArray:
    """The model's value for every user and item."""
    biases = np.add.outer(factors.user_biases, factors.item_biases)
    return np.asarray(factors.users @ factors.items.T + biases + factors.mean)
