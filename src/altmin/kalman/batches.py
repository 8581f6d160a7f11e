"""The series of a fit in batches of equal length, here or on Dask."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from altmin.core.arrays import FloatArray
from altmin.core.chunks import Chunks, is_lazy
from altmin.core.errors import InputError
from altmin.kalman.estimates import Task
from altmin.kalman.model import StateSpace
from altmin.kalman.records import drifts_of, system_of
from altmin.kalman.series import Series


@dataclass(frozen=True)
class Batch:
    """Series of one length, and their controls."""

    values: FloatArray
    inputs: FloatArray | None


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
    inputs = model.checked_controls(series, controls)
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
