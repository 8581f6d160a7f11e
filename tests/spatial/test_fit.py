import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import qmc

import altmin
from altmin import spatial
from altmin.spatial.flexible import FlexibleBasis

import textbook
from textbook import relative_error

# The best mixture of 64 Gaussians, found independently, with each column less its mean.
REFERENCE_LOGLIK = {
    "irish_wind": -188608.18,
    "midwest_ozone": -46285.48,
    "german_pm10": -72739.51,
    "noaa_tmax": -480208.03,
}


@pytest.mark.parametrize("name", REFERENCE_LOGLIK)
def test_real_networks_reach_the_reference_likelihood(name):
    table, sites = map(altmin.read_table, textbook.real_files(name))
    centred = table.set_index("date").pipe(lambda values: values - values.mean())
    model = spatial.fit(centred, sites, mean="zero", anisotropy=False)
    assert model.convergence.converged
    assert model.loglik >= REFERENCE_LOGLIK[name] - 0.5
    assert model.loglik == pytest.approx(textbook.loglik(centred, model.covariance()), rel=1e-9)


def test_the_reference_experiment_is_recovered():
    points = qmc.Halton(2, scramble=False).random(21)[1:] * [10, 8]
    kernel = np.exp(-0.12 * cdist(points, points, "sqeuclidean"))
    noise = np.random.RandomState(5).randn(3000, 2, 20)
    samples = 2 * noise[:, 0] @ np.linalg.cholesky(kernel).T + 1e-5 * noise[:, 1]
    model = spatial.fit(samples, points, mean="zero", anisotropy=False)
    assert relative_error(model.covariance(), 4 * kernel) <= 0.03


def test_the_compiled_basis_equals_its_formula(rng):
    points = rng.random((30, 2)) ** 4
    squares = cdist(points, points, "sqeuclidean")
    basis = FlexibleBasis(squares)
    terms = np.array(
        [np.ones((30, 30)), *np.exp(-squares / basis.scales[:, None, None] ** 2), np.eye(30)]
    )
    weights, matrix, rows = (
        rng.random(len(terms)),
        rng.normal(size=(30, 30)),
        rng.normal(size=(3, 30)),
    )
    np.testing.assert_allclose(basis.combine(weights), np.tensordot(weights, terms, 1), rtol=1e-14)
    np.testing.assert_allclose(basis.traces(matrix), np.tensordot(terms, matrix), atol=1e-12)
    np.testing.assert_allclose(basis.apply(rows), np.einsum("kij,rj->rki", terms, rows), atol=1e-13)


@pytest.mark.parametrize("mean", ["site", "constant", "zero"])
def test_each_mean_is_the_best_for_the_fitted_covariance(mean):
    values, points, _ = textbook.network(n_sites=8, n_times=20, gaps=0.3)
    values += 1.0
    model = spatial.fit(values, points, mean=mean)
    design = {"site": np.eye(8), "constant": np.ones((8, 1)), "zero": np.empty((8, 0))}[mean]
    expected = design @ textbook.best_mean(values, model.covariance(), design)
    np.testing.assert_allclose(model.site_means, expected, atol=1e-9)
    assert model.loglik == pytest.approx(textbook.loglik(values, model.covariance(), expected))


@pytest.mark.parametrize(("n_times", "mean"), [(1, "constant"), (4, "constant"), (5, "site")])
def test_the_automatic_mean_goes_by_the_times_that_have_values(n_times, mean):
    values, points, _ = textbook.network(n_times=n_times, gaps=0)
    assert spatial.fit(np.vstack([values, np.full((3, 25), np.nan)]), points).mean == mean


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_site_means_do_not_bias_the_variance_when_times_are_few(rng, gaps):
    """Plain maximum likelihood would give two thirds of the truth, or less with gaps."""
    points = rng.random((60, 2))
    truth = np.exp(-cdist(points, points) / 0.05) + 0.3 * np.eye(60)
    variances = []
    for _ in range(60):
        values = textbook.draw(rng, truth, 3)
        values[1:][rng.random((2, 60)) < gaps] = np.nan
        variances.append(spatial.fit(values + rng.normal(0, 5, 60), points, mean="site").variance)
    assert np.mean(variances) == pytest.approx(1.3, rel=0.08)


@pytest.mark.parametrize(
    ("shape", "error"),
    [
        ({"n_sites": 120, "n_times": 30}, 0.25),
        ({"n_sites": 50, "n_times": 1000, "gaps": 0.8}, 0.1),
        ({"n_times": 1000, "dimensions": 1}, 0.1),
        ({"n_times": 1000, "dimensions": 3}, 0.1),
        ({"n_sites": 3, "n_times": 2000}, 0.1),
        ({"n_sites": 200, "n_times": 1, "gaps": 0}, 0.7),
    ],
)
def test_the_truth_is_recovered_from_awkward_shapes(shape, error):
    values, points, truth = textbook.network(**shape)
    model = spatial.fit(values, points)
    assert model.convergence.sweeps <= 20
    assert relative_error(model.covariance(), truth) < error


