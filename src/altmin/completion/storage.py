"""Factors and entries as plain arrays, and back with the checks that kernels leave out."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from altmin.completion import tall
from altmin.completion.als import Iterate, Settings
from altmin.completion.factors import Factors
from altmin.completion.sparse import Entries, Rows
from altmin.completion.training import Validation
from altmin.core.errors import InputError
from altmin.io.checkpoint import Saved


def factor_arrays(factors: Factors) -> dict[str, Any]:
    return {
        "user_factors": factors.users[:, : factors.rank],
        "item_factors": factors.items[:, : factors.rank],
        "user_biases": factors.user_biases,
        "item_biases": factors.item_biases,
        "mean": np.array(factors.mean),
    }


def _require(is_whole: Any) -> None:
    if not is_whole:
        raise InputError("Its arrays do not fit together.")


def factors_from(arrays: Mapping[str, Any], shape: tuple[int, int], rank: int) -> Factors:
    dtype = np.float32 if arrays["user_factors"].dtype == np.float32 else np.float64
    rows, biases = (
        [arrays[f"{side}_{part}"] for side in ("user", "item")] for part in ("factors", "biases")
    )
    _require(
        [own.shape for own in (*rows, *biases)]
        == [(shape[0], rank), (shape[1], rank), shape[:1], shape[1:]]
    )
    _require(rank > 0)
    users, items = (tall.padded(own, dtype) for own in rows)
    return Factors(
        rank, users, items, biases[0].astype(dtype), biases[1].astype(dtype), float(arrays["mean"])
    )


def entries_from(arrays: Mapping[str, Any], shape: tuple[int, int], dtype: Any) -> Entries:
    kinds = np.intp, np.int32, dtype, dtype
    rows = Rows(
        *(arrays[name].astype(kind) for name, kind in zip(Rows._fields, kinds, strict=True))
    )
    count = rows.columns.size
    _require(
        [own.shape for own in rows]
        == [(shape[0] + 1,), (count,), (count,), (count * bool(rows.weights.size),)]
    )
    _require((rows.starts[0], rows.starts[-1]) == (0, count) and np.diff(rows.starts).min() >= 0)
    _require(0 <= rows.columns.min() <= rows.columns.max() < shape[1])
    return Entries(rows, shape[1])


def progress(validation: Validation | None, state: Iterate) -> Saved:
    header = {"settings": asdict(state.settings), "validation": validation and asdict(validation)}
    return header, factor_arrays(state.factors)


def resumed(
    header: Mapping[str, Any], arrays: Mapping[str, Any], shape: tuple[int, int]
) -> tuple[Settings, Factors, Validation | None]:
    settings, found = Settings(**header["settings"]), header["validation"]
    return (
        settings,
        factors_from(arrays, shape, settings.rank),
        found and Validation.from_dict(found),
    )
