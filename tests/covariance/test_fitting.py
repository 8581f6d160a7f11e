import pickle

import cvxpy
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import altmin
from altmin import InputError, covariance
from altmin.experiments.reference import BASIS, CASES, DISTANCES

import textbook
from textbook import deviance, relative_error

SAMPLE = CASES[0].sample_cov
OPTIONS = [
    {},
    {"method": "ccp"},
    {"trust_region": True},
    {"objective": "frobenius"},
    {"objective": "spectral"},
    {"objective": "spectral", "method": "ellipsoid"},
]


def random_problem(seed):
    """Indefinite matrices that span a definite one, none of them near the identity."""
    rng = np.random.default_rng(seed)
    n, m = rng.integers(3, 9), rng.integers(1, 5)
    basis = rng.normal(size=(m, n, n))
    basis += basis.transpose(0, 2, 1)
    factor = rng.normal(size=(n, n + 2))
    basis[0] = factor @ factor.T - basis[1:].sum(axis=0)
    samples = rng.normal(size=(n + 3, n)) * np.exp(rng.normal(size=n))
    return samples.T @ samples / len(samples), basis


@given(
    st.integers(0, 9999), st.sampled_from(["frobenius", "spectral"]), st.booleans(), st.booleans()
)
@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_least_squares_agrees_with_cvxpy(seed, objective, nonnegative, indefinite):
    sample, basis = random_problem(seed)
    sample -= indefinite * np.median(sample.diagonal()) * np.eye(len(sample))
    p = cvxpy.Variable(len(basis), nonneg=nonnegative)
    matrix = sum(p[k] * basis[k] for k in range(len(basis)))
    norm = cvxpy.norm(sample - matrix, "fro" if objective == "frobenius" else 2)
    expected = cvxpy.Problem(cvxpy.Minimize(norm), [matrix >> 0]).solve(solver=cvxpy.CLARABEL)
    for method in ("newton", "ellipsoid", "bisection")[: 2 + (objective == "spectral")]:
        fit = covariance.fit(
            sample, basis, objective=objective, method=method, nonnegative=nonnegative
        )
        assert fit.objective == pytest.approx(expected, rel=1e-6)
        assert not nonnegative or fit.coefficients.min() >= 0
        np.linalg.cholesky(fit.matrix)


@given(st.integers(0, 9999), st.booleans(), st.sampled_from(["auto", "ccp"]))
def test_a_converged_likelihood_fit_is_stationary(seed, nonnegative, method):
    sample, basis = random_problem(seed)
    fit = covariance.fit(sample, basis, nonnegative=nonnegative, method=method)
    matrix = np.tensordot(fit.coefficients, basis, 1)
    ratios, fitted = np.linalg.solve(matrix, basis), np.linalg.solve(matrix, sample)
    slopes = np.einsum("kij,ji->k", ratios, np.eye(len(sample)) - fitted)
    slopes /= np.sqrt(np.einsum("kij,kji->k", ratios, ratios))
    assert np.abs(slopes[~fit.on_boundary]).max() < 1e-6
    assert slopes.min() > -1e-6
    assert fit.objective == pytest.approx(deviance(matrix, sample))


@given(st.integers(0, 9999))
def test_both_trust_region_methods_agree(seed):
    fits = [
        covariance.fit(*random_problem(seed), trust_region=True, method=m)
        for m in ("newton", "ellipsoid")
    ]
    assert fits[0].objective == pytest.approx(fits[1].objective, rel=1e-8)


def test_a_large_problem_recovers_its_own_coefficients(rng):
    distances = cdist(*[rng.random((120, 2))] * 2)
    basis = [np.exp(-distances / 0.1), np.exp(-distances), np.eye(120)]
    fit = covariance.fit(np.tensordot([1, 2, 0.5], basis, 1), basis, start=[9, 0, 9])
    np.testing.assert_allclose(fit.coefficients, [1, 2, 0.5], rtol=1e-5)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize(("unit", "length"), [(1e-16, 1e8), (1e16, 1e-8)])
def test_units_and_order_do_not_matter(rng, options, unit, length):
    order = np.ix_(*[rng.permutation(20)] * 2)
    expected = covariance.fit(SAMPLE, BASIS, **options)
    basis = covariance.polynomial_basis(DISTANCES[order] * length, 4)
    fit = covariance.fit(SAMPLE[order] * unit, basis, **options)
    assert relative_error(fit.matrix / unit, expected.matrix[order]) < 1e-5
    np.testing.assert_allclose(
        fit.coefficients / unit * length ** np.arange(4), expected.coefficients, rtol=1e-3
    )
    assert (fit.matrix == fit.matrix.T).all()


def test_variables_in_very_different_units_each_get_their_variance():
    variances = np.array([1e-12, 1.0, 1e12])
    fit = covariance.fit(np.diag(variances), [np.diag(unit) for unit in np.eye(3)], start=[1, 1, 1])
    np.testing.assert_allclose(fit.coefficients, variances, rtol=1e-6)


