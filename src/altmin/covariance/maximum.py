"""Maximum likelihood for a covariance matrix with a few parameters, from data with gaps."""

from dataclasses import dataclass

import numpy as np

from altmin.core.arrays import EPSILON, FloatArray
from altmin.core.convergence import Controls, Convergence
from altmin.covariance.information import estimate_information
from altmin.covariance.likelihood import Evaluation, Likelihood
from altmin.covariance.newton import WORST_INFLATION, Iterate, Newton
from altmin.covariance.operator import Parametrisation


@dataclass(frozen=True, eq=False)
class LikelihoodModel:
    """A `likelihood` over a `family` of matrices whose parameters have `lower` bounds.

    If the likelihood may be unbounded, `watched` holds the variances by which to see Ω collapse.
    A parameter that could run away has a finite entry in `walls`, beyond which it is penalised.
    """

    likelihood: Likelihood
    family: Parametrisation
    lower: FloatArray
    watched: FloatArray | None = None
    damping: float = 1e-13
    walls: FloatArray | float = np.inf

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

    def __init__(self, model: LikelihoodModel, coefficients: FloatArray) -> None:
        self._model = model
        matrix, self._basis = model.family.at(coefficients)
        self._evaluation = Evaluation(model.likelihood, matrix)
        evaluation, watched = self._evaluation, model.watched
        inflation = evaluation.cholesky.inflation
        if not inflation < WORST_INFLATION:
            raise np.linalg.LinAlgError("The matrix is too near to singular.")
        excess = coefficients - np.clip(coefficients, -model.walls, model.walls)
        stiffness = model.likelihood.degrees_of_freedom
        self._wall_slope = stiffness * excess
        # The second part only shortens steps along which the likelihood is flat.
        self._wall_curvature = stiffness * (excess != 0) + 0.1 / np.square(model.walls)
        self.objective = evaluation.objective + float(self._wall_slope @ excess) / 2
        self.loglik = evaluation.loglik
        self.mean_coefficients = evaluation.mean_coefficients
        self.mean_covariance = evaluation.mean_covariance
        self.precisions = evaluation.cholesky.precisions
        self.collapse = 0.0 if watched is None else float((watched * self.precisions).max())
        n_cells = model.likelihood.replicates.n_cells
        self.rounding = EPSILON * (4 * inflation * n_cells + 32 * abs(self.objective))

    def gradient(self) -> FloatArray:
        return np.asarray(
            self._basis.traces(self._evaluation.gradient_matrix()) / 2 + self._wall_slope
        )

    def curvature(self, effort: int, near: bool) -> FloatArray:
        likelihood, cholesky = self._model.likelihood, self._evaluation.cholesky
        information = estimate_information(likelihood, self._basis, cholesky, effort)
        return np.asarray(information + np.diag(self._wall_curvature))

    def release(self) -> None:
        del self._evaluation, self._basis
