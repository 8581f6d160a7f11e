"""Changes of the states' coordinates that the free parameters allow.

x → (I + A)x changes F by AF − FA, H by −HA, Q by AQ + QAᵀ and B by AB. The data see that only
through the start, which it can shrink onto the first measurement without end. So the likelihood of
a few series has no maximum that way, and a fit steps across these directions, not along them.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from scipy.linalg import null_space

from altmin.core.arrays import FloatArray

_MOVED = ("transition", "observation", "process_noise", "control")


def can_move(matrices: Mapping[str, Any], free: Collection[str]) -> bool:
    """False where no rescaling of the states could be made up for."""
    is_constant = all(np.ndim(matrices[name]) < 3 for name in _MOVED)
    return is_constant and "process_noise" in free and any(name in free for name in _MOVED[:2])


def steps_across(
    matrices: Mapping[str, Any], changes: list[Mapping[str, Any]], scales: FloatArray
) -> FloatArray:
    """An orthonormal basis of the steps at right angles to every change of coordinates.

    `changes` has what a unit step of each parameter does to the matrices, and `scales` the
    states' sizes.
    """
    dx = len(scales)
    f, h, q, b = (matrices[name] for name in _MOVED)
    b = np.zeros((dx, 0)) if b is None else b
    a = np.eye(dx * dx).reshape(-1, dx, dx) * np.outer(scales, 1 / scales)
    moves = a @ f - f @ a, -h @ a, a @ q + q @ a.mT, a @ b
    # One equation for each entry: a change of coordinates equals a step of the parameters.
    sides = [
        np.concatenate([move, [own.get(name, 0 * move[0]) for own in changes]])
        for name, move in zip(_MOVED, moves, strict=True)
    ]
    # A mean that stands clear of its own uncertainty does fix a direction.
    mean = matrices["initial_mean"]
    if (mean**2 > 9 * matrices["initial_cov"].diagonal()).any():
        sides.append(np.pad(a @ mean, ((0, len(changes)), (0, 0))))
    system = np.hstack([side.reshape(len(side), -1) for side in sides])
    system /= _lengths(system[: dx * dx], axis=0)
    lengths = _lengths(system, axis=1)
    # Parameters of other matrices enter none of those equations, and must not move.
    still = np.diag(~system.any(axis=1))
    solutions = null_space(np.vstack([(system / lengths).T, still]), rcond=1e-10) / lengths
    return np.asarray(null_space(solutions[dx * dx :].T, rcond=1e-12))


def _lengths(matrix: FloatArray, axis: int) -> FloatArray:
    lengths = np.linalg.norm(matrix, axis=axis, keepdims=True)
    return np.where(lengths > 0, lengths, 1)
