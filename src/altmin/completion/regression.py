"""Each gap from the other cells of its row, under a normal law whose covariance has a ridge.

It is factor analysis with as many factors as there are columns, fitted by EM. On tall tables that
does as well as a regression for each column, and no rank has to be chosen.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.convergence import Controls, Convergence
from altmin.core.loop import iterate
from altmin.core.rows import Conditioned, GappyRows
from altmin.core.symmetric import symmetric_part

# The variance of a level that is left free, for values of variance 1.
_FREE = 100.0


@dataclass(frozen=True, eq=False)
class Table:
    """`values` has NaN in its gaps. With `levels`, each row has a free level of its own."""

    values: FloatArray
    levels: bool

    @cached_property
    def rows(self) -> GappyRows:
        return GappyRows(~np.isnan(self.values))


@dataclass(frozen=True, eq=False)
class Law:
    """An iterate of EM, which minimises −2 log-likelihood / rows + ridge · tr Σ⁻¹."""

    table: Table
    ridge: float
    mean: FloatArray
    covariance: FloatArray

    @classmethod
    def first(cls, table: Table, ridge: float) -> "Law":
        size = table.values.shape[1]
        return cls(table, ridge, np.zeros(size), np.eye(size) + _FREE * table.levels)

    @cached_property
    def _given(self) -> Conditioned:
        return Conditioned(self.covariance, self.table.rows)

    @cached_property
    def _whitened(self) -> FloatArray:
        return self._given.whiten(self.table.values - self.mean)

    @cached_property
    def objective(self) -> float:
        given, squares = self._given, float(np.vdot(self._whitened, self._whitened))
        penalty = self.ridge * float(given.cholesky.inverse.trace())
        return (given.conditioner.logdet + squares) / len(self._whitened) + penalty

    @cached_property
    def following(self) -> "Law":
        """After one step of EM."""
        whitened, cholesky = self._whitened, self._given.cholesky
        count, size = whitened.shape
        shift = whitened.mean(axis=0, keepdims=True)
        moments = (whitened.T @ whitened - self._given.conditioner.projector_sum()) / count
        moments += np.eye(size) - shift.T @ shift
        covariance = cholesky.congruence(moments, inverse=False, transpose=False)
        covariance = symmetric_part(covariance) + self.ridge * np.eye(size)
        if self.table.levels:
            averages = covariance.mean(axis=0)
            covariance += averages.mean() + _FREE + 1 / size - np.add.outer(averages, averages)
        mean = self.mean + cholesky.apply(shift, inverse=False, transpose=False)[0]
        return replace(self, mean=mean, covariance=covariance)

    @cached_property
    def residual(self) -> float:
        """The size of the next step, relative to the covariance."""
        change = self.following.covariance - self.covariance
        whitened = self._given.cholesky.congruence(change, inverse=True, transpose=False)
        return float(np.linalg.norm(whitened)) / math.sqrt(len(whitened))

    def means(self) -> FloatArray:
        """Of every cell, given its row's observed ones."""
        filled = self._given.cholesky.apply(self._whitened.copy(), inverse=False, transpose=False)
        return filled + self.mean

    def variances(self) -> FloatArray:
        return np.maximum(self.covariance.diagonal() - self._given.explained(self.covariance), 0)

    def flatten(self, law: "Law") -> FloatArray:
        return np.append(law.covariance, law.mean)

    def restore(self, vector: FloatArray) -> "Law | None":
        size = len(self.mean)
        law = replace(self, mean=vector[-size:], covariance=vector[:-size].reshape(size, size))
        try:
            return law if math.isfinite(law.objective) else None
        except np.linalg.LinAlgError:
            return None

    def fitted(self, controls: Controls) -> tuple["Law", Convergence]:
        # Each iterate holds the next, so the first must be a copy that nothing else holds.
        return iterate(lambda law: replace(law.following), replace(self), controls, self)


def conditional_means(mean: FloatArray, covariance: FloatArray, rows: FloatArray) -> FloatArray:
    """`Law.means` for other rows than those of the fit."""
    return Law(Table(rows, False), 0.0, mean, covariance).means()
