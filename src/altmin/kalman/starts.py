"""What a fit changes in the given model before it begins.

A diffuse start is made finite for two reasons. `with_proper_start` changes the model, to one whose
likelihood has a maximum. `wide_start` keeps the diffuse likelihood, and only escapes rounding.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from altmin.core.chunks import Chunks
from altmin.kalman import passes, records
from altmin.kalman.batches import Batch, task_of
from altmin.kalman.initial import or_largest, with_finite_start
from altmin.kalman.model import StateSpace
from altmin.kalman.parameters import Shared


def _is_resolved_at_once(batch: Batch, matrices: Mapping[str, Any]) -> bool:
    return bool(np.isfinite(task_of(batch, matrices).run(("covariances",)).covariances[:, 0]).all())


def _states(batch: Batch, matrices: Mapping[str, Any]) -> tuple[Any, ...]:
    """Of the smoothed states: the first ones' count, mean and largest variance; then all ones'."""
    record = task_of(batch, matrices).run(records.SMOOTHED)
    means, variances = record.means, record.covariances[:, 0].diagonal(0, 1, 2)
    firsts = len(means), means[:, 0].mean(axis=0), variances.max(axis=0)
    return *firsts, means[..., 0].size, means.mean(axis=(0, 1)), means.var(axis=(0, 1))


def with_proper_start(model: StateSpace, forms: Mapping[str, Any], batches: Chunks) -> StateSpace:
    """The diffuse likelihood has no maximum in H, nor in an F that carries a diffuse state on.

    Then, and when the start itself is free, it takes the spread of the smoothed states.
    """
    covariance = model.matrices["initial_cov"]
    diffuse = np.isinf(covariance.diagonal())
    is_needed = {"observation", "initial_mean", "initial_cov"} & set(forms)
    if not (diffuse.any() and (is_needed or "transition" in forms)):
        return replace(model, initial_cov=covariance) if "initial_cov" in forms else model
    if not is_needed and all(batches.each(_is_resolved_at_once, model.matrices)):
        return model
    counts, firsts, doubts, sizes, means, variances = map(
        np.array, zip(*batches.each(_states, model.matrices), strict=True)
    )
    offsets = means - np.average(means, 0, sizes)
    spreads = np.average(variances + offsets**2, 0, sizes) + doubts.max(axis=0)
    centre, spreads = np.average(firsts, 0, counts), or_largest(spreads, spreads < np.inf)
    start = with_finite_start(model.initial_mean, covariance, diffuse, centre, spreads)
    return replace(model, **start)


def wide_start(batch: Batch, matrices: Mapping[str, Any]) -> dict[str, Any]:
    """The start that a strained pass would find for itself, and anew at each point of a fit."""
    task = task_of(batch, matrices)
    wide, _ = passes.widened(task.system, passes.grouped(batch.values, task.drifts)[0])
    return {"initial_mean": wide.initial_mean, "initial_cov": wide.initial_cov}


def _changes(batch: Batch) -> tuple[float, int]:
    changes = np.diff(batch.values, axis=1)
    return np.nansum(changes**2), int(np.count_nonzero(~np.isnan(changes)))


def without_free_zeros(matrix: Any, form: Any, batches: Chunks) -> Any:
    """A free variance of zero could never move, so it starts from the size of the data's steps."""
    if matrix.ndim == 3 or isinstance(form, Shared) or (matrix.diagonal() > 0).all():
        return matrix
    if isinstance(form, str | bool):
        is_free: Any = not matrix.any()
    else:
        is_free = np.shape(form) == matrix.shape and np.diagonal(form)
    squares, count = np.sum(batches.each(_changes), axis=0)
    variance = (squares / max(count, 1) or 1.0) / 10
    return matrix + np.diag((matrix.diagonal() == 0) * is_free * variance)
