"""`completion.impute`, and the same estimate kept for other rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from altmin.completion.filling import RowRule, standard_fills
from altmin.core.arrays import BoolArray, FloatArray, IntArray
from altmin.core.convergence import Callback, Controls, Convergence
from altmin.core.errors import DataWarning, InputError, listing, require_count, warn
from altmin.core.resources import require_memory
from altmin.io.measurements import Measurements


def impute(
    table: Any,
    *,
    columns: Any = None,
    return_std: bool = False,
    tol: float = 1e-2,
    max_sweeps: int = 1000,
    accelerate: bool = True,
    progress: bool = False,
    callback: Callback | None = None,
    seed: int = 0,
) -> Any:
    """`table` with its gaps filled. Observed cells, text and identifiers stay as they are.

    The columns may be in any units. An empty row gets the columns' means. An empty column gets
    each row's average if five or more others are alike in level and spread, or stays empty.
    The deviations are those of the filled values, and 0 at observed cells.
    """
    controls = Controls(tol, max_sweeps, accelerate, progress, callback)
    require_count("`seed`", seed, least=0)
    data = Measurements.of(table, columns, "the table")
    values = data.values
    standard, is_seen = _Standard.of(values), ~np.isnan(values)
    counts, spreads, scores = standard.counts, standard.spreads, standard.scores(values)
    used = _in_own_order(scores, spreads)
    fills, variances = np.zeros(values.shape), np.ones(values.shape)
    if np.count_nonzero(spreads) > 1 and not is_seen[used].all():
        blend = standard_fills(scores[used], return_std, controls, seed)
        fills[used], variances[used] = blend.means, blend.variances
        for ending in blend.endings:
            ending.warn_if_failed()
    filled = standard.filled(values, fills)
    # A column's own mean and spread are uncertain too, and one value says nothing of its spread.
    variances *= np.where(counts > 1, (counts + 1) / np.maximum(counts - 3, 0.25), np.nan)
    deviations = np.where(is_seen, 0, spreads * np.sqrt(variances))
    if n_empty := np.count_nonzero(~is_seen.any(axis=1)):
        warn(f"{n_empty:,} of the rows have no values, and get the columns' means.", DataWarning)
    if (is_empty := np.asarray(~is_seen.any(axis=0))).any():
        _fill_empty_columns(data, is_empty, filled, deviations)
    return data.filled(filled, deviations if return_std else None, table)


@dataclass(frozen=True, eq=False)
class _Standard:
    """Each column's level, which is `origins` + `means`, and its spread, from `counts` values."""

    origins: FloatArray
    means: FloatArray
    spreads: FloatArray
    counts: IntArray

    @classmethod
    def of(cls, values: FloatArray) -> Self:
        require_memory(100 * values.size, f"Filling {len(values):,} × {values.shape[1]:,} cells")
        is_seen = ~np.isnan(values)
        if not is_seen.any():
            raise InputError("The table has no values at all.")
        counts = np.maximum(is_seen.sum(axis=0), 1)
        # Measured from one of its own values, a constant column is exactly zero.
        origins = np.nan_to_num(values[is_seen.argmax(axis=0), np.arange(values.shape[1])])
        means = np.nansum(values - origins, axis=0) / counts
        centred = values - origins - means
        sizes = np.nan_to_num(np.fmax.reduce(np.abs(centred), axis=0))
        spreads = sizes * np.sqrt(
            np.nansum((centred / np.where(sizes > 0, sizes, 1)) ** 2, axis=0) / counts
        )
        return cls(origins, means, spreads, counts)

    def scores(self, values: FloatArray) -> FloatArray:
        return (values - self.origins - self.means) / np.where(self.spreads > 0, self.spreads, 1)

    def filled(self, values: FloatArray, scores: FloatArray) -> FloatArray:
        return np.where(np.isnan(values), self.origins + self.means + self.spreads * scores, values)


@dataclass(frozen=True, eq=False)
class Imputer:
    """What `impute` learns from a table. The `rules`, each with its share, read these `columns`."""

    standard: _Standard
    columns: IntArray
    rules: list[tuple[float, RowRule]]
    endings: list[Convergence]

    @classmethod
    def of(cls, values: FloatArray, controls: Controls, seed: int) -> Self:
        standard = _Standard.of(values)
        scores = standard.scores(values)
        used = _in_own_order(scores, standard.spreads)
        if len(columns := used[1].ravel()) < 2:
            return cls(standard, columns, [], [])
        blend = standard_fills(scores[used], False, controls, seed)
        return cls(standard, columns, blend.rules(), blend.endings)

    def filled(self, values: FloatArray) -> FloatArray:
        """A copy with each gap filled from its own row. A column that was empty gets zeros."""
        scores, fills = self.standard.scores(values)[:, self.columns], np.zeros(values.shape)
        gaps = np.isnan(scores)
        if len(rows := np.flatnonzero(gaps.any(axis=1) & ~gaps.all(axis=1))):
            for share, rule in self.rules:
                fills[np.ix_(rows, self.columns)] += share * rule(scores[rows])
        return self.standard.filled(values, fills)


def _in_own_order(scores: FloatArray, spreads: FloatArray) -> Any:
    """The varying columns and their rows, sorted by their values.

    The cells that are held out then depend on neither the given order nor the units.
    """
    columns = np.flatnonzero(spreads)
    rows = np.flatnonzero(~np.isnan(scores[:, columns]).all(axis=1))
    squares = np.nan_to_num(scores[np.ix_(rows, columns)]) ** 2
    return np.ix_(
        rows[np.argsort(squares.sum(axis=1), kind="stable")],
        columns[np.argsort((squares**2).sum(axis=0), kind="stable")],
    )


def _fill_empty_columns(
    data: Measurements, is_empty: BoolArray, filled: FloatArray, deviations: FloatArray
) -> None:
    others = filled[:, ~is_empty]
    spreads = others.std(axis=0)
    low, high = np.quantile(spreads, [0.1, 0.9])
    is_alike = len(spreads) > 4 and high <= 5 * low and others.mean(axis=0).std() <= 2 * high
    if data.frame is not None:
        kinds = np.array([own.kind for own in data.frame.dtypes])[data.positions]
        is_alike &= "O" not in kinds[is_empty]
    filled[:, is_empty] = others.mean(axis=1, keepdims=True) if is_alike else np.nan
    deviations[:, is_empty] = others.std(axis=1, keepdims=True) if is_alike else np.nan
    fate = (
        "They get each row's average" if is_alike else "Their units are unknown, so they stay empty"
    )
    warn(
        f"The columns {listing(np.array(data.names)[is_empty])} have no values. {fate}.",
        DataWarning,
    )
