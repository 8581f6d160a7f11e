"""Gap filling under a blend of a model's covariance and the record's own.

At a known site the record says more than distance does. The blend iterates
Ω ← w · Ω_model + (1 − w) · Y(Ω), where Y(Ω) is the sample covariance with the gaps' conditional
moments filled in. That is EM under an inverse-Wishart prior, so a penalised likelihood never falls.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.cholesky import gram
from altmin.core.convergence import Controls
from altmin.core.loop import iterate
from altmin.core.rows import Conditioned, GappyRows
from altmin.core.symmetric import symmetric_part

_WEIGHTS = (1.0, 0.7, 0.45, 0.25, 0.12, 0.05, 0.02, 0.005)
# Fewer held-out cells than this cannot tell one weight from another.
_LEAST_HELD_OUT = 40
# Estimating a covariance from data is far rougher than this.
_CONTROLS = Controls(tol=3e-3, max_sweeps=60)


class _State:
    """The conditional moments under one `matrix`, and the next matrix that they give."""

    def __init__(self, blend: "_Blend", matrix: FloatArray) -> None:
        self.matrix, self.given = matrix, Conditioned(matrix, blend.rows)
        cholesky, conditioner, weight = self.given.cholesky, self.given.conditioner, blend.weight
        self._whitened = self.given.whiten(blend.residuals)
        prior = cholesky.congruence(blend.model.copy(), inverse=True, transpose=False)
        scatter, n_times, n = gram(self._whitened), *blend.residuals.shape
        # The change of Ω, whitened.
        self._change = (1 - weight) / n_times * (scatter - conditioner.projector_sum())
        self._change += weight * (prior - np.eye(n))
        self.residual = float(np.sqrt(np.square(self._change).sum() / n))
        misfit = (conditioner.logdet + scatter.trace()) / n_times
        self.objective = float((1 - weight) * misfit + weight * (cholesky.logdet + prior.trace()))

    def next_matrix(self) -> FloatArray:
        change = self.given.cholesky.congruence(self._change.copy(), inverse=False, transpose=False)
        return self.matrix + symmetric_part(change)

    @cached_property
    def completed(self) -> FloatArray:
        return self.given.cholesky.apply(self._whitened.copy(), inverse=False, transpose=False)

    @cached_property
    def variances(self) -> FloatArray:
        least = 1 / self.given.cholesky.precisions
        return np.asarray(
            np.maximum(self.matrix.diagonal() - self.given.explained(self.matrix), least)
        )


@dataclass(frozen=True, eq=False)
class _Blend:
    model: FloatArray
    residuals: FloatArray
    rows: GappyRows
    weight: float

    def settle(self, start: FloatArray) -> _State:
        return iterate(
            lambda state: _State(self, state.next_matrix()), _State(self, start), _CONTROLS
        )[0]


def complete(model: FloatArray, residuals: FloatArray, seed: int) -> tuple[FloatArray, FloatArray]:
    """The conditional mean and variance of every gap, with the weight chosen on held-out cells.

    The variances are scaled to match the errors at those cells.
    """
    observed = ~np.isnan(residuals)
    rng = np.random.default_rng(seed)
    draws = rng.random(observed.shape)
    # Ranking the rows by their values holds out the same cells in any order of the rows.
    ranks = np.argsort(np.argsort(np.nan_to_num(residuals) @ rng.random(observed.shape[1])))
    hidden = observed & (draws < 0.1)[ranks]
    weight, start, inflation = 1.0, model, 1.0
    if np.count_nonzero(hidden) >= _LEAST_HELD_OUT:
        rows, least = GappyRows(observed & ~hidden), np.inf
        for candidate in _WEIGHTS:
            state = _Blend(model, residuals, rows, candidate).settle(start)
            squares = np.square(state.completed - residuals)[hidden]
            if squares.sum() >= least:
                break
            weight, start, least = candidate, state.matrix, squares.sum()
            inflation = float(np.mean(squares / state.variances[hidden]))
    state = _Blend(model, residuals, GappyRows(observed), weight).settle(start)
    return state.completed, inflation * state.variances
