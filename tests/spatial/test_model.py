import json

import numpy as np
import pandas as pd
import pytest

import altmin
from altmin import InputError, spatial

import textbook


@pytest.fixture(scope="module")
def model():
    return spatial.fit(*textbook.tables(n_sites=20, n_times=200))


def test_new_sites_get_the_curve_and_the_nugget(model):
    sites = pd.DataFrame({"site": ["a", "b"], "x": [0.0, 3.0], "y": [0.0, 4.0]})
    near, far = model.curve(0) + model.nugget, model.curve(5)
    np.testing.assert_allclose(
        model.covariance(sites).loc[["a", "b"], ["a", "b"]], [[near, far], [far, near]]
    )
    pd.testing.assert_frame_equal(model.covariance(model.sites), model.covariance())


def test_other_kinds_of_coordinates_and_negative_distances_are_refused(model):
    with pytest.raises(InputError, match=r"'x', 'y'.*'lon', 'lat'"):
        model.covariance(pd.DataFrame({"lon": [0.0], "lat": [0.0]}))
    with pytest.raises(InputError, match="negative"):
        model.curve([-1])


def test_the_correlation_range_is_where_the_correlation_takes_that_value(model):
    distance = model.correlation_range(0.5)
    assert model.curve(distance) / model.variance == pytest.approx(0.5)
    assert distance == pytest.approx(3 * np.log(2 / 1.1), rel=0.25)
    assert f"at {distance:.4g}" in model.summary()
    assert model.correlation_range(1.0) == 0


def test_the_summary_says_when_the_correlation_stays_high(rng):
    values, points, _ = textbook.network()
    model = spatial.fit(values + rng.normal(0, 5, (len(values), 1)), points)
    assert model.correlation_range(0.5) is None
    assert "not reached within the network" in model.summary()


def test_pair_covariances_equal_the_sample_ones_for_complete_data():
    observations, sites = textbook.tables(gaps=0)
    pairs = spatial.pair_covariances(spatial.fit(observations, sites), observations.iloc[:, ::-1])
    np.testing.assert_allclose(
        pairs["covariance"], observations.cov().to_numpy()[np.triu_indices(8, 1)]
    )
    assert pairs["semivariance"][0] == pytest.approx(
        (observations["001"] - observations["002"]).var() / 2
    )


@pytest.mark.filterwarnings("ignore::altmin.DataWarning")
@pytest.mark.parametrize("labels", ["text", "numbers", "none"])
def test_a_saved_model_opens_whole(tmp_path, labels):
    observations, sites = textbook.tables()
    observations.iloc[:, 2] = np.nan
    inputs = {
        "text": (observations, sites.set_axis(["lon", "lat"], axis=1)),
        "numbers": (observations.set_axis(range(3, 11), axis=1), sites.to_numpy()),
        "none": (observations.to_numpy(), sites.to_numpy()),
    }
    model = spatial.fit(*inputs[labels])
    model.save(tmp_path / "model")
    loaded = altmin.load(tmp_path / "model")
    assert loaded.to_dict() == model.to_dict()
    assert loaded.summary() == model.summary()
    assert type(loaded.covariance()) is type(model.covariance())
    assert pd.DataFrame(loaded.covariance()).equals(pd.DataFrame(model.covariance()))


def test_foreign_damaged_and_newer_files_are_refused(model, tmp_path):
    path = tmp_path / "model.npz"
    model.save(path)
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.loads(str(arrays["header"]))
    cases = {
        "format version 99": {**arrays, "header": json.dumps({**header, "version": 99})},
        "damaged": {"header": arrays["header"]},
        "not a model": {"coordinates": arrays["coordinates"]},
        "plain arrays": {"header": np.array([{}])},
    }
    for message, contents in cases.items():
        np.savez(path, **contents)
        with pytest.raises(InputError, match=message):
            altmin.load(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="not a whole"):
        altmin.load(path)
