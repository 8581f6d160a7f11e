"""How fast an objective came down, judged by what each sweep gained."""

from collections.abc import Sequence

import numpy as np

from altmin.core.arrays import EPSILON, FloatArray


def gains_of(history: Sequence[float]) -> tuple[FloatArray, FloatArray]:
    """The sweeps that gained more than rounding, counted from 1, and their gains."""
    values = np.array(history, dtype=float)
    with np.errstate(invalid="ignore"):
        gains = -np.diff(values)
    is_single = np.abs(values).max() < 1e38 and (values.astype(np.float32) == values).all()
    rounding = (1e-6 if is_single else 1e3 * EPSILON) * np.abs(values[1:])
    sweeps = np.flatnonzero(np.isfinite(gains) & (gains > rounding))
    return (sweeps + 1).astype(float), gains[sweeps]


def estimated_rate(history: Sequence[float]) -> tuple[str | None, float | None]:
    """Gains fall as a power of the count, geometrically, or ever faster. The later half decides."""
    sweeps, gains = gains_of(history)
    if len(gains) < 3:
        return None, None
    later = slice(min(len(gains) // 2, max(len(gains) - 4, 0)), None)
    sweeps, logs = sweeps[later], np.log(gains[later])
    (slope, linear_error), (power, power_error) = (_line(x, logs) for x in (sweeps, np.log(sweeps)))
    if slope > -1e-9 or (len(gains) >= 10 and power > -8 and power_error < 0.9 * linear_error):
        return "sublinear", None
    drops = -np.diff(logs) / np.diff(sweeps)
    if len(drops) < 8 and drops[-1] > max(1.5 * drops[-2], 2 * drops[0], 3) and drops.min() > 0:
        return "superlinear", None
    return "linear", float(np.exp(slope))


def _line(x: FloatArray, y: FloatArray) -> tuple[float, float]:
    """The slope of the least-squares line, and its sum of squared errors."""
    x, y = x - x.mean(), y - y.mean()
    slope = float(x @ y / (x @ x))
    return slope, float(np.sum((y - slope * x) ** 2))
