"""Constraints that a user's updates only preserve, as an SVM's pair steps do Σ yᵢαᵢ = 0.

If a jump leaves such a constraint, no sweep comes back to it.
"""

import math
from collections.abc import Sequence

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.general.problem import Point, Problem, Validity, tried

_SETTLING_SWEEPS = 30


def conserves(
    problem: Problem, start: Point, end: Point, tol: float, valid: Validity | None
) -> bool:
    """Whether sweeps keep some of a nudge to the converged `end`, and the objective feels it.

    Then they, or those from the mirror image, end lower, which cannot happen at a true minimum.
    """
    drop = abs(problem.highest - end.objective)
    rounding = 10 * problem.rounding(abs(end.objective) + drop)
    if drop < 100 * rounding:
        return False
    share = min(max(1e3 * tol, 1e-4, 1e3 * rounding / drop), 0.03)
    margin = rounding + tol * share * drop
    # Towards zero, so that it stays within most bounds.
    nudge = -share * np.random.default_rng(0).random(len(end.vector))
    for leaf in problem.layout.leaves:
        own = end.vector[leaf.span]
        reach = 0 if leaf.is_discrete else np.abs(own - start.vector[leaf.span]).max(initial=0)
        nudge[leaf.span] *= np.clip(own, -reach, reach)
    if np.abs(nudge).max() < 1e3 * problem.layout.epsilon * np.abs(end.vector).max():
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


def is_spanned(path: FloatArray, steps: Sequence[FloatArray], tol: float) -> bool:
    """Whether `path` is a combination of plain `steps`, and so keeps whatever they all keep."""
    columns = np.transpose(steps)
    rest = path - columns @ np.linalg.lstsq(columns, path, rcond=1e-9)[0]
    return bool(np.linalg.norm(rest) <= tol * np.linalg.norm(path))
