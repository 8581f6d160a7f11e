"""The updates that `minimize` can build for a block."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from altmin.core.errors import InputError
from altmin.general.layout import Leaf, MismatchError
from altmin.general.problem import number

Update = Callable[..., Any]


class DescentError(Exception):
    """No step against the gradient lowers the objective."""


def takes(function: Any, name: str) -> bool:
    try:
        return name in inspect.signature(function).parameters
    except (TypeError, ValueError):
        return False


@dataclass(frozen=True)
class Block:
    """`proximal` is the β of a term (β/2)‖x − xₜ‖²."""

    name: str
    leaf: Leaf
    objective: Callable[..., Any]
    proximal: float
    rounding: Callable[[float], float]

    def value(self, blocks: dict[str, Any], own: Any) -> float:
        return number(self.objective(**{**blocks, self.name: self.leaf.checked(np.array(own))}))


def _square(change: Any) -> float:
    return float(np.vdot(change, change).real)


def _require_slope(value: Any, slopes: Any, z: Any, lower: Any, upper: Any) -> None:
    """L-BFGS-B would stop quietly at a wrong gradient, so compare it with a difference."""
    move = 1e-4 * np.cos(np.arange(len(z))) * ((z - lower > 1e-4) & (upper - z > 1e-4))
    ends, gradient = (value(z + move), value(z), value(z - move)), slopes(z)
    allowed = 0.01 * np.abs(gradient) @ np.abs(move) + abs(ends[0] - 2 * ends[1] + ends[2]) + 1e-12
    if abs((ends[0] - ends[2]) / 2 - gradient @ move) > allowed:
        raise DescentError


def _telling_length(change: Callable[[float], float], own: float, size: float) -> float:
    """A block's `own` size, unless moving that far would hardly `change` an objective of `size`."""

    def effect(length: float) -> float:
        with np.errstate(all="ignore"):
            return float(np.fmax(abs(change(length)), abs(change(-length)))) / size

    length = own or 1e-30
    for _ in range(30):
        if not effect(length) < 1e-6:
            return length
        length *= 100
    return own or 1.0


@dataclass(frozen=True)
class Numerical:
    """Minimise the objective over the block by L-BFGS-B, with any bounds.

    Without a `gradient(**blocks)`, each of its steps costs two objectives for every entry.
    """

    gradient: Update | None = None
    lower: Any = -math.inf
    upper: Any = math.inf

    def feasible(self, value: Any) -> Any:
        return np.clip(value, self.lower, self.upper)

    def built(self, block: Block) -> Update:
        from scipy.optimize import Bounds, minimize

        shape = block.leaf.shape
        if block.leaf.dtype.kind == "c":
            raise InputError(
                f"`{block.name}` is complex, so it needs an update or a proximal gradient."
            )
        lower, upper = (np.broadcast_to(own, shape).ravel() for own in (self.lower, self.upper))

        calls = count()

        def update(**blocks: Any) -> Any:
            origin = np.clip(np.asarray(blocks[block.name], float).ravel(), lower, upper)
            first = block.value(blocks, origin.reshape(shape))
            # In these units, the solver's own steps and tolerances suit any problem.
            size = abs(first) if 0 < abs(first) < math.inf else 1.0
            unit = _telling_length(
                lambda move: (
                    block.value(blocks, np.clip(origin + move, lower, upper).reshape(shape)) - first
                ),
                float(np.abs(origin).max()),
                size,
            )

            def scaled(z: Any) -> float:
                own = block.value(blocks, (z * unit).reshape(shape))
                own += block.proximal / 2 * _square(z * unit - origin)
                return own / size if math.isfinite(own) else 1e3

            def slopes(z: Any) -> Any:
                assert self.gradient is not None
                own = {**blocks, block.name: block.leaf.checked((z * unit).reshape(shape))}
                found = np.ravel(block.leaf.checked(self.gradient(**own)))
                return (found + block.proximal * (z * unit - origin)) * unit / size

            with np.errstate(all="ignore"):
                found = minimize(
                    scaled,
                    origin / unit,
                    jac="3-point" if self.gradient is None else slopes,
                    method="L-BFGS-B",
                    bounds=Bounds(lower / unit, upper / unit),
                    options={"ftol": 0, "gtol": 0, "maxiter": 200, "maxfun": 10**9, "maxls": 40},
                )
            if self.gradient is not None and next(calls) < 3:
                _require_slope(
                    scaled, slopes, (origin / unit + found.x) / 2, lower / unit, upper / unit
                )
            is_better = scaled(found.x) <= scaled(origin / unit)
            return (np.clip(found.x * unit, lower, upper) if is_better else origin).reshape(shape)

        return update


