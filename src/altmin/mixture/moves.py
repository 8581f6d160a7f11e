"""Starts that are one move from a fit: a component split, perhaps after two are merged."""

from typing import Any

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.mixture.collapse import typical_covariance
from altmin.mixture.em import Mixtures, merged, packed, unpacked
from altmin.mixture.training import Sample

#: A split is evident if it gains this much log-likelihood along one direction, and one more for
#: each dimension in which that was sought.
_EVIDENT = 8


def evident_splits(mixture: Mixtures, sample: Sample) -> list[tuple[int, FloatArray]]:
    """The components whose rows fall into two groups, the clearest first, and those groups."""
    components, whiteners = mixture.components[0], mixture.whiteners[0]
    choices, typical = sample.choices(components, whiteners), typical_covariance(components)
    found = []
    for c, whitener in enumerate(whiteners[:, :-1, :-1]):
        points, weights = sample.points[choices == c], sample.weights[choices == c]
        if len(points) < 12:
            continue
        scores = (points - components[c, -1, :-1]) @ whitener.T
        # Directions of skewness, of the least and the greatest kurtosis, and of unusual width.
        heavy = scores.T * (weights * np.einsum("ij,ij->i", scores, scores))
        vectors = np.linalg.eigh([heavy @ scores, whitener @ typical @ whitener.T])[1]
        directions = [heavy.sum(axis=1), vectors[0, :, 0], vectors[0, :, -1], vectors[1, :, 0]]
        gain, side = _best_cut(np.array(directions) @ scores.T, weights)
        if gain > _EVIDENT + len(typical):
            groups = (_group(points[own], weights[own], components[c]) for own in (side, ~side))
            halves = np.array(list(groups))
            halves[:, -1, -1] *= components[c, -1, -1] / weights.sum()
            found.append((gain, c, halves))
    return [(c, halves) for _, c, halves in sorted(found, key=lambda split: -split[0])]


def _best_cut(lines: FloatArray, weights: FloatArray) -> tuple[float, Any]:
    """The cut of any one of `lines` that gains most from a Gaussian on each side."""
    order = np.argsort(lines, axis=1)
    ranked, weights = np.take_along_axis(lines, order, 1), weights[order]
    below = np.cumsum([weights, weights * ranked, weights * ranked**2], axis=2)
    whole, below = below[..., -1:], below[..., 3:-4]
    spread = np.maximum(whole[2] / whole[0] - (whole[1] / whole[0]) ** 2, 1e-100)
    gains = 0
    for count, total, squares in (below, whole - below):
        ratios = np.maximum((squares / count - (total / count) ** 2) / spread, 0) + 1 / (1 + count)
        gains = gains + count * (np.log(count / whole[0]) - np.log(ratios) / 2)
    line, at = np.unravel_index(np.argmax(gains), below.shape[1:])
    return float(np.max(gains)), lines[line] <= ranked[line, at + 3]


def _group(points: FloatArray, weights: FloatArray, parent: FloatArray) -> FloatArray:
    """The moments of some rows, with one more row spread like their `parent`."""
    total = weights.sum() + 1e-9
    mean = weights @ points / total
    scatter = (points - mean).T * weights @ (points - mean) + parent[:-1, :-1]
    return packed(total, mean, scatter / (total + 1))


def _halves(
    component: FloatArray, sample: Sample, kind: int, generator: np.random.Generator
) -> FloatArray:
    """Two components in place of one.

    By `kind`, they lie side by side along its longest axis (0) or towards one of its rows (1), or
    the second is narrow and at that row (2).
    """
    weight, mean, covariance = unpacked(component)
    values, vectors = np.linalg.eigh(covariance / np.outer(sample.spreads, sample.spreads))
    values = np.maximum(values, 1e-14 * values[-1])
    axes = sample.spreads[:, None] * vectors * np.sqrt(values)
    offset = axes[:, -1] * np.copysign(1, vectors[:, -1].sum())
    if kind:
        rows = generator.integers(len(sample.points), size=(8 + int(np.minimum(2 / weight, 200)),))
        scores = (sample.points[rows] - mean) / sample.spreads @ vectors
        lengths = np.sqrt((scores**2 / values).sum(axis=1)) + 1e-9
        row = np.argmin(np.maximum(lengths, 1.5 + np.sqrt(len(mean))))
        if kind == 2:
            means = [mean, sample.points[rows[row]]]
            return packed([0.8 * weight, 0.2 * weight], means, [covariance, covariance / 4])
        offset = (sample.points[rows[row]] - mean) / lengths[row]
    offset = 0.8 * offset
    return packed(weight / 2, [mean - offset, mean + offset], covariance - np.outer(offset, offset))


def with_one_more(
    components: FloatArray, sample: Sample, count: int, generator: np.random.Generator
) -> FloatArray:
    """Mixtures in which one of the `components` is split."""
    components = components[np.argsort(components[:, -1, -1])]
    order = np.argsort(-components[:, -1, -1] * generator.random(len(components)) ** 0.5)
    starts = []
    for n in range(count):
        c, kind = order[n % len(order)], min(n // len(order), 1 + n % 2)
        starts.append(
            [*np.delete(components, c, axis=0), *_halves(components[c], sample, kind, generator)]
        )
    return np.array(starts)


def _pairs_to_merge(components: FloatArray) -> Any:
    """All pairs, by how little merging them would lose if each row had one component."""
    pairs = np.transpose(np.triu_indices(len(components), 1))

    def costs(some: FloatArray) -> Any:
        weights, _, covariances = unpacked(some)
        return weights * (np.linalg.slogdet(covariances)[1] / 2 - np.log(weights))

    losses = costs(merged(*components[pairs.T])) - costs(components)[pairs].sum(axis=1)
    return pairs[np.argsort(losses)]


def after_splits(components: FloatArray, splits: list[tuple[int, FloatArray]]) -> FloatArray:
    """Mixtures of the same size, with some of the first `splits` and as many cheap merges."""
    starts = []
    plans = [(splits[:1], 1), *(([split], 0) for split in splits[:3])]
    for chosen, choice in plans + [(splits[:3], 0)] * (len(splits) > 1):
        more = np.delete(components, [c for c, _ in chosen], axis=0)
        more = np.concatenate([more, *(halves for _, halves in chosen)])
        for _ in chosen:
            pair = _pairs_to_merge(more)[choice]
            more = np.array([*np.delete(more, pair, axis=0), merged(*more[pair])])
        starts.append(more)
    return np.array(starts)


def rearranged(
    components: FloatArray, sample: Sample, count: int, generator: np.random.Generator
) -> FloatArray:
    """Mixtures in which two of the `components` are merged, and then one is split at random."""
    components = components[np.argsort(components[:, -1, -1])]
    pairs = _pairs_to_merge(components)
    chances, starts = np.arange(1, len(pairs) + 1) ** -1.0, []
    for n, pair in enumerate(generator.choice(pairs, count, p=chances / chances.sum())):
        fewer = [*np.delete(components, pair, axis=0), merged(*components[pair])]
        sizes = np.cumsum([np.sqrt(component[-1, -1]) for component in fewer])
        split = fewer.pop(np.searchsorted(sizes, generator.random() * sizes[-1]))
        starts.append([*fewer, *_halves(split, sample, n % 3, generator)])
    return np.array(starts)
