"""One prediction and one update. Covariances come first, and then serve any number of means.

For smoothing, each row has dx more columns, which follow the last step's sources as if they were
part of the state.
"""

import math

from altmin.core import lanes
from altmin.core.arrays import FloatArray
from altmin.core.jit import inline_part, part
from altmin.core.lanes import SHORT, load_short, store
from altmin.kalman.factors import (
    CANCELLED,
    DIFFUSE,
    GAINS,
    HUGE,
    IDENTITY,
    LINES,
    LOADS,
    MIXING,
    MOVED,
    MOVED_VARIANCES,
    NOISE,
    NOISE_VARIANCES,
    OWED,
    PEAKS,
    PRECISIONS,
    ROWS,
    SECOND,
    SEEN,
    SENSOR_VARIANCES,
    SENSORS,
    SPARE,
    SPREADS,
    THIRD,
    TRANSITION,
    VALUES,
    VARIANCES,
    add_up,
    chunks,
    decompose,
    dot,
    eliminate,
    size_of_terms,
)

_LOG_2PI, _LOG_DIFFUSE = math.log(2 * math.pi), math.log(DIFFUSE)


@part
def set_transition(work: FloatArray, matrix: FloatArray) -> None:
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            work[TRANSITION, j, i] = matrix[i, j]


@part
def set_covariance(work: FloatArray, slot: int, line: int, matrix: FloatArray) -> None:
    """Factor a matrix, in which an infinite variance stands for a diffuse one."""
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            work[slot, i, j] = min(matrix[i, j], DIFFUSE)
    decompose(work, slot, line, len(matrix))


@part
def set_start(work: FloatArray, covariance: FloatArray) -> None:
    set_covariance(work, ROWS, VARIANCES, covariance)
    for j in range(work.shape[2]):
        work[LINES, OWED, j] = work[LINES, PEAKS, j] = 0.0


@part
def set_sensors(
    work: FloatArray,
    observation: FloatArray,
    noise: FloatArray,
    values: FloatArray,
    is_diagonal: bool,
) -> int:
    """Keep the sensors that have `values`, list them in SEEN, decorrelate them, and count them."""
    count, dx = 0, observation.shape[1]
    for i in range(len(values)):
        if not math.isnan(values[i]):
            for j in range(dx):
                work[SENSORS, count, j] = observation[i, j]
            work[LINES, SEEN, count], work[LINES, SENSOR_VARIANCES, count] = i, noise[i, i]
            count += 1
    if is_diagonal:
        return count
    for i in range(count):
        for j in range(i, count):
            work[MIXING, i, j] = noise[int(work[LINES, SEEN, i]), int(work[LINES, SEEN, j])]
    decompose(work, MIXING, SENSOR_VARIANCES, count)
    decorrelate(work, count, dx)
    return count


@part
def decorrelate(work: FloatArray, count: int, size: int) -> None:
    for i in range(count):
        for c in range(chunks(size)):
            row = given = load_short(work, (SENSORS, i, c * SHORT))
            for j in range(i):
                row -= work[MIXING, j, i] * load_short(work, (SENSORS, j, c * SHORT))
            store(work, (SENSORS, i, c * SHORT), lanes.above(row, 1e-14 * given))


@inline_part
def needs_care(work: FloatArray, dx: int, count: int) -> bool:
    """Whether a source is diffuse or a sensor exact, so rounding could pass for information."""
    found = False
    for j in range(dx):
        found |= work[LINES, VARIANCES, j] > HUGE
    for i in range(count):
        found |= work[LINES, SENSOR_VARIANCES, i] == 0
    return found


@part
def predict_rows(work: FloatArray, dx: int, width: int, is_careful: bool) -> None:
    """New rows for FPFᵀ + Q. What MOVED keeps of the last sources is independent of them."""
    own, end = chunks(dx), chunks(width)
    for j in range(dx):
        for c in range(end):
            row = size = lanes.filled_short(0.0)
            for k in range(j, dx if c < own else 0):
                row += work[ROWS, j, k] * load_short(work, (TRANSITION, k, c * SHORT))
            if is_careful:
                for k in range(j, dx if c < own else 0):
                    size += lanes.absolute(
                        work[ROWS, j, k] * load_short(work, (TRANSITION, k, c * SHORT))
                    )
                row = lanes.above(row, CANCELLED * size)
            if width > dx:
                row += load_short(work, (IDENTITY, j, c * SHORT))
            store(work, (MOVED, j, c * SHORT), row)
        work[LINES, MOVED_VARIANCES, j] = work[LINES, VARIANCES, j]
        for c in range(end):
            store(work, (ROWS, j, c * SHORT), load_short(work, (NOISE, j, c * SHORT)))
    for i in range(dx):
        for j in range(dx):
            work[LINES, LOADS, j] = work[MOVED, j, i]
        noise = work[LINES, NOISE_VARIANCES, i]
        work[LINES, VARIANCES, i] = eliminate(
            work, MOVED, MOVED_VARIANCES, dx, i >> 3, end, 0 * dx, noise, ROWS, i, is_careful
        )
    # A transition must not shrink a diffuse variance into a finite one, nor make it overflow.
    for j in range(dx if is_careful else 0):
        ratio = work[LINES, VARIANCES, j] / DIFFUSE
        if work[LINES, VARIANCES, j] > HUGE and not 1e-18 < ratio < 1e18:
            work[LINES, VARIANCES, j] = DIFFUSE
            work[LINES, OWED, 0] -= math.log(ratio) / 2


