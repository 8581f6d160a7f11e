"""The reference experiment of luk036's corr-solver: 20 sites, and a known kernel."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import qmc

from altmin import covariance
from altmin.core.arrays import FloatArray

SITES = qmc.Halton(2, scramble=False).random(21)[1:] * [10, 8]
DISTANCES = np.asarray(cdist(SITES, SITES), dtype=float)
BASIS = covariance.polynomial_basis(DISTANCES, 4)


@dataclass(frozen=True)
class Case:
    """A Gaussian kernel, with the axes divided by `lengths`. For None, an exponential one, which
    a cubic matches well.
    """

    lengths: tuple[int, int] | None
    n_samples: int = 3000

    @property
    def name(self) -> str:
        kernel = "matched" if self.lengths is None else str(self.lengths)
        return kernel if self.n_samples == 3000 else f"{kernel}, N = {self.n_samples}"

    @property
    def truth(self) -> FloatArray:
        if self.lengths is None:
            return np.asarray(4 * np.exp(-0.3 * DISTANCES))
        scaled = SITES / self.lengths
        return np.asarray(4 * np.exp(-0.12 * cdist(scaled, scaled, "sqeuclidean")), dtype=float)

    @property
    def samples(self) -> FloatArray:
        # The legacy generator gives the published numbers.
        noise = np.random.RandomState(5).randn(self.n_samples, 2, len(SITES))
        return np.asarray(noise[:, 0] @ np.linalg.cholesky(self.truth).T + 1e-5 * noise[:, 1])

    @property
    def sample_cov(self) -> FloatArray:
        samples = self.samples
        return samples.T @ samples / len(samples)


CASES = (Case((1, 1)), Case((1, 3)), Case((3, 1)), Case(None))
SWEEP = tuple(Case((1, 1), n) for n in (5, 20, 200, 2000))
