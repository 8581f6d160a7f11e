"""A model's factors and entries as plain arrays, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from altmin.completion import tall
from altmin.completion.factors import Factors
from altmin.completion.sparse import Entries, Rows


def arrays_of(factors: Factors, entries: Entries) -> dict[str, Any]:
    return {
        "user_factors": factors.users[:, : factors.rank],
        "item_factors": factors.items[:, : factors.rank],
        "user_biases": factors.user_biases,
        "item_biases": factors.item_biases,
        "mean": np.array(factors.mean),
        **entries.rows._asdict(),
    }


def restored(
    arrays: Mapping[str, Any], shape: tuple[int, int], rank: int
) -> tuple[Factors, Entries]:
    """Kernels trust their indices, so a damaged file must stop here."""
    dtype = np.float32 if arrays["values"].dtype == np.float32 else np.float64
    starts, columns = arrays["starts"].astype(np.intp), arrays["columns"].astype(np.int32)
    rows = Rows(starts, columns, *(arrays[name].astype(dtype) for name in ("values", "weights")))
    expected = {
        "user_factors": (shape[0], rank),
        "item_factors": (shape[1], rank),
        "user_biases": shape[:1],
        "item_biases": shape[1:],
        "starts": (shape[0] + 1,),
        "columns": (columns.size,),
        "values": columns.shape,
        "weights": columns.shape if rows.weights.size else (0,),
    }
    if (
        any(arrays[name].shape != own for name, own in expected.items())
        or rank < 1
        or (starts[0], starts[-1]) != (0, len(columns))
        or np.diff(starts).min() < 0
        or not 0 <= columns.min() <= columns.max() < shape[1]
    ):
        raise ValueError("its arrays do not fit together")
    users, items = (tall.padded(arrays[f"{side}_factors"], dtype) for side in ("user", "item"))
    biases = (arrays[f"{side}_biases"].astype(dtype) for side in ("user", "item"))
    return Factors(rank, users, items, next(biases), next(biases), float(arrays["mean"])), Entries(
        rows, shape[1]
    )
