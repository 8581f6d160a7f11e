"""Proximal operators and projections, for `ProximalGradient`, `project`, or updates of your own.

Each function makes an operator `(x, step=1)`, which minimises step · penalty(z) + ½‖z − x‖². A
projection's penalty is infinite outside its set, so it ignores the step.
"""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from altmin.core.arrays import EPSILON
from altmin.core.errors import InfeasibleError, InputError, require_count
from altmin.core.spectrum import Spectrum, shift_to_total
from altmin.core.symmetric import symmetric_part


class Operator(Protocol):
    def __call__(self, x: Any, step: float = 1.0, /) -> Any: ...


def _projection(function: Callable[[Any], Any]) -> Operator:
    return lambda x, step=1.0: function(_array(x))


def _array(x: Any) -> Any:
    x = np.asarray(x)
    return x if x.dtype.kind in "fc" else x.astype(float)


def _suited(x: Any, **given: Any) -> Any:
    """`x` as an array, if each of the `given` is one number, or one for each of its entries."""
    x = _array(x)
    for name, value in given.items():
        shape = np.shape(value)
        pairs = zip(shape[::-1], x.shape[::-1], strict=False)
        if len(shape) > x.ndim or any(own not in (1, wanted) for own, wanted in pairs):
            raise InputError(f"`{name}` has shape {shape}, but the point has shape {x.shape}.")
    return x


def _svd(x: Any, name: str) -> Any:
    if np.ndim(x) < 2:
        raise InputError(f"`{name}` needs a matrix, not shape {np.shape(x)}.")
    return np.linalg.svd(x, full_matrices=False)


def _size(value: Any, name: str) -> Any:
    if not np.all((size := np.asarray(value, float)) >= 0):
        raise InputError(f"`{name}` is {value!r:.60}, but must be zero or more.")
    return size


def _shrunk(x: Any, lengths: Any, by: Any) -> Any:
    return x * (np.maximum(lengths - by, 0) / np.where(lengths > 0, lengths, 1)) + 0.0


def l1(weight: Any = 1.0) -> Operator:
    """For Σ weight · |x|: soft thresholding. `weight` may differ by entry."""
    weight = _size(weight, "weight")
    return lambda x, step=1.0: _shrunk(_suited(x, weight=weight), np.abs(x), step * weight)


def group_l1(weight: Any = 1.0, groups: Any = None) -> Operator:
    """For Σ weight · ‖group‖. `groups` labels each entry; by default each row is a group.

    `weight` may differ by group, in the order of the sorted labels.
    """
    weight = _size(weight, "weight")
    known = None if groups is None else np.unique(np.ravel(groups), return_inverse=True)[1]

    def operator(x: Any, step: float = 1.0) -> Any:
        x = _array(x)
        if known is None and x.ndim < 2:
            raise InputError("`group_l1` needs `groups` for a vector, as it has no rows.")
        owners = np.repeat(np.arange(len(x)), x[0].size) if known is None else known
        if len(owners) != x.size:
            raise InputError(f"`groups` has {len(owners)} labels, but there are {x.size} entries.")
        lengths = np.sqrt(np.bincount(owners, np.abs(x.ravel()) ** 2))
        if weight.size not in (1, len(lengths)):
            raise InputError(f"`weight` has {weight.size} values, for {len(lengths)} groups.")
        return x * _shrunk(1, lengths, step * weight)[owners].reshape(x.shape)

    return operator


def nuclear_norm(weight: float = 1.0) -> Operator:
    """For `weight` times the sum of the singular values."""
    weight = _size(weight, "weight")

    def operator(x: Any, step: float = 1.0) -> Any:
        if not step * weight:
            return _array(x)
        left, values, right = _svd(x, "nuclear_norm")
        return left * np.maximum(values - step * weight, 0)[..., None, :] @ right

    return operator


def nonnegative() -> Operator:
    """Entries that are zero or more."""
    return box(0.0)


