import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from altmin.core import conditioning
from altmin.core.cholesky import Cholesky
from altmin.core.gaps import Replicates
from altmin.covariance.information import estimate_information
from altmin.covariance.likelihood import Evaluation, Likelihood
from altmin.covariance.operator import StoredBasis

import textbook

problems = st.tuples(st.integers(0, 999), st.integers(2, 7), st.sampled_from([0, 0.1, 0.5, 0.8]))


def problem(seed, n, gaps, n_times=12):
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=(n, n))
    covariance = factor @ factor.T + np.eye(n)
    values = textbook.draw(rng, covariance, n_times, gaps) + rng.normal(size=n)
    values[0] = rng.normal(size=n)
    values[1] = rng.normal(size=n)
    return values, covariance, rng


def evaluate(values, covariance, design=None, reml=False):
    return Evaluation(Likelihood(Replicates.from_rows(values), design, reml), covariance)


@given(problems, st.sampled_from([3, 200]))
def test_the_likelihood_is_that_of_the_observed_cells(shape, n_times):
    values, covariance, _ = problem(*shape, n_times)
    assert evaluate(values, covariance).loglik == pytest.approx(
        textbook.loglik(values, covariance), rel=1e-12
    )


@given(problems, st.booleans(), st.sampled_from([4, 40]))
def test_means_and_restricted_likelihood_equal_the_stacked_model(shape, free, n_times):
    values, covariance, rng = problem(*shape, n_times)
    columns = np.eye(len(covariance)) if free else rng.normal(size=(len(covariance), 2))
    result = evaluate(values, covariance, "free" if free else columns, reml=True)
    mean = textbook.best_mean(values, covariance, columns)
    np.testing.assert_allclose(result.mean_coefficients, mean, rtol=1e-8, atol=1e-10)
    assert result.loglik == pytest.approx(textbook.loglik(values, covariance, columns @ mean))
    assert -result.objective == pytest.approx(
        textbook.restricted_loglik(values, covariance, columns)
    )


@given(problems, st.sampled_from(["zero", "constant", "free"]), st.booleans())
def test_the_gradient_matches_finite_differences(shape, mean, reml):
    values, covariance, rng = problem(*shape)
    design = {"zero": None, "constant": np.ones((len(covariance), 1)), "free": "free"}[mean]
    direction = rng.normal(size=covariance.shape)
    direction += direction.T
    ahead, behind = (
        evaluate(values, covariance + step * direction, design, reml).objective
        for step in (1e-5, -1e-5)
    )
    slope = np.vdot(evaluate(values, covariance, design, reml).gradient_matrix(), direction) / 2
    assert slope == pytest.approx((ahead - behind) / 2e-5, rel=1e-5, abs=1e-6)


def test_blocks_past_the_memory_budget_give_the_same_result(monkeypatch):
    values, covariance, _ = problem(0, 12, 0.5, 50)
    kept = evaluate(values, covariance, "free", reml=True)
    monkeypatch.setattr(conditioning, "RUN_BYTES", 500)
    monkeypatch.setattr(conditioning, "KEPT_BYTES", 1000)
    remade = evaluate(values, covariance, "free", reml=True)
    assert remade.objective == pytest.approx(kept.objective, rel=1e-13)
    np.testing.assert_allclose(remade.gradient_matrix(), kept.gradient_matrix(), atol=1e-11)


@pytest.mark.parametrize(("gaps", "effort", "error"), [(0, 0, 1e-12), (0.2, 5, 0.1), (0.8, 5, 0.1)])
def test_the_information_is_that_of_the_observed_cells(gaps, effort, error):
    values, _, covariance = textbook.network(n_sites=14, n_times=200, gaps=gaps)
    matrices = np.array([np.eye(14), covariance, np.ones((14, 14))])
    exact = np.zeros((3, 3))
    for seen in ~np.isnan(values):
        ratios = np.linalg.solve(covariance[seen][:, seen], matrices[:, seen][:, :, seen])
        exact += np.einsum("kij,lji->kl", ratios, ratios) / 2
    likelihood = Likelihood(Replicates.from_rows(values))
    estimate = estimate_information(likelihood, StoredBasis(matrices), Cholesky(covariance), effort)
    assert textbook.relative_error(estimate, exact) < error
