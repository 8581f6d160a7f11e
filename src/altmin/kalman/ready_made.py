"""`kalman.structural`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.errors import InputError, listing
from altmin.kalman.fitting import fit
from altmin.kalman.model import StateSpace
from altmin.kalman.parameters import Shared
from altmin.kalman.prepared import Prepared
from altmin.kalman.recipes import Recipe
from altmin.kalman.results import StructuralFit
from altmin.kalman.series import Series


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
    start = _best_start(recipe, data.series, data.centred()[0], float(np.mean(np.diff(seen) ** 2)))
    free = {"process_noise": Shared(list(recipe.masks.values())), "observation_noise": "full"}
    found = fit(data.series.values[0] - np.median(seen), start, free=free, **options)
    variances = {
        name: float(found.model.process_noise[mask][0]) for name, mask in recipe.masks.items()
    }
    variances["irregular"] = float(found.model.observation_noise[0, 0])
    coefficients, errors = {}, {}
    if data.names:
        last = found.model.filter(replace(data.series, index=None))
        means, deviations = (
            array[-1, -len(data.names) :].tolist() for array in (last.means, last.std)
        )
        coefficients, errors = (
            dict(zip(data.names, own, strict=True)) for own in (means, deviations)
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


def _best_start(
    recipe: Recipe, series: Series, design: FloatArray | None, size: float
) -> StateSpace:
    """Optima differ in which part explains the data, so try each in the lead, at its best scale."""
    names = [*recipe.masks, "irregular"]
    usual = {name: size / {"slope": 1000, "irregular": 1}.get(name, 10) for name in names}
    task, trials = recipe.model(usual, design).task(replace(series, index=None), None), []
    count = np.count_nonzero(~np.isnan(series.values)) - len(task.system.initial_mean)
    for leader in [None, *names]:
        variances = {name: size if name == leader else own / 100 for name, own in usual.items()}
        noises = recipe.noise(variances)[None], np.full((1, 1, 1), variances["irregular"])
        system = task.system._replace(process_noise=noises[0], observation_noise=noises[1])
        level, squares, _ = replace(task, system=system).run(()).totals[0]
        if not squares > 1e-18 * count:
            raise InputError("The model fits the values exactly, so there is no noise to estimate.")
        scaled = {name: own * squares / count for name, own in variances.items()}
        trials.append((level - count * np.log(squares / count) / 2, scaled))
    return recipe.model(max(trials, key=lambda trial: trial[0])[1], design)
