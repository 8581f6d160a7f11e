"""Too little memory, a full disk and Ctrl-C."""

import gzip
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from fixtures import saved
from typer.testing import CliRunner

from altmin.cli.app import app
from altmin.core import resources

import textbook

resource = pytest.importorskip("resource")
FIT = "spatial fit wide.csv --sites sites.csv"
FACTORS = "completion fit ratings.csv --rank 1 --regularization 1"


def run(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False)


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def assert_refused(result, *words):
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1), result.stderr
    assert all(word in result.stderr for word in words), result.stderr


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    observations, sites = textbook.tables()
    observations.to_csv("wide.csv")
    sites.to_csv("sites.csv")
    saved.ROWS.to_csv("rows.csv", index=False)
    saved.ROWS.melt(ignore_index=False).rename_axis("user").to_csv("ratings.csv")
    for kind in ("spatial", "mixture", "kalman"):
        Path(f"{kind}.npz").write_bytes(saved.file_of(kind).read_bytes())


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(resources, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(resources, "available_memory", lambda: 2**22)


@pytest.mark.usefixtures("little_memory")
@pytest.mark.parametrize(
    "command",
    [
        "spatial fit many.npy --sites places.npy",
        "spatial compare many.npy --sites places.npy",
        "spatial predict spatial.npz rows.csv --grid 100000",
        "spatial simulate spatial.npz --draws 1000000000",
        "covariance fit square.npy --basis toeplitz",
        "correlation nearest --from-data many.npy",
        "mixture fit many.npy -k 2",
        "kalman forecast rows.csv --columns c --model kalman.npz --steps 1000000000",
    ],
)
def test_a_job_beyond_memory_is_refused_with_its_estimate(rng, command):
    np.save("many.npy", rng.normal(size=(6, 600)))
    np.save("places.npy", rng.random((600, 2)))
    np.save("square.npy", np.eye(100))
    result = run(command)
    assert_refused(result, "needs about", "GB of memory")
    assert "Cannot read" not in result.stderr


def _stray_cell(name):
    import openpyxl

    book = openpyxl.Workbook()
    book.active.append([1.5, 2.5, 3.5])
    book.active.cell(1000, 100, 1)
    book.save(name)


def _repeated_text(name):
    texts = pa.DictionaryArray.from_arrays(np.zeros(5000, np.int32), ["x" * 5000])
    pyarrow.parquet.write_table(pa.table({"a": texts}), name, store_schema=False)


SMALL_BUT_LARGE = {
    "zeros.npz": lambda name: np.savez_compressed(name, np.zeros((1000, 1000))),
    "bytes.npy": lambda name: np.save(name, np.zeros((1000, 1000), np.int8)),
    "zeros.csv.gz": lambda name: Path(name).write_bytes(gzip.compress(b"0,0\n" * 10**6)),
    "cells.csv": lambda name: Path(name).write_text("0,0\n" * 50_000),
    "zeros.parquet": lambda name: pd.DataFrame({"a": np.zeros(10**6)}).to_parquet(name),
    "text.parquet": _repeated_text,
    "stray.xlsx": _stray_cell,
}


@pytest.mark.usefixtures("little_memory")
@pytest.mark.parametrize("name", SMALL_BUT_LARGE)
def test_a_file_that_would_unpack_beyond_memory_is_refused(name):
    SMALL_BUT_LARGE[name](name)
    assert_refused(run(f"mixture fit {name}"), f"Cannot read {name}", "GB of memory")


@pytest.mark.usefixtures("little_memory")
def test_so_is_a_model():
    np.savez_compressed("large.npz", np.zeros(10**6))
    assert_refused(run("spatial simulate large.npz"), "Cannot load", "GB of memory")


def test_a_containers_limit_counts(monkeypatch):
    monkeypatch.setattr(resources, "_CONTAINER_LIMIT", limit := Path("memory.max"))
    limit.write_text("1000\n")
    assert resources.available_memory() == 0
    limit.write_text("max\n")
    assert resources.available_memory() > 0


@contextmanager
def full_disk():
    """Writes stop short at 40 bytes. Python ignores the signal that comes with that."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (40, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    "command",
    [
        f"{FIT} --out earlier.npz",
        f"{FIT} --plot earlier.jpg",
        "spatial impute spatial.npz rows.csv --std-out earlier.csv",
        "mixture predict mixture.npz rows.csv --out earlier.parquet",
        f"{FACTORS} --lists earlier",
        f"{FACTORS} --checkpoint earlier.npz",
    ],
)
def test_a_full_disk_leaves_the_earlier_output_whole(command):
    assert run(command).exit_code == 0
    before = files()
    with full_disk():
        result = run(command)
    assert_refused(result, "Cannot write earlier")
    assert files() == before


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("writer", ["atomic_file('rows.csv')", "atomic_folder('lists')"])
def test_a_signal_that_ends_the_process_leaves_no_draft(stop, writer):
    Path("lists").mkdir()
    Path("lists/part-00000.parquet").write_text("earlier")
    before = files()
    script = (
        "import signal; from altmin.io import output\n"
        "signal.signal(signal.SIGINT, signal.SIG_DFL)\n"
        f"with output.{writer}: signal.raise_signal({stop:d})"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (-stop, 1)
    assert result.stderr.startswith("Interrupted while writing")
    assert files() == before


def test_a_model_of_another_kind_is_named():
    assert_refused(run("spatial simulate mixture.npz"), "not a spatial model, but a mixture one")


def test_a_model_is_not_saved_under_a_tables_name():
    assert_refused(run(f"{FIT} --out model.csv"), "saves the model")