def box(lower: Any = -math.inf, upper: Any = math.inf) -> Operator:
    """Entries from `lower` to `upper`, which may differ by entry."""
    if not np.all(np.less_equal(lower, upper)):
        raise InfeasibleError("`lower` must be at most `upper`.")
    return _projection(lambda x: np.clip(_suited(x, lower=lower, upper=upper), lower, upper))


def simplex(total: float = 1.0, axis: int = -1) -> Operator:
    """Entries that are not negative, and add up to `total` along `axis`."""
    total = float(_size(total, "total"))

    def nearest(x: Any) -> Any:
        x = np.moveaxis(x, axis, -1)
        x = x - x.max(axis=-1, keepdims=True)
        shift = np.asarray(shift_to_total(-np.sort(-x), total))
        return np.moveaxis(np.maximum(x + shift[..., None], 0), -1, axis)

    return _projection(nearest)


def ball(radius: float = 1.0, center: Any = 0.0) -> Operator:
    """In the Euclidean norm of all the entries."""
    radius = float(_size(radius, "radius"))

    def nearest(x: Any) -> Any:
        length = np.linalg.norm(np.ravel(away := _suited(x, center=center) - center))
        return x if length <= radius else center + away * (radius / length)

    return _projection(nearest)


def half_space(normal: Any, offset: float) -> Operator:
    """⟨`normal`, x⟩ ≤ `offset`."""
    normal = np.array(normal, float)
    if not 0 < (square := np.vdot(normal, normal)) < math.inf:
        raise InputError("`normal` must be finite, and not zero.")

    def nearest(x: Any) -> Any:
        if x.shape != normal.shape:
            raise InputError(f"`normal` has shape {normal.shape}, but the point has {x.shape}.")
        return x - max(np.vdot(normal, x) - offset, 0) / square * normal

    return _projection(nearest)


def affine(matrix: Any, target: Any) -> Operator:
    """`matrix` @ x = `target`. Equations may repeat, but not disagree."""
    matrix, target = np.atleast_2d(np.array(matrix, float)), np.atleast_1d(np.array(target, float))
    if len(matrix) != len(target):
        raise InputError(f"`matrix` has {len(matrix)} rows, but `target` has {len(target)}.")
    lengths = np.linalg.norm(matrix, axis=1)
    lengths[lengths == 0] = 1
    matrix, target = matrix / lengths[:, None], (target.T / lengths).T
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    rank = np.count_nonzero(values > max(matrix.shape) * EPSILON * values[0])
    basis, heights = right[:rank], (left[:, :rank] / values[:rank]).T @ target
    if np.linalg.norm(matrix @ (basis.T @ heights) - target) > 1e-8 * np.linalg.norm(heights):
        raise InfeasibleError("The equations of `matrix` and `target` disagree.")
    shape = (matrix.shape[1], *target.shape[1:])

    def nearest(x: Any) -> Any:
        if x.shape != shape:
            raise InputError(f"`matrix` and `target` are for shape {shape}, not {x.shape}.")
        return x - basis.T @ (basis @ x - heights)

    return _projection(nearest)


def semidefinite(floor: float = 0.0) -> Operator:
    """Symmetric matrices with no eigenvalue below `floor`."""

    def nearest(x: Any) -> Any:
        if x.ndim != 2 or x.shape[0] != x.shape[1] or x.dtype.kind == "c":
            raise InputError(f"`semidefinite` needs a real square matrix, not shape {x.shape}.")
        lift = floor * np.eye(len(x), dtype=x.dtype)
        return Spectrum.of(symmetric_part(x) - lift).positive_part() + lift

    return _projection(nearest)


def fixed_rank(rank: int) -> Operator:
    """Matrices of at most this `rank`. The set is not convex, so optima may be local."""
    require_count("`rank`", rank, least=0)

    def nearest(x: Any) -> Any:
        left, values, right = _svd(x, "fixed_rank")
        return left[..., :rank] * values[..., None, :rank] @ right[..., :rank, :]

    return _projection(nearest)
