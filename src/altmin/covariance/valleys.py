"""Other starts for the likelihood, which can have several local minima.

From a minimum, the search looks along the Hessian's axes, out to the edge of the cone. It restarts
wherever f turns down again, and along the flattest axes if the minimum is a shallow one.
"""

import numpy as np
from scipy.linalg import lapack

from altmin.core.arrays import FloatArray
from altmin.core.cholesky import is_definite
from altmin.covariance.objectives import EXACT_ORDER, Deviance, DeviancePoint
from altmin.covariance.operator import whiten

_FRACTIONS = np.array([0.5, 0.75, 0.9, 0.97])
_MOST_AXES = 6
# The Hessian's least eigenvalue relative to the information: 1 for a perfect fit.
_SHALLOW, _DEEP = 0.5, 0.85


def other_starts(
    deviance: Deviance, point: DeviancePoint, coefficients: FloatArray, lower: FloatArray
) -> list[FloatArray]:
    """Starts that may lead somewhere lower than the minimum `point`, at `coefficients`."""
    fisher, average = point.curvatures(0)
    # Doubling Ω has one minimum along it. Stiffening that direction puts it last.
    pull = fisher @ coefficients
    stiff = 2 * average - fisher + 1e3 / (pull @ coefficients) * pull[:, None] * pull
    ratios, axes, failed = lapack.dsygv(stiff, fisher)
    if failed or len(ratios) == 1:
        return []
    if len(deviance.sample) > EXACT_ORDER:
        margin_is_negative = ratios[0] < _SHALLOW and not is_definite(
            2 * deviance.sample - deviance.operator.combine(coefficients)
        )
        if not margin_is_negative:
            return []
        axes = axes[:, :2]
    elif ratios[0] > _DEEP:
        return []

    rays = _rays(deviance, point, axes.T[: min(len(ratios) - 1, _MOST_AXES)])
    points = np.maximum(coefficients + _FRACTIONS[:, None] * rays[:, None], lower)
    values = deviance.profile(points.reshape(-1, len(lower))).reshape(len(rays), -1)
    chosen = np.zeros(values.shape, dtype=bool)
    chosen[:, 0] = values[:, 0] < point.objective
    chosen[:, 1:] = values[:, 1:] < values[:, :-1]
    chosen[:, :-1] &= ~chosen[:, 1:]
    if ratios[0] < _SHALLOW:
        chosen[:, 2] |= np.isfinite(values[:, 2])
    return list(points[chosen])


def _rays(deviance: Deviance, point: DeviancePoint, axes: FloatArray) -> FloatArray:
    """Both ways along each axis, the step that reaches the edge of the cone."""
    changes = (axes @ deviance.operator.flat).reshape(len(axes), *deviance.sample.shape)
    eigenvalues = np.linalg.eigvalsh(whiten(changes, point.lower_factor))
    return np.concatenate([-axes / eigenvalues[:, :1], -axes / eigenvalues[:, -1:]])
