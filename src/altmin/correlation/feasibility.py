"""Whether the constraints can all hold, and which variables are at fault if not."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from altmin.core.arrays import BoolArray, FloatArray, IntArray
from altmin.core.convergence import Controls
from altmin.core.errors import InfeasibleError, listing
from altmin.correlation.convex import ConflictError, solve
from altmin.correlation.problem import ALLOWANCE, Problem

_MOST_THINNED = 40


def reduced(problem: Problem) -> Problem:
    """The problem, with the null space that blocks of fixed entries force on X − floor·I.

    Without it the multipliers would be infinite. Raises `ConflictError` for a block that is
    below the floor.
    """
    if not problem.has_bounds or problem.clears_floor(problem.within_bounds(problem.identity)):
        return problem
    null_vectors = []
    for block in _fixed_blocks(problem):
        values, vectors = np.linalg.eigh(problem.lower[np.ix_(block, block)])
        values -= problem.floor
        spread = np.zeros((problem.size, np.count_nonzero(values < ALLOWANCE / 2)))
        spread[block] = vectors[:, : spread.shape[1]]
        if values[0] < -ALLOWANCE / 2:
            blame = np.zeros(problem.size)
            blame[block] = 1 + vectors[:, 0] ** 2
            raise ConflictError(blame)
        null_vectors.append(spread)
    if not sum(vectors.shape[1] for vectors in null_vectors):
        return problem
    basis, lengths, _ = np.linalg.svd(np.hstack(null_vectors), full_matrices=False)
    null = basis[:, lengths > 1e-6]
    if null.shape[1] == problem.size:
        raise ConflictError(np.ones(problem.size))
    return replace(problem, null=null)


def _fixed_blocks(problem: Problem) -> Iterator[IntArray]:
    """Sets of variables with every entry fixed. Finding all would take exponential time."""
    fixed = problem.lower == problem.upper
    yield from np.argwhere(np.triu(fixed & (np.abs(problem.lower) >= 1 - problem.floor), 1))
    uncovered = np.triu(fixed, 1)
    for first in range(problem.size):
        for _ in range(3):
            if uncovered[first].any():
                block = _grown(fixed, [first, int(uncovered[first].argmax())])
                uncovered[np.ix_(block, block)] = False
                yield block


def _grown(linked: BoolArray, members: list[int]) -> IntArray:
    candidates = np.asarray(linked[members].all(axis=0))
    candidates[members] = False
    while candidates.any():
        members.append(int(candidates.argmax()))
        candidates &= linked[members[-1]]
        candidates[members[-1]] = False
    return np.array(members)


def conflict_error(problem: Problem, blame: FloatArray, names: Sequence[str]) -> InfeasibleError:
    """An error that names few variables whose constraints conflict among themselves."""
    suspects = np.argsort(-blame, kind="stable")
    count = 2
    while count < len(suspects):
        if (own := _blame(problem, suspects[:count])) is not None:
            suspects, count = suspects[:count][np.argsort(-own, kind="stable")], 2
        else:
            count += max(1, count // 2)
    for variable in suspects[::-1] if len(suspects) <= _MOST_THINNED else ():
        if _blame(problem, others := suspects[suspects != variable]) is not None:
            suspects = others
    floor = f" with no eigenvalue below {problem.floor:g}" * (problem.floor > 2 * ALLOWANCE)
    return InfeasibleError(
        f"No correlation matrix{floor} has the fixed entries and bounds given among the variables "
        f"{listing((names[k] for k in np.sort(suspects)), 20)}. Free or loosen one of them."
    )


def _blame(problem: Problem, variables: IntArray) -> FloatArray | None:
    """Each variable's part in a conflict among `variables` alone, if one is found."""
    try:
        part = reduced(replace(problem, weights=None).among(variables))
        if not part.meets_floor(part.within_bounds(part.identity)):
            solve(part, "newton", Controls(1e-9, 60))
    except ConflictError as conflict:
        return conflict.blame
    return None
