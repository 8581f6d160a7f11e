"""The series of a fit in batches of equal length, here or on Dask; and the start they need."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from altmin.core.chunks import Chunks, is_lazy
from altmin.core.errors import InputError
from altmin.kalman import records
from altmin.kalman.estimates import Task
from altmin.kalman.gradients import Batch
from altmin.kalman.model import StateSpace, drifts_of, system_of
from altmin.kalman.parameters import Shared
from altmin.kalman.series import Series


def batches_of(z: Any, controls: Any, model: StateSpace) -> Chunks:
    if is_lazy(z):
        from altmin.kalman.spread import LazySeries

        return LazySeries(z, controls).map(_batch, model).kept()
    by_length: dict[int, list[Batch]] = defaultdict(list)
    for one, own in _each_series(z, controls, model):
        batch = _batch(one, own, model)
        by_length[batch.values.shape[1]].append(batch)
    return Chunks(
        Batch(
            np.concatenate([own.values for own in batches]),
            None if controls is None else np.concatenate([own.inputs for own in batches]),
        )
        for batches in by_length.values()
    )


def _batch(z: Any, controls: Any, model: StateSpace) -> Batch:
    series = model.task(z, controls).series
    inputs = model.checked_inputs(series, controls)
    if inputs is not None:
        inputs = np.broadcast_to(inputs, (len(series.values), *inputs.shape[1:]))
    return Batch(series.values, inputs)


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


def task_of(batch: Batch, matrices: Mapping[str, Any]) -> Task:
    drifts = drifts_of(matrices["control"], batch.inputs, len(matrices["initial_mean"]))
    return Task(system_of(matrices), Series(batch.values, 3), drifts)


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

    Then, and when the start itself is free, it becomes a wide one about the smoothed states.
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
    spreads[np.isinf(spreads)] = spreads.max(where=spreads < np.inf, initial=0) or 1.0
    return replace(
        model,
        initial_mean=np.where(diffuse, np.average(firsts, 0, counts), model.initial_mean),
        initial_cov=np.where(np.isinf(covariance), np.diag(spreads), covariance),
    )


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
    return matrix + np.diag(
        (matrix.diagonal() == 0) * is_free * (squares / max(count, 1) or 1.0) / 10
    )
