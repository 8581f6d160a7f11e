"""The search for the best optimum of one size and structure, by trial runs on a sample."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from altmin.core.arrays import FloatArray, IntArray
from altmin.core.convergence import Controls, Convergence
from altmin.core.loop import iterate
from altmin.core.threads import in_parts
from altmin.mixture.collapse import Ending, run_without_collapse, typical_covariance
from altmin.mixture.em import Iterate, Mixtures, Rule, packed
from altmin.mixture.moves import after_splits, evident_splits, rearranged
from altmin.mixture.rows import Rows
from altmin.mixture.starts import scattered_starts
from altmin.mixture.structures import Structure
from altmin.mixture.training import Sample, Training

#: Log-likelihoods closer than this are taken for the same optimum.
_SAME = 0.02
#: A move has helped if it gains this much.
_GAIN = 0.1
MOST_RESTARTS = 36


@dataclass(frozen=True)
class _Heat:
    """Trial runs, best first. A sweep advances them all a few steps, and drops the worse half."""

    rows: Rows
    rule: Rule
    mixtures: Mixtures
    logliks: FloatArray
    n_steps: int
    dropped: tuple[FloatArray, ...] = ()

    @property
    def objective(self) -> float:
        return -float(self.logliks[0])

    @property
    def residual(self) -> float:
        """How many runs are left, the first sweep counting as one more."""
        return len(self.logliks) + 9.0 * (not self.dropped)

    def advanced(self) -> tuple[FloatArray, Mixtures]:
        def advance(first: int, end: int) -> tuple[FloatArray, Mixtures]:
            mixtures = self.mixtures.take(slice(first, end))
            for _ in range(self.n_steps):
                logliks, mixtures = self.rule.step(self.rows, mixtures, first)
            return logliks, mixtures

        count, k = self.mixtures.floored.shape
        work = self.n_steps * count * self.rows.work(k, self.rule.structure.is_diagonal)
        logliks, parts = zip(*in_parts(advance, count, work / 4), strict=True)
        return np.nan_to_num(np.concatenate(logliks), nan=-1e300), Mixtures.joined(parts)

    def sweep(self) -> "_Heat":
        logliks, mixtures = self.advanced()
        order = np.argsort(-logliks, kind="stable")
        distinct = order[np.r_[True, np.diff(logliks[order]) < -_SAME]]
        kept, dropped = np.split(distinct, [-(-len(order) // 2)])
        return _Heat(
            self.rows,
            self.rule,
            mixtures.take(kept),
            logliks[kept],
            self.n_steps + 2,
            (mixtures.components[dropped], *self.dropped),
        )


def has_settled(convergence: Convergence, within: float = _SAME / 2) -> bool:
    """Whether a run has stopped gaining enough to change a comparison."""
    history = convergence.history
    return len(history) > 4 and history[-5] - history[-1] < within


_ROUGH = Controls(1e-4, 200, callback=has_settled)


class Search:
    """Trial runs have a weak prior, so that none gains from a collapse. Finalists have `rule`."""

    def __init__(self, training: Training, rule: Rule, seed: int) -> None:
        self.training, self.rule, self.k = training, rule, len(rule.priors)
        self.generator = np.random.default_rng([seed, self.k])
        self.endings: list[Ending] = []
        #: A fit of the same rows, which shows how wide components are until there is an ending.
        self.guide: FloatArray | None = None

    @cached_property
    def sample(self) -> Sample:
        d, training = len(self.rule.floors), self.training
        size = max(2000, 2 ** int(np.log2(20 * self.k * (d + 5))), len(training.values) // 32)
        return training.sample(size)

    def _trial_rule(self, structure: Structure) -> Rule:
        d = len(self.rule.floors)
        covariance = self.sample.covariance * self.k ** (-2 / d) * 0.1
        if (guide := self.best if self.endings else self.guide) is not None:
            typical = typical_covariance(guide) * 0.3
            covariance = typical * min(1, (covariance.diagonal() / typical.diagonal()).max())
        count = 0.5 + 0.5 * d
        priors = packed(count, np.zeros((self.k, d)), count * covariance)
        return Rule(structure, self.rule.floors, priors)

    def fresh_starts(self, count: int) -> FloatArray:
        """Most first take some steps under a tighter structure, whose likelihood is smoother."""
        starts = scattered_starts(self.sample, self.k, count, self.generator)
        for kind, code in enumerate(("EEI", "EEE")[:count]):
            rule = self._trial_rule(Structure(code))
            heat = _Heat(self.sample.rows, rule, rule.started(starts[kind::3]), np.zeros(1), 6)
            starts[kind::3] = heat.advanced()[1].components
        return starts

    def from_labels(self, labels: IntArray, count: int | None) -> Iterate:
        """The start that a component per row gives, with −1 for none. Some may have no rows."""
        training, d = self.training, len(self.rule.floors)
        groups = pd.DataFrame(training.values - training.centre).groupby(labels)
        means = groups.mean().reindex(range(self.k)).to_numpy()
        variances = groups.var().reindex(range(self.k)).mean().fillna(0).to_numpy()
        start = packed(
            1 / self.k, np.nan_to_num(means), np.diag(variances + training.spreads**2 / 100)
        )
        is_empty = np.isnan(means).all(axis=1)
        # Components without labels get rows only if the others let go of theirs.
        known = None if is_empty.any() else labels
        if known is None and training.has_all_rows:
            rows = training.rows
        else:
            rows = Rows(training.values, training.centre, training.weights, known)
        if known is not None and (known >= 0).all():
            _, mixture = self.rule.step(rows, self.rule.started(start[None]))
            return Iterate(training.rows, self.rule, mixture)
        n_starts = (count or 12) if is_empty.any() else 1
        starts = scattered_starts(self.sample, self.k, n_starts, self.generator)
        starts[:, ~is_empty], starts[:, :, :d, :d] = start[~is_empty], start[0, :d, :d]
        rule = self._trial_rule(self.rule.structure)
        self.race(rule.step(rows, rule.started(starts))[1].components, 1)
        return self.start_on_all_rows()

    def race(self, starts: FloatArray, finalists: int) -> None:
        """Add the best few of `starts` to the endings, passing over some that collapse."""
        if len(starts) > finalists:
            rule = self._trial_rule(self.rule.structure)
            heat = _Heat(self.sample.rows, rule, rule.started(starts), np.zeros(len(starts)), 6)
            heat, _ = iterate(_Heat.sweep, heat, Controls(finalists, 100))
            starts = np.concatenate([heat.mixtures.components, *heat.dropped])
            finalists = len(heat.logliks)
        for start in starts[: finalists + 2]:
            state = Iterate(self.sample.rows, self.rule, self.rule.started(start[None]))
            self._add(ending := run_without_collapse(state, self.training, _ROUGH))
            finalists -= not ending.regularised.any()
            if not finalists:
                break

    def _add(self, ending: Ending) -> None:
        ranked = sorted([*self.endings, ending], key=lambda end: -end.score)
        scores: Any = np.array([end.score for end in ranked])
        self.endings = [
            ranked[i] for i in np.flatnonzero(np.r_[True, np.diff(scores) < -_SAME])[:3]
        ]

    @property
    def best(self) -> FloatArray:
        return np.asarray(self.endings[0].state.mixture.components[0])

    def explore(self, count: int | None) -> None:
        """Race `count` fresh starts, and then rearrangements of the best while they help."""
        if count is None:
            work = self.sample.rows.work(self.k, self.rule.structure.is_diagonal)
            count = int(np.clip(5e7 / work, 6, MOST_RESTARTS))
        self.race(self.fresh_starts(count if self.k > 1 else 1), 2)
        if self.k == 1 or count == 1:
            return
        failures = 0
        self._split_where_evident()
        for _ in range(self.k + 2):
            score = self.endings[0].score
            self.race(rearranged(self.best, self.sample, max(count // 2, 3), self.generator), 1)
            if self.endings[0].score > score + _GAIN:
                self._split_where_evident()
            elif (failures := failures + 1) == 2:
                break
        if self.sample.rows is not self.training.rows:
            # More rows settle close contests, and show clusters that were too small to see.
            close = [end for end in self.endings if end.score > self.endings[0].score - 5 - self.k]
            self.sample, self.endings = self.training.sample(6 * len(self.sample.points)), []
            self.race(np.concatenate([end.state.mixture.components for end in close]), 1)
            self._split_where_evident()

    def _split_where_evident(self) -> None:
        for _ in range(self.k):
            best = self.endings[0]
            if splits := evident_splits(best.state.mixture, self.sample):
                self.race(after_splits(self.best, splits), 1)
            if not self.endings[0].score > best.score + _GAIN:
                return

    def start_on_all_rows(self) -> Iterate:
        best, rows = self.endings[0].state, self.training.rows
        return best if best.rows is rows else Iterate(rows, self.rule, best.mixture)
