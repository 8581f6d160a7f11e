"""The filter's pass over groups of series. The series of a group have the same gaps."""

import math

from altmin.core import lanes
from altmin.core.arrays import FloatArray
from altmin.core.jit import inline_part, lean_kernel, macro, part
from altmin.core.lanes import SHORT, store
from altmin.kalman import steps
from altmin.kalman.factors import (
    GAINS,
    LINES,
    LOADS,
    MOVED,
    MOVED_VARIANCES,
    NOISE,
    NOISE_VARIANCES,
    PRECISIONS,
    ROWS,
    SECOND,
    VARIANCES,
    add_up,
    chunks,
    copy,
)
from altmin.kalman.records import Groups, Record, System

#: Covariances that change by less than this part in a step are steady.
STEADY = 2e-14


@macro
def at(matrices: FloatArray, t: int) -> FloatArray:
    return matrices[min(t, len(matrices) - 1)]  # type: ignore[no-any-return]


@inline_part
def has_new_gaps(values: FloatArray, t: int, other: int) -> bool:
    found = False
    for i in range(values.shape[1]):
        found |= math.isnan(values[t, i]) != math.isnan(values[other, i])
    return found


@part
def _is_steady(work: FloatArray, last: FloatArray, dx: int) -> bool:
    """Compare the factors with the `last` ones, which they then replace. Variances settle first."""
    is_steady = True
    for j in range(dx):
        variance = work[LINES, VARIANCES, j]
        is_steady &= abs(variance - last[dx, j]) <= STEADY * variance
        last[dx, j] = variance
    for k in range(dx if is_steady else 0):
        size = change = 0.0
        for j in range(k + 1):
            size += last[dx, j] * work[ROWS, j, k] ** 2
            change += last[dx, j] * (work[ROWS, j, k] - last[j, k]) ** 2
            last[j, k] = work[ROWS, j, k]
        is_steady &= change <= STEADY**2 * size
    return is_steady


@part
def _write_tape(work: FloatArray, count: int, tape: FloatArray) -> None:
    """For the score: each sensor's gain, precision and innovation."""
    dx = tape.shape[1] - 2
    for i in range(count):
        for j in range(dx):
            tape[i, j] = work[GAINS, i, j]
        tape[i, dx], tape[i, dx + 1] = work[LINES, PRECISIONS, i], work[LINES, LOADS, i]


@part
def _write_prediction(observation: FloatArray, mean: FloatArray, out: FloatArray) -> None:
    for i in range(len(out)):
        total = 0.0
        for j in range(observation.shape[1]):
            total += observation[i, j] * mean[j]
        out[i] = total


@lean_kernel
def forward(
    system: System,
    groups: Groups,
    record: Record,
    goes_on: bool,
    work: FloatArray,
    means: FloatArray,
    last: FloatArray,
) -> None:
    """`totals` gets each series' log-likelihood less its squares, those squares, and any strain.

    If it `goes_on`, the state is that which an earlier call left in `work` and `means`.
    """
    transition, process_noise, observation, noise, _, _, is_diagonal = system
    dx, is_smoothing = transition.shape[1], record.links.size > 0
    width, drifts = dx * (1 + is_smoothing), groups.drifts
    sensors_vary = len(observation) > 1 or len(noise) > 1
    is_constant = not sensors_vary and len(transition) == len(process_noise) == 1
    for g in range(len(groups.starts) - 1):
        members = groups.order[groups.starts[g] : groups.starts[g + 1]]
        gaps, count, origin, level, levels, is_steady = (
            groups.values[members[0]],
            0,
            0,
            0.0,
            0.0,
            False,
        )
        if not goes_on:
            steps.set_start(work, system.initial_cov)
        for s in range(0 if goes_on else len(members)):
            for c in range(chunks(width)):
                store(means, (s, c * SHORT), lanes.filled_short(0.0))
            for j in range(dx):
                means[s, j] = system.initial_mean[j]
        for t in range(len(gaps)):
            is_new = t == 0 or has_new_gaps(gaps, t, t - 1)
            if is_new or not is_steady:
                if t == 0 or len(transition) > 1:
                    steps.set_transition(work, at(transition, t))
                if t + g == 0 or len(process_noise) > 1:
                    steps.set_covariance(work, NOISE, NOISE_VARIANCES, at(process_noise, t))
                if is_new or sensors_vary:
                    count = steps.set_sensors(
                        work, at(observation, t), at(noise, t), gaps[t], is_diagonal
                    )
                is_careful = steps.needs_care(work, dx, count)
                if t or goes_on:
                    steps.predict_rows(work, dx, width, is_careful)
                if record.predictions.size:
                    out = record.prediction_covariances[g, t]
                    steps.write_observed_covariance(work, at(observation, t), at(noise, t), out)
                level, origin = steps.update_rows(work, dx, width, count, is_careful), t
                if is_careful:
                    worst = max(record.totals[members[0], 2], steps.strain(work, dx, count))
                    record.totals[members[0], 2] = worst
                is_steady = is_constant and _is_steady(work, last, dx) and not is_new
                if is_smoothing:
                    copy(work[ROWS], 0, record.covariances[g, t], 0, dx, dx)
                    copy(work[ROWS], dx, record.links[g, t], 0, dx, dx)
                    add_up(work, MOVED, MOVED_VARIANCES, dx, dx, dx)
                    copy(work[SECOND], 0, record.rests[g, t], 0, dx, dx)
                elif record.covariances.size:
                    steps.write_state_covariance(work, record.covariances[g, t])
            else:
                if record.covariances.size and not is_smoothing:
                    copy(record.covariances[g, origin], 0, record.covariances[g, t], 0, dx, dx)
                if record.predictions.size:
                    spreads, dz = record.prediction_covariances[g], gaps.shape[1]
                    copy(spreads[origin], 0, spreads[t], 0, dz, dz)
            if is_smoothing:
                record.origins[g, t] = origin
            levels += level
            for s in range(len(members)):
                series = members[s]
                if t or goes_on:
                    steps.predict_mean(work, means, s, dx, width)
                    for j in range(dx if len(drifts) else 0):
                        means[s, j] += drifts[min(series, len(drifts) - 1), t, j]
                if record.predictions.size:
                    _write_prediction(at(observation, t), means[s], record.predictions[series, t])
                values = groups.values[series, t]
                record.totals[series, 1] += steps.update_mean(
                    work, means, s, values, dx, width, count, is_diagonal
                )
                if record.means.size:
                    copy(means[s:], 0, record.means[series, t:], 0, 1, dx)
                if is_smoothing:
                    copy(means[s:], dx, record.shifts[series, t:], 0, 1, dx)
            if record.tape.size:
                _write_tape(work, count, record.tape[g, t])
        for series in members:
            record.totals[series, 0] = levels
        for j in range(dx * is_smoothing):
            record.variances[g, j] = work[LINES, VARIANCES, j]
