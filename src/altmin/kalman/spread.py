"""A batch of series as a Dask array, series × steps × sensors. Results stay lazy."""

from collections.abc import Callable
from itertools import pairwise
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np

from altmin.core.chunks import is_lazy
from altmin.core.cluster import LazyChunks
from altmin.core.errors import InputError
from altmin.io.lazy_table import LazyTable

_ARRAYS = (
    "means",
    "covariances",
    "loglik",
    "std",
    "innovations",
    "innovation_covariances",
    "lag_one_covariances",
)


class LazySeries:
    """`controls` are shared by all series, or have a leading axis like theirs."""

    def __init__(self, z: Any, controls: Any) -> None:
        if not hasattr(z, "chunks") or z.ndim != 3:
            raise InputError(
                "On Dask, `z` must be an array of series × steps × sensors. One series has no "
                "chunks to work on apart, so compute it first."
            )
        self._table = LazyTable(z)
        self._first = self._table.take(np.arange(1))
        if is_lazy(controls) and hasattr(controls, "chunks") and np.isnan(controls.size):
            controls = controls.copy().compute_chunk_sizes()
        if np.ndim(controls) == 3 and len(controls) == len(self._table):
            starts = self._table.starts
            self._controls = [controls[a:b] for a, b in pairwise(starts)]
            self._first_controls = np.asarray(controls[:1])
        else:
            self._first_controls = controls.compute() if is_lazy(controls) else controls
            self._controls = [self._first_controls] * len(self._table.chunks)

    def map(self, function: Callable[..., Any], *shared: Any) -> LazyChunks:
        """`function(z, controls, *shared)` for each chunk. Bad input is refused at once."""
        self._example = function(self._first, self._first_controls, *shared)
        return self._table.map(function, *shared, beside=self._controls)

    def stacked(self, results: LazyChunks, pick: Callable[[Any], Any]) -> Any:
        return results.stacked(pick, self._table.lengths, pick(self._example))

    def arrays(self, function: Callable[..., Any]) -> Any:
        results = self.map(function)
        if not isinstance(self._example, tuple):
            return self.stacked(results, lambda own: own)
        return tuple(self.stacked(results, itemgetter(k)) for k in range(len(self._example)))


class LazyEstimates:
    """The arrays of `Estimates`, as Dask arrays. Compute several together to share the passes."""

    def __init__(self, series: LazySeries, function: Callable[..., Any]) -> None:
        self._series, self._results = series, series.map(function)

    def __getattr__(self, name: str) -> Any:
        if name not in _ARRAYS:
            raise AttributeError(f"Estimates on Dask have no {name!r}, only {', '.join(_ARRAYS)}.")
        return self._series.stacked(self._results, attrgetter(name))

    def __repr__(self) -> str:
        return f"<kalman.Estimates on Dask: means of shape {self.means.shape}>"
