"""Columns that are constant, or follow exactly from earlier ones.

No Gaussian density exists with them in, so the fit leaves them out. They return as linear
functions of the rest, plus a trace of noise that is the same in every component.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from altmin.core.arrays import BoolArray, FloatArray
from altmin.core.symmetric import symmetric_part
from altmin.mixture.training import Training

#: As parts of a column's spread.
_EXACT, _NOISE = 1e-5, 1e-4


@dataclass(frozen=True)
class Redundancy:
    """All columns are `centre` + `slopes` · (the `kept` ones − theirs), plus `noise`."""

    kept: BoolArray
    centre: FloatArray
    slopes: FloatArray
    noise: FloatArray

    @classmethod
    def none(cls, training: Training) -> Self:
        d = training.values.shape[1]
        return cls(np.ones(d, dtype=bool), np.zeros(d), np.eye(d), np.zeros(d))

    @classmethod
    def of(cls, training: Training, *, linear: bool) -> Self:
        centre, spreads = training.centre.copy(), training.spreads
        kept = training.varies.copy()
        kept[0] |= not kept.any()
        slopes = np.diag(kept.astype(float))
        scores = (training.surveyed - centre) / spreads
        scores = scores[~np.isnan(scores).any(axis=1)]
        # At equal lengths, a far row cannot pass for a relation among the columns.
        design = np.column_stack([np.ones(len(scores)), scores])
        design /= np.linalg.norm(design, axis=1, keepdims=True)
        for j in _suspects(design, kept) if linear else ():
            parents = np.flatnonzero(kept[:j])
            fitted = np.linalg.lstsq(design[:, np.r_[0, parents + 1]], design[:, j + 1])[0]
            used = np.abs(fitted[1:]) > _EXACT / 100
            parents, own = parents[used], (fitted[1:] * spreads[j] / spreads[parents])[used]
            level = centre[j] + fitted[0] * spreads[j]
            if all(training.each(partial(_follows, j, parents, own, level, centre, spreads[j]))):
                kept[j], centre[j], slopes[j, j], slopes[j, parents] = False, level, 0.0, own
        return cls(kept, centre, slopes[:, kept], np.where(kept, 0, _NOISE * spreads))

    @classmethod
    def within(cls, mean: FloatArray, covariance: FloatArray, kept: BoolArray) -> Self:
        """As a fitted component shows it."""
        slopes = np.linalg.solve(covariance[np.ix_(kept, kept)], covariance[kept]).T.astype(float)
        slopes[kept] = np.eye(kept.sum())
        left = covariance.diagonal() - (slopes * covariance[:, kept]).sum(axis=1)
        return cls(kept, mean, slopes, np.sqrt(np.abs(left)) * ~kept)

    def reduced(self, values: FloatArray) -> FloatArray:
        """The kept columns. One that is left out fills the gap in a row where it pins that down."""
        if self.kept.all():
            return values
        part, centre = values[:, self.kept], self.centre[self.kept]
        for j in np.flatnonzero(~self.kept):
            lacking = np.isnan(part) & (self.slopes[j] != 0)
            rows = np.flatnonzero(lacking.sum(axis=1) == 1)
            gaps = lacking[rows].argmax(axis=1)
            rest = (
                values[rows, j]
                - self.centre[j]
                - np.nan_to_num(part[rows] - centre) @ self.slopes[j]
            )
            part[rows, gaps] = centre[gaps] + rest / self.slopes[j, gaps]
        return part

    def restored(self, means: FloatArray, covariances: FloatArray) -> tuple[FloatArray, FloatArray]:
        if self.kept.all():
            return means, covariances
        spread = self.slopes @ covariances @ self.slopes.T
        # In a very wide component the noise would be lost in rounding.
        noise = np.maximum(self.noise**2, 1e-10 * spread.diagonal(0, 1, 2) * ~self.kept)
        spread += noise[..., None] * np.eye(len(self.kept))
        means = self.centre + (means - self.centre[self.kept]) @ self.slopes.T
        return means, symmetric_part(spread)


def _follows(
    j: int,
    parents: Any,
    slopes: FloatArray,
    level: float,
    centre: FloatArray,
    spread: float,
    values: FloatArray,
    _: Any,
) -> bool:
    """Whether column `j` is that function of its `parents` in every row."""
    column = values[:, j]
    misfit = column - level - (values[:, parents] - centre[parents]) @ slopes
    # As much as float32, or text with seven digits, can be off.
    sizes = np.abs(column) + np.abs(values[:, parents]) @ np.abs(slopes)
    most = _EXACT * (spread + np.abs(column - level) / 1000)
    return not (np.abs(misfit) > np.minimum(1e-6 * (sizes + spread / 50), most)).any()


def _suspects(design: FloatArray, kept: BoolArray) -> list[int]:
    """Columns that the earlier ones explain, in more distinct rows than chance would need."""
    columns = np.flatnonzero(kept)
    part = design[:, np.r_[0, columns + 1]]
    if len(part) < len(columns) + 4:
        return []
    left = np.abs(np.linalg.qr(part).R.diagonal())
    suspects = columns[(left <= _EXACT * np.linalg.norm(part, axis=0))[1:]]
    if len(suspects) and len(np.unique(part, axis=0)) < len(columns) + 4:
        return []
    return [int(j) for j in suspects]
