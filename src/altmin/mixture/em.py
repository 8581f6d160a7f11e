"""One step of EM for several mixtures at once, and a run of one on the shared loop."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from altmin.core.arrays import BoolArray, FloatArray
from altmin.core.convergence import Controls, Convergence
from altmin.core.loop import Stop, iterate
from altmin.mixture.axes import constrain
from altmin.mixture.maximisation import factorise, to_moments
from altmin.mixture.rows import Rows
from altmin.mixture.structures import Structure


class Mixtures(NamedTuple):
    """Mixtures of one size, along the first axis. `steps` is how far each moved to get here."""

    components: FloatArray
    whiteners: FloatArray
    axes: FloatArray
    floored: BoolArray
    steps: FloatArray

    def take(self, index: Any) -> "Mixtures":
        return Mixtures._make(array[index] for array in self)

    @classmethod
    def joined(cls, parts: Sequence["Mixtures"]) -> "Mixtures":
        return (
            parts[0]
            if len(parts) == 1
            else cls._make(map(np.concatenate, zip(*parts, strict=True)))
        )


def packed(weights: Any, means: Any, covariances: Any) -> FloatArray:
    """Components in the kernels' layout. The arguments broadcast, and `means` has every axis."""
    *leading, d = np.shape(means)
    components = np.zeros((*leading, d + 1, d + 1))
    components[..., :d, :d] = covariances
    components[..., d, :d], components[..., d, d] = means, weights
    return components


