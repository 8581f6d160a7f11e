"""Anderson acceleration of a fixed-point iteration x ← g(x)."""

import math

import numpy as np

from altmin.core.arrays import FloatArray


class Anderson:
    """Extrapolates from the last `depth` steps (Walker and Ni, 2011)."""

    def __init__(self, depth: int = 8) -> None:
        self._last: tuple[FloatArray, FloatArray] | None = None
        self._depth, self._count = depth, 0
        self._ridge = 1e-14 * np.eye(depth)

    def record(self, point: FloatArray, image: FloatArray) -> bool:
        """Note that g(`point`) = `image`. Says whether that taught anything."""
        step = image - point
        last, self._last = self._last, (image, step)
        if last is None:
            self._images, self._steps = np.empty((2, self._depth, len(step)))
            return False
        change = step - last[1]
        if not 0 < (length := math.sqrt(change @ change)) < math.inf:
            return False
        # At equal lengths, the ridge damps changes for being redundant, not for being recent.
        slot, self._count = self._count % self._depth, self._count + 1
        self._steps[slot], self._images[slot] = change / length, (image - last[0]) / length
        return True

    def extrapolate(self, point: FloatArray, image: FloatArray) -> FloatArray | None:
        """Record the step, and return the mix of images whose mixed step is least."""
        if not self.record(point, image):
            return None
        size, step = min(self._count, self._depth), image - point
        steps = self._steps[:size]
        weights = np.linalg.solve(steps @ steps.T + self._ridge[:size, :size], steps @ step)
        jump = weights @ self._images[:size]
        # The nearest fixed point lies behind only if it repels, as a saddle does: leave it.
        return np.asarray(image + jump if jump @ step > step @ step else image - jump)

    def restart(self) -> None:
        """Forget all but the last step, after an extrapolation that failed."""
        self._count = 0
