"""Linear solvers for Newton steps whose matrix is known only by its products."""

import math
from collections.abc import Callable

import numpy as np
from array_api_compat import device

from altmin.core.devices import Array, inner, namespace, norm, on_host

Operator = Callable[[Array], Array]


def conjugate_gradients(
    multiply: Operator, right: Array, precondition: Operator, accuracy: float, most: int
) -> Array:
    """Solve Hx = `right` to a relative `accuracy`, in at most `most` products with a symmetric H.

    Where H is not positive definite, the result is still a direction of descent.
    """
    solution, remainder = namespace(right).zeros_like(right), right
    direction = precondition(remainder)
    size = inner(remainder, direction)
    goal = accuracy**2 * size
    for count in range(most):
        image = multiply(direction)
        curvature = inner(direction, image)
        if not curvature > 0:
            return solution if count else direction
        solution += (size / curvature) * direction
        remainder = remainder - (size / curvature) * image
        scaled = precondition(remainder)
        size, previous = inner(remainder, scaled), size
        if size <= goal:
            break
        direction = scaled + (size / previous) * direction
    return solution


def least_residual(
    multiply: Operator, right: Array, diagonal: Array, accuracy: float, most: int
) -> Array:
    """Solve Hx = `right` for an H that is not symmetric, by GMRES (Saad and Schultz, 1986).

    `diagonal` is a positive stand-in for H. The method keeps `most` arrays like `right`.
    """
    xp, size, where = namespace(right), norm(right), device(right)
    basis = xp.empty((most + 1, math.prod(right.shape)), dtype=right.dtype, device=where)
    basis[0, :] = xp.reshape(right, (-1,)) / size
    # The residual is 1 / ‖normal‖, for the vector that is normal to the Hessenberg's columns.
    hessenberg, normal = np.zeros((most + 1, most)), np.ones(most + 1)
    for k in range(1, most + 1):
        known = basis[:k, :]
        image = xp.reshape(multiply(xp.reshape(basis[k - 1, :], right.shape) / diagonal), (-1,))
        overlaps = known @ image
        image -= overlaps @ known
        hessenberg[:k, k - 1] = on_host(overlaps)
        hessenberg[k, k - 1] = length = norm(image)
        if length == 0:
            break
        normal[k] = -(normal[:k] @ hessenberg[:k, k - 1]) / length
        if accuracy * np.linalg.norm(normal[: k + 1]) >= 1:
            break
        basis[k, :] = image / length
    mix = np.linalg.lstsq(hessenberg[: k + 1, :k], size * np.eye(k + 1, 1), rcond=1e-14)[0][:, 0]
    solution = xp.asarray(mix, dtype=right.dtype, device=where) @ known
    return xp.reshape(solution, right.shape) / diagonal
