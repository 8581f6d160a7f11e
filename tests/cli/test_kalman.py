"""`altmin kalman`."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.datasets import nile
from typer.testing import CliRunner

from altmin import kalman
from altmin.cli.app import app

CART = """
transition = [[1, 1], [0, 1]]
observation = [[1, 0]]
process_noise = [0.01, 0.01]
observation_noise = 4
control = [[0.5], [1]]
states = ["position", "speed"]
inputs = ["push"]
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nile.load_pandas().data.to_csv("nile.csv", index=False)
    Path("cart.toml").write_text(CART)
    return lambda line: CliRunner().invoke(app, ["kalman", *line.split()])


def table_of(result):
    assert result.exit_code == 0, result.output
    return pd.read_csv(io.StringIO(result.stdout))


def test_fit_smooth_and_forecast_the_nile(run):
    fields = json.loads(run("fit nile.csv --json --out nile.npz --plot f.png").stdout)
    assert fields["variances"] == pytest.approx({"level": 1469.1, "irregular": 15099}, rel=1e-4)
    assert table_of(run("smooth nile.csv --model nile.npz"))["estimate"][0] == pytest.approx(
        1111.67, abs=0.01
    )
    ahead = table_of(run("forecast nile.csv --steps 2 --plot g.png"))
    assert ahead["year"].tolist() == [1971, 1972]
    assert ahead["upper"][0] == pytest.approx(
        798.37 + 1.96 * np.sqrt(4032.16 + 1469.1 + 15099), abs=0.1
    )


@pytest.mark.parametrize(
    ("step", "form"),
    [
        ("MS", "%Y-%m-%d"),
        ("ME", "%d.%m.%Y"),
        ("MS", "%Y-%m"),
        ("MS", "%Y%m"),
        ("D", "%Y%m%d"),
        ("MS", "%b %Y"),
        ("BME", "%Y-%m-%d"),
        ("QS", "%Y-%m-%d"),
        ("B", "%Y-%m-%d"),
        ("7D", "%Y-%m-%d"),
        ("15min", "%Y-%m-%d %H:%M"),
    ],
)
def test_dates_are_sorted_filled_and_continued(run, rng, step, form):
    dates, z = pd.date_range("2021-01-01", periods=42, freq=step), rng.standard_normal(40).cumsum()
    z[[5, 20]] = np.nan
    pd.DataFrame({"Date": dates[:40].strftime(form), "v": z}).dropna()[::-1].to_csv(
        "s.csv", index=False
    )
    ahead = table_of(run("forecast s.csv --steps 2"))
    assert pd.to_datetime(ahead["Date"]).tolist() == dates[40:].tolist()
    assert_allclose(ahead["forecast"], kalman.structural(z).forecast(z, 2))


@pytest.mark.parametrize(
    "text", ['y\n1\n""\n3\n\n2\n7\n4\n', "y,u\n1,a\n,\n3,a\n,\n2,a\n7,a\n4,a\n"]
)
def test_an_empty_row_is_a_gap(run, text):
    Path("s.csv").write_text(text)
    assert_allclose(table_of(run("smooth s.csv"))["y"], [1, np.nan, 3, np.nan, 2, 7, 4])


def test_a_model_in_a_file_with_inputs_for_the_future(run, rng):
    push = rng.standard_normal(60)
    model = kalman.StateSpace(
        transition=[[1, 1], [0, 1]],
        observation=[1, 0],
        process_noise=[0.01, 0.01],
        observation_noise=4,
        control=[0.5, 1],
    )
    z = model.simulate(60, controls=push)[1][:57, 0]
    pd.DataFrame({"push": push, "metres": np.r_[z, [np.nan] * 3]}).to_csv("s.csv", index=False)
    assert_allclose(
        table_of(run("smooth s.csv --model cart.toml"))["speed"],
        model.smooth(z, controls=push[:57]).means[:, 1],
    )
    assert run("fit s.csv --model cart.toml --out cart.npz").exit_code == 0
    learned = kalman.fit(z, model, controls=push[:57]).model
    assert_allclose(
        table_of(run("forecast s.csv --model cart.npz --plot f.png"))["forecast"],
        learned.forecast(z, 3, controls=push),
    )
    expected = kalman.structural(z, regressors=push[:57]).forecast(z, 3, regressors=push)
    assert_allclose(table_of(run("forecast s.csv --regressors push"))["forecast"], expected)


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("a,b\n1,2\n3,5\n", "fit s.csv", "for one column"),
        ("date,v\n01/02/2020,1\n01/03/2020,2\n", "fit s.csv", "read in two ways"),
        ("year,v\n2001,1\n2001,2\n", "fit s.csv", "'2001' is repeated"),
        ("time,v\n0,1\n1,2\n2.5,2\n", "fit s.csv", "not evenly spaced"),
        ("v\n1\n2\n3\n4\n5\n", "fit s.csv --trend linear", "fits the values exactly"),
        ("", "forecast nile.csv", "--steps"),
        ("", "smooth nile.csv --model cart.toml", "no column 'push'"),
        ("", "smooth nile.csv --model cart.toml --season 4", "cannot go with --model"),
    ],
)
def test_failures(run, text, line, message):
    Path("s.csv").write_text(text)
    result = run(line)
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_inputs_follow_fractional_times(tmp_path, rng):
    push = rng.standard_normal(30)
    values = np.where(np.arange(30) < 27, 3 * push + 1e-3 * rng.standard_normal(30), np.nan)
    file = tmp_path / "series.csv"
    pd.DataFrame({"time": np.arange(30) / 10, "v": values, "u": push}).to_csv(file, index=False)
    result = CliRunner().invoke(app, ["kalman", "forecast", str(file), "--regressors", "u"])
    forecast = pd.read_csv(io.StringIO(result.stdout)).iloc[:, 1]
    np.testing.assert_allclose(forecast, 3 * push[27:], atol=0.01)
