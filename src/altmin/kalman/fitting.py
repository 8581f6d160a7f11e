"""`kalman.fit`."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from altmin.core.chunks import Chunks
from altmin.core.convergence import Callback, Controls
from altmin.core.errors import InputError
from altmin.core.loop import iterate
from altmin.io.checkpoint import Checkpoint
from altmin.kalman import records
from altmin.kalman.batches import Batch, batches_of, task_of
from altmin.kalman.coordinates import can_move
from altmin.kalman.gradients import NOISES, REGRESSIONS, Likelihood
from altmin.kalman.initial import spectral_radius
from altmin.kalman.learning import Point, Problem
from altmin.kalman.matrices import precisions
from altmin.kalman.model import StateSpace
from altmin.kalman.parameters import Entries, blocks_of, free_forms
from altmin.kalman.results import Fit
from altmin.kalman.starts import wide_start, with_proper_start, without_free_zeros


def fit(
    z: Any,
    model: StateSpace,
    *,
    free: Any = ("process_noise", "observation_noise"),
    controls: Any = None,
    checkpoint: str | PathLike[str] | None = None,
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
        One series, a batch (also on Dask), or a list of arrays or tables of any lengths.
    free
        Names of matrices, or a dict from a name to "full", "diagonal", "scale" (a noise times one
        number) or a mask of the free entries. Other entries stay, and so does a variance of zero
        unless a mask frees it.
    checkpoint
        A file to which the fit saves its progress, and from which the same call goes on.
    accelerate
        False runs plain EM to the end.
    """
    options = Controls(tol, max_sweeps, accelerate, progress, callback)
    if not isinstance(model, StateSpace):
        raise InputError("`model` must be a `StateSpace`, such as the `model` of an earlier fit.")
    return _learned(batches_of(z, controls, model), model, free_forms(free), options, checkpoint)


def _learned(
    batches: Chunks,
    model: StateSpace,
    forms: Mapping[str, Any],
    options: Controls,
    checkpoint: str | PathLike[str] | None = None,
) -> Fit:
    accelerate = options.accelerate
    has_own_start = not (model.stationary.any() or np.isinf(model.matrices["initial_cov"]).any())
    model = with_proper_start(model, forms, batches)
    matrices = dict(model.matrices)
    for name in set(forms) & set(NOISES):
        matrices[name] = without_free_zeros(matrices[name], forms[name], batches)
    blocks = [
        block for name, form in forms.items() for block in blocks_of(name, form, matrices[name])
    ]
    likelihood = Likelihood(batches, forms, model.stationary)
    if not (blocks and likelihood.n_cells):
        raise InputError("There is nothing to fit: `z` has no values, or no entry is free.")
    for block in blocks:
        _require_noise(block, matrices)
    # More series than states say what spread a given start must have, and so fix the coordinates.
    is_anchored = has_own_start and likelihood.n_series > model.n_states
    keeps_coordinates = not is_anchored and can_move(matrices, forms)
    rest = blocks, model.stationary, likelihood, keeps_coordinates
    start = _first_point(Problem(matrices, *rest), accelerate)
    if is_widened := start.found.is_strained and len(batches) == 1:
        wide = matrices | batches.each(wide_start, start.matrices)[0]
        start = _first_point(Problem(wide, *rest), accelerate)
    # The first objective tells the data and the model apart, whatever the chunks.
    job = likelihood.n_cells, f"{start.objective:.8g}", forms
    saver = Checkpoint(checkpoint, "a state-space model", lambda: job)
    if saver.saved is not None:
        start = Point(start.problem, saver.saved[1]["values"], accelerate)
    watched = saver.watching(options, lambda point: ({}, {"values": point.values}))
    end, convergence = iterate(Point.sweep, start, watched)
    learned = replace(model, **{name: end.matrices[name] for name in forms})
    if "transition" in forms and model.initial_cov is None and _is_at_edge(end, model):
        # A stationary start was only assumed, and holds F inside the unit circle.
        freed = replace(learned, initial_cov="diffuse")
        return _learned(batches, freed, forms, options)
    is_diffuse = np.isinf(matrices["initial_cov"])
    if (learned.stationary != model.stationary).any():
        learned = replace(
            learned, initial_cov=np.where(is_diffuse, np.inf, end.matrices["initial_cov"])
        )
    convergence.warn_if_failed()
    loglik = sum(batches.each(_loglik, learned.matrices)) if is_widened else -end.objective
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


def _loglik(batch: Batch, matrices: Mapping[str, Any]) -> float:
    return float(records.logliks(task_of(batch, matrices).run(())).sum())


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
