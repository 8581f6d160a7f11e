"""The pass that replaces a nonlinear model, step by step, by a linear one about the estimate.

A function is taken at the mean, and at ± `reach` deviations along each of the filter's rows. The
differences give its slopes. The unscented filter also keeps what they leave: a shift of the mean,
and more noise. The linear filter and smoother then run on the record of this pass.
"""

import math
from typing import Any, NamedTuple

from altmin.core.arrays import BoolArray, FloatArray
from altmin.core.jit import inline_part, lean_kernel
from altmin.kalman.factors import LINES, ROWS, VARIANCES
from altmin.kalman.online import absorb, advance


class Linear(NamedTuple):
    """One function for each step, as `offsets` + `slopes`·x plus noise. `values` is space."""

    slopes: FloatArray
    offsets: FloatArray
    noises: FloatArray
    angles: BoolArray
    values: FloatArray


@lean_kernel
def spread_points(
    work: FloatArray,
    means: FloatArray,
    reach: float,
    angles: BoolArray,
    points: FloatArray,
    lengths: FloatArray,
) -> None:
    """A `reach` of 0 asks for steps just long enough to rise above rounding."""
    dx, size = points.shape[1], 0.0
    for j in range(dx):
        size = max(size, abs(means[0, j]))
    for j in range(dx):
        deviation = math.sqrt(work[LINES, VARIANCES, j])
        short = min(1e-3 * deviation, 1e-4 * size) if size else 1e-6 * deviation
        lengths[j] = reach * deviation or min(
            max(short, 1e-5 * abs(means[0, j]), 1e-8 * deviation), deviation
        )
        for k in range(dx):
            # Further round the circle, a point would seem to lie on the other side.
            if angles[k] and lengths[j] * abs(work[ROWS, j, k]) > math.pi / 2:
                lengths[j] = math.pi / 2 / abs(work[ROWS, j, k])
        points[0, j] = means[0, j]
        for k in range(dx):
            points[1 + j, k] = means[0, k] + lengths[j] * work[ROWS, j, k]
            points[1 + dx + j, k] = means[0, k] - lengths[j] * work[ROWS, j, k]


@inline_part
def _weight(work: FloatArray, lengths: FloatArray, reach: float, j: int) -> Any:
    return work[LINES, VARIANCES, j] / lengths[j] ** 2 if reach and lengths[j] else 0.0


@inline_part
def wrapped(angle: float) -> float:
    return angle - 2 * math.pi * math.floor(angle / (2 * math.pi) + 0.5)


@lean_kernel
def fit_line(
    work: FloatArray,
    means: FloatArray,
    lengths: FloatArray,
    reach: float,
    tail: float,
    near: FloatArray,
    linear: Linear,
    t: int,
) -> bool:
    """Fill step `t` from the function's values, with angles `near` those given.

    False if not finite.
    """
    dx, values, slopes, total = len(lengths), linear.values, linear.slopes[t], 0.0
    for i in range(values.shape[1]):
        centre, shift = values[0, i], 0.0
        for j in range(dx):
            up, down = values[1 + j, i] - centre, values[1 + dx + j, i] - centre
            if linear.angles[i]:
                up, down = wrapped(up), wrapped(down)
            slopes[i, j], values[1 + j, i] = (
                (up - down) / (2 * lengths[j]) if lengths[j] else 0.0,
                (up + down) / 2,
            )
            shift += _weight(work, lengths, reach, j) * values[1 + j, i]
        if linear.angles[i] and not math.isnan(near[i]):
            centre = near[i] + wrapped(centre + shift - near[i]) - shift
        values[0, i], offset = shift, centre + shift
        # From slopes along the triangular rows to slopes along the states.
        for j in range(dx - 1, -1, -1):
            for k in range(j + 1, dx):
                slopes[i, j] -= work[ROWS, j, k] * slopes[i, k]
            offset -= slopes[i, j] * means[0, j]
        linear.offsets[t, i], total = offset, total + offset
        for k in range(i + 1):
            extra = tail * values[0, i] * values[0, k]
            for j in range(dx):
                extra += _weight(work, lengths, reach, j) * values[1 + j, i] * values[1 + j, k]
            linear.noises[t, i, k] = linear.noises[t, k, i] = linear.noises[t, i, k] + extra
    return math.isfinite(total)


def linearise(
    move: Any,
    sense: Any,
    z: FloatArray,
    controls: FloatArray,
    reach: float,
    tail: float,
    motion: Linear,
    sensing: Linear,
    work: FloatArray,
    means: FloatArray,
    points: FloatArray,
    lengths: FloatArray,
    limits: FloatArray,
) -> int:
    """Take each step's offset out of `z`. Returns 0, or ±(1 + the step) where a function failed.

    It runs as Python for Python's functions, and compiled for compiled ones.
    """
    for t in range(len(z)):
        if t:
            spread_points(work, means, reach, motion.angles, points, lengths)
            move(points, controls[t], motion.values)
            if not fit_line(work, means, lengths, reach, tail, points[0], motion, t):
                return t + 1
            advance(work, means, motion.slopes[t], motion.noises[t])
            for j in range(len(lengths)):
                means[0, j] += motion.offsets[t, j]
        spread_points(work, means, reach, motion.angles, points, lengths)
        sense(points, controls[t], sensing.values)
        if not fit_line(work, means, lengths, reach, tail, z[t], sensing, t):
            return -t - 1
        for i in range(z.shape[1]):
            z[t, i] -= sensing.offsets[t, i]
        absorb(work, means, sensing.slopes[t], sensing.noises[t], z[t], limits)
    return 0
