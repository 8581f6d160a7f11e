"""Bases by name or from a file, for the command line."""

from pathlib import Path

import numpy as np

from altmin.core.errors import InputError, listing
from altmin.core.resources import require_memory
from altmin.covariance.bases import (
    Basis,
    group_basis,
    polynomial_basis,
    spline_basis,
    toeplitz_basis,
)
from altmin.io.archive import read_arrays

_OF_DISTANCE = ("polynomial", "spline")
_STRUCTURES = ("toeplitz", "exchangeable", "diagonal")


def named_basis(
    name: str, n: int, distances: object = None, size: int | None = None, decreasing: bool = False
) -> object:
    """The basis of order `n` that `name` stands for: a structure, or an NPZ or NPY file."""
    if (name in _OF_DISTANCE) != (distances is not None):
        raise InputError("--sites goes with --basis polynomial or spline, and they with it.")
    if decreasing and name != "spline":
        raise InputError("--decreasing goes with --basis spline.")
    if name == "polynomial":
        return polynomial_basis(distances, size or 4)
    if name == "spline":
        return spline_basis(distances, size or 6, decreasing=decreasing)
    if name == "toeplitz":
        return toeplitz_basis(n, size)
    if size is not None:
        raise InputError("--size goes with --basis polynomial, spline or toeplitz.")
    if name == "exchangeable":
        return Basis(group_basis(np.zeros(n)).matrices, ("shared", "own"))
    if name == "diagonal":
        require_memory(17.0 * n**3, f"A basis of {n:,} matrices of order {n:,}")
        return {f"variance {k}": np.diag(unit) for k, unit in enumerate(np.eye(n))}
    if not Path(name).is_file():
        raise InputError(
            f"--basis {name} is neither a file nor one of {listing(_OF_DISTANCE + _STRUCTURES)}."
        )
    try:
        arrays = read_arrays(Path(name))
    except InputError as error:
        raise InputError(f"Cannot read {name}. {error}") from error
    first, *others = arrays.values() or [np.empty(0)]
    return first if first.ndim == 3 and not others else arrays
