"""`kalman.structural`."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.errors import ConvergenceWarning, InputError, listing
from altmin.kalman.fitting import fit
from altmin.kalman.parameters import Shared
from altmin.kalman.preparation import Prepared
from altmin.kalman.recipes import Recipe
from altmin.kalman.results import Fit, StructuralFit

#: A start is close to the best one within this much log-likelihood per value.
_CLOSE = 0.8


def structural(
    z: Any,
    *,
    trend: str = "level",
    season: float | Sequence[float] | None = None,
    harmonics: int | None = None,
    regressors: Any = None,
    **options: Any,
) -> StructuralFit:
    """Fit one series as a trend, plus seasons, plus a regression, plus noise.

    Parameters
    ----------
    trend
        "constant"; "level", a random walk; "drift", with a constant slope too; "linear", where both
        wander; or "smooth", where only the slope does.
    season
        The period in steps, or several. Up to 60 steps the pattern is free.
    harmonics
        Make each season from this many waves, as a longer or fractional one is from six.
    options
        `tol`, `max_sweeps`, `accelerate`, `progress` and `callback`.
    """
    data = Prepared.of(z, regressors)
    seasons = [] if season is None else np.atleast_1d(season).tolist()
    recipe = Recipe(trend, seasons, harmonics, data.names)
    seen = data.series.values[~np.isnan(data.series.values)]
    n_states = sum(len(part.states) for part in recipe.parts)
    if len(seen) < n_states + 2 or np.ptp(seen) == 0:
        raise InputError(
            f"The model needs {n_states + 2} values or more that vary; there are {len(seen)}."
        )
    # The level absorbs the median, which would only cost digits.
    found, variances = _best_fit(
        recipe, data.series.values[0] - np.median(seen), data.centred()[0], options
    )
    coefficients, errors = {}, {}
    if data.names:
        last = found.model.filter(replace(data.series, index=None))
        coefficients, errors = (
            dict(zip(data.names, own[-1, -len(data.names) :].tolist(), strict=True))
            for own in (last.means, last.std)
        )
        if unknown := [name for name in errors if np.isinf(errors[name])]:
            raise InputError(
                f"The regressor {listing(unknown)} cannot be told from the rest of the model."
            )
    column = None if data.series.columns is None else str(data.series.columns[0])
    if data.regressors is not None:
        found = replace(found, model=recipe.model(variances, np.nan_to_num(data.regressors)))
    return StructuralFit(
        **vars(found),
        recipe=recipe,
        column=column,
        variances=variances,
        coefficients=coefficients,
        standard_errors=errors,
    )


def _best_fit(
    recipe: Recipe, values: FloatArray, design: FloatArray | None, options: dict[str, Any]
) -> tuple[Fit, dict[str, float]]:
    """From the best start, and from any close one whose leading variance that fit left at zero."""
    free = {"process_noise": Shared(list(recipe.masks.values())), "observation_noise": "full"}
    starts = _starts(recipe, values, design)
    ends: list[tuple[Fit, dict[str, float]]] = []
    for score, leader, start in starts:
        if ends:
            is_unused = leader in start and all(
                own[leader] < 1e-8 * start[leader] for _, own in ends
            )
            if not (is_unused and score > starts[0][0] - _CLOSE):
                continue
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            found = fit(values, recipe.model(start, design), free=free, **options)
        noise = found.model.process_noise
        variances = {name: float(noise[mask][0]) for name, mask in recipe.masks.items()}
        ends.append((found, variances | {"irregular": float(found.model.observation_noise[0, 0])}))
    best = max(ends, key=lambda end: end[0].loglik - 1e-3 * end[0].convergence.failed)
    best[0].convergence.warn_if_failed()
    return best


def _starts(
    recipe: Recipe, values: FloatArray, design: FloatArray | None
) -> list[tuple[float, str, dict[str, float]]]:
    """Optima differ in which part explains the data, so each leads one start, at its best scale.

    They come best first, with their log-likelihood per value.
    """
    seen, shares = values[~np.isnan(values)], {"irregular": 1, "level": 0.1, "slope": 1e-4}
    size = float(np.mean(np.diff(seen) ** 2))
    usual = {name: size * shares.get(name, 1e-5) for name in (*recipe.masks, "irregular")}
    task, trials = recipe.model(usual, design).task(values, None), []
    count = len(seen) - len(task.system.initial_mean)
    for leader in ["", *usual]:
        variances = {name: size if name == leader else own / 30 for name, own in usual.items()}
        noises = recipe.noise(variances)[None], np.full((1, 1, 1), variances["irregular"])
        system = task.system._replace(process_noise=noises[0], observation_noise=noises[1])
        level, squares, _ = replace(task, system=system).run(()).totals[0]
        if not squares > 1e-18 * count:
            raise InputError("The model fits the values exactly, so there is no noise to estimate.")
        scaled = {name: own * squares / count for name, own in variances.items()}
        trials.append((level / count - np.log(squares / count) / 2, leader, scaled))
    return sorted(trials, key=lambda trial: -trial[0])
