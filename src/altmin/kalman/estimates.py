"""What the filter and the smoother give."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.errors import InputError
from altmin.core.summary import Contents, Summarised, aligned, figure
from altmin.kalman import passes, records
from altmin.kalman.records import Record, System
from altmin.kalman.series import Series
from altmin.kalman.superposition import superposed


@dataclass(frozen=True, eq=False)
class Task:
    """A model's matrices with the series that they are to run on."""

    system: System
    series: Series
    drifts: FloatArray
    states: Sequence[Any] | None = None

    @cached_property
    def _grouped(self) -> Any:
        return passes.grouped(self.series.values, self.drifts)

    def run(self, wanted: Sequence[str], *, lags: bool = False) -> Record:
        return passes.run(self.system, self._grouped[0], wanted, lags=lags)

    def by_series(self, matrices: FloatArray) -> Any:
        """From one per group. Series that all have the same gaps share a read-only array."""
        own, count = matrices[self._grouped[1]], len(self.series.values)
        return self.series.unbatched(
            own if own.ndim == 4 else np.broadcast_to(own, (count, *own.shape))
        )

    def loglik(self, record: Record) -> Any:
        logliks = records.logliks(record)
        return logliks if self.series.ndim == 3 else float(logliks[0])

    def estimates(self, *, smoothed: bool, angles: Sequence[int] = ()) -> "Estimates":
        wanted = records.SMOOTHED if smoothed else records.FILTERED
        groups, owners = self._grouped
        record = superposed(self.system, groups, wanted) if isinstance(owners, int) else None
        record = record or self.run(wanted)
        for j in angles:
            record.means[..., j] = (record.means[..., j] + np.pi) % (2 * np.pi) - np.pi
        means = self.series.like_states(record.means, self.states)
        return Estimates(
            means, self.by_series(record.covariances), self.loglik(record), smoothed, self
        )


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(Summarised):
    """The state at each step: `means` (T, dx) and `covariances` (T, dx, dx).

    A batch adds a leading axis. A diffuse variance that the data have not resolved is infinite.
    The other arrays are computed when first asked for.
    """

    means: Any
    covariances: FloatArray
    loglik: Any
    is_smoothed: bool
    _task: Task

    @property
    def std(self) -> Any:
        """The deviation of each state, shaped like `means`."""
        deviations = np.sqrt(np.diagonal(self.covariances, 0, -2, -1))
        return self._task.series.like_states(
            deviations.reshape(-1, *deviations.shape[-2:]), self._task.states
        )

    @cached_property
    def _predicted(self) -> Record:
        return self._task.run(records.PREDICTED)

    @property
    def innovations(self) -> Any:
        """Each observation less its prediction from the steps before, shaped like `z`."""
        return self._task.series.like_values(self._task.series.values - self._predicted.predictions)

    @property
    def innovation_covariances(self) -> Any:
        """The covariances of the `innovations`, (T, dz, dz), for sensors observed or not."""
        return self._task.by_series(self._predicted.prediction_covariances)

    @cached_property
    def lag_one_covariances(self) -> Any:
        """(T − 1, dx, dx): entry t is Cov(xₜ₊₁, xₜ) given all observations."""
        if not self.is_smoothed:
            raise AttributeError("Only `smooth` gives lag-one covariances.")
        return self._task.by_series(self._task.run(records.SMOOTHED, lags=True).links[:, 1:])

    def _contents(self) -> Contents:
        """The log-likelihood, and the last state of the last series."""
        means, deviations = (
            np.reshape(np.asarray(one), (-1, self.covariances.shape[-1]))[-1]
            for one in (self.means, self.std)
        )
        names = self._task.states or range(len(means))
        cells = [
            [str(name), figure(m), f"± {figure(s)}"]
            for name, m, s in zip(names, means, deviations, strict=True)
        ]
        rows = {"log-likelihood": f"{np.sum(self.loglik):,.3f}", "last state": aligned(cells)}
        return self._title(), rows

    def _title(self) -> str:
        count, length, _ = self._task.series.values.shape
        kind = "Smoothed" if self.is_smoothed else "Filtered"
        batch = f"{count:,} series of " * (count > 1)
        return f"{kind} states for {batch}{length:,} steps"

    def __repr__(self) -> str:
        return f"<kalman.Estimates: {self._title()}>"


def with_bounds(values: Any, deviations: Any, level: float) -> tuple[Any, Any, Any]:
    """Normal means, and the lower and upper bounds that hold a draw with probability `level`."""
    if not 0 < level < 1:
        raise InputError(f"`level` is {level!r}, but must be between 0 and 1, such as 0.95.")
    reach = NormalDist().inv_cdf((1 + level) / 2) * deviations
    return values, values - reach, values + reach
