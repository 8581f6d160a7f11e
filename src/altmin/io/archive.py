"""Saved models: one NPZ archive of arrays, with a JSON header that carries a format version."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from altmin.core.errors import InputError
from altmin.core.resources import require_memory
from altmin.io.output import atomic_file

FORMAT_VERSION = 1


def write_archive(
    path: str | PathLike[str], kind: str, header: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    text = json.dumps({"format": "altmin", "version": FORMAT_VERSION, "kind": kind, **header})
    with atomic_file(path) as stream:
        np.savez(stream, header=np.array(text), **arrays)


def read_archive(path: str | PathLike[str]) -> tuple[str, dict[str, Any], dict[str, NDArray[Any]]]:
    """The kind of model in the file, its header and its arrays."""
    try:
        arrays = read_arrays(Path(path))
    except (InputError, OSError) as error:
        reason = f"{error.strerror}." if isinstance(error, OSError) else error
        raise InputError(f"Cannot load {path}. {reason}") from error
    try:
        header = json.loads(str(arrays.pop("header")))
        is_ours, version, kind = (
            header["format"] == "altmin",
            int(header["version"]),
            header["kind"],
        )
    except (KeyError, TypeError, ValueError):
        is_ours = False
    if not is_ours:
        raise InputError(f"{path} is not a model saved by altmin.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, but this altmin reads up to version "
            f"{FORMAT_VERSION}. Upgrade it."
        )
    return str(kind), header, arrays


def read_arrays(file: Path) -> dict[str, NDArray[Any]]:
    """The arrays of an NPZ file by name, or the one array of an NPY file. Never unpickles."""
    try:
        with file.open("rb") as stream:
            loaded = np.load(stream, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return {file.stem: loaded}
            require_memory(sum(entry.file_size for entry in loaded.zip.infolist()), "Unpacking it")
            return {name: np.asarray(loaded[name]) for name in loaded.files}
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(f"It does not fit in memory: {error}.") from error
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError("It is not a whole NPY or NPZ file of plain arrays.") from error
