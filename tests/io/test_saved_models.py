import io
import json
import pickle
import zipfile

import numpy as np
import pytest
from fixtures import saved
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import altmin
from altmin import InputError
from altmin.io.archive import read_archive, write_archive
from altmin.loading import _CLASSES

each_kind = pytest.mark.parametrize("kind", _CLASSES)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("saved") / "model.npz"


def members(file):
    with np.load(file) as archive:
        return dict(archive)


def assert_recorded(model, kind):
    found = saved.values(model)
    assert model.kind == kind
    for name, own in json.loads(saved.file_of(kind).with_suffix(".json").read_text()).items():
        is_text = isinstance(own[0], str)
        assert found[name] == (own if is_text else pytest.approx(own, rel=1e-6, abs=1e-9)), name


@each_kind
def test_a_file_of_format_1_opens_whole_and_can_be_saved_again(kind, path):
    assert saved.file_of(kind).exists(), "Add this kind to tests/fixtures/saved.py, and run it."
    model = altmin.load(saved.file_of(kind))
    assert_recorded(model, kind)
    model.save(path)
    assert_recorded(again := altmin.load(path), kind)
    if kind != "kalman":
        assert again.summary() == model.summary()
        assert json.dumps(again.to_dict()) == json.dumps(model.to_dict())


@each_kind
def test_a_lost_or_misshapen_array_is_named(kind, path):
    arrays = members(saved.file_of(kind))
    for name in set(arrays) - {"header"}:
        rest, own = {key: own for key, own in arrays.items() if key != name}, arrays[name]
        for changed in ({}, {name: own[None]}, {name: np.append(own, 1)}, {name: own.astype(str)}):
            np.savez(path, **rest, **changed)
            with pytest.raises(InputError, match=f"damaged: its array '{name}'"):
                altmin.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version 2.*Upgrade"),
        ({"version": "one"}, "not a model"),
        ({"format": "other"}, "not a model"),
        ({"kind": "wavelet"}, "'wavelet' model"),
        ({"kind": "mixture"}, "damaged mixture model. It lacks"),
        ({"names": ["a"]}, "damaged spatial model"),
        ({"left_out": 3}, "damaged spatial model"),
    ],
)
def test_a_header_that_does_not_fit_is_refused(path, change, message):
    arrays = members(saved.file_of("spatial"))
    np.savez(path, **arrays | {"header": json.dumps(json.loads(str(arrays["header"])) | change)})
    with pytest.raises(InputError, match=message):
        altmin.load(path)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_text("a,b\n1,2\n"),
        lambda path: path.write_bytes(pickle.dumps({"header": 1})),
        lambda path: np.savez(path, a=np.eye(2)),
        lambda path: np.savez(path, header=np.eye(2)),
        lambda path: np.savez(path, header="[1]"),
        lambda path: np.savez(path, header=np.array([{}])),
    ],
)
def test_a_foreign_file_is_refused(path, write):
    write(path)
    with pytest.raises(InputError, match=r"not a (model|whole NPY)"):
        altmin.load(path)


def test_an_array_that_claims_more_than_any_memory_is_refused(path):
    claim = io.BytesIO()
    shape = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 10**9)}
    np.lib.format.write_array_header_1_0(claim, shape)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("values.npy", claim.getvalue())
    with pytest.raises(InputError, match="memory"):
        altmin.load(path)


plain = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()


@given(
    st.recursive(
        plain, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=5
    ),
    st.dictionaries(
        st.sampled_from(["a", "b c", "ö"]),
        npst.arrays(npst.scalar_dtypes(), npst.array_shapes(min_dims=0, min_side=0, max_side=3)),
    ),
)
def test_any_header_and_arrays_come_back_as_they_were(path, entry, arrays):
    write_archive(path, "test", {"entry": entry}, arrays)
    kind, header, found = read_archive(path)
    assert (kind, header["entry"], list(found)) == ("test", entry, list(arrays))
    for name, array in arrays.items():
        np.testing.assert_array_equal(found[name], array, strict=True)


def assert_refused_or_same(path, content, whole):
    path.write_bytes(content)
    try:
        found = read_archive(path)
    except InputError:
        return
    np.testing.assert_equal(found, whole)


@settings(max_examples=200)
@given(st.sampled_from(list(_CLASSES)), st.integers(1, 255), st.data())
def test_a_cut_or_changed_file_is_refused_or_the_same(path, kind, flip, data):
    content, whole = bytearray(saved.file_of(kind).read_bytes()), read_archive(saved.file_of(kind))
    # Counted from the end, where the list of members has no checksum.
    place = len(content) - data.draw(st.integers(1, len(content)))
    assert_refused_or_same(path, content[:place], whole)
    content[place] ^= flip
    assert_refused_or_same(path, content, whole)


def test_no_bit_outside_the_checksums_changes_a_large_array_or_drops_one(path):
    write_archive(path, "test", {}, {"large": np.arange(2000.0), "last": np.ones(1)})
    content, whole = path.read_bytes(), read_archive(path)
    start = content.index(b"\x93NUMPY", content.index(b"large.npy"))
    for place in [*range(start, start + 24), *range(content.index(b"PK\1\2"), len(content))]:
        for flip in (2, 64):
            changed = bytearray(content)
            changed[place] ^= flip
            assert_refused_or_same(path, changed, whole)
