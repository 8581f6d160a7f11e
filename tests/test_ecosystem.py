"""Every family gives the same numbers for every kind of array and table, and changes none."""

import copy
import functools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from altmin import completion, correlation, covariance, kalman, mixture, spatial


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


def is_whole(values):
    return not np.nan_to_num(values % 1).any()


def in_pandas(values, names, real="float64", whole=None):
    own = pd.Series(values) if values.ndim == 1 else pd.DataFrame(values, columns=names)
    return own.astype(whole if whole and is_whole(values) else real)


def in_polars(values, names, real=pl.Float64, whole=None):
    own = pl.Series(values) if values.ndim == 1 else pl.DataFrame(values, names, orient="row")
    return own.fill_nan(None).cast(whole if whole and is_whole(values) else real)


ARRAYS = {
    "float32": lambda v: v.astype(np.float32),
    "integer": lambda v: v.astype(np.int16) if is_whole(v) and not np.isnan(v).any() else v,
    "read-only": read_only,
    "fortran": np.asfortranarray,
    "strided": lambda v: np.repeat(v[::-1], 2, axis=-1)[..., ::2][::-1],
    "masked": lambda v: np.ma.array(np.nan_to_num(v), mask=np.isnan(v)),
}
FORMS = {name: lambda v, _, form=form: form(v) for name, form in ARRAYS.items()} | {
    "pandas": in_pandas,
    "pandas float32": functools.partial(in_pandas, real="float32"),
    "pandas Float64": functools.partial(in_pandas, real="Float64"),
    "pandas Int64": functools.partial(in_pandas, real="Float32", whole="Int64"),
    "pandas Arrow": functools.partial(in_pandas, real="double[pyarrow]", whole="int32[pyarrow]"),
    "pandas object": lambda v, names: in_pandas(v, names, "Float64").astype(object),
    "polars": in_polars,
    "polars Int64": functools.partial(in_polars, real=pl.Float32, whole=pl.Int64),
    "arrow": lambda v, names: in_polars(v, names).to_arrow(),
}

# Whole numbers and short binary fractions, which every type holds exactly.
RNG = np.random.default_rng(0)
WHOLE = np.round(20 * RNG.normal(size=(60, 6)).cumsum(axis=1) + 90 * RNG.integers(2, size=(60, 1)))
WHOLE += 0  # An integer has no negative zero.
GAPPY = np.where(RNG.random(WHOLE.shape) < 0.1, np.nan, WHOLE)
COUNTS = RNG.integers(1, 4, 60).astype(float)
PLACES = np.array([[0.0, 0], [9, 2], [21, 1], [30, 7], [44, 3], [50, 9]])
SQUARE = np.round(np.cov(WHOLE.T))
INVALID = np.array([[1, 0.875, 0.75], [0.875, 1, -0.5], [0.75, -0.5, 1]])
RATINGS = np.array([[u, i, 1.0 + (u * i) % 5] for u in range(30) for i in range(12) if (u + i) % 4])


def use_spatial(like):
    z, sites, new = like(GAPPY, "012345"), like(PLACES, "xy"), like(PLACES[:2] + 3, "xy")
    model = spatial.fit(z, sites, anisotropy=False)
    yield from (model.loglik, model.covariance(new), model.impute(z), model.validate(z).rmse)
    yield from model.predict(z, new, return_std=True)
    yield from (model.simulate(new, 2), model.simulate(new, 2, observations=z))
    yield from (model.curve(like(GAPPY[:, 0] ** 2)), *model.curve_band(like(PLACES[:, 0])))
    yield from (model.curve(like(GAPPY**2)), spatial.pair_covariances(model, z))
    yield from (spatial.distances(sites), spatial.grid(sites, 2))
    yield spatial.compare(z, sites, curves="exponential", anisotropy=False)["loglik"]


def use_covariance(like):
    basis = [like(np.eye(6)), like(np.ones((6, 6)))]
    yield covariance.fit(like(SQUARE), basis, start=like(np.array([900.0, 900]))).matrix
    yield covariance.nearest_precision(like(SQUARE))
    distances = like(np.abs(PLACES[:, :1] - PLACES[:, 0]))
    yield from (covariance.polynomial_basis(distances, 2), covariance.spline_basis(distances, 3))
    yield covariance.fit_samples(like(GAPPY), basis, design=like(PLACES)).standard_errors
    groups = covariance.group_basis(like(COUNTS))
    yield covariance.fit_samples(like(GAPPY[:, 0]), groups, design=like(COUNTS), reml=True).loglik