def unpacked(components: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Views of the weights, the means and the covariances."""
    return components[..., -1, -1], components[..., -1, :-1], components[..., :-1, :-1]


def merged(first: FloatArray, second: FloatArray) -> FloatArray:
    """The components with the weight and the moments of both together."""
    (a, means, covariances), (b, other_means, other_covariances) = map(unpacked, (first, second))
    shares, offsets = (b / (a + b))[..., None, None], (other_means - means)[..., None, :]
    own = covariances + shares * offsets.mT * offsets
    spreads = (1 - shares) * own + shares * other_covariances
    return packed(a + b, means + (shares * offsets)[..., 0, :], spreads)


@dataclass(frozen=True, eq=False)
class Rule:
    """What the M-step keeps to. `floors` are least variances; `priors` are per component."""

    structure: Structure
    floors: FloatArray
    priors: FloatArray
    shrinkage: float = 0.0
    fixed: tuple[str, ...] = ()
    #: The components that have a prior to keep them from collapsing.
    supported: tuple[int, ...] = ()

    @classmethod
    def plain(cls, structure: Structure, floors: FloatArray, k: int) -> Self:
        return cls(structure, floors, np.zeros((k, len(floors) + 1, len(floors) + 1)))

    def step(
        self, rows: Rows, mixtures: Mixtures, part: int | None = None
    ) -> tuple[FloatArray, Mixtures]:
        """The log-likelihood of each mixture, and its successor."""
        diagonal = self.structure.is_diagonal
        sums, logliks = rows.sums(mixtures.components, mixtures.whiteners, diagonal, part)
        return logliks, self.settled(*self.moments(sums, mixtures), mixtures)

    def moments(self, sums: FloatArray, previous: Mixtures) -> tuple[FloatArray, FloatArray]:
        counts = np.empty(sums.shape[:2])
        flags = self.structure.is_diagonal, "means" in self.fixed
        to_moments(sums, previous.components, *flags, self.priors, self.shrinkage, counts)
        return sums, counts

    def started(self, components: FloatArray) -> Mixtures:
        """The nearest mixtures of this structure."""
        components = components.copy()
        if self.structure.is_diagonal:
            components[..., :-1, :-1] *= np.eye(len(self.floors))
        return self.settled(components, components[..., -1, -1].copy(), None)

    def settled(
        self, components: FloatArray, counts: FloatArray, previous: Mixtures | None
    ) -> Mixtures:
        """The mixtures of this structure that best fit these moments, which are overwritten."""
        (count, k), d, structure = counts.shape, len(self.floors), self.structure
        if previous is None:
            axes = np.zeros((count, k, (d + 1) * structure.needs_axes, d))
            # With no step to measure, any arrays of the right shapes will do.
            previous = Mixtures(components, components, axes, counts < 0, counts[:, 0])
        axes = previous.axes
        if "weights" in self.fixed:
            components[..., d, d] = previous.components[..., d, d]
        if "covariances" in self.fixed:
            components[..., :d, :d] = previous.components[..., :d, :d]
        elif structure.needs_axes:
            axes, space = axes.copy(), (np.empty((k, d, d)), np.empty((k, d)), np.empty((2, k)))
            volume, shape, orientation = structure.parts
            constrain(components, counts, volume, shape, orientation, axes, *space)
        elif structure.code[0] == "E":
            shares = counts / counts.sum(axis=1, keepdims=True)
            pooled = np.einsum("mk,mkij->mij", shares, components[..., :d, :d])
            components[..., :d, :d] = pooled[:, None]
        whiteners, floored = np.zeros(components.shape), np.empty((count, k), dtype=bool)
        steps, lower = np.empty(count), np.empty((d, d))
        before, diagonal = (previous.components, previous.whiteners), structure.is_diagonal
        factorise(components, *before, diagonal, self.floors, lower, whiteners, floored, steps)
        return Mixtures(components, whiteners, axes, floored, steps)

    @cached_property
    def n_parameters(self) -> int:
        k, d = len(self.priors), len(self.floors)
        sizes = {"weights": k - 1, "means": k * d, "covariances": self.structure.n_parameters(k, d)}
        return sum(size for name, size in sizes.items() if name not in self.fixed)

    @cached_property
    def has_priors(self) -> bool:
        return bool(self.priors.any())

    def penalty(self, mixture: Mixtures) -> float:
        """Minus the logarithm of the priors, up to a constant."""
        counts, centres, scatters = unpacked(self.priors)
        whiteners, means = mixture.whiteners[0, :, :-1, :-1], mixture.components[0, :, -1, :-1]
        offsets = whiteners @ (means - centres)[..., None]
        squares = np.vdot(whiteners @ scatters, whiteners) + self.shrinkage * np.vdot(
            offsets, offsets
        )
        return float(squares / 2 - counts @ np.log(whiteners.diagonal(0, 1, 2)).sum(axis=1))


class Iterate:
    """One mixture on the loop. Its residual is the length of the EM step that leaves it."""

    def __init__(self, rows: Rows, rule: Rule, mixture: Mixtures) -> None:
        self.rows, self.rule, self.mixture = rows, rule, mixture
        self._stepped: tuple[FloatArray, Mixtures] | None = None

    def _step(self) -> tuple[FloatArray, Mixtures]:
        self._stepped = self._stepped or self.rule.step(self.rows, self.mixture)
        return self._stepped

    @property
    def loglik(self) -> float:
        return float(self._step()[0][0])

    @property
    def following(self) -> Mixtures:
        return self._step()[1]

    @property
    def objective(self) -> float:
        return (
            self.rule.penalty(self.mixture) - self.loglik if self.rule.has_priors else -self.loglik
        )

    @property
    def residual(self) -> float:
        return float(self.following.steps[0])

    def sweep(self) -> "Iterate":
        if np.count_nonzero(self.following.floored):
            raise Stop("unbounded")
        return Iterate(self.rows, self.rule, self.following)


class _Coordinates:
    """The free entries of the components, each in about the units of its standard error."""

    def __init__(self, start: Iterate) -> None:
        self._latest, components = start, start.following.components[0]
        size = components.shape[1]
        deviations = np.sqrt(components.diagonal(0, 1, 2))
        scales = np.einsum("ki,kj->kij", deviations, deviations) / deviations[:, -1:, None]
        scales[:, -1] = deviations / deviations[:, -1:]
        scales[:, -1, -1] = deviations[:, -1]
        used = (
            np.eye(size, dtype=bool)
            if start.rule.structure.is_diagonal
            else np.tri(size, dtype=bool)
        )
        used[-1] = True
        self._index = np.flatnonzero(np.broadcast_to(used, scales.shape))
        self._scales = scales.take(self._index)

    def flatten(self, state: Iterate) -> FloatArray:
        self._latest = state
        return np.asarray(state.mixture.components.take(self._index) / self._scales)

    def restore(self, vector: FloatArray) -> Iterate | None:
        rows, rule, plain = self._latest.rows, self._latest.rule, self._latest.mixture
        components = np.zeros(plain.components.shape)
        components.put(self._index, vector * self._scales)
        if "means" in rule.fixed:
            components[..., -1, :-1] = plain.components[..., -1, :-1]
        weights = components[..., -1, -1]
        if not weights.min() > 0:
            return None
        weights /= weights.sum()
        mixture = rule.settled(components, weights.copy(), plain)
        if np.count_nonzero(mixture.floored) or not math.isfinite(mixture.steps[0]):
            return None
        return Iterate(rows, rule, mixture)


def run(start: Iterate, controls: Controls) -> tuple[Iterate, Convergence]:
    """EM from `start`. It ends as "unbounded" where a component is about to collapse."""
    coordinates = None if start.following.floored.any() else _Coordinates(start)
    return iterate(Iterate.sweep, start, controls, coordinates)
