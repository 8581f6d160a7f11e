"""Nesterov's momentum for a fixed-point iteration, restarted whenever it overshoots."""

from altmin.core.arrays import FloatArray


class Momentum:
    """An extrapolator for `core.loop.iterate`. The restart is O'Donoghue and Candès's (2015)."""

    def __init__(self) -> None:
        self._last: FloatArray | None = None
        self._count = 0

    def extrapolate(self, point: FloatArray, image: FloatArray) -> FloatArray | None:
        last, self._last, self._count = self._last, image, self._count + 1
        if last is None or self._count == 1:
            return None
        return image + (self._count - 1) / (self._count + 2) * (image - last)

    def restart(self) -> None:
        self._count = 0
