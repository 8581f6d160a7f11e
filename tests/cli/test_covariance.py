import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import altmin
from altmin.cli.app import app
from altmin.experiments.reference import BASIS, CASES, SITES

SAMPLE = CASES[0].sample_cov


def run(line):
    return CliRunner().invoke(app, ["covariance", *line.split()], catch_exceptions=False)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ids = pd.Index(range(101, 121), name="site")
    pd.DataFrame(SAMPLE, ids, ids).to_csv("labelled.csv")
    np.savetxt("bare.csv", SAMPLE, delimiter=",")
    pd.DataFrame(SITES, ids, ["x", "y"])[::-1].to_csv("reversed.csv")
    pd.DataFrame(SITES, ids, ["x", "y"]).to_csv("sites.csv")
    pd.DataFrame(SAMPLE).where(np.tri(20, dtype=bool)).add_prefix("V").set_axis(
        range(1, 21)
    ).to_csv("half.csv")
    pd.DataFrame(SAMPLE).add_prefix("s", axis=0).to_csv("rows.csv", header=False)
    names = [f"s{i}" for i in range(20)]
    pd.DataFrame(SAMPLE, columns=names).assign(name=names).to_csv("last.csv", index=False)
    np.savez("named.npz", **dict(zip("abcd", BASIS, strict=True)))
    np.savez("stack.npz", basis=BASIS)


@pytest.mark.parametrize(
    "line",
    [
        "labelled.csv --sites reversed.csv",
        "bare.csv --sites sites.csv --method ccp --start 4,0,0,0",
        "labelled.csv --basis named.npz",
        "bare.csv --basis stack.npz",
        "last.csv --basis stack.npz",
        "half.csv --basis stack.npz",
        "rows.csv --basis stack.npz --no-header",
    ],
)
def test_every_source_of_the_basis_gives_the_reference_fit(line):
    printed = json.loads(run(f"fit {line} --json --out fit.npz --plot fit.png").stdout)
    assert printed["objective"] == pytest.approx(29.775870, abs=1e-6)
    assert printed["trust_margin"] == pytest.approx(-0.401, abs=1e-3)
    assert altmin.load("fit.npz").coefficients.tolist() == printed["coefficients"]
    assert Path("fit.png").stat().st_size > 5000


def test_named_structures_have_their_closed_forms():
    def coefficients(basis):
        return json.loads(run(f"fit bare.csv --basis {basis} --json").stdout)["coefficients"]

    shared = SAMPLE[np.triu_indices(20, 1)].mean()
    assert coefficients("diagonal") == pytest.approx(SAMPLE.diagonal())
    assert coefficients("exchangeable") == pytest.approx(
        [shared, SAMPLE.diagonal().mean() - shared]
    )
    assert coefficients("toeplitz --size 1") == pytest.approx([SAMPLE.diagonal().mean()])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("bare.csv", "--sites or --basis"),
        ("bare.csv --basis spline", "--sites goes with"),
        ("bare.csv --basis banded", "neither a file"),
        ("rows.csv --basis toeplitz", "--no-header"),
        ("sites.csv --basis toeplitz", "square"),
        ("bare.csv --basis stack.npz --out stack.npz", "also an input"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(line, message):
    result = run(f"fit {line}")
    assert result.exit_code == 2
    assert message in result.stderr


def test_the_study_reports_the_published_values_and_draws_four_figures():
    printed = json.loads(run("study --json").stdout)
    table = pd.DataFrame(printed["table"]).set_index(["case", "estimator"])
    assert table.loc[("(1, 1)", "spectral, bisection"), "f"] == pytest.approx(32.7677, abs=1e-4)
    assert table.loc[("(1, 1)", "flexible curve"), "error_truth"] < 0.03
    assert table["status"].value_counts().to_dict() == {
        "converged": len(table) - 1,
        "infeasible": 1,
    }
    assert len(printed["rounds"]) == 12
    assert len(list(Path("altmin-study").glob("*.png"))) == 4
