"""Maximum likelihood for a linear covariance model, Ω(p) = Σ pₖFₖ."""

from functools import partial

import numpy as np

from altmin.core.arrays import EPSILON, FloatArray
from altmin.core.convergence import Controls, Convergence
from altmin.covariance.basis import Basis
from altmin.covariance.information import estimate_information
from altmin.covariance.likelihood import Evaluation, Likelihood
from altmin.covariance.newton import Iterate, Newton

# Past this ratio of variance to conditional variance, rounding can fake a high likelihood.
_WORST_INFLATION = 1e12


class LikelihoodPoint:
    """The negative log-likelihood at one vector of coefficients, with the best mean for them."""

    def __init__(self, likelihood: Likelihood, basis: Basis, coefficients: FloatArray) -> None:
        self._likelihood, self._basis = likelihood, basis
        self._evaluation = evaluation = Evaluation(likelihood, basis.combine(coefficients))
        inflation = evaluation.cholesky.inflation
        if not inflation < _WORST_INFLATION:
            raise np.linalg.LinAlgError("The matrix is too near to singular.")
        self.objective, self.loglik = evaluation.objective, evaluation.loglik
        self.mean_coefficients = evaluation.mean_coefficients
        self.precisions = evaluation.cholesky.precisions
        self.rounding = EPSILON * (
            4 * inflation * likelihood.replicates.n_cells + 32 * abs(self.objective)
        )

    def gradient(self) -> FloatArray:
        return self._basis.traces(self._evaluation.gradient_matrix()) / 2

    def curvature(self, effort: int) -> FloatArray:
        cholesky = self._evaluation.cholesky
        return estimate_information(self._likelihood, self._basis, cholesky, effort)

    def release(self) -> None:
        del self._evaluation


def maximise(
    likelihood: Likelihood,
    basis: Basis,
    start: FloatArray,
    lower: FloatArray,
    controls: Controls,
) -> tuple[Iterate[LikelihoodPoint], Convergence]:
    """Alternate between the exact best mean and a Newton step on the coefficients."""
    evaluate = partial(LikelihoodPoint, likelihood, basis)
    newton = Newton(evaluate, lower, unit=likelihood.degrees_of_freedom / 2)
    return newton.minimise(start, controls)
