"""One series and its regressors, as a structural model needs them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from altmin.core.arrays import FloatArray
from altmin.core.errors import InputError, listing
from altmin.io.calendar import with_every_step
from altmin.io.labels import find_labels, label_text, label_texts
from altmin.io.matrices import in_row_order
from altmin.io.tables import as_series, is_wording, numeric_array, numeric_columns
from altmin.kalman.series import Series, input_table, timed_table


@dataclass(frozen=True)
class Prepared:
    """`regressors` is steps × `names`, for the series and any steps to forecast."""

    series: Series
    regressors: FloatArray | None
    names: list[str]

    @classmethod
    def of(
        cls, z: Any, regressors: Any, wanted: Sequence[str] | None = None, extra: int = 0
    ) -> Self:
        """Times are sorted, and absent ones become gaps. Regressors follow by time, or by row."""
        table, given = timed_table(z), None
        if table is not None:
            table = table.loc[:, [not is_wording(column, 0.1) for _, column in table.items()]]
            if table.shape[1] != 1:
                raise InputError(
                    f"A structural model is for one column, but there are "
                    f"{listing(table.columns) or 'none'}."
                )
            given = table.index
            table = with_every_step(table) if _holds_times(given) else table
            z = table if as_series(z) is None else table.iloc[:, 0]
        series = Series.of(z, 1)
        if series.ndim == 3:
            raise InputError("A structural model is fitted to one series.")
        if regressors is None:
            if wanted:
                raise InputError(f"The model needs the regressors {listing(wanted)}.")
            return cls(series, None, [])
        whole = series.extended(extra) if extra else series
        values, names = _regressors(regressors, whole, given, wanted, extra)
        is_needed = np.r_[~np.isnan(series.values[0, :, 0]), np.ones(extra, dtype=bool)]
        if (missing := np.isnan(values) & is_needed[:, None]).any():
            row, column = np.argwhere(missing)[0]
            where = f"step {row + 1}" if whole.index is None else label_text(whole.index[row])
            raise InputError(f"The regressor {names[column]!r} has no value for {where}.")
        return cls(series, values, names)

    def centred(self) -> tuple[FloatArray | None, Any]:
        """The regressors less their means, which the level absorbs and which cost digits."""
        if self.regressors is None:
            return None, None
        centres = np.nanmean(self.regressors, axis=0)
        return np.nan_to_num(self.regressors - centres), centres


def _holds_times(index: "pd.Index[Any]") -> bool:
    """Unnamed whole numbers count rows, unless they are years."""
    is_plain = index.dtype.kind in "iu" and index.name is None
    return not is_plain or bool(len(index) and index[0] > 1500 and index.max() < 2200)


def _regressors(
    option: Any,
    whole: Series,
    given: "pd.Index[Any] | None",
    wanted: Sequence[str] | None,
    extra: int,
) -> tuple[FloatArray, list[str]]:
    is_timed = given is not None and _holds_times(given)
    if (frame := input_table(option, given)) is None:
        values = numeric_array(option, "`regressors`")
        values = values[:, None] if values.ndim == 1 else values
        names = list(
            wanted or [f"regressor_{n + 1}" for n in range(values.shape[-1] if values.ndim else 0)]
        )
    else:
        if wanted and (found := find_labels(wanted, frame.columns)).min() >= 0:
            frame = frame.iloc[:, found]
        elif wanted and not wanted[0].startswith("regressor_"):
            raise InputError(f"The model needs the regressors {listing(wanted)}.")
        values = numeric_columns(frame, "`regressors`", frame.index)
        names = list(wanted or label_texts(frame.columns))
        if is_timed and _holds_times(frame.index) and frame.index.is_unique:
            return pd.DataFrame(values, frame.index).reindex(whole.index).to_numpy(), names
        if given is not None and len(frame) == len(given):
            values = in_row_order(values, frame.index, given, "`regressors`")
    rows = whole.length if given is None else len(given) + extra
    if values.shape != (rows, len(names)):
        raise InputError(
            f"`regressors` has shape {values.shape}, but must have {(rows, len(names))}."
        )
    if given is None or whole.index is None or not is_timed or not given.is_unique:
        return values, names
    times = given.append(whole.index[whole.length - extra :])
    return pd.DataFrame(values, times).reindex(whole.index).to_numpy(), names
