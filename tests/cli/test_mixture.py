"""`altmin mixture`."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from typer.testing import CliRunner

import altmin
from altmin.cli.app import app


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    iris = load_iris()
    table = pd.DataFrame(iris.data, columns=list("abcd"))
    table.assign(species=iris.target_names[iris.target]).to_csv("iris.csv")
    return lambda line: CliRunner().invoke(app, ["mixture", *line.split()])


def test_fit_then_predict(run):
    result = run("fit iris.csv -k 3 --json --out m.npz")
    fields = json.loads(result.stdout)
    assert fields["loglik"] == pytest.approx(-180.185477)
    assert fields["carried"] == ["", "species"]
    table = pd.read_csv(io.StringIO(run("predict m.npz iris.csv --probabilities").stdout))
    assert pd.crosstab(table["species"], table["component"]).max(axis=1).sum() == 145
    assert_allclose(table.filter(like="probability_").max(axis=1), table["probability"])
    assert table["logpdf"].sum() == pytest.approx(fields["loglik"])


def test_known_labels_and_imputing(run):
    assert run("fit iris.csv --start species --known --out m.npz").exit_code == 0
    Path("new.csv").write_text("id,d,c,b,a\n007,,1.4,3.4,5\n")
    assert "setosa" in run("predict m.npz new.csv").stdout
    assert run("impute m.npz new.csv").stdout.splitlines()[1].startswith("007,0.2")
    assert run("impute m.npz new.csv --out filled.csv --std-out std.csv").exit_code == 0
    setosa = pd.read_csv("iris.csv")[:50][list("abcd")].cov(ddof=0)
    expected = np.linalg.inv(setosa)[3, 3] ** -0.5
    assert_allclose(pd.read_csv("std.csv").loc[0, list("abcd")], [0, 0, 0, expected], rtol=1e-5)


@pytest.mark.parametrize("columns", ["c", "c,d", "a,b,c,d"])
def test_figures(run, columns):
    result = run(
        f"fit iris.csv -k 1-3 --covariance full,tied --columns {columns} --plot f.png --out m.npz"
    )
    assert "best of 6" in result.stdout
    model = altmin.load("m.npz")
    rows, choice = altmin.plot.clusters(model, altmin.read_table("iris.csv")).axes
    assert len(rows.get_legend().get_texts()) == model.n_components
    assert min(line.get_ydata().min() for line in choice.lines) == pytest.approx(model.bic)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("fit iris.csv -k many", 2, "like 3, 2-6"),
        ("fit iris.csv -k 200", 2, "149 distinct rows"),
        ("fit iris.csv --out labels.csv", 2, "saves the model"),
        ("fit iris.csv --start species --max-sweeps 1", 3, "did not converge"),
        ("predict iris.csv iris.csv", 2, "Cannot load"),
    ],
)
def test_failures(run, line, status, message):
    result = run(line)
    assert (result.exit_code, message in result.stderr) == (status, True)
