"""What scikit-learn asks of every estimator."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import altmin
from altmin.estimators import EMCovariance, GaussianMixture, LowRankImputer

KINDS = [GaussianMixture, LowRankImputer, EMCovariance]


@pytest.fixture
def iris(rng):
    table, species = datasets.load_iris(return_X_y=True, as_frame=True)
    return table.mask(rng.random(table.shape) < 0.1), species


@estimator_checks.parametrize_with_checks(
    [
        GaussianMixture(),
        GaussianMixture(2, covariance_type="diag", reg_covar=1e-3, init_params="kmeans"),
        LowRankImputer(),
        EMCovariance(),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", KINDS)
def test_column_names_are_checked(kind):
    estimator_checks.check_dataframe_column_names_consistency(kind.__name__, kind())


def test_a_search_over_a_pipeline_finds_the_number_of_clusters(rng):
    rows = datasets.make_blobs(300, 3, centers=3, random_state=1)[0]
    rows[rng.random(rows.shape) < 0.1] = np.nan
    pipeline = make_pipeline(StandardScaler(), GaussianMixture())
    search = GridSearchCV(pipeline, {"gaussianmixture__n_components": [1, 2, 3]}, cv=3).fit(rows)
    assert search.best_params_ == {"gaussianmixture__n_components": 3}
    search = GridSearchCV(EMCovariance(), {"assume_centered": [True, False]}, cv=3).fit(rows + 50)
    assert search.best_params_ == {"assume_centered": False}


def test_the_imputer_serves_a_classifier(iris):
    pipeline = make_pipeline(LowRankImputer(), LogisticRegression(max_iter=1000))
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(pipeline, {"lowrankimputer__tol": [1e-1, 1e-2]}, cv=folds)
    assert search.fit(*iris).best_score_ > 0.9


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_tables_come_out_where_they_are_asked_for(iris, library):
    table = iris[0].astype("Float64")
    with sklearn.config_context(transform_output=library):
        filled = LowRankImputer().fit_transform(table)
        GaussianMixture(2, init_params="kmeans", random_state=0).fit(table)
    assert type(filled).__module__.startswith(library)
    assert list(filled.columns) == list(table.columns)
    assert not pd.isna(filled.to_numpy()).any()


@pytest.mark.parametrize("kind", KINDS)
def test_a_fit_cut_short_gives_the_warning_of_both_libraries(iris, kind):
    with pytest.warns(sklearn.exceptions.ConvergenceWarning, match="max_iter") as said:
        estimator = kind(max_iter=1, tol=0).fit(iris[0])
    assert issubclass(said[0].category, altmin.ConvergenceWarning)
    assert (estimator.converged_, estimator.n_iter_) == (False, 1)


def test_scikit_learn_is_needed_only_here():
    code = "import sys; sys.modules['sklearn'] = None; import altmin; print(1); altmin.estimators"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stdout.strip() == "1"
    assert "ImportError" in run.stderr
    assert "pip install 'altmin[sklearn]'" in run.stderr
