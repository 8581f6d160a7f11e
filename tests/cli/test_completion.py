"""`altmin completion`."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import altmin
from altmin.cli.app import app

from textbook import real_folder


@pytest.fixture
def table(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    i, j = np.nonzero(rng.random((50, 30)) < 0.5)
    values = np.round(3 + np.sin(i) * np.cos(j) * 2)
    table = pd.DataFrame(
        {"who": i + 1, "what": [f"{k:03}" for k in j], "stars": values.astype(int)}
    )
    table.to_csv("r.csv", index=False)
    return table


def run(line):
    return CliRunner().invoke(app, ["completion", *line.split()])


def printed(line):
    return pd.read_csv(
        io.StringIO(run(line).stdout), dtype=dict.fromkeys(["what", "item", "similar"], str)
    )


def test_the_commands_give_what_the_library_does(table):
    model = altmin.completion.fit(table)
    fields = json.loads(run("fit r.csv --json --out m.npz --plot p.png").stdout)
    assert (fields["rank"], fields["held_out"]) == (model.rank, pytest.approx(model.held_out))
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    found = printed("predict m.npz r.csv --std")
    assert_allclose(found[["prediction", "std"]].T, model.predict(table, return_std=True))
    Path("deny.txt").write_text("001\n002\n")
    expected = model.recommend([3, 4], 5, deny=["001", "002"])
    pd.testing.assert_frame_equal(
        printed("recommend m.npz --users 3,4 -n 5 --deny deny.txt"), expected
    )
    pd.testing.assert_frame_equal(printed("similar m.npz --items 007"), model.similar("007"))
    scores = json.loads(run("evaluate m.npz r.csv --json").stdout)
    assert scores["rmse"] == pytest.approx(altmin.completion.evaluate(model, table).rmse)
    Path("new.csv").write_text("=me,001,5\n=me,004,1\n")
    assert printed("recommend m.npz --fold-in new.csv")["user"].tolist() == ["'=me"] * 10


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("prefix", ["", "u"])
@pytest.mark.parametrize("separator", [",", ";", "\t", " ", "::"])
def test_no_row_is_lost_in_any_layout(table, header, index, prefix, separator):
    table["who"] = prefix + table["who"].astype(str)
    Path("r.txt").write_text(
        table.to_csv(header=header, index=index, index_label="id").replace(",", separator)
    )
    fields = json.loads(run("fit r.txt --json --rank 1 --regularization 1").stdout)
    assert (fields["n_users"], fields["n_items"], fields["n_entries"]) == (50, 30, len(table))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b,c\n", "no rows"),
        ("a,b,c\n1,2,3\n,3,4\n", "Row 2 has no user"),
        ("a,b,c\n1,2,3\n1,3,x\n", "Row 2"),
    ],
)
def test_bad_files(table, text, message):
    Path("bad.csv").write_text(text)
    result = run("fit bad.csv")
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_impute_keeps_the_layout(table):
    rows = "".join(f"r{k},{k / 2},{k + 0.5}\n" for k in range(30))
    Path("t.csv").write_text(f"name,a,b\n{rows}007,3.0,\n")
    assert run("impute t.csv --out full.csv --std-out std.csv").exit_code == 0
    assert altmin.read_table("full.csv").iloc[-1].tolist() == [
        "007",
        3,
        pytest.approx(6.5, abs=0.05),
    ]
    assert altmin.read_table("std.csv")["b"].iloc[-1] < 0.5


@pytest.mark.parametrize(
    ("line", "shape"),
    [
        ("movielens-latest-small.csv.gz", (610, 9724, 100_836)),
        ("movietweetings-100k.dat.gz", (16_554, 10_506, 100_000)),
        ("online-retail.tsv.gz --implicit --rank 16", (4372, 3684, 267_615 - 1503 - 892)),
    ],
)
def test_real_files_load_as_they_are(line, shape):
    fields = json.loads(run(f"fit --json {real_folder('ratings')}/{line}").stdout)
    assert (fields["n_users"], fields["n_items"], fields["n_entries"]) == shape


@pytest.mark.parametrize(
    "spelling", ["{}.{}", "-461168601842738{}9{:02}", "200{}.{}.1", "{}E{}", "None{}{}"]
)
def test_ids_stay_as_they_are_written(table, spelling):
    table["what"] = [spelling.format(k % 2 + 1, k // 2 + 1) for k in table["what"].astype(int)]
    table.assign(land="NA", version="1.10").to_csv("r.csv", index=False)
    assert json.loads(run("fit r.csv --json --out m.npz").stdout)["n_items"] == 30
    result = run("predict m.npz r.csv")
    assert not result.stderr
    lines = [line.rpartition(",")[0] for line in result.stdout.splitlines()]
    assert lines == Path("r.csv").read_text().splitlines()
    assert run("impute r.csv --columns who,stars").stdout == Path("r.csv").read_text()


def test_whole_ids_may_be_written_with_a_point(table):
    run("fit r.csv --out m.npz")
    table.astype({"who": float}).to_csv("dotted.csv", index=False)
    assert run("predict m.npz dotted.csv").stdout == run("predict m.npz r.csv").stdout
