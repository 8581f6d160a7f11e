"""The linear Gaussian state-space model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from altmin.core.arrays import BoolArray, FloatArray
from altmin.core.chunks import is_lazy
from altmin.core.errors import InputError, require_count
from altmin.core.resources import require_memory
from altmin.core.summary import Contents, Summarised, aligned, figure
from altmin.io.archive import write_archive
from altmin.io.labels import storable_labels
from altmin.kalman import records
from altmin.kalman.checks import checked_matrices, checked_names
from altmin.kalman.estimates import Task, with_bounds
from altmin.kalman.initial import initial_covariance, stationary_states
from altmin.kalman.matrices import applied, roots
from altmin.kalman.records import drifts_of, system_of
from altmin.kalman.series import Series, by_series, input_table, named_columns

if TYPE_CHECKING:
    from altmin.kalman.online import Tracker

VARYING = ("transition", "observation", "process_noise", "observation_noise", "control")
MATRICES = (*VARYING, "initial_mean", "initial_cov")
NAMES = ("states", "sensors", "inputs")
_LARGEST_SHOWN = 8


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StateSpace(Summarised):
    """xₜ = Fₜxₜ₋₁ + Bₜuₜ + wₜ and zₜ = Hₜxₜ + vₜ, with wₜ ~ N(0, Qₜ) and vₜ ~ N(0, Rₜ).

    Parameters
    ----------
    transition, observation, process_noise, observation_noise, control
        F, H, Q, R and B. One that varies has a leading axis of steps. F₀, B₀ and Q₀ are unused.
    initial_mean, initial_cov
        The state at the first observation, before it is seen. An infinite variance is diffuse.
        The covariance may also be "diffuse" or "stationary"; by default states are stationary
        where the model is, and else diffuse.
    states, sensors, inputs
        Names. Columns of `z` are matched to the `sensors`, and those of `controls` to the `inputs`.
    """

    kind: ClassVar[str] = "kalman"

    transition: Any
    observation: Any
    process_noise: Any
    observation_noise: Any
    control: Any = None
    initial_mean: Any = None
    initial_cov: Any = None
    states: Sequence[Any] | None = None
    sensors: Sequence[Any] | None = None
    inputs: Sequence[Any] | None = None

    def __post_init__(self) -> None:
        own = checked_matrices(vars(self))
        dz, dx = own["observation"].shape[-2:]
        n_inputs = own["control"].shape[-1] if "control" in own else 0
        for array in own.values():
            array.flags.writeable = False
        vars(self).update(
            own,
            states=checked_names(self.states, dx, "state"),
            sensors=checked_names(self.sensors, dz, "sensor"),
            inputs=checked_names(self.inputs, n_inputs, "input"),
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Copies stay read-only, as `matrices` would not follow a change."""
        vars(self).update(state)
        for name in MATRICES:
            if isinstance(state[name], np.ndarray):
                state[name].flags.writeable = False

    @property
    def n_states(self) -> int:
        """The length of the state x."""
        return int(self.transition.shape[-1])

    @property
    def n_sensors(self) -> int:
        """The length of an observation z."""
        return int(self.observation.shape[-2])

    @cached_property
    def lengths(self) -> dict[str, int]:
        """The number of steps of each matrix that varies."""
        return {name: len(own) for name in VARYING if np.ndim(own := getattr(self, name)) == 3}

    @cached_property
    def stationary(self) -> BoolArray:
        """The states whose initial covariance follows from F and Q."""
        if self.initial_cov is None:
            return stationary_states(self.transition, self.process_noise)
        is_asked = isinstance(self.initial_cov, str) and self.initial_cov == "stationary"
        return np.full(self.n_states, is_asked)

    @cached_property
    def matrices(self) -> dict[str, Any]:
        """Copies of all the matrices by name, with the initial covariance worked out."""
        own = {name: getattr(self, name) for name in MATRICES}
        if not isinstance(self.initial_cov, np.ndarray):
            own["initial_cov"] = initial_covariance(
                self.transition, self.process_noise, self.stationary
            )
        return {name: None if array is None else array.copy() for name, array in own.items()}

    def task(self, z: Any, controls: Any, extra: int = 0) -> Task:
        """The checked input of a pass, with `extra` steps to forecast."""
        series = z if isinstance(z, Series) else Series.of(z, self.n_sensors, self.sensors)
        if not self.lengths:
            series.warn_if_uneven()
        series = series.extended(extra) if extra else series
        for name, length in self.lengths.items():
            if length != series.length:
                shape = getattr(self, name).shape
                raise InputError(
                    f"`{name}` has shape {shape}, but must have {(series.length, *shape[1:])}: one "
                    f"for each step{' of the data and of the forecast' * bool(extra)}."
                )
        drifts = drifts_of(self.control, self.checked_controls(series, controls), self.n_states)
        return Task(system_of(self.matrices), series, drifts, self.states)

    def checked_controls(self, series: Series, controls: Any) -> FloatArray | None:
        if (controls is None) != (self.control is None):
            raise InputError(
                "`controls` are needed if, and only if, the model has a `control` matrix."
            )
        if controls is None:
            return None
        if self.inputs is not None and (frame := input_table(controls, series.index)) is not None:
            controls = named_columns(frame, self.inputs, "`controls`")
        return series.controls(controls, self.control.shape[-1])

    def filter(self, z: Any, *, controls: Any = None) -> Any:
        """The `Estimates` of each state, given the observations up to its step.

        `z` is (T,), (T, dz) or (series, T, dz), with NaN for gaps.
        """
        return self._estimates(z, controls, smoothed=False)

    def smooth(self, z: Any, *, controls: Any = None) -> Any:
        """The `Estimates` of each state, given all of `z`, which is shaped as for `filter`."""
        return self._estimates(z, controls, smoothed=True)

    def _estimates(self, z: Any, controls: Any, *, smoothed: bool) -> Any:
        if not is_lazy(z):
            return self.task(z, controls).estimates(smoothed=smoothed)
        from altmin.kalman.spread import LazyEstimates, LazySeries

        return LazyEstimates(LazySeries(z, controls), partial(self._estimates, smoothed=smoothed))

    @by_series
    def log_likelihood(self, z: Any, *, controls: Any = None) -> Any:
        """The log-likelihood of `z`: a number, or one for each series of a batch."""
        task = self.task(z, controls)
        return task.loglik(task.run(()))

    @by_series
    def forecast(
        self, z: Any, steps: int, *, controls: Any = None, return_std: bool = False
    ) -> Any:
        """The `steps` observations after `z`, and with `return_std` their deviations.

        `controls` and varying matrices must cover those steps too.
        """
        require_count("`steps`", steps, least=1)
        require_memory(24 * steps * self.n_sensors**2, f"Forecasting {steps:,} steps")
        task = self.task(z, controls, steps)
        record = task.run(records.PREDICTED)
        values = task.series.like_values(record.predictions[:, -steps:].copy())
        covariances = task.by_series(record.prediction_covariances[:, -steps:])
        deviations = np.sqrt(np.diagonal(covariances, 0, -2, -1)).reshape(-1, steps, self.n_sensors)
        return (values, task.series.like_values(deviations)) if return_std else values

    def forecast_interval(
        self, z: Any, steps: int, *, level: float = 0.95, controls: Any = None
    ) -> tuple[Any, Any, Any]:
        """The forecast, and the bounds that hold each new observation with probability `level`."""
        values, deviations = self.forecast(z, steps, controls=controls, return_std=True)
        return with_bounds(values, deviations, level)

    def simulate(
        self, steps: int, *, controls: Any = None, n_series: int | None = None, seed: int = 0
    ) -> tuple[FloatArray, FloatArray]:
        """Draw states and observations. A diffuse state starts at its `initial_mean`."""
        require_count("`steps`", steps, least=1)
        require_count("`n_series`", count := 1 if n_series is None else n_series, least=1)
        require_count("`seed`", seed, least=0)
        dx, dz, generator = self.n_states, self.n_sensors, np.random.default_rng(seed)
        require_memory(32 * count * steps * (dx + dz), f"Simulating {count * steps:,} steps")
        unseen = Series(np.full((count, steps, dz), np.nan), ndim=2 if n_series is None else 3)
        task = self.task(unseen, controls)

        def noise(covariance: FloatArray, length: int) -> Any:
            draws = generator.standard_normal((count, length, covariance.shape[-1]))
            return applied(roots(covariance), draws)

        first = noise(np.nan_to_num(task.system.initial_cov, posinf=0), 1)
        drifts = noise(self.process_noise, steps) + (task.drifts if len(task.drifts) else 0)
        if steps > 1:
            transition = self.transition[1] if "transition" in self.lengths else self.transition
            drifts[:, 1:2] += applied(transition, first)
        # With no observations, the filter's means follow the model's recursion.
        calm = task.system._replace(
            process_noise=np.zeros((1, dx, dx)), initial_cov=np.zeros((dx, dx))
        )
        states = Task(calm, task.series, np.ascontiguousarray(drifts)).run(("means",)).means
        states[:, :1] += first
        observations = applied(self.observation, states) + noise(self.observation_noise, steps)
        return task.series.unbatched(states), task.series.unbatched(observations)

    def online(self, *, gate: float | None = None) -> "Tracker":
        """A `Tracker` to step by hand. It ignores observations beyond the probability `gate`."""
        from altmin.kalman.online import Tracker

        return Tracker(self.matrices, gate)

    def description(self, names: Sequence[str]) -> tuple[str, dict[str, str]]:
        """A title, and these matrices as text."""
        rows = {}
        for name in names:
            matrix = np.atleast_2d(getattr(self, name))
            shown = (matrix[-1] if matrix.ndim == 3 else matrix)[:_LARGEST_SHOWN, :_LARGEST_SHOWN]
            rows[name] = aligned([list(map(figure, row)) for row in shown])
            rows[name] += f"\n(part of shape {matrix.shape})" * (shown.shape != matrix.shape)
        return f"State-space model of {self.n_states} states", rows

    def _contents(self) -> Contents:
        return self.description([name for name in VARYING if getattr(self, name) is not None])

    def __repr__(self) -> str:
        return f"<kalman.StateSpace: {self.n_states} states, {self.n_sensors} sensors>"

    def to_archive(self) -> tuple[dict[str, Any], dict[str, Any]]:
        own = {name: getattr(self, name) for name in MATRICES}
        arrays = {name: value for name, value in own.items() if isinstance(value, np.ndarray)}
        names = {
            name: (labels := getattr(self, name)) and storable_labels(labels) for name in NAMES
        }
        return {name: own[name] for name in own if name not in arrays} | names, arrays

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to one NPZ file, which `altmin.load` opens."""
        write_archive(path, self.kind, *self.to_archive())

    @classmethod
    def from_archive(cls, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> Self:
        """The inverse of `save`, given what `altmin.load` read."""
        entries = {**header, **arrays}
        return cls(**{name: entries[name] for name in (*MATRICES, *NAMES)})
