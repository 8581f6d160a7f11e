"""Rank the shapes of curve by how well they predict held-out times."""

import warnings
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from altmin.core.errors import DataWarning, InputError
from altmin.spatial.bands import Resampler
from altmin.spatial.curves import CORRELATIONS
from altmin.spatial.fitting import fit
from altmin.spatial.selection import LEAST_TIMES, held_out


def compare(
    observations: object,
    sites: object,
    *,
    curves: Sequence[str] = ("flexible", *CORRELATIONS),
    **options: Any,
) -> pd.DataFrame:
    """Rank `curves` by how well they predict held-out times: a row per curve, the best first.

    `held_out_loglik` sums over blocks of times, each scored under a fit to the alternate blocks.
    `behind` is its distance from the best, with the `standard_error` of that. Anisotropy is
    settled once, on the first curve. `options` go to `spatial.fit`.
    """
    if "curve" in options:
        raise InputError("Name the curves to compare in `curves`, not `curve`.")
    rows, scores, residuals = [], [], None
    with warnings.catch_warnings():
        for curve in [curves] if isinstance(curves, str) else curves:
            model = fit(observations, sites, curve=curve, **options)
            solution = cast(Resampler, model.resample).solution
            if model.n_times < LEAST_TIMES:
                raise InputError(
                    f"Comparing curves needs {LEAST_TIMES} times or more, to hold some out."
                )
            warnings.simplefilter("ignore", DataWarning)
            options["anisotropy"] = solution.problem.stretched
            residuals = solution.residuals if residuals is None else residuals
            scores.append(held_out(solution, residuals))
            rows.append((curve, model.loglik, model.nugget, model.convergence.status))
    if not rows:
        raise InputError("`curves` is empty.")
    table = pd.DataFrame(rows, columns=["curve", "loglik", "nugget", "status"])
    totals = np.sum(scores, axis=1)
    shortfalls = scores[totals.argmax()] - np.array(scores)
    table.insert(1, "held_out_loglik", totals)
    table.insert(2, "behind", shortfalls.sum(axis=1))
    table.insert(3, "standard_error", shortfalls.std(axis=1, ddof=1) * np.sqrt(shortfalls.shape[1]))
    return table.sort_values("behind", ignore_index=True)
