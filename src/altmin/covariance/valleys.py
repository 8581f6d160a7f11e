"""The search for other local minima of f, which can have several.

From a minimum, the search looks along the Hessian's axes, out to the edge of the cone. It restarts
wherever f turns down again, and along the flattest axes if the minimum is a shallow one.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from operator import itemgetter

import numpy as np
from scipy.linalg import lapack

from altmin.core.arrays import FloatArray
from altmin.core.cholesky import is_definite
from altmin.core.convergence import Controls
from altmin.core.symmetric import floored_inverse
from altmin.covariance.convex_concave import FLOOR, ConvexConcave
from altmin.covariance.objectives import EXACT_ORDER, Deviance, DeviancePoint
from altmin.covariance.operator import whiten
from altmin.covariance.rebased import Solution, newton
from altmin.covariance.span import Span

_FRACTIONS = np.array([0.5, 0.75, 0.9, 0.97])
_MOST_AXES = 6
# The Hessian's least eigenvalue relative to the information: 1 for a perfect fit.
_SHALLOW, _DEEP = 0.5, 0.85


def best_valley(
    deviance: Deviance, span: Span, first: Solution, descend: Callable[[FloatArray], Solution]
) -> tuple[Solution, tuple[float, ...]]:
    """The best solution that `descend` reaches from other starts, and f at the worse minima."""
    coefficients, point, convergence = first
    if not convergence.converged:
        return first, ()
    found = []
    for start in _starts(deviance, span, coefficients, point):
        with suppress(np.linalg.LinAlgError):
            _, trial, outcome = newton(deviance, span, start, Controls(1e-5, 50))
            if outcome.converged or trial.objective < point.objective:
                found.append((trial.objective, start))
    distinct = 1e-7 * len(deviance.sample) + point.rounding
    lowest, start = min(found, key=itemgetter(0), default=(math.inf, coefficients))
    if lowest < point.objective - distinct:
        second = descend(start)
        if second.point.objective < point.objective - distinct:
            best, worse = best_valley(deviance, span, second, descend)
            others = (f for f in worse if abs(f - point.objective) > distinct)
            return best, (*others, point.objective)
    values = np.sort([point.objective, *(value for value, _ in found)]) if found else np.zeros(1)
    return first, tuple(values[1:][np.diff(values) > distinct].tolist())


def _starts(
    deviance: Deviance, span: Span, coefficients: FloatArray, point: DeviancePoint
) -> Iterator[FloatArray]:
    with suppress(np.linalg.LinAlgError):
        # The point may be in coordinates of its own.
        point = point if point.deviance is deviance else deviance(coefficients)
        yield from other_starts(deviance, point, coefficients, span.lower)
        sample = deviance.sample
        # Where Ω is far above Y, another valley may fit the small eigenvalues of Y instead.
        if len(sample) <= EXACT_ORDER and not is_definite(
            20 * sample - span.operator.combine(coefficients)
        ):
            procedure = ConvexConcave(deviance, span, "newton")
            yield procedure.round(floored_inverse(sample, FLOOR), coefficients).coefficients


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
