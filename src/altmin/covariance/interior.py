"""A primal-dual interior-point method for a few variables under matrix inequalities.

It minimises a convex φ(x) with every block's C + Σ xₖAₖ positive semidefinite. Iterates stay
strictly feasible. The direction is that of Helmberg, Kojima and Monteiro, with Mehrotra's
corrector, computed in coordinates where each block's current value is the identity.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.cholesky import Cholesky, gram, product
from altmin.core.convergence import Controls, Convergence
from altmin.core.loop import Stop, iterate
from altmin.core.symmetric import least_eigenvalue, symmetric_part
from altmin.covariance.quadratic import bounded_step

_TO_BOUNDARY = 0.96


class Block(NamedTuple):
    """The constraint `offset` + Σ xₖ · `slopes[k]` ⪰ 0."""

    offset: FloatArray
    slopes: FloatArray

    def at(self, x: FloatArray) -> FloatArray:
        return self.offset + self.change(x)

    def change(self, step: FloatArray) -> FloatArray:
        return product(step[None], self.slopes.reshape(len(step), -1)).reshape(self.offset.shape)

    def traces(self, matrix: FloatArray) -> FloatArray:
        return product(self.slopes.reshape(len(self.slopes), -1), matrix.reshape(-1, 1))[:, 0]


def bound_blocks(lower: FloatArray) -> list[Block]:
    """x ≥ `lower` as a diagonal block, if any bound is finite."""
    picks = np.eye(len(lower))[:, bounded := np.isfinite(lower)]
    slopes = picks[:, :, None] * np.eye(picks.shape[1])
    return [Block(-np.diag(lower[bounded]), slopes)] if bounded.any() else []


class Local(NamedTuple):
    """φ and its derivatives, the `objective` to report, and the `scale` for judging gaps."""

    value: float
    gradient: FloatArray
    hessian: FloatArray
    objective: float
    scale: float


class _Whitened:
    """A block and its dual Z, in the coordinates where the block is the identity."""

    def __init__(self, block: Block, x: FloatArray, dual_root: FloatArray | float) -> None:
        self._factor = factor = Cholesky(block.at(x))
        self.logdet, self.identity = factor.logdet, np.eye(len(block.offset))
        slopes = factor.whitened(block.slopes)
        self.block = Block(self.identity, slopes)
        # Carrying Z as a factor keeps its small eigenvalues accurate.
        root = (
            dual_root * self.identity
            if isinstance(dual_root, float)
            else factor.apply(dual_root, inverse=False, transpose=True)
        )
        self.dual = gram(root)
        self._dual_factor = Cholesky(self.dual)
        rows = slopes.reshape(-1, len(root)).copy()
        weighted = self._dual_factor.apply(rows, inverse=False, transpose=True)
        self.schur = gram(weighted.reshape(len(x), -1).T)

    def changes(self, step: FloatArray, aim: FloatArray) -> tuple[FloatArray, FloatArray]:
        """How the block and its dual move, for their product to become `aim`."""
        primal = self.block.change(step)
        return primal, aim - self.dual - symmetric_part(product(primal, self.dual))

    def reach(self, primal: FloatArray, dual: FloatArray) -> float:
        """The inverse of the longest step that keeps both semidefinite."""
        scaled = self._dual_factor.congruence(dual.copy(), inverse=True, transpose=False)
        return -min(least_eigenvalue(primal), least_eigenvalue(scaled))

    def moved_root(self, dual_change: FloatArray) -> FloatArray:
        """Rows R with RᵀR the moved dual, in the block's own coordinates."""
        rows = Cholesky(self.dual + dual_change).rows()
        return self._factor.apply(rows, inverse=True, transpose=True)


class Iterate:
    """A strictly feasible `x` with its duals. The residual is the relative duality gap."""

    def __init__(self, x: FloatArray, local: Local, cones: Sequence[_Whitened]) -> None:
        self.x, self.local, self.cones, self.objective = x, local, cones, local.objective
        self._schur = local.hessian + sum(cone.schur for cone in cones)
        self.gap = sum(float(cone.dual.trace()) for cone in cones)
        unbalanced = local.gradient - sum(cone.block.traces(cone.dual) for cone in cones)
        self.imbalance = abs(float(unbalanced @ self.solve(unbalanced)))
        self.residual = (self.gap + self.imbalance) / local.scale

    def solve(self, gradient: FloatArray) -> FloatArray:
        return bounded_step(self._schur, gradient, np.full(len(gradient), np.inf), 1e-15)

    def direction(
        self, aims: Sequence[FloatArray]
    ) -> tuple[FloatArray, list[tuple[FloatArray, FloatArray]], float]:
        """The Newton step for products `aims`, each block's changes, and how far it can go."""
        pairs = list(zip(self.cones, aims, strict=True))
        step = self.solve(self.local.gradient - sum(cone.block.traces(aim) for cone, aim in pairs))
        changes = [cone.changes(step, aim) for cone, aim in pairs]
        reach = max(cone.reach(*change) for cone, change in zip(self.cones, changes, strict=True))
        return step, changes, _TO_BOUNDARY / max(reach, _TO_BOUNDARY)

    def barrier(self, weight: float) -> float:
        return self.local.value - weight * sum(cone.logdet for cone in self.cones)


@dataclass(frozen=True)
class InteriorPoint:
    """Minimises `local` under `blocks`. Unless φ is `quadratic`, steps are checked for descent."""

    local: Callable[[FloatArray], Local]
    blocks: Sequence[Block]
    quadratic: bool = True

    def minimise(
        self, start: FloatArray, gap: float, controls: Controls
    ) -> tuple[Iterate, Convergence]:
        """Go from a strictly feasible `start`, about `gap` above the optimum."""
        root = float(np.sqrt(gap / sum(len(block.offset) for block in self.blocks)))
        return iterate(self._sweep, self._at(start, [root] * len(self.blocks)), controls)

    def _at(self, x: FloatArray, roots: Sequence[FloatArray | float]) -> Iterate:
        cones = [_Whitened(block, x, root) for block, root in zip(self.blocks, roots, strict=True)]
        return Iterate(x, self.local(x), cones)

    def _sweep(self, last: Iterate) -> Iterate:
        _, predicted, length = last.direction([0 * cone.identity for cone in last.cones])
        # The gap must not close before the gradients balance, or the iterates jam at the boundary.
        gap = max(last.gap * max((1 - length) ** 2, 1e-3), min(last.gap, 0.1 * last.imbalance))
        weight = gap / sum(len(cone.identity) for cone in last.cones)
        aims = [weight * cone.identity for cone in last.cones]
        if self.quadratic:
            share = 1.0 if length > 0.2 else length
            aims = [
                aim - share * symmetric_part(product(primal, dual))
                for aim, (primal, dual) in zip(aims, predicted, strict=True)
            ]
        step, changes, length = last.direction(aims)
        allowed = last.barrier(weight) + 1e-13 * (abs(last.local.value) + last.local.scale)
        for _ in range(20):
            try:
                pairs = zip(last.cones, changes, strict=True)
                roots = [cone.moved_root(length * dual) for cone, (_, dual) in pairs]
                trial = self._at(last.x + length * step, roots)
                if self.quadratic or trial.barrier(weight) <= allowed:
                    return trial
            except np.linalg.LinAlgError:
                pass
            length /= 2
        raise Stop("stalled")
