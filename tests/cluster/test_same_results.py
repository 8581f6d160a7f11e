"""On a cluster, and for any chunks, each family gives what it gives in memory."""

import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

import altmin
from altmin import completion, kalman, mixture, spatial
from altmin.cli.app import app
from altmin.completion import spread_ratings
from altmin.io.reader import read_folder
from altmin.mixture import spread

pytestmark = pytest.mark.usefixtures("client")


def chunked(table, cuts=(0, 1, 700, 700, 1500)):
    """Some chunks are empty, and one has a single row."""
    return dd.from_map(
        lambda a, b: table.iloc[a:b],
        (0, *cuts),
        (*cuts, None),
        meta=table.iloc[:0],
        enforce_metadata=False,
    )


def after(sweeps):
    return {"callback": lambda so_far: so_far.sweeps == sweeps}


@pytest.fixture
def points(rng, monkeypatch):
    monkeypatch.setattr(spread, "_SAMPLE_ROWS", 600)
    centres = rng.integers(3, size=3000)
    values = rng.standard_normal((3000, 3)) + 3.5 * np.eye(3)[centres]
    values[rng.random(values.shape) < 0.05] = np.nan
    values[5] = np.nan
    return pd.DataFrame(values, columns=list("abc")).assign(
        w=rng.integers(3, size=3000), kind=np.array(list("pqr"))[centres]
    )


@pytest.fixture
def ratings(rng, monkeypatch):
    monkeypatch.setattr(spread_ratings, "_LEAST_RUN", 1000)
    i, j = rng.integers(150, size=4000), rng.integers(60, size=4000)
    values = np.round(3 + 2 * np.sin(i) * np.cos(j) + rng.normal(0, 0.5, 4000))
    return pd.DataFrame(
        {
            "user": [f"u{k}" for k in i],
            "item": 3 * j,
            "value": values,
            "w": rng.integers(4, size=4000),
        }
    )


def test_the_cluster_listens_on_loopback_alone(client):
    processes = map(psutil.Process, [os.getpid(), *client.run(os.getpid).values()])
    sockets = [own for process in processes for own in process.net_connections()]
    assert {own.laddr.ip for own in sockets if own.status == "LISTEN"} == {"127.0.0.1"}


def test_a_mixture_from_the_same_start(points):
    start = mixture.Model([0.3, 0.3, 0.4], 2 * np.eye(3), [np.eye(3)] * 3, list("abc"))
    for options, error in ((after(1), 1e-12), ({}, 1e-6)):
        here, there = (
            mixture.fit(own, start=start, sample_weight="w", **options)
            for own in (points, chunked(points))
        )
        assert_allclose(there.covariances, here.covariances, atol=error)
        assert_allclose([there.loglik, there.bic, there.icl], [here.loglik, here.bic, here.icl])
        assert there.fitted.n_unused == here.fitted.n_unused


@pytest.mark.parametrize("options", [{}, {"start": "kind"}, {"n_components": 3, "prior": True}])
def test_a_mixture_from_a_sample_reaches_the_same_optimum(points, options):
    table = points.drop(columns="w").assign(total=points["a"] + points["b"])
    here, there = (mixture.fit(own, **options) for own in (table, chunked(table)))
    assert (there.n_components, there.fitted.redundant) == (3, [3])
    assert_allclose(there.means, here.means, atol=1e-3)


def test_a_rare_value_is_not_missed_by_the_sample(points):
    values = np.column_stack([points[["a", "b"]], np.arange(3000) == 2999])
    assert mixture.fit(da.from_array(values, (900, 2)), 1).covariances[0, 2, 2] > 1e-4


def test_a_mixture_predicts_lazily(points):
    table = points.drop(columns="w")
    model, array = (
        mixture.fit(table, 3),
        da.from_array(points[list("abc")].to_numpy(), ((1000, 0, 2000), 2)),
    )
    for name in ("predict", "predict_proba", "logpdf"):
        expected = getattr(model, name)(table)
        assert getattr(model, name)(chunked(table)).compute().equals(expected)
        assert_allclose(getattr(model, name)(array).compute(), expected)
    assert_allclose(
        dask.compute(*model.impute(array, return_std=True)),
        model.impute(array.compute(), return_std=True),
    )


def test_a_bad_cell_is_placed(points, ratings):
    points.loc[2500, "a"], ratings.loc[2500, "value"] = np.inf, np.nan
    for fit, table in ((mixture.fit, points), (completion.fit, ratings)):
        with pytest.raises(altmin.InputError, match=r"starts at row 1,501: Row 1,?001"):
            fit(chunked(table))


@pytest.mark.parametrize("implicit", [False, True])
@pytest.mark.parametrize(
    "options",
    [{"rank": 3, "regularization": 2, "sample_weight": "w", **after(1)}, {}],
    ids=["one", "auto"],
)
def test_a_completion(ratings, implicit, options):
    here, there = (
        completion.fit(own, implicit=implicit, **options) for own in (ratings, chunked(ratings))
    )
    assert there.summary() == here.summary()
    assert_allclose(there.predict(ratings), here.predict(ratings), atol=1e-9)
    pd.testing.assert_frame_equal(there.recommend(["u3", "u99"]), here.recommend(["u3", "u99"]))


