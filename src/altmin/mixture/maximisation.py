"""The M-step's kernels, for several mixtures at once. They read lower triangles."""

import math

from altmin.core.arrays import EPSILON, BoolArray, FloatArray
from altmin.core.jit import lean_kernel, part

#: Below this part of its own variance, what the other variables leave of one is mostly rounding.
_LEAST_PIVOT = 1e-11


@lean_kernel
def to_moments(
    sums: FloatArray,
    previous: FloatArray,
    diagonal: bool,
    holds_means: bool,
    priors: FloatArray,
    shrinkage: float,
    counts: FloatArray,
) -> None:
    """Turn sums about the `previous` means into components, with the count behind each covariance.

    A prior has a component's layout: a scatter to add, a mean to shrink towards, and a count.
    """
    d = sums.shape[2] - 1
    for m in range(len(sums)):
        total = 0.0
        for c in range(sums.shape[1]):
            total += sums[m, c, d, d]
        for c in range(sums.shape[1]):
            own, old, prior, count = sums[m, c], previous[m, c], priors[c], sums[m, c, d, d]
            counts[m, c] = count + prior[d, d]
            # The last column holds the move of the mean, for the moment.
            for i in range(d):
                offset = prior[d, i] - old[d, i]
                own[d, i] += shrinkage * offset
                own[i, d] = 0.0 if holds_means else own[d, i] / (count + shrinkage)
                for j in range(i if diagonal else 0, i + 1):
                    scatter = own[i, j] + shrinkage * offset * (prior[d, j] - old[d, j])
                    own[i, j] = (scatter - own[d, i] * own[j, d] + prior[i, j]) / counts[m, c]
            for i in range(d):
                own[d, i], own[i, d] = old[d, i] + own[i, d], 0.0
            own[d, d] = count / total


@part
def _factor(component: FloatArray, diagonal: bool, floors: FloatArray, lower: FloatArray) -> float:
    """Cholesky's L. Returns the greatest variance over its pivot, negated if one was floored."""
    d, worst, is_floored = len(floors), 1.0, False
    for i in range(d):
        first, explained = i if diagonal else 0, 0.0
        for j in range(first, i):
            total = component[i, j]
            for m in range(j):
                total -= lower[i, m] * lower[j, m]
            lower[i, j] = total / lower[j, j]
            explained += lower[i, j] ** 2
            component[j, i] = component[i, j]
        pivot, floor = component[i, i] - explained, max(floors[i], _LEAST_PIVOT * explained)
        if not pivot > floor:
            pivot, component[i, i], is_floored = floor, explained + floor, True
        lower[i, i], worst = math.sqrt(pivot), max(worst, component[i, i] / pivot)
    return -worst if is_floored else worst


@part
def _whiten(component: FloatArray, diagonal: bool, lower: FloatArray, out: FloatArray) -> None:
    d = len(lower)
    level = math.log(component[d, d]) - d / 2 * math.log(2 * math.pi)
    for i in range(d):
        first, scale = i if diagonal else 0, 1 / lower[i, i]
        out[i, i], out[i, d] = scale, 0.0
        for m in range(first, i):
            factor = lower[i, m] * scale
            for j in range(m + 1):
                out[i, j] -= factor * out[m, j]
        for j in range(first, i + 1):
            out[i, d] -= out[i, j] * component[d, j]
        level += math.log(scale)
    out[d, d] = level


@part
def _squared_step(
    new: FloatArray, lower: FloatArray, old: FloatArray, whitener: FloatArray, diagonal: bool
) -> float:
    """From the `old` component to the `new`, in the metric of one row's information."""
    d = len(lower)
    squares: float = (1 - old[d, d] / new[d, d]) ** 2
    for i in range(d):
        move = 0.0
        for j in range(i if diagonal else 0, i + 1):
            move += whitener[i, j] * (new[d, j] - old[d, j])
            entry = -1.0 * (i == j)
            for m in range(j, i + 1):
                entry += whitener[i, m] * lower[m, j]
            squares += entry**2 * (1 + (i == j))
        squares += move**2
    return squares


@lean_kernel
def factorise(
    components: FloatArray,
    previous: FloatArray,
    previous_whiteners: FloatArray,
    diagonal: bool,
    floors: FloatArray,
    lower: FloatArray,
    whiteners: FloatArray,
    floored: BoolArray,
    steps: FloatArray,
) -> None:
    """Floor and mirror the covariances, fill the zeroed `whiteners`, and measure the `steps`."""
    d = len(floors)
    for m in range(len(components)):
        total = 0.0
        for c in range(components.shape[1]):
            own = components[m, c]
            condition = _factor(own, diagonal, floors, lower)
            floored[m, c] = condition < 0
            _whiten(own, diagonal, lower, whiteners[m, c])
            squares = _squared_step(own, lower, previous[m, c], previous_whiteners[m, c], diagonal)
            total += own[d, d] * max(squares - d * (16 * EPSILON * condition) ** 2, 0.0)
        steps[m] = math.sqrt(total)