def test_an_ill_conditioned_basis_fits_as_well_as_its_orthogonal_twin():
    twin = np.polynomial.chebyshev.chebvander(2 * DISTANCES / DISTANCES.max() - 1, 9).T
    fit = covariance.fit(SAMPLE, covariance.polynomial_basis(DISTANCES, 10))
    assert fit.objective == pytest.approx(covariance.fit(SAMPLE, twin).objective, abs=1e-7)


@pytest.mark.parametrize("objective", ["likelihood", "frobenius", "spectral"])
def test_a_decreasing_spline_never_rises(objective):
    sample = SAMPLE + 0.5 * np.cos(DISTANCES) * (objective != "likelihood")
    free, falling = (
        covariance.fit(
            sample,
            covariance.spline_basis(DISTANCES, 9, decreasing=flag),
            objective=objective,
            nugget=True,
        )
        for flag in (False, True)
    )
    assert np.diff(free.coefficients[:-1]).max() > 0
    assert np.diff(falling.coefficients[:-1]).max() <= 0
    assert falling.coefficients[-1] >= 0
    assert falling.objective > free.objective


def test_the_bases_are_what_they_say():
    splines = np.array(covariance.spline_basis(DISTANCES, 3))
    t = DISTANCES / DISTANCES.max()
    np.testing.assert_allclose(splines, [(1 - t) ** 2, 2 * t * (1 - t), t**2], atol=1e-15)
    assert np.tensordot([5, 2], covariance.toeplitz_basis(3, 2), 1).tolist() == [
        [5, 2, 0],
        [2, 5, 2],
        [0, 2, 5],
    ]
    assert np.tensordot([5, 2], covariance.group_basis([7, "a", "7"]), 1).tolist() == [
        [7, 0, 5],
        [0, 7, 0],
        [5, 0, 7],
    ]


def test_the_nugget_is_added_only_where_it_is_missing():
    assert covariance.fit(SAMPLE, BASIS, nugget=True).names[-1] == "nugget"
    assert len(covariance.fit(SAMPLE, covariance.toeplitz_basis(20, 3), nugget=True).names) == 3
    assert covariance.fit(
        [[2.0, 1], [1, 2]], [np.ones((2, 2))], nugget=True
    ).coefficients == pytest.approx([1, 1])


def test_nearest_precision_floors_the_eigenvalues():
    np.testing.assert_allclose(covariance.nearest_precision(SAMPLE) @ SAMPLE, np.eye(20), atol=1e-9)
    np.testing.assert_allclose(
        covariance.nearest_precision(np.diag([2.0, 0, -1]), floor=0.1), np.diag([0.5, 5, 5])
    )


@pytest.mark.parametrize("method", ["auto", "ccp"])
@pytest.mark.parametrize(
    ("sample", "basis"),
    [
        (np.ones((3, 3)), [np.ones((3, 3)), np.eye(3)]),
        (np.diag([1.0, 0]), [np.diag([1, 0]), np.diag([0, 1])]),
    ],
)
def test_an_unbounded_likelihood_has_its_own_status(sample, basis, method):
    with pytest.warns(altmin.ConvergenceWarning, match="without limit"):
        fit = covariance.fit(sample, basis, method=method)
    assert fit.convergence.status == "unbounded"
    assert "singular" in fit.summary()


def test_diagnostics_match_their_definitions():
    fit = covariance.fit(SAMPLE, BASIS)
    ratios = np.linalg.solve(fit.matrix, np.array(BASIS))
    hessian = np.einsum(
        "kab,lbc,ca->kl", ratios, ratios, 2 * np.linalg.solve(fit.matrix, SAMPLE) - np.eye(20)
    )
    assert fit.diagnostics.least_hessian_eigenvalue == pytest.approx(np.linalg.eigvalsh(hessian)[0])
    assert fit.diagnostics.least_eigenvalue == pytest.approx(np.linalg.eigvalsh(fit.matrix)[0])
    assert "outside the convex region" in fit.summary()
    assert "looks wrong" in fit.summary()
    matched = covariance.fit(CASES[3].sample_cov, BASIS).summary()
    assert "lies in the convex region" in matched
    assert "looks wrong" not in matched


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("n_samples", [8, 40, 2000])
def test_a_right_basis_is_seldom_called_wrong(rng, n_samples, known):
    truth, verdicts = np.tensordot([4, -0.9, 0.07, -0.002], BASIS, 1), []
    for _ in range(30):
        samples = textbook.draw(rng, truth, n_samples)
        fit = covariance.fit(
            samples.T @ samples / n_samples, BASIS, n_samples=n_samples if known else None
        )
        verdicts.append(fit.diagnostics.basis_looks_wrong)
    assert sum(verdicts) <= 1


