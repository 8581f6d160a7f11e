"""The log-likelihood and its gradient in a model's matrices."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from altmin.core.arrays import BoolArray, FloatArray
from altmin.core.chunks import Chunks
from altmin.core.gaps import Patterns, owners_of
from altmin.kalman import passes, records
from altmin.kalman.batches import Batch, task_of
from altmin.kalman.factors import working_space
from altmin.kalman.initial import lyapunov
from altmin.kalman.matrices import applied, precisions
from altmin.kalman.records import Record
from altmin.kalman.score import add_scores

NOISES = ("process_noise", "observation_noise", "initial_cov")
#: Each of these is the coefficient in a regression with that noise.
REGRESSIONS = {
    "transition": NOISES[0],
    "control": NOISES[0],
    "observation": NOISES[1],
    "initial_mean": NOISES[2],
}


@dataclass(frozen=True)
class Gradients:
    """`slopes` are those of the log-likelihood; for a noise that varies, times it and summed.

    For a noise, `curvatures` has ΣN over its `counts` steps. For a regression it has the noise's
    precision and the regressors' second moments, whose Kronecker product is EM's metric.
    """

    loglik: float
    squares: float
    is_strained: bool
    slopes: dict[str, Any]
    curvatures: dict[str, Any]
    counts: dict[str, int]

    @property
    def is_finite(self) -> bool:
        # Only a diffuse start's own slope may be undefined.
        names = set(self.slopes) - {"initial_cov"}
        return bool(np.isfinite(self.loglik + sum(np.sum(self.slopes[name]) for name in names)))


def _counts(batch: Batch) -> tuple[int, ...]:
    """The observed cells, the transitions, the steps with a value, and the series."""
    seen = ~np.isnan(batch.values)
    return int(seen.sum()), seen[:, 1:, 0].size, int(seen.any(axis=2).sum()), len(seen)


@dataclass(frozen=True)
class _Sums:
    """What adds up over batches. `pull` is the slope in the initial mean.

    `parts` has for a noise Σrrᵀ and ΣN, as lower triangles; and for a regression its slope, the
    noise's precision summed over the steps, and the regressors' second moments.
    """

    loglik: float
    squares: float
    is_strained: bool
    pull: FloatArray
    parts: dict[str, Any]

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(
            self.loglik + other.loglik,
            self.squares + other.squares,
            self.is_strained or other.is_strained,
            self.pull + other.pull,
            {name: list(map(add, own, other.parts[name])) for name, own in self.parts.items()},
        )


def _sums(batch: Batch, matrices: Mapping[str, Any], regressions: Sequence[str]) -> _Sums:
    task = task_of(batch, matrices)
    system, (_, dz, dx) = task.system, task.system.observation.shape
    groups = passes.grouped(batch.values, task.drifts, share=False)[0]
    record = passes.run(system, groups, ("tape",))
    process, observed, initial = (np.zeros((2, size, size)) for size in (dx, dz, dx))
    work, pull = working_space(dx, dz), np.zeros(dx)
    add_scores(system, batch.values, record.tape, work, process, observed, initial, pull)
    parts: dict[str, Any] = dict(zip(NOISES, (process, observed, initial), strict=True))
    if regressions:
        smoothed = passes.run(system, groups, records.SMOOTHED, lags=True)
        for name in regressions:
            slope, precision, moments = _regression(name, matrices, batch, task.drifts, smoothed)
            parts[name] = slope, batch.values[..., 0].size * precision, moments
    loglik, squares = float(records.logliks(record).sum()), float(record.totals[:, 1].sum())
    return _Sums(loglik, squares, passes.is_strained(record), pull, parts)


class Likelihood:
    def __init__(self, batches: Chunks, free: Collection[str], stationary: BoolArray) -> None:
        self._batches, self._stationary = batches, stationary
        self._regressions = [
            name for name in free if name in REGRESSIONS and name != "initial_mean"
        ]
        self._wants_mean = "initial_mean" in free
        totals = map(sum, zip(*batches.each(_counts), strict=True))
        self.n_cells, n_transitions, n_observed, self.n_series = totals
        self._n_steps = n_transitions + self.n_series
        counts = n_transitions, n_observed, self.n_series
        self._counts = {name: max(count, 1) for name, count in zip(NOISES, counts, strict=True)}

    def at(self, matrices: Mapping[str, Any]) -> Gradients:
        sums = reduce(add, self._batches.each(_sums, matrices, self._regressions))
        slopes: dict[str, Any] = {}
        curvatures: dict[str, Any] = {}
        for name in self._regressions:
            slopes[name], precision, moments = sums.parts[name]
            curvatures[name] = precision / self._n_steps, moments
        for name in NOISES:
            lower = np.asarray(sums.parts[name])
            products, curvature = lower + lower.mT * (1 - np.eye(lower.shape[1]))
            slopes[name], curvatures[name] = (products - curvature) / 2, curvature
        if self._wants_mean:
            slopes["initial_mean"] = sums.pull[:, None]
            curvatures["initial_mean"] = precisions(matrices["initial_cov"]), [[self.n_series]]
        # A stationary start moves with F and Q.
        if self._stationary.any() and np.isfinite(slopes["initial_cov"]).all():
            block = np.ix_(self._stationary, self._stationary)
            transition = matrices["transition"][block]
            adjoint = lyapunov(transition.T, slopes["initial_cov"][block])
            slopes["process_noise"][block] += adjoint
            if "transition" in self._regressions:
                slopes["transition"][block] += (
                    2 * adjoint @ transition @ matrices["initial_cov"][block]
                )
        return Gradients(
            sums.loglik, sums.squares, sums.is_strained, slopes, curvatures, self._counts
        )


def _regression(
    name: str, matrices: Mapping[str, Any], batch: Batch, drifts: FloatArray, smoothed: Record
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Σ precision·E[noise·regressorsᵀ], the mean precision, and ΣE[regressors·regressorsᵀ]."""
    means, covariances, noise = smoothed.means, smoothed.covariances, matrices[REGRESSIONS[name]]
    covariances = np.where(np.isinf(covariances), np.nan, covariances)
    if name == "observation":
        seen, regressors = ~np.isnan(batch.values), means
        errors = np.nan_to_num(batch.values - applied(matrices[name], means))
        spreads = -matrices[name] @ covariances
        weights = _observed_precisions(noise, seen)
    else:
        transition, noise = (
            own[1:] if own.ndim == 3 else own for own in (matrices["transition"], noise)
        )
        pushes = drifts[:, 1:] if len(drifts) else 0
        errors = means[:, 1:] - applied(transition, means[:, :-1]) - pushes
        regressors, covariances, weights = means[:, :-1], covariances[:, :-1], precisions(noise)
        if batch.inputs is not None and name == "control":
            regressors = np.broadcast_to(
                batch.inputs[:, 1:], (*errors.shape[:2], batch.inputs.shape[2])
            )
            spreads, covariances = 0, np.zeros((1, 1, 1, 1))
        else:
            spreads = smoothed.links[:, 1:] - transition @ covariances
    products = errors[..., None] * regressors[..., None, :] + spreads
    slope = (
        weights @ products.sum(axis=(0, 1))
        if weights.ndim == 2
        else (weights @ products).sum(axis=(0, 1))
    )
    moments = np.tensordot(regressors, regressors, ((0, 1), (0, 1))) + covariances.sum(axis=(0, 1))
    return slope, weights.reshape(-1, *weights.shape[-2:]).mean(axis=0), moments


def _observed_precisions(noise: FloatArray, seen: Any) -> FloatArray:
    if seen.all():
        return precisions(noise)
    if noise.ndim == 3:
        return precisions(noise * seen[..., None] * seen[..., None, :])
    patterns, order = Patterns.of(seen.reshape(-1, len(noise)))
    which = np.empty(len(order), np.intp)
    which[order] = owners_of(patterns.row_starts)
    each = precisions(noise * patterns.observed[..., None] * patterns.observed[:, None])
    return np.asarray(each[which.reshape(seen.shape[:2])])
