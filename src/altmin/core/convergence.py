"""What a user may ask of an iterative fit, and how the fit ended."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Literal, Self

from altmin.core.errors import ConvergenceWarning, InputError, require_count, warn

Status = Literal[
    "running",
    "converged",
    "feasible",
    "early_stopped",
    "sweep_limit",
    "stalled",
    "unbounded",
    "non_finite",
]

_FAILURES: dict[Status, str] = {
    "sweep_limit": "it reached `{limit}`; raise that to go on",
    "stalled": "no step lowers the objective; rounding may put `tol` out of reach",
    "unbounded": "no best fit exists: the objective falls without limit, or to a singular matrix",
    "non_finite": "the objective or the residual is not finite",
}


@dataclass(frozen=True, repr=False)
class Convergence:
    """How a fit ended: its `status`, and its `residual`, the measure that `tol` limits.

    `history` is the minimised objective at the start and after each sweep.
    """

    status: Status
    residual: float
    history: tuple[float, ...]

    @property
    def converged(self) -> bool:
        """Whether the residual met the tolerance."""
        return self.status == "converged"

    @property
    def failed(self) -> bool:
        """Whether the fit ended in a way that nobody asked for."""
        return self.status in _FAILURES

    @property
    def sweeps(self) -> int:
        """How many sweeps were made."""
        return len(self.history) - 1

    @property
    def rate(self) -> str | None:
        """How the objective came down at the end: "sublinear", "linear" or "superlinear".

        None if too few sweeps gained anything to tell.
        """
        return self._estimate[0]

    @property
    def ratio(self) -> float | None:
        """At a linear rate, the share of the objective's excess that each sweep leaves."""
        return self._estimate[1]

    @cached_property
    def _estimate(self) -> tuple[str | None, float | None]:
        from altmin.core.rates import estimated_rate

        return estimated_rate(self.history)

    def summary(self) -> str:
        """The status, the count of sweeps and the residual, in one line."""
        sweeps = f"{self.sweeps} sweep{'s' * (self.sweeps != 1)}"
        return f"{self.status} after {sweeps}, residual {self.residual:.1e}"

    def __repr__(self) -> str:
        return f"<Convergence: {self.summary()}>"

    def warn_if_failed(
        self, category: type[Warning] = ConvergenceWarning, limit: str = "max_sweeps"
    ) -> None:
        """Public functions call this on their final result, and on no trial run."""
        if self.failed:
            reason = _FAILURES[self.status].format(limit=limit)
            if self.status == "sweep_limit" and self.rate == "sublinear":
                reason += ", though each further digit will take several times as many sweeps"
            warn(f"The fit did not converge ({self.summary()}): {reason}.", category)

    def to_dict(self) -> dict[str, Any]:
        """The status, the residual, the rate and the history as plain values."""
        names = ("converged", "status", "sweeps", "residual", "rate", "ratio", "history")
        return {name: getattr(self, name) for name in names}

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        return cls(fields["status"], float(fields["residual"]), tuple(fields["history"]))


Callback = Callable[[Convergence], bool | None]


@dataclass(frozen=True)
class Controls:
    """The options that every iterative fit takes."""

    tol: float
    max_sweeps: int
    accelerate: bool = True
    progress: bool = False
    callback: Callback | None = None
    #: Given the state after each sweep.
    watch: Callable[[Any], None] | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.tol, Real) and 0 <= self.tol < math.inf):
            raise InputError(f"`tol` is {self.tol!r}, but must be a number, zero or more.")
        require_count("`max_sweeps`", self.max_sweeps, least=0)
