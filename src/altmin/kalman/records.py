"""What the passes read and write."""

import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from altmin.core.arrays import FloatArray, IntArray
from altmin.core.resources import require_memory
from altmin.kalman.matrices import applied


class System(NamedTuple):
    """F, Q, H and R have a leading axis of time, of length 1 if they are constant."""

    transition: FloatArray
    process_noise: FloatArray
    observation: FloatArray
    observation_noise: FloatArray
    initial_mean: FloatArray
    initial_cov: FloatArray
    is_diagonal: bool


def system_of(matrices: Mapping[str, Any]) -> System:
    names = ("transition", "process_noise", "observation", "observation_noise")
    f, q, h, r = (own if (own := matrices[name]).ndim == 3 else own[None] for name in names)
    is_diagonal = np.count_nonzero(r) == np.count_nonzero(r.diagonal(0, 1, 2))
    return System(f, q, h, r, matrices["initial_mean"], matrices["initial_cov"], bool(is_diagonal))


class Groups(NamedTuple):
    """Group g is the series `order[starts[g]:starts[g + 1]]`.

    `drifts` is Bu: for each, all or none.
    """

    values: FloatArray
    drifts: FloatArray
    order: IntArray
    starts: IntArray


def drifts_of(control: FloatArray | None, inputs: FloatArray | None, dx: int) -> FloatArray:
    if control is None or inputs is None:
        return np.empty((0, 0, dx))
    return np.ascontiguousarray(applied(control, inputs))


class Record(NamedTuple):
    """What the pass writes, by series or by group, and then by time. It skips empty arrays.

    The columns of `totals` are the log-likelihood less its squares, those squares, and the strain.
    For smoothing, `covariances` holds the rows instead, and the sources sₜ₋₁ are `shifts` plus
    `links`ᵀsₜ plus noise of covariance `rests`. A steady step writes none of these matrices:
    `origins` has the step that did. `variances` are those of the last sources.
    """

    totals: FloatArray
    means: FloatArray
    covariances: FloatArray
    shifts: FloatArray
    links: FloatArray
    rests: FloatArray
    origins: IntArray
    variances: FloatArray
    predictions: FloatArray
    prediction_covariances: FloatArray
    tape: FloatArray


def new_record(groups: Groups, dx: int, wanted: Collection[str]) -> Record:
    """Room for the `wanted` fields, and empty arrays for the others."""
    (count, length, dz), n_groups = groups.values.shape, len(groups.starts) - 1
    vectors, matrices = (count, length, dx), (n_groups, length, dx, dx)
    shapes = {
        "means": vectors,
        "covariances": matrices,
        "shifts": vectors,
        "links": matrices,
        "rests": matrices,
        "origins": (n_groups, length),
        "variances": (n_groups, dx),
        "predictions": (count, length, dz),
        "prediction_covariances": (n_groups, length, dz, dz),
        "tape": (n_groups, length, dz, dx + 2),
    }
    require_memory(
        8 * sum(math.prod(shapes[name]) for name in wanted), f"{length:,} steps of {dx} states"
    )
    arrays: Any = (
        np.empty(
            shape if name in wanted else (0, *shape[1:]), np.intp if name == "origins" else float
        )
        for name, shape in shapes.items()
    )
    return Record(np.zeros((count, 3)), *arrays)


FILTERED = ("means", "covariances")
SMOOTHED = (*FILTERED, "shifts", "links", "rests", "origins", "variances")
PREDICTED = ("predictions", "prediction_covariances")
BY_GROUP = (
    "covariances",
    "links",
    "rests",
    "origins",
    "variances",
    "prediction_covariances",
    "tape",
)
BY_TIME = tuple(name for name in Record._fields if name not in ("totals", "variances"))


def logliks(record: Record) -> FloatArray:
    return np.asarray(record.totals[:, 0] - record.totals[:, 1] / 2)
