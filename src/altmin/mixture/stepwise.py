"""EM on some of the rows at a time (Cappé and Moulines, 2009)."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.convergence import Controls
from altmin.core.loop import Stop, iterate
from altmin.mixture.collapse import Ending, run_without_collapse
from altmin.mixture.em import Iterate, Mixtures, Rule, merged
from altmin.mixture.rows import Rows
from altmin.mixture.training import Training


def blended_step(rule: Rule, rows: Rows, mixture: Mixtures, rate: float) -> Mixtures:
    """The mixture whose moments have moved at `rate` towards those of `rows`."""
    sums, _ = rows.sums(mixture.components, mixture.whiteners, rule.structure.is_diagonal)
    old, new = mixture.components.copy(), rule.moments(sums, mixture)[0]
    old[..., -1, -1] *= 1 - rate
    new[..., -1, -1] *= rate
    moments = merged(old, new)
    if rule.structure.is_diagonal:
        moments[..., :-1, :-1] *= np.eye(rows.d)
    return rule.settled(moments, moments[..., -1, -1].copy(), mixture)


def updated(rule: Rule, rows: Rows, components: FloatArray, rate: float) -> Mixtures:
    """After one more chunk. A component with too few rows for a covariance keeps its own.

    One that was regularised does not shrink.
    """
    before = rule.started(components[None])
    after = blended_step(rule, rows, before, rate).components
    is_sparse = after[0, :, -1, -1] * rows.total / rate < 2 * rows.d + 2
    volumes = np.linalg.slogdet([after[0, :, :-1, :-1], before.components[0, :, :-1, :-1]])[1]
    is_sparse[list(rule.supported)] |= (volumes[0] < volumes[1])[list(rule.supported)]
    after[0, is_sparse, :-1, :-1] = before.components[0, is_sparse, :-1, :-1]
    return rule.settled(after, after[..., -1, -1].copy(), before)


def _batches(training: Training, size: int, generator: np.random.Generator) -> Iterator[Rows]:
    """All rows once, in random batches that each weigh as much as the whole, as priors need."""
    count = len(training.values)
    for picks in np.array_split(generator.permutation(count), -(-count // size)):
        weights = np.ones(len(picks)) if training.weights is None else training.weights[picks]
        known = None if training.known is None else training.known[picks]
        weights *= training.rows.total / weights.sum()
        yield Rows(training.values[picks], training.centre, weights, known)


def run_in_batches(
    start: Iterate, training: Training, controls: Controls, size: int, seed: int
) -> Ending:
    """A sweep passes over all rows. The run ends at the first one that gains under 1e-5 a row."""
    generator, counter = np.random.default_rng(seed), itertools.count(2)

    def sweep(state: Iterate) -> Iterate:
        mixture = state.mixture
        for batch in _batches(training, size, generator):
            mixture = blended_step(state.rule, batch, mixture, next(counter) ** -0.7)
        # A step on all rows takes out most of the batches' noise.
        following = Iterate(state.rows, state.rule, state.rule.step(state.rows, mixture)[1])
        if not following.objective < state.objective - 1e-5 * state.rows.total:
            raise Stop("early_stopped")
        return following

    state, convergence = iterate(sweep, start, controls)
    ending = run_without_collapse(state, training, Controls(0.0, 0))
    if ending.regularised.any():
        return run_without_collapse(ending.state, training, controls)
    return replace(ending, convergence=convergence)
