"""Entries set aside to judge a fit on the rest."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from altmin.completion import metrics, top
from altmin.completion.als import Problem
from altmin.completion.factors import Factors
from altmin.completion.sparse import Entries, stretches
from altmin.core.arrays import FloatArray, IntArray

LEAST_ENTRIES, _MOST_HELD, LIST_LENGTH = 4, 200_000, 10


@dataclass(frozen=True, eq=False)
class Holdout:
    """`limits` are those of the ratings' scale, in standard deviations."""

    training: Problem
    held: Entries
    places: IntArray
    limits: tuple[float, float]

    @classmethod
    def of(cls, entries: Entries, implicit: bool, limits: tuple[float, float], seed: int) -> Self:
        """A tenth of the entries, or fewer where that many would only cost time."""
        generator, n = np.random.default_rng(seed), len(entries)
        count = max(n // 10, min(n // 4, 50))
        if implicit:
            # Ranking for a user meets every item, so only as many users as cost a sweep or two.
            share = max(4000, 100 * n / entries.n_items) / entries.shape[0]
            is_asked = generator.random(entries.shape[0]) < share
            is_asked[entries.users.counts.argmax()] = True
            pool = np.flatnonzero(np.repeat(is_asked, entries.users.counts))
            places = generator.choice(pool, max(len(pool) * count // n, 1), False, shuffle=False)
        else:
            places = generator.choice(n, min(count, _MOST_HELD), replace=False, shuffle=False)
        return cls.at(entries, np.sort(places), implicit, limits)

    @classmethod
    def at(
        cls, entries: Entries, places: IntArray, implicit: bool, limits: tuple[float, float]
    ) -> Self:
        training, held = entries.split(places)
        return cls(Problem(training, implicit), held, places, limits)

    @cached_property
    def owners(self) -> Any:
        return self.held.owners()

    @cached_property
    def _seen(self) -> Entries:
        return self.training.entries.of_users(self.owners)

    def residuals(self, factors: Factors) -> FloatArray:
        scores = factors.scores(self.owners, self.held.rows.columns)
        return np.asarray(self.held.rows.values - np.clip(scores, *self.limits))

    def error(self, losses: FloatArray) -> float:
        """The RMSE, or minus the NDCG for implicit feedback."""
        return float(losses.mean() if self.training.implicit else np.sqrt(losses.mean()))

    def losses(self, factors: Factors) -> FloatArray:
        """Each entry's weighted square, or minus each user's NDCG."""
        if not self.training.implicit:
            weights = self.held.weights
            return np.asarray(self.residuals(factors) ** 2 * weights / weights.mean(dtype=float))
        users, owners = np.unique(self.owners, return_inverse=True)
        found, _ = top.ranked(
            factors, self._seen, users.astype(np.intp), LIST_LENGTH, implicit=True
        )
        return -metrics.recall_and_ndcg(found, owners, self.held.rows.columns, LIST_LENGTH)[1]

    def squares_by_rank(self, factors: Factors) -> FloatArray:
        """The mean squared error of the first 1, 2, … components."""
        sums, rows, weights = np.zeros(factors.rank), self.held.rows, self.held.weights
        for part in stretches(len(self.held), 2**18 // factors.rank):
            users, items = self.owners[part], rows.columns[part]
            scores = (factors.users[users] * factors.items[items])[:, : factors.rank]
            scores[:, 0] += factors.user_biases[users] + factors.item_biases[items] + factors.mean
            errors = np.clip(np.cumsum(scores, axis=1), *self.limits) - rows.values[part, None]
            sums += np.einsum("i,ij->j", weights[part], errors**2)
        return np.asarray(sums / weights.sum())