def use_correlation(like):
    matrix, unknown = like(INVALID), like(np.where(INVALID < 0, np.nan, INVALID))
    yield correlation.nearest(matrix, weights=like(np.array([1.0, 2, 3]))).matrix
    yield correlation.nearest(matrix, fixed=like(1.0 * (INVALID == 0.75))).matrix
    yield correlation.nearest(unknown, weights=like(INVALID**2), upper=like(INVALID**2)).matrix
    yield correlation.nearest_covariance(like(8 * INVALID)).matrix
    yield correlation.shrink(matrix, like(np.eye(3))).matrix
    yield from (correlation.from_data(like(GAPPY)).matrix, *correlation.pairwise(like(GAPPY)))


def use_mixture(like):
    rows, weights = like(GAPPY), like(COUNTS)
    model = mixture.fit(rows, 2, sample_weight=weights, covariance="tied")
    yield from (model.predict(rows), model.predict_proba(rows), model.logpdf(rows))
    yield from (model.assign(rows), *model.impute(rows, return_std=True))
    yield model.update(rows, sample_weight=weights).means
    labels = like(np.where(COUNTS == 3, np.nan, COUNTS - 1))
    yield mixture.fit(rows, start=labels, known=True, covariance="diag").means
    prior = mixture.Prior(mean=like(WHOLE[0]), scale=like(SQUARE))
    yield mixture.fit(like(WHOLE), 1, prior=prior).covariances
    yield mixture.fit(column := like(GAPPY[:, 0]), 1).impute(column)
    given = mixture.Model(like(np.array([0.25, 0.75])), like(WHOLE[:2]), [like(SQUARE)] * 2)
    yield from (given.logpdf(rows), mixture.fit(GAPPY, 1).logpdf(like(GAPPY[1])))


def use_kalman(like):
    z, one, inputs, eye = like(GAPPY[:, :2]), like(GAPPY[:, 0]), like(COUNTS), like(np.eye(2))
    parts = {"process_noise": like(SQUARE[:2, :2]), "observation_noise": like(COUNTS[:2])}
    parts |= {"initial_mean": like(WHOLE[0, :2]), "initial_cov": eye}
    model = kalman.StateSpace(transition=eye, observation=eye, control=like(COUNTS[:2]), **parts)
    yield from (model.filter(z, controls=inputs).means, model.smooth(z, controls=inputs).std)
    yield from (model.log_likelihood(z, controls=inputs), *model.simulate(60, controls=inputs))
    yield model.forecast(like(GAPPY[:50, :2]), 10, controls=inputs)
    free = {"process_noise": like(np.eye(2))}
    yield kalman.fit(z, model, free=free, controls=inputs).loglik
    tracker = model.online()
    tracker.predict(transition=eye, controls=like(COUNTS[:1]))
    tracker.update(like(np.array([3, np.nan])), observation=eye)
    yield tracker.mean
    yield kalman.Nonlinear(transition=np.negative, observation=np.negative, **parts).smooth(z).means
    yield kalman.constant_velocity(inputs).smooth(one).means
    fit = kalman.structural(one, regressors=inputs)
    yield from (fit.components(one, regressors=inputs), kalman.structural(one).forecast(one, 2))
    yield kalman.recursive_least_squares(like(GAPPY[:, 1:]), one).path
    yield kalman.RecursiveLeastSquares(2).update(z, one)


def use_completion(like):
    ratings, users, items = like(RATINGS), like(RATINGS[:9, 0]), like(RATINGS[:9, 1])
    options = {"rank": 2, "regularization": 1.0, "dtype": float}
    model = completion.fit(ratings, sample_weight=like(RATINGS[:, 2]), **options)
    yield from (*model.predict(users, items, return_std=True), model.predict(ratings))
    yield from (model.recommend(users, 2, allow=items, include_seen=True), model.similar(items, 2))
    yield model.fold_in(like(RATINGS[:9] + np.array([50, 0, 0]))).predict(50, items)
    yield completion.evaluate(model, ratings).rmse
    yield completion.fit(ratings, implicit=True, **options).user_factors
    yield from completion.impute(like(GAPPY), return_std=True)


def numbers(result):
    if isinstance(result, pd.DataFrame | pd.Series):
        result = result.astype("Float64").to_numpy(float, na_value=np.nan)
    return np.squeeze(np.ma.filled(np.asanyarray(result, dtype=float), np.nan))


