"""The flexible curve as a linear model: a constant, Gaussians at many scales, and a nugget.

No matrix is stored per scale. Each scale's squared length is half that of the one a few places
before it, so with e = exp(−d²/s²) − 1 the next such term is e(2 + e). Making all the terms that
way, a row at a time, is faster than reading them from memory, and exact to rounding.
"""

import math

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.cholesky import mirror_lower
from altmin.core.jit import fortran_routine, kernel
from altmin.spatial.curves import GaussianMixture

#: The nugget is at least this fraction of the data's variance, to keep the matrix invertible.
NUGGET_FLOOR = 1e-8
_PER_HALVING = 4
# Both are multiples of the network's diameter. Sites nearer than the second count as one place.
_LONGEST = 4.0
_SAME_PLACE = 1e-6

_gemm = fortran_routine("blas", "dgemm")
_PLAIN = ord("N")


def neighbour_distance(sq_distances: FloatArray) -> float:
    """The median distance from a site to the nearest other place."""
    apart = sq_distances > _SAME_PLACE**2 * sq_distances.max()
    return math.sqrt(np.median(sq_distances.min(axis=1, where=apart, initial=np.inf)))


class FlexibleBasis:
    """The terms 1, exp(−(d/s)²) for each of `scales`, and I, at the given squared distances."""

    #: Neighbouring terms are so alike that the information is singular to rounding.
    damping = 1e-9

    def __init__(self, sq_distances: FloatArray, scales: FloatArray | None = None) -> None:
        diameter, per_doubling = math.sqrt(sq_distances.max()), 2 * _PER_HALVING
        if scales is None:
            steps = per_doubling * math.log2(
                _LONGEST * diameter / (neighbour_distance(sq_distances) / 2)
            )
            # The slack keeps rounding from adding a scale on a regular grid.
            scales = (
                _LONGEST * diameter * 2 ** (-np.arange(math.ceil(steps - 1e-3) + 1) / per_doubling)
            )
        self.scales, self._sq_distances = scales, sq_distances
        # Distances stretched past the longest scales need longer ones, to start the squaring from.
        n_hidden = max(
            math.ceil(per_doubling * math.log2(_LONGEST * diameter / scales[0]) - 1e-3), 0
        )
        self._rates = scales[0] ** -2.0 * 2 ** (np.arange(-n_hidden, len(scales)) / _PER_HALVING)
        self._shown = np.r_[0, n_hidden + 1 : len(self._rates) + 1]

    def _space(self) -> FloatArray:
        """For one row of every term."""
        return np.zeros((len(self._rates) + 1, len(self._sq_distances)))

    def __len__(self) -> int:
        return len(self.scales) + 2

    def moved(self, sq_distances: FloatArray) -> "FlexibleBasis":
        return FlexibleBasis(sq_distances, self.scales)

    def at(self, coefficients: FloatArray) -> tuple[FloatArray, "FlexibleBasis"]:
        return self.combine(coefficients), self

    def slope(self, coefficients: FloatArray) -> FloatArray:
        return self.combine(np.r_[0.0, -coefficients[1:-1] / self.scales**2, 0.0])

    def starts(self, variance: float) -> list[FloatArray]:
        """Some weight at every scale: from there, one step goes most of the way."""
        weights = np.exp(np.linspace(0.0, -2.0, len(self)))
        weights[0], weights[-1] = weights[:8].sum(), 0.05 * weights.sum()
        return [weights * (variance / weights.sum())]

    def walls(self) -> FloatArray:
        return np.full(len(self), np.inf)

    def lower_bounds(self, variance: float) -> FloatArray:
        """The floor goes by the data's variance. Tied to the curve's, it would drag that down."""
        return np.append(np.zeros(len(self) - 1), NUGGET_FLOOR * variance)

    def nugget(self, coefficients: FloatArray) -> float:
        return float(coefficients[-1])

    def curve(self, coefficients: FloatArray) -> GaussianMixture:
        """The curve that these coefficients describe."""
        used = coefficients[1:-1] > 0
        return GaussianMixture(float(coefficients[0]), self.scales[used], coefficients[1:-1][used])

    def combine(self, coefficients: FloatArray) -> FloatArray:
        matrix = np.empty_like(self._sq_distances)
        weights = np.zeros(len(self._rates) + 1)
        weights[self._shown] = coefficients[:-1]
        _combine(self._sq_distances, self._rates, self._space(), weights, matrix)
        matrix.flat[:: len(matrix) + 1] += coefficients[-1]
        return mirror_lower(matrix)

    def traces(self, matrix: FloatArray) -> FloatArray:
        traces = np.zeros(len(self._rates) + 1)
        pairs = np.empty(len(matrix))
        _add_pair_sums(self._sq_distances, self._rates, self._space(), matrix, pairs, traces)
        return np.asarray(np.append(traces[self._shown], 0.0) + np.trace(matrix))

    def apply(self, rows: FloatArray) -> FloatArray:
        images = np.empty((len(rows), len(self), rows.shape[1]))
        by_site = np.empty((rows.shape[1], len(self._rates) + 1, len(rows)))
        _multiply(self._sq_distances, self._rates, self._space(), rows.T.copy(), by_site)
        # The kernel's terms are each less one.
        by_site = by_site if len(self._shown) > len(self._rates) else by_site[:, self._shown]
        np.add(by_site.transpose(2, 1, 0), rows.sum(axis=1)[:, None, None], out=images[:, :-1])
        images[:, -1] = rows
        return images


