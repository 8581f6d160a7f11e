import numpy as np
import pytest
from scipy.optimize import minimize

from altmin.core.convergence import Controls
from altmin.core.gaps import Replicates
from altmin.covariance.likelihood import Likelihood
from altmin.covariance.maximum import LikelihoodModel
from altmin.covariance.operator import StoredBasis

import textbook

BANDS = np.array([np.eye(5), *(np.eye(5, k=lag) + np.eye(5, k=-lag) for lag in (1, 2))])


@pytest.mark.parametrize("accelerate", [True, False])
@pytest.mark.parametrize("gaps", [0, 0.5])
@pytest.mark.parametrize("lower", [[-np.inf] * 3, [0, 0, 0], [0, -np.inf, 0], [-np.inf, 0, 0.5]])
def test_free_and_bounded_fits_reach_scipys_optimum(rng, lower, gaps, accelerate):
    values = textbook.draw(rng, np.tensordot([2.0, -0.6, 0.3], BANDS, 1), 80, gaps)
    start = np.array([2.5, 0.0, 0.5])
    likelihood, controls = Likelihood(Replicates.from_rows(values)), Controls(1e-8, 200, accelerate)
    best, convergence = LikelihoodModel(
        likelihood, StoredBasis(BANDS), np.array(lower, dtype=float)
    ).maximise(start, controls)

    def objective(coefficients):
        matrix = np.tensordot(coefficients, BANDS, 1)
        return -textbook.loglik(values, matrix) / 4000 if np.linalg.eigvalsh(matrix)[0] > 0 else 1.0

    peer = minimize(
        objective,
        start,
        method="SLSQP",
        bounds=[(bound, None) for bound in lower],
        options={"ftol": 1e-16},
    )
    assert convergence.converged
    assert best.objective <= 4000 * peer.fun + 1e-9
    np.testing.assert_allclose(best.coefficients, peer.x, atol=1e-4)
    assert (best.coefficients >= lower).all()
