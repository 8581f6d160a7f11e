"""Constraints that a user's updates only preserve, as an SVM's pair steps do Σ yᵢαᵢ = 0.

If a jump leaves such a constraint, no sweep comes back to it.
"""

import math

import numpy as np

from altmin.general.problem import Point, Problem, Validity, tried

_SETTLING_SWEEPS = 30


def has_strayed(
    problem: Problem, start: Point, end: Point, tol: float, valid: Validity | None
) -> bool:
    """Whether the converged `end` differs from `start` in something that the sweeps preserve.

    Sweeps from a little way back towards `start` keep their share of such a difference. They, or
    those from the mirror image, then end below `end`, which cannot happen at a true minimum.
    """
    share = min(max(10 * tol, 100 * math.sqrt(problem.layout.epsilon)), 0.03)
    drop = abs(problem.highest - end.objective)
    margin = 10 * problem.rounding(abs(end.objective) + drop) + tol * share * drop
    nudge = share * (start.vector - end.vector)
    for leaf in problem.layout.leaves:
        if leaf.is_discrete:
            nudge[leaf.span] = 0
    if np.abs(nudge).max() < 100 * problem.layout.epsilon * np.abs(end.vector).max():
        return False
    for _ in ("forth", "back"):
        vector, excess = end.vector + nudge, math.inf
        for _ in range(_SETTLING_SWEEPS):
            if (image := tried(problem, vector, valid)) is None:
                return False
            vector, last, excess = image.vector, excess, image.objective - end.objective
            if excess < margin:
                return excess < -margin
            if excess > 0.99 * last:
                break
        nudge = end.vector - vector
        # An entry near zero may be at a bound.
        nudge[np.abs(nudge) > np.abs(end.vector) / 2] = 0
    return False