def test_labels_are_matched_kept_and_saved(tmp_path):
    names = [f"s{i}" for i in range(20)]
    sample, distances = (pd.DataFrame(matrix, names, names) for matrix in (SAMPLE, DISTANCES))
    fit = covariance.fit(sample[::-1], covariance.polynomial_basis(distances.iloc[::-1, ::-1], 4))
    assert relative_error(fit.matrix.loc[names, names], covariance.fit(SAMPLE, BASIS).matrix) < 1e-9
    listed = covariance.fit(
        sample, list(covariance.polynomial_basis(distances.iloc[::-1, ::-1], 4))
    )
    assert listed.objective == pytest.approx(fit.objective)
    fit.save(tmp_path / "fit.npz")
    for copy in (altmin.load(tmp_path / "fit.npz"), pickle.loads(pickle.dumps(fit))):
        assert copy.to_dict() == fit.to_dict()
        assert copy.matrix.equals(fit.matrix)


def test_inputs_are_not_modified():
    sample, basis = SAMPLE.copy(), covariance.polynomial_basis(DISTANCES, 4)
    covariance.fit(sample, basis)
    assert (sample == SAMPLE).all()
    assert (basis[1] == DISTANCES).all()


EYE, ONES = np.eye(3), np.ones((3, 3))


@pytest.mark.parametrize(
    ("sample", "basis", "options", "message"),
    [
        (np.triu(ONES), [EYE], {}, r"`sample_cov` must be symmetric.*\(0, 1\)"),
        (EYE, [EYE, np.triu(ONES)], {}, "Matrix 1 of the basis must be symmetric"),
        (np.diag([1, np.nan, 1]), [EYE], {}, r"finite, but entry \(1, 1\)"),
        (EYE, [np.diag([1, np.inf, 1])], {}, "Matrix 0 of the basis must be finite"),
        (EYE, [np.eye(2)], {}, r"shape \(2, 2\), but there are 3"),
        (EYE[:2], [EYE], {}, "square"),
        (EYE, [], {}, "one or more"),
        (
            EYE,
            [EYE, np.diag([1, 0, 0]), ONES, ONES - 2 * EYE],
            {},
            "matrices 0, 2, 3 are linearly dependent",
        ),
        (EYE, [EYE, 0 * EYE], {}, "matrix 1 is zero"),
        (EYE, [ONES, np.diag([1, -1, 0])], {}, "no positive definite"),
        (EYE, [ONES], {"objective": "frobenius"}, "no positive definite"),
        (EYE, [-EYE], {"nonnegative": True}, "constraints.*no positive definite"),
        (2 * EYE - ONES, [EYE], {}, "fit_samples.*nearest_covariance"),
        (EYE, [EYE], {"method": "bisection"}, "Use 'newton' or 'ccp'"),
        (EYE, [EYE], {"method": "ellipsoid"}, "convex problem"),
        (EYE, [EYE], {"method": "ccp", "objective": "spectral"}, "'ellipsoid' or 'bisection'"),
        (EYE, [EYE], {"trust_region": True, "objective": "spectral"}, "belongs to"),
        (EYE, [EYE], {"start": [1, 2]}, "1 finite"),
    ],
)
def test_bad_input_is_refused_with_its_cause(sample, basis, options, message):
    with pytest.raises(InputError, match=message):
        covariance.fit(sample, basis, **options)


def test_a_nearly_singular_optimum_is_reached_in_any_basis(rng):
    distances = cdist(*[rng.random((12, 2))] * 2)
    samples = textbook.draw(rng, np.exp(-((distances / 2) ** 2)), 1000)
    twin = np.polynomial.chebyshev.chebvander(2 * distances / distances.max() - 1, 6).T
    fits = [
        covariance.fit(samples.T @ samples / 1000, basis)
        for basis in (covariance.polynomial_basis(distances, 7), twin)
    ]
    assert np.linalg.cond(fits[0].matrix) > 1e7
    assert fits[0].objective == pytest.approx(fits[1].objective, abs=1e-5)


@pytest.mark.parametrize("seed", [378, 417, 480])
def test_the_search_finds_the_valley_that_the_inverse_of_y_leads_to(seed):
    local, rounds, searched = (
        covariance.fit(*random_problem(seed), nugget=seed % 2 == 0, method=method).objective
        for method in ("newton", "ccp", "auto")
    )
    assert searched <= rounds + 1e-9 < local - 0.1


def test_flags_may_be_numpy_booleans():
    fit = covariance.fit(SAMPLE, BASIS, trust_region=np.True_)
    assert fit.objective == covariance.fit(SAMPLE, BASIS, trust_region=True).objective
    samples = CASES[3].samples[:30]
    fit = covariance.fit_samples(samples, BASIS, reml=np.True_)
    assert fit.objective == covariance.fit_samples(samples, BASIS, reml=True).objective


def test_a_start_that_is_not_numbers_is_refused():
    with pytest.raises(InputError, match="`start` must be"):
        covariance.fit(SAMPLE, BASIS, start=list("abcd"))


def test_the_trust_region_of_an_ill_conditioned_sample_does_not_depend_on_units():
    hilbert = 1 / (1 + np.add.outer(range(6), range(6)))
    fits = [
        covariance.fit(unit * hilbert, covariance.toeplitz_basis(6), trust_region=True).matrix
        / unit
        for unit in (1, 3, 1e16)
    ]
    np.testing.assert_allclose(fits[1:], [fits[0]] * 2, atol=1e-6 * fits[0].max())
