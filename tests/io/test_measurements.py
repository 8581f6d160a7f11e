import numpy as np
import pandas as pd
import pytest

from altmin import InputError
from altmin.io.measurements import Measurements
from altmin.io.output import write_table

TABLE = pd.DataFrame({"a": [0.5, 1.5, 0.1], "b": [2.5, 0.3, 0.7]})


@pytest.mark.parametrize(
    "cells",
    [
        [b"\xff"] * 3,
        [1.5, 2.5, b"\xff"],
        np.array([b"\xff"] * 3),
        pd.Series(["\udcff"] * 3, dtype="O"),
    ],
)
def test_a_column_that_is_not_utf8_is_named(cells):
    table = TABLE.assign(c=cells)
    with pytest.raises(InputError, match=r"column 'c' holds .* not UTF-8"):
        Measurements.of(table)
    assert Measurements.of(table, ["a", "b"]).carried == ["c"]


def test_a_column_that_is_not_utf8_is_not_written_as_text(tmp_path):
    with pytest.raises(InputError, match=r"column 'c' holds .* not UTF-8"):
        write_table(TABLE.assign(c=b"\xff"), tmp_path / "table.csv")


def test_fixed_width_bytes_are_labels():
    assert Measurements.of(TABLE.assign(c=np.array([b"x", b"y", b"z"]))).carried == ["c"]


def test_a_vector_whose_column_was_chosen_is_filled():
    given = np.array([1.0, np.nan, 3.0])
    filled = Measurements.of(given, [0]).filled(np.array([[1.0], [2.0], [3.0]]), None, given)
    assert filled.tolist() == [1.0, 2.0, 3.0]
