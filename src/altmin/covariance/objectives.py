"""The three objectives for fitting Ω to a sample covariance Y. Every method uses these."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import eigvalsh, lapack

from altmin.core.arrays import EPSILON, FloatArray
from altmin.core.errors import InputError
from altmin.covariance import moments
from altmin.covariance.information import probes
from altmin.covariance.newton import WORST_INFLATION
from altmin.covariance.operator import StoredBasis

#: Up to this order, the exact Hessian costs little more than the gradient.
EXACT_ORDER = 48
_PROBES = 32
# An eigenvalue of the correlation matrix above minus this is zero, up to the input's rounding.
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Norm:
    """‖Y − Ω‖, in the `spectral` norm or the Frobenius one."""

    sample: FloatArray
    operator: StoredBasis
    spectral: bool

    def spectral_value(self, coefficients: FloatArray) -> float:
        excess = self.operator.combine(coefficients) - self.sample
        return float(np.abs(eigvalsh(excess, check_finite=False)).max())

    def __call__(self, coefficients: FloatArray) -> tuple[float, FloatArray]:
        """The norm, and a subgradient."""
        excess = self.operator.combine(coefficients) - self.sample
        if not self.spectral:
            norm = float(np.linalg.norm(excess))
            return norm, self.operator.traces(excess) / (norm or 1.0)
        eigenvalues, vectors = np.linalg.eigh(excess)
        worst = np.abs(eigenvalues).argmax()
        slope = np.sign(eigenvalues[worst]) * np.outer(vectors[:, worst], vectors[:, worst])
        return abs(float(eigenvalues[worst])), self.operator.traces(slope)


@dataclass(frozen=True, eq=False)
class Deviance:
    """f = log det Ω + tr(Ω⁻¹Y), for Y = RRᵀ with a lower triangular `root` R.

    Given a `tangent` t, log det Ω is replaced by tᵀp, which makes the function convex.
    """

    sample: FloatArray
    operator: StoredBasis
    root: FloatArray
    rank: int
    tangent: FloatArray | None = None

    @classmethod
    def of(cls, sample: FloatArray, operator: StoredBasis) -> Self:
        """Refuses a `sample` that is not positive semidefinite."""
        upper, failed = lapack.dpotrf(sample.T)
        if not failed and (upper.diagonal() ** 2 > 1e-11 * sample.diagonal()).all():
            return cls(sample, operator, upper.T, len(sample))
        deviations = np.sqrt(np.abs(sample.diagonal()))
        scales = np.where(deviations > 0, deviations, deviations.max() or 1.0)
        eigenvalues, vectors = np.linalg.eigh(sample / scales / scales[:, None])
        if eigenvalues[0] < -_ROUNDING * len(sample):
            raise InputError(
                f"`sample_cov` has the eigenvalue {np.linalg.eigvalsh(sample)[0]:.3g}, so it is no "
                "sample's covariance and has no likelihood. Pairwise deletion does that, and so "
                "does rounding a singular matrix. Give the data with their gaps to "
                "`covariance.fit_samples`, repair the matrix first with "
                '`correlation.nearest_covariance`, or use objective="frobenius".'
            )
        real = eigenvalues > 10 * max(-eigenvalues[0], len(sample) * EPSILON)
        root = scales[:, None] * vectors * np.sqrt(eigenvalues * real)
        upper = np.triu(lapack.dgeqrf(root.T)[0])
        return cls(upper.T @ upper, operator, np.ascontiguousarray(upper.T), int(real.sum()))

    @cached_property
    def watched(self) -> FloatArray | None:
        """If Y is singular, f may be unbounded; these variances then show Ω collapsing."""
        variances = self.sample.diagonal()
        if self.rank == len(variances):
            return None
        return np.where(variances > 0, variances, variances.mean())

    def __call__(self, coefficients: FloatArray) -> "DeviancePoint":
        return DeviancePoint(self, coefficients)

    def value_and_gradient(self, coefficients: FloatArray) -> tuple[float, FloatArray]:
        point = self(coefficients)
        return point.objective, point.gradient()

    def profile(self, points: FloatArray) -> FloatArray:
        """f at the best multiple of each row of `points`, or NaN outside the cone."""
        values, work = np.empty(len(points)), np.empty((2, *self.sample.shape))
        moments.profile(self.operator.flat, points, self.sample, work, values)
        return values


class DeviancePoint:
    """A `Deviance` at one vector of coefficients. Raises `LinAlgError` outside its domain."""

    def __init__(self, deviance: Deviance, coefficients: FloatArray) -> None:
        n = len(deviance.sample)
        self.deviance, self._work = deviance, np.empty((3, n, n))
        self._gradient: FloatArray | None = None
        self._curvatures: FloatArray | None = None
        self._n_probes = 0
        self.precisions, failed = np.empty(n), np.zeros(1, dtype=np.intp)
        logdet, self.trace, self.inflation = moments.evaluate(
            deviance.operator.flat,
            coefficients,
            deviance.sample,
            self._work,
            self.precisions,
            failed,
        )
        if not self.inflation < WORST_INFLATION:
            raise np.linalg.LinAlgError("The matrix is not safely positive definite.")
        concave = logdet if deviance.tangent is None else float(deviance.tangent @ coefficients)
        self.objective = concave + self.trace
        self.rounding = EPSILON * (4 * self.inflation * (n + self.trace) + 32 * abs(concave))
        watched = deviance.watched
        self.collapse = 0.0 if watched is None else float((watched * self.precisions).max())

    @property
    def precision(self) -> FloatArray:
        """Ω⁻¹."""
        self.gradient()
        return np.asarray(self._work[1])

    @property
    def lower_factor(self) -> FloatArray:
        """L, with Ω = LLᵀ."""
        return np.asarray(np.tril(self._work[0]))

    def gradient(self) -> FloatArray:
        if self._gradient is None:
            deviance = self.deviance
            flat, tangent = deviance.operator.flat, deviance.tangent
            self._gradient = np.empty(len(flat))
            weight = float(tangent is None)
            moments.differentiate(flat, deviance.root, weight, self._work, self._gradient)
            if tangent is not None:
                self._gradient += tangent
        return self._gradient

    def curvatures(self, effort: float = math.inf) -> FloatArray:
        """The Fisher and the average information, stacked: exact, or probed for less `effort`."""
        self.gradient()
        flat, n = self.deviance.operator.flat, len(self.precisions)
        count = n if n <= EXACT_ORDER else int(min(n, _PROBES * 2.0**effort))
        if self._curvatures is None or count > self._n_probes:
            self._curvatures, self._n_probes = np.empty((2, len(flat), len(flat))), count
            moments.curvatures(flat, probes(count, n).copy(), self._work, self._curvatures)
        return self._curvatures

    def curvature(self, effort: float, near: bool) -> FloatArray:
        fisher, average = self.curvatures(effort)
        if self.deviance.tangent is not None:
            # The second part keeps steps finite along directions in which Y has no variance.
            return np.asarray(2 * average + 1e-5 * fisher)
        # Fisher scoring crosses orders of magnitude in a step, and is safe where f is concave.
        if not near:
            return np.asarray(fisher)
        if not lapack.dpotrf(average - 0.52 * fisher)[1]:
            return np.asarray(2 * average - fisher)
        ratios, vectors, failed = lapack.dsygv(2 * average - fisher, fisher)
        if failed:
            return np.asarray(fisher)
        vectors = fisher @ vectors
        return np.asarray((vectors * np.maximum(np.abs(ratios), 0.04)) @ vectors.T)

    def release(self) -> None:
        """Keeps its three matrices, which are small beside the basis, for the last point's sake."""
