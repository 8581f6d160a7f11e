"""What the functions for users' own problems return."""

from dataclasses import dataclass
from typing import Any

from altmin.core.convergence import Convergence
from altmin.core.summary import Contents, Summarised


@dataclass(frozen=True, eq=False, repr=False)
class Result(Summarised):
    """`solution` is shaped like the start. `objectives` has where each of the starts ended."""

    solution: Any
    objective: float
    convergence: Convergence
    objectives: tuple[float, ...] = ()
    used_proposal: bool = False

    def _contents(self) -> Contents:
        ending = self.convergence
        rows = {"objective": f"{self.objective:.10g}", "fit": ending.summary()}
        if ending.rate is not None:
            rows["rate"] = ending.rate + (
                "" if ending.ratio is None else f", ratio {ending.ratio:.4g}"
            )
        if len(self.objectives) > 1:
            slack = 1e-6 * (ending.history[0] - self.objective)
            same = sum(own <= self.objective + slack for own in self.objectives)
            rows["starts"] = f"{same} of {len(self.objectives)} reached this objective"
        if self.used_proposal:
            rows["start"] = "the proposal"
        return "Solution", rows

    def __repr__(self) -> str:
        return f"<Result: objective {self.objective:.6g}, {self.convergence.summary()}>"
