"""From what users pass to a checked problem."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from altmin.core.arrays import BoolArray, FloatArray
from altmin.core.devices import Place, on_host
from altmin.core.errors import DataWarning, InfeasibleError, InputError, listing, warn
from altmin.core.symmetric import averaged, require_square
from altmin.correlation.problem import LEAST_FLOOR, Problem, outer
from altmin.io.labels import label_texts
from altmin.io.matrices import in_row_order, labelled_vector, reordered, square_matrix
from altmin.io.triangles import is_triangle

_LARGEST, _HEAVIEST = 1e6, 1e100


@dataclass(frozen=True)
class Given:
    """A matrix as given, symmetric, with NaN where unknown.

    `deviations` is None for a correlation matrix, and the square roots of a covariance's diagonal.
    """

    values: FloatArray
    labels: "pd.Index[Any] | None"
    place: Place
    deviations: FloatArray | None = None

    @classmethod
    def correlations(cls, matrix: object) -> Self:
        given = cls._read(matrix)
        diagonal = given.values.diagonal()
        if (np.abs(diagonal) < 1).all() and is_triangle(given.values):
            raise InputError(
                "The triangle has no 1 on its diagonal. If it leaves the diagonal out, put that "
                "in. For a covariance matrix use `nearest_covariance` (--covariance)."
            )
        given = replace(given, values=given.symmetric(given.values, "The matrix"))
        if (off := np.abs(diagonal - 1) > 1e-6).any():
            warn(
                f"The diagonal is {diagonal[off][0]:g}, not 1, for {given.named(off)}, and is set "
                "to 1. For a covariance matrix use `nearest_covariance` (--covariance).",
                DataWarning,
            )
        return given

    @classmethod
    def covariances(cls, matrix: object) -> Self:
        given = cls._read(matrix)
        variances = given.values.diagonal()
        if (bad := ~(variances >= 0)).any():
            raise InputError(f"The variance is negative or missing for {given.named(bad)}.")
        deviations = np.sqrt(variances)
        values = given.symmetric(given.values, "The matrix", outer(deviations))
        return replace(given, values=values, deviations=deviations)

    @classmethod
    def _read(cls, matrix: object) -> Self:
        values, labels = square_matrix(on_host(matrix), "The matrix", mirror=False)
        require_square(values, "The matrix")
        return cls(values, labels, Place.of(matrix))

    @property
    def names(self) -> list[str]:
        return label_texts(range(len(self.values)) if self.labels is None else self.labels)

    @property
    def varying(self) -> BoolArray:
        """The variables that have correlations at all."""
        return np.ones(len(self.values), bool) if self.deviations is None else self.deviations > 0

    def named(self, chosen: BoolArray) -> str:
        return listing(np.array(self.names)[chosen])

    def pair(self, faults: BoolArray) -> tuple[tuple[int, int], str]:
        """The first entry among `faults`, and its name."""
        i, j = np.argwhere(faults)[0].tolist()
        return (i, j), f"({self.names[i]}, {self.names[j]})"

    def on_correlation_scale(self) -> FloatArray:
        """The values, with NaN for a variable that does not vary."""
        if self.deviations is None:
            return self.values
        deviations = np.where(self.varying, self.deviations, np.nan)
        scaled = self.values / outer(deviations)
        np.fill_diagonal(scaled, 1.0)
        return np.asarray(scaled)

    def symmetric(self, values: FloatArray, what: str, units: Any = None) -> FloatArray:
        """An entry given on one side of the diagonal holds for both."""
        return averaged(values, what, gaps=True, labels=self.labels, units=units)

    def aligned(self, option: object, what: str, *, finite: bool = True) -> FloatArray:
        """A matrix that goes with this one, in its order."""
        values = reordered(*square_matrix(on_host(option), what, finite=finite), self.labels, what)
        if values.shape != self.values.shape:
            raise InputError(
                f"{what} has shape {values.shape}, but the matrix has {self.values.shape}."
            )
        return values


def checked_problem(
    given: Given, weights: Any, fixed: Any, lower: Any, upper: Any, min_eigenvalue: float | None
) -> Problem:
    """The problem for every variable, whether it varies or not."""
    target = np.array(given.on_correlation_scale())
    np.fill_diagonal(target, 1.0)
    unknown, weights = np.isnan(target), _weights(given, weights)
    problem = Problem(target, weights, floor=_floor(min_eigenvalue))
    if unknown.any() or (weights is not None and not weights.all()):
        target[unknown] = 0.0
        problem = replace(
            problem,
            weights=problem.weight_matrix() * ~unknown,
            unknown=unknown if unknown.any() else None,
        )
    if max(target.max(), -target.min()) > _LARGEST:
        at, name = given.pair(np.abs(target) > _LARGEST)
        raise InputError(
            f"Entry {name} is {target[at]:g} as a correlation, which is beyond repair."
        )
    if fixed is None and lower is None and upper is None:
        return problem
    lower, upper = _bounds(given, target, fixed_entries(given, fixed), lower, upper)
    return replace(problem, lower=lower, upper=upper)


def _floor(asked: float | None) -> float:
    if asked is None:
        return LEAST_FLOOR
    if not (isinstance(asked, Real) and asked >= 0):
        raise InputError(f"`min_eigenvalue` is {asked!r}, but must be a number, zero or more.")
    if asked >= 1:
        raise InfeasibleError(
            f"`min_eigenvalue` is {asked:g}, but must be below 1, which is the mean eigenvalue of "
            "every correlation matrix."
        )
    return max(float(asked), LEAST_FLOOR) if asked else 0.0


def _weights(given: Given, option: Any) -> FloatArray | None:
    if option is None:
        return None
    size, vector = len(given.values), labelled_vector(on_host(option), "`weights`")
    if vector is None:
        weights = given.symmetric(given.aligned(option, "`weights`"), "`weights`", 0.0)
        needed = ~np.isnan(given.on_correlation_scale()) & ~np.eye(size, dtype=bool)
        weights = np.where(np.isnan(weights) & ~needed, 0.0, weights)
    else:
        weights = in_row_order(*vector, given.labels, "`weights`")
        if len(weights) != size:
            raise InputError(f"There are {len(weights)} weights for {size} variables.")
    if (bad := ~(weights >= 0)).any():
        where = given.named(bad) if bad.ndim == 1 else given.pair(bad)[1]
        raise InputError(f"The weight for {where} is {weights[bad][0]:g}, but must be 0 or more.")
    if weights.max() > _HEAVIEST:
        raise InputError(f"A weight is {weights.max():g}. Scale them all to below {_HEAVIEST:g}.")
    if size > 1 and not weights.any():
        raise InputError("Every weight is zero.")
    return weights


def fixed_entries(given: Given, option: Any) -> BoolArray:
    """An entry is fixed if it is marked on either side of the diagonal."""
    if option is None:
        return np.zeros(given.values.shape, dtype=bool)
    marks = np.nan_to_num(given.aligned(option, "`fixed`"))
    if (bad := (marks != 0) & (marks != 1)).any():
        at, name = given.pair(bad)
        raise InputError(
            f"`fixed` is {marks[at]:g} at {name}, but must be 1 to hold an entry or 0 to free it."
        )
    fixed = np.asarray(marks + marks.T > 0)
    np.fill_diagonal(fixed, False)
    if (bad := fixed & np.isnan(given.values)).any():
        raise InputError(f"Entry {given.pair(bad)[1]} is fixed, but has no value.")
    if (bad := fixed & ~given.varying & (given.values != 0)).any():
        raise InfeasibleError(
            f"Entry {given.pair(bad)[1]} is fixed, but a variance of zero allows only 0 there."
        )
    return fixed & outer(given.varying)  # type: ignore[no-any-return]


def _bounds(
    given: Given, target: FloatArray, fixed: BoolArray, lower: Any, upper: Any
) -> tuple[FloatArray, FloatArray]:
    least, most = _bound(given, lower, "`lower`", -1.0), _bound(given, upper, "`upper`", 1.0)
    # float32, or dividing by the deviations, can round a correlation past its bound.
    slack = 1e-7
    if (bad := least > most).any():
        at, name = given.pair(bad)
        raise InfeasibleError(
            f"Entry {name} must be at least {least[at]:g}, yet at most {most[at]:g}."
        )
    if (bad := fixed & ((target < least - slack) | (target > most + slack))).any():
        at, name = given.pair(bad)
        raise InfeasibleError(
            f"Entry {name} is fixed at {target[at]:.12g}, but must lie between {least[at]:g} and "
            f"{most[at]:g}."
        )
    least[fixed] = most[fixed] = target[fixed]
    is_open = least < most
    least[is_open & (least == -1)], most[is_open & (most == 1)] = -np.inf, np.inf
    return least, most


def _bound(given: Given, option: Any, what: str, natural: float) -> FloatArray:
    """A bound on every entry, no looser than the `natural` one of a correlation."""
    option = natural if option is None else on_host(option)
    if isinstance(option, Real) or getattr(option, "shape", None) == ():
        values = np.full(given.values.shape, float(option))
    else:
        values = given.aligned(option, what, finite=False)
        values = given.symmetric(np.where(values * natural >= 1, np.nan, values), what)
    values = np.asarray((np.fmax if natural < 0 else np.fmin)(values, natural))
    np.fill_diagonal(values, 1.0)
    return values
