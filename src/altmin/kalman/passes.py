"""Running the kernels over a batch of series, on all cores."""

from collections.abc import Collection
from typing import Any

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.gaps import Patterns, owners_of
from altmin.core.threads import in_parts
from altmin.kalman.backward import backward, trace_source
from altmin.kalman.factors import HUGE, mean_space, working_space
from altmin.kalman.forward import forward
from altmin.kalman.initial import or_largest, with_finite_start
from altmin.kalman.records import BY_GROUP, SMOOTHED, Groups, Record, System, new_record
from altmin.kalman.segments import run_in_segments

_LARGEST_GROUP = 64
_MOST_STRAIN, _WIDTH = 1e3, 1e8
#: The smoother follows the filter after this many steps, while their record is still in the cache.
_STEPS_AT_ONCE = 2**13


def grouped(values: FloatArray, drifts: FloatArray, *, share: bool = True) -> tuple[Groups, Any]:
    """Series with the same gaps together, and an index from groups to the series.

    That index is the number 0 if all series have the same gaps.
    """
    count = len(values)
    if count > 1 and share:
        observed = ~np.isnan(values).reshape(count, -1)
        if (observed == observed[0]).all():
            starts = np.append(np.arange(0, count, _LARGEST_GROUP), count)
            return Groups(values, drifts, np.arange(count), starts), 0
        patterns, order = Patterns.of(observed)
        if 2 * len(patterns.counts) <= count:
            starts = np.union1d(patterns.row_starts, np.arange(0, count, _LARGEST_GROUP))
            owners = np.empty(count, np.intp)
            owners[order] = owners_of(starts)
            return Groups(values, drifts, order, starts), owners
    return Groups(values, drifts, np.arange(count), np.arange(count + 1)), slice(None)


def run(system: System, groups: Groups, wanted: Collection[str], *, lags: bool = False) -> Record:
    """Filter, and smooth too if `wanted` is SMOOTHED."""
    record = _run(system, groups, wanted, lags)
    if is_strained(record):
        system, constant = widened(system, groups)
        strains, record = record.totals[:, 2], _run(system, groups, wanted, lags)
        record.totals[:, 0] += constant
        record.totals[:, 2] = strains
    return record


def is_strained(record: Record) -> bool:
    """Whether diffuse states were resolved by steps that hardly tell them apart.

    Slow waves are an example. Rounding then swamps the exact start.
    """
    return bool(record.totals[:, 2].max() > _MOST_STRAIN)


def widened(system: System, groups: Groups) -> tuple[System, float]:
    """A start about the smoothed state, so wide that it is as good as diffuse.

    Also what to add to each log-likelihood, to make it the diffuse one.
    """
    diffuse = np.isinf(system.initial_cov.diagonal())

    def started(chosen: Any, means: Any, variances: Any) -> System:
        start = with_finite_start(system.initial_mean, system.initial_cov, chosen, means, variances)
        return system._replace(**start)

    def smoothed(start: System) -> tuple[Any, Any]:
        record = _run(start, groups, SMOOTHED, False)
        return record.means[:, 0], record.covariances[:, 0].diagonal(0, 1, 2).max(axis=0)

    # The exact pass gives only the sizes of the variances, and may wrongly leave some diffuse.
    sizes = smoothed(system)[1]
    trial = _WIDTH * or_largest(sizes, (sizes > 0) & (sizes < np.inf))
    means, sizes = smoothed(started(diffuse, system.initial_mean, trial))
    chosen = diffuse & (sizes < 1e-3 * trial)
    variances = _WIDTH * (np.maximum(sizes, 1e-16 * trial) + means.var(axis=0))
    wide = started(chosen, means.mean(axis=0), variances)
    return wide, float(np.log(2 * np.pi * variances[chosen]).sum() / 2)


def _run(system: System, groups: Groups, wanted: Collection[str], lags: bool) -> Record:
    (_, dz, dx), length = system.observation.shape, groups.values.shape[1]
    record, n_groups = new_record(groups, dx, wanted), len(groups.starts) - 1
    largest = 1 if n_groups == len(groups.values) else _LARGEST_GROUP

    def run_part(first: int, end: int) -> None:
        work, last = working_space(dx, dz), np.zeros((dx + 1, dx))
        means = mean_space(largest, dx)
        back = working_space(dx, dz) if wanted == SMOOTHED else work
        size = max(_STEPS_AT_ONCE // (length * largest), 1) if wanted == SMOOTHED else end - first
        for start in range(first, end, size):
            part, own, stop = groups, record, min(start + size, end)
            if stop - start < n_groups:
                part = groups._replace(starts=groups.starts[start : stop + 1])
                own = record._replace(
                    **{name: getattr(record, name)[start:stop] for name in BY_GROUP}
                )
            forward(system, part, own, False, work, means, last)
            if wanted == SMOOTHED:
                _smooth(part, own, lags, back, means)

    cost = length * (n_groups * (3000 + 10 * dx**3) + 500 * len(groups.values))
    is_long = len(groups.values) == 1 and length > 500 and not lags and "tape" not in wanted
    # Without gaps the covariances soon settle, and little is left to share out.
    may_be_cut = is_long and np.isnan(groups.values).any()
    if not (may_be_cut and run_in_segments(system, groups, record, cost)):
        in_parts(run_part, n_groups, cost)
    return record


def _smooth(
    groups: Groups, record: Record, lags: bool, work: FloatArray, space: FloatArray
) -> None:
    unresolved = []
    for g, j in np.argwhere(record.variances > HUGE):
        source, effects = np.zeros((2, record.means.shape[2])), np.empty(record.means.shape[1:])
        source[0, j] = 1.0
        trace_source(record.covariances[g], record.links[g], record.origins[g], source, effects)
        unresolved.append((g, np.sign(effects).astype(np.int8)))
    backward(groups, record, lags, False, work, space)
    for g, signs in unresolved:
        for target, earlier in (
            (record.covariances[g], signs),
            (record.links[g], np.roll(signs, 1, 0)),
        ):
            products = signs[:, :, None] * earlier[:, None, :]
            target[products != 0] = np.inf * products[products != 0]
