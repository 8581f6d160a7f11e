"""Every user's list, as a folder of Parquet files. Each run of users is written where it lies."""

from dataclasses import replace
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from altmin.completion import tall
from altmin.completion.ids import Ids
from altmin.completion.sparse import Entries, Side
from altmin.io.output import atomic_folder, write_table

if TYPE_CHECKING:
    from altmin.completion.model import Model


def write_lists(model: "Model", path: str | PathLike[str], *options: Any) -> None:
    """`options` are those of `Model.lists`, after the users."""
    bounds, pieces = model.entries.runs()
    factors = model.factors
    users = model.users.astype(str) if model.users.dtype == object else model.users
    empty = replace(factors, users=factors.users[:0], user_biases=factors.user_biases[:0])
    common = replace(model, user_ids=Ids(users[:0]), factors=empty, entries=None)  # type: ignore[arg-type]
    with atomic_folder(path) as folder:
        runs = [
            (
                folder / f"part-{k:05}.parquet",
                users[a:b],
                factors.users[a:b],
                factors.user_biases[a:b],
            )
            for k, (a, b) in enumerate(pairwise(bounds))
        ]
        pieces.each(_write, common, model.entries.popularity, options, beside=runs)


def _write(
    piece: Side,
    run: tuple[Path, Any, Any, Any],
    common: "Model",
    popularity: Any,
    options: tuple[Any, ...],
) -> None:
    path, labels, users, biases = run
    factors = replace(common.factors, users=tall.padded(users, users.dtype), user_biases=biases)
    entries = Entries(piece.rows, len(popularity)).with_popularity(popularity)
    own = replace(common, user_ids=Ids(labels), factors=factors, entries=entries)
    table = own.lists(labels, np.arange(len(labels)), *options)
    write_table(table.astype({"item": str}) if table["item"].dtype == object else table, path)
