"""`completion.evaluate`."""

import math
from dataclasses import asdict, dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from altmin.completion import metrics, top
from altmin.completion.als import Problem
from altmin.completion.fitting import MAX_SWEEPS, TOL, fit_ratings
from altmin.completion.model import Model
from altmin.completion.ratings import Ratings
from altmin.completion.report import baseline_name
from altmin.completion.roles import table_of, times_in
from altmin.completion.starts import Baseline
from altmin.core.arrays import BoolArray
from altmin.core.convergence import Controls
from altmin.core.errors import DataWarning, InputError, require_choice, require_count, warn
from altmin.core.summary import Contents, Summarised, aligned, figure

_MEASURES = ("rmse", "mae", "recall", "ndcg")


@dataclass(frozen=True, repr=False)
class Evaluation(Summarised):
    """Errors over `n_pairs` (NaN for implicit feedback), and means over `n_users` lists of `n`.

    `baseline` has the same four measures for the biases alone, or for popularity.
    """

    rmse: float
    mae: float
    recall: float
    ndcg: float
    baseline: dict[str, float]
    n: int
    n_pairs: int
    n_users: int
    n_seen: int
    n_unknown: int
    split: str | None

    def to_dict(self) -> dict[str, Any]:
        """The scores and counts as plain values."""
        return asdict(self)

    def _contents(self) -> Contents:
        implicit = math.isnan(self.rmse)
        names = "RMSE", "MAE", f"recall at {self.n}", f"NDCG at {self.n}"
        cells = [["", "model", baseline_name(implicit)]] + [
            [name, figure(getattr(self, key)), figure(self.baseline[key])]
            for name, key in zip(names, _MEASURES, strict=True)
            if not math.isnan(getattr(self, key))
        ]
        how = {None: "as given", "random": "held out at random", "time": "the latest"}[self.split]
        rows = {
            "scores": aligned(cells),
            "lists": f"for {self.n_users:,} users",
            "left out": f"{self.n_seen:,} pairs that were in the fit",
            "unknown": f"{self.n_unknown:,} pairs have a user or an item that the fit never saw",
        }
        return f"Evaluation on {self.n_pairs:,} pairs, {how}", rows

    def __repr__(self) -> str:
        shown = (key for key in _MEASURES if not math.isnan(getattr(self, key)))
        return f"<Evaluation: {', '.join(f'{key} {getattr(self, key):.4g}' for key in shown)}>"


def evaluate(
    model: Model,
    ratings: Any,
    n: int = 10,
    *,
    split: str | None = None,
    share: float = 0.2,
    time: Any = None,
    liked: float | None = None,
    user: Any = None,
    item: Any = None,
    value: Any = None,
    sample_weight: Any = None,
    seed: int = 0,
) -> Evaluation:
    """Score `model` on `ratings` that it has not seen.

    Parameters
    ----------
    split
        "random" or "time" holds out that `share` of `ratings`, and fits the model's settings to
        the rest. It is "random" if the model has seen every pair, and "time" if `time` is given.
    time
        The column of times. By default one of dates, or with a name such as `timestamp`.
    liked
        The least rating that belongs in a list. By default the mean rating.
    sample_weight
        For the new fit. By default the model's column, if it is there. Scores are not weighted.
    """
    if not isinstance(model, Model):
        raise InputError("`model` must be the result of `completion.fit`.")
    require_count("`n`", n, least=1)
    require_count("`seed`", seed, least=0)
    require_choice("split", split, (None, "random", "time"))
    if not (isinstance(share, Real) and 0 < share < 1):
        raise InputError(f"`share` is {share!r}, but must be between 0 and 1.")
    if not (liked is None or isinstance(liked, Real)):
        raise InputError(f"`liked` is {liked!r}, but must be a number.")
    rows = model.ratings_in(ratings, sample_weight, user=user, item=item, value=value)
    split = split or ("time" if time is not None else None)
    if split is None and not len((pairs := _Pairs(model, rows)).values):
        if pairs.n_seen < 0.9 * len(model.entries):
            raise InputError(
                "The model was fitted to every one of these pairs. Give others, or all of its "
                "ratings to be split."
            )
        split = "random"
    if split is not None:
        if split == "time":
            is_held = _is_late(times_in(table_of(ratings), time)[rows.has_weight], share)
        else:
            is_held = _is_drawn(rows, share, seed)
        if is_held.all() or not is_held.any():
            raise InputError(f"A share of {share} leaves nothing to fit, or nothing to score.")
        model = fit_ratings(
            rows.part(~is_held),
            model.settings,
            Controls(TOL, MAX_SWEEPS),
            implicit=model.implicit,
            method=model.report.method,
            dtype=model.factors.users.dtype,
            seed=seed,
        )
        model.convergence.warn_if_failed()
        rows = rows.part(is_held)
    if not len((pairs := _Pairs(model, rows)).values):
        raise InputError("No new pair is left to score.")
    if pairs.n_seen and split is None and not model.implicit:
        warn(f"{pairs.n_seen:,} of the pairs were in the fit, and are not scored.", DataWarning)
    plain = Baseline.of(Problem(replace(model.entries), model.implicit)).factors
    ours, theirs = (pairs.scores(own, n, liked) for own in (model, replace(model, factors=plain)))
    n_users = len(np.unique(pairs.owners[pairs.wanted(liked)]))
    return Evaluation(
        *ours,
        dict(zip(_MEASURES, theirs, strict=True)),
        n,
        len(pairs.values),
        n_users,
        pairs.n_seen,
        pairs.n_unknown,
        split,
    )


