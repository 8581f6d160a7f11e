import gstools
import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import altmin
from altmin import spatial

import textbook


@pytest.mark.parametrize("curve", ["flexible", "exponential", "spherical", "matern"])
@pytest.mark.parametrize("geometry", ["plane", "stretched", "stretched 3D", "globe"])
def test_kriging_equals_gstools(rng, curve, geometry):
    values, points, _ = textbook.network(gaps=0.45, dimensions=3 if "3D" in geometry else 2)
    targets = rng.uniform(0, 10, (7, points.shape[1]))
    table = (
        (lambda xy: pd.DataFrame(xy, columns=["lon", "lat"])) if geometry == "globe" else np.asarray
    )
    model = spatial.fit(
        values, table(points), curve=curve, mean="zero", anisotropy="stretched" in geometry
    )
    means, std = map(np.asarray, model.predict(values[:4], table(targets), return_std=True))
    flip = slice(None, None, -1 if geometry == "globe" else 1)
    for t, row in enumerate(values[:4]):
        seen = ~np.isnan(row)
        peer = gstools.krige.Simple(model.to_gstools(), points[seen].T[flip], row[seen])
        np.testing.assert_allclose(peer(targets.T[flip]), [means[t], std[t] ** 2], atol=1e-8)


def test_one_time_gives_ordinary_kriging_and_its_leave_one_out(rng):
    values, points, _ = textbook.network(n_sites=30, n_times=1, gaps=0)
    model, targets = (
        spatial.fit(values + 7, points, curve="exponential"),
        rng.uniform(0, 10, (5, 2)),
    )
    means, std = model.predict(values + 7, targets, return_std=True)
    peer = gstools.krige.Ordinary(model.to_gstools(), points.T, values[0] + 7)
    np.testing.assert_allclose(peer(targets.T), [means[0], std[0] ** 2], atol=1e-8)
    by_site = model.validate(values + 7).by_site
    for site in (0, 11):
        rest = np.arange(30) != site
        mean, variance = gstools.krige.Ordinary(
            model.to_gstools(), points[rest].T, values[0, rest]
        )(points[[site]].T)
        error = values[0, site] - mean[0]
        assert by_site.loc[site, ["bias", "score"]].tolist() == pytest.approx(
            [error, abs(error) / variance[0] ** 0.5]
        )


def world(rng, n_sites=120, n_times=150):
    """Sites whose means vary more than their values do, the last 40 of them to be predicted."""
    points = rng.uniform(0, 10, (n_sites, 2))
    distances = cdist(points, points)
    means = 30 + textbook.draw(rng, 9 * np.exp(-distances / 4), 1)
    values = means + textbook.draw(rng, 2 * np.exp(-distances / 3) + 0.2 * np.eye(n_sites), n_times)
    return pd.DataFrame(values).add_prefix("s"), pd.DataFrame(
        points, columns=["x", "y"]
    ).add_prefix("s", axis=0)


@pytest.mark.parametrize(
    "options", [{}, {"variances": "site"}, {"transform": "sqrt"}, {"transform": "log"}]
)
def test_error_bars_at_new_sites_hold_with_the_means_uncertainty(rng, options):
    scores, validated = [], []
    for _ in range(20):
        values, sites = world(rng)
        model = spatial.fit(values.iloc[:, :80], sites, **options)
        means, std = model.predict(values.iloc[:, :80], sites[80:], return_std=True)
        scores.append((values.iloc[:, 80:] - means) / std)
        validated.append(model.validate(values.iloc[:, :80]).coverage)
    assert np.sqrt(np.mean(np.square(scores))) == pytest.approx(1, abs=0.08)
    assert np.mean(validated) == pytest.approx(0.95, abs=0.02)


def test_sites_outside_the_fit_are_used_if_their_coordinates_are_given(rng):
    values, sites = world(rng)
    model = spatial.fit(values.iloc[:, :30], sites)
    with pytest.warns(altmin.DataWarning, match="lack of coordinates: 's30'"):
        without = model.predict(values.iloc[:, :100], sites[100:])
    helped = model.predict(values.iloc[:, :100], sites[100:], sites=sites)
    errors = [(table - values.iloc[:, 100:]).std().mean() for table in (helped, without)]
    assert errors[0] < 0.9 * errors[1]


def test_a_grid_in_chunks_equals_its_points_one_by_one_and_an_empty_time_is_the_mean():
    observations, sites = textbook.tables()
    model, observations.iloc[0] = spatial.fit(observations, sites), np.nan
    grid = spatial.grid(sites, 100)
    whole, std = model.predict(observations, grid, return_std=True)
    np.testing.assert_allclose(whole.iloc[:, -3:], model.predict(observations, grid[-3:]))
    assert (std.iloc[0] >= model.variance**0.5).all()
    np.testing.assert_allclose(model.predict(observations, sites).iloc[0], model.site_means)


