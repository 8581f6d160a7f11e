"""From entries to factors: the choice of settings, then the fit to everything."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

from altmin.completion.als import Problem, Settings, alternate
from altmin.completion.choice import Choice
from altmin.completion.deviations import Deviations
from altmin.completion.factors import Factors
from altmin.completion.holdout import Holdout
from altmin.completion.sparse import Entries
from altmin.completion.starts import Baseline, eased, renewed, svd_start
from altmin.core.convergence import Controls, Convergence


@dataclass(frozen=True)
class Validation:
    """What the held-out entries showed. Errors are those of `Holdout.error`."""

    count: int
    error: float
    baseline_error: float
    path: list[dict[str, Any]]
    deviations: Deviations | None

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        own = cls(**fields)
        return replace(own, deviations=fields["deviations"] and Deviations(**fields["deviations"]))


def validated(
    holdout: Holdout, given: Settings, free: Collection[str], seed: int, progress: bool = False
) -> tuple[Settings, Factors, Validation]:
    """The best settings, and their fit to the entries that are not held out."""
    choice = Choice(holdout, free, seed, progress)
    best = choice.best(given)
    state, implicit = best.state, holdout.training.implicit
    deviations = None if implicit else Deviations.of(holdout, state.factors, choice.baseline_error)
    found = Validation(
        len(holdout.held), best.error, choice.baseline_error, choice.path, deviations
    )
    if state.has_dead_components:
        # More entries may bring dead components to life.
        factors = renewed(holdout.training, state.factors, state.squares, state.factors.rank, seed)
        return best.settings, factors, found
    return best.settings, state.factors, found


def train(
    entries: Entries,
    settings: Settings,
    factors: Factors | None,
    method: str,
    controls: Controls,
    seed: int,
) -> tuple[Settings, Factors, Convergence]:
    """Fit to all `entries`, from the `factors` that chose the settings if there are any."""
    # A copy, so that the model does not keep the entries by item.
    problem = Problem(replace(entries), bool(settings.confidence))
    if factors is None or method == "sgd":
        baseline = Baseline.of(problem)
        settings = replace(settings, bias_penalties=baseline.penalties)
        factors, ceiling = svd_start(problem, baseline, settings.rank, settings.confidence, seed)
        if method == "als":
            factors = eased(problem, settings, factors, ceiling)
    if method == "als":
        return settings, factors, alternate(problem, settings, factors, controls)[1]
    from altmin.completion.sgd import descend

    return settings, factors, descend(problem, settings, factors, controls, seed)