@part
def update_rows(work: FloatArray, dx: int, width: int, count: int, is_careful: bool) -> float:
    """Take in `count` sensors in turn. Returns their part of the log-likelihood, values aside."""
    level, rows = 0.0, work[ROWS]
    for i in range(count):
        for j in range(dx):
            load = dot(work, SENSORS, i, rows, j, dx)
            if is_careful and abs(load) <= CANCELLED * size_of_terms(work, SENSORS, i, rows, j, dx):
                load = 0.0
            work[LINES, LOADS, j] = load
        for c in range(chunks(width)):
            store(work, (GAINS, i, c * SHORT), lanes.filled_short(0.0))
        noise = work[LINES, SENSOR_VARIANCES, i]
        spread = eliminate(
            work, ROWS, VARIANCES, dx, 0, chunks(width), dx, noise, GAINS, i, is_careful
        )
        work[LINES, SPREADS, i], work[LINES, PRECISIONS, i] = (
            spread,
            1 / spread if 0 < spread < HUGE else 0.0,
        )
        if spread > 0:
            level -= (math.log(spread) + (-_LOG_DIFFUSE if spread > HUGE else _LOG_2PI)) / 2
    if work[LINES, OWED, 0] and not needs_care(work, dx, 0 * count):
        level, work[LINES, OWED, 0] = level + work[LINES, OWED, 0], 0.0
    return level


@part
def strain(work: FloatArray, dx: int, count: int) -> float:
    """By how much the last update magnified rounding, where it resolved a diffuse source."""
    worst = 0.0
    for i in range(count):
        if work[LINES, SPREADS, i] > HUGE:
            worst = max(worst, size_of_terms(work, SENSORS, i, work[GAINS], i, dx))
    return worst


@inline_part
def predict_mean(work: FloatArray, means: FloatArray, s: int, dx: int, width: int) -> None:
    for c in range(chunks(width)):
        row = lanes.filled_short(0.0)
        for k in range(dx if c < chunks(dx) else 0):
            row += means[s, k] * load_short(work, (TRANSITION, k, c * SHORT))
        store(work, (LINES, SPARE, c * SHORT), row)
    for c in range(chunks(width)):
        store(means, (s, c * SHORT), load_short(work, (LINES, SPARE, c * SHORT)))


@inline_part
def update_mean(
    work: FloatArray,
    means: FloatArray,
    s: int,
    values: FloatArray,
    dx: int,
    width: int,
    count: int,
    is_diagonal: bool,
) -> float:
    """Returns the squared Mahalanobis length of the innovation, whose parts go in LOADS."""
    squares = 0.0
    for i in range(count):
        value = given = values[int(work[LINES, SEEN, i])]
        for j in range(0 if is_diagonal else i):
            value -= work[MIXING, j, i] * work[LINES, VALUES, j]
        work[LINES, VALUES, i] = value
        work[LINES, LOADS, i] = error = value - dot(work, SENSORS, i, means, s, dx)
        squares += error * error * work[LINES, PRECISIONS, i]
        if work[LINES, SENSOR_VARIANCES, i] == 0:
            # A value that was already known exactly must agree.
            sensor, size = int(work[LINES, SEEN, i]), size_of_terms(work, SENSORS, i, means, s, dx)
            work[LINES, PEAKS, sensor] = peak = max(work[LINES, PEAKS, sensor], abs(given) + size)
            if work[LINES, SPREADS, i] == 0 and abs(error) > 1e-9 * peak:
                squares = math.inf
        for c in range(chunks(width)):
            row = load_short(means, (s, c * SHORT)) + error * load_short(
                work, (GAINS, i, c * SHORT)
            )
            store(means, (s, c * SHORT), row)
    return squares


@inline_part
def write_covariance(work: FloatArray, slot: int, out: FloatArray) -> None:
    """Exactly symmetric, and infinite where diffuse."""
    for i in range(len(out)):
        for j in range(i + 1):
            value = work[slot, i, j] if j < i else max(work[slot, i, i], 0.0)
            out[i, j] = out[j, i] = value * math.inf if abs(value) > HUGE else value


@part
def write_state_covariance(work: FloatArray, out: FloatArray) -> None:
    add_up(work, ROWS, VARIANCES, len(out), 0, len(out))
    write_covariance(work, SECOND, out)


@part
def write_observed_covariance(
    work: FloatArray, observation: FloatArray, noise: FloatArray, out: FloatArray
) -> None:
    """HPHᵀ + R."""
    dz, dx = observation.shape
    for j in range(dx):
        for i in range(dz):
            load = size = 0.0
            for k in range(dx):
                load += work[ROWS, j, k] * observation[i, k]
                size += abs(work[ROWS, j, k] * observation[i, k])
            work[THIRD, j, i] = load if abs(load) > CANCELLED * size else 0.0
    add_up(work, THIRD, VARIANCES, dx, 0, dz)
    for i in range(dz):
        for j in range(i + 1):
            work[SECOND, i, j] += noise[i, j]
    write_covariance(work, SECOND, out)
