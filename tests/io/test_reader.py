import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from altmin import InputError, read_table
from altmin.io.output import atomic_file
from altmin.io.tables import numeric_columns

CLEAN = "date,site,Köln\n2020-01-13,007,1234.5\n2020-01-14,7,\n2020-01-15,NA,-0.25\n"
TABLE = pd.DataFrame(
    {
        "date": pd.to_datetime(["2020-01-13", "2020-01-14", "2020-01-15"]),
        "site": ["007", "7", "NA"],
        "Köln": [1234.5, np.nan, -0.25],
    }
)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

SAVED_AS = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "UTF-16 tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "decimal commas": GERMAN.encode(),
    "thousands points": GERMAN.replace("1234", "1.234").encode(),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').encode(),
    "titles": f"Air quality, daily\n\nSource: us\n{GERMAN}".encode(),
    "padded title": f"Air quality,,\n,,\n{CLEAN},,\n\n".encode(),
    "comments": f"# exported\n{CLEAN}# end".encode(),
    "commented row": f"{CLEAN}#2020-01-16,8,1\nSource: us\n".encode(),
    "separator line": f"sep=;\n{GERMAN}".encode(),
    "trailing separators": CLEAN.replace("\n", ",\n").encode(),
    "spaces around": CLEAN.replace(",", " , ").encode(),
    "aligned with spaces": CLEAN.replace("7,\n", "7,NA\n").replace(",", "   ").encode(),
    "gap spelled out": CLEAN.replace("7,\n", "7,#N/A\n").encode(),
    "typographic minus": CLEAN.replace("-0.25", "−0.25").encode(),
    "day first": CLEAN.replace("2020-01-13", "13.01.2020")
    .replace("2020-01-14", "14.01.2020")
    .replace("2020-01-15", "15.01.2020")
    .encode(),
}


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return write_and_read


def assert_clean(table):
    pd.testing.assert_frame_equal(table, TABLE, check_dtype=False)


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, form):
    assert_clean(read(SAVED_AS[form]))


def test_other_formats_read_as_the_clean_file(read, tmp_path):
    assert_clean(read(gzip.compress(CLEAN.encode()), "table.csv.gz"))
    assert_clean(read(TABLE.to_parquet(), "table.parquet"))
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="Read me", index=False)
        TABLE.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    assert_clean(read_table(tmp_path / "book.xlsx"))


def test_a_spreadsheet_error_is_reported_unless_it_means_a_gap(tmp_path):
    pd.DataFrame({"a": [1.234, "#N/A", 3], "b": [1, 2, "#DIV/0!"]}).to_excel(tmp_path / "a.xlsx")
    table = read_table(tmp_path / "a.xlsx")
    np.testing.assert_array_equal(table["a"], [1.234, np.nan, 3])
    with pytest.raises(InputError, match=r"Row 3, column 'b'.*#DIV/0!"):
        numeric_columns(table, "the table")


def test_arrays_are_read_and_a_choice_between_them_is_asked_for(tmp_path):
    np.save(tmp_path / "one.npy", np.eye(2))
    np.savez(tmp_path / "two.npz", a=np.eye(2), b=np.ones((1, 2)))
    np.testing.assert_array_equal(read_table(tmp_path / "one.npy"), np.eye(2))
    np.testing.assert_array_equal(read_table(tmp_path / "two.npz", sheet="b"), [[1, 1]])
    with pytest.raises(InputError, match=r"'a', 'b'.*--sheet"):
        read_table(tmp_path / "two.npz")


@given(
    arrays(
        float,
        st.tuples(st.integers(1, 5), st.integers(1, 4)),
        elements=st.floats(allow_infinity=False),
    ),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ",")]),
)
def test_numbers_survive_a_round_trip_exactly(tmp_path_factory, values, dialect):
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    table = pd.DataFrame(values).add_prefix("v").assign(half=0.5)
    table.to_csv(path, sep=dialect[0], decimal=dialect[1], index=False)
    np.testing.assert_array_equal(read_table(path), table)


def test_a_first_row_of_numbers_is_data_unless_it_names_the_columns(read):
    assert read("1,0.5\n0.5,1\n").shape == (2, 2)
    assert list(read("11,12,13\n0.5,1.5,2.5\n").columns) == ["11", "12", "13"]
    assert read("1,2\n3,4\n", header=False).shape == (2, 2)


def test_a_header_without_a_name_for_the_row_labels_lines_up(read):
    assert read('a "b c"\nr1 1.5 2\nr2 3 4\n')["b c"].tolist() == [2, 4]


def test_options_settle_what_the_file_leaves_open(read):
    assert read("a;b\n1.234;5\n", decimal=",")["a"][0] == 1234
    assert read("a::b\n1::2\n", separator="::")["b"][0] == 2
    assert read("a,b\n-999.0,?\n1,2\n", missing=[-999, "?"]).count().tolist() == [1, 1]


def test_one_instant_in_two_time_zones_is_one_time(read):
    table = read("time,a\n2020-01-01T01:00:00+01:00,1\n2020-01-01T00:00:00Z,2\n")
    assert table["time"].nunique() == 1


def test_dates_that_could_be_read_two_ways_stay_text(read):
    assert read("date,a\n01/02/2024,1\n01/03/2024,2\n")["date"].tolist() == [
        "01/02/2024",
        "01/03/2024",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a;b\n1.234;5\n", r"'1\.234'.*--decimal"),
        ("1,2\n3,4\n", "header="),
        ("a,b,c\n" + "1,2,3\n" * 9 + "\n4,5\n", "Line 12 has 2 cells"),
        (bytes(range(256)), "not text"),
    ],
)
def test_an_unreadable_or_ambiguous_file_gets_its_reason(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.parquet", "a.xlsx", "a.npz"])
def test_a_missing_or_mislabelled_file_is_named(read, tmp_path, name):
    with pytest.raises(InputError, match=name):
        read_table(tmp_path / name)
    with pytest.raises(InputError, match=name):
        read(CLEAN, name)


def test_a_cell_that_is_not_a_number_is_reported_and_never_a_gap(read):
    with pytest.raises(InputError, match=r"Row 2, column 'b'.*'2,5x'"):
        numeric_columns(read("a;b\n1,5;1,5\n2;2,5x\n"), "the table")


def test_a_failed_write_leaves_the_earlier_file_whole(tmp_path):
    def fill_the_disk():
        with atomic_file(tmp_path / "model") as stream:
            stream.write(b"new")
            raise OSError(28, "No space left on device")

    (tmp_path / "model").write_text("old")
    with pytest.raises(InputError, match="No space"):
        fill_the_disk()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
