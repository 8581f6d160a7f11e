"""EM and the convex-concave procedure: one update of all the unknowns."""

from collections.abc import Callable
from typing import Any

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.convergence import Callback
from altmin.core.errors import InputError
from altmin.general.layout import Layout, MismatchError
from altmin.general.problem import Point, Problem, Validity, fault, number, rise
from altmin.general.result import Result
from altmin.general.solving import MAX_SWEEPS, TOL, best_run, controls_of, require_functions


class _Mapping(Problem):
    """`evaluate` gives the objective and what `update` needs, besides the unknowns."""

    def __init__(
        self,
        layout: Layout,
        name: str,
        evaluate: Callable[[Any], tuple[float, Any]],
        update: Callable[[Point], Any],
    ) -> None:
        super().__init__(layout)
        self._name, self._evaluate, self._update = name, evaluate, update

    def at(self, vector: FloatArray) -> Point:
        return Point(vector, *self._evaluate(self.layout.rebuild(vector)))

    def swept(self, point: Point, count: int) -> Point:
        try:
            vector = self.layout.flatten(self._update(point))
        except MismatchError as error:
            raise fault(self._name, count, f"returned {error}") from None
        if not np.isfinite(vector).all():
            leaf = next(
                own for own in self.layout.leaves if not np.isfinite(vector[own.span]).all()
            )
            raise fault(self._name, count, f"returned NaN or infinity in {leaf.name}")
        image = self.at(vector)
        if self.has_risen(point, image, point.objective, image.objective):
            raise fault(self._name, count, rise(point.objective, image.objective, count))
        return image


def em(
    e_step: Callable[[Any], tuple[Any, float]],
    m_step: Callable[[Any], Any],
    start: Any,
    *,
    valid: Validity | None = None,
    restarts: Any = None,
    proposal: Any = None,
    tol: float = TOL,
    max_sweeps: int = MAX_SWEEPS,
    accelerate: bool | str = True,
    progress: bool = False,
    callback: Callback | None = None,
    seed: int = 0,
) -> Result:
    """Maximise a likelihood with latent variables. The objective is minus the log-likelihood.

    `e_step(params)` returns `(statistics, loglik)`, and `m_step(statistics)` returns parameters
    shaped like `start`. The options are those of `minimize`.
    """
    require_functions(e_step=e_step, m_step=m_step)
    controls = controls_of(tol, max_sweeps, accelerate, progress, callback)

    def evaluate(params: Any) -> tuple[float, Any]:
        found = e_step(params)
        if not (isinstance(found, tuple | list) and len(found) == 2):
            raise InputError(
                "`e_step` must return two things: the statistics and the log-likelihood."
            )
        return -number(found[1], "The second thing that `e_step` returns"), found[:1]

    def build(layout: Layout) -> Problem:
        def update(point: Point) -> Any:
            # A trial's E-step may have overwritten the buffers of an earlier one.
            is_fresh = point.extra is not None and point.extra is latest[0]
            return m_step(
                *(point.extra if is_fresh else remembered(layout.rebuild(point.vector))[1])
            )

        def remembered(params: Any) -> tuple[float, Any]:
            latest[0] = None
            objective, latest[0] = evaluate(params)
            return objective, latest[0]

        latest: list[Any] = [None]
        return _Mapping(layout, "m_step", remembered, update)

    return best_run(build, start, restarts, proposal, valid, controls, seed)


def convex_concave(
    objective: Callable[[Any], float],
    subgradient: Callable[[Any], Any],
    solve: Callable[[Any], Any],
    start: Any,
    *,
    valid: Validity | None = None,
    restarts: Any = None,
    proposal: Any = None,
    tol: float = TOL,
    max_sweeps: int = MAX_SWEEPS,
    accelerate: bool | str = True,
    progress: bool = False,
    callback: Callback | None = None,
    seed: int = 0,
) -> Result:
    """Minimise `objective` = u − v, for convex u and v (Yuille and Rangarajan, 2003).

    `subgradient(x)` is one of v, and `solve(g)` minimises u(x) − ⟨g, x⟩. The options are those of
    `minimize`.
    """
    require_functions(objective=objective, subgradient=subgradient, solve=solve)
    controls = controls_of(tol, max_sweeps, accelerate, progress, callback)

    def build(layout: Layout) -> Problem:
        return _Mapping(
            layout,
            "solve",
            lambda x: (number(objective(x)), None),
            lambda point: solve(subgradient(layout.rebuild(point.vector))),
        )

    return best_run(build, start, restarts, proposal, valid, controls, seed)
