"""The starts of a user's problem, and the best of the runs from them."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from altmin.core.convergence import Callback, Controls
from altmin.core.errors import ConvergenceWarning, InputError, require_choice, require_count, warn
from altmin.general.layout import Layout, MismatchError
from altmin.general.problem import Point, Problem, Validity, tried
from altmin.general.result import Result
from altmin.general.run import run_of

TOL, MAX_SWEEPS = 1e-7, 10_000


def controls_of(
    tol: float, max_sweeps: int, accelerate: Any, progress: bool, callback: Callback | None
) -> Controls:
    require_choice("accelerate", accelerate, (True, False, "anderson", "momentum"))
    return Controls(tol, max_sweeps, accelerate, progress, callback)


def require_functions(**functions: Any) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise InputError(f"`{name}` must be a function, but is {function!r:.60}.")


def best_run(
    build: Callable[[Layout], Problem],
    start: Any,
    restarts: Any,
    proposal: Any,
    valid: Validity | None,
    controls: Controls,
    seed: int,
    is_flat: bool = False,
) -> Result:
    """`start` may be a function of a generator, drawn `restarts` times."""
    require_count("`seed`", seed, least=0)
    if callable(start):
        require_count("`restarts`", restarts := 10 if restarts is None else restarts, least=1)
        starts: Any = map(start, np.random.default_rng(seed).spawn(restarts))
    elif restarts is None or isinstance(restarts, list):
        starts = [start, *(restarts or [])]
    else:
        raise InputError(
            "`restarts` must be a list of more starts, or a count with a function as the `start`."
        )
    results: list[Result] = []
    errors: list[Exception] = []
    for number, own in enumerate(starts):
        problem = _problem_at(own, build, is_flat)
        try:
            first, is_proposed = _first_point(problem, own, None if number else proposal, valid)
            end, ending = run_of(problem, controls, valid).finish(first)
        except (ValueError, ArithmeticError) as error:
            errors.append(error)
            continue
        results.append(
            Result(problem.layout.rebuild(end.vector), end.objective, ending, (), is_proposed)
        )
    if not results:
        raise errors[0]
    if errors:
        warn(f"{len(errors)} of the starts failed, the first with: {errors[0]}", ConvergenceWarning)
    best = min(results, key=lambda own: own.objective)
    best.convergence.warn_if_failed()
    return replace(best, objectives=tuple(own.objective for own in results))


def _problem_at(start: Any, build: Callable[[Layout], Problem], is_flat: bool) -> Problem:
    """An array of whole numbers is labels, unless a sweep of it as floats gives fractions."""
    layout = Layout(start, is_flat=is_flat)
    if spans := [leaf.span for leaf in layout.leaves if leaf.is_discrete]:
        inexact = Layout(start, is_flat=is_flat, whole=False)
        trial = tried(build(inexact), inexact.flatten(start), None)
        if trial is not None and any((trial.vector[span] % 1).any() for span in spans):
            layout = inexact
    return build(layout)


def _first_point(
    problem: Problem, start: Any, proposal: Any, valid: Validity | None
) -> tuple[Point, bool]:
    first = problem.first(problem.layout.flatten(start))
    if valid is not None:
        # Later, its own errors would pass for a refusal.
        valid(problem.layout.rebuild(first.vector))
    if math.isnan(first.objective):
        raise InputError("The objective is NaN at the start.")
    if first.objective < math.inf and proposal is None:
        return first, False
    first = problem.swept(first, 1)
    if proposal is None:
        return first, False
    try:
        vector = problem.layout.flatten(proposal)
    except MismatchError as error:
        raise InputError(f"`proposal` has {error}.") from None
    # Each gets a sweep, since a proposal that breaks a constraint may only seem better.
    rival = tried(problem, vector, valid)
    return (
        (rival, True) if rival is not None and rival.objective < first.objective else (first, False)
    )
