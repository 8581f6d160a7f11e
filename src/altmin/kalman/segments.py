"""One long series on several cores, where the model forgets.

Each thread takes a segment. It filters into that from some way before, and smooths into it from
some way after. The result stands only if neighbours then agree at their seam, to rounding.
"""

from typing import NamedTuple

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.threads import in_parts, thread_count
from altmin.kalman.backward import SOURCES, backward
from altmin.kalman.factors import HUGE, LINES, ROWS, VARIANCES, mean_space, working_space
from altmin.kalman.forward import forward
from altmin.kalman.records import BY_TIME, SMOOTHED, Groups, Record, System, new_record

_LEAST_COST, _FIRST_OVERLAP = 2e7, 32


class _State(NamedTuple):
    """At a seam: the filter's mean and covariance, or the same of the smoother's sources."""

    mean: FloatArray
    covariance: FloatArray

    def agrees_with(self, other: "_State") -> bool:
        deviations = np.sqrt(self.covariance.diagonal())
        return bool(
            self.covariance.max() < HUGE
            and (
                np.abs(self.mean - other.mean) <= 1e-12 * deviations + 1e-14 * np.abs(self.mean)
            ).all()
            and (
                np.abs(self.covariance - other.covariance)
                <= 1e-12 * np.outer(deviations, deviations)
            ).all()
        )


class _Runner:
    """One thread's filter and smoother, each going on from where it last stopped."""

    def __init__(self, system: System, groups: Groups) -> None:
        self._system, self._groups, self._is_started = system, groups, False
        _, dz, self._dx = system.observation.shape
        self._work, self._means = working_space(self._dx, dz), mean_space(1, self._dx)
        self._back, self._sources = working_space(self._dx, dz), mean_space(1, self._dx)

    def part(self, first: int, end: int) -> Groups:
        values, drifts, order, starts = self._groups
        return Groups(values[:, first:end], drifts[:, first:end], order, starts)

    def filter(self, part: Groups, record: Record | None = None) -> _State:
        dx, work = self._dx, self._work
        record = record or new_record(part, dx, ())
        forward(
            self._system, part, record, self._is_started, work, self._means, np.zeros((dx + 1, dx))
        )
        self._is_started, rows = True, work[ROWS, :dx, :dx]
        return _State(self._means[0, :dx].copy(), rows.T * work[LINES, VARIANCES, :dx] @ rows)

    def smooth(self, part: Groups, record: Record, *, goes_on: bool) -> _State:
        backward(part, record, False, goes_on, self._back, self._sources)
        return _State(
            self._sources[0, : self._dx].copy(), self._back[SOURCES, : self._dx, : self._dx].copy()
        )


def _overlap(system: System, groups: Groups, seam: int) -> int | None:
    """A number of steps after which the filter's start no longer matters, if that is short."""
    length, last = _FIRST_OVERLAP, None
    while 4 * length < seam:
        runner = _Runner(system, groups)
        state = runner.filter(runner.part(seam - length, seam))
        if last is not None and state.agrees_with(last):
            return length
        length, last = 2 * length, state
    return None


def run_in_segments(system: System, groups: Groups, record: Record, cost: float) -> bool:
    """Fill `record`, or return False if the series has to be run in one piece."""
    length, count, dx = groups.values.shape[1], thread_count(), system.transition.shape[1]
    is_constant = all(len(matrices) == 1 for matrices in system[:4])
    if not is_constant or cost < _LEAST_COST or count < 2:
        return False
    if (overlap := _overlap(system, groups, length // count)) is None:
        return False

    def run(first: int, end: int) -> tuple[FloatArray, list[_State], list[_State]]:
        """The segment's totals, and the states at its two seams."""
        runner = _Runner(system, groups)
        own = record._replace(
            totals=np.zeros((1, 3)),
            variances=record.variances.copy(),
            **{name: getattr(record, name)[:, first:end] for name in BY_TIME},
        )
        before = [runner.filter(runner.part(first - overlap, first))] if first else []
        after = [runner.filter(part := runner.part(first, end), own)]
        if record.links.size:
            if end < length:
                tail = runner.part(end, end + overlap)
                runner.filter(tail, ahead := new_record(tail, dx, SMOOTHED))
                after.append(runner.smooth(tail, ahead, goes_on=False))
            before.append(runner.smooth(part, own, goes_on=end < length))
        return own.totals, before, after

    totals, befores, afters = zip(*in_parts(run, length, np.inf), strict=True)
    seams = (
        zip(one, other, strict=True) for one, other in zip(afters[:-1], befores[1:], strict=True)
    )
    if not all(one.agrees_with(other) for seam in seams for one, other in seam):
        return False
    record.totals[:] = sum(totals)
    return True
