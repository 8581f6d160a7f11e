"""The gaps of a standardised table: by regression, by low-rank factors, or by a blend of both.

Held-out cells choose the ridge, the factors' settings and the blend, and scale the variances.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from altmin.completion.regression import Law, Table, conditional_means
from altmin.core.arrays import FloatArray, IntArray
from altmin.core.convergence import Controls, Convergence
from altmin.core.resources import blas_threads_for

_TRIAL = Controls(0.03, 10)
_LEAST_RIDGE = 1e-9
#: The regression is left out past this many operations a sweep, and factors below this size.
_MOST_WORK, _LEAST_CELLS, _LEAST_SIDE = 3e10, 3000, 20
_LEAST_HELD, _MOST_FOLDS = 2000, 10

#: From rows with gaps to the mean of each cell, given its own row alone.
RowRule = Callable[[FloatArray], FloatArray]


@dataclass(frozen=True, eq=False)
class _Fills:
    """Every cell's mean and variance, from all the data; and the first fold's, from the rest."""

    means: FloatArray
    variances: Any
    held_means: FloatArray
    held_variances: Any
    convergence: Convergence
    #: Makes the rule for more rows of the table as it was given.
    extend: Callable[[], RowRule]


@dataclass(frozen=True, eq=False)
class Blend:
    """The mean of each gap, its variance if that was wanted, and the estimates by their shares."""

    means: FloatArray
    variances: Any
    parts: list[tuple[float, _Fills]]

    @property
    def endings(self) -> list[Convergence]:
        return [part.convergence for _, part in self.parts]

    def rules(self) -> list[tuple[float, RowRule]]:
        return [(share, part.extend()) for share, part in self.parts if share]


def standard_fills(
    values: FloatArray, with_variances: bool, controls: Controls, seed: int
) -> Blend:
    is_wide = values.shape[1] > len(values)
    tall = np.ascontiguousarray(values.T if is_wide else values)
    generator, (n_rows, size) = np.random.default_rng(seed), tall.shape
    # More rows than this would not change the choice.
    sample = np.sort(generator.permutation(n_rows)[: max(40 * size, 5000)])
    folds = _folds(tall, sample, generator)
    gaps = np.isnan(tall[sample]).sum(axis=1)
    work = np.sum(np.minimum(gaps + 0.1 * size, size - gaps) ** 3) + 4.0 * len(sample) * size**2
    candidates = []
    if work < _MOST_WORK:
        with blas_threads_for(size):
            candidates.append(
                _by_regression(Table(tall, is_wide), sample, folds, with_variances, controls)
            )
    if not candidates or (
        size >= _LEAST_SIDE and np.count_nonzero(~np.isnan(tall)) >= _LEAST_CELLS
    ):
        candidates.append(_by_factors(tall, is_wide, folds[0], controls, seed))
    first, last, truth = candidates[0], candidates[-1], tall.flat[folds[0]]
    apart = last.held_means - first.held_means
    share = (
        np.clip(apart @ (truth - first.held_means) / (apart @ apart), 0, 1) if apart.any() else 0
    )
    means, variances = first.means + share * (last.means - first.means), np.ones((1, 1))
    if with_variances:
        squares = np.sum((truth - first.held_means - share * apart) ** 2)
        # A few held-out cells leave the model's own variances nearly as they are.
        expected = np.broadcast_to(first.held_variances, truth.shape)
        prior = 10 * expected.mean() * (len(truth) < 200)
        variances = (
            first.variances * np.ones((1, 1)) * (squares + prior) / (expected.sum() + prior or 1)
        )
    parts = list(zip((1 - float(share), float(share)), candidates, strict=False))
    return Blend(means.T, variances.T, parts) if is_wide else Blend(means, variances, parts)


def _folds(table: FloatArray, rows: IntArray, generator: np.random.Generator) -> list[IntArray]:
    """Tenths of the observed cells in these `rows`, as flat places. A small table gets several."""
    which, columns = np.nonzero(~np.isnan(table[rows]))
    places = generator.permutation(rows[which] * table.shape[1] + columns)
    size = max(len(places) // 10, 1)
    count = min(-(-_LEAST_HELD // size), _MOST_FOLDS, len(places))
    return [np.sort(places[k * size : (k + 1) * size]) for k in range(count)]


def _by_regression(
    table: Table, sample: IntArray, folds: list[IntArray], with_variances: bool, controls: Controls
) -> _Fills:
    size, part = table.values.shape[1], table.values[sample]
    places = [np.searchsorted(sample, fold // size) * size + fold % size for fold in folds]
    laws = []
    for own in places:
        (hidden := part.copy()).flat[own] = np.nan
        laws.append(Law.first(Table(hidden, table.levels), 1.0))
    best, least, ridge = laws, np.inf, 1.0
    while ridge > _LEAST_RIDGE:
        laws = [replace(law, ridge=ridge).fitted(_TRIAL)[0] for law in best]
        error = sum(
            np.sum((law.means().flat[own] - part.flat[own]) ** 2)
            for law, own in zip(laws, places, strict=True)
        )
        if error < least:
            best = laws
        if error > (1 - 1e-3) * least:
            break
        step = 10.0 if error < 0.5 * least < np.inf else 3.0
        least, ridge = error, ridge / step
    law, convergence = replace(best[0], table=table).fitted(controls)
    means, held_means = law.means(), best[0].means().flat[places[0]]
    variances = law.variances() if with_variances else None
    held_variances = best[0].variances().flat[places[0]] if with_variances else None

    def extend() -> RowRule:
        if not table.levels:
            return partial(conditional_means, law.mean, law.covariance)
        from altmin.completion.new_rows import Loadings

        return Loadings.of_variables(means - law.mean, table.rows.observed, law.ridge)

    return _Fills(means, variances, held_means, held_variances, convergence, extend)


def _by_factors(
    table: FloatArray, is_wide: bool, fold: IntArray, controls: Controls, seed: int
) -> _Fills:
    from altmin.completion.als import Problem, Settings, alternate
    from altmin.completion.holdout import Holdout
    from altmin.completion.new_rows import Loadings, cells_of
    from altmin.completion.sparse import Entries
    from altmin.completion.training import validated

    entries, places = Entries.of_table(table)
    holdout = Holdout.at(entries, np.searchsorted(places, fold), False, (-np.inf, np.inf))
    settings, factors, found = validated(
        holdout, Settings(1, 1.0), ["rank", "regularization"], seed, controls.progress
    )
    held_means = holdout.held.rows.values - holdout.residuals(factors)
    problem = Problem(entries, False)
    convergence = alternate(problem, settings, factors, controls)[1]
    extend = partial(Loadings.of_factors, problem, settings, factors, int(is_wide))
    variance = found.error**2
    return _Fills(cells_of(factors), variance, held_means, variance, convergence, extend)
