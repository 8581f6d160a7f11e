"""Ready-made bases F₁ … Fₘ for Ω(p) = Σ pₖFₖ."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, overload

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from altmin.core.arrays import FloatArray
from altmin.core.errors import InputError
from altmin.core.resources import require_memory
from altmin.core.symmetric import symmetrised
from altmin.io.labels import label_texts
from altmin.io.matrices import square_matrix


@dataclass(frozen=True, eq=False, repr=False)
class Basis(Sequence[FloatArray]):
    """A sequence of symmetric matrices, with `names`, and the constraints that go with them.

    `labels` are those of the rows, if known. `decreasing` keeps the coefficients from rising.
    """

    matrices: FloatArray
    names: tuple[str, ...]
    labels: "pd.Index[Any] | None" = None
    nonnegative: bool = False
    decreasing: bool = False

    def __len__(self) -> int:
        return len(self.matrices)

    @overload
    def __getitem__(self, index: int) -> FloatArray: ...
    @overload
    def __getitem__(self, index: slice) -> list[FloatArray]: ...
    def __getitem__(self, index: int | slice) -> FloatArray | list[FloatArray]:
        return list(self.matrices[index]) if isinstance(index, slice) else self.matrices[index]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> FloatArray:
        return np.array(self.matrices, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<Basis of order {self.matrices.shape[1]}: {', '.join(self.names)}>"


def polynomial_basis(distances: object, size: int) -> Basis:
    """The all-ones matrix, then the entries of `distances` to the powers 1 to `size` − 1."""
    lengths, labels = _distances(distances, size, least=1)
    matrices = np.ones((size, *lengths.shape))
    for power in range(1, size):
        np.multiply(matrices[power - 1], lengths, out=matrices[power])
    return Basis(matrices, ("1", "d", *(f"d^{k}" for k in range(2, size)))[:size], labels)


def spline_basis(distances: object, size: int, *, decreasing: bool = False) -> Basis:
    """`size` quadratic B-splines of distance, with even knots from 0 to the largest distance.

    With `decreasing`, a fit keeps the coefficients, and so the curve, from rising.
    """
    lengths, labels = _distances(distances, size, least=3)
    if not lengths.any():
        raise InputError("`distances` are all zero, so there is no range for the splines to cover.")
    matrices = np.array([spline(unit, lengths / lengths.max()) for unit in np.eye(size)])
    return Basis(matrices, tuple(f"B{k}" for k in range(size)), labels, decreasing=decreasing)


def spline(coefficients: FloatArray, fractions: FloatArray) -> FloatArray:
    """The curve of `spline_basis`, at fractions of the largest distance. It is flat beyond."""
    from scipy.interpolate import BSpline

    knots = np.r_[0, 0, np.linspace(0, 1, len(coefficients) - 1), 1, 1]
    return np.asarray(BSpline(knots, coefficients, 2)(np.minimum(fractions, 1.0)))


def toeplitz_basis(n: int, size: int | None = None) -> Basis:
    """A matrix for each lag from 0, so that the coefficients are autocovariances.

    With `size`, only that many lags are fitted, and the covariance at later ones is zero.
    """
    _require_count("n", n, least=1)
    _require_count("size", size := n if size is None else min(size, n), least=1)
    _require_room(size, n)
    lags = np.abs(np.subtract.outer(np.arange(n), np.arange(n)))
    matrices = (lags == np.arange(size)[:, None, None]).astype(float)
    return Basis(matrices, tuple(f"lag {lag}" for lag in range(size)))


def group_basis(*labels: Any) -> Basis:
    """For each grouping, 1 where two variables are in one group; then the identity.

    The coefficients are variance components, so a fit keeps them from going negative. For nested
    groups or an interaction, give a label that joins both, such as a tuple.
    """
    if not labels or any(isinstance(each, str) or not np.iterable(each) for each in labels):
        raise InputError(
            "`group_basis` needs one or more sequences, each with a label per variable."
        )
    groupings = [label_texts(grouping) for grouping in labels]
    if len(lengths := {len(grouping) for grouping in groupings}) > 1:
        raise InputError(f"The groupings must be equally long, but have lengths {sorted(lengths)}.")
    n = lengths.pop()
    _require_room(len(labels) + 1, n)
    names = [str(getattr(each, "name", None) or f"group {k}") for k, each in enumerate(labels, 1)]
    matrices = np.empty((len(labels) + 1, n, n))
    for name, grouping, matrix in zip(names, groupings, matrices, strict=False):
        if "" in grouping:
            raise InputError(f"Label {grouping.index('')} of {name!r} is missing.")
        codes = pd.factorize(np.array(grouping, dtype=object))[0]
        np.equal.outer(codes, codes, out=matrix)
    matrices[-1] = np.eye(n)
    return Basis(matrices, (*names, "residual"), nonnegative=True)


def _distances(distances: object, size: int, least: int) -> tuple[FloatArray, Any]:
    _require_count("size", size, least)
    values, labels = square_matrix(distances, "`distances`")
    lengths = symmetrised(values, "`distances`")
    if lengths.min() < 0:
        raise InputError(f"`distances` holds {lengths.min():g}, but none can be negative.")
    _require_room(size, len(lengths))
    return lengths, labels


def _require_count(argument: str, value: object, least: int) -> None:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise InputError(f"`{argument}` is {value!r}, but must be a whole number, {least} or more.")


def _require_room(m: int, n: int) -> None:
    require_memory(9.0 * (m + 1) * n * n, f"A basis of {m:,} matrices of order {n:,}")
