import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from altmin import DataWarning, InputError, load, spatial

import textbook

WIDE, SITES = textbook.tables()
LONG = WIDE.melt(ignore_index=False).dropna().reset_index()


@pytest.fixture(scope="module")
def expected():
    return spatial.fit(WIDE.to_numpy(), SITES.to_numpy()).covariance()


def changed(table, row, column, value):
    copy = table.astype(object) if isinstance(value, str) else table.copy()
    copy.iloc[row, column] = value
    return copy


SAME_DATA = {
    "sites in another order": (WIDE, SITES[::-1]),
    "more sites than columns": (WIDE, pd.concat([SITES, SITES.add_prefix("x", axis=0) * np.nan])),
    "date and site columns": (WIDE.reset_index(), SITES.reset_index()),
    "worded times": (
        WIDE.reset_index(drop=True).add_prefix("run ", axis=0).reset_index(names="when"),
        SITES,
    ),
    "parts of dates": (WIDE.reset_index(drop=True).assign(Year=2020, Day=range(30)), SITES),
    "other headers": (
        WIDE,
        SITES.reset_index().set_axis(["Station ID", " Easting (m)", "NORTHING"], axis=1),
    ),
    "long": (LONG, SITES),
    "long, shuffled and repeated": (pd.concat([LONG, LONG]).sample(frac=1, random_state=0), SITES),
    "long, other headers": (LONG.set_axis(["Zeit", "Ort", "Ozon"], axis=1), SITES),
    "long, with coordinates": (
        LONG.join(SITES, on="site").rename(columns={"value": "pm10"}),
        SITES,
    ),
    "long, indexed": (LONG.set_index(["date", "site"])["value"], SITES),
    "long, time last": (LONG.assign(n=LONG["date"].dt.day)[["value", "site", "n"]], SITES),
    "long, value called T": (LONG.rename(columns={"value": "T"}), SITES),
    "long, other dates": (
        LONG.assign(opened=pd.to_datetime(LONG["site"].astype(int), unit="D")),
        SITES,
    ),
    "pivoted": (LONG.pivot(index="date", columns="site"), SITES),
    "nullable array": (WIDE.astype("Float64").astype(object).to_numpy(), SITES),
    "nullable": (WIDE.astype("Float64"), SITES),
    "numbers as text": (WIDE.astype(str), SITES.astype(str)),
    "polars and arrow": (pl.from_pandas(WIDE.reset_index()).lazy(), pa.table(SITES.reset_index())),
    "array and table": (np.ma.masked_invalid(WIDE.to_numpy()), SITES),
    "table and array": (WIDE.reset_index(), SITES.to_numpy()),
}


@pytest.mark.parametrize("form", SAME_DATA)
def test_every_form_of_the_same_data_gives_the_same_labelled_result(expected, form):
    matrix = spatial.fit(*SAME_DATA[form]).covariance()
    np.testing.assert_allclose(matrix.loc[SITES.index, SITES.index], expected, atol=1e-8)


def test_labels_match_by_their_text(expected):
    numbered = WIDE.set_axis(range(1, 9), axis=1)
    matrix = spatial.fit(numbered, SITES.rename(index=lambda name: name[-1])[::-1]).covariance()
    assert list(matrix.columns) == list(range(1, 9))
    np.testing.assert_allclose(matrix, expected)
    with pytest.raises(InputError, match="no coordinates for '1'"):
        spatial.fit(numbered, SITES)


def test_letter_case_counts_only_where_it_tells_sites_apart(expected):
    sites = SITES.set_axis(list("aAbcdefg"))[::-1]
    matrix = spatial.fit(WIDE.set_axis(list("aABCDEFG"), axis=1), sites).covariance()
    np.testing.assert_allclose(matrix, expected)


def test_one_time_may_be_a_vector_a_series_or_a_column():
    values = WIDE.dropna().iloc[0]
    forms = values.to_numpy(), values, values.rename("depth").reset_index()
    logliks = [spatial.fit(form, SITES).loglik for form in forms]
    assert logliks == pytest.approx([logliks[0]] * 3)


NUMBERED = WIDE.set_axis(range(1, 9), axis=1)
SHUFFLED = SITES.set_axis(range(1, 9)).iloc[[3, 0, 6, 1, 7, 4, 2, 5]].reset_index(names="stn")


@pytest.mark.parametrize(
    ("observations", "sites"),
    [
        (NUMBERED, SHUFFLED.assign(FID=range(1, 9))[["FID", "x", "y", "stn"]]),
        (NUMBERED.rename(columns=lambda n: n - 1), SHUFFLED.assign(stn=SHUFFLED["stn"] - 1)),
        (NUMBERED, SHUFFLED.assign(name=list("abcdefgh"))),
        (LONG.assign(site=LONG["site"].astype(int) - 1)[::-1], SITES.to_numpy()),
    ],
)
def test_numbered_sites_get_their_own_coordinates(expected, observations, sites):
    matrix = spatial.fit(observations, sites).covariance()
    np.testing.assert_allclose(matrix.sort_index().sort_index(axis=1), expected, atol=1e-8)


def test_the_summary_says_how_a_long_table_was_read():
    assert "'value' by 'site', 'date', at x, y" in spatial.fit(LONG, SITES).summary()


def test_a_far_outlier_and_repeated_dates_are_pointed_out():
    with pytest.warns(DataWarning, match="5000, at site '002'"):
        spatial.fit(changed(WIDE, 2, 1, 5000.0), SITES)
    with pytest.warns(DataWarning, match="some repeat: '2020-01-01'"):
        spatial.fit(pd.concat([WIDE, WIDE[:1]]), SITES)


