"""`EMCovariance`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn import datasets
from sklearn.covariance import EmpiricalCovariance

import altmin
from altmin.estimators import EMCovariance

IRIS = datasets.load_iris().data


@pytest.mark.parametrize("centred", [False, True])
def test_complete_rows_give_the_sample_covariance(centred):
    kinds = EMCovariance, EmpiricalCovariance
    ours, theirs = (kind(assume_centered=centred).fit(IRIS) for kind in kinds)
    for name in ("location_", "covariance_", "precision_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name))
    for name in ("score", "mahalanobis"):
        assert_allclose(getattr(ours, name)(IRIS[::7]), getattr(theirs, name)(IRIS[::7]))
    assert ours.error_norm(theirs.covariance_) < 1e-20
    assert EMCovariance(store_precision=False).fit(IRIS).precision_ is None


@pytest.mark.parametrize("centred", [False, True])
def test_gaps_in_one_column_have_a_closed_form(centred):
    """The likelihood is that of x, times that of a regression of y on x in the complete rows."""
    x, y = IRIS[:, 0], np.where(IRIS[:, 0] > 6.5, np.nan, IRIS[:, 2])
    design, seen = np.c_[x, np.full(150, not centred)], ~np.isnan(y)
    slope, level = line = np.linalg.lstsq(design[seen], y[seen])[0]
    mean = 0 if centred else x.mean()
    variance, noise = np.mean((x - mean) ** 2), np.nanmean((y - design @ line) ** 2)

    fit = EMCovariance(assume_centered=centred, tol=1e-10).fit(np.c_[x, y])
    assert_allclose(fit.location_, [mean, level + slope * mean])
    assert_allclose(
        fit.covariance_, variance * np.outer([1, slope], [1, slope]) + np.diag([0, noise])
    )
    rows = [[7, np.nan], [np.nan, np.nan]]
    assert_allclose(fit.mahalanobis(rows), [(7 - mean) ** 2 / variance, 0])
    assert_allclose(fit.score(rows[:1]), norm.logpdf(7, mean, variance**0.5))


@pytest.mark.parametrize("centred", [False, True])
def test_redundant_columns_leave_the_others_alone(centred):
    rows = np.c_[IRIS, IRIS[:, 0], np.zeros(150)]
    kinds = EMCovariance, EmpiricalCovariance
    ours, theirs = (kind(assume_centered=centred).fit(rows).covariance_ for kind in kinds)
    assert_allclose(ours, theirs, atol=1e-5)
    np.linalg.cholesky(ours)


def test_too_few_rows_are_regularised_with_a_warning(rng):
    with pytest.warns(altmin.DataWarning, match="regularised"):
        fit = EMCovariance().fit(rng.standard_normal((5, 8)))
    assert_allclose(fit.covariance_ @ fit.precision_, np.eye(8), atol=1e-10)
