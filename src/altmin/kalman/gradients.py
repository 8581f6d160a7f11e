"""The log-likelihood and its gradient in a model's matrices."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from altmin.core.arrays import BoolArray, FloatArray
from altmin.core.chunks import Chunks
from altmin.core.gaps import Patterns, owners_of
from altmin.kalman import passes, records
from altmin.kalman.factors import working_space
from altmin.kalman.matrices import precisions
from altmin.kalman.model import applied, drifts_of, system_of
from altmin.kalman.records import Record
from altmin.kalman.score import add_scores
from altmin.kalman.start import lyapunov

NOISES = ("process_noise", "observation_noise", "initial_cov")
#: Each of these is the coefficient in a regression with that noise.
REGRESSIONS = {
    "transition": NOISES[0],
    "control": NOISES[0],
    "observation": NOISES[1],
    "initial_mean": NOISES[2],
}


@dataclass(frozen=True)
class Batch:
    """Series of one length, and their controls."""

    values: FloatArray
    inputs: FloatArray | None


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
    """The cells, then the terms of each noise."""
    seen = ~np.isnan(batch.values)
    return int(seen.sum()), seen[:, 1:, 0].size, int(seen.any(axis=2).sum()), len(seen)


def _terms(batch: Batch, matrices: Mapping[str, Any], regressions: Sequence[str]) -> list[Any]:
    """What one batch adds to the log-likelihood, the squares, the strain, and each score's sums."""
    system = system_of(matrices)
    _, dz, dx = system.observation.shape
    sums, pull = [np.zeros((2, size, size)) for size in (dx, dz, dx)], np.zeros(dx)
    drifts = drifts_of(matrices["control"], batch.inputs, dx)
    groups = passes.grouped(batch.values, drifts, share=False)[0]
    record = passes.run(system, groups, ("tape",))
    add_scores(
        system, batch.values, record.tape, working_space(dx, dz), sums[0], sums[1], sums[2], pull
    )
    terms = [
        records.logliks(record).sum(),
        record.totals[:, 1].sum(),
        passes.is_strained(record),
        pull,
        *sums,
    ]
    if regressions:
        smoothed, steps = (
            passes.run(system, groups, records.SMOOTHED, lags=True),
            batch.values[..., 0].size,
        )
        for name in regressions:
            slope, precision, moments = _regression(name, matrices, batch, drifts, smoothed)
            terms += [slope, steps * precision, moments]
    return terms


class Likelihood:
    def __init__(self, batches: Chunks, free: Collection[str], stationary: BoolArray) -> None:
        self._batches, self._stationary = batches, stationary
        self._regressions = [
            name for name in free if name in REGRESSIONS and name != "initial_mean"
        ]
        self._wants_mean = "initial_mean" in free
        self.n_cells, *counts = map(sum, zip(*batches.each(_counts), strict=True))
        self.n_series, self._n_steps = counts[2], counts[0] + counts[2]
        self._counts = {name: max(count, 1) for name, count in zip(NOISES, counts, strict=True)}

    def at(self, matrices: Mapping[str, Any]) -> Gradients:
        totals, *others = self._batches.each(_terms, matrices, self._regressions)
        for terms in others:
            totals = [total + own for total, own in zip(totals, terms, strict=True)]
        (loglik, squares, is_strained, pull), sums = totals[:4], totals[4:7]
        slopes: dict[str, Any] = {}
        curvatures: dict[str, Any] = {}
        for k, name in enumerate(self._regressions):
            slopes[name], precision, moments = totals[7 + 3 * k : 10 + 3 * k]
            curvatures[name] = precision / self._n_steps, moments
        for name, pair in zip(NOISES, sums, strict=True):
            pair = pair + pair.mT * (1 - np.eye(pair.shape[1]))
            slopes[name], curvatures[name] = (pair[0] - pair[1]) / 2, pair[1]
        if self._wants_mean:
            slopes["initial_mean"] = pull[:, None]
            curvatures["initial_mean"] = (
                precisions(matrices["initial_cov"]),
                [[self._counts["initial_cov"]]],
            )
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
            float(loglik), float(squares), bool(is_strained), slopes, curvatures, self._counts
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
        errors = (
            means[:, 1:]
            - applied(transition, means[:, :-1])
            - (drifts[:, 1:] if len(drifts) else 0)
        )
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
