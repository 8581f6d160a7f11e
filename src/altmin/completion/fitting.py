"""`completion.fit`."""

from collections.abc import Collection
from functools import partial
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np

from altmin.completion import storage
from altmin.completion.als import Settings, typical_root_weight
from altmin.completion.holdout import LEAST_ENTRIES, Holdout
from altmin.completion.model import Model
from altmin.completion.ratings import Ratings, Survey
from altmin.completion.report import Report
from altmin.completion.scale import Scale
from altmin.completion.sparse import Side, stretches
from altmin.completion.training import train, validated
from altmin.core.chunks import is_lazy
from altmin.core.convergence import Callback, Controls
from altmin.core.errors import InputError, require_choice, require_count
from altmin.core.resources import require_memory
from altmin.io.checkpoint import Checkpoint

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
    checkpoint: str | PathLike[str] | None = None,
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
        A table with a row for each user, item and value, also on Dask; or a SciPy sparse matrix.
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
    checkpoint
        A file to which the fit saves its progress, and from which the same call goes on.
    """
    controls = Controls(tol, max_sweeps, accelerate, progress, callback)
    require_choice("method", method, ("als", "sgd"))
    require_choice("implicit", implicit, (None, True, False))
    require_count("`seed`", seed, least=0)
    settings, free = _settings(rank, regularization, confidence, bool(implicit))
    if implicit and method == "sgd":
        raise InputError("Implicit feedback weighs every cell, so only `method='als'` can fit it.")
    names = {"user": user, "item": item, "value": value}
    kind: Any = Ratings
    if is_lazy(ratings):
        from altmin.completion.spread_ratings import SpreadRatings

        kind = SpreadRatings
    if method == "sgd" and (is_lazy(ratings) or checkpoint is not None):
        raise InputError("`method='sgd'` goes with neither Dask nor a `checkpoint`.")
    model = fit_ratings(
        kind.of(ratings, names, sample_weight),
        settings,
        controls,
        free=free,
        implicit=implicit,
        method=method,
        dtype=dtype,
        seed=seed,
        checkpoint=checkpoint,
    )
    model.convergence.warn_if_failed()
    return model


def fit_ratings(
    ratings: Ratings,
    settings: Settings,
    controls: Controls,
    *,
    free: Collection[str] = (),
    implicit: bool | None,
    method: str,
    dtype: Any,
    seed: int,
    checkpoint: str | PathLike[str] | None = None,
) -> Model:
    """`ratings` are freed once they are sorted, provided that the caller keeps no name for them."""
    users, items, names = ratings.users, ratings.items, ratings.names
    if "value" not in names and not implicit:
        raise InputError(
            "There is no column of values. If each row is an event, such as a purchase or a click, "
            "say so with --implicit (`implicit=True`)."
        )
    dtype, n_rows = _precision(dtype, ratings.survey, bool(implicit)), ratings.survey.count
    if not n_rows:
        raise InputError("Every weight is zero.")
    settings = Settings(
        min(settings.rank, len(users), len(items)), settings.regularization, settings.confidence
    )
    numbers = (len(users) + len(items)) * (3 * max(settings.rank, 16) + 16) + 40 * settings.rank**2
    entry_bytes = 4 + dtype.itemsize * (1 + bool(ratings.survey.heaviest))
    copies = (2 + 3 * (method == "sgd")) * isinstance(ratings, Ratings)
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
    job = entries.shape, len(entries), f"{scale.centre:.6g} {scale.unit:.6g}", settings, free, dtype
    mark = checkpoint and f"{sum(entries.runs()[1].each(_mark)):.7g}"
    saver = Checkpoint(checkpoint, "a completion", lambda: (job, mark))
    if saver.saved is not None:
        settings, factors, validation = storage.resumed(*saver.saved, entries.shape)
    elif free and len(entries) >= LEAST_ENTRIES:
        holdout = Holdout.of(entries, scale.implicit, scale.limits, seed)
        del entries
        settings, factors, validation = validated(holdout, settings, free, seed, controls.progress)
        entries = holdout.training.entries.with_entries(holdout.held, holdout.places)
        del holdout
    controls = saver.watching(controls, partial(storage.progress, validation))
    settings, factors, convergence = train(entries, settings, factors, method, controls, seed)
    report = Report(method, names, touched, convergence, validation, seed)
    typical = typical_root_weight(entries.users)
    return Model(users, items, factors, entries, settings, scale, typical, report)


def _mark(side: Side) -> float:
    """A sum that changes when a value moves to another item, or an item to another user."""
    rows = side.rows
    total = float(np.sqrt(side.counts).sum())
    for part in stretches(len(rows.values)):
        total += np.sum((rows.values[part] + np.cos(rows.columns[part], dtype=float)) ** 2)
    return total


def _settings(
    rank: Any, regularization: Any, confidence: Any, implicit: bool
) -> tuple[Settings, list[str]]:
    """What was given, with modest values for the rest; and the names of those."""
    given = {"rank": rank, "regularization": regularization, "confidence": confidence}
    free = [name for name, own in given.items() if isinstance(own, str) and own == "auto"]
    if "rank" not in free:
        require_count("`rank`", rank, least=1)
    for name in {"regularization", "confidence"} - set(free):
        own, may_be_zero = given[name], name == "regularization"
        is_number = isinstance(own, Real) and not isinstance(own, bool)
        if not (is_number and 0 <= own < 1e12 and (own or may_be_zero)):
            least = "zero or more" if may_be_zero else "above zero"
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


def _precision(dtype: Any, survey: Survey, implicit: bool) -> Any:
    if dtype is None:
        is_single = survey.sample.dtype == np.float32 or survey.count >= _FLOAT32_FROM[implicit]
        return np.dtype(np.float32 if is_single else np.float64)
    if not any(dtype == own for own in ("float32", "float64", np.float32, np.float64, float)):
        raise InputError(f"`dtype` is {dtype!r}, but must be float32 or float64.")
    return np.dtype(dtype)
