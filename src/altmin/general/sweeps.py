"""Sweeps over a user's blocks, and which of them is to blame when one goes wrong."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.errors import InputError, UpdateError
from altmin.general.layout import Layout, MismatchError
from altmin.general.problem import Point, Problem, fault, number, rise
from altmin.general.updates import (
    Block,
    DescentError,
    Numerical,
    ProximalGradient,
    with_proximal_term,
)


class Sweeps(Problem):
    """In the order of the `updates`, or shuffled by a `generator`."""

    def __init__(
        self,
        layout: Layout,
        objective: Callable[..., Any],
        updates: Mapping[str, Any],
        terms: Mapping[str, float],
        generator: np.random.Generator | None,
    ) -> None:
        super().__init__(layout)
        self._objective, self._generator = objective, generator
        self.is_steady &= generator is None
        self._leaves, self._updates = layout.tree, {}
        self._given = {**updates, **{name: None for name in layout.tree if name not in updates}}
        for name, given in self._given.items():
            block = Block(name, self._leaves[name], objective, terms.get(name, 0.0), self.rounding)
            if given is None or isinstance(given, Numerical | ProximalGradient):
                self._updates[name] = (given or Numerical()).built(block)
            elif callable(given):
                self._updates[name] = with_proximal_term(given, block)
                self.may_conserve = True
            else:
                raise InputError(
                    f"The update of `{name}` must be a function, but is {given!r:.60}."
                )
        self._names = list(self._updates)

    def first(self, vector: FloatArray) -> Point:
        """Where a block's constraints are known, its start is put within them."""
        blocks = self._blocks(vector)
        for name, given in self._given.items():
            if isinstance(given, Numerical | ProximalGradient):
                try:
                    blocks[name] = self._leaves[name].checked(given.feasible(blocks[name]))
                except (MismatchError, TypeError, ValueError) as error:
                    raise InputError(
                        f"The bounds or the `prox(x, step)` of `{name}` do not suit it: {error}."
                    ) from error
        return self.at(self.layout.flatten(blocks))

    def _blocks(self, vector: FloatArray) -> dict[str, Any]:
        own = vector.copy()
        return {name: leaf.read(own) for name, leaf in self._leaves.items()}

    def at(self, vector: FloatArray) -> Point:
        return Point(vector, number(self._objective(**self._blocks(vector))))

    def _order(self) -> Sequence[str]:
        return (
            self._names
            if self._generator is None
            else self._generator.permutation(self._names).tolist()
        )

    def _update(self, name: str, blocks: dict[str, Any], count: int) -> Any:
        try:
            return self._leaves[name].checked(self._updates[name](**blocks))
        except MismatchError as error:
            raise fault(name, count, f"returned {error}") from None
        except DescentError:
            deed = "found no step against its gradient that lowers the objective. Check that "
            raise fault(
                name, count, deed + "the gradient and the prox match the objective"
            ) from None
        except Exception as error:
            # NaN from an earlier block is the likely cause.
            if (earlier := self._not_finite(blocks, count)) is not None:
                raise earlier from error
            error.add_note(f"This was in the update of `{name}`, in sweep {count}.")
            raise

    def _not_finite(self, blocks: dict[str, Any], count: int) -> UpdateError | None:
        names = (
            name for name in self._latest_order if not np.isfinite(np.asarray(blocks[name])).all()
        )
        name = next(names, None)
        return None if name is None else fault(name, count, "returned NaN or infinity")

    def swept(self, point: Point, count: int) -> Point:
        blocks = self._blocks(point.vector)
        order = self._latest_order = self._order()
        for name in order:
            blocks[name] = self._update(name, blocks, count)
        vector = self.layout.joined(list(blocks.values()))
        if not vector.dot(vector) < math.inf and (error := self._not_finite(blocks, count)):
            raise error
        image = Point(vector, number(self._objective(**blocks)))
        # One block's rise can hide behind another's fall, so some sweeps are taken apart.
        if count and (not image.objective <= point.objective or count < 24 or not count % 16):
            self._require_descent(point, image, count)
        return image

    def _require_descent(self, point: Point, image: Point, count: int) -> None:
        vector, before = point.vector.copy(), point.objective
        for name in self._latest_order:
            span = self._leaves[name].span
            vector[span] = image.vector[span]
            after = (image if name == self._latest_order[-1] else self.at(vector)).objective
            if self.has_risen(point, image, before, after):
                raise fault(name, count, rise(before, after, count))
            before = after
        if not before < math.inf:
            raise InputError(f"The objective is infinite at the start, and {before} after a sweep.")


class Greedy(Sweeps):
    """As many times as there are blocks, the one update that gains most."""

    is_steady = False

    def swept(self, point: Point, count: int) -> Point:
        if point.objective == math.inf:
            return super().swept(point, count)
        self._latest_order, last = self._names, None
        for _ in self._names:
            options = {
                name: self._option(point, name, count)
                for name in self._names
                if name != last or len(self._names) == 1
            }
            # Rounding would otherwise leave the choice among equal gains stuck on one block.
            least = min(own.objective for own in options.values())
            near = [
                name
                for name, own in options.items()
                if own.objective <= least + self.rounding(least)
            ]
            last = max(near, key=lambda name: np.abs(options[name].vector - point.vector).max())
            point = options[last]
        return point

    def _option(self, point: Point, name: str, count: int) -> Point:
        blocks = self._blocks(point.vector)
        blocks[name] = self._update(name, blocks, count)
        if (error := self._not_finite(blocks, count)) is not None:
            raise error
        option = self.at(self.layout.flatten(blocks))
        if self.has_risen(point, option, point.objective, option.objective):
            raise fault(name, count, rise(point.objective, option.objective, count))
        return option
