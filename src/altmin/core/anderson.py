"""Anderson acceleration of a fixed-point iteration x ← g(x)."""

from collections import deque

import numpy as np

from altmin.core.arrays import FloatArray

_DEPTH = 8


class Anderson:
    """Extrapolates from the last few steps (Walker and Ni, 2011)."""

    def __init__(self) -> None:
        self._images: deque[FloatArray] = deque(maxlen=_DEPTH + 1)
        self._steps: deque[FloatArray] = deque(maxlen=_DEPTH + 1)

    def extrapolate(self, point: FloatArray, image: FloatArray) -> FloatArray | None:
        """Record g(`point`) = `image`. Return the mix of images whose mixed step is least."""
        step = image - point
        if not np.isfinite(step).all():
            return None
        self._images.append(image)
        self._steps.append(step)
        if len(self._steps) < 2:
            return None
        changes = np.diff(np.array(self._steps), axis=0)
        # At equal lengths, the cut-off drops changes for being redundant, not for being recent.
        lengths = np.linalg.norm(changes, axis=1)
        lengths[lengths == 0] = 1.0
        weights = np.linalg.lstsq(changes.T / lengths, step, rcond=1e-10)[0] / lengths
        return np.asarray(image - weights @ np.diff(np.array(self._images), axis=0))

    def restart(self) -> None:
        """Forget all but the last step, after an extrapolation that failed."""
        while len(self._steps) > 1:
            self._images.popleft()
            self._steps.popleft()
