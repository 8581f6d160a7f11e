"""Finding components that have shrunk onto a few rows, and holding them open.

The likelihood has no maximum there, and spurious ones nearby. Such a component gets a prior, as if
it had some rows more, spread like a typical component. The others stay at maximum likelihood.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from altmin.core.arrays import BoolArray, FloatArray
from altmin.core.convergence import Controls, Convergence
from altmin.mixture.em import Iterate, Rule, run, unpacked
from altmin.mixture.training import Training

_THINNESS, _STUCK = 100, 2000


@dataclass(frozen=True)
class Ending:
    state: Iterate
    convergence: Convergence

    @property
    def regularised(self) -> BoolArray:
        return _is_supported(self.state.rule)

    @property
    def handicap(self) -> float:
        """What components that had to be held open must gain, to win a comparison."""
        rows = self.state.rows
        return float(rows.d + 2) * math.log(rows.total) / 2 * len(self.state.rule.supported)

    @property
    def score(self) -> float:
        return -math.inf if math.isnan(self.state.loglik) else self.state.loglik - self.handicap


def _is_supported(rule: Rule) -> BoolArray:
    chosen = np.zeros(len(rule.priors), dtype=bool)
    chosen[list(rule.supported)] = True
    return chosen


def typical_covariance(components: FloatArray) -> FloatArray:
    """That of the component whose volume is the median over rows."""
    weights, _, covariances = unpacked(components)
    order = np.argsort(np.log(covariances.diagonal(0, 1, 2)).sum(axis=1))
    totals = np.cumsum(weights[order])
    return np.asarray(covariances[order[np.searchsorted(totals, totals[-1] / 2)]])


def _spurious(state: Iterate, is_stuck: bool) -> Any:
    """The components that have few rows, and are far thinner than usual or keep EM from ending."""
    components, d = state.mixture.components[0], state.rows.d
    is_small = components[:, d, d] * state.rows.total < 10 + 3 * d
    if not is_small.any() or "covariances" in state.rule.fixed:
        return np.zeros_like(is_small)
    whiteners = state.mixture.whiteners[0, :, :d, :d]
    ratios = (whiteners @ typical_covariance(components) * whiteners).sum(axis=(1, 2)) / d
    return is_small & ((ratios > _THINNESS) | is_stuck)


def _supporting(state: Iterate, chosen: BoolArray, training: Training) -> Rule:
    components, d = state.mixture.components[0], state.rows.d
    weights, variances = components[:, d, d], components.diagonal(0, 1, 2)[:, :d]
    medians = np.quantile(variances, 0.5, axis=0, weights=weights, method="inverted_cdf")
    typical = np.diag(np.minimum(medians, training.spreads**2))
    counts = components[chosen, d, d] * state.rows.total
    added = np.maximum(d, counts / 10)
    priors = state.rule.priors.copy()
    # However many rows share a rounded value, the component stays as wide as the rounding.
    rounding = np.diag(training.rounding + 100 * training.floors)
    priors[chosen, :d, :d] += np.multiply.outer(added, typical) + np.multiply.outer(
        counts + added, rounding
    )
    # A component that reaches for a far row can be too long and thin to factorise.
    priors[chosen, :d, :d] += 1e-8 * counts[:, None, None] * components[chosen, :d, :d] * np.eye(d)
    priors[chosen, d, d] += added
    return replace(
        state.rule,
        priors=priors,
        supported=tuple(np.flatnonzero(_is_supported(state.rule) | chosen).tolist()),
    )


def run_without_collapse(state: Iterate, training: Training, controls: Controls) -> Ending:
    """EM, begun anew whenever a component collapses or ends as spurious."""
    for _ in range(2 * len(state.rule.priors) + 2):
        end, convergence = run(state, controls)
        failing = end.mixture.floored[0] | end.following.floored[0]
        if not failing.any():
            is_stuck = convergence.sweeps >= _STUCK and convergence.failed
            failing = _spurious(end, is_stuck)
            # A component can outgrow the prior that it was given.
            for c in end.rule.supported:
                failing[c] = (
                    end.mixture.components[0, c].diagonal()[:-1] < training.rounding / 2
                ).any()
        if not failing.any():
            break
        rule = _supporting(end, failing, training)
        state = Iterate(end.rows, rule, rule.step(end.rows, end.mixture)[1])
    return Ending(end, convergence)