@functools.cache
def expected(use):
    return [numbers(result) for result in use(lambda values, names=None: values.copy())]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "use", [use_spatial, use_covariance, use_correlation, use_mixture, use_kalman, use_completion]
)
def test_any_input_gives_the_result_of_a_plain_array(use, form):
    inputs = []

    def like(values, names="abcdef"):
        own = FORMS[form](values.copy(), list(names)[: values.shape[-1]])
        inputs.append((own, copy.deepcopy(own)))
        return own

    for found, wanted in zip(use(like), expected(use), strict=True):
        assert_allclose(numbers(found), wanted, rtol=1e-7, atol=1e-9)
    for own, before in inputs:
        if isinstance(own, np.ndarray):
            assert_array_equal(own, before, strict=True)
            assert own.flags.writeable == (form != "read-only")
        else:
            assert own.equals(before)


def labelled_results(like):
    """Tables with dates, text and long ids beside their numbers."""
    names, days = list("abcdef"), pd.date_range("2020-01-01", periods=60, freq="15D")
    wide = pd.DataFrame(GAPPY, columns=names).assign(date=days)
    sites = pd.DataFrame(PLACES, columns=["x", "y"]).assign(name=names, height=WHOLE[0] + 0.5)
    long = wide.melt("date", var_name="station").dropna()
    indexed = own.set_index("date") if isinstance(own := like(wide), pd.DataFrame) else own
    yield kalman.constant_velocity(dimensions=6).forecast(indexed, 2)
    for table in (like(wide), indexed, like(long)):
        model = spatial.fit(table, like(sites), harmonics=1, covariates="height", anisotropy=False)
        yield from (model.impute(table), model.predict(table, like(sites[:2])))
    series, inputs = like(wide[["date", "a"]][::-1]), like(pd.DataFrame({"hour": COUNTS}))
    yield kalman.structural(series).forecast(series, 2)
    yield kalman.structural(like(wide[["date", "a"]]), regressors=inputs).coefficients
    rows = like(wide.assign(kind=["p", "q", None] * 20, id=2**60 + np.arange(60), w=COUNTS))
    model = mixture.fit(rows, start="kind", sample_weight="w", covariance="diag")
    yield from (model.predict_proba(rows), model.impute(rows)[names], model.fitted.carried)
    yield completion.impute(rows)[names]
    matrix = pd.DataFrame(INVALID, columns=names[:3]).assign(name=names[:3])[::-1]
    yield correlation.nearest(like(matrix)).matrix
    yield covariance.fit(like(matrix), [np.eye(3)], objective="frobenius").matrix
    ratings = like(long.assign(user=2**60 + long.index % 60))
    model = completion.fit(ratings, user="user", item="station", rank=1, regularization=1.0)
    yield from (model.recommend(n=1), model.predict(ratings).to_numpy())
    yield completion.evaluate(model, ratings, split="time").rmse


@pytest.mark.parametrize(
    "like",
    [
        lambda table: table.convert_dtypes(),
        lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
        pl.from_pandas,
        lambda table: pl.from_pandas(table).lazy(),
        lambda table: pa.Table.from_pandas(table, preserve_index=False),
    ],
    ids=["nullable", "Arrow-backed", "polars", "lazy", "arrow"],
)
def test_labels_of_any_type_are_understood(like):
    for found, wanted in zip(labelled_results(like), labelled_results(pd.DataFrame), strict=True):
        if isinstance(wanted, pd.DataFrame):
            found, wanted = (own.to_csv(float_format="%.6g") for own in (found, wanted))
            assert found == wanted
        else:
            np.testing.assert_equal(found, wanted)


@pytest.mark.parametrize("series", [pd.Series, pl.Series, lambda ids: pa.chunked_array([ids])])
def test_any_series_in_gives_a_series_out(series):
    values = series(WHOLE[:, 0])
    assert type(kalman.structural(values).forecast(values, 2)) is pd.Series
    assert type(mixture.fit(values, 1).logpdf(values)) is pd.Series
    model = completion.fit(RATINGS, rank=2, regularization=1.0)
    found = model.predict(series([1, 2]), series([4, 5]))
    assert (type(found), found.name) == (pd.Series, "prediction")


@pytest.mark.parametrize("library", [pd, pl])
def test_a_column_of_weights_is_not_a_variable(rng, library):
    table = library.DataFrame({"x": rng.standard_normal(30), "w": rng.random(30) + 1})
    model = mixture.fit(table, 1, sample_weight=table["w"])
    assert_allclose(model.means, [[np.average(table["x"], weights=table["w"])]])


def test_accents_match_in_either_unicode_form(rng):
    table = pd.DataFrame(rng.standard_normal((30, 2)), columns=["K\u00f6ln", "Bonn"])
    model = mixture.fit(table, 1)
    assert_allclose(
        model.logpdf(table.set_axis(["Ko\u0308ln", "Bonn"], axis=1)), model.logpdf(table)
    )
