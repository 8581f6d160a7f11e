"""What a user's problem supplies to a run, and the faults that it can have."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.errors import InputError, UpdateError
from altmin.general.layout import Layout

Validity = Callable[[Any], Any]


class Point:
    """`extra` is whatever the problem computed along with the objective."""

    __slots__ = ("extra", "objective", "residual", "vector")

    def __init__(self, vector: FloatArray, objective: float, extra: Any = None) -> None:
        self.vector, self.objective, self.extra, self.residual = vector, objective, extra, 1.0


class Problem(ABC):
    #: Whether every sweep is the same function, which acceleration assumes.
    is_steady = True
    #: Whether an update sees its own block, and so may preserve a constraint and not enforce it.
    may_conserve = False

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        #: The first finite objective.
        self.highest = -math.inf

    @abstractmethod
    def at(self, vector: FloatArray) -> Point:
        """The point with its objective."""

    @abstractmethod
    def swept(self, point: Point, count: int) -> Point:
        """After sweep number `count`. Number 0 is a trial from a point that may not be valid."""

    def first(self, vector: FloatArray) -> Point:
        return self.at(vector)

    def residual(self, point: Point, distance: float) -> float:
        """Given the estimated `distance` to the fixed point."""
        return distance

    def rounding(self, objective: float) -> float:
        return 8 * self.layout.epsilon * abs(objective)

    def has_risen(self, start: Point, end: Point, before: float, after: float) -> bool:
        """Within a sweep, by more than rounding or an inner solver's tolerance would explain."""
        if before == math.inf or after <= before:
            return False
        drop = max(self.highest, before) - before
        slack = (
            1e-7 * min(abs(before), drop)
            + 1e-10 * drop
            + 100 * self.rounding(abs(before) + drop / 100)
        )
        # The objective may have been computed in float32, whatever the blocks are.
        if abs(after) < 1e38 and float(np.float32(after)) == after:
            slack += 1e-5 * abs(before)
        moves = np.abs(end.vector - start.vector).max() / (np.abs(start.vector).max() or 1)
        return not after <= before + slack and not moves < 1e3 * self.layout.epsilon


def tried(problem: Problem, vector: FloatArray, valid: Validity | None) -> Point | None:
    """A sweep from a guess, or None if the user's functions cannot take it."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            if valid is not None and not valid(problem.layout.rebuild(vector)):
                return None
            point = problem.swept(Point(vector, math.inf), 0)
        except Exception:  # The user's code may refuse an invalid point in any way.
            return None
    return point if abs(point.objective) < 1e100 and np.isfinite(point.vector).all() else None


def number(value: Any, what: str = "The objective") -> float:
    try:
        return float(value if isinstance(value, float) else np.asarray(value).item())
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be one real number, but is {value!r:.60}.") from error


def fault(block: str, sweep: int, deed: str) -> UpdateError:
    error = UpdateError(f"The update of `{block}` in sweep {sweep} {deed}.")
    error.block, error.sweep = block, sweep
    return error


def rise(before: float, after: float, sweep: int) -> str:
    """What an update did, for `fault`."""
    if not math.isfinite(after):
        return f"led to a point where the objective is {after}"
    return (
        f"raised the objective from {before:.10g} to {after:.10g}. That is nearly always a slip in "
        "its derivation, or a term that only one of the two has"
    ) + ". If the start breaks a constraint, let the objective be infinite there" * (sweep == 1)
