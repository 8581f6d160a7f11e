"""`altmin correlation nearest`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

import altmin
from altmin import correlation
from altmin.cli.app import app

MATRIX = np.array(
    [[1, 0.9, 0.7, 0.2], [0.9, 1, -0.4, 0.1], [0.7, -0.4, 1, 0.5], [0.2, 0.1, 0.5, 1]]
)
FULL = ",a,b,c,d\na,1,.9,.7,.2\nb,.9,1,-.4,.1\nc,.7,-.4,1,.5\nd,.2,.1,.5,1\n"
TYPED = {
    "full": FULL,
    "remarks": FULL.replace("\n", ",checked\n"),
    "lower": ",a,b,c,d\na,1,,,\nb,.9,1,,\nc,.7,-.4,1,\nd,.2,.1,.5,1\n",
    "upper": ",a,b,c,d\na,1,.9,.7,.2\nb,,1,-.4,.1\nc,,,1,.5\nd,,,,1\n",
    "short rows": "Stress test\n\n,a,b,c,d\na,1\nb,.9,1\nc,.7,-.4,1\nd,.2,.1,.5,1\n",
    "spaces": "   a  b  c  d\na  1\nb .9  1\nc .7 -.4 1\nd .2 .1 .5 1\n",
    "decimal commas": ";a;b;c;d\na;1\nb;0,9;1\nc;0,7;-0,4;1\nd;0,2;0,1;0,5;1\n",
    "empty diagonal": ",a,b,c,d\na\nb,.9\nc,.7,-.4\nd,.2,.1,.5\n",
    "no diagonal": ",a,b,c\nb,.9\nc,.7,-.4\nd,.2,.1,.5\n",
    "no diagonal, upper": ",b,c,d\na,.9,.7,.2\nb,,-.4,.1\nc,,,.5\n",
    "row labels only": "a,1\nb,.9,1\nc,.7,-.4,1\nd,.2,.1,.5,1\n",
    "bare": "1\n.9,1\n.7,-.4,1\n.2,.1,.5,1\n",
    "bare, padded": "1,,,\n.9,1,,\n.7,-.4,1,\n.2,.1,.5,1\n",
    "bare, upper": "1 .9 .7 .2\n1 -.4 .1\n1 .5\n1\n",
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.csv").write_text(FULL)
    return lambda line: CliRunner().invoke(app, ["correlation", "nearest", *line.split()])


@pytest.mark.parametrize("form", TYPED)
def test_a_matrix_as_people_type_it(run, form):
    Path("m.csv").write_text(TYPED[form])
    result = run("m.csv --json")
    assert result.exit_code == 0, result.output
    fields = json.loads(result.stdout)
    assert_array_equal(fields["matrix"], correlation.nearest(MATRIX).matrix)
    assert fields["labels"] == (None if form.startswith("bare") else list("abcd"))


@pytest.mark.parametrize("form", ["full", "bare"])
@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_the_written_matrix_reads_back_as_valid(run, form, ending):
    Path("m.csv").write_text(TYPED[form])
    assert run(f"m.csv --out x.{ending} --plot x.png").exit_code == 0
    assert Path("x.png").read_bytes().startswith(b"\x89PNG")
    assert "none: the input was valid" in run(f"x.{ending}").stdout


def test_option_files_match_by_label(run):
    Path("w.csv").write_text("name,weight\nd,4\nc,3\nb,2\na,1\n")
    Path("f.csv").write_text(",d,c,b,a\nd,,1,,\nc,,,,\nb,,,,\na,,,,\n")
    result = run("m.csv --weights w.csv --fixed f.csv --lower -0.1 --out r.npz")
    assert result.exit_code == 0, result.output
    expected = correlation.nearest(MATRIX, weights=[1, 2, 3, 4], fixed=MATRIX == 0.5, lower=-0.1)
    assert_allclose(altmin.load("r.npz").matrix, expected.matrix)


@pytest.mark.parametrize("labels", [[0.25, 0.5, 1, 2], ["NA", "EU", "+1", "=x"], [4, 3, 2, 1]])
def test_labels_that_look_like_values_survive_a_round_trip(run, labels):
    pd.DataFrame(MATRIX, labels, labels).to_csv("m.csv")
    assert run("m.csv --out x.csv").exit_code == 0
    fields = json.loads(run("x.csv --json").stdout)
    assert_array_equal(fields["matrix"], correlation.nearest(MATRIX).matrix)
    assert fields["labels"] == [str(label) for label in pd.Index(labels)]


@pytest.mark.parametrize(
    "text", ["1,.9,,.7\n.9,1,,.4\n,,,\n.7,.4,,1\n", ",.9,.7,.2\n,,.4,.3\n,,,.5\n,,,\n"]
)
def test_an_empty_row_keeps_its_place(run, text):
    Path("m.csv").write_text(text)
    assert np.shape(json.loads(run("m.csv --json").stdout)["matrix"]) == (4, 4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (".9\n.7,-.4\n.2,.3,.5\n", "leaves the diagonal out"),
        (FULL.replace(".", "%"), "column 'a' of the matrix is '%9'"),
        (FULL + "total,1,2,3,4\n", "5 rows and 4 columns"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(run, text, message):
    Path("m.csv").write_text(text)
    assert message in run("m.csv").stderr


@pytest.mark.parametrize(
    "text", ["1\n2\n3\n4\n", "d,4\na,1\nb,2\nc,3\n", ",0\nd,4\na,1\nb,2\nc,3\n", "w\n1\n2\n3\n4\n"]
)
def test_plain_weights_and_a_mask_of_words(run, text):
    Path("w.csv").write_text(text)
    pd.DataFrame(MATRIX == 0.5, list("abcd"), list("abcd")).to_csv("f.csv")
    fields = json.loads(run("m.csv --weights w.csv --fixed f.csv --json").stdout)
    expected = correlation.nearest(MATRIX, weights=[1, 2, 3, 4], fixed=MATRIX == 0.5)
    assert_allclose(fields["matrix"], expected.matrix)


def test_raw_data_covariances_and_shrinking(run, rng):
    data = np.where(rng.random((20, 6)) < 0.4, np.nan, rng.standard_normal((20, 6)))
    pd.DataFrame(data, columns=list("uvwxyz")).to_csv("data.csv")
    np.savetxt("c.csv", 4 * MATRIX, delimiter=",")
    for line, expected in {
        "--from-data data.csv": correlation.from_data(data),
        "c.csv --covariance": correlation.nearest_covariance(4 * MATRIX),
        "m.csv --shrink": correlation.shrink(MATRIX),
    }.items():
        assert_allclose(json.loads(run(f"{line} --json").stdout)["matrix"], expected.matrix)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("", 2, "Give either"),
        ("m.csv --upper -0.6", 2, "among the variables"),
        ("m.csv --shrink --rank 2", 2, "--rank does not apply"),
        ("m.csv --out m.csv", 2, "also an input"),
        ("m.csv --max-sweeps 1", 3, "did not converge"),
    ],
)
def test_failures(run, line, status, message):
    result = run(line)
    assert (result.exit_code, message in result.stderr) == (status, True)