@kernel
def _fill_terms(sq_distances: FloatArray, rates: FloatArray, terms: FloatArray) -> None:
    """Put exp(−rate · d²) − 1 for each rate in the rows of `terms` after the first."""
    for k in range(_PER_HALVING):
        term = terms[k + 1]
        for j in range(len(sq_distances)):
            # The longest scales have |x| < 1/8, where ten terms of the series are exact.
            x, series = -rates[k] * sq_distances[j], 1.0
            for order in range(10, 1, -1):
                series = 1.0 + series * x * (1.0 / order)
            term[j] = x * series
    for k in range(_PER_HALVING, len(rates)):
        longer, term = terms[k + 1 - _PER_HALVING], terms[k + 1]
        for j in range(len(sq_distances)):
            term[j] = longer[j] * (2.0 + longer[j])


@kernel
def _combine(
    sq_distances: FloatArray,
    rates: FloatArray,
    terms: FloatArray,
    coefficients: FloatArray,
    matrix: FloatArray,
) -> None:
    """Fill the lower triangle of `matrix` with the curve."""
    for i in range(len(matrix)):
        row = matrix[i]
        _fill_terms(sq_distances[i, : i + 1], rates, terms)
        for j in range(i + 1):
            row[j] = coefficients[0]
        for k in range(1, len(terms)):
            term, weight = terms[k], coefficients[k]
            if weight != 0.0:
                for j in range(i + 1):
                    row[j] += weight * (1.0 + term[j])


@kernel
def _add_pair_sums(
    sq_distances: FloatArray,
    rates: FloatArray,
    terms: FloatArray,
    matrix: FloatArray,
    pairs: FloatArray,
    sums: FloatArray,
) -> None:
    """Add to `sums` each term's inner product with `matrix`, off the diagonal."""
    for i in range(len(matrix)):
        plain = 0.0
        for j in range(i):
            # Both halves: their rounding errors cancel only together.
            pairs[j] = matrix[i, j] + matrix[j, i]
            plain += pairs[j]
        _fill_terms(sq_distances[i, :i], rates, terms)
        for k in range(len(terms)):
            term, total = terms[k], plain
            for j in range(i):
                total += pairs[j] * term[j]
            sums[k] += total


@kernel
def _multiply(
    sq_distances: FloatArray,
    rates: FloatArray,
    terms: FloatArray,
    columns: FloatArray,
    by_site: FloatArray,
) -> None:
    """Put row i of every term, times `columns`, in `by_site[i]`."""
    n, r = columns.shape
    for i in range(n):
        _fill_terms(sq_distances[i], rates, terms)
        _gemm((_PLAIN, _PLAIN, r, len(terms), n, 1.0, columns, r, terms, n, 0.0, by_site[i], r))
