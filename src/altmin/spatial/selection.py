"""Choices that held-out times decide. Those come in blocks, as successive times are alike."""

from dataclasses import replace

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.convergence import Controls
from altmin.core.resources import blas_threads_for
from altmin.spatial.estimation import Problem, Solution

LEAST_TIMES = 8
_BLOCKS = 12
_MOST_SITES = 250
# Isotropic, independent times give a larger gain in log-likelihood once in 400.
_LEAST_GAIN = 6.0
_ROUGH = Controls(tol=1e-3, max_sweeps=40)


def time_blocks(rows: FloatArray, count: int) -> list[FloatArray]:
    used = rows[~np.isnan(rows).all(axis=1)]
    return np.array_split(used, min(count, len(used)))


def held_out(solution: Solution, residuals: FloatArray) -> FloatArray:
    """The log-likelihood of each block of `residuals`, after a fit to the alternate blocks."""
    blocks = time_blocks(residuals, _BLOCKS)
    scores = np.empty(len(blocks))
    with blas_threads_for(residuals.shape[1]):
        for fold in (0, 1):
            training = solution.problem.on(np.vstack(blocks[1 - fold :: 2]))
            trained = training.solve(_ROUGH, solution.parameters)
            scores[fold::2] = list(map(trained.scorer(), blocks[fold::2]))
    return scores


def solve(problem: Problem, anisotropy: object, controls: Controls) -> Solution:
    """The fit with or without anisotropy. For "auto", with it if held-out times clearly gain."""
    n_times = np.count_nonzero(~np.isnan(problem.values).all(axis=1))
    if anisotropy is False or (anisotropy == "auto" and n_times < LEAST_TIMES):
        return problem.solve(controls)
    if len(problem.network) > _MOST_SITES:
        # A sample of the sites settles it at a fraction of the cost.
        sample = problem.order[:_MOST_SITES]
        part = replace(
            problem, values=problem.values[:, sample], network=problem.network.take(sample)
        )
        pilot = solve(part, anisotropy, _ROUGH)
        if not pilot.problem.stretched:
            return problem.solve(controls)
        stretched = problem.with_anisotropy()
        starts = stretched.family.starts(stretched.variance)
        start = np.append(starts[len(starts) // 2][:-2], pilot.parameters[-2:])
        return stretched.solve(controls, start)

    plain = problem.solve(controls if anisotropy == "auto" else _ROUGH)
    if anisotropy == "auto" and not plain.convergence.converged:
        return plain
    trial = problem.with_anisotropy().solve(_ROUGH, np.append(plain.parameters, [0.0, 0.0]))
    if anisotropy == "auto":
        if plain.convergence.history[-1] - trial.convergence.history[-1] < _LEAST_GAIN:
            return plain
        gains = held_out(trial, plain.residuals) - held_out(plain, plain.residuals)
        if gains.mean() <= 2 * gains.std(ddof=1) / np.sqrt(len(gains)):
            return plain
    return trial.problem.solve(controls, trial.parameters)
