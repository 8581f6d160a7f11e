"""Ready-made bases F₁ … Fₘ for Ω(p) = Σ pₖFₖ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from altmin.core.arrays import FloatArray
from altmin.core.errors import InputError, require_count
from altmin.core.resources import require_memory
from altmin.covariance.symmetry import symmetrised
from altmin.io.labels import label_texts
from altmin.io.matrices import is_default, reordered, row_order, square_matrix


@dataclass(frozen=True, eq=False, repr=False)
class Basis(Sequence[Any]):
    """A sequence of symmetric matrices, with `names`, and the constraints that go with them.

    `labels` are those of the rows, if known. The first `n_falling` coefficients may not rise.
    """

    matrices: FloatArray
    names: tuple[str, ...]
    labels: "pd.Index[Any] | None" = None
    nonnegative: bool = False
    n_falling: int = 0

    def __len__(self) -> int:
        return len(self.matrices)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [self[k] for k in range(len(self))[index]]
        if self.labels is None or is_default(self.labels):
            return self.matrices[index]
        return pd.DataFrame(self.matrices[index], index=self.labels, columns=self.labels)

    def __add__(self, more: object) -> "Basis":
        """With a list or dict of `more` matrices at the end, under the same rule on signs."""
        added = checked_basis(more, self.matrices.shape[1], self.labels, first=len(self))
        matrices = np.concatenate([self.matrices, added.matrices])
        return replace(self, matrices=matrices, names=self.names + added.names)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> FloatArray:
        return np.array(self.matrices, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<Basis of order {self.matrices.shape[1]}: {', '.join(self.names)}>"


def checked_basis(basis: Any, n: int, labels: "pd.Index[Any] | None", first: int = 0) -> Basis:
    """A private copy of `basis`: finite, symmetric, of order `n`, in the order of `labels`."""
    ready = basis if isinstance(basis, Basis) else None
    source = basis.values() if isinstance(basis, dict) else basis
    source = ready.matrices if ready else source
    given = list(source) if np.iterable(source) else []
    if not given or np.ndim(given[0]) != 2:
        raise InputError("`basis` must be a sequence of one or more square matrices.")
    require_memory(
        8.0 * (4 * len(given) + 12) * n * n, f"A fit of {len(given)} matrices of order {n:,}"
    )
    matrices = np.empty((len(given), n, n))
    for k, matrix in enumerate(given):
        what = f"Matrix {first + k} of the basis"
        values, own = square_matrix(matrix, what)
        values = reordered(values, ready.labels if ready else own, labels, what)
        if values.shape != (n, n):
            raise InputError(f"{what} has shape {values.shape}, but there are {n} variables.")
        symmetrised(values, what, out=matrices[k])
    if ready:
        return Basis(matrices, ready.names, labels, ready.nonnegative, ready.n_falling)
    names = (
        map(str, basis) if isinstance(basis, dict) else (f"F{first + k}" for k in range(len(given)))
    )
    return Basis(matrices, tuple(names), labels)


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
    return Basis(matrices, tuple(f"B{k}" for k in range(size)), labels, n_falling=size * decreasing)


def spline(coefficients: FloatArray, fractions: FloatArray) -> FloatArray:
    """The curve of `spline_basis`, at fractions of the largest distance. It is flat beyond."""
    from scipy.interpolate import BSpline

    knots = np.r_[0, 0, np.linspace(0, 1, len(coefficients) - 1), 1, 1]
    return np.asarray(BSpline(knots, coefficients, 2)(np.minimum(fractions, 1.0)))


def toeplitz_basis(n: int, size: int | None = None) -> Basis:
    """A matrix of order `n` for each lag from 0, so that the coefficients are autocovariances.

    With `size`, only that many lags are fitted, and the covariance at later ones is zero.
    """
    require_count("`n`", n, least=1)
    require_count("`size`", size := n if size is None else size, least=1)
    size = min(size, n)
    _require_room(size, n)
    lags = np.abs(np.subtract.outer(np.arange(n), np.arange(n)))
    matrices = (lags == np.arange(size)[:, None, None]).astype(float)
    return Basis(matrices, tuple(f"lag {lag}" for lag in range(size)))


def group_basis(*labels: Any) -> Basis:
    """A matrix per grouping, with 1 where two variables are in one group; then the identity.

    The coefficients are variance components, so a fit keeps them from going negative. For nested
    groups or an interaction, give a label that joins both, such as a tuple.
    """
    if not labels or any(isinstance(each, str) or not np.iterable(each) for each in labels):
        raise InputError(
            "`group_basis` needs one or more sequences, each with a label per variable."
        )
    if any(getattr(each, "ndim", 1) != 1 for each in labels):
        raise InputError("Give `group_basis` each grouping as its own argument, not in one table.")
    indexes = [
        each.index if isinstance(each, pd.Series) and each.index.is_unique else None
        for each in labels
    ]
    index = next((each for each in indexes if each is not None), None)
    groupings = [label_texts(grouping) for grouping in labels]
    for k, own in enumerate(indexes):
        if (order := row_order(own, index, f"Grouping {k + 1}")) is not None:
            groupings[k] = [groupings[k][row] for row in order]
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
    return Basis(matrices, (*names, "residual"), index, nonnegative=True)


def _distances(distances: object, size: int, least: int) -> tuple[FloatArray, Any]:
    require_count("`size`", size, least)
    values, labels = square_matrix(distances, "`distances`")
    lengths = symmetrised(values, "`distances`")
    if lengths.min() < 0:
        raise InputError(f"`distances` holds {lengths.min():g}, but none can be negative.")
    _require_room(size, len(lengths))
    return lengths, labels


def _require_room(m: int, n: int) -> None:
    require_memory(9.0 * (m + 1) * n * n, f"A basis of {m:,} matrices of order {n:,}")