def test_a_completion_is_used_and_kept(ratings, tmp_path):
    options = {"implicit": False, "rank": 3, "regularization": 2}
    here, there = (
        completion.fit(own, **options) for own in (ratings[500:], chunked(ratings[500:]))
    )
    expected = here.recommend(n=3, deny=[0])
    for model in (here, there):
        model.recommend(n=3, deny=[0], out=tmp_path / "lists")
        pd.testing.assert_frame_equal(
            pd.read_parquet(tmp_path / "lists"), expected, check_dtype=False
        )
    assert len(list((tmp_path / "lists").iterdir())) == 4
    with pytest.raises(altmin.InputError, match="something else"):
        there.recommend(out=tmp_path)
    there.save(tmp_path / "m.npz")
    for copy in (
        altmin.load(tmp_path / "m.npz"),
        pickle.loads(pickle.dumps(there)),
        there.fold_in([("new", 3, 1)]),
    ):
        pd.testing.assert_frame_equal(
            copy.recommend(here.users, n=3, deny=[0]), expected, check_dtype=False
        )
    with pytest.warns(altmin.DataWarning, match="were in the fit"):
        scores = [completion.evaluate(own, ratings[:500]) for own in (here, there)]
    assert_allclose(*([own.rmse, own.ndcg, own.baseline["rmse"]] for own in scores))


def test_batches_of_series(rng):
    model = kalman.StateSpace(
        transition=[[0.9, 0.2], [0, 1]],
        observation=[[1, 0], [1, 1]],
        process_noise=np.eye(2),
        observation_noise=np.eye(2),
        control=[[1], [0]],
    )
    controls = rng.standard_normal((20, 40, 1))
    z = model.simulate(40, controls=controls, n_series=20)[1]
    z[:, 1:][rng.random((20, 39, 2)) < 0.1] = np.nan
    lazy, lazy_controls = da.from_array(z, ((7, 0, 1, 12), 25, 1)), da.from_array(controls, 9)
    for name, more in (("filter", "innovations"), ("smooth", "lag_one_covariances")):
        here, there = (
            getattr(model, name)(z, controls=controls),
            getattr(model, name)(lazy, controls=lazy_controls),
        )
        for part in ("means", "covariances", "loglik", "std", more):
            assert_allclose(getattr(there, part).compute(), getattr(here, part), atol=1e-10)
    ahead = np.zeros((43, 1))
    assert_allclose(
        model.forecast(lazy, 3, controls=ahead).compute(), model.forecast(z, 3, controls=ahead)
    )
    free = ["process_noise", "transition", "control"]
    for options, error in (({"accelerate": False, **after(1)}, 1e-10), ({}, 1e-6)):
        here, there = (
            kalman.fit(own, model, free=free, controls=controls, **options) for own in (z, lazy)
        )
        assert_allclose(there.model.transition, here.model.transition, atol=error)
        assert there.loglik == pytest.approx(here.loglik)


@pytest.fixture
def network(rng):
    sites = pd.DataFrame(
        rng.random((12, 2)), pd.Index(list("abcdefghijkl"), name="site"), ["x", "y"]
    )
    covariance = np.exp(-np.linalg.norm(sites.to_numpy()[:, None] - sites.to_numpy(), axis=2))
    values = rng.multivariate_normal(np.zeros(12), covariance + 0.1 * np.eye(12), 1600)
    values[rng.random(values.shape) < 0.1] = np.nan
    return pd.DataFrame(
        values, pd.date_range("2020", periods=1600, name="time"), sites.index
    ), sites


def test_a_record_and_a_grid_in_chunks(network):
    table, sites = network
    model, grid = spatial.fit(table, sites), spatial.grid(sites, 5)
    assert spatial.fit(chunked(table), sites).loglik == model.loglik
    lazy = model.predict(table[:3], chunked(grid, (0, 1, 9)), return_std=True)
    assert_allclose(dask.compute(*lazy), model.predict(table[:3], grid, return_std=True))


@pytest.mark.parametrize("is_chunked", [False, True])
def test_xarray_objects(network, is_chunked):
    table, sites = network
    array = xr.DataArray(table).assign_coords(x=("site", sites["x"]), y=("site", sites["y"])).T
    grid = xr.DataArray(np.zeros((3, 4)), {"y": [0.1, 0.5, 0.9], "x": np.arange(4) / 3})
    array, grid = (array.chunk(time=500), grid.chunk(y=1)) if is_chunked else (array, grid)
    model, expected = spatial.fit(array.to_dataset(name="wind")), spatial.fit(table, sites)
    assert model.loglik == pytest.approx(expected.loglik)
    filled = model.impute(array)
    assert filled.dims == ("site", "time")
    assert_allclose(filled.T, expected.impute(table), atol=1e-6)
    field = model.predict(array[:, :5], grid)
    assert (field.dims, field.chunks is not None) == (("time", "y", "x"), is_chunked)
    point = model.predict(array[:, :5], {"x": [1 / 3], "y": [0.9]})
    assert_allclose(field.sel(x=1 / 3, y=0.9), point[:, 0])
    assert_allclose(point, expected.predict(table[:5], {"x": [1 / 3], "y": [0.9]}), atol=1e-6)


