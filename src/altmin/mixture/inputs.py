"""Checks of the options that go with the rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from altmin.core.arrays import FloatArray, IntArray
from altmin.core.errors import InputError, require_count
from altmin.io.labels import storable_labels
from altmin.io.measurements import Measurements
from altmin.io.tables import numeric_array
from altmin.mixture.training import Training

#: The most components that "auto" tries.
MOST_COMPONENTS = 20


def row_weights(option: Any, data: Measurements) -> FloatArray | None:
    if option is None:
        return None
    weights = numeric_array(data.per_row(option, "`sample_weight`"), "`sample_weight`")
    if (bad := ~(weights >= 0)).any():
        fault = "missing" if np.isnan(weights[bad][0]) else f"negative, {weights[bad][0]:g}"
        raise InputError(f"The weight of row {bad.argmax() + 1} is {fault}.")
    if not weights.any():
        raise InputError("Every weight is zero.")
    return weights


def row_labels(option: Any, data: Measurements, k: int | None) -> tuple[IntArray, list[Any]]:
    """Each row's component, or −1, and the names of the components."""
    labels = pd.Series(data.per_row(option, "`start`"))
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


def count_distinct(training: Training, enough: int) -> int:
    """How many distinct rows there are, or `enough` if there are at least as many."""
    for values in (training.values[: 4 * enough], training.values):
        if (count := len(pd.DataFrame(values).drop_duplicates())) >= enough:
            break
    return min(count, enough)
