"""Input that chunks or labels make awkward. Dask runs in this process, unless a test says not."""

import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dask.delayed import delayed
from numpy.testing import assert_allclose, assert_array_equal

import altmin
from altmin import completion, kalman, mixture, spatial
from altmin.cli.cluster import joined
from altmin.core.cluster import local_client
from altmin.mixture import spread

LEVEL = kalman.StateSpace(transition=1, observation=1, process_noise=1, observation_noise=4)
PAIR = mixture.Model([0.5, 0.5], [[0, 0], [10, 10]], [np.eye(2)] * 2, ["a", "b"])


def frame_of(*parts):
    """Each part keeps its own types, and numbers its rows from 0, as the files of a folder do."""
    return dd.from_map(
        lambda k: parts[k].reset_index(drop=True),
        range(len(parts)),
        meta=parts[0].iloc[:0],
        enforce_metadata=False,
    )


@pytest.fixture
def points(rng, monkeypatch):
    monkeypatch.setattr(spread, "_SAMPLE_ROWS", 100)
    return pd.DataFrame(rng.standard_normal((3000, 2)), columns=["a", "b"])


def test_a_rare_label_makes_a_component(points):
    points["kind"] = "usual"
    points.loc[2500:2502, "kind"] = "rare"
    points.loc[2500:2502, ["a", "b"]] = [[0.5, 0.1], [0.2, 0.4], [0.1, 0.2]]
    stop = {"callback": lambda _: True}
    model = mixture.fit(frame_of(points[:900], points[900:]), start="kind", **stop)
    assert list(model.components) == ["rare", "usual"]


def test_the_sample_is_of_rows_that_count(points):
    points["w"] = 1.0 * (points.index % 100 == 0)
    table = frame_of(points[:901], points[901:950], points[950:])
    assert mixture.fit(table, 12, sample_weight="w", prior=True, restarts=1).n_components == 12


def test_text_that_starts_late_is_no_variable(points):
    points["note"] = pd.Series("checked", [2900], dtype="str")
    model = mixture.fit(frame_of(points[:900], points[900:]), 1)
    assert_allclose(model.means[0], points[["a", "b"]].mean())


def test_predictions_go_beside_their_rows(tmp_path):
    rows = pd.DataFrame({"a": [0, 10, 10, None, 0], "b": [0, 10, 10, 10, 0]}, dtype="Int64")
    table = frame_of(rows[:0], rows[:2], rows[2:])
    expected = [0, 1, 1, 1, 0]
    assert_array_equal(table.assign(k=PAIR.predict(table)).compute()["k"], expected)
    assert_array_equal(PAIR.predict(table).values.compute(), expected)
    array = da.from_array(rows.to_numpy(float, na_value=np.nan), 2)
    assert_array_equal(PAIR.assign(array)["component"].values.compute(), expected)
    filled, deviations = PAIR.impute(table, return_std=True)
    assert_allclose(deviations["a"].compute(), [0, 0, 0, 1, 0])
    filled.to_parquet(tmp_path)
    assert_allclose(pd.read_parquet(tmp_path)["a"], [0, 10, 10, 10, 0])


def test_what_has_no_rows_is_refused():
    for data in (delayed(np.eye(3)), dd.from_dict({"a": [1.0]}, 1)["a"].sum()):
        with pytest.raises(altmin.InputError, match="that has rows"):
            mixture.fit(data)


def test_ids_of_several_widths_stay_numbers():
    rows = pd.DataFrame({"user": [2, 10, 2, 2**40], "item": [1, 1, 2, 2], "value": [1.0, 2, 3, 5]})
    table = frame_of(rows[:2].astype({"user": "int16"}), rows[2:])
    assert completion.fit(table, rank=1, regularization=1).users.tolist() == [2, 10, 2**40]


