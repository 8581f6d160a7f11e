"""Anderson acceleration of a fixed-point iteration x ← g(x)."""

import math

import numpy as np

from altmin.core.arrays import FloatArray

_DEPTH = 8
_RIDGE = 1e-14 * np.eye(_DEPTH)


class Anderson:
    """Extrapolates from the last few steps (Walker and Ni, 2011)."""

    def __init__(self) -> None:
        self._last: tuple[FloatArray, FloatArray] | None = None
        self._count = 0

    def extrapolate(self, point: FloatArray, image: FloatArray) -> FloatArray | None:
        """Record g(`point`) = `image`. Return the mix of images whose mixed step is least."""
        step = image - point
        last, self._last = self._last, (image, step)
        if last is None:
            self._images, self._steps = np.empty((2, _DEPTH, len(step)))
            return None
        change = step - last[1]
        if not 0 < (length := math.sqrt(change @ change)) < math.inf:
            return None
        # At equal lengths, the ridge damps changes for being redundant, not for being recent.
        slot, self._count = self._count % _DEPTH, self._count + 1
        self._steps[slot], self._images[slot] = change / length, (image - last[0]) / length
        size = min(self._count, _DEPTH)
        steps = self._steps[:size]
        weights = np.linalg.solve(steps @ steps.T + _RIDGE[:size, :size], steps @ step)
        jump = weights @ self._images[:size]
        # The nearest fixed point lies behind only if it repels, as a saddle does: leave it.
        return np.asarray(image + jump if jump @ step > step @ step else image - jump)

    def restart(self) -> None:
        """Forget all but the last step, after an extrapolation that failed."""
        self._count = 0
