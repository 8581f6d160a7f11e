"""Published values for the reference experiment, and for two likelihoods with two optima."""

import numpy as np
import pytest

from altmin import InfeasibleError, covariance
from altmin.experiments.reference import BASIS, Case

from textbook import deviance, relative_error

ISOTROPIC, TALL, WIDE, MATCHED = Case((1, 1)), Case((1, 3)), Case((3, 1)), Case(None)
LIKELIHOOD = [
    {"method": "newton"},
    {"method": "ccp", "start": "least_squares"},
    {"method": "ccp", "start": "least_squares", "subproblem": "ellipsoid"},
    {"method": "newton", "start": [4, 0, 0, 0]},
    {"method": "ccp", "start": [4, 0, 0, 0]},
]


def fit(case, **options):
    return covariance.fit(case.sample_cov, BASIS, **options)


@pytest.mark.parametrize("options", LIKELIHOOD)
@pytest.mark.parametrize(
    ("case", "f"),
    [
        (ISOTROPIC, 29.775870),
        (TALL, 18.472342),
        (WIDE, 14.749697),
        (MATCHED, 36.784797),
        (Case((1, 1), 5), 26.921935),
        (Case((1, 1), 20), 26.916904),
        (Case((1, 1), 200), 29.992101),
        (Case((1, 1), 2000), 29.780103),
    ],
)
def test_every_method_reaches_the_published_likelihood(case, f, options):
    result = fit(case, **options)
    assert result.objective == pytest.approx(f, abs=1e-6)
    assert deviance(result.matrix, case.sample_cov) == pytest.approx(result.objective, abs=1e-10)
    assert np.diff(result.convergence.history).max() < 1e-11


@pytest.mark.parametrize("options", [{}, {"method": "ccp"}, {"method": "ccp", "accelerate": False}])
def test_the_isotropic_case_in_full(options):
    result = fit(ISOTROPIC, **options)
    np.testing.assert_allclose(
        result.coefficients, [4.142239, -0.617447, -0.052438, 0.007434], atol=2e-6
    )
    assert result.trust_margin == pytest.approx(-0.401, abs=1e-3)
    assert relative_error(result.matrix, ISOTROPIC.sample_cov) == pytest.approx(0.2797, abs=1e-4)
    assert relative_error(result.matrix, ISOTROPIC.truth) == pytest.approx(0.2933, abs=1e-4)


def test_the_published_optimum_of_case_1_3_is_only_a_local_one():
    result = fit(TALL)
    assert deviance(result.matrix, TALL.sample_cov) == pytest.approx(17.931008, abs=1e-6)
    assert result.other_optima == pytest.approx([18.472342], abs=1e-6)
    assert "18.472342" in result.summary()


@pytest.mark.parametrize("method", ["newton", "ellipsoid"])
@pytest.mark.parametrize(
    ("case", "f", "error"),
    [(ISOTROPIC, 60.0334, 0.7048), (TALL, 470.479, 0.4514), (WIDE, 2426.909, 0.7162)],
)
def test_the_trust_region(case, f, error, method):
    result = fit(case, trust_region=True, method=method)
    assert result.objective == pytest.approx(f, rel=1e-6)
    assert relative_error(result.matrix, case.sample_cov) == pytest.approx(error, abs=1e-4)
    assert -1e-14 < result.trust_margin < 1e-7


@pytest.mark.parametrize("method", ["newton", "ellipsoid"])
def test_the_trust_region_changes_nothing_in_the_matched_case(method):
    trusted = fit(MATCHED, trust_region=True, method=method)
    assert relative_error(trusted.matrix, fit(MATCHED).matrix) < 1e-5
    assert relative_error(trusted.matrix, MATCHED.truth) == pytest.approx(0.0333, abs=1e-4)


def test_the_trust_region_is_empty_with_fewer_replicates_than_variables():
    with pytest.raises(InfeasibleError, match="rank 5 of 20"):
        fit(Case((1, 1), 5), trust_region=True)


@pytest.mark.parametrize("method", ["newton", "ellipsoid"])
@pytest.mark.parametrize(
    ("case", "norm"), [(ISOTROPIC, 3.66469011), (TALL, 13.69349603), (WIDE, 15.05053204)]
)
def test_frobenius(case, norm, method):
    assert fit(case, objective="frobenius", method=method).objective == pytest.approx(
        norm, abs=1e-8
    )


@pytest.mark.parametrize(("case", "error"), [(ISOTROPIC, 0.1277), (TALL, 0.3336), (WIDE, 0.4757)])
def test_spectral_by_bisection_and_directly(case, error):
    results = [
        fit(case, objective="spectral", method=m) for m in ("newton", "ellipsoid", "bisection")
    ]
    for result in results:
        assert relative_error(result.matrix, case.sample_cov) == pytest.approx(error, abs=1e-4)
        assert np.linalg.norm(result.matrix - case.sample_cov, 2) == pytest.approx(
            results[0].objective, rel=2e-9
        )


@pytest.mark.parametrize(
    ("n_samples", "likelihood", "spectral", "trusted"),
    [
        (5, 0.423, 0.488, None),
        (20, 0.246, 0.435, 0.97),
        (200, 0.337, 0.160, 0.47),
        (2000, 0.293, 0.122, 0.65),
    ],
)
def test_errors_against_the_truth_by_sample_size(n_samples, likelihood, spectral, trusted):
    case = Case((1, 1), n_samples)
    assert relative_error(fit(case).matrix, case.truth) == pytest.approx(likelihood, abs=1e-3)
    assert relative_error(fit(case, objective="spectral").matrix, case.truth) == pytest.approx(
        spectral, abs=1e-3
    )
    if trusted:
        assert relative_error(fit(case, trust_region=True).matrix, case.truth) == pytest.approx(
            trusted, abs=1e-2
        )


def test_the_better_of_two_toeplitz_optima_wins():
    sample = [[4 / 5, -9 / 5, -1 / 25], [-9 / 5, 79 / 16, 25 / 24], [-1 / 25, 25 / 24, 17 / 16]]
    basis, worse = covariance.toeplitz_basis(3), [2.39038, -0.286009, 0.949965]
    local = covariance.fit(sample, basis, method="newton", start=worse)
    assert local.objective == pytest.approx(5.421751, abs=1e-6)
    for start in ("likelihood", worse):
        best = covariance.fit(sample, basis, start=start)
        np.testing.assert_allclose(best.coefficients, [2.527832, -0.215929, -1.452286], atol=2e-6)


def test_a_positive_margin_does_not_end_the_search():
    variances = np.array([0.6] * 9 + [4.6])
    basis = [np.eye(10), np.diag([8, *[-1] * 8, 0])]
    best = covariance.fit(np.diag(variances), basis)
    assert best.objective == pytest.approx(9.524, abs=1e-3)
    from_samples = covariance.fit_samples(np.diag(np.sqrt(10 * variances)), basis, design=None)
    np.testing.assert_allclose(
        [best.coefficients, from_samples.coefficients], [[1.97, 1.34]] * 2, atol=0.01
    )
