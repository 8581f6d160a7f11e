"""Structural models of one series: a trend, seasons and regressors (Harvey, 1989)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from altmin.core.arrays import BoolArray, FloatArray
from altmin.core.errors import InputError, require_choice, require_count
from altmin.core.resources import require_memory
from altmin.kalman.model import StateSpace

#: For each trend, its states, and those of them that have noise.
_TRENDS = {
    "constant": (1, ()),
    "level": (1, ("level",)),
    "drift": (2, ("level",)),
    "linear": (2, ("level", "slope")),
    "smooth": (2, ("slope",)),
}
_LONGEST_FREE_SEASON, _HARMONICS = 60, 6


@dataclass(frozen=True)
class Part:
    """Some states: their names, F, row of H, and for each the variance that drives it, or ""."""

    name: str
    states: list[str]
    transition: FloatArray
    observation: FloatArray
    drivers: list[str]


@dataclass(frozen=True)
class Recipe:
    trend: str
    seasons: Sequence[float]
    harmonics: int | None
    regressors: Sequence[str]

    def __post_init__(self) -> None:
        require_choice("trend", self.trend, tuple(_TRENDS))
        if not all(
            isinstance(season, Real) and 2 <= float(season) < np.inf for season in self.seasons
        ):
            raise InputError("`season` must be a number of steps, 2 or more, or several.")
        if self.harmonics is not None:
            require_count("`harmonics`", self.harmonics, least=1)

    @cached_property
    def parts(self) -> list[Part]:
        size, noisy = _TRENDS[self.trend]
        states = ["level", "slope"][:size]
        drivers = [name * (name in noisy) for name in states]
        parts = [Part("level", states, np.tri(size).T, np.eye(size)[0], drivers)]
        taken: list[float] = []
        for period in sorted(self.seasons):
            name = "season" if len(self.seasons) == 1 else f"season_{period:g}"
            # Seasons that share a frequency could not be told apart there.
            is_free = self.harmonics is None and period == int(period) <= _LONGEST_FREE_SEASON
            is_free &= not any(
                abs(cycle * period - round(cycle * period)) < 1e-9 for cycle in taken
            )
            count = int(min(period // 2, period if is_free else self.harmonics or _HARMONICS))
            require_memory(400.0 * count**2, f"A season of {count:,} waves")
            cycles = [
                k / period for k in range(1, count + 1) if not np.isclose(k / period, taken).any()
            ]
            taken += cycles
            if cycles:
                parts.append(_free_season(name, int(period)) if is_free else _waves(name, cycles))
        if count := len(self.regressors):
            states = [f"{name}_coefficient" for name in self.regressors]
            parts.append(Part("regression", states, np.eye(count), np.zeros(count), [""] * count))
        return parts

    @cached_property
    def masks(self) -> dict[str, BoolArray]:
        """The entries of Q that each variance fills."""
        drivers = np.array([driver for part in self.parts for driver in part.drivers])
        return {str(name): np.diag(drivers == name) for name in dict.fromkeys(drivers) if name}

    def noise(self, variances: Mapping[str, float]) -> FloatArray:
        drivers = (driver for part in self.parts for driver in part.drivers)
        return np.diag([variances[driver] if driver else 0.0 for driver in drivers])

    def model(self, variances: Mapping[str, float], regressors: FloatArray | None) -> StateSpace:
        """`regressors` is steps × regressors."""
        transition = block_diag(*(part.transition for part in self.parts))
        observation = np.concatenate([part.observation for part in self.parts])[None]
        if regressors is not None:
            observation = np.repeat(observation[None], len(regressors), axis=0)
            observation[:, 0, -len(self.regressors) :] = regressors
        return StateSpace(
            transition=transition,
            observation=observation,
            process_noise=self.noise(variances),
            observation_noise=variances["irregular"],
            initial_cov="diffuse",
            states=[state for part in self.parts for state in part.states],
        )


def _free_season(name: str, period: int) -> Part:
    """Any pattern whose values over a period add up to noise."""
    transition = np.eye(period - 1, k=-1)
    transition[0] = -1
    states = [name, *(f"{name}_lag_{lag}" for lag in range(1, period - 1))]
    return Part(name, states, transition, np.eye(period - 1)[0], [name] + [""] * (period - 2))


def _waves(name: str, cycles: list[float]) -> Part:
    blocks: list[Any] = []
    for cycle in cycles:
        cos, sin = np.cos(2 * np.pi * cycle), np.sin(2 * np.pi * cycle)
        blocks.append([[-1.0]] if cycle == 0.5 else [[cos, sin], [-sin, cos]])
    observation = np.concatenate([np.eye(len(block))[0] for block in blocks])
    states = [f"{name}_wave_{n + 1}" for n in range(len(observation))]
    return Part(name, states, block_diag(*blocks), observation, [name] * len(states))
