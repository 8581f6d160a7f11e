import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import altmin
from altmin.cli.app import app

import textbook

FIT = ["spatial", "fit", "wide.csv", "--sites", "sites.csv"]


def run(*arguments):
    return CliRunner().invoke(
        app, [str(argument) for argument in arguments], catch_exceptions=False
    )


@pytest.fixture(autouse=True)
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    observations, sites = textbook.tables()
    observations.to_csv("wide.csv")
    sites[::-1].to_csv("sites.csv")
    return observations, sites


def test_fit_prints_saves_and_draws_what_the_library_gives(tables):
    expected = altmin.spatial.fit(*tables)
    result = run(*FIT, "--out", "model.npz", "--plot", "fit.png")
    assert (result.exit_code, result.stdout) == (0, expected.summary() + "\n")
    np.testing.assert_allclose(altmin.load("model.npz").covariance(), expected.covariance())
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("form", ["wide", "long", "coded gaps", "arrays", "no header"])
def test_json_has_the_models_attributes_for_every_form_of_input(tables, form):
    observations, sites = tables
    observations.melt(ignore_index=False, value_name="ozone").assign(flag=1).to_csv("long.csv")
    observations.to_csv("coded.csv", na_rep="-999")
    np.save("values.npy", observations)
    np.save("places.npy", sites)
    observations.to_csv("bare.csv", header=False, index=False)
    arguments = {
        "wide": ["wide.csv", "--sites", "sites.csv"],
        "long": ["long.csv", "--sites", "sites.csv", "--value", "ozone"],
        "coded gaps": ["coded.csv", "--sites", "sites.csv", "--missing=-999"],
        "no header": ["bare.csv", "--sites", "places.npy"],
        "arrays": ["values.npy", "--sites", "places.npy"],
    }
    printed = json.loads(run("spatial", "fit", *arguments[form], "--json").stdout)
    expected = altmin.spatial.fit(observations, sites)
    assert printed["loglik"] == pytest.approx(expected.loglik)
    assert printed["nugget"] == pytest.approx(expected.nugget)
    assert printed["convergence"]["converged"] is True


def test_a_warning_goes_to_standard_error_once(tables):
    tables[0].assign(**{"003": np.nan}).to_csv("wide.csv")
    result = run(*FIT, "--json", "--plot", "fit.svg")
    assert result.stderr == "Warning: Sites left out of the fit: '003' (no values).\n"
    assert json.loads(result.stdout)["left_out"] == {"003": "no values"}


def test_a_fit_that_does_not_converge_exits_with_3():
    result = run(*FIT, "--max-sweeps", 1)
    assert result.exit_code == 3
    assert "did not converge" in result.stderr


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["--out", "./sites.csv"], "also an input"),
        (["--out", "a.png", "--plot", "a.png"], "another output"),
        (["--out", "nowhere/model.npz"], "no folder"),
        (["--out", "model.npz", "--plot", "fit.doc"], ".png"),
        (["--mean", "median"], "'median'"),
        (["--sites", "absent.csv"], "absent.csv"),
    ],
)
def test_bad_input_gets_one_message_and_status_2_and_changes_no_file(tmp_path, extra, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run(*FIT, *extra)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("name", ["irish_wind", "midwest_ozone", "german_pm10", "noaa_tmax"])
def test_real_networks_converge_with_default_options(name):
    observations, sites = textbook.real_files(name)
    result = run("spatial", "fit", observations, "--sites", sites, "--json")
    assert (result.exit_code, result.stderr) == (0, "")
    assert json.loads(result.stdout)["convergence"]["status"] == "converged"


def test_the_demo_finds_its_truth_and_the_command_it_suggests_repeats_the_fit():
    from altmin.experiments import demo

    printed = run("demo").stdout
    assert printed.startswith(run(*printed.splitlines()[-1].split()[1:]).stdout)
    assert demo.run(Path("altmin-demo")).error < 0.05


def test_the_demo_keeps_off_a_users_own_files():
    before = Path("sites.csv").read_text()
    assert run("demo", "--out", ".").exit_code == 2
    assert Path("sites.csv").read_text() == before


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "altmin", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "numba", "pandas", "matplotlib", "sklearn"}


def test_the_command_prints_on_an_ascii_terminal():
    environment = {**os.environ, "PYTHONIOENCODING": "ascii"}
    result = subprocess.run(
        [sys.executable, "-m", "altmin", *FIT], capture_output=True, env=environment
    )
    assert result.returncode == 0
    assert b"converged" in result.stdout
