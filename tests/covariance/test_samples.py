import numpy as np
import pandas as pd
import polars as pl
import pytest
from statsmodels.regression.mixed_linear_model import MixedLM

import altmin
from altmin import InputError, covariance

import textbook

GROUPS = np.repeat(np.arange(8), 5)


def one_way(seed, between=2.0):
    rng = np.random.default_rng(seed)
    return 10 + between * rng.normal(size=8)[GROUPS] + rng.normal(size=40)


@pytest.mark.parametrize("reml", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_a_balanced_design_gives_the_anova_formulas(seed, reml):
    table = one_way(seed).reshape(8, 5)
    within, freedom = table.var(axis=1, ddof=1).mean(), 8 - reml
    between = 5 * table.mean(axis=1).var() * 8 / freedom
    fit = covariance.fit_samples(table.ravel(), covariance.group_basis(GROUPS), reml=reml)
    np.testing.assert_allclose(fit.coefficients, [(between - within) / 5, within], rtol=1e-5)
    variances = [2 / 25 * (between**2 / freedom + within**2 / 32), 2 * within**2 / 32]
    np.testing.assert_allclose(fit.standard_errors, np.sqrt(variances), rtol=1e-5)
    assert fit.mean_coefficients == pytest.approx([table.mean()])
    assert fit.mean_standard_errors == pytest.approx([np.sqrt(between / 40)], rel=1e-5)
    as_replicates = covariance.fit_samples(table, covariance.group_basis([0] * 5), reml=reml)
    assert as_replicates.loglik == pytest.approx(fit.loglik)
    np.testing.assert_allclose(as_replicates.standard_errors, fit.standard_errors, rtol=1e-5)


@pytest.mark.parametrize("reml", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_unbalanced_mixed_models_agree_with_statsmodels(seed, reml):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, 12, 90)
    design = np.column_stack([np.ones(90), rng.normal(50, 10, 90), rng.random(90) < 0.5])
    response = design @ [1, 0.3, 2] + 1.5 * rng.normal(size=12)[groups] + rng.normal(size=90)
    peer = MixedLM(response, design, groups).fit(reml=reml, method="bfgs", gtol=1e-7)
    fit = covariance.fit_samples(response, covariance.group_basis(groups), design=design, reml=reml)
    assert fit.loglik == pytest.approx(peer.llf, abs=1e-7)
    np.testing.assert_allclose(fit.coefficients, [peer.cov_re[0, 0], peer.scale], rtol=1e-4)
    np.testing.assert_allclose(fit.mean_coefficients, peer.fe_params, rtol=1e-4)
    if not reml:
        assert (fit.aic, fit.bic) == pytest.approx((peer.aic, peer.bic))


def test_a_component_at_zero_is_flagged():
    values = np.tile(np.arange(5.0), 8)
    fit = covariance.fit_samples(values, covariance.group_basis(GROUPS), reml=True)
    assert fit.coefficients == pytest.approx([0, values.var(ddof=1)])
    assert fit.on_boundary.tolist() == [True, False]
    assert "on the boundary" in fit.summary()


def test_complete_samples_give_the_fit_of_their_covariance(rng):
    samples, basis = rng.normal(size=(30, 6)).cumsum(axis=1), covariance.toeplitz_basis(6)
    expected = covariance.fit(samples.T @ samples / 30, basis)
    fit = covariance.fit_samples(samples, basis, design=None)
    np.testing.assert_allclose(fit.coefficients, expected.coefficients, atol=1e-5)
    assert fit.trust_margin == pytest.approx(expected.trust_margin, rel=1e-5)
    curvatures = (
        fit.diagnostics.least_hessian_eigenvalue,
        expected.diagnostics.least_hessian_eigenvalue,
    )
    assert curvatures[0] == pytest.approx(15 * curvatures[1], rel=1e-4)


def test_standard_errors_hold_with_half_the_cells_missing(rng):
    basis = covariance.toeplitz_basis(5, 3)
    truth = np.tensordot([2, 0.7, 0.2], basis, 1)
    tables = [textbook.draw(rng, truth, 200, 0.5) for _ in range(150)]
    fits = [covariance.fit_samples(table, basis) for table in tables]
    spread = np.std([fit.coefficients for fit in fits], axis=0)
    np.testing.assert_allclose(
        np.mean([fit.standard_errors for fit in fits], axis=0), spread, rtol=0.15
    )
    assert fits[0].loglik == pytest.approx(
        textbook.loglik(tables[0], fits[0].matrix, fits[0].mean_coefficients)
    )


@pytest.mark.parametrize(("unit", "offset"), [(1e-8, 0), (1e8, 0), (1, 1e8)])
def test_units_and_order_do_not_matter(rng, unit, offset):
    values, order = one_way(0), rng.permutation(40)
    expected = covariance.fit_samples(values, covariance.group_basis(GROUPS), reml=True)
    fit = covariance.fit_samples(
        values[order] * unit + offset, covariance.group_basis(GROUPS[order]), reml=True
    )
    np.testing.assert_allclose(fit.coefficients / unit**2, expected.coefficients, rtol=1e-5)


def test_columns_of_a_table_with_gaps_fit_and_save(tmp_path):
    table = pd.DataFrame({"yield": one_way(0), "block": GROUPS, "one": 1.0}, index=range(100, 140))
    table.loc[103, ["yield", "one"]] = np.nan
    fit = covariance.fit_samples(
        table["yield"], covariance.group_basis(table["block"]), design=table[["one"]][::-1]
    )
    kept = table.dropna()
    assert fit.loglik == pytest.approx(
        covariance.fit_samples(kept["yield"], covariance.group_basis(kept["block"])).loglik
    )
    assert fit.names == ("block", "residual")
    fit.save(tmp_path / "fit.npz")
    assert altmin.load(tmp_path / "fit.npz").summary() == fit.summary()


def test_rows_match_by_label_or_position_and_never_by_a_guess(rng):
    table = pd.DataFrame({"y": one_way(0), "g": GROUPS, "one": 1.0, "x": rng.random(40)})
    named = table.add_prefix("r", axis=0)
    ordered, ordered_named = table.sort_values("x"), named.sort_values("x")

    def loglik(samples, groups, design):
        return covariance.fit_samples(samples, covariance.group_basis(groups), design=design).loglik

    expected = loglik(table[["y"]], table["g"], table[["one", "x"]])
    assert loglik(ordered_named["y"], named["g"], named[["one", "x"]]) == pytest.approx(expected)
    assert loglik(
        ordered["y"], ordered["g"], pl.from_pandas(ordered[["one", "x"]])
    ) == pytest.approx(expected)
    for groups, design in ((table["g"], "constant"), (ordered["g"], table[["one", "x"]])):
        with pytest.raises(InputError, match="different orders"):
            loglik(ordered["y"], groups, design)


def test_a_random_slope_agrees_with_statsmodels(rng):
    x = rng.normal(size=40)
    response = one_way(0) + 2 * x * rng.normal(size=8)[GROUPS]
    basis = covariance.group_basis(GROUPS) + {
        "slope": np.equal.outer(GROUPS, GROUPS) * np.outer(x, x)
    }
    fit = covariance.fit_samples(response, basis, reml=True)
    table = pd.DataFrame({"y": response, "x": x, "g": GROUPS})
    peer = MixedLM.from_formula(
        "y ~ 1", table, re_formula="1", vc_formula={"x": "0 + x"}, groups="g"
    ).fit()
    assert fit.loglik == pytest.approx(peer.llf, abs=1e-5)
    assert fit.names[-1] == "slope"


def test_a_small_component_is_not_taken_for_one_on_the_boundary():
    fit = covariance.fit_samples(one_way(0, between=1e4), covariance.group_basis(GROUPS))
    assert not fit.on_boundary.any()


def test_a_component_that_the_mean_absorbs_is_refused_under_reml():
    with pytest.raises(InputError, match="matrix 0 is zero once the mean"):
        covariance.fit_samples(one_way(0), [np.ones((40, 40)), np.eye(40)], reml=True)


@pytest.mark.parametrize("seed", [1, 3, 14, 26])
def test_gaps_that_drive_the_matrix_singular_are_never_convergence(seed):
    rng, lags = np.random.default_rng(seed), np.abs(np.subtract.outer(range(8), range(8)))
    samples = rng.normal(size=(20, 8)) @ np.linalg.cholesky(0.6**lags).T
    samples[rng.random(samples.shape) < 0.3] = np.nan
    with pytest.warns(altmin.ConvergenceWarning, match="singular"):
        fit = covariance.fit_samples(samples, covariance.toeplitz_basis(8))
    assert "ended at a singular matrix" in fit.summary()


def test_no_variation_within_groups_is_unbounded():
    with pytest.warns(altmin.ConvergenceWarning):
        fit = covariance.fit_samples(GROUPS**2.0, covariance.group_basis(GROUPS))
    assert fit.convergence.status == "unbounded"


def test_a_wrong_basis_is_pointed_out(rng):
    samples = rng.normal(size=(300, 8)).cumsum(axis=1)
    assert covariance.fit_samples(
        samples, covariance.toeplitz_basis(8)
    ).diagnostics.basis_looks_wrong


@pytest.mark.parametrize(
    ("samples", "design", "message"),
    [
        ([[1, 2, 4]], np.ones((3, 2)), r"columns \[0, 1\] of `design`"),
        ([[1, 2, 4]], np.ones((2, 1)), "needs 3 rows"),
        ([[1, 2, 4]], np.eye(3), "do not vary"),
        ([[1, 2, 4]], [1, np.nan, 1], "Row 1 of `design`"),
        ([[1, 2, np.nan], [np.nan, 1, 3]], None, r"matrix 2 \(lag 2\) is zero at the pairs"),
        ([[np.nan] * 3], None, "some values"),
    ],
)
def test_bad_input_is_refused_with_its_cause(samples, design, message):
    with pytest.raises(InputError, match=message):
        covariance.fit_samples(samples, covariance.toeplitz_basis(3), design=design)
