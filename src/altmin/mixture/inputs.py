"""Checks of the rows, of the options that go with them, and of a given model's parameters."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from altmin.core.arrays import BoolArray, FloatArray, IntArray
from altmin.core.devices import is_positive_definite
from altmin.core.errors import InputError, listing, require_count
from altmin.core.resources import require_memory
from altmin.core.symmetric import averaged
from altmin.io.labels import storable_labels
from altmin.io.measurements import Measurements
from altmin.io.tables import as_frame, in_native_order, numeric_array
from altmin.mixture.training import Training

#: The most components that "auto" tries.
MOST_COMPONENTS = 20


def model_variables(data: Any, columns: "pd.Index[Any] | None", d: int) -> Measurements:
    """A model's `d` variables in `data`: by name if both have names, and else by position."""
    if d > 1 and isinstance(data, pd.Series):
        data = data.to_frame().T.infer_objects()
    elif d > 1 and as_frame(data) is None and np.ndim(data) == 1:
        data = [data]
    names = None
    if columns is not None:
        has_names = not isinstance(data, pd.Series) and as_frame(data) is not None
        # An array's chosen columns are named by their numbers.
        if has_names or (
            columns.dtype.kind == "i" and np.ndim(data) == 2 and np.shape(data)[1] > d
        ):
            names = list(columns)
    table = Measurements.of(data, names)
    if table.values.shape[1] != d and table.frame is not None and table.frame.shape[1] == d:
        table = Measurements.of(data, list(table.frame.columns))
    if table.values.shape[1] != d:
        raise InputError(f"The data have {table.values.shape[1]} variables, but the model has {d}.")
    return table


def row_weights(option: Any, data: Measurements) -> FloatArray | None:
    if option is None:
        return None
    weights = numeric_array(data.per_row(option, "`sample_weight`"), "`sample_weight`")
    if (bad := ~(weights >= 0)).any():
        fault = "missing" if np.isnan(weights[bad][0]) else f"negative, {weights[bad][0]:g}"
        raise InputError(f"The weight of row {bad.argmax() + 1} is {fault}.")
    return weights


def row_labels(option: Any, data: Measurements, k: int | None) -> tuple[IntArray, list[Any]]:
    """Each row's component, or −1, and the names of the components."""
    labels = in_native_order(pd.Series(data.per_row(option, "`start`")))
    codes, found = pd.factorize(labels.mask(labels.isin([-1, "-1", ""])), sort=True)
    names: list[Any] = (
        found.tolist() if found.inferred_type == "boolean" else storable_labels(found)
    )
    if all(str(name).isdigit() and str(int(name)) == str(name) for name in names):
        names = [int(name) for name in names]
    if not names or len(names) > (k or len(names)):
        raise InputError(f"`start` has {len(names)} different labels, for {k or 'any'} components.")
    k = k or len(names)
    if all(name in range(k) for name in names):
        return np.append(names, -1)[codes], list(range(k))
    spare = (
        [n for n in range(2 * k) if n not in names]
        if type(names[0]) is int
        else [f"other {n + 1}" for n in range(k)]
    )
    return codes, [*names, *spare][:k]


def component_counts(option: Any) -> list[int] | None:
    """The numbers of components to try, rising, or None for "auto"."""
    if isinstance(option, str) and option == "auto":
        return None
    is_many = (
        isinstance(option, Iterable)
        and not isinstance(option, str)
        and getattr(option, "ndim", 1) > 0
    )
    counts = list(option) if is_many else [option]
    for count in counts or [option]:
        require_count("`n_components`", count, least=1)
    return sorted({int(count) for count in counts})


def _count_distinct(training: Training, enough: int) -> int:
    """How many distinct rows there are, or `enough` if there are at least as many."""
    for values in (training.values[: 4 * enough], training.values):
        if (count := len(pd.DataFrame(values).drop_duplicates())) >= enough:
            break
    return min(count, enough)


def used_rows(table: Measurements, weights: Any) -> BoolArray:
    used = np.ones(len(table.values), dtype=bool) if weights is None else weights > 0
    if (missing := np.isnan(table.values)).any():
        used &= ~missing.all(axis=1)
        if (empty := missing[used].all(axis=0)).any():
            raise InputError(f"The column {listing(np.array(table.names)[empty])} has no values.")
    return np.asarray(used)


def possible_counts(training: Training, counts: list[int] | None) -> list[int]:
    distinct = _count_distinct(training, counts[-1] if counts else MOST_COMPONENTS)
    if counts and counts[0] > distinct:
        raise InputError(f"There are {counts[0]} components, but only {distinct} distinct rows.")
    return [k for k in counts or range(1, MOST_COMPONENTS + 1) if k <= distinct]


def require_precision(training: Training, names: list[str]) -> None:
    centre, spreads = training.centre, training.spreads
    if (odd := np.abs(np.log10(spreads)) > 50).any():
        raise InputError(f"Rescale {listing(np.array(names)[odd])}: its spread is beyond 1e±50.")
    if (odd := training.deviations * np.sqrt(len(training.values)) > 1e14 * spreads).any():
        column = training.values[:, (j := int(odd.argmax()))]
        raise InputError(
            f"{names[j]!r} has the value {column[np.nanargmax(np.abs(column - centre[j]))]:g}"
            ", beside which its others are rounding. If it marks a gap, use NaN or --missing."
        )


def require_room(training: Training, k: int, restarts: int, n_candidates: int) -> None:
    n, d = training.values.shape
    mixtures = 6 * restarts + 30 + 5 * min(n_candidates, 100)
    require_memory(8 * (n * (d + 4) + mixtures * k * (d + 1) ** 2), f"A mixture of {d:,} variables")


def checked_parameters(
    weights: FloatArray, means: FloatArray, covariances: FloatArray
) -> Sequence[FloatArray]:
    if means.ndim == 1 and means.shape == weights.shape:
        means = means[:, None]
    if covariances.ndim == 1:
        covariances = covariances[:, None, None]
    if (
        means.ndim != 2
        or weights.shape != means.shape[:1]
        or covariances.shape != (*means.shape, means.shape[1])
    ):
        raise InputError(
            f"The weights, means and covariances have shapes {weights.shape}, {means.shape} and "
            f"{covariances.shape}, but must have (k,), (k, d) and (k, d, d)."
        )
    if not ((weights >= 0).all() and abs(weights.sum() - 1) < 1e-6):
        raise InputError("The weights must be zero or more, and add up to 1.")
    if np.isnan(means).any():
        raise InputError("A mean is missing.")
    symmetric = np.array([averaged(one, f"Covariance {c}") for c, one in enumerate(covariances)])
    for c, covariance in enumerate(symmetric):
        if not is_positive_definite(covariance):
            raise InputError(f"Covariance {c} is not positive definite.")
    is_exact = abs(weights.sum() - 1) < 1e-14
    return weights.copy() if is_exact else weights / weights.sum(), means.copy(), symmetric
