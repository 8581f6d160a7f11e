"""Updates from a few rows at a time, averaged by a falling step."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from altmin.core.errors import InputError, require_count
from altmin.core.loop import Stop
from altmin.general.layout import Layout
from altmin.general.problem import Point
from altmin.general.sweeps import Sweeps
from altmin.general.updates import takes


def _usual_schedule(count: int) -> float:
    return float(count**-0.75)


@dataclass(frozen=True)
class Minibatch:
    """Each of `epochs` sweeps deals out `rows` rows in batches of about `size`.

    A function with a `batch` parameter gets those rows' positions, and all of them for the sweep's
    objective. After batch t, counted from 1, a block moves `schedule(t)` of the way to its update.
    """

    rows: int
    size: int = 256
    epochs: int = 20
    schedule: Callable[[int], float] = _usual_schedule

    def __post_init__(self) -> None:
        for name in ("rows", "size", "epochs"):
            require_count(f"`{name}`", getattr(self, name), least=1)


class Epochs(Sweeps):
    is_steady = False

    def __init__(
        self,
        plan: Minibatch,
        generator: np.random.Generator,
        layout: Layout,
        objective: Callable[..., Any],
        updates: Mapping[str, Any],
        *rest: Any,
    ) -> None:
        self._plan, self._dealer, self._batches = plan, generator, 0
        self._everything = self._batch = np.arange(plan.rows)
        self._is_used = False
        given = {
            name: replace(own, gradient=self._batched(own.gradient))
            if hasattr(own, "gradient")
            else self._batched(own)
            for name, own in updates.items()
        }
        is_built = len(updates) < len(layout.tree) or any(
            not callable(own) for own in updates.values()
        )
        if is_built and not takes(objective, "batch"):
            raise InputError("Built updates in minibatches need an objective that takes `batch`.")
        super().__init__(layout, self._batched(objective), given, *rest)
        if not self._is_used:
            raise InputError("With `minibatch`, the updates need a parameter called `batch`.")

    def _batched(self, function: Any) -> Any:
        if not takes(function, "batch"):
            return function
        self._is_used = True
        if takes(function, "proximal"):
            return lambda proximal, **own: function(**own, proximal=proximal, batch=self._batch)
        return lambda **blocks: function(**blocks, batch=self._batch)

    def swept(self, point: Point, count: int) -> Point:
        plan, blocks = self._plan, self._blocks(point.vector)
        if count > plan.epochs:
            raise Stop("early_stopped")
        for batch in np.array_split(
            self._dealer.permutation(plan.rows), math.ceil(plan.rows / plan.size)
        ):
            self._batch, self._batches = batch, self._batches + 1
            if not 0 < (share := plan.schedule(self._batches)) <= 1:
                raise InputError(f"`schedule` gave {share!r}, but must be above 0 and at most 1.")
            self._latest_order = self._order()
            for name in self._latest_order:
                old = np.array(blocks[name])
                new = np.asarray(self._update(name, blocks, count))
                blocks[name] = self._leaves[name].checked(old + share * (new - old))
            if (error := self._not_finite(blocks, count)) is not None:
                raise error
        self._batch = self._everything
        return self.at(self.layout.flatten(blocks))

    def residual(self, point: Point, distance: float) -> float:
        """Steps that a schedule shrinks say nothing of the distance left."""
        return 1.0
