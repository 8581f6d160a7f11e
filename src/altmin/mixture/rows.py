"""Rows laid out for the E-step's kernels."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from altmin.core.arrays import FloatArray, IntArray
from altmin.core.gaps import Patterns, owners_of, starts_of
from altmin.core.lanes import WIDTH, aligned_zeros
from altmin.core.threads import in_parts
from altmin.mixture.expectation import GROUP, add_sums, describe_tiles
from altmin.mixture.gaps import Gaps

_CHUNK_CELLS = 2**16


class Rows:
    """Weighted rows less a `centre`, some perhaps of a `known` component.

    Those with like gaps lie together.
    """

    def __init__(
        self,
        values: FloatArray,
        centre: FloatArray | float = 0.0,
        weights: FloatArray | None = None,
        known: IntArray | None = None,
    ) -> None:
        self.count, self.d = values.shape
        self.total = float(self.count if weights is None else weights.sum())
        n_tiles = -(-self.count // WIDTH)
        self._order: IntArray | None = None
        self._patterns: tuple[IntArray, ...] = ()
        if (missing := np.isnan(values)).any():
            patterns, self._order = Patterns.of(~missing)
            ids = owners_of(patterns.row_starts)
            columns = np.flatnonzero(~patterns.observed) % self.d
            self._patterns = (_tiled(ids, 0), starts_of(self.d - patterns.sizes), columns)
        self._tiles, self._root_weights = aligned_zeros(n_tiles, self.d), aligned_zeros(n_tiles)
        for first, end, index in self._chunks(self.d):
            chunk = values[index] - centre
            self._tiles[first:end] = _tiled(chunk, 0.0).transpose(0, 2, 1)
        order = slice(None) if self._order is None else self._order
        self._root_weights.flat[: self.count] = 1.0 if weights is None else np.sqrt(weights[order])
        self._known = _tiled(np.empty(0, np.intp) if known is None else known[order], -1)
        self._spaces: dict[tuple[int, int], tuple[Gaps | None, FloatArray, FloatArray]] = {}

    def _chunks(self, cells_per_row: int) -> Iterator[tuple[int, int, Any]]:
        """Runs of tiles, and where their rows are in the input."""
        size = max(_CHUNK_CELLS // (cells_per_row * WIDTH), 1)
        for first in range(0, len(self._tiles), size):
            end = min(first + size, len(self._tiles))
            rows = slice(first * WIDTH, min(end * WIDTH, self.count))
            yield first, end, rows if self._order is None else self._order[rows]

    def _space(self, k: int, part: int) -> tuple[Gaps | None, FloatArray, FloatArray]:
        """Working space for one thread."""
        if (k, part) not in self._spaces:
            d, gaps = self.d, None
            if self._patterns:
                patterns, starts, columns = self._patterns
                arrays = np.zeros((k, d, d)), aligned_zeros(GROUP * k, d), aligned_zeros(1)
                gaps = Gaps(patterns, starts, columns, *arrays, np.zeros((d + 1, d)))
            self._spaces[k, part] = gaps, aligned_zeros(GROUP, k + 1), aligned_zeros(d + 1, GROUP)
        return self._spaces[k, part]

    def work(self, k: int, diagonal: bool) -> float:
        """About the multiplications of one E-step."""
        per_row = 30 + self.d * (4 if diagonal else self.d + 4)
        return float(self.count * k * per_row * (10 if self._patterns else 1))

    def sums(
        self, components: FloatArray, whiteners: FloatArray, diagonal: bool, part: int | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """Each mixture's sums and log-likelihood. A caller on its own thread names its `part`."""
        count, k = components.shape[:2]

        def add(first: int, end: int) -> tuple[FloatArray, FloatArray]:
            sums, logliks = np.zeros(components.shape), np.zeros(count)
            rows = self._tiles, self._root_weights, self._known, first, end
            space = self._space(k, first if part is None else part)
            add_sums(*rows, components, whiteners, diagonal, *space, sums, logliks)
            return sums, logliks

        work = count * self.work(k, diagonal) if part is None else 0
        (sums, logliks), *others = in_parts(add, len(self._tiles), work)
        for more_sums, more_logliks in others:
            sums += more_sums
            logliks += more_logliks
        return sums, logliks

    def doubt(self, components: FloatArray, whiteners: FloatArray, diagonal: bool) -> float:
        return sum(chunk.doubt() for chunk in self.describe(components, whiteners, diagonal))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_spaces": {}}

    def describe(
        self, components: FloatArray, whiteners: FloatArray, diagonal: bool, *, fill: bool = False
    ) -> Iterator["Described"]:
        """What one mixture says of each row, a chunk at a time."""
        k = len(components)
        for first, end, index in self._chunks(k + 2 * self.d * fill):
            roots = aligned_zeros(end - first, k + 1)
            fills = aligned_zeros((end - first) * fill, 2, self.d)
            rows, gaps = (self._tiles, self._known, first), self._space(k, 0)[0]
            describe_tiles(*rows, components, whiteners, diagonal, gaps, roots, fills)
            size = min(end * WIDTH, self.count) - first * WIDTH
            yield Described(index, size, self._root_weights[first:end], roots, fills)


@dataclass(frozen=True)
class Described:
    """Results for the input's rows at `index`."""

    index: Any
    size: int
    _root_weights: FloatArray
    _roots: FloatArray
    _fills: FloatArray

    def _by_row(self, tiles: Any) -> Any:
        return np.moveaxis(tiles, -1, 1).reshape(-1, *tiles.shape[1:-1])[: self.size]

    def log_densities(self) -> Any:
        return self._by_row(self._roots[:, -1])

    def probabilities(self) -> Any:
        return self._by_row(self._roots[:, :-1] ** 2)

    def choices(self) -> Any:
        return self._by_row(self._roots[:, :-1].argmax(axis=1))

    def doubt(self) -> float:
        """Minus the weighted sum of the log-probabilities of those choices."""
        return -2 * float(np.vdot(self._root_weights**2, np.log(self._roots[:, :-1].max(axis=1))))

    def fills(self) -> Any:
        """The means and the variances of the gaps."""
        return self._by_row(self._fills).transpose(1, 0, 2)


def _tiled(values: Any, padding: float) -> Any:
    if extra := -len(values) % WIDTH:
        values = np.concatenate(
            [values, np.full((extra, *values.shape[1:]), padding, values.dtype)]
        )
    return values.reshape(-1, WIDTH, *values.shape[1:])
