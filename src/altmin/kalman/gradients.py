"""The log-likelihood and its gradient in a model's matrices."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from altmin.core.arrays import BoolArray, FloatArray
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


class Likelihood:
    def __init__(
        self, batches: Sequence[Batch], free: Collection[str], stationary: BoolArray
    ) -> None:
        self._batches, self._stationary = batches, stationary
        self._regressions = [
            name for name in free if name in REGRESSIONS and name != "initial_mean"
        ]
        self._wants_mean = "initial_mean" in free
        seen = [~np.isnan(batch.values) for batch in batches]
        self.n_cells = int(sum(own.sum() for own in seen))
        n_series, n_steps = sum(len(own) for own in seen), sum(own[..., 0].size for own in seen)
        counts = n_steps - n_series, sum(int(own.any(axis=2).sum()) for own in seen), n_series
        self._counts = {name: max(count, 1) for name, count in zip(NOISES, counts, strict=True)}

    def at(self, matrices: Mapping[str, Any]) -> Gradients:
        system, loglik, squares = system_of(matrices), 0.0, 0.0
        (_, dz, dx), is_strained = system.observation.shape, False
        sums, pull = [np.zeros((2, size, size)) for size in (dx, dz, dx)], np.zeros(dx)
        slopes: dict[str, Any] = defaultdict(float)
        curvatures: dict[str, Any] = {}
        for batch in self._batches:
            drifts = drifts_of(matrices["control"], batch.inputs, dx)
            groups = passes.grouped(batch.values, drifts, share=False)[0]
            record = passes.run(system, groups, ("tape",))
            loglik, squares = (
                loglik + records.logliks(record).sum(),
                squares + record.totals[:, 1].sum(),
            )
            is_strained |= passes.is_strained(record)
            add_scores(
                system,
                batch.values,
                record.tape,
                working_space(dx, dz),
                sums[0],
                sums[1],
                sums[2],
                pull,
            )
            if self._regressions:
                smoothed = passes.run(system, groups, records.SMOOTHED, lags=True)
                for name in self._regressions:
                    slope, precision, moments = _regression(name, matrices, batch, drifts, smoothed)
                    slopes[name] += slope
                    curvatures[name] = precision, moments + curvatures.get(name, (0, 0))[1]
        for name, pair in zip(NOISES, sums, strict=True):
            pair += pair.mT * (1 - np.eye(pair.shape[1]))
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
            float(loglik), float(squares), is_strained, slopes, curvatures, self._counts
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
