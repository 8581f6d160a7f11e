"""The M-step for any structure, by turns over volumes, shapes and orientations.

A component's `axes` are (d + 1, d): its principal directions as rows, and then the variance along
each, or zeros before the first step. Directions are found by plane rotations from the last ones.
That serves an orientation of its own and a shared one alike, and is exact for any mix of units.
"""

import math

from altmin.core.arrays import FloatArray
from altmin.core.jit import lean_kernel, part
from altmin.mixture.structures import EQUAL, IDENTITY, VARIABLE

_TINY = 1e-150


@part
def _rotate(matrix: FloatArray, i: int, j: int, cos: float, sin: float) -> None:
    for m in range(matrix.shape[1]):
        first, second = matrix[i, m], matrix[j, m]
        matrix[i, m], matrix[j, m] = cos * first + sin * second, cos * second - sin * first


@part
def _turn(
    turned: FloatArray, axes: FloatArray, weights: FloatArray, by_variances: bool, least: float
) -> None:
    """One pass over the planes, for components that share their directions.

    Each rotation minimises Σ weight · tr(S Λ⁻¹), for the present variances Λ or for falling ones.
    A plane stays as it is where S differs from a circle by under `least` of Λ, as with few rows.
    """
    d = turned.shape[1]
    for i in range(d):
        for j in range(i + 1, d):
            along = across = rounding = 0.0
            for c in range(len(turned)):
                weight = weights[c] * (1 / axes[c, d, j] - 1 / axes[c, d, i] if by_variances else 1)
                along += weight * (turned[c, i, i] - turned[c, j, j]) / 2
                across += weight * turned[c, i, j]
                rounding += least * abs(weight) * min(axes[c, d, i], axes[c, d, j])
            length = math.sqrt(along * along + across * across)
            if length <= rounding:
                continue
            larger = math.sqrt((1 + abs(along) / length) / 2)
            smaller = across / (2 * length * larger)
            cos, sin = (larger, smaller) if along >= 0 else (smaller, larger)
            for c in range(len(turned)):
                _rotate(axes[c], i, j, cos, sin)
                _rotate(turned[c], i, j, cos, sin)
                for m in range(d):
                    first, second = turned[c, m, i], turned[c, m, j]
                    turned[c, m, i] = cos * first + sin * second
                    turned[c, m, j] = cos * second - sin * first


@part
def _fit_variances(
    turned: FloatArray,
    counts: FloatArray,
    volume: int,
    shape: int,
    volumes: FloatArray,
    shapes: FloatArray,
) -> None:
    """The best shapes for the present volumes, and then the best volumes."""
    k, d = shapes.shape
    pooled = total = 0.0
    for c in range(k):
        if c == 0 or shape == VARIABLE:
            logs = 0.0
            for i in range(d):
                value = 1.0 if shape == IDENTITY else turned[c, i, i] * (shape == VARIABLE)
                for other in range(k if shape == EQUAL else 0):
                    value += counts[other] * turned[other, i, i] / volumes[other]
                shapes[c, i] = max(value, _TINY)
                logs += math.log(shapes[c, i])
            scale = math.exp(-logs / d)
            for i in range(d):
                shapes[c, i] *= scale
        size = 0.0
        for i in range(d):
            shapes[c, i] = shapes[c if shape == VARIABLE else 0, i]
            size += turned[c, i, i] / (d * shapes[c, i])
        volumes[c] = max(size, _TINY)
        pooled, total = pooled + counts[c] * volumes[c], total + counts[c]
    for c in range(k if volume == EQUAL else 0):
        volumes[c] = pooled / total


@part
def _express(component: FloatArray, axes: FloatArray, row: FloatArray, turned: FloatArray) -> None:
    """The covariance in the coordinates of the axes."""
    d = len(row)
    for i in range(d):
        for m in range(d):
            total = 0.0
            for j in range(d):
                total += axes[i, j] * component[max(m, j), min(m, j)]
            row[m] = total
        for j in range(i + 1):
            total = 0.0
            for m in range(d):
                total += row[m] * axes[j, m]
            turned[i, j] = turned[j, i] = total


@lean_kernel
def constrain(
    mixtures: FloatArray,
    counts: FloatArray,
    volume: int,
    shape: int,
    orientation: int,
    all_axes: FloatArray,
    turned: FloatArray,
    shapes: FloatArray,
    sizes: FloatArray,
) -> None:
    """Replace the covariances by those of the structure, updating the axes. The rest is space."""
    (k, d), volumes, weights = shapes.shape, sizes[0], sizes[1]
    for m in range(len(mixtures)):
        components, axes = mixtures[m], all_axes[m]
        is_cold = axes[0, d, 0] == 0
        for c in range(k):
            logs = 0.0
            for i in range(d):
                if is_cold:
                    axes[c, i, i] = axes[c, d, i] = 1.0
                logs += math.log(axes[c, d, i])
                turned[c, i, i] = components[c, i, i]
            volumes[c] = math.exp(logs / d)
            if orientation != IDENTITY:
                _express(components[c], axes[c], shapes[0], turned[c])
        for turn in range(12 if is_cold else 4):
            is_pooled = shape == EQUAL or (is_cold and turn < 4)
            for c in range(k):
                weights[c] = counts[m, c] / volumes[c] if is_pooled else counts[m, c]
            group = k if orientation == EQUAL else 1
            for g in range(0 if orientation == IDENTITY else k // group):
                own = slice(g * group, (g + 1) * group)
                _turn(
                    turned[own],
                    axes[own],
                    weights[own],
                    orientation == EQUAL and not is_pooled,
                    0.0 if is_cold else 1e-9,
                )
            _fit_variances(turned, counts[m], volume, shape, volumes, shapes)
            change = 0.0
            for c in range(k):
                for i in range(d):
                    change = max(change, abs(volumes[c] * shapes[c, i] / axes[c, d, i] - 1))
                    axes[c, d, i] = volumes[c] * shapes[c, i]
            if change < 1e-3 and not is_cold:
                break
        for c in range(k):
            for i in range(d):
                components[c, i, i] = axes[c, d, i]
                for j in range(0 if orientation == IDENTITY else i + 1):
                    total = 0.0
                    for a in range(d):
                        total += axes[c, a, i] * axes[c, d, a] * axes[c, a, j]
                    components[c, i, j] = total
