"""The smoother's pass, which works on the filter's sources.

Their mean ŝ and covariance S go back by ŝ ← shift + linkᵀŝ and S ← rest + linkᵀS·link. Nothing is
inverted or subtracted, so singular and diffuse models need no rules of their own.
"""

from altmin.core import lanes
from altmin.core.arrays import FloatArray, IntArray
from altmin.core.jit import lean_kernel, part
from altmin.core.lanes import SHORT, load_short, store
from altmin.kalman.factors import (
    CANCELLED,
    FIRST,
    GAINS,
    HUGE,
    LINES,
    MOVED,
    NOISE,
    ROWS,
    SECOND,
    SPARE,
    THIRD,
    chunks,
    copy,
    multiply,
)
from altmin.kalman.forward import STEADY
from altmin.kalman.records import Groups, Record
from altmin.kalman.steps import write_covariance

#: The filter is done with these: S, and this step's V and lag-one covariance.
SOURCES, _SMOOTHED, _LAGGED = MOVED, GAINS, NOISE


@part
def _step_covariance(work: FloatArray, rest: FloatArray, dx: int) -> bool:
    """Find V, and take S a step back. Returns whether S stayed as it was."""
    multiply(work, SOURCES, 0, ROWS, 0, dx, dx, 2 * dx, FIRST)
    multiply(work, ROWS, 0, FIRST, 0, dx, dx, dx, _SMOOTHED)
    multiply(work, ROWS, dx, FIRST, dx, dx, dx, dx, SECOND)
    is_steady = True
    for i in range(dx):
        new = work[SECOND, i, i] + rest[i, i]
        is_steady &= abs(new - work[SOURCES, i, i]) <= STEADY * new
        for c in range(chunks(dx)):
            row = load_short(work, (SECOND, i, c * SHORT))
            store(
                work,
                (SOURCES, i, c * SHORT),
                row + lanes.load_some(rest, (i, c * SHORT), dx - c * SHORT),
            )
    return is_steady


@part
def _find_lagged(work: FloatArray, earlier_rows: FloatArray) -> None:
    """Cov(xₜ, xₜ₋₁) = (linkᵀSWₜ)ᵀWₜ₋₁, with SWₜ still in FIRST."""
    dx = len(earlier_rows)
    multiply(work, ROWS, dx, FIRST, 0, dx, dx, dx, SECOND)
    copy(earlier_rows, 0, work[THIRD], 0, dx, dx)
    multiply(work, SECOND, 0, THIRD, 0, dx, dx, dx, _LAGGED)


@lean_kernel
def backward(
    groups: Groups,
    record: Record,
    with_lags: bool,
    goes_on: bool,
    work: FloatArray,
    sources: FloatArray,
) -> None:
    """Turn `means` and `covariances` into smoothed ones, and `links` into lag-one covariances.

    Diffuse sources that the data never resolved are taken as zero. If it `goes_on`, the last
    sources are those which a call on the following steps left in `work` and `sources`.
    """
    length, dx = record.means.shape[1:]
    for g in range(len(groups.starts) - 1):
        members, origins = groups.order[groups.starts[g] : groups.starts[g + 1]], record.origins[g]
        for i in range(0 if goes_on else dx):
            for j in range(dx):
                work[SOURCES, i, j] = record.variances[g, i] * (
                    i == j and record.variances[g, i] < HUGE
                )
            for s in range(len(members)):
                sources[s, i] = 0.0
        is_steady = False
        for n in range(length):
            t = length - 1 - n
            origin = origins[t]
            if n == 0 or origin != origins[t + 1]:
                is_steady = False
                copy(record.covariances[g, origin], 0, work[ROWS], 0, dx, dx)
                copy(record.links[g, origin], 0, work[ROWS], dx, dx, dx)
            if not is_steady or origin == t:
                is_steady = _step_covariance(work, record.rests[g, origin], dx)
                if with_lags and t:
                    _find_lagged(work, record.covariances[g, origins[t - 1]])
            write_covariance(work, _SMOOTHED, record.covariances[g, t])
            if with_lags:
                copy(work[_LAGGED], 0, record.links[g, t], 0, dx, dx)
            for s in range(len(members)):
                for c in range(chunks(2 * dx)):
                    row = lanes.filled_short(0.0)
                    for k in range(dx):
                        row += sources[s, k] * load_short(work, (ROWS, k, c * SHORT))
                    store(work, (LINES, SPARE, c * SHORT), row)
                for j in range(dx):
                    record.means[members[s], t, j] += work[LINES, SPARE, j]
                    sources[s, j] = work[LINES, SPARE, dx + j] + record.shifts[members[s], t, j]


@lean_kernel
def trace_source(
    rows: FloatArray, links: FloatArray, origins: IntArray, source: FloatArray, effects: FloatArray
) -> None:
    """The direction in which the last `source[0]` moves each state. `source[1]` is space."""
    dx = rows.shape[1]
    for n in range(len(rows)):
        t = len(rows) - 1 - n
        for j in range(2 * dx):
            total = size = 0.0
            for k in range(dx):
                term = source[0, k] * (rows if j < dx else links)[origins[t], k, j % dx]
                total, size = total + term, size + abs(term)
            (effects[t] if j < dx else source[1])[j % dx] = total * (abs(total) > CANCELLED * size)
        largest = 1e-300
        for j in range(dx):
            largest = max(largest, abs(source[1, j]))
        for j in range(dx):
            source[0, j] = source[1, j] / largest
