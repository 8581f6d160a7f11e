"""Covariances in factored form, in a filter's working space.

A covariance is Σ dⱼwⱼwⱼᵀ: independent sources of variance dⱼ, each moving the state along its row
wⱼ. That stays semidefinite, and exact however far apart the variances are. So a diffuse source is
just one of variance DIFFUSE, provided that rounding is never taken for a part of its row.

The working space is one array of matrices, named below, whose rows are padded to whole lanes.
"""

from typing import Any

import numpy as np

from altmin.core import lanes
from altmin.core.arrays import FloatArray
from altmin.core.jit import inline_part, part
from altmin.core.lanes import SHORT, aligned_zeros, load_short, store


def _numbers(numbers: range) -> Any:
    """NumPy's integers, unlike Python's, do not make Numba compile a function anew for each."""
    return map(np.intp, numbers)


DIFFUSE, HUGE, TINY = 2.0**400, 2.0**270, 1e-280
#: What is left of a sum whose terms cancel to this part of their size is rounding.
CANCELLED = 1e-11

#: The state's rows; those rows after the transition; Fᵀ; the rows of Q; H, decorrelated; the rows
#: of R; the gain of each sensor; [0, I]; spare matrices; and a matrix of vectors.
ROWS, MOVED, TRANSITION, NOISE, SENSORS, MIXING, GAINS, IDENTITY = _numbers(range(8))
FIRST, SECOND, THIRD, LINES = _numbers(range(8, 12))
#: The vectors: the variances of those rows, and what one elimination or update needs.
VARIANCES, MOVED_VARIANCES, NOISE_VARIANCES, SENSOR_VARIANCES = _numbers(range(4))
LOADS, PULLS, SHARES, SPREADS, PRECISIONS, SEEN, VALUES, SPARE = _numbers(range(4, 12))
#: The log-likelihood owed for rescaling diffuse sources; the largest value of each exact sensor.
OWED, PEAKS = _numbers(range(12, 14))


def working_space(dx: int, dz: int) -> FloatArray:
    width = padded(dx + max(dx, dz))
    work = aligned_zeros(12, max(dx + dz + 3, 14), width=width + SHORT)
    work[IDENTITY, :dx, dx : 2 * dx] = np.eye(dx)
    return work


def mean_space(count: int, dx: int) -> FloatArray:
    return aligned_zeros(count, width=padded(2 * dx))


