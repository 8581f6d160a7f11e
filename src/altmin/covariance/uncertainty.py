"""Standard errors, from the exact expected information of the observed cells."""

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.resources import blas_threads_for
from altmin.covariance.likelihood import Likelihood
from altmin.covariance.results import Errors
from altmin.covariance.span import Span


def standard_errors(
    likelihood: Likelihood, span: Span, inner: FloatArray, to_given_mean: FloatArray
) -> Errors:
    """`to_given_mean` takes the coefficients of the likelihood's design to the user's."""
    matrix = span.operator.combine(inner)
    design = (
        likelihood.design
        if isinstance(likelihood.design, np.ndarray)
        else np.empty((len(matrix), 0))
    )
    m, q = len(inner), design.shape[1]
    # With K = L⁻¹FL⁻ᵀ and X whitened too, these sum tr(KₖKₗ), XᵀX, XᵀKₖX and XᵀKₖKₗX.
    information, normal = np.zeros((m, m)), np.zeros((q, q))
    first, second = np.zeros((m, q, q)), np.zeros((m * q, m * q))
    patterns = likelihood.replicates.patterns
    with blas_threads_for(len(matrix)):
        for seen, count in zip(patterns.observed, patterns.counts, strict=True):
            inverse = np.linalg.inv(np.linalg.cholesky(matrix[seen][:, seen]))
            whitened = inverse @ span.operator.matrices[:, seen][:, :, seen] @ inverse.T
            columns = inverse @ design[seen]
            images = (columns.T @ whitened).reshape(m * q, len(inverse))
            information += count * whitened.reshape(m, -1) @ whitened.reshape(m, -1).T
            normal += count * columns.T @ columns
            first += count * (images @ columns).reshape(m, q, q)
            second += count * images @ images.T
    mean_covariance = np.linalg.inv(normal)
    unrestricted = information.diagonal().copy()
    if likelihood.reml:
        ratios = mean_covariance @ first
        information += np.einsum("kij,lji->kl", ratios, ratios)
        information -= 2 * np.einsum("ij,kilj->kl", mean_covariance, second.reshape(m, q, m, q))

    # A direction that the mean absorbs whole has no information, and an infinite error.
    scales = np.sqrt(unrestricted)
    eigenvalues, vectors = np.linalg.eigh(information / scales / scales[:, None])
    loads, known = span.jacobian / scales @ vectors, eigenvalues > 1e-13
    variances = 2 * np.square(loads[:, known]) @ (1 / eigenvalues[known])
    variances[np.square(loads[:, ~known]).sum(axis=1) > 1e-12 * np.square(loads).sum(axis=1)] = (
        np.inf
    )
    mean_variances = (to_given_mean @ mean_covariance @ to_given_mean.T).diagonal()
    return Errors(np.sqrt(variances).tolist(), np.sqrt(mean_variances).tolist())
