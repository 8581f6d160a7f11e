"""Correlations from the rows that each pair of columns shares."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from altmin.core.devices import on_host
from altmin.core.errors import DataWarning, listing, warn
from altmin.core.resources import require_memory
from altmin.io.measurements import Measurements


def pairwise(table: Any, *, columns: Sequence[Any] | None = None) -> tuple[Any, Any]:
    """Pearson's correlation for each pair of columns, and the number of rows behind it.

    It is NaN where the pair shares fewer than three rows, or one column is constant over them.
    Unless `columns` are named, those that label the rows are left out.
    """
    data = Measurements.of(on_host(table), columns)
    size = data.values.shape[1]
    require_memory(8 * (7 * size**2 + 3 * data.values.size), f"Correlating {size:,} columns")
    if data.carried and columns is None:
        warn(f"These columns are labels, and are left out: {listing(data.carried)}.", DataWarning)
    seen = (~np.isnan(data.values)).astype(float)
    counts = seen.T @ seen
    # From a value of its own, a constant column is exactly zero, and a shifted one is exact.
    centred = np.nan_to_num(data.values - data.values[seen.argmax(axis=0), np.arange(size)])
    centred /= np.maximum(np.abs(centred).max(axis=0), np.finfo(float).tiny)
    centred -= seen * (centred.sum(axis=0) / np.maximum(counts.diagonal(), 1))
    sums, squares = centred.T @ seen, (centred**2).T @ seen
    means = sums / np.maximum(counts, 1)
    spreads = squares - sums * means
    spreads[(spreads <= 1e-12 * squares) | (counts < 3)] = np.nan
    products = centred.T @ centred - sums * sums.T / np.maximum(counts, 1)
    correlations = np.clip(products / np.sqrt(spreads * spreads.T), -1, 1)
    if (idle := np.isnan(correlations.diagonal())).any():
        warn(
            f"{listing(np.array(data.names)[idle])}: constant, or fewer than three values, so no "
            "correlation is known.",
            DataWarning,
        )
    np.fill_diagonal(correlations, 1.0)
    if data.columns is None:
        return correlations, counts.astype(int)
    return (
        pd.DataFrame(correlations, data.columns, data.columns),
        pd.DataFrame(counts.astype(int), data.columns, data.columns),
    )
