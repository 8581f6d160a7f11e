"""Components to start from: spread over the rows by k-means++."""

import numpy as np

from altmin.core.arrays import FloatArray, IntArray
from altmin.core.jit import lean_kernel, part
from altmin.mixture.em import packed
from altmin.mixture.training import Sample


@part
def _nearer(columns: FloatArray, row: int, nearest: FloatArray, out: FloatArray) -> None:
    for i in range(len(out)):
        out[i] = 0.0
    for column in columns:
        centre = column[row]
        for i in range(len(out)):
            out[i] += (column[i] - centre) ** 2
    for i in range(len(out)):
        out[i] = min(out[i], nearest[i])


@lean_kernel
def _spread_out(
    columns: FloatArray, weights: FloatArray, draws: FloatArray, space: FloatArray, picks: IntArray
) -> None:
    """k-means++: draw rows by their squared distance from those picked, and keep the best draw."""
    nearest, trial, best = space[0], space[1], space[2]
    for start in range(len(picks)):
        for i in range(len(weights)):
            nearest[i] = 1e200
        for c in range(picks.shape[1]):
            total, least = 0.0, np.inf
            for i in range(len(weights)):
                total += weights[i] * nearest[i]
            for draw in draws[start, c, : 1 if c == 0 else draws.shape[2]]:
                row, left = 0, draw * total - weights[0] * nearest[0]
                while left > 0 and row + 1 < len(weights):
                    row += 1
                    left -= weights[row] * nearest[row]
                _nearer(columns, row, nearest, trial)
                potential = 0.0
                for i in range(len(weights)):
                    potential += weights[i] * trial[i]
                if potential < least:
                    least, picks[start, c], best, trial = potential, row, trial, best
            nearest, best = best, nearest


def scattered_starts(
    sample: Sample, k: int, count: int, generator: np.random.Generator
) -> FloatArray:
    """Narrow components at rows picked by k-means++, in turn for each metric and greediness."""
    picks, d = np.zeros((count, k), dtype=np.intp), len(sample.spreads)
    covariances = np.empty((count, 1, d, d))
    scores, whitened = sample.views
    for kind, (columns, n_draws) in enumerate([(scores, 4), (whitened, 2), (scores, 1)]):
        own = np.zeros_like(picks[kind::3])
        draws = generator.random((len(own), k, n_draws))
        _spread_out(columns, sample.weights, draws, np.empty((3, columns.shape[1])), own)
        picks[kind::3] = own
        covariances[kind::3] = (
            sample.covariance if columns is whitened else np.diag(sample.spreads**2)
        )
    return packed(1 / k, sample.points[picks], covariances * 0.2 * k ** (-2 / d))