def _is_drawn(rows: Ratings, share: float, seed: int) -> BoolArray:
    """By pair, since a repeat would give its pair away."""
    keys, pairs = np.unique(
        rows.user_codes.astype(np.intp) * len(rows.items) + rows.item_codes, return_inverse=True
    )
    return np.asarray(np.random.default_rng(seed).permutation(len(keys))[pairs] < share * len(keys))


def _is_late(times: "pd.Series[Any]", share: float) -> BoolArray:
    return np.asarray(times > times.quantile(1 - share, interpolation="lower"))


class _Pairs:
    """The distinct pairs of some ratings that a model has not seen, with their positions in it."""

    def __init__(self, model: Model, rows: Ratings) -> None:
        entries, known = rows.entries(model.implicit)[0], model.entries
        self._model, self._users = model, model.user_ids.positions(rows.users.labels)
        owners = entries.owners()
        items = model.item_ids.positions(rows.items.labels)[entries.rows.columns]
        self._seen = known.of_users(self._users)
        is_fresh = self._seen.places_of(self._users[owners], items) < 0
        self.owners, self._items, self.values = (
            own[is_fresh] for own in (owners, items, entries.rows.values)
        )
        self.n_seen, users = len(entries) - len(self.values), self._users[self.owners]
        is_unknown = (users < 0) | (self._items < 0)
        is_unknown |= (known.users.counts[users] == 0) | (known.item_counts[self._items] == 0)
        self.n_unknown = int(np.count_nonzero(is_unknown))

    def wanted(self, liked: float | None) -> BoolArray:
        least = self._model.scale.centre if liked is None else liked
        return np.asarray(self._model.implicit | (self.values >= least))

    def scores(self, model: Model, n: int, liked: float | None) -> list[float]:
        scores = [math.nan] * 4
        if not model.implicit:
            errors = model.scores(self._users[self.owners], self._items) - self.values
            scores[:2] = math.sqrt(np.mean(errors**2)), float(np.abs(errors).mean())
        if (is_wanted := self.wanted(liked)).any():
            users, owners = np.unique(self.owners[is_wanted], return_inverse=True)
            places = self._users[users].astype(np.intp)
            found, _ = top.ranked(model.factors, self._seen, places, n, implicit=model.implicit)
            by_user = metrics.recall_and_ndcg(found, owners, self._items[is_wanted], n)
            scores[2:] = (float(own.mean()) for own in by_user)
        return scores
