"""Saved models: one NPZ archive of arrays, with a JSON header that carries a format version."""

import json
import zipfile
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from altmin.core.errors import InputError
from altmin.core.resources import require_memory
from altmin.io.output import atomic_file

FORMAT_VERSION = 1


def write_archive(
    path: str | PathLike[str], kind: str, header: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    own = {"format": "altmin", "version": FORMAT_VERSION, "kind": kind, "arrays": _contents(arrays)}
    text = json.dumps({**own, **header}, default=np.generic.item)
    with atomic_file(path) as stream:
        np.savez(stream, header=np.array(text), **arrays)


def read_archive(path: str | PathLike[str]) -> tuple[str, dict[str, Any], dict[str, NDArray[Any]]]:
    """The kind of model in the file, its header and its arrays."""
    try:
        arrays = read_arrays(Path(path))
    except (InputError, OSError) as error:
        reason = f"{error.strerror}." if isinstance(error, OSError) else error
        raise InputError(f"Cannot load {path}. {reason}") from error
    found = _contents({name: array for name, array in arrays.items() if name != "header"})
    try:
        header = json.loads(str(arrays.pop("header")))
        is_ours, version, kind = header["format"] == "altmin", header["version"], header["kind"]
        is_newer, listed = version > FORMAT_VERSION, dict(header.pop("arrays", found))
    except (KeyError, TypeError, ValueError):
        is_ours = False
    if not is_ours:
        raise InputError(f"{path} is not a model saved by altmin.")
    if is_newer:
        raise InputError(
            f"{path} has format version {version}, but this altmin reads up to version "
            f"{FORMAT_VERSION}. Upgrade it."
        )
    for name in sorted({*listed, *found}):
        if (seen := found.get(name, "absent")) != (saved := listed.get(name, "absent")):
            raise InputError(f"{path} is damaged: its array {name!r} is {seen}, but was {saved}.")
    return str(kind), header, arrays


def _contents(arrays: Mapping[str, Any]) -> dict[str, str]:
    """Each array's type and shape. A ZIP file's checksums would not show a lost or altered one."""
    plain = {name: np.asarray(array) for name, array in arrays.items()}
    return {name: f"{array.dtype.name} {list(array.shape)}" for name, array in plain.items()}


def read_arrays(file: Path) -> dict[str, NDArray[Any]]:
    """The arrays of an NPZ file by name, or the one array of an NPY file. Never unpickles."""
    with file.open("rb") as stream:
        try:
            if stream.peek().startswith(npy.MAGIC_PREFIX):
                require_memory(file.stat().st_size, "Reading it")
                return {file.stem: npy.read_array(stream, allow_pickle=False)}
            with zipfile.ZipFile(stream) as archive:
                require_memory(unpacked_size(archive), "Unpacking it")
                return {
                    name.removesuffix(".npy"): _member(archive, name) for name in archive.namelist()
                }
        except InputError:
            raise
        except MemoryError as error:
            raise InputError(f"It does not fit in memory: {error}.") from error
        except Exception as error:  # Between them, zipfile and NumPy raise ten kinds for damage.
            raise InputError("It is not a whole NPY or NPZ file of plain arrays.") from error


def unpacked_size(archive: zipfile.ZipFile) -> int:
    return sum(entry.file_size for entry in archive.infolist())


def _member(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    with archive.open(name) as stream:
        array = npy.read_array(stream, allow_pickle=False)
        # The checksum is compared only at the end, which `np.load` need not reach.
        if stream.read(1):
            raise zipfile.BadZipFile(name)
    return array
