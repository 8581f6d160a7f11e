"""`kalman.fit`."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from altmin.core.convergence import Callback, Controls
from altmin.core.errors import InputError
from altmin.core.loop import iterate
from altmin.kalman import passes, records
from altmin.kalman.coordinates import can_move
from altmin.kalman.gradients import NOISES, REGRESSIONS, Batch, Likelihood
from altmin.kalman.learning import Point, Problem
from altmin.kalman.matrices import precisions
from altmin.kalman.model import StateSpace, drifts_of, system_of
from altmin.kalman.parameters import Entries, Shared, blocks_of, free_forms
from altmin.kalman.results import Fit
from altmin.kalman.start import spectral_radius


def fit(
    z: Any,
    model: StateSpace,
    *,
    free: Any = ("process_noise", "observation_noise"),
    controls: Any = None,
    tol: float = 1e-7,
    max_sweeps: int = 1000,
    accelerate: bool = True,
    progress: bool = False,
    callback: Callback | None = None,
) -> Fit:
    """Learn some of the `model`'s matrices by maximum likelihood, starting from its own.

    Parameters
    ----------
    z, controls
        One series, a batch, or a list of arrays or tables that may differ in length.
    free
        Names of matrices, or a dict from a name to "full", "diagonal", "scale" (a noise times one
        number) or a mask of the free entries. Other entries stay, and so does a variance of zero
        unless a mask frees it.
    accelerate
        False runs plain EM to the end.
    """
    options = Controls(tol, max_sweeps, accelerate, progress, callback)
    if not isinstance(model, StateSpace):
        raise InputError("`model` must be a `StateSpace`, such as the `model` of an earlier fit.")
    forms, batches = free_forms(free), _batches(z, controls, model)
    has_own_start = not (model.stationary.any() or np.isinf(model.matrices["initial_cov"]).any())
    model = _with_proper_start(model, forms, z, controls)
    matrices = dict(model.matrices)
    for name in set(forms) & set(NOISES):
        matrices[name] = _without_free_zeros(matrices[name], forms[name], batches)
    blocks = [
        block for name, form in forms.items() for block in blocks_of(name, form, matrices[name])
    ]
    likelihood = Likelihood(batches, forms, model.stationary)
    if not (blocks and likelihood.n_cells):
        raise InputError("There is nothing to fit: `z` has no values, or no entry is free.")
    for block in blocks:
        _require_noise(block, matrices)
    # More series than states say what spread a given start must have, and so fix the coordinates.
    is_anchored = has_own_start and sum(len(own.values) for own in batches) > model.n_states
    keeps_coordinates = not is_anchored and can_move(matrices, forms)
    rest = blocks, model.stationary, likelihood, keeps_coordinates
    start = _first_point(Problem(matrices, *rest), accelerate)
    if (wide := _widened(start, batches, matrices)) is not None:
        start = _first_point(Problem(wide, *rest), accelerate)
    end, convergence = iterate(Point.sweep, start, options)
    learned = replace(model, **{name: end.matrices[name] for name in forms})
    if "transition" in forms and model.initial_cov is None and _is_at_edge(end, model):
        # A stationary start was only assumed, and holds F inside the unit circle.
        freed = replace(learned, initial_cov="diffuse")
        return fit(z, freed, free=free, controls=controls, **vars(options))
    is_diffuse = np.isinf(matrices["initial_cov"])
    if (learned.stationary != model.stationary).any():
        learned = replace(
            learned, initial_cov=np.where(is_diffuse, np.inf, end.matrices["initial_cov"])
        )
    convergence.warn_if_failed()
    loglik = -end.objective
    if wide is not None:
        loglik = float(
            sum(
                np.sum(learned.log_likelihood(one, controls=own))
                for one, own in _each_series(z, controls, model)
            )
        )
    return Fit(learned, loglik, convergence, tuple(forms), len(end.values), likelihood.n_cells)


def _is_at_edge(end: Point, model: StateSpace) -> bool:
    block = end.matrices["transition"][np.ix_(model.stationary, model.stationary)]
    return spectral_radius(block) > 0.999


def _first_point(problem: Problem, accelerate: bool) -> Point:
    start = Point(problem, problem.first, accelerate)
    if not np.isfinite(start.objective):
        raise InputError(
            "The data do not determine every diffuse state, so only noises can be learned."
            if start.matrices is not None and np.isfinite(start.found.loglik)
            else "The data are impossible under the starting model. Give it some noise."
        )
    return start.rescaled() if accelerate else start


def _widened(start: Point, batches: list[Batch], matrices: Mapping[str, Any]) -> Any:
    """Where a diffuse start is strained, `matrices` with one wide start for the whole fit."""
    if not start.found.is_strained or len(batches) > 1:
        return None
    system, batch = system_of(start.matrices), batches[-1]
    drifts = drifts_of(matrices["control"], batch.inputs, len(system.initial_mean))
    wide, _ = passes.widened(system, passes.grouped(batch.values, drifts)[0])
    return {**matrices, "initial_mean": wide.initial_mean, "initial_cov": wide.initial_cov}


def _each_series(z: Any, controls: Any, model: StateSpace) -> list[tuple[Any, Any]]:
    """A list is several series, unless its items could be the steps of one."""
    is_many = isinstance(z, list | tuple) and any(
        isinstance(one, pd.DataFrame | pd.Series)
        or np.ndim(one) > 1
        or np.size(one) != model.n_sensors
        for one in z
    )
    if not is_many:
        return [(z, controls)]
    if controls is not None and len(controls) != len(z):
        raise InputError(
            f"`controls` must be a list with an entry for each of the {len(z)} series."
        )
    return list(zip(z, [None] * len(z) if controls is None else controls, strict=True))


def _batches(z: Any, controls: Any, model: StateSpace) -> list[Batch]:
    by_length: dict[int, list[Any]] = defaultdict(list)
    for one, own in _each_series(z, controls, model):
        series = model.task(one, own).series
        inputs = model.checked_inputs(series, own)
        if inputs is not None:
            inputs = np.broadcast_to(inputs, (len(series.values), *inputs.shape[1:]))
        by_length[series.length].append((series.values, inputs))
    return [
        Batch(np.concatenate(values), None if controls is None else np.concatenate(inputs))
        for values, inputs in (zip(*pairs, strict=True) for pairs in by_length.values())
    ]


def _with_proper_start(
    model: StateSpace, forms: Mapping[str, Any], z: Any, controls: Any
) -> StateSpace:
    """The diffuse likelihood has no maximum in H, nor in an F that carries a diffuse state on.

    Then, and when the start itself is free, it becomes a wide one about the smoothed states.
    """
    covariance, is_start_free = model.matrices["initial_cov"], "initial_cov" in forms
    diffuse = np.isinf(covariance.diagonal())
    if not (
        diffuse.any() and {"transition", "observation", "initial_mean", "initial_cov"} & set(forms)
    ):
        return replace(model, initial_cov=covariance) if is_start_free else model
    tasks = [model.task(one, own) for one, own in _each_series(z, controls, model)]
    if not {"observation", "initial_mean", "initial_cov"} & set(forms) and all(
        np.isfinite(task.run(("covariances",)).covariances[:, 0]).all() for task in tasks
    ):
        return model
    smoothed = [task.run(records.SMOOTHED) for task in tasks]
    firsts = np.concatenate([record.means[:, 0] for record in smoothed])
    spreads = np.concatenate([record.means.reshape(-1, len(diffuse)) for record in smoothed]).var(
        axis=0
    )
    spreads += np.max(
        [record.covariances[:, 0].diagonal(0, 1, 2).max(axis=0) for record in smoothed], axis=0
    )
    spreads[np.isinf(spreads)] = spreads.max(where=spreads < np.inf, initial=0) or 1.0
    return replace(
        model,
        initial_mean=np.where(diffuse, firsts.mean(axis=0), model.initial_mean),
        initial_cov=np.where(np.isinf(covariance), np.diag(spreads), covariance),
    )


def _without_free_zeros(matrix: Any, form: Any, batches: list[Batch]) -> Any:
    """A free variance of zero could never move, so it starts from the size of the data's steps."""
    if matrix.ndim == 3 or isinstance(form, Shared) or (matrix.diagonal() > 0).all():
        return matrix
    if isinstance(form, str | bool):
        is_free: Any = not matrix.any()
    else:
        is_free = np.shape(form) == matrix.shape and np.diagonal(form)
    changes = np.concatenate([np.diff(batch.values, axis=1).ravel() for batch in batches])
    size = np.nansum(changes**2) / max(np.count_nonzero(~np.isnan(changes)), 1) or 1.0
    return matrix + np.diag((matrix.diagonal() == 0) * is_free * size / 10)


def _require_noise(block: Entries, matrices: Mapping[str, Any]) -> None:
    """The smoothed states obey an equation with no noise exactly, and so say nothing about it."""
    if block.name in REGRESSIONS:
        noise = matrices[name := REGRESSIONS[block.name]]
        noise = noise[-1] if noise.ndim == 3 else noise
        is_exact = (precisions(noise) @ noise).diagonal() < 1 - 1e-6
        if (rows := np.flatnonzero(is_exact & block.mask.any(axis=1))).size:
            raise InputError(
                f"Row {rows[0]} of `{block.name}` is free, but has no `{name}` of its own. Hold it "
                "fixed with a mask, or give it a little noise."
            )