@dataclass(frozen=True)
class ProximalGradient:
    """One step x ← prox(x − t·gradient, t), as in PALM (Bolte, Sabach and Teboulle, 2014).

    `gradient(**blocks)` is that of the objective's smooth part, and `prox(x, t)` the operator of
    the rest, such as one from `altmin.prox`. t is found by backtracking.
    """

    gradient: Update
    prox: Callable[..., Any] | None = None

    def feasible(self, value: Any) -> Any:
        return value if self.prox is None else self.prox(value, 0.0)

    def built(self, block: Block) -> Update:
        return _Backtracking(self, block)


class _Backtracking:
    """The step seldom grows, since acceleration needs sweeps that stay the same."""

    def __init__(self, given: ProximalGradient, block: Block) -> None:
        self._given, self._block = given, block
        self._step = self._longest = 0.0
        self._calls = 0

    def __call__(self, **blocks: Any) -> Any:
        block, x = self._block, np.asarray(blocks[self._block.name])
        slope = np.asarray(
            block.leaf.checked(
                self._given.gradient(**{**blocks, block.name: block.leaf.checked(x.copy())})
            )
        )
        if not np.isfinite(slope).all():
            raise MismatchError("a gradient with NaN or infinity in it")
        is_valid = not self._calls or _square(self._given.feasible(x) - x) <= 1e-24 * _square(x)
        before = block.value(blocks, x) if is_valid else math.inf

        def attempt(step: float) -> tuple[Any, float]:
            """The new block, and how much more it gains than a safe step must."""
            step /= 1 + step * block.proximal
            moved = x - step * slope
            new = moved if self._given.prox is None else self._given.prox(moved, step)
            with np.errstate(all="ignore"):
                gain = before - block.value(blocks, new)
            return new, gain - 0.4 * _square(new - x) / step

        if before == math.inf and self._step:
            return attempt(self._step)[0]
        noise, self._calls = 100 * block.rounding(before), self._calls + 1
        step = (
            self._step
            or math.sqrt(_square(x) / (_square(slope) or 1))
            or abs(before) / (_square(slope) or 1)
            or 1.0
        )
        if self._calls < 4 or not self._calls % 32:
            for _ in range(40 if self._calls < 4 else 1):
                if not attempt(2 * step)[1] > noise:
                    break
                step *= 2
        longest, (new, surplus) = max(self._longest, step), attempt(step)
        while not surplus >= -noise:
            step /= 2
            new, surplus = attempt(step)
            if step < 1e-5 * longest and not abs(surplus) > noise:
                raise DescentError
        self._step, self._longest = step, max(self._longest, step)
        return new


def with_proximal_term(update: Update, block: Block) -> Update:
    """An update that takes `proximal` gets β. Any other goes part of the way to its answer.

    That part is exact where the objective is a quadratic with the same curvature all round.
    """
    if takes(update, "proximal"):
        return lambda **blocks: update(**blocks, proximal=block.proximal)
    if not block.proximal or block.leaf.is_discrete:
        return update
    share = 1.0

    def damped(**blocks: Any) -> Any:
        nonlocal share
        origin = np.array(blocks[block.name])
        before, full = block.value(blocks, origin), np.asarray(block.leaf.checked(update(**blocks)))
        gain, noise = before - block.value(blocks, full), 1e3 * block.rounding(before)
        if not -noise <= gain < math.inf:
            return full
        if gain > noise:
            share = gain / (gain + block.proximal / 2 * _square(full - origin))
        near = origin + share * (full - origin)
        return near if block.value(blocks, near) <= before + noise else full

    return damped