def test_a_worker_may_die(client, points, ratings, monkeypatch):
    monkeypatch.setattr("altmin.core.cluster._LARGE", 0)

    def kill(so_far):
        if so_far.sweeps == 2:
            os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)

    for fit, table, part, options in (
        (
            mixture.fit,
            points,
            "means",
            {"start": mixture.fit(points[:300], 3, columns=list("abc"))},
        ),
        (
            completion.fit,
            ratings,
            "user_factors",
            {"implicit": False, "rank": 2, "regularization": 2},
        ),
    ):
        there = fit(chunked(table), callback=kill, **options)
        assert there.convergence.sweeps > 2
        assert_allclose(getattr(there, part), getattr(fit(table, **options), part), atol=1e-6)
        client.wait_for_workers(2)


DOOMED = """
import os, sys, altmin, dask.dataframe, distributed
distributed.Client(sys.argv[1])
die = lambda so_far: so_far.sweeps == 4 and os.kill(os.getpid(), 9)
table = dask.dataframe.read_parquet(os.path.abspath("in"))
altmin.completion.fit(
    table, implicit=False, rank=2, checkpoint="c.npz", callback=die, tol=1e-8
)
"""


def test_a_killed_client_goes_on_from_its_checkpoint(
    client, ratings, points, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    chunked(ratings).to_parquet(tmp_path / "in")
    ended = subprocess.run([sys.executable, "-c", DOOMED, client.scheduler.address], check=False)
    assert ended.returncode == -signal.SIGKILL
    options = {"implicit": False, "rank": 2, "tol": 1e-8}
    resumed = completion.fit(dd.read_parquet(tmp_path / "in"), checkpoint="c.npz", **options)
    whole = completion.fit(ratings, **options)
    assert resumed.convergence.history[0] <= whole.convergence.history[1] * (1 + 1e-12)
    assert_allclose(resumed.predict(ratings), whole.predict(ratings), atol=1e-5)
    assert resumed.held_out == pytest.approx(whole.held_out)
    with pytest.raises(altmin.InputError, match="not a checkpoint of this fit"):
        completion.fit(ratings[1000:], checkpoint="c.npz", **options)

    options = {"columns": list("abc"), "checkpoint": "m.npz", "tol": 1e-9}
    stopped = mixture.fit(chunked(points), **options, **after(1))
    resumed = mixture.fit(chunked(points), **options)
    assert resumed.convergence.history[0] == pytest.approx(-stopped.loglik, rel=1e-12)
    assert_allclose(resumed.means, mixture.fit(points, 3, columns=list("abc")).means, atol=1e-4)


def test_the_commands_read_folders(client, points, ratings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line):
        result = CliRunner().invoke(app, line.split())
        assert result.exit_code == 0, result.output
        return result.stdout

    chunked(points).to_parquet(tmp_path / "points")
    ratings.to_csv("r.csv", index=False)
    join = f"--scheduler {client.scheduler.address}"
    run(f"mixture fit points -k 3 --weights w --out m.npz --plot m.png {join}")
    assert "3,000 rows" in run(f"mixture predict m.npz points --out labels.parquet {join}")
    assert_array_equal(
        pd.read_parquet("labels.parquet")["component"], altmin.load("m.npz").predict(points)
    )
    line = "completion fit r.csv --explicit --rank 2 --regularization 2"
    assert run(f"{line} --lists there {join}") == run(f"{line} --lists here")
    pd.testing.assert_frame_equal(pd.read_parquet("there"), pd.read_parquet("here"))
    own = subprocess.run(
        [sys.executable, "-m", "altmin", *line.split(), "--workers", "2"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert (own.stdout, own.stderr) == (run(line), "")
    Path("none").mkdir()
    assert CliRunner().invoke(app, ["mixture", "fit", "none"]).exit_code == 2
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert (
        "pip install 'altmin[dask]'" in CliRunner().invoke(app, ["mixture", "fit", "points"]).stderr
    )


def test_a_checkpoint_refuses_the_same_values_on_other_pairs(ratings, tmp_path, rng):
    options = {"rank": 2, "implicit": False, "checkpoint": tmp_path / "state.npz"}
    completion.fit(ratings, **options)
    name = ratings.columns[2]
    with pytest.raises(altmin.InputError, match="not a checkpoint of this fit"):
        completion.fit(ratings.assign(**{name: rng.permutation(ratings[name])}), **options)


def test_a_column_in_only_some_parts_is_named(tmp_path):
    pd.DataFrame({"a": [1.0]}).to_parquet(tmp_path / "1.parquet")
    pd.DataFrame({"a": [1.0], "b": [2.0]}).to_parquet(tmp_path / "2.parquet")
    with pytest.raises(altmin.InputError, match="has 'b'"):
        read_folder(tmp_path, ())
