"""Files other than a command's main table, as people save them."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import altmin
from altmin.cli.app import app

FILMS = ["Big Fish", "Pulp Fiction", "Good, the Bad", "Up"]


def run(command):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert (result.exit_code, result.stderr) == (0, "")
    return result.stdout


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "content",
    [
        "Big Fish\nPulp Fiction\n",
        "film\r\nBig Fish\r\n\r\nPulp Fiction\r\n",
        '"Big Fish"\n"Pulp Fiction"\n',
        "year;Film\n2003;Big Fish\n1994;Pulp Fiction\n",
        "film,year\nBig Fish,2003\nPulp Fiction,1994\n",
    ],
)
def test_a_list_of_ids_keeps_their_spaces_and_finds_their_column(rng, content):
    rows = [(user, film, rng.integers(1, 6)) for user in range(6) for film in FILMS]
    ratings = pd.DataFrame(rows, columns=["user", "film", "rating"])
    altmin.completion.fit(ratings, rank=1, regularization=1).save("model.npz")
    Path("films.csv").write_text(content)
    lists = run("completion recommend model.npz --users 0 --include-seen --allow films.csv")
    assert sorted(pd.read_csv(io.StringIO(lists))["item"]) == FILMS[:2]


def test_the_sheet_option_settles_a_workbook_of_weights():
    matrix, weights = np.array([[1, 1, 0], [1, 1, 1], [0, 1, 1.0]]), np.array([1.5, 2.5, 9.5])
    with pd.ExcelWriter("weights.xlsx") as book:
        for name, own in (("old", weights[::-1]), ("new", weights)):
            pd.DataFrame({"weight": own}).to_excel(book, sheet_name=name, index=False)
    np.savetxt("matrix.csv", matrix, "%.1f", ",")
    printed = run("correlation nearest matrix.csv --weights weights.xlsx --sheet new --json")
    expected = altmin.correlation.nearest(matrix, weights=weights).matrix
    np.testing.assert_allclose(json.loads(printed)["matrix"], expected)


def test_a_table_with_no_header_is_filled_without_gaining_one():
    altmin.mixture.Model([1], [[0, 7]], [np.eye(2)]).save("model.npz")
    Path("rows.csv").write_text("0.5,\n1.5,2.5\n")
    assert run("mixture impute model.npz rows.csv") == "0.5,7\n1.5,2.5\n"
