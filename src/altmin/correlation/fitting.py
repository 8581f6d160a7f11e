"""The public functions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from altmin.core.convergence import Callback, Controls
from altmin.core.devices import on_host
from altmin.core.errors import (
    DataWarning,
    InfeasibleError,
    InputError,
    require_choice,
    require_count,
    warn,
)
from altmin.core.resources import blas_threads_for
from altmin.correlation.convex import Solution
from altmin.correlation.factors import structured
from altmin.correlation.inputs import Given, checked_problem, fixed_entries
from altmin.correlation.pairs import pairwise
from altmin.correlation.problem import Problem, outer
from altmin.correlation.repair import Repair
from altmin.correlation.shrinking import shrunk
from altmin.correlation.solving import nearest_valid

_METHODS = ("auto", "newton", "dykstra", "projections")


def nearest(
    matrix: Any,
    *,
    weights: Any = None,
    fixed: Any = None,
    lower: Any = None,
    upper: Any = None,
    min_eigenvalue: float | None = None,
    rank: int | None = None,
    factors: int | None = None,
    method: str = "auto",
    tol: float = 1e-8,
    max_sweeps: int | None = None,
    accelerate: bool = True,
    progress: bool = False,
    callback: Callback | None = None,
    seed: int = 0,
) -> Repair:
    """The correlation matrix X that minimises Σ wᵢⱼ(Aᵢⱼ − Xᵢⱼ)² for A = `matrix`.

    Parameters
    ----------
    matrix
        A labelled table, or an array of any Array API library. NaN is unknown, and so free.
    weights
        A matrix of wᵢⱼ, or a vector for wᵢⱼ = wᵢwⱼ.
    fixed
        A boolean or 0/1 matrix of the entries that may not change.
    lower, upper
        Bounds off the diagonal: numbers, or matrices with NaN for none.
    min_eigenvalue
        By default 1e-10, which is enough for a Cholesky factorisation. 0 allows a singular X.
    rank, factors
        Limit the rank of X, or give it the form FFᵀ + diagonal with this many columns in F.
        Neither is convex; `seed` picks the other starts that are tried.
    method
        "newton" ("auto"), "dykstra", or "projections", which is valid but not nearest.
    max_sweeps
        By default 500 for Newton's method, and 10,000 for the others.
    """
    require_choice("method", method, _METHODS)
    is_newton = method in ("auto", "newton")
    if max_sweeps is None:
        max_sweeps = 500 if is_newton else 10_000
    controls = Controls(tol, max_sweeps, accelerate, progress, callback)
    given = matrix if isinstance(matrix, Given) else Given.correlations(matrix)
    size = int(given.varying.sum())
    _check_structure(rank, factors, is_newton, min_eigenvalue, size)
    require_count("`seed`", seed, least=0)
    floor = 0 if rank and rank < size else min_eigenvalue
    whole = checked_problem(given, weights, fixed, lower, upper, floor)
    names = np.array(given.names)[given.varying].tolist()
    with blas_threads_for(size):
        problem, solution = nearest_valid(
            _varying(whole, given), given.place, method, controls, names
        )
        if count := rank or factors:
            solution = structured(problem, solution, count, rank is not None, controls, seed)
    solution.convergence.warn_if_failed()
    if count:
        method = f"rank {rank}" if rank else f"{factors} factor{'' if factors == 1 else 's'}"
    return _repair(given, whole, solution, "newton" if method == "auto" else method)


def nearest_covariance(matrix: Any, **options: Any) -> Repair:
    """The valid covariance matrix nearest to `matrix` that keeps its variances.

    It takes the options of `nearest`. They and the distance are on the correlation scale, so that
    the units of a variable do not matter. A variable of zero variance gets zero covariances.
    """
    given = Given.covariances(matrix)
    if not given.varying.any():
        raise InputError("Every variance is zero.")
    if not given.varying.all():
        warn(
            f"The variance is zero for {given.named(~given.varying)}, so the covariances there are "
            "too, and the result is singular.",
            DataWarning,
        )
    return nearest(given, **options)


def from_data(table: Any, *, columns: Sequence[Any] | None = None, **options: Any) -> Repair:
    """A valid correlation matrix for the columns of a `table` with gaps.

    It is the nearest to the pairwise correlations, each weighted by the number of rows behind it.
    `options` go to `nearest`.
    """
    correlations, counts = pairwise(table, columns=columns)
    return nearest(correlations, **{"weights": counts} | options)


def shrink(
    matrix: Any, target: Any = None, *, fixed: Any = None, min_eigenvalue: float | None = None
) -> Repair:
    """(1 − α)·`matrix` + α·`target`, for the least α that makes it valid.

    Every entry moves the same part of the way (Higham, Strabić and Šego, 2016). The target is the
    identity by default, and takes on the `fixed` entries. An unknown entry gets the target's value.
    """
    given = Given.correlations(matrix)
    whole = checked_problem(given, None, None, None, None, min_eigenvalue)
    goal = whole.identity
    if target is not None:
        goal = given.symmetric(given.aligned(target, "`target`"), "`target`")
        if np.isnan(goal).any() or np.abs(goal.diagonal() - 1).max() > 1e-6:
            raise InputError("`target` must be a whole correlation matrix, with 1 on its diagonal.")
    goal = np.where(fixed_entries(given, fixed) | (whole.identity == 1), whole.target, goal)
    start = np.where(np.isnan(given.values), goal, whole.target)
    problem = Problem(start, floor=whole.floor).at(given.place)
    return _repair(given, whole, shrunk(problem, given.place.put(goal)), "shrinking")


def _check_structure(
    rank: int | None, factors: int | None, is_newton: bool, floor: float | None, size: int
) -> None:
    for name, count in (("`rank`", rank), ("`factors`", factors)):
        if count is not None:
            require_count(name, count, least=1)
            if not is_newton:
                raise InputError(f"{name} needs the method 'newton'.")
    if rank and factors:
        raise InputError("Give `rank` or `factors`, not both.")
    if factors and factors >= size:
        raise InputError(f"`factors` is {factors}, but must be fewer than the {size} variables.")
    if rank and rank < size and floor:
        raise InfeasibleError(
            f"A matrix of rank {rank} has eigenvalues of 0, below `min_eigenvalue`."
        )


def _varying(problem: Problem, given: Given) -> Problem:
    return problem if given.varying.all() else problem.among(np.flatnonzero(given.varying))


def _repair(given: Given, problem: Problem, solution: Solution, method: str) -> Repair:
    """The solution on the host and in the input's units, with what it cost in distance."""
    values, loadings, varying = on_host(solution.matrix), on_host(solution.loadings), given.varying
    if not varying.all():
        values, part = np.eye(len(varying)), values
        values[np.ix_(varying, varying)] = part
        if loadings is not None:
            loadings = np.eye(len(varying))[:, varying] @ loadings
    # Setting the diagonal to 1 is a change that no choice of X avoids.
    unavoidable = np.nan_to_num(given.on_correlation_scale().diagonal() - 1) ** 2
    if problem.weights is not None:
        unavoidable *= problem.weight_matrix().diagonal()
    distance, gap = math.sqrt(problem.loss(values) + unavoidable.sum()), None
    if solution.least_loss is not None:
        gap = max(distance - math.sqrt(max(solution.least_loss, 0) + unavoidable.sum()), 0.0)
    if given.deviations is not None:
        is_kept = values == given.on_correlation_scale()
        values = np.where(is_kept, given.values, values * outer(given.deviations))
    return Repair(
        values=values,
        original=given.values,
        labels=given.labels,
        is_covariance=given.deviations is not None,
        method=method,
        distance=distance,
        gap=gap,
        shrinkage=solution.shrinkage,
        factor=loadings,
        convergence=solution.convergence,
        place=given.place,
    )
