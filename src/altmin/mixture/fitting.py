"""`mixture.fit`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np

from altmin.core.arrays import BoolArray
from altmin.core.chunks import is_lazy
from altmin.core.convergence import Callback, Controls
from altmin.core.errors import DataWarning, InputError, require_choice, require_count, warn
from altmin.io.checkpoint import Checkpoint, Saved
from altmin.io.labels import find_labels
from altmin.io.measurements import Measurements
from altmin.mixture.assembly import assembled
from altmin.mixture.choice import Candidate, Choice
from altmin.mixture.collapse import run_without_collapse
from altmin.mixture.em import Iterate, Rule, packed
from altmin.mixture.inputs import (
    MOST_COMPONENTS,
    component_counts,
    possible_counts,
    require_room,
)
from altmin.mixture.model import PARAMETERS, Model
from altmin.mixture.preparation import Prepared
from altmin.mixture.priors import Prior, checked_prior
from altmin.mixture.redundancy import Redundancy
from altmin.mixture.search import Search
from altmin.mixture.stepwise import run_in_batches
from altmin.mixture.structures import Structure, structures_for
from altmin.mixture.training import Training


def fit(
    data: Any,
    n_components: int | Sequence[int] | str = "auto",
    *,
    covariance: str | Sequence[str] = "full",
    columns: Sequence[Any] | None = None,
    sample_weight: Any = None,
    start: Any = None,
    known: bool = False,
    fixed: str | Sequence[str] = (),
    restarts: int | str = "auto",
    criterion: str = "bic",
    prior: Prior | bool = False,
    batch_size: int | None = None,
    checkpoint: str | PathLike[str] | None = None,
    tol: float = 1e-6,
    max_sweeps: int = 5000,
    accelerate: bool = True,
    progress: bool = False,
    callback: Callback | None = None,
    seed: int = 0,
) -> Model:
    """Fit a Gaussian mixture to rows × variables by maximum likelihood. NaN is a missing cell.

    Parameters
    ----------
    n_components
        A number, several to choose among by `criterion` ("bic" or "icl"), or "auto".
    covariance
        "full", "tied", "diag", "spherical", a code of mclust such as "VEV", several, or "auto".
    columns
        The variables. By default they are all columns but those that label the rows.
    sample_weight
        How many times each row counts: a value per row, or the name of a column.
    start
        A `Model`, or a label per row with −1 for none, or the name of a column of labels.
    known
        Whether rows keep the labels of `start` throughout.
    fixed
        Which of "weights", "means" and "covariances" keep the values of the model `start`.
    restarts
        How many trial runs begin the search for the best optimum.
    prior
        True or a `Prior`, for the posterior mode under a conjugate prior.
    batch_size
        Update after each random batch of this many rows: rough, but quick to start.
    checkpoint
        A file to which the fit saves its progress, and from which the same call goes on.
    """
    controls = Controls(tol, max_sweeps, accelerate, progress, callback)
    require_choice("criterion", criterion, ("bic", "icl"))
    require_count("`seed`", seed, least=0)
    for name, value, default in (("restarts", restarts, "auto"), ("batch_size", batch_size, None)):
        if value != default:
            require_count(f"`{name}`", value, least=1)
    if batch_size is not None and (is_lazy(data) or checkpoint is not None):
        raise InputError("`batch_size` goes with neither Dask nor a `checkpoint`.")
    counts, fixed = component_counts(n_components), _checked_fixed(fixed, start, known)
    prepared = Prepared.of(data, columns, sample_weight, start, known, counts, seed)
    table, whole = prepared.table, prepared.whole
    counts = counts if prepared.names is None else [len(prepared.names)]
    structures = structures_for(covariance, table.values.shape[1])
    if "covariances" in fixed:
        structures = [Structure.free(start.is_diagonal)]
    tried = possible_counts(whole, counts)
    n_starts = None if restarts == "auto" else int(restarts)
    require_room(whole, tried[-1], n_starts or 6, len(structures) * len(tried))
    belief = checked_prior(prior, table.columns)
    # Given parameters are for every column, so then none can be left out.
    keeps_all = bool(fixed) or (
        belief is not None and (belief.mean is not None or belief.scale is not None)
    )
    linear = not all(structure.is_diagonal for structure in structures)
    redundancy = Redundancy.none(whole) if keeps_all else Redundancy.of(whole, linear=linear)
    training = whole if redundancy.kept.all() else whole.mapped(redundancy.reduced)
    options = tried, [own.code for own in structures], fixed, known, belief is None, criterion
    held = [getattr(start, name).tolist() for name in fixed]
    saver = Checkpoint(
        checkpoint,
        "a mixture",
        lambda: (training.rows.count, training.centre.tolist(), options, held, prepared.names),
    )
    job = _Job(
        training, belief, fixed, n_starts, seed, saver.watching(controls, _progress), batch_size
    )

    if saver.saved is not None:
        given = saver.saved[1]["components"]
        candidates = job.from_start(
            [Structure(saver.saved[0]["covariance"])], len(given), given, criterion
        )
    elif start is None and len(structures) * len(tried) > 1:
        choice = Choice(job.search, structures, tried, criterion, job.restarts, is_open=not counts)
        candidates = choice.run(lambda one: job.finished(one.search, one.ending.state), progress)
    else:
        given = (
            _as_start(start, table, redundancy.kept, training)
            if isinstance(start, Model)
            else prepared.labels
        )
        candidates = job.from_start(structures, tried[0], given, criterion)
    model = assembled(candidates, prepared, redundancy)
    model.convergence.warn_if_failed()
    if not counts and len(model.weights) == MOST_COMPONENTS:
        warn(
            f"The best fit has {MOST_COMPONENTS} components, the most that are tried. Give "
            "`n_components` a wider range, or transform skewed columns.",
            DataWarning,
        )
    return model


@dataclass(frozen=True)
class _Job:
    """What all candidates share."""

    training: Training
    prior: Prior | None
    fixed: tuple[str, ...]
    restarts: int | None
    seed: int
    controls: Controls
    batch_size: int | None

    def search(self, structure: Structure, k: int) -> Search:
        rule = replace(Rule.plain(structure, self.training.floors, k), fixed=self.fixed)
        rule = self.prior.added_to(rule, self.training) if self.prior else rule
        return Search(self.training, rule, self.seed)

    def first_state(self, search: Search, start: Any) -> Iterate:
        """From nothing, from a label per row, or from components."""
        if start is None:
            search.explore(self.restarts)
            return search.start_on_all_rows()
        if start.ndim == 1:
            return search.from_labels(start, self.restarts)
        return Iterate(self.training.rows, search.rule, search.rule.started(start[None]))

    def finished(self, search: Search, state: Iterate) -> Candidate:
        if self.batch_size is None:
            return Candidate(search, run_without_collapse(state, self.training, self.controls))
        return Candidate(
            search, run_in_batches(state, self.training, self.controls, self.batch_size, self.seed)
        )

    def from_start(
        self, structures: Sequence[Structure], k: int, start: Any, criterion: str
    ) -> list[Candidate]:
        searches = (self.search(structure, k) for structure in structures)
        candidates = [self.finished(one, self.first_state(one, start)) for one in searches]
        return sorted(
            candidates, key=lambda one: getattr(one, criterion) if len(structures) > 1 else 0
        )


def _progress(state: Iterate) -> Saved:
    return {"covariance": state.rule.structure.code}, {"components": state.mixture.components[0]}


def _checked_fixed(fixed: str | Sequence[str], start: Any, known: bool) -> tuple[str, ...]:
    names: tuple[Any, ...] = (
        tuple(fixed) if isinstance(fixed, list | tuple | set) else (fixed,) * (fixed is not None)
    )
    for name in names:
        require_choice("fixed", name, PARAMETERS)
    if names and not isinstance(start, Model):
        raise InputError("`fixed` keeps values of `start`, which must then be a `mixture.Model`.")
    if known and (start is None or isinstance(start, Model)):
        raise InputError("`known` keeps the labels of `start`, which must then be a label per row.")
    return names


def _as_start(start: Model, table: Measurements, kept: BoolArray, training: Training) -> Any:
    order = np.arange(len(kept))
    if start.columns is not None and table.columns is not None:
        order = find_labels(table.columns, start.columns)
    if len(order) != start.means.shape[1] or (order < 0).any():
        raise InputError("`start` must be a model of the same variables as the data.")
    order = order[kept]
    covariances = start.covariances[:, order[:, None], order]
    return packed(
        np.maximum(start.weights, 1e-100), start.means[:, order] - training.centre, covariances
    )
