"""The linear Gaussian state-space model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from os import PathLike
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from altmin.core.arrays import BoolArray, FloatArray
from altmin.core.chunks import is_lazy
from altmin.core.errors import InputError, require_choice, require_count
from altmin.core.resources import require_memory
from altmin.core.summary import Contents, Summarised, aligned, figure
from altmin.io.archive import write_archive
from altmin.io.labels import require_distinct, storable_labels
from altmin.io.tables import numeric_array
from altmin.kalman import records
from altmin.kalman.estimates import Task
from altmin.kalman.matrices import checked_covariance, checked_matrix, roots
from altmin.kalman.records import System
from altmin.kalman.series import Series, by_series, input_table, named_columns
from altmin.kalman.start import initial_covariance, is_stable, stationary_states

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
        is_scalar = all(
            numeric_array(getattr(self, name), f"`{name}`").ndim < 2 for name in VARYING[:2]
        )
        own = {
            "transition": checked_matrix(
                self.transition, "transition", *[1 if is_scalar else None] * 2
            )
        }
        dx = own["transition"].shape[-1]
        own["observation"] = checked_matrix(self.observation, "observation", None, dx)
        dz = own["observation"].shape[-2]
        own["process_noise"] = checked_covariance(self.process_noise, "process_noise", dx)
        own["observation_noise"] = checked_covariance(
            self.observation_noise, "observation_noise", dz
        )
        if self.control is not None:
            own["control"] = checked_matrix(self.control, "control", dx, None)
        own["initial_mean"] = checked_mean(
            np.zeros(dx) if self.initial_mean is None else self.initial_mean, dx
        )
        if isinstance(self.initial_cov, str):
            require_choice("initial_cov", self.initial_cov, ("diffuse", "stationary"))
            is_constant = own["transition"].ndim == own["process_noise"].ndim == 2
            if self.initial_cov == "stationary" and not (
                is_constant and is_stable(own["transition"])
            ):
                raise InputError(
                    "A stationary start needs a constant `process_noise`, and a constant "
                    "`transition` with every eigenvalue inside the unit circle."
                )
        elif self.initial_cov is not None:
            own["initial_cov"] = checked_covariance(
                self.initial_cov, "initial_cov", dx, may_vary=False
            )
        for name, array in own.items():
            if (
                name.endswith(("noise", "cov"))
                and array.max(where=array < np.inf, initial=0) > 1e70
            ):
                raise InputError(
                    f"`{name}` has a variance above 1e70. Use inf for a diffuse start."
                )
            array.flags.writeable = False
        vars(self).update(
            own,
            states=_names(self.states, dx, "state"),
            sensors=_names(self.sensors, dz, "sensor"),
            inputs=_names(
                self.inputs, own["control"].shape[-1] if "control" in own else 0, "input"
            ),
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Copies stay read-only, as `matrices` would not follow a change."""
        vars(self).update(state)
        for name in MATRICES:
            if isinstance(state[name], np.ndarray):
                state[name].flags.writeable = False

    @property
    def n_states(self) -> int:
        return int(self.transition.shape[-1])

    @property
    def n_sensors(self) -> int:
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
        return np.full(
            self.n_states, isinstance(self.initial_cov, str) and self.initial_cov == "stationary"
        )

    @cached_property
    def matrices(self) -> dict[str, Any]:
        """Copies of them all by name, with the initial covariance worked out."""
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
        drifts = drifts_of(self.control, self.checked_inputs(series, controls), self.n_states)
        return Task(system_of(self.matrices), series, drifts, self.states)

    def checked_inputs(self, series: Series, controls: Any) -> FloatArray | None:
        if (controls is None) != (self.control is None):
            raise InputError(
                "`controls` are needed if, and only if, the model has a `control` matrix."
            )
        if controls is None:
            return None
        if self.inputs is not None and (frame := input_table(controls, series.index)) is not None:
            controls = named_columns(frame, self.inputs, "`controls`")
        return checked_controls(series, controls, self.control.shape[-1])

    def filter(self, z: Any, *, controls: Any = None) -> Any:
        """Each state given `z` so far.

        `z` is (T,), (T, dz) or (series, T, dz), with NaN for gaps.
        """
        return self._estimates(z, controls, smoothed=False)

    def smooth(self, z: Any, *, controls: Any = None) -> Any:
        """Each state given all of `z`."""
        return self._estimates(z, controls, smoothed=True)

    def _estimates(self, z: Any, controls: Any, *, smoothed: bool) -> Any:
        if not is_lazy(z):
            return self.task(z, controls).estimates(smoothed=smoothed)
        from altmin.kalman.spread import LazyEstimates, LazySeries

        return LazyEstimates(LazySeries(z, controls), partial(self._estimates, smoothed=smoothed))

    @by_series
    def log_likelihood(self, z: Any, *, controls: Any = None) -> Any:
        """A number, or one for each series of a batch."""
        task = self.task(z, controls)
        return task.loglik(task.run(()))

    @by_series
    def forecast(
        self, z: Any, steps: int, *, controls: Any = None, return_std: bool = False
    ) -> Any:
        """The next observations. `controls` and varying matrices must cover those steps too."""
        require_count("`steps`", steps, least=1)
        require_memory(24 * steps * self.n_sensors**2, f"Forecasting {steps:,} steps")
        task = self.task(z, controls, steps)
        record = task.run(records.PREDICTED)
        values = task.series.like_values(record.predictions[:, -steps:].copy())
        variances = np.diagonal(
            task.by_series(record.prediction_covariances[:, -steps:]), 0, -2, -1
        )
        deviations = np.sqrt(variances).reshape(-1, steps, self.n_sensors)
        return (values, task.series.like_values(deviations)) if return_std else values

    def forecast_interval(
        self, z: Any, steps: int, *, level: float = 0.95, controls: Any = None
    ) -> tuple[Any, Any, Any]:
        """The forecast, and the bounds that hold each new observation with probability `level`."""
        values, deviations = self.forecast(z, steps, controls=controls, return_std=True)
        return values, values - (reach := normal_reach(level) * deviations), values + reach

    def simulate(
        self, steps: int, *, controls: Any = None, n_series: int | None = None, seed: int = 0
    ) -> tuple[FloatArray, FloatArray]:
        """States and observations. A diffuse state starts at its `initial_mean`."""
        require_count("`steps`", steps, least=1)
        require_count("`n_series`", count := 1 if n_series is None else n_series, least=1)
        require_count("`seed`", seed, least=0)
        dx, dz, generator = self.n_states, self.n_sensors, np.random.default_rng(seed)
        require_memory(32 * count * steps * (dx + dz), f"Simulating {count * steps:,} steps")
        task = self.task(
            Series(np.full((count, steps, dz), np.nan), 2 + (n_series is not None)), controls
        )

        def noise(covariance: FloatArray, length: int) -> Any:
            draws = generator.standard_normal((count, length, covariance.shape[-1]))
            return applied(roots(covariance), draws)

        first = noise(np.nan_to_num(task.system.initial_cov, posinf=0), 1)
        drifts = noise(self.process_noise, steps) + (task.drifts if len(task.drifts) else 0)
        if steps > 1:
            drifts[:, 1:2] += applied(
                task.system.transition[min(1, len(task.system.transition) - 1)], first
            )
        # With no observations, the filter's means follow the model's recursion.
        calm = task.system._replace(
            process_noise=np.zeros((1, dx, dx)), initial_cov=np.zeros((dx, dx))
        )
        states = Task(calm, task.series, np.ascontiguousarray(drifts)).run(("means",)).means
        states[:, :1] += first
        observations = applied(self.observation, states) + noise(self.observation_noise, steps)
        return task.series.unbatched(states), task.series.unbatched(observations)

    def online(self, *, gate: float | None = None) -> "Tracker":
        """A filter to step by hand. It ignores observations beyond the probability `gate`."""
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


