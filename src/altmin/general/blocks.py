"""`altmin.minimize`."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from altmin.core.convergence import Callback
from altmin.core.errors import InputError, listing, require_choice
from altmin.general.layout import Layout
from altmin.general.minibatch import Epochs, Minibatch
from altmin.general.problem import Problem
from altmin.general.result import Result
from altmin.general.solving import MAX_SWEEPS, TOL, best_run, controls_of, require_functions
from altmin.general.sweeps import Greedy, Sweeps


def minimize(
    objective: Callable[..., float],
    start: Any,
    updates: Mapping[str, Any] | None = None,
    *,
    order: str = "cyclic",
    proximal: float | Mapping[str, float] = 0.0,
    minibatch: Minibatch | None = None,
    valid: Callable[..., Any] | None = None,
    restarts: Any = None,
    proposal: Any = None,
    tol: float = TOL,
    max_sweeps: int = MAX_SWEEPS,
    accelerate: bool | str = True,
    progress: bool = False,
    callback: Callback | None = None,
    seed: int = 0,
) -> Result:
    """Minimise `objective(**blocks)`, one block at a time.

    Parameters
    ----------
    start
        A dict from each block's name to an array or a number. Or a function from a NumPy generator
        to such a dict, which is drawn `restarts` times, by default 10.
    updates
        For each block, in the order of a sweep: a function `(**blocks)` that returns its minimiser,
        or any better value; a `ProximalGradient`; or a `Numerical`, which is the default.
    order
        "cyclic", "random", or "greedy", which tries every block and takes the best. Only cyclic
        sweeps are accelerated.
    proximal
        β, or a dict of them: each update also bears (β/2)‖x − xₜ‖².
    valid
        `valid(**blocks)` can refuse an extrapolated point before the updates see it.
    restarts
        A list of more starts, or the number of draws. The best end is returned.
    proposal
        A start, such as a `LearnedStart` makes, used if it beats `start` after a sweep of each.
    tol
        The estimated distance to the fixed point, with each block relative to its own size.
    accelerate
        True or "anderson", "momentum", or False.
    """
    require_functions(objective=objective)
    require_choice("order", order, ("cyclic", "random", "greedy"))
    controls = controls_of(tol, max_sweeps, accelerate, progress, callback)
    if not (updates is None or isinstance(updates, Mapping)):
        raise InputError("`updates` must be a dict from the blocks' names to their updates.")
    if minibatch is not None and (not isinstance(minibatch, Minibatch) or order == "greedy"):
        raise InputError("`minibatch` must be an `altmin.Minibatch`, in cyclic or random order.")

    def build(layout: Layout) -> Problem:
        _require_blocks(layout, updates or {}, proximal)
        terms = proximal if isinstance(proximal, Mapping) else dict.fromkeys(layout.tree, proximal)
        generator = np.random.default_rng(seed)
        given = layout, objective, updates or {}, terms, generator if order == "random" else None
        if minibatch is not None:
            return Epochs(minibatch, generator, *given)
        return Greedy(*given) if order == "greedy" else Sweeps(*given)

    is_valid = None if valid is None else lambda blocks: valid(**blocks)
    return best_run(build, start, restarts, proposal, is_valid, controls, seed, is_flat=True)


def _require_blocks(layout: Layout, updates: Mapping[str, Any], proximal: Any) -> None:
    tree = layout.tree
    if not (isinstance(tree, dict) and all(isinstance(name, str) for name in tree)):
        raise InputError("`start` must be a dict from the blocks' names to their first values.")
    terms = proximal if isinstance(proximal, Mapping) else {}
    if strangers := [name for name in (*updates, *terms) if name not in tree]:
        raise InputError(
            f"There is no block {listing(strangers)} in `start`, only {listing(tree)}."
        )
    for term in terms.values() if isinstance(proximal, Mapping) else [proximal]:
        if not (isinstance(term, Real) and 0 <= float(term) < math.inf):
            raise InputError(f"`proximal` has {term!r}, but must be a number, zero or more.")
