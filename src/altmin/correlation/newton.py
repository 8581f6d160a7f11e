"""The semismooth Newton method that drives a point's violation to zero."""

from typing import Any

from altmin.core.devices import Array, norm
from altmin.core.krylov import Operator, least_residual
from altmin.core.loop import Stop
from altmin.core.symmetric import symmetric_part
from altmin.correlation.points import Point

#: How many arrays the linear solver may keep.
MOST_PRODUCTS = 40
_SINGLE_FROM = 100


class Newton:
    """A sweep. The violation F is monotone, so (F′ + μI)d = −F has a step of at most ‖F‖/μ.

    That radius grows while the linear model holds, and shrinks when it fails. It carries the
    method over flat stretches, and quickly far out where the constraints conflict.
    """

    def __init__(self, start: Point, tol: float) -> None:
        self._tol, self._radius = tol, 100 * norm(start.violation)
        # The Jacobian only steers, so float32 will do until its systems turn out to be hard.
        self._is_single = start.spectrum.size >= _SINGLE_FROM

    def __call__(self, point: Point) -> Point:
        xp, size = point.scaled.xp, norm(point.violation)
        dtype = xp.float32 if self._is_single else xp.float64
        jacobian = point.jacobian(dtype)
        for _ in range(30):
            damping = size / self._radius
            step = self._step(point, *jacobian, damping, dtype)
            trial = point.at(point.unknowns + step)
            error = norm(trial.violation + damping * step) / size
            if error < 0.5:
                self._radius *= 4
            elif not error < 0.9:
                self._radius = min(self._radius / 2, norm(step))
                self._is_single = False
            if error < 1:
                return trial.improved()
        raise Stop("stalled")

    def _step(
        self, point: Point, multiply: Operator, diagonal: Array, damping: float, dtype: Any
    ) -> Array:
        xp, size, count = point.scaled.xp, norm(point.violation), point.spectrum.size
        accuracy = 0.03
        if diagonal.ndim == 1:
            # A product costs far less than the next decomposition, so convergence is quadratic.
            accuracy = min(accuracy, max(point.residual, 0.1 * self._tol / point.residual, 1e-5))
        step = least_residual(
            lambda change: multiply(change) + damping * change,
            xp.astype(point.violation / -size, dtype),
            diagonal + damping,
            accuracy,
            max(MOST_PRODUCTS, min(300, 2**24 // count**2)),
        )
        step = size * xp.astype(step, xp.float64)
        return step if step.ndim == 1 else symmetric_part(step)
