import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import altmin
from altmin.cli.app import app

import textbook

RISKY = {"001": "=1+1", "002": "<script>$x"}
OBSERVATIONS, SITES = textbook.tables(n_times=60)
OBSERVATIONS, SITES = OBSERVATIONS.rename(columns=RISKY), SITES.rename(index=RISKY)


def run(line):
    return CliRunner().invoke(app, ["spatial", *line.split()], catch_exceptions=False)


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    OBSERVATIONS.to_csv("obs.csv")
    SITES.to_csv("sites.csv")
    (SITES[2:4] + 0.5).to_csv("new.csv")
    assert run("fit obs.csv --sites sites.csv --out model.npz").exit_code == 0
    return altmin.load("model.npz")


def test_predict_prints_what_the_library_gives(model):
    table = pd.read_csv(io.StringIO(run("predict model.npz obs.csv --at new.csv").stdout))
    values, std = model.predict(OBSERVATIONS, SITES[2:4] + 0.5, return_std=True)
    assert list(table.columns) == ["date", "site", "x", "y", "value", "std"]
    np.testing.assert_allclose(table[["value", "std"]].T, [values.stack(), std.stack()])


def test_predict_maps_one_time_on_a_grid(model):
    run("predict model.npz obs.csv --grid 9 --time 2020-01-05 --out map.parquet --plot map.png")
    expected = model.predict(OBSERVATIONS[4:5], altmin.spatial.grid(SITES, 9)).iloc[0]
    np.testing.assert_allclose(pd.read_parquet("map.parquet")["value"], expected)
    assert Path("map.png").stat().st_size > 5000


def test_impute_writes_a_full_table_whose_labels_stay_text(model):
    run("impute model.npz obs.csv --out full.csv --std-out std.csv")
    full, std = (pd.read_csv(name, index_col="date") for name in ("full.csv", "std.csv"))
    assert full.columns[0] == "'=1+1"
    np.testing.assert_allclose([full, std], model.impute(OBSERVATIONS, return_std=True))


def test_validate_and_compare_print_json(model):
    printed = json.loads(
        run("validate model.npz obs.csv --json --out by_site.csv --plot v.png").stdout
    )
    assert printed["rmse"] == pytest.approx(model.validate(OBSERVATIONS).rmse)
    assert "'=1+1" in Path("by_site.csv").read_text()
    ranking = json.loads(run("compare obs.csv --sites sites.csv --json").stdout)
    assert ranking["flexible"]["loglik"] == pytest.approx(model.loglik)


def test_simulate_gives_the_librarys_draws(model):
    free = pd.read_csv(
        io.StringIO(run("simulate model.npz --draws 3 --seed 4").stdout), index_col=0
    )
    np.testing.assert_allclose(free, model.simulate(SITES, 3, seed=4))
    run("simulate model.npz --at new.csv --draws 2 --given obs.csv --out draws.csv")
    assert pd.read_csv("draws.csv").shape == (120, 4)
    assert run("simulate model.npz --grid 2").stdout.split()[0] == "draw,site,x,y,value"


def test_fit_passes_its_options_on():
    line = "fit obs.csv --sites sites.csv --curve exponential --anisotropy --variances site"
    line += " --covariates x --trend --transform sqrt --json"
    options = {
        "anisotropy": True,
        "variances": "site",
        "covariates": "x",
        "trend": True,
        "transform": "sqrt",
    }
    expected = altmin.spatial.fit(OBSERVATIONS, SITES, curve="exponential", **options)
    assert json.loads(run(line).stdout)["loglik"] == pytest.approx(expected.loglik)


def test_the_report_stands_alone_and_its_labels_stay_text():
    run("fit obs.csv --sites sites.csv --report report.html")
    page = Path("report.html").read_text("utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict model.npz obs.csv", "--at or --grid"),
        ("predict model.npz obs.csv --grid 3 --time 1999", "no time '1999'"),
        ("impute model.npz obs.csv --out obs.csv", "also an input"),
        ("impute model.npz obs.csv --out full.xlsx", ".csv"),
        ("validate obs.csv obs.csv", "Cannot load"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(line, message):
    result = run(line)
    assert result.exit_code == 2
    assert message in result.stderr
