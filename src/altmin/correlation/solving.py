"""The steps from a checked problem to its solution."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from altmin.core.convergence import Controls, Convergence
from altmin.core.devices import Place, inner
from altmin.core.errors import DataWarning, warn
from altmin.core.resources import require_memory
from altmin.correlation.convex import ConflictError, Solution, solve
from altmin.correlation.feasibility import conflict_error, reduced
from altmin.correlation.newton import MOST_PRODUCTS
from altmin.correlation.problem import LEAST_FLOOR, Problem
from altmin.correlation.unknowns import most_neutral_completion


def nearest_valid(
    problem: Problem, place: Place, method: str, controls: Controls, names: Sequence[str]
) -> tuple[Problem, Solution]:
    """The solution at `place`, and its problem, whose least floor gives way to the constraints."""
    try:
        there, solution = _attempt(problem, place, method, controls)
    except ConflictError as conflict:
        if problem.floor != LEAST_FLOOR:
            raise conflict_error(problem, conflict.blame, names) from None
        there, solution = nearest_valid(replace(problem, floor=0.0), place, method, controls, names)
    if there.has_bounds and not problem.at(place).meets_floor(solution.matrix):
        least = float(there.xp.linalg.eigvalsh(solution.matrix)[0])
        fault = "force a singular result" if least < LEAST_FLOOR else "only just allow the floor"
        if solution.convergence.failed and least < -LEAST_FLOOR:
            fault = "leave too little room to reach a valid matrix"
        if there.floor == problem.floor or least > -LEAST_FLOOR:
            warn(
                f"The fixed entries and bounds {fault}: its least eigenvalue is {least:.2g}.",
                DataWarning,
            )
    return there, solution


def _attempt(
    problem: Problem, place: Place, method: str, controls: Controls
) -> tuple[Problem, Solution]:
    there = problem.at(place)
    xp, bounded = there.xp, there.within_bounds(there.target)
    # No matrix within the bounds is nearer than this one.
    least_loss = there.loss(bounded) if there.has_bounds else 0.0
    if there.meets_floor(bounded):
        solution = Solution(bounded, Convergence("converged", 0.0, (-least_loss,)), least_loss)
    else:
        arrays = 30 + MOST_PRODUCTS if there.has_bounds or there.has_entry_weights else 10
        if place.xp is np:
            require_memory(8 * arrays * problem.size**2, f"Repairing {problem.size:,} variables")
        there = reduced(problem).at(place)
        solution = solve(there, method, controls)
    if there.unknown is not None:
        moved = (solution.matrix - bounded) * xp.astype(~there.unknown, xp.float64)
        is_kept = inner(moved, moved) < 1e-10 * problem.size
        if is_kept and (completed := most_neutral_completion(there)) is not None:
            solution = replace(solution, matrix=completed, least_loss=least_loss)
    return there, solution
