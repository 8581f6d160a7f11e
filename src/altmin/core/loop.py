"""The one loop. A problem supplies a sweep and a residual; the loop does the rest."""

import math
from collections.abc import Callable
from typing import Protocol, TypeVar

from altmin.core.anderson import Anderson
from altmin.core.arrays import FloatArray
from altmin.core.convergence import Controls, Convergence, Status
from altmin.core.progress import ProgressBar


class State(Protocol):
    """An iterate. Compute these on demand: an iterate that acceleration skips is never asked."""

    @property
    def objective(self) -> float:
        """The quantity being minimised."""

    @property
    def residual(self) -> float:
        """How far the iterate is from stationary, free of units."""


S = TypeVar("S", bound=State)


class Coordinates(Protocol[S]):
    """How the loop may extrapolate between iterates."""

    def flatten(self, state: S) -> FloatArray:
        """The iterate as a vector whose entries have comparable scales."""

    def restore(self, vector: FloatArray) -> S | None:
        """The iterate at `vector`, or None if that is not a valid point."""


class Extrapolator(Protocol):
    def extrapolate(self, point: FloatArray, image: FloatArray) -> FloatArray | None:
        """A better guess than `image`, which is where a sweep took `point`, if it has one."""

    def restart(self) -> None:
        """Told that the last guess was no good."""


class Stop(Exception):  # noqa: N818  Like StopIteration, it is no error.
    """Raised by a sweep to end the fit, at the iterate that the sweep was given."""

    def __init__(self, status: Status) -> None:
        self.status = status


def iterate(
    sweep: Callable[[S], S],
    state: S,
    controls: Controls,
    coordinates: Coordinates[S] | None = None,
    extrapolator: Extrapolator | None = None,
) -> tuple[S, Convergence]:
    """Apply `sweep` to `state` until the residual is within the tolerance, or something stops it.

    Given `coordinates`, sweeps are accelerated, by default by Anderson's method. An extrapolated
    point is kept only if it is valid and its objective does not rise.
    """
    if controls.accelerate and coordinates is not None:
        sweep = _accelerated(sweep, coordinates, extrapolator or Anderson())
    history = [state.objective]
    bar = ProgressBar(controls.tol, controls.max_sweeps) if controls.progress else None
    try:
        while (status := _status(state.residual, history, controls)) == "running":
            if bar is not None:
                bar.update(len(history) - 1, state.residual)
            state = sweep(state)
            history.append(state.objective)
            if controls.watch is not None:
                controls.watch(state)
    except Stop as stop:
        status = stop.status
    finally:
        if bar is not None:
            bar.close()
    return state, Convergence(status, state.residual, tuple(history))


def _status(residual: float, history: list[float], controls: Controls) -> Status:
    if not (math.isfinite(residual) and math.isfinite(history[-1])):
        return "non_finite"
    asked_to_stop = (
        controls.callback is not None
        and len(history) > 1
        and controls.callback(Convergence("running", residual, tuple(history)))
    )
    if residual <= controls.tol:
        return "converged"
    if asked_to_stop:
        return "early_stopped"
    return "sweep_limit" if len(history) > controls.max_sweeps else "running"


def _accelerated(
    sweep: Callable[[S], S], coordinates: Coordinates[S], extrapolator: Extrapolator
) -> Callable[[S], S]:
    def accelerated_sweep(state: S) -> S:
        point = coordinates.flatten(state)
        plain = sweep(state)
        vector = extrapolator.extrapolate(point, coordinates.flatten(plain))
        if vector is None:
            return plain
        trial = coordinates.restore(vector)
        if trial is not None and -math.inf < trial.objective <= state.objective:
            return trial
        extrapolator.restart()
        return plain

    return accelerated_sweep
