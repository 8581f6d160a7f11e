"""What a fit says about itself: where it lies, and whether the basis suits the data."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from altmin.core.arrays import FloatArray
from altmin.core.cholesky import is_definite
from altmin.core.convergence import Controls
from altmin.core.errors import InputError
from altmin.core.resources import blas_threads_for
from altmin.core.symmetric import least_eigenvalue
from altmin.covariance.objectives import Deviance
from altmin.covariance.rebased import newton
from altmin.covariance.span import Span
from altmin.covariance.starts import inside


@dataclass(frozen=True)
class Diagnostics:
    """How a fitted Ω stands to the sample covariance Y.

    `trust_margin` is the least eigenvalue of 2Y − Ω, `least_eigenvalue` that of Ω, and
    `least_hessian_eigenvalue` that of the likelihood's Hessian. `error` is ‖Y − Ω‖ / ‖Y‖.

    `noise_replicates` is the sample size whose noise alone would explain the likelihood fit's
    misfit, and `basis_looks_wrong` if noise does not explain it. Where there is no likelihood,
    that size and the Hessian's eigenvalue are NaN, and the `rank` of Y is −1.
    """

    trust_margin: float
    least_eigenvalue: float
    least_hessian_eigenvalue: float
    error: float
    rank: int
    noise_replicates: float
    basis_looks_wrong: bool


def diagnose(
    sample: FloatArray,
    span: Span,
    inner: FloatArray,
    n_samples: float | None,
    hessian: FloatArray | None = None,
) -> Diagnostics:
    """The diagnostics of the fit `inner`. The `hessian` is by default that of f."""
    rank, replicates, wrong, curvature = -1, math.nan, False, math.nan
    with blas_threads_for(len(sample)):
        matrix = span.operator.combine(inner)
        error = float(np.linalg.norm(sample - matrix) / np.linalg.norm(sample))
        try:
            deviance = Deviance.of(sample, span.operator)
            rank = deviance.rank
            if n_samples != 1 and error > 1e-9:
                replicates, wrong = _judge_basis(deviance, span, inner, n_samples)
            if hessian is None:
                fisher, average = deviance(inner).curvatures()
                hessian = 2 * average - fisher
            if np.isfinite(hessian).all() and is_definite(matrix, 1e-10):
                curvature = _least_in_given_terms(hessian, span.jacobian)
        except (InputError, np.linalg.LinAlgError):
            pass  # Least squares allows an indefinite Y and a singular Ω, which have no likelihood.
        margin, least = least_eigenvalue(2 * sample - matrix), least_eigenvalue(matrix)
    return Diagnostics(margin, least, curvature, error, rank, replicates, wrong)


def _least_in_given_terms(hessian: FloatArray, jacobian: FloatArray) -> float:
    """A polynomial basis spreads the eigenvalues too widely to find a small one directly."""
    if least_eigenvalue(hessian) > 0:
        return 1 / float(np.linalg.eigvalsh(jacobian @ np.linalg.solve(hessian, jacobian.T))[-1])
    inverse = np.linalg.inv(jacobian)
    return least_eigenvalue(inverse.T @ hessian @ inverse)


def _judge_basis(
    deviance: Deviance, span: Span, inner: FloatArray, n_samples: float | None
) -> tuple[float, bool]:
    """Compare the misfit with what sampling noise would give.

    Noise from N replicates leaves a known misfit, both whitened and plain, so each gives an
    estimate of N. For a right basis the two agree with each other, and with N if it is known.
    """
    sample, n = deviance.sample, len(deviance.sample)
    freedom = n * (n + 1) / 2 - len(inner)
    best = newton(deviance, span, inside(span, inner, sample), Controls(1e-4, 50)).coefficients
    matrix = span.operator.combine(best)
    whitened = float(np.square(eigh(sample, matrix, eigvals_only=True) - 1).sum())
    if freedom < 1 or whitened < 1e-12 * n:
        return math.inf, False
    replicates = 2 * freedom / whitened
    # Five standard deviations of a χ², and a misfit that is large as well as significant.
    allowed = 1 + 5 * math.sqrt(2 / freedom)
    if n_samples is not None:
        return replicates, float(n_samples) > max(allowed, 1.5) * replicates and whitened > 0.01 * n

    directions = np.linalg.qr(span.operator.flat.T)[0].T
    absorbed = directions.reshape(-1, n, n) @ matrix
    noise = (
        matrix.trace() ** 2
        + np.square(matrix).sum()
        - 2 * np.einsum("kij,kji->", absorbed, absorbed)
    )
    plain = np.square(sample.ravel() - (directions @ sample.ravel()) @ directions).sum()
    disagreement = abs(math.log(noise / plain / replicates)) if noise > 0 and plain > 0 else 0.0
    return replicates, disagreement > math.log(3 * allowed) and whitened > 0.01 * n