def test_empty_stuck_and_copied_sites_are_left_out_by_name(expected):
    table = WIDE.assign(empty=np.nan, stuck=3.5, twin=WIDE["002"])
    table.loc[table["twin"].idxmax(), "twin"] += 0.1
    sites = pd.concat([SITES, SITES[:3].set_axis(["empty", "twin", "stuck"])])
    with pytest.warns(DataWarning, match="'empty'.*'stuck'.*'twin'"):
        model = spatial.fit(table, sites)
    assert list(model.left_out) == ["empty", "stuck", "twin"]
    np.testing.assert_allclose(model.covariance(), expected)


def test_a_column_of_remarks_is_left_out_by_name(expected):
    with pytest.warns(DataWarning, match="'Remarks'"):
        np.testing.assert_allclose(
            spatial.fit(WIDE.assign(Remarks="ok"), SITES).covariance(), expected
        )


LON_LAT = SITES.set_axis(["lon", "lat"], axis=1)
BAD_INPUT = {
    "no coordinates for '003'": (WIDE, SITES.drop("003")),
    r"Row 3 \(2020-01-03\), column '002'.*infinite": (changed(WIDE, 2, 1, np.inf), SITES),
    r"infinite value at \(2, 1\)": (changed(WIDE, 2, 1, np.inf).to_numpy(), SITES),
    r"Row 3.*column '002'.*'<0\.5'": (changed(WIDE, 2, 1, "<0.5"), SITES),
    "'002', the latitude is beyond 90": (WIDE, changed(LON_LAT, 1, 1, 91.0)),
    "'002', the longitude is beyond 360": (WIDE, changed(LON_LAT, 1, 0, 5e5)),
    "'002', a coordinate is missing": (WIDE, changed(SITES, 1, 0, np.nan)),
    "at least three sites": (WIDE.iloc[:, :2], SITES),
    "site label '001' appears more than once": (WIDE, pd.concat([SITES, SITES[:1]])),
    "column label '001' appears more than once": (WIDE.rename(columns={"002": "001"}), SITES),
    "8 columns, but there are 7 sites": (WIDE.to_numpy(), SITES[1:]),
    "need the columns `lon` and `lat`": (WIDE, SITES.set_axis(["a", "b"], axis=1)),
    "one to three coordinates": (WIDE, np.ones((8, 4))),
    "All sites are at one place": (WIDE, SITES * 0),
    "hold no values": (WIDE[:0], SITES),
    "do not vary": (WIDE[:6].fillna(0) * 0 + 0.1, SITES),
    "No two sites": (LONG.assign(date=range(len(LONG))), SITES),
    "two different values": (pd.concat([LONG, LONG[:1].assign(value=0.0)]), SITES),
    "-999, at site '002'.*missing": (changed(WIDE, 2, 1, -999.0), SITES),
    "'Total', which is not a time": (pd.concat([WIDE, WIDE.sum().to_frame("Total").T]), SITES),
    "'', which is not a time": (pd.concat([WIDE, WIDE.sum().to_frame(pd.NaT).T]), SITES),
    "could be 'z', 'qc'": (LONG.rename(columns={"value": "z"}).assign(qc=LONG.index % 2), SITES),
    "'stn', 'n' of the sites could both": (NUMBERED, SHUFFLED.assign(n=range(1, 9))),
    "could each hold the site ids": (NUMBERED[:8].set_axis(range(1, 9)).stack(), SHUFFLED),
    "as an array are numbered from 0": (LONG, SITES.to_numpy()),
    "columns are 'x', 'y_km'": (WIDE, SITES.rename(columns={"y": "y_km"})),
    "column label 'x' appears": (WIDE, SITES[["x", "x", "y"]]),
    "written in different ways": (
        LONG.assign(
            date=LONG["date"]
            .astype(str)
            .mask(LONG["site"] > "004", LONG["date"].dt.strftime("%d/%m/%Y"))
        ),
        SITES,
    ),
    "not a table of columns": ({"a": [1, 2], "b": [1]}, SITES),
    "need a header row": (LONG[1:].set_axis(LONG.iloc[0].astype(str), axis=1), SITES),
    "transpose": (WIDE.T, SITES),
    "Choose units": (WIDE * 1e200, SITES),
    "altmin.read_table": ("observations.csv", SITES),
    "complex": (WIDE.to_numpy() * 1j, SITES),
}


@pytest.mark.parametrize("message", BAD_INPUT)
def test_bad_input_is_refused_with_its_cause(message):
    with pytest.raises(InputError, match=message):
        spatial.fit(*BAD_INPUT[message])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"mean": "site"}, "more than one time"), ({"mean": "median"}, "'median'.*'constant'")],
)
def test_bad_options_are_refused_with_their_cause(options, message):
    with pytest.raises(InputError, match=message):
        spatial.fit(WIDE.dropna()[:1], SITES, **options)


def test_too_many_sites_are_refused_before_any_matrix_is_made(rng):
    with pytest.raises(InputError, match=r"300,000 sites needs about .* GB"):
        spatial.fit(rng.random((2, 300_000)), rng.random((300_000, 2)))


def test_a_model_with_a_numpy_integer_option_can_be_saved(tmp_path):
    model = spatial.fit(WIDE, SITES, harmonics=np.int64(0))
    model.save(tmp_path / "model.npz")
    assert load(tmp_path / "model.npz").summary() == model.summary()


def test_a_basis_size_is_not_ignored():
    values, points, _ = textbook.network()
    with pytest.raises(InputError, match="`basis_size` belongs to a spline"):
        spatial.fit(values, points, basis_size=5)
