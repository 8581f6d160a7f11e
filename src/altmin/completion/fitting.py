"""`completion.fit`."""

from numbers import Real
from typing import Any

import numpy as np

from altmin.completion.als import Settings, typical_root_weight
from altmin.completion.holdout import LEAST_ENTRIES, Holdout
from altmin.completion.model import Model
from altmin.completion.ratings import Ratings
from altmin.completion.report import Report
from altmin.completion.scale import Scale
from altmin.completion.training import train, validated
from altmin.core.convergence import Callback, Controls
from altmin.core.errors import InputError, require_choice, require_count
from altmin.core.resources import require_memory

TOL, MAX_SWEEPS = 3e-3, 1000
#: For ratings, and for implicit feedback, whose high ranks cost more and need less precision.
_FLOAT32_FROM = {False: 10**6, True: 50_000}


def fit(
    ratings: Any,
    *,
    rank: int | str = "auto",
    regularization: float | str = "auto",
    implicit: bool | None = None,
    method: str = "als",
    confidence: float | str = "auto",
    user: Any = None,
    item: Any = None,
    value: Any = None,
    sample_weight: Any = None,
    dtype: Any = None,
    tol: float = TOL,
    max_sweeps: int = MAX_SWEEPS,
    accelerate: bool = True,
    progress: bool = False,
    callback: Callback | None = None,
    seed: int = 0,
) -> Model:
    """Fit a low-rank model to ratings, or to counts such as purchases.

    Parameters
    ----------
    ratings
        A table with a row for each user, item and value, or a SciPy sparse matrix.
    rank, regularization
        "auto" chooses on held-out entries. The penalty is free of the values' units.
    implicit
        Whether the values count events. None means ratings, unless many rows repeat a pair.
    method
        "als", or "sgd" for Funk's stochastic gradient method on ratings.
    confidence
        For counts: a pair with the median count weighs 1 + this, and an absent pair 1. With both
        the rank and the penalty given, "auto" is 1.
    user, item, value
        The columns. By default those with usual names, else the first ones. `value=False` counts
        each row once.
    sample_weight
        A weight for each row, or the name of their column. It multiplies a count.
    dtype
        float32 or float64. By default float32 for such values, a million ratings or 50,000 counts.
    """
    controls = Controls(tol, max_sweeps, accelerate, progress, callback)
    require_choice("method", method, ("als", "sgd"))
    require_choice("implicit", implicit, (None, True, False))
    require_count("`seed`", seed, least=0)
    settings, free = _settings(rank, regularization, confidence, bool(implicit))
    if implicit and method == "sgd":
        raise InputError("Implicit feedback weighs every cell, so only `method='als'` can fit it.")
    names = {"user": user, "item": item, "value": value}
    model = fit_ratings(
        [Ratings.of(ratings, names, sample_weight)],
        settings,
        free,
        implicit,
        method,
        dtype,
        controls,
        seed,
    )
    model.convergence.warn_if_failed()
    return model


def fit_ratings(
    given: list[Ratings],
    settings: Settings,
    free: list[str],
    implicit: bool | None,
    method: str,
    dtype: Any,
    controls: Controls,
    seed: int,
) -> Model:
    """Takes the ratings out of `given`, so that they can be freed once they are sorted."""
    ratings = given.pop()
    users, items, names = ratings.users, ratings.items, ratings.names
    if "value" not in names and not implicit:
        raise InputError(
            "There is no column of values. If each row is an event, such as a purchase or a click, "
            "say so with --implicit (`implicit=True`)."
        )
    dtype, n_rows = _precision(dtype, ratings, bool(implicit)), len(ratings.values)
    settings = Settings(
        min(settings.rank, len(users), len(items)), settings.regularization, settings.confidence
    )
    numbers = (len(users) + len(items)) * (3 * max(settings.rank, 16) + 16) + 40 * settings.rank**2
    entry_bytes = 4 + dtype.itemsize * (1 + bool(len(ratings.weights)))
    copies = 2 + 3 * (method == "sgd")
    require_memory(
        dtype.itemsize * numbers + copies * entry_bytes * n_rows,
        f"A fit to {n_rows:,} rows of {len(users):,} users and {len(items):,} items",
    )
    scale, entries, touched = Scale.fitted(ratings, bool(implicit), dtype)
    del ratings
    if implicit is None and touched.repeats > 0.05 * n_rows:
        raise InputError(
            f"{touched.repeats:,} of the {n_rows:,} rows repeat a pair of user and item. If they "
            "are events that add up, such as purchases, give --implicit (`implicit=True`). If they "
            "are ratings, of which the last holds, give --explicit (`implicit=False`)."
        )
    factors = validation = None
    if free and len(entries) >= LEAST_ENTRIES:
        holdout = Holdout.of(entries, scale.implicit, scale.limits, seed)
        del entries
        settings, factors, validation = validated(holdout, settings, free, seed, controls.progress)
        entries = holdout.training.entries.with_entries(holdout.held, holdout.places)
        del holdout
    settings, factors, convergence = train(entries, settings, factors, method, controls, seed)
    report = Report(method, names, touched, convergence, validation, seed)
    typical = typical_root_weight(entries.users)
    return Model(users, items, factors, entries, settings, scale, typical, report)


def _settings(
    rank: Any, regularization: Any, confidence: Any, implicit: bool
) -> tuple[Settings, list[str]]:
    """What was given, with modest values for the rest; and the names of those."""
    given = {"rank": rank, "regularization": regularization, "confidence": confidence}
    free = [name for name, own in given.items() if isinstance(own, str) and own == "auto"]
    if "rank" not in free:
        require_count("`rank`", rank, least=1)
    for name in {"regularization", "confidence"} - set(free):
        own, least = given[name], "zero or more" if name == "regularization" else "above zero"
        is_number = isinstance(own, Real) and not isinstance(own, bool)
        if not (is_number and 0 <= own < 1e12 and (own or name == "regularization")):
            raise InputError(f"`{name}` is {own!r}, but must be 'auto' or a number, {least}.")
    if "confidence" not in free and not implicit:
        raise InputError("`confidence` weighs counts, so it needs `implicit=True`.")
    given |= dict.fromkeys(free, 1)
    settings = Settings(
        int(given["rank"]), float(given["regularization"]), float(given["confidence"]) * implicit
    )
    if "confidence" in free and (len(free) == 1 or not implicit):
        free.remove("confidence")
    return settings, free


def _precision(dtype: Any, ratings: Ratings, implicit: bool) -> Any:
    if dtype is None:
        is_single = (
            ratings.values.dtype == np.float32 or len(ratings.values) >= _FLOAT32_FROM[implicit]
        )
        return np.dtype(np.float32 if is_single else np.float64)
    if not any(dtype == own for own in ("float32", "float64", np.float32, np.float64, float)):
        raise InputError(f"`dtype` is {dtype!r}, but must be float32 or float64.")
    return np.dtype(dtype)
