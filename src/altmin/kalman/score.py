"""The pass that gives the likelihood's gradient in the noise covariances (Koopman and Shephard).

For any noise, it is ½Σ(rrᵀ − N), where r is the gradient of the log-likelihood in that noise's
mean, and N its curvature. Both stay exact where a variance is zero. The state's r and N are
followed by those of the sensors.
"""

from altmin.core import lanes
from altmin.core.arrays import FloatArray
from altmin.core.jit import lean_kernel, part
from altmin.core.lanes import SHORT, load_short, store
from altmin.kalman.factors import (
    FIRST,
    LINES,
    PULLS,
    ROWS,
    SEEN,
    SENSORS,
    SPARE,
    TRANSITION,
    VALUES,
    chunks,
    multiply,
)
from altmin.kalman.forward import at, has_new_gaps
from altmin.kalman.records import System
from altmin.kalman.steps import decorrelate, set_sensors

_N, _R = ROWS, VALUES


@part
def _undo_sensor(work: FloatArray, i: int, entry: FloatArray, size: int) -> None:
    dx = len(entry) - 2
    error, curvature = entry[dx] * entry[dx + 1], entry[dx]
    for c in range(chunks(size)):
        row = lanes.filled_short(0.0)
        for k in range(dx):
            row += entry[k] * load_short(work, (_N, k, c * SHORT))
        store(work, (LINES, PULLS, c * SHORT), row)
    for k in range(dx):
        error -= entry[k] * work[LINES, _R, k]
        curvature += entry[k] * work[LINES, PULLS, k]
    for c in range(chunks(size)):
        sensor, pull = (
            load_short(work, (SENSORS, i, c * SHORT)),
            load_short(work, (LINES, PULLS, c * SHORT)),
        )
        store(
            work, (LINES, _R, c * SHORT), load_short(work, (LINES, _R, c * SHORT)) + error * sensor
        )
        change = curvature * sensor - pull
        for k in range(size):
            row = load_short(work, (_N, k, c * SHORT)) + work[SENSORS, i, k] * change
            store(work, (_N, k, c * SHORT), row - work[LINES, PULLS, k] * sensor)


@part
def _add(work: FloatArray, start: int, noises: FloatArray, t: int, sums: FloatArray) -> None:
    """Add rrᵀ and N; for a noise that varies in time, their products with it, entry by entry."""
    for i in range(sums.shape[1]):
        for j in range(i + 1):
            scale = noises[t, i, j] if len(noises) > 1 else 1.0
            sums[0, i, j] += scale * work[LINES, _R, start + i] * work[LINES, _R, start + j]
            sums[1, i, j] += scale * work[_N, start + i, start + j]


@part
def _undo_transition(work: FloatArray, dx: int, size: int) -> None:
    """r ← Fᵀr and N ← FᵀNF, with zeros for the sensors. TRANSITION holds F itself."""
    multiply(work, _N, 0, TRANSITION, 0, dx, dx, dx, FIRST)
    multiply(work, TRANSITION, 0, FIRST, 0, dx, dx, size, _N)
    for c in range(chunks(size)):
        row = lanes.filled_short(0.0)
        for k in range(dx):
            row += work[LINES, _R, k] * load_short(work, (TRANSITION, k, c * SHORT))
        store(work, (LINES, SPARE, c * SHORT), row)
        for k in range(dx, size):
            store(work, (_N, k, c * SHORT), lanes.filled_short(0.0))
    for c in range(chunks(size)):
        store(work, (LINES, _R, c * SHORT), load_short(work, (LINES, SPARE, c * SHORT)))


@lean_kernel
def add_scores(
    system: System,
    series: FloatArray,
    tapes: FloatArray,
    work: FloatArray,
    process: FloatArray,
    observed: FloatArray,
    initial: FloatArray,
    initial_mean: FloatArray,
) -> None:
    """Add Σrrᵀ and ΣN to the lower triangles of each noise's pair of sums. `work` must be new."""
    transition, process_noise, observation, noise, _, _, is_diagonal = system
    (_, dz, dx), count = observation.shape, 0
    for s in range(len(series)):
        values = series[s]
        for i in range(dx + dz):
            work[LINES, _R, i] = 0.0
            for j in range(dx + dz):
                work[_N, i, j] = 0.0
        for n in range(len(values)):
            t = len(values) - 1 - n
            if n == 0 or len(observation) > 1 or len(noise) > 1 or has_new_gaps(values, t, t + 1):
                count = set_sensors(work, at(observation, t), at(noise, t), values[t], is_diagonal)
                for i in range(count):
                    for j in range(dx):
                        work[SENSORS, i, j] = at(observation, t)[int(work[LINES, SEEN, i]), j]
                    for j in range(dz):
                        work[SENSORS, i, dx + j] = j == work[LINES, SEEN, i]
                decorrelate(work, 0 if is_diagonal else count, dx + dz)
            for i in range(count):
                _undo_sensor(work, count - 1 - i, tapes[s, t, count - 1 - i], dx + dz)
            _add(work, dx, noise, t, observed)
            _add(work, 0, process_noise if t else process_noise[:1], t, process if t else initial)
            for i in range(dx if n == 0 or len(transition) > 1 else 0):
                for j in range(dx):
                    work[TRANSITION, i, j] = at(transition, t)[i, j]
            if t:
                _undo_transition(work, dx, dx + dz)
        for j in range(dx):
            initial_mean[j] += work[LINES, _R, j]
