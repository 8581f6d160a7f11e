"""Many short series with the same gaps, by two matrix products.

Their means and innovations are affine in the values. So the passes run only on a series of zeros,
and on an impulse at each cell.
"""

from collections.abc import Collection

import numpy as np

from altmin.core.arrays import FloatArray, largest_size
from altmin.core.devices import is_positive_definite
from altmin.core.resources import require_memory
from altmin.kalman import passes
from altmin.kalman.records import Groups, Record, System

#: Beyond this many multiplications a step, or with fewer series for each cell, the passes win.
_MOST_TERMS, _SERIES_PER_CELL = 1000, 30
#: In deviations of an innovation.
_HIGHEST_LEVEL = 1e6
_ROWS_AT_ONCE = 1024


def superposed(system: System, groups: Groups, wanted: Collection[str]) -> Record | None:
    """The `means` and `totals` of every series with one group's covariances, if this way suits."""
    values, drifts = groups.values, groups.drifts
    (count, length, dz), dx = values.shape, system.transition.shape[1]
    cells = np.flatnonzero(~np.isnan(values[0]))
    if len(cells) * (dx + dz) > _MOST_TERMS or count < _SERIES_PER_CELL * (len(cells) + 20):
        return None
    # An exact sensor can contradict what is known, which is not an affine matter.
    if len(drifts) > 1 or not all(map(is_positive_definite, system.observation_noise)):
        return None
    zeros = 0 * values[:1]
    base, offsets = _responses(system, zeros, drifts, wanted)
    if not len(cells) or passes.is_strained(base):
        return None
    impulses = np.repeat(zeros, len(cells), axis=0)
    impulses.reshape(len(cells), -1)[np.arange(len(cells)), cells] = 1
    at_rest = system._replace(initial_mean=0 * system.initial_mean)
    unit, whitening = _responses(at_rest, impulses, drifts[:0], wanted)

    # A product has no differences of near values in it, so a high level costs it more digits.
    if largest_size(values) * np.abs(whitening).max() > _HIGHEST_LEVEL:
        return None

    require_memory(8 * count * length * dx, f"{count:,} series of {length:,} steps")
    means, totals = np.empty((count, length * dx)), np.repeat(base.totals, count, axis=0)
    for first in range(0, count, _ROWS_AT_ONCE):
        part = slice(first, first + _ROWS_AT_ONCE)
        rows = values[part].reshape(-1, length * dz)
        rows = rows if len(cells) == length * dz else rows[:, cells]
        np.matmul(rows, unit.means.reshape(len(cells), -1), out=means[part])
        means[part] += base.means.ravel()
        errors = rows @ whitening
        errors += offsets
        totals[part, 1] = np.einsum("ij,ij->i", errors, errors)
    return base._replace(means=means.reshape(count, length, dx), totals=totals)


def _responses(
    system: System, values: FloatArray, drifts: FloatArray, wanted: Collection[str]
) -> tuple[Record, FloatArray]:
    """The record of these series, and their standardised innovations."""
    groups = passes.grouped(values, drifts, share=False)[0]
    tape = passes.run(system, groups, ("tape",)).tape
    is_used = np.arange(values.shape[2]) < (~np.isnan(values[0])).sum(axis=1)[:, None]
    precisions, innovations = (tape[..., k][:, is_used] for k in (-2, -1))
    record = passes.run(system, passes.grouped(values, drifts)[0], wanted)
    return record, np.sqrt(precisions) * innovations