def normal_reach(level: float) -> float:
    if not 0 < level < 1:
        raise InputError(f"`level` is {level!r}, but must be between 0 and 1, such as 0.95.")
    return NormalDist().inv_cdf((1 + level) / 2)


def _names(names: Any, count: int, what: str) -> tuple[Any, ...] | None:
    if names is None:
        return None
    names = tuple(names) if np.ndim(names) else (names,)
    if len(names) != count:
        raise InputError(f"There are {len(names)} names for {count} {what}s.")
    require_distinct(names, what)
    return names  # type: ignore[no-any-return]


def checked_mean(value: Any, dx: int | None) -> FloatArray:
    mean = numeric_array(value, "`initial_mean`")
    if (
        mean.size != (dx or mean.size)
        or mean.size != max(mean.shape, default=1)
        or np.isnan(mean).any()
    ):
        raise InputError(f"`initial_mean` has shape {mean.shape}, but must be ({dx},) numbers.")
    return mean.flatten()


def checked_controls(series: Series, controls: Any, count: int | None) -> FloatArray:
    values = series.inputs(controls, "`controls`", count)
    if (missing := np.isnan(values[:, 1:]).any(axis=(0, 2))).any():
        raise InputError(f"`controls` has a missing value in row {missing.argmax() + 2}.")
    return np.nan_to_num(values)


def applied(matrices: FloatArray, vectors: FloatArray) -> FloatArray:
    """Each step's matrix, or the one matrix, times the vectors of series × steps."""
    return np.asarray(
        vectors @ matrices.T if matrices.ndim == 2 else np.einsum("tij,stj->sti", matrices, vectors)
    )


def drifts_of(control: FloatArray | None, inputs: FloatArray | None, dx: int) -> FloatArray:
    if control is None or inputs is None:
        return np.empty((0, 0, dx))
    return np.ascontiguousarray(applied(control, inputs))


def system_of(matrices: Mapping[str, Any]) -> System:
    names = ("transition", "process_noise", "observation", "observation_noise")
    f, q, h, r = (own if (own := matrices[name]).ndim == 3 else own[None] for name in names)
    is_diagonal = np.count_nonzero(r) == np.count_nonzero(r.diagonal(0, 1, 2))
    return System(f, q, h, r, matrices["initial_mean"], matrices["initial_cov"], bool(is_diagonal))