def padded(size: int) -> int:
    return -(-size // SHORT) * SHORT


@inline_part
def chunks(size: int) -> int:
    return (size + SHORT - 1) >> 3


@part
def decompose(work: FloatArray, slot: int, line: int, size: int) -> None:
    """Turn a semidefinite matrix into unit upper triangular rows, with variances in `line`."""
    for i in range(size):
        work[LINES, line, i] = work[slot, i, i]
    for i in range(size):
        pivot = work[slot, i, i]
        pivot = pivot if pivot > max(1e-14 * size * work[LINES, line, i], TINY) else 0.0
        work[LINES, line, i], scale = pivot, 1 / pivot if pivot else 0.0
        for j in range(i + 1, size):
            share = work[slot, i, j] * scale
            if share:
                for c in range(j >> 3, chunks(size)):
                    row = load_short(work, (slot, j, c * SHORT))
                    store(
                        work,
                        (slot, j, c * SHORT),
                        row - share * load_short(work, (slot, i, c * SHORT)),
                    )
        for j in range(chunks(size) * SHORT):
            work[slot, i, j] = work[slot, i, j] * scale if i < j < size else 1.0 * (i == j)


@inline_part
def _reduce(work: FloatArray, slot: int, j: int, at: int, sums: Any, is_careful: bool) -> Any:
    row, pull = load_short(work, (slot, j, at)), work[LINES, PULLS, j]
    rest = row - work[LINES, SHARES, j] * sums
    store(work, (slot, j, at), lanes.above(rest, CANCELLED * row) if is_careful else rest)
    return sums + pull * row


@inline_part
def eliminate(
    work: FloatArray,
    slot: int,
    line: int,
    count: int,
    first: int,
    end: int,
    triangle: int,
    variance: float,
    out_slot: int,
    out_row: int,
    is_careful: bool,
) -> float:
    """Make `count` rows independent of Σ LOADSⱼ·sourceⱼ + a source of this `variance` (Bierman).

    That source's row is at `out_row`, which becomes the row of the sum. Returns the sum's variance.
    Only the chunks from `first` to `end` are touched. The first `triangle` columns are upper
    triangular, and stay so.
    """
    own, inverse = variance, 1 / variance if variance > TINY else 0.0
    for n in range(count):
        j = count - 1 - n
        load, old = work[LINES, LOADS, j], work[LINES, line, j]
        work[LINES, PULLS, j] = pull = old * load
        work[LINES, SHARES, j] = load * inverse if old > TINY else 0.0
        total = variance + pull * load
        if total > TINY:
            inverse = 1 / total
            work[LINES, line, j], variance = old * (variance * inverse), total
    # Two chunks at a time hide the latency of their running sums.
    c = first
    while c + 1 < end:
        at, sums = c * SHORT, own * load_short(work, (out_slot, out_row, c * SHORT))
        more = own * load_short(work, (out_slot, out_row, at + SHORT))
        for j in range(
            (min(count, at + 2 * SHORT) if at + 2 * SHORT <= triangle else count) - 1, -1, -1
        ):
            sums = _reduce(work, slot, j, at, sums, is_careful)
            more = _reduce(work, slot, j, at + SHORT, more, is_careful)
        if inverse:
            store(work, (out_slot, out_row, at), sums * inverse)
            store(work, (out_slot, out_row, at + SHORT), more * inverse)
        c += 2
    if c < end:
        sums = own * load_short(work, (out_slot, out_row, c * SHORT))
        for j in range(count - 1, -1, -1):
            sums = _reduce(work, slot, j, c * SHORT, sums, is_careful)
        if inverse:
            store(work, (out_slot, out_row, c * SHORT), sums * inverse)
    return variance if inverse else 0.0


@inline_part
def multiply(
    work: FloatArray,
    left: int,
    left_from: int,
    right: int,
    right_from: int,
    inner: int,
    n_rows: int,
    n_columns: int,
    out: int,
) -> None:
    """AᵀB, where A and B are `inner` rows of `left` and `right`, from the given columns on.

    Rows and columns beyond those asked for are overwritten too, up to multiples of 4 and SHORT.
    """
    for block in range((n_rows + 3) >> 2):
        i, at = 4 * block, left_from + 4 * block
        for c in range(chunks(n_columns)):
            first = second = third = fourth = lanes.filled_short(0.0)
            for k in range(inner):
                row = load_short(work, (right, k, right_from + c * SHORT))
                first += work[left, k, at] * row
                second += work[left, k, at + 1] * row
                third += work[left, k, at + 2] * row
                fourth += work[left, k, at + 3] * row
            store(work, (out, i, c * SHORT), first)
            store(work, (out, i + 1, c * SHORT), second)
            store(work, (out, i + 2, c * SHORT), third)
            store(work, (out, i + 3, c * SHORT), fourth)


@inline_part
def copy(
    source: FloatArray, start: int, target: FloatArray, at: int, n_rows: int, size: int
) -> None:
    """Copy `size` columns from `start` on, to those from `at` on."""
    for i in range(n_rows):
        for c in range(chunks(size)):
            left = size - c * SHORT
            row = lanes.load_some(source, (i, start + c * SHORT), left)
            lanes.store_some(target, (i, at + c * SHORT), left, row)


@part
def add_up(work: FloatArray, slot: int, line: int, count: int, start: int, size: int) -> None:
    """Put in SECOND the covariance that `count` rows give to `size` columns from `start`."""
    for j in range(count):
        for c in range(chunks(size)):
            row = load_short(work, (slot, j, start + c * SHORT))
            store(work, (FIRST, j, c * SHORT), work[LINES, line, j] * row)
    multiply(work, slot, start, FIRST, 0, count, size, size, SECOND)


@inline_part
def dot(
    work: FloatArray, slot: int, row: int, other: FloatArray, other_row: int, size: int
) -> float:
    """A row that is zero past `size`, times a padded row of `other`."""
    total = lanes.filled_short(0.0)
    for c in range(chunks(size)):
        total += load_short(work, (slot, row, c * SHORT)) * load_short(
            other, (other_row, c * SHORT)
        )
    return lanes.total(total)  # type: ignore[no-any-return]


@part
def size_of_terms(
    work: FloatArray, slot: int, row: int, other: FloatArray, other_row: int, size: int
) -> float:
    total = 0.0
    for k in range(size):
        total += abs(work[slot, row, k] * other[other_row, k])
    return total