def test_a_bad_series_is_placed_and_controls_may_have_unknown_sizes():
    z = np.zeros((6, 5, 1))
    model = kalman.StateSpace(
        transition=0, observation=1, process_noise=1, observation_noise=1, control=1
    )
    pushes = da.arange(30.0, chunks=10).reshape(6, 5, 1)[da.ones(6, chunks=2) > 0]
    means = model.filter(da.from_array(z, 4), controls=pushes).means.compute()
    assert_allclose(means[:, -1, 0], np.arange(4, 30, 5) / 2)
    z[5, 2] = np.inf
    with pytest.raises(altmin.InputError, match=r"starts at row 5: .* at \(1, 2, 0\)"):
        kalman.fit(da.from_array(z, (4, 5, 1)), LEVEL)


def test_a_state_space_fit_goes_on_from_its_checkpoint(tmp_path):
    z, path = LEVEL.simulate(30, n_series=8)[1], tmp_path / "c.npz"
    stopped = kalman.fit(z, LEVEL, checkpoint=path, callback=lambda _: True)
    resumed = kalman.fit(da.from_array(z, (3, 30, 1)), LEVEL, checkpoint=path)
    assert resumed.convergence.history[0] == pytest.approx(-stopped.loglik, rel=1e-12)
    assert resumed.loglik == pytest.approx(kalman.fit(z, LEVEL).loglik, rel=1e-10)
    with pytest.raises(altmin.InputError, match="not a checkpoint of this fit"):
        kalman.fit(z + np.arange(30)[:, None], LEVEL, checkpoint=path)


@pytest.fixture(scope="module")
def record():
    rng = np.random.default_rng(0)
    x, y = rng.random((2, 8))
    x[1], y[1] = x[0], y[0]
    covariance = np.exp(-np.hypot(x[:, None] - x, y[:, None] - y)) + 0.1 * np.eye(8)
    values = rng.multivariate_normal(np.arange(8), covariance, 80)
    values[rng.random(values.shape) < 0.1] = np.nan
    places = {"x": ("k", x), "y": ("k", y), "time": pd.date_range("2020", periods=80, freq="W")}
    return xr.DataArray(values, places, ("time", "k"))


def fitted(*given, **options):
    return spatial.fit(*given, curve="exponential", anisotropy=False, **options)


def test_sites_without_ids_go_by_their_places(record):
    model, point, order = fitted(record), {"x": [0.5], "y": [0.5]}, [7, 0, 5, 1, 3]
    gapped = record.where(xr.DataArray(np.isin(np.arange(8), order), dims="k"))
    assert_allclose(model.predict(record[:, order], point), model.predict(gapped, point))


def test_ids_may_be_a_coordinate_of_bytes(record):
    named = record.assign_coords(station_id=("k", np.array(list("abcdefgh"), "S")))
    assert fitted(named).sites.index.tolist() == list("abcdefgh")


def test_slices_of_a_record_and_of_a_grid(record):
    model = fitted(record, harmonics=1)
    grid = xr.DataArray(np.zeros((2, 3)), {"y": [0.1, 0.5], "x": [0.2, 0.4, 0.9]})
    field = model.predict(record, grid.coords)
    assert_allclose(model.predict(record, grid[1]), field[:, 1])
    xr.testing.assert_allclose(model.predict(record[9], grid), field[9:10])


def test_masks_and_partitions_are_not_measurements(record, tmp_path):
    sites, table = np.column_stack([record.x, record.y]), record.to_pandas().rename(columns=str)
    expected = pytest.approx(fitted(table, sites, harmonics=1).loglik)
    table.assign(year=table.index.year).reset_index().to_parquet(tmp_path, partition_cols=["year"])
    assert fitted(dd.read_parquet(tmp_path), sites, harmonics=1).loglik == expected
    masked = da.ma.masked_equal(da.from_array(record.fillna(0).to_numpy(), 30), 0)
    assert fitted(masked, sites).loglik == pytest.approx(fitted(table, sites).loglik)


def test_a_command_says_when_its_cluster_is_empty_or_gone():
    def command(address):
        with joined({"workers": None, "scheduler": address}):
            future = distributed.default_client().submit(int)
            future.cancel()
            future.result()

    with (
        local_client(0) as client,
        pytest.warns(UserWarning, match="no workers"),
        pytest.raises(altmin.InputError, match="cluster went away"),
    ):
        command(client.scheduler.address)
