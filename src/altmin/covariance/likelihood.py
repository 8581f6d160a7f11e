"""The Gaussian likelihood of a covariance matrix, exact under gaps, with the mean profiled out."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.linalg import blas

from altmin.core.arrays import FloatArray
from altmin.core.cholesky import Cholesky, gram, product
from altmin.core.conditioning import Conditioner
from altmin.core.gaps import Replicates

Design = FloatArray | Literal["free"] | None
_LOG_2PI = math.log(2 * math.pi)


@dataclass(frozen=True)
class Likelihood:
    """The likelihood of `replicates` that share a mean and a covariance.

    The mean is Xβ for an (n, q) `design` X, any vector for "free", or zero for None. With `reml`
    the likelihood is that of the contrasts which do not depend on the mean.
    """

    replicates: Replicates
    design: Design = None
    reml: bool = False

    @cached_property
    def degrees_of_freedom(self) -> float:
        """How many values inform the covariance."""
        if self.design is None or not self.reml:
            return self.replicates.n_cells
        n_means = (self.replicates.values if isinstance(self.design, str) else self.design).shape[1]
        return self.replicates.n_cells - int(n_means)


class Evaluation:
    """A `likelihood` at one covariance `matrix`, and at the mean that is best for that matrix.

    Raises `LinAlgError` unless the matrix is positive definite. The notation is that of
    `altmin.core.conditioning`.
    """

    def __init__(self, likelihood: Likelihood, matrix: FloatArray) -> None:
        self._likelihood = likelihood
        data = likelihood.replicates
        self.cholesky = Cholesky(matrix)
        self._conditioner = Conditioner(self.cholesky, data.patterns)
        self._projector_sum = self._conditioner.projector_sum()
        self._residuals = self._conditioner.whiten(data.values.copy())
        #: With their covariance, if the design is a matrix.
        self.mean_coefficients, self.mean_covariance = np.empty(0), np.empty((0, 0))
        mean_logdet = 0.0 if likelihood.design is None else self._fit_mean(likelihood.design)

        flat = self._residuals.ravel()
        #: The sum of squares of the whitened residuals.
        self.squares = float(blas.ddot(flat, flat))
        misfit = self._conditioner.logdet + self.squares
        self.loglik = -0.5 * (misfit + data.n_cells * _LOG_2PI)
        #: What a fit minimises: the negative log-likelihood, restricted under REML.
        self.objective = -self.loglik
        if likelihood.reml:
            self.objective = 0.5 * (misfit + mean_logdet + likelihood.degrees_of_freedom * _LOG_2PI)

    def gradient_matrix(self) -> FloatArray:
        """The matrix G for which the objective's derivative along F is tr(GF) / 2."""
        whitened = gram(self._residuals)
        np.subtract(self._projector_sum, whitened, out=whitened)
        if self._likelihood.reml and self._likelihood.design is not None:
            whitened -= self._conditioner.sandwich_sum(self._whitened_mean_covariance)
        return self.cholesky.congruence(whitened, inverse=True, transpose=True)

    def _fit_mean(self, design: FloatArray | Literal["free"]) -> float:
        """Take the generalised least-squares mean off, and return log det Σ XᵀQX."""
        data, cholesky = self._likelihood.replicates, self.cholesky
        pull = product(data.loadings[None], self._residuals)
        if isinstance(design, str):
            information = Cholesky(self._projector_sum)
            logdet = information.logdet - cholesky.logdet
            self._whitened_mean_covariance = information.inverse
            mean = cholesky.apply(
                product(pull, information.inverse), inverse=False, transpose=False
            )
            self.mean_coefficients = mean = mean[0]
        else:
            whitened = cholesky.apply(design.T.copy(), inverse=True, transpose=False)
            information = Cholesky(product(whitened, self._projector_sum) @ whitened.T)
            logdet = information.logdet
            self.mean_coefficients = information.inverse @ (whitened @ pull[0])
            self.mean_covariance = information.inverse
            mean = design @ self.mean_coefficients
            if self._likelihood.reml:
                self._whitened_mean_covariance = product(whitened.T, information.inverse @ whitened)
        centred = np.multiply.outer(data.loadings, mean, out=self._residuals)
        self._residuals = self._conditioner.whiten(np.subtract(data.values, centred, out=centred))
        return logdet