def test_a_site_with_a_handful_of_values_is_kept():
    values, points, truth = textbook.network(n_times=400, gaps=0)
    values[1:, 0], values[3:, 1] = np.nan, np.nan
    model = spatial.fit(values, points)
    assert not model.left_out
    assert relative_error(model.covariance(), truth) < 0.1


@pytest.mark.parametrize("noise", [0.2, 1e-5])
def test_two_sites_at_one_place_measure_the_nugget(rng, noise):
    points = rng.random((30, 2))
    points[1] = points[0]
    values = textbook.draw(rng, np.exp(-cdist(points, points)) + noise * np.eye(30), 500, 0.1)
    model = spatial.fit(values, points)
    assert model.nugget == pytest.approx(noise, rel=0.2)
    assert model.covariance()[0, 1] == model.curve(0)


@pytest.mark.parametrize(("gaps", "mean"), [(0, "zero"), (0.2, "site"), (0.7, "site")])
def test_a_noise_free_field_has_the_least_nugget_and_the_right_variance(rng, gaps, mean):
    points = rng.random((100, 2))
    truth = np.exp(-cdist(points, points, "sqeuclidean") / 0.5)
    model = spatial.fit(textbook.draw(rng, truth, 200, gaps), points, mean=mean)
    assert model.nugget == pytest.approx(1e-8, rel=0.3)
    assert "at its floor" in model.summary()
    assert relative_error(model.covariance(), truth) < 0.2
    np.linalg.cholesky(model.covariance())


def great_circle(sites):
    lon, lat = np.radians(sites[["lon", "lat"]].to_numpy().T)
    across = np.cos(lat) * np.cos(lat[:, None]) * np.sin((lon - lon[:, None]) / 2) ** 2
    return 2 * 6371 * np.arcsin(np.sqrt(np.sin((lat - lat[:, None]) / 2) ** 2 + across))


@pytest.mark.parametrize("latitudes", [(-20, 20), (75, 90)])
def test_the_globe_has_no_seam_and_distances_are_great_circle_kilometres(rng, latitudes):
    sites = pd.DataFrame({"lon": rng.uniform(-30, 30, 30), "lat": rng.uniform(*latitudes, 30)})
    sites.loc[:1, "lat"] = latitudes[1]
    distances = great_circle(sites)
    values = textbook.draw(rng, np.exp(-distances / 800) + 0.1 * np.eye(30), 300)
    model = spatial.fit(values, sites, anisotropy=False)
    expected = model.curve(distances) + model.nugget * np.eye(30)
    np.testing.assert_allclose(model.covariance(), expected, atol=1e-9)
    across_date_line = sites.assign(lon=(sites["lon"] + 360) % 360 - 180)
    assert (
        relative_error(
            spatial.fit(values, across_date_line, anisotropy=False).covariance(), expected
        )
        < 1e-4
    )


def test_the_controls_reach_the_loop():
    values, points, _ = textbook.network()
    with pytest.warns(altmin.ConvergenceWarning):
        assert spatial.fit(values, points, max_sweeps=1).convergence.status == "sweep_limit"
    assert spatial.fit(values, points, callback=lambda _: True).convergence.sweeps == 1
    plain, accelerated = (spatial.fit(values, points, accelerate=flag) for flag in (False, True))
    assert plain.convergence.history != accelerated.convergence.history
    assert relative_error(plain.covariance(), accelerated.covariance()) < 1e-4


@pytest.mark.parametrize("curve", ["polynomial", "spline"])
def test_site_bound_curves_equal_the_linear_model_and_refuse_new_sites(tmp_path, curve):
    values, points, _ = textbook.network(gaps=0, n_times=200)
    distances = cdist(points, points)
    bases = {
        "polynomial": altmin.covariance.polynomial_basis(distances, 5),
        "spline": altmin.covariance.spline_basis(distances, 5, decreasing=True),
    }
    expected = altmin.covariance.fit(values.T @ values / 200, bases[curve], nugget=True)
    spatial.fit(values, points, curve=curve, basis_size=5, mean="zero").save(tmp_path / "model")
    model = altmin.load(tmp_path / "model")
    assert model.loglik == pytest.approx(textbook.loglik(values, expected.matrix), abs=1e-6)
    assert relative_error(model.covariance(points[:9]), expected.matrix[:9, :9]) < 1e-4
    assert "only at these sites" in model.summary()
    for sites in (points + 1, points[[0, 0]]):
        with pytest.raises(altmin.InputError, match="valid only at the sites"):
            model.covariance(sites)
