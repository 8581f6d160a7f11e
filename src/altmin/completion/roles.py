"""Which columns of a table hold the users, the items and the values."""

import re
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse

from altmin.core.errors import InputError, listing
from altmin.io.cells import parse_dates
from altmin.io.labels import column_positions, label_text, plain_name
from altmin.io.tables import as_frame

_USER = re.compile(r"(user|customer|member|visitor|reviewer)(id|no|number|name)?|uid")
_ITEM = re.compile(
    r"(item|movie|film|product|book|song|track|article|stock)(id|no|code)?|iid|isbn|sku|asin"
)
#: The earlier pattern wins.
_USUAL_NAMES = {
    "user": [_USER],
    "item": [_ITEM],
    "value": [
        re.compile(r"ratings?|stars|overall"),
        re.compile(r"value|score|counts?|quantity|qty|plays"),
    ],
}
_NO_NAME, _ROW_NUMBERS = (
    re.compile(r"|unnamed\d*"),
    re.compile(r"index|id|row(names?|id|no|number)?|(rating|review)id"),
)
_TIMES = re.compile(r".*(date|timestamp)|(date)?time|ts|year|(created|updated|rated)at")
_MOST_UNNAMED = 6


def names_ids(header: object) -> bool:
    name = plain_name(str(header))
    return bool(name == "id" or _USER.fullmatch(name) or _ITEM.fullmatch(name))


def table_of(ratings: Any) -> pd.DataFrame:
    if sparse.issparse(ratings):
        if cast(Any, ratings).ndim != 2:
            raise InputError("A sparse `ratings` must be users × items.")
        cells = cast(Any, ratings).tocoo()
        return pd.DataFrame({"user": cells.row, "item": cells.col, "value": cells.data}, copy=False)
    if isinstance(ratings, str) or hasattr(ratings, "__fspath__"):
        raise InputError("`ratings` is a path. Read it first, with `altmin.read_table`.")
    if (frame := as_frame(ratings)) is None:
        try:
            frame = pd.DataFrame(ratings)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"`ratings` is not a table of users, items and values: {error}"
            ) from error
    if not len(frame):
        raise InputError("There are no ratings: the table is empty.")
    is_keyed = frame.index.nlevels == 2 and frame.shape[1] < 3
    is_named = any(_USER.fullmatch(plain_name(str(name))) for name in frame.index.names)
    return frame.reset_index(allow_duplicates=True) if is_keyed or is_named else frame


def roles_in(frame: pd.DataFrame, given: Mapping[str, Any]) -> dict[str, int]:
    """Each role's position: by its `given` name, a usual name, or else in order.

    Row numbers and times are passed over. With no column left, or False, there is no value.
    """
    named = {role: name for role, name in given.items() if name is not None and name is not False}
    found = dict(zip(named, column_positions(list(named.values()), frame.columns), strict=True))
    if len(set(found.values())) < len(found):
        raise InputError("The user, the item and the value must be different columns.")
    names = [plain_name(label_text(name)) for name in frame.columns]
    wanted = [role for role, name in given.items() if name is None]
    for role in wanted:
        usual = (
            k for own in _USUAL_NAMES[role] for k, name in enumerate(names) if own.fullmatch(name)
        )
        if (first := next((k for k in usual if k not in found.values()), None)) is not None:
            found[role] = first
    wanted = [role for role in wanted if role not in found]
    if len(names) > _MOST_UNNAMED and {"user", "item"} & set(wanted):
        raise InputError(
            f"The table has {len(names)} columns. If it has a row for each user, item and value, "
            "name them with --user, --item and --value (`user=`). If it is users × items, with "
            "holes, use `completion.impute`."
        )
    spare = [k for k in range(len(names)) if k not in found.values()]
    if (
        len(names) > max(len(given), 2)
        and spare[:1] == [0]
        and _counts_rows(frame.iloc[:, 0], names[0])
    ):
        spare = spare[1:]
    timeless = [k for k in spare if not _is_time(frame.iloc[:, k])]
    # A time can be an id, as in a table of sites and days, where nothing else is left for that.
    spare = timeless if len(timeless) >= len(wanted) else spare
    for role in wanted:
        if role == "value":
            spare = [k for k in spare if k in timeless]
        if spare:
            found[role] = spare.pop(0)
        elif role != "value":
            raise InputError(
                f"There is no column for the {role}s, only {listing(frame.columns)}. If one column "
                "holds them all, name the separator with --separator (`separator=`)."
            )
    return found


def times_in(frame: pd.DataFrame, name: Any) -> "pd.Series[Any]":
    """The column of that `name`, or else the first that looks like times."""
    if name is None:
        places = [k for k in range(frame.shape[1]) if _is_time(frame.iloc[:, k])]
        if not places:
            raise InputError(f"Name the column of times, `time=`, among {listing(frame.columns)}.")
    else:
        places = column_positions([name], frame.columns)
    column = frame.iloc[:, places[0]]
    times = parse_dates(column) if column.dtype.kind == "O" else column
    if times.dtype.kind not in "Mmiuf" or times.isna().any():
        raise InputError(f"Column {column.name!r} needs a number or a plain date in every row.")
    return times


def _is_time(column: "pd.Series[Any]") -> bool:
    name = plain_name(label_text(column.name))
    is_epoch = name.endswith("time") and (column.dtype.kind not in "iuf" or column[:99].min() > 1e8)
    return bool(column.dtype.kind == "M" or _TIMES.fullmatch(name) or is_epoch)


def _counts_rows(column: "pd.Series[Any]", name: str) -> bool:
    if _NO_NAME.fullmatch(name):
        return column.dtype.kind in "iu" or bool(column.is_unique)
    if _ROW_NUMBERS.fullmatch(name):
        return bool(column.is_unique)
    return name == "0" and len(column) > 20 and np.array_equal(column, np.arange(len(column)))
