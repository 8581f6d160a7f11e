"""From the data and the start that a user gives to the rows that are fitted."""

from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from altmin.core.chunks import is_lazy
from altmin.core.errors import InputError
from altmin.io.measurements import Measurements
from altmin.io.tables import as_series
from altmin.mixture.inputs import require_precision, row_labels, row_weights, used_rows
from altmin.mixture.model import Model
from altmin.mixture.training import Training


@dataclass(frozen=True, eq=False)
class Prepared:
    """`labels` go with the rows of `whole`. A start gives `names` to the components."""

    table: Measurements
    whole: Training
    labels: Any
    names: list[Any] | None
    weight_scale: float
    n_unused: int

    @classmethod
    def of(
        cls,
        data: Any,
        columns: Any = None,
        sample_weight: Any = None,
        start: Any = None,
        known: bool = False,
        counts: list[int] | None = None,
        seed: int = 0,
    ) -> Self:
        def measure(rows: Any) -> Measurements:
            if columns is None and isinstance(start, Model) and start.columns is not None:
                return start.measurements(rows)
            roles = [
                one if isinstance(one, str) else as_series(one) for one in (sample_weight, start)
            ]
            return Measurements.of(rows, columns, apart=roles)

        source = None
        if is_lazy(data):
            from altmin.mixture.spread import Source, SpreadTraining

            if known or not all(
                isinstance(one, str | Model | None) for one in (sample_weight, start)
            ):
                raise InputError(
                    "On Dask, weights and labels must be columns of the data frame, given by "
                    "name, and labels cannot be `known`."
                )
            source = Source.of(data, measure, sample_weight, start, seed)
        table = measure(data) if source is None else Measurements.of(source.sample, source.columns)
        weights = row_weights(sample_weight, table)
        if weights is not None and not weights.any():
            raise InputError("Every weight is zero.")
        labels, names = _named(start, table, counts, known)
        used = used_rows(table, weights)
        rows = slice(None) if used.all() else used
        scale = 1.0 if weights is None else min(float(weights[rows].mean()), 1.0)
        labels = None if labels is None else labels[rows]
        own = table.values[rows], None if weights is None else weights[rows] / scale
        if source is None:
            whole, n_unused = Training(*own, labels if known else None), int((~used).sum())
        else:
            whole = SpreadTraining(*own, None, source, source.parts)
            scale, n_unused = source.weight_scale, source.n_unused
        require_precision(whole, table.names)
        return cls(table, whole, labels, names, scale, n_unused)


def _named(
    start: Any, table: Measurements, counts: list[int] | None, known: bool
) -> tuple[Any, Any]:
    """Any label for each row, and the components' names."""
    if start is None:
        return None, None
    if counts and len(counts) > 1:
        raise InputError("With a `start`, `n_components` must be one number.")
    if isinstance(start, Model):
        labels, names = None, list(start.components)
    else:
        labels, names = row_labels(start, table, counts[0] if counts else None)
    if counts and counts != [len(names)]:
        raise InputError(f"`start` has {len(names)} components, not {counts[0]}.")
    if labels is not None and known and labels.min() >= 0 and len(pd.unique(labels)) < len(names):
        raise InputError("Every row has a `known` label, so some components would have no rows.")
    return labels, names
