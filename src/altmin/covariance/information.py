"""The Fisher information of the observed cells, estimated from a few probing vectors.

The information is Σ tr(QFₖQFₗ) / 2 over the replicates, in the notation of
`altmin.core.conditioning`. For u with covariance Q, (Fₖu)ᵀQ(Fₗu) has that trace as its mean. Each
probe takes the gap pattern of one replicate, so the estimate holds however many gaps there are.
It only steers the fit: the gradient, which decides where the fit ends, is exact.
"""

import functools
from dataclasses import replace

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.cholesky import Cholesky, gram
from altmin.core.conditioning import Conditioner
from altmin.covariance.likelihood import Likelihood
from altmin.covariance.operator import BasisOperator

_PROBES = 16
_MOST_PROBES = 64
_MOST_ENTRIES = 2**16


def estimate_information(
    likelihood: Likelihood, basis: BasisOperator, cholesky: Cholesky, effort: int = 0
) -> FloatArray:
    """The (m, m) information at the factored matrix. Each unit of `effort` doubles the probes.

    It is exact for complete data once there are as many probes as variables.
    """
    data = likelihood.replicates
    n, n_replicates = data.values.shape[1], data.count
    n_probes = min(round(_PROBES * n * n_replicates / data.n_cells), _MOST_PROBES)
    n_probes = max(n_probes, min(n_probes << min(effort, 5), _MOST_ENTRIES // n))
    if len(data.patterns.counts) == 1:
        n_probes = min(n_probes, n)
    patterns = data.patterns.sample(n_probes)

    coloured = cholesky.apply(probes(n_probes, n).copy(), inverse=False, transpose=False)
    projected = Conditioner(cholesky, patterns).whiten(coloured)
    images = basis.apply(cholesky.apply(projected, inverse=True, transpose=True))
    m = images.shape[1]
    conditioner = Conditioner(cholesky, replace(patterns, row_starts=patterns.row_starts * m))
    images = conditioner.whiten(images.reshape(-1, n)).reshape(n_probes, m, n)
    weight = n_replicates * likelihood.degrees_of_freedom / data.n_cells / 2
    return np.asarray(weight * gram(images.transpose(1, 0, 2).reshape(m, -1).T))


@functools.lru_cache(maxsize=8)
def probes(count: int, n: int) -> FloatArray:
    """Rows ξ with Σξξᵀ = I on the diagonal, and on average off it.

    Each covers its own comb of coordinates. Whitening moves smooth terms into the first few
    coordinates, which combs then keep apart, where dense random signs would mix them.
    """
    n_combs = min(count, n)
    comb = np.arange(count) % n_combs
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (count, n))
    teeth = np.arange(n) % n_combs == comb[:, None]
    return np.asarray(signs * teeth / np.sqrt(np.bincount(comb)[comb, None]))