def test_a_grid_across_the_date_line_covers_the_short_way():
    assert spatial.grid({"lon": [179.0, -179.0], "lat": [0.0, 1.0]}, 3)["lon"][:3].tolist() == [
        179,
        180,
        181,
    ]


def test_a_faulty_station_stands_out(rng):
    values, sites = world(rng, 40)
    values["s7"] = rng.permutation(values["s7"]) * 3 - 2 * values["s7"].mean()
    validation = spatial.fit(values, sites).validate(values)
    assert validation.by_site["score"].idxmax() == "s7"
    assert "worst sites  s7" in validation.summary()


def test_impute_keeps_observed_cells_and_kriges_sites_left_out():
    observations, sites = textbook.tables(n_sites=12, n_times=100)
    observations["005"], observations.iloc[3] = np.nan, np.nan
    with pytest.warns(altmin.DataWarning):
        model = spatial.fit(observations, sites)
    filled, std = model.impute(observations, return_std=True)
    assert filled.where(observations.notna()).equals(observations)
    assert ((std > 0) == observations.isna()).all(axis=None)
    np.testing.assert_allclose(filled[["005"]], model.predict(observations, sites.loc[["005"]]))
    np.testing.assert_allclose(model.impute(observations.iloc[:, ::-1]).iloc[:, ::-1], filled)


def test_a_short_table_is_filled_by_gaussian_conditioning():
    values, points, _ = textbook.network()
    model, row = spatial.fit(values, points), values[np.isnan(values).any(axis=1)][0]
    gaps, matrix = np.isnan(row), model.covariance()
    weights = np.linalg.solve(matrix[~gaps][:, ~gaps], matrix[~gaps][:, gaps]).T
    filled, std = model.impute(row, return_std=True)
    np.testing.assert_allclose(
        filled[0, gaps], model.site_means[gaps] + weights @ (row - model.site_means)[~gaps]
    )
    np.testing.assert_allclose(
        std[0, gaps] ** 2, np.diag(matrix[gaps][:, gaps] - weights @ matrix[~gaps][:, gaps])
    )


def test_impute_learns_what_distance_does_not_tell(rng):
    _, points, truth = textbook.network(n_sites=15)
    loadings = rng.normal(size=15)
    truth = truth + 3 * np.outer(loadings, loadings)
    full, hidden = textbook.draw(rng, truth, 1000), rng.random((1000, 15)) < 0.1
    values = np.where(hidden, np.nan, full)
    filled, std = spatial.fit(values, points).impute(values, return_std=True)
    best = np.mean(1 / np.linalg.inv(truth).diagonal())
    assert np.mean((filled - full)[hidden] ** 2) < 1.25 * best
    assert np.mean(np.abs(filled - full)[hidden] < 1.96 * std[hidden]) == pytest.approx(
        0.95, abs=0.02
    )


@pytest.mark.parametrize(
    "options", [{}, {"mean": "constant"}, {"transform": "log", "variances": "site"}]
)
def test_simulations_have_the_predicted_moments(rng, options):
    values, sites = world(rng, 23)
    known, targets = values.iloc[:, :20].mask(rng.random((150, 20)) < 0.2), sites[19:]
    model = spatial.fit(known, sites, **options)
    means, std = model.predict(known[:2], targets, return_std=True)
    draws = model.simulate(targets, 8000, observations=known[:2]).groupby(level=0)
    assert ((draws.mean() - means).abs() < 0.05 * std).all(axis=None)
    np.testing.assert_allclose(draws.std(), std, rtol=0.04)
    free = model.simulate(model.sites, 20_000)
    free = np.log(free) if options.get("transform") else free
    assert textbook.relative_error(free.cov(), model.covariance()) < 0.04
    np.testing.assert_allclose(free.mean(), model.site_means, atol=0.05 * model.variance**0.5)
    assert model.simulate(targets, 2).equals(model.simulate(targets, 2))


@pytest.mark.parametrize(
    ("unit", "offset", "length"), [(1e-8, 0, 1e8), (1e8, 0, 1e-8), (1, 1e8, 1)]
)
def test_units_do_not_matter(rng, unit, offset, length):
    values, sites = world(rng, 30, 60)
    values = values.mask(rng.random(values.shape) < 0.1)
    results = []
    for u, o, k in ((1, 0, 1), (unit, offset, length)):
        model = spatial.fit(table := values * u + o, sites * k, anisotropy=True)
        both = model.predict(table, (sites + 0.5) * k), model.impute(table)
        results.append([(each - o) / u for each in both])
    np.testing.assert_allclose(*results, atol=1e-4)


