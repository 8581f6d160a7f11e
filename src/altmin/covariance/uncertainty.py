"""Standard errors, from the exact expected information of the observed cells."""

import math

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.cholesky import Cholesky, product
from altmin.core.conditioning import Conditioner
from altmin.core.gaps import Patterns
from altmin.core.resources import blas_threads_for
from altmin.covariance.likelihood import Likelihood
from altmin.covariance.operator import StoredBasis
from altmin.covariance.results import Errors
from altmin.covariance.span import Span

_ENTRIES_AT_ONCE = 2**23


def standard_errors(
    likelihood: Likelihood, span: Span, inner: FloatArray, to_given_mean: FloatArray
) -> Errors:
    """At the fit `inner`. `to_given_mean` takes the design's coefficients to the user's."""
    matrices, patterns = span.operator.matrices, likelihood.replicates.patterns
    m, n = matrices.shape[:2]
    design = likelihood.design if isinstance(likelihood.design, np.ndarray) else np.empty((n, 0))
    with blas_threads_for(n):
        cholesky = Cholesky(span.operator.combine(inner))
        conditioner = Conditioner(cholesky, patterns)
        # With K = L⁻¹FL⁻ᵀ and X whitened too, these sum tr(ΠKₖΠKₗ), XᵀΠX and XᵀΠKₖΠX.
        terms = cholesky.whitened(matrices)
        sums = np.array([conditioner.sandwich_sum(term) for term in terms])
        information = sums.reshape(m, -1) @ terms.reshape(m, -1).T
        columns = cholesky.apply(design.T.copy(), inverse=True, transpose=False)
        mean_covariance = np.linalg.inv(columns @ conditioner.projector_sum() @ columns.T)
        unrestricted = information.diagonal().copy()
        if likelihood.reml and design.size:
            ratios = mean_covariance @ (columns @ sums @ columns.T)
            information += np.einsum("kij,lji->kl", ratios, ratios)
            rows = (design @ np.linalg.cholesky(mean_covariance)).T
            information -= 2 * _through_the_mean(cholesky, patterns, span.operator, rows)

    variances = 2 * _variances(information, np.sqrt(unrestricted), span.jacobian)
    mean_variances = (to_given_mean @ mean_covariance @ to_given_mean.T).diagonal()
    return Errors(np.sqrt(variances).tolist(), np.sqrt(mean_variances).tolist())


def _variances(information: FloatArray, scales: FloatArray, jacobian: FloatArray) -> FloatArray:
    """The diagonal of JI⁻¹Jᵀ. It is infinite along a direction that the mean absorbs whole."""
    eigenvalues, vectors = np.linalg.eigh(information / scales / scales[:, None])
    shares, known = np.square(jacobian / scales @ vectors), eigenvalues > 1e-13
    is_absorbed = shares[:, ~known].sum(axis=1) > 1e-12 * shares.sum(axis=1)
    return np.where(is_absorbed, np.inf, shares[:, known] @ (1 / eigenvalues[known]))


def _through_the_mean(
    cholesky: Cholesky, patterns: Patterns, basis: StoredBasis, rows: FloatArray
) -> FloatArray:
    """Σ xᵀQFₖQFₗQx over the replicates and the `rows` x."""
    total = np.zeros((len(basis.matrices),) * 2)
    n_groups = math.ceil(len(patterns.counts) * len(total) * rows.size / _ENTRIES_AT_ONCE)
    for group in filter(len, np.array_split(np.arange(len(patterns.counts)), n_groups)):
        starts = np.arange(len(group) + 1) * len(rows)
        own = Patterns(patterns.observed[group], patterns.counts[group], starts)
        conditioner = Conditioner(cholesky, own)
        whitened = conditioner.whiten(np.concatenate(np.sqrt(own.counts)[:, None, None] * rows))
        weighted = cholesky.apply(whitened, inverse=True, transpose=True)
        images = np.array(
            [conditioner.whiten(product(weighted, term)).ravel() for term in basis.matrices]
        )
        total += images @ images.T
    return total
