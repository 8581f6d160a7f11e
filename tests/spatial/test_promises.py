"""What every result promises."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from altmin import spatial
from altmin.spatial.flexible import FlexibleBasis

import textbook
from textbook import relative_error

networks = st.builds(
    textbook.network,
    seed=st.integers(0, 999),
    n_sites=st.integers(6, 30),
    n_times=st.sampled_from([40, 100]),
    gaps=st.sampled_from([0, 0.1, 0.6]),
    dimensions=st.integers(1, 3),
)
means = st.sampled_from(["site", "constant", "zero"])
DISTANCES = np.linspace(0, 12, 25)


@given(networks)
def test_converged_means_stationary(network):
    """No term can be added with profit, and none in use is worth changing."""
    values, points, _ = network
    model = spatial.fit(values, points, mean="constant", anisotropy=False)
    squares = cdist(points, points, "sqeuclidean")
    scales = FlexibleBasis(squares).scales
    terms = np.array(
        [*np.exp(-squares / np.append(scales, np.inf)[:, None, None] ** 2), np.eye(len(points))]
    )
    covariance, slopes, information = model.covariance(), 0.0, 0.0
    for row in values - model.site_means:
        seen = ~np.isnan(row)
        precision = np.linalg.inv(covariance[seen][:, seen])
        ratios, weighted = precision @ terms[:, seen][:, :, seen], precision @ row[seen]
        slopes += np.einsum("kii->k", ratios) - row[seen] @ ratios @ weighted
        information += np.einsum("kij,kji->k", ratios, ratios)
    scaled = slopes / np.sqrt(information * model.n_values)
    in_use = [
        *np.isin(scales, model.shape.scales),
        model.shape.constant > 0,
        model.nugget > model.nugget_floor,
    ]
    assert model.convergence.converged
    assert scaled.min() > -3e-6
    assert np.abs(scaled[in_use]).max() < 3e-6


@given(networks, means, st.sampled_from([1e-8, 1e8]), st.sampled_from([1e-8, 1e3, 1e8]))
def test_units_do_not_matter(network, mean, unit, length):
    values, points, _ = network
    model = spatial.fit(values, points, mean=mean)
    scaled = spatial.fit(values * unit, points * length, mean=mean)
    assert relative_error(scaled.curve(DISTANCES * length) / unit**2, model.curve(DISTANCES)) < 1e-6
    assert scaled.nugget / unit**2 == pytest.approx(model.nugget, abs=1e-6)
    assert scaled.loglik + model.n_values * np.log(unit) == pytest.approx(model.loglik)


@given(networks, st.sampled_from(["site", "constant"]))
def test_origins_do_not_matter(network, mean):
    values, points, _ = network
    model = spatial.fit(values, points, mean=mean)
    shifted = spatial.fit(values + 1e8, points + 1e8, mean=mean)
    assert relative_error(shifted.covariance(), model.covariance()) < 1e-5
    np.testing.assert_allclose(shifted.site_means - 1e8, model.site_means, atol=1e-5)


@given(networks, means)
def test_covariances_are_symmetric_and_positive_definite_at_any_sites(network, mean):
    values, points, _ = network
    model = spatial.fit(values, points, mean=mean)
    crowded = np.repeat(np.linspace(points[0], points[0] + 1e-3, 100), 2, axis=0)
    for matrix in (model.covariance(), model.covariance(crowded)):
        assert (matrix == matrix.T).all()
        np.linalg.cholesky(matrix)


@given(networks, means, st.integers(0, 99))
def test_order_does_not_matter(network, mean, seed):
    values, points, _ = network
    rng = np.random.default_rng(seed)
    times, sites = rng.permutation(len(values)), rng.permutation(len(points))
    model = spatial.fit(values, points, mean=mean)
    shuffled = spatial.fit(values[times][:, sites], points[sites], mean=mean)
    assert relative_error(shuffled.covariance(), model.covariance()[sites][:, sites]) < 1e-7
    np.testing.assert_allclose(shuffled.site_means, model.site_means[sites], atol=1e-7)


def test_threads_do_not_matter():
    values, points, _ = textbook.network(n_sites=450, n_times=30)
    fits = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            fits.append(spatial.fit(values, points).covariance())
    assert relative_error(*fits) < 1e-7


@pytest.mark.parametrize("reach", [0.05, 0.3, 2.0])
@pytest.mark.parametrize(
    "shape",
    [
        lambda d: np.exp(-d),
        lambda d: np.exp(-d * d),
        lambda d: (1 + d) * np.exp(-d),
        lambda d: 1 / (1 + d),
    ],
)
def test_defaults_are_right_whatever_the_shape_and_range(rng, shape, reach):
    points = rng.random((60, 2))
    truth = shape(cdist(points, points) / reach) + 0.1 * np.eye(60)
    values = textbook.draw(rng, truth, 1500, 0.1) + rng.normal(50, 10, 60)
    assert relative_error(spatial.fit(values, points).covariance(), truth) < 0.1


def test_inputs_are_not_modified():
    values, points, _ = textbook.network()
    values.flags.writeable = points.flags.writeable = False
    observations, sites = textbook.tables()
    spatial.fit(values, points)
    spatial.fit(observations, sites)
    assert observations.equals(textbook.tables()[0])
    assert sites.equals(textbook.tables()[1])
