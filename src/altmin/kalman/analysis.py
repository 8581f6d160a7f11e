"""From one table of times, values and inputs, to tables of estimates with bands."""

import tomllib
from collections.abc import Sequence
from dataclasses import MISSING, dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from altmin.core.errors import InputError, listing
from altmin.io.calendar import with_every_step
from altmin.io.labels import find_labels, label_texts
from altmin.io.tables import is_wording, numeric_columns
from altmin.kalman.estimates import with_bounds
from altmin.kalman.matrices import applied, signal_variances
from altmin.kalman.model import StateSpace
from altmin.kalman.results import StructuralFit
from altmin.kalman.series import named_columns, timed_table


def read_model(path: Path) -> tuple[StateSpace, Any]:
    """A model whose arguments are the keys of a TOML file, and what its key `free` says."""
    try:
        entries = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or error}."
        ) from error
    free, known = entries.pop("free", None), [field.name for field in fields(StateSpace)]
    needed = [field.name for field in fields(StateSpace) if field.default is MISSING]
    if unknown := set(entries) - set(known):
        raise InputError(
            f"{path} has the key {listing(sorted(unknown))}. It may have "
            f"{listing([*known, 'free'], 20)}."
        )
    if absent := [name for name in needed if name not in entries]:
        raise InputError(f"{path} lacks {listing(absent)}.")
    if quoted := [name for name in needed if isinstance(entries[name], str)]:
        raise InputError(f"In {path}, {listing(quoted)} must be numbers, without quotes.")
    return StateSpace(**entries), free


@dataclass(frozen=True)
class Timeline:
    """The measured `values` and any known `inputs`, with a row for every step."""

    values: pd.DataFrame
    inputs: pd.DataFrame | None

    @classmethod
    def of(
        cls,
        table: Any,
        sensors: Sequence[Any] | None,
        inputs: Sequence[Any] | None,
        *,
        as_given: bool = False,
    ) -> Self:
        """Unless rows are to be taken `as_given`, times are sorted and absent ones filled in."""
        frame: Any = timed_table(pd.DataFrame(table), [*(sensors or ()), *(inputs or ())])
        if frame.index.name is not None:
            frame = frame[frame.index.notna() | frame.notna().any(axis=1)]
        if not (as_given or frame.index.name is None):
            frame = with_every_step(frame)
        known = named_columns(frame, inputs, "The table") if inputs else None
        if sensors is None:
            others = np.delete(np.arange(frame.shape[1]), find_labels(inputs or (), frame.columns))
            values = frame.iloc[:, [k for k in others if not is_wording(frame.iloc[:, k], 0.1)]]
        else:
            values = named_columns(frame, sensors, "The table")
        numbers = numeric_columns(values, "the table", frame.index)
        if known is not None:
            known = pd.DataFrame(
                numeric_columns(known, "the table", frame.index), frame.index, known.columns
            )
        return cls(pd.DataFrame(numbers, frame.index, label_texts(values.columns)), known)

    @property
    def n_future(self) -> int:
        """The rows at the end that have no values."""
        return int(self.values.notna().any(axis=1).to_numpy()[::-1].argmax())

    def first(self, count: int) -> Self:
        return replace(
            self,
            values=self.values.iloc[:count],
            inputs=None if self.inputs is None else self.inputs.iloc[:count],
        )

    def past(self) -> Self:
        """Without the last rows, where they only give inputs for a forecast."""
        return self if self.inputs is None else self.first(len(self.values) - self.n_future)

    def smoothed(self, model: StructuralFit | StateSpace, level: float) -> pd.DataFrame:
        """For each sensor its values, its signal and that one's band; then the parts or states."""
        if isinstance(model, StructuralFit):
            rest = model.components(self.values, regressors=self.inputs)
            signal, deviations = (rest.pop(name).to_numpy()[:, None] for name in ("signal", "std"))
            rest = rest.drop(columns="observed")
        else:
            found = model.smooth(self.values, controls=self.inputs)
            signal = applied(model.observation, found.means.to_numpy()[None])[0]
            deviations = np.sqrt(signal_variances(model.observation, found.covariances))
            names = model.states or [f"state_{n + 1}" for n in range(model.n_states)]
            rest = found.means.set_axis(names, axis=1).join(
                found.std.set_axis([f"{name}_std" for name in names], axis=1)
            )
        table = self._banded("estimate", self.values.index, signal, deviations, level)
        return pd.concat([self.values, table, rest], axis=1)

    def forecast(
        self, model: StructuralFit | StateSpace, steps: int | None, level: float
    ) -> pd.DataFrame:
        """With inputs, the steps to forecast are rows at the end that have inputs and no values."""
        past = self.past().values
        inputs: Any = None
        if self.inputs is not None:
            if not 0 < (steps := steps or self.n_future) <= self.n_future:
                raise InputError(
                    f"A forecast needs {listing(self.inputs.columns)} for each of its steps. Add "
                    "rows that have them, and no values."
                )
            inputs = self.inputs.iloc[: len(past) + steps]
            # The forecast's own times are computed, so fractions would differ by rounding.
            inputs = inputs.to_numpy() if inputs.index.dtype.kind == "f" else inputs
        elif steps is None:
            raise InputError("Say how far to forecast, with --steps.")
        role = "regressors" if isinstance(model, StructuralFit) else "controls"
        values, deviations = model.forecast(past, steps, return_std=True, **{role: inputs})
        return self._banded(
            "forecast", values.index, values.to_numpy(), deviations.to_numpy(), level
        )

    def _banded(
        self, name: str, index: Any, values: Any, deviations: Any, level: float
    ) -> pd.DataFrame:
        _, lower, upper = with_bounds(values, deviations, level)
        table: dict[str, Any] = {}
        kinds = {name: values, "std": deviations, "lower": lower, "upper": upper}
        for j, sensor in enumerate(self.values.columns):
            prefix = f"{sensor}_" * (self.values.shape[1] > 1)
            table |= {prefix + kind: array[:, j] for kind, array in kinds.items()}
        return pd.DataFrame(table, index)
