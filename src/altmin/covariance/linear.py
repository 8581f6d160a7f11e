"""Maximum likelihood for a linear covariance model, Ω(p) = Σ pₖFₖ, from data with gaps."""

from dataclasses import dataclass

import numpy as np

from altmin.core.arrays import EPSILON, FloatArray
from altmin.core.convergence import Controls, Convergence
from altmin.covariance.information import estimate_information
from altmin.covariance.likelihood import Evaluation, Likelihood
from altmin.covariance.newton import WORST_INFLATION, Iterate, Newton
from altmin.covariance.operator import BasisOperator


@dataclass(frozen=True, eq=False)
class LinearModel:
    """A `likelihood` over a `basis` whose coefficients have `lower` bounds.

    If the likelihood may be unbounded, `watched` holds the variances by which to see Ω collapse.
    """

    likelihood: Likelihood
    basis: BasisOperator
    lower: FloatArray
    watched: FloatArray | None = None
    damping: float = 1e-13

    def __call__(self, coefficients: FloatArray) -> "LikelihoodPoint":
        return LikelihoodPoint(self, coefficients)

    def maximise(
        self, start: FloatArray, controls: Controls
    ) -> tuple[Iterate["LikelihoodPoint"], Convergence]:
        """Alternate between the exact best mean and a Newton step on the coefficients."""
        newton = Newton(self, self.lower, self.likelihood.degrees_of_freedom / 2, self.damping)
        return newton.minimise(start, controls)


class LikelihoodPoint:
    """The negative log-likelihood at one vector of coefficients, with the best mean for them."""

    def __init__(self, model: LinearModel, coefficients: FloatArray) -> None:
        self._model = model
        self._evaluation = Evaluation(model.likelihood, model.basis.combine(coefficients))
        evaluation, watched = self._evaluation, model.watched
        inflation = evaluation.cholesky.inflation
        if not inflation < WORST_INFLATION:
            raise np.linalg.LinAlgError("The matrix is too near to singular.")
        self.objective, self.loglik = evaluation.objective, evaluation.loglik
        self.mean_coefficients = evaluation.mean_coefficients
        self.mean_variances = evaluation.mean_variances
        self.precisions = evaluation.cholesky.precisions
        self.collapse = 0.0 if watched is None else float((watched * self.precisions).max())
        n_cells = model.likelihood.replicates.n_cells
        self.rounding = EPSILON * (4 * inflation * n_cells + 32 * abs(self.objective))

    def gradient(self) -> FloatArray:
        return self._model.basis.traces(self._evaluation.gradient_matrix()) / 2

    def curvature(self, effort: int, near: bool) -> FloatArray:
        model = self._model
        return estimate_information(
            model.likelihood, model.basis, self._evaluation.cholesky, effort
        )

    def release(self) -> None:
        del self._evaluation