def test_german_pm10_validates_better_than_the_published_fit():
    observations, sites = textbook.real_tables("german_pm10")
    validation = spatial.fit(observations, sites).validate(observations)
    assert validation.rmse <= 6.0
    assert 0.93 <= validation.coverage <= 0.97


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("name", "share"), [("irish_wind", 1.01), ("midwest_ozone", 0.95), ("german_pm10", 0.95)]
)
def test_real_gaps_are_filled_better_than_by_scikit_learn(rng, name, share):
    observations, sites = textbook.real_tables(name)
    hidden = observations.notna().to_numpy() & (rng.random(observations.shape) < 0.1)
    gappy = observations.mask(hidden)
    filled, std = spatial.fit(gappy, sites).impute(gappy, return_std=True)
    errors = (filled - observations).to_numpy()[hidden]
    peer = (IterativeImputer(max_iter=5).fit_transform(gappy) - observations).to_numpy()[hidden]
    assert np.linalg.norm(errors) <= share * np.linalg.norm(peer)
    assert 0.93 <= np.mean(np.abs(errors) <= 1.96 * std.to_numpy()[hidden]) <= 0.97


def test_a_fitted_site_keeps_its_mean_after_rounding_and_a_row_keeps_its_date():
    observations, sites = textbook.tables()
    model = spatial.fit(observations, sites)
    rounded = model.predict(observations.iloc[3], sites.astype("float32"))
    pd.testing.assert_frame_equal(
        rounded,
        model.predict(observations[3:4], sites),
        check_freq=False,
        check_names=False,
        atol=1e-4,
    )
    with pytest.raises(altmin.InputError, match="no rows"):
        model.predict(observations[:0], sites)


def test_the_order_of_dated_rows_changes_neither_bands_nor_layout():
    observations, sites = textbook.tables(n_times=120)
    long = (
        observations.melt(ignore_index=False).dropna().reset_index().sample(frac=1, random_state=0)
    )
    expected = spatial.fit(observations, sites)
    for table in (long, observations.sample(frac=1, random_state=0)):
        np.testing.assert_allclose(spatial.fit(table, sites).intervals(), expected.intervals())
    np.testing.assert_allclose(expected.impute(long), expected.impute(observations))


def test_a_trend_in_longitude_runs_on_across_the_date_line():
    observations, sites = textbook.tables(n_sites=20)
    observations, results = observations + 3 * sites["x"], []
    for west in (0, 175):
        places = pd.DataFrame(
            {"Longitude": (sites["x"] + west + 180) % 360 - 180, "lat": sites["y"]}
        )
        model = spatial.fit(observations, places, covariates="Longitude")
        results.append(model.predict(observations, {"lon": [west + 7, west - 353], "lat": [5, 5]}))
    np.testing.assert_allclose(np.hstack(results), np.tile(results[0][[0]], 4), atol=1e-4)


@pytest.mark.parametrize("options", [{"harmonics": 1}, {"variances": "site"}])
def test_a_short_record_is_filled_as_well_with_seasonal_options(options):
    observations, sites = textbook.tables(n_sites=30, n_times=730, gaps=0)
    observations += np.outer(np.cos(2 * np.pi * np.arange(730) / 365.25), 10 + sites["y"] / 2)
    gappy = observations.copy()
    gappy.iloc[30:, 5] = np.nan
    plain, structured = (
        (spatial.fit(gappy, sites, **given).impute(gappy) - observations).iloc[30:, 5].pow(2).mean()
        ** 0.5
        for given in ({}, options)
    )
    assert structured < 1.25 * plain


def test_the_order_of_the_times_does_not_change_the_fills(rng):
    values, points, _ = textbook.network(gaps=0.1)
    model, order = spatial.fit(values, points), rng.permutation(len(values))
    filled, std = model.impute(values, return_std=True)
    shuffled = model.impute(values[order], return_std=True)
    np.testing.assert_allclose(shuffled, [filled[order], std[order]], atol=1e-8)


def test_swapped_longitude_and_latitude_are_noticed():
    values, points, _ = textbook.network()
    model = spatial.fit(values, pd.DataFrame(points + np.array([0, 45]), columns=["lon", "lat"]))
    model.predict(values, {"lon": [5], "lat": [50]})
    with pytest.warns(altmin.DataWarning, match="swapped"):
        model.predict(values, {"lon": [50], "lat": [5]})


def test_a_model_that_joblib_maps_from_disk_finds_its_band(tmp_path):
    values, points, _ = textbook.network()
    joblib.dump(model := spatial.fit(values, points), tmp_path / "model")
    band = joblib.load(tmp_path / "model", mmap_mode="r").curve_band([1])
    np.testing.assert_allclose(band, model.curve_band([1]))
