"""A random table, saved in a random way, reads back as it was."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from altmin import read_table

NAMES = ["Köln", "Größe", "wind speed", "PM2.5", "t (°C)", "café", "x"]
WORDS = ["Zürich", "New York", "São Paulo", "O'Hare", 'the "Rock"', "Lyon, Bron", "a;b", "007"]
CELLS = {
    "real": st.floats(-1e9, 1e9) | st.just(np.nan),
    "whole": st.integers(-(10**9), 10**9),
    "text": st.sampled_from(WORDS),
    "date": st.dates(pd.Timestamp("1900").date(), pd.Timestamp("2100").date()),
}


@st.composite
def tables(draw):
    names = draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=4, unique=True))
    count = draw(st.integers(1, 12))
    kinds = [CELLS[draw(st.sampled_from(list(CELLS)))] for _ in names]
    columns = [draw(st.lists(kind, min_size=count, max_size=count)) for kind in kinds]
    # A number that shows the decimal mark, so that no file is ambiguous.
    return dict(zip(names, columns, strict=True)) | {"half": [0.5] * count}


@settings(max_examples=120)
@given(
    table=tables(),
    marks=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", "|.", ",,"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    gap=st.sampled_from(["", "NA", "#N/A", "null"]),
    is_packed=st.booleans(),
)
def test_a_table_reads_back_equal(
    tmp_path_factory, table, marks, encoding, ending, quoting, gap, is_packed
):
    def written(cell):
        if isinstance(cell, float):
            return gap if np.isnan(cell) else repr(cell).replace(".", marks[1])
        return cell

    text = io.StringIO()
    writer = csv.writer(text, delimiter=marks[0], lineterminator=ending, quoting=quoting)
    writer.writerows([table, *(map(written, row) for row in zip(*table.values(), strict=True))])
    content = text.getvalue().encode(encoding)
    path = tmp_path_factory.getbasetemp() / ("table.csv" + ".gz" * is_packed)
    path.write_bytes(gzip.compress(content) if is_packed else content)

    found = read_table(path)
    assert list(found) == list(table)
    for name, cells in table.items():
        column = found[name].dt.date if found[name].dtype.kind == "M" else found[name]
        np.testing.assert_equal(column.tolist(), cells)


@pytest.mark.parametrize("separator", ",;\t")
def test_a_row_may_be_longer_than_the_csv_modules_longest_cell(tmp_path, separator):
    names = [f"{'station' * 150}{number}" for number in range(130)]
    rows = (names, ["0.5"] * 130, ["1.5"] * 130)
    (tmp_path / "wide.csv").write_text("\n".join(map(separator.join, rows)))
    assert read_table(tmp_path / "wide.csv").to_dict("list") == {own: [0.5, 1.5] for own in names}


def test_a_mark_inside_every_rows_text_is_not_the_separator(tmp_path):
    (tmp_path / "films.csv").write_text("film,genres,year\n" + "Up,Drama|Comedy,2009\n" * 12)
    assert read_table(tmp_path / "films.csv").iloc[0].tolist() == ["Up", "Drama|Comedy", 2009]
