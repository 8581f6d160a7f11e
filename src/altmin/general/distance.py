"""How far an iterate is from the fixed point, when only its steps can be seen.

A small step proves nothing: at a ratio of 0.9999, ten thousand more like it are to come.
"""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.general.layout import Layout

_UNKNOWN = 1e16


class Ruler:
    """Lengths in which each block counts relative to its own size."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        spans = [leaf.span for leaf in layout.leaves if leaf.span.stop > leaf.span.start]
        self._firsts = np.array([span.start for span in spans])
        self._counts = np.diff(self._firsts, append=layout.size)
        self._sizes = self._largest = np.zeros(len(spans))
        self.weights: FloatArray = np.ones(layout.size)
        self._origin: FloatArray | None = None
        #: About the length of the iterate itself, which sets that of its rounding.
        self.whole = 1.0

    def anew(self) -> "Ruler":
        """For another run."""
        return Ruler(self._layout)

    def _lengths(self, vector: FloatArray) -> FloatArray:
        return np.asarray(np.sqrt(np.add.reduceat(vector * vector, self._firsts)))

    def fit(self, vector: FloatArray) -> bool:
        """Follow the blocks' sizes, if they have changed much. Says whether they had."""
        sizes = lengths = self._lengths(vector)
        self._largest = np.maximum(self._largest, sizes)
        if self._origin is None:
            self._origin = vector
        else:
            # Most of a block that hardly moves may be an offset, which says nothing of precision.
            sizes = np.clip(1e3 * self._lengths(vector - self._origin), 1e-4 * sizes, sizes)
        # A block that tends to zero has no size of its own.
        sizes = np.maximum(sizes, 1e-6 * self._largest)
        if not ((sizes > 3 * self._sizes) | (3 * sizes < self._sizes)).any():
            return False
        self._sizes = sizes
        self.whole = max(float((lengths / np.where(sizes > 0, sizes, 1)).max()), 1.0)
        self.weights = np.repeat(1 / np.where(sizes > 0, sizes, 1), self._counts)
        return True


class FixedRuler(Ruler):
    def __init__(self, layout: Layout, unit: float) -> None:
        self.weights, self.whole = np.full(layout.size, 1 / unit), 1.0

    def anew(self) -> Ruler:
        return self

    def fit(self, vector: FloatArray) -> bool:
        return False


def creep(steps: Sequence[FloatArray], rounding: FloatArray) -> float:
    """The distance left for any entry whose last `steps` were all but equal, however short.

    Such an entry is far slower than the others, and hides behind them in a step's length.
    """
    last, spread = np.abs(steps[-1]), np.ptp(steps, axis=0)
    is_steady = (last > rounding) & (spread < 1e-3 * last) & (len(steps) > 2)
    last, spread = last[is_steady], spread[is_steady]
    return min(float((last * last / (spread + 1e-9 * last)).max(initial=0)), 1.0)


class Estimate(ABC):
    """The distance is a step's length times a gain, which is 1 / (1 − ρ) at a ratio of ρ."""

    def __init__(self) -> None:
        self._gains = [0.0]

    @abstractmethod
    def gain(self) -> float: ...

    def advance(self, length: float) -> float:
        """The distance after one more sweep, of this `length`."""
        self._gains.append(self.gain())
        return self.distance(length)

    def distance(self, length: float) -> float:
        gains = self._gains
        gain = max(gains[-1], gains[-2])
        # While the gain grows, slower directions are still showing from behind faster ones.
        if len(gains) < 5 or not gain < 1.3 * gains[len(gains) // 2] < _UNKNOWN:
            gain *= 100
        return min(gain * length, 1.0)


class PathEstimate(Estimate):
    """For plain sweeps: as if later stretches of the path will shrink as the last one did."""

    def __init__(self, least_stretch: int) -> None:
        super().__init__()
        self._least = least_stretch
        self._steps: list[float] = []

    def advance(self, length: float) -> float:
        self._steps.append(length)
        return super().advance(length)

    def gain(self) -> float:
        steps = self._steps
        stretch = self._least * min(len(steps) // 16 + 1, 12)
        earlier, later = sum(steps[-2 * stretch : -stretch]), sum(steps[-stretch:])
        if len(steps) < 2 * stretch or later >= earlier or not steps[-1]:
            return _UNKNOWN
        return max(later * later / (earlier - later) / steps[-1], 1.0)


class SecantEstimate(Estimate):
    """For extrapolated sweeps: the largest recent secant of (I − the sweep's Jacobian)⁻¹."""

    def __init__(self) -> None:
        super().__init__()
        self._secants: deque[float] = deque(maxlen=40)

    def observe(self, apart: FloatArray, change: FloatArray) -> None:
        """Two points lie `apart`, and their steps differ by `change`."""
        if length := math.sqrt(apart @ apart):
            self._secants.append(length / max(math.sqrt(change @ change), length / _UNKNOWN))

    def gain(self) -> float:
        return max(*self._secants, 1.0) if self._secants else _UNKNOWN
