"""A fitted low-rank model."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from altmin.completion import export, folding, storage, top
from altmin.completion.als import Settings
from altmin.completion.deviations import Deviations
from altmin.completion.factors import Factors
from altmin.completion.holdout import LEAST_ENTRIES, Holdout
from altmin.completion.ids import Ids, warn_of_unknown
from altmin.completion.ratings import Ratings
from altmin.completion.report import Report, describe
from altmin.completion.roles import roles_in, table_of
from altmin.completion.scale import Scale
from altmin.completion.sparse import Entries
from altmin.completion.training import validated
from altmin.core.arrays import FloatArray, IntArray
from altmin.core.convergence import Convergence
from altmin.core.errors import InputError, require_count
from altmin.core.resources import require_memory
from altmin.core.summary import Contents, Summarised
from altmin.io.archive import write_archive
from altmin.io.labels import find_labels
from altmin.io.matrices import in_row_order
from altmin.io.tables import as_series, in_native_order


@dataclass(frozen=True, eq=False, repr=False)
class Model(Summarised):
    """A rating is `mean` + the user's bias + the item's bias + the product of their factors.

    For implicit feedback the product alone is a preference, from about 0 to 1. The fields are the
    fit's own, without units; the properties are in those of the data.
    """

    kind: ClassVar[str] = "completion"

    user_ids: Ids
    item_ids: Ids
    factors: Factors
    entries: Entries
    settings: Settings
    scale: Scale
    typical_root_weight: float
    report: Report

    @property
    def users(self) -> "pd.Index[Any]":
        """The users' ids, in the order of `user_factors` and `user_biases`."""
        return self.user_ids.labels

    @property
    def items(self) -> "pd.Index[Any]":
        """The items' ids, in the order of `item_factors` and `item_biases`."""
        return self.item_ids.labels

    @property
    def implicit(self) -> bool:
        """Whether the values were counts of events, and not ratings."""
        return self.scale.implicit

    @property
    def rank(self) -> int:
        """The number of factors of each user and item."""
        return self.settings.rank

    @property
    def regularization(self) -> float:
        """The penalty on the factors, which is free of the values' units."""
        return self.settings.regularization

    @property
    def confidence(self) -> float | None:
        """How much more than an absent pair one with the median count weighs. None for ratings."""
        return self.settings.confidence or None

    @property
    def convergence(self) -> Convergence:
        """How the fit to all entries ended."""
        return self.report.convergence

    @property
    def _unit(self) -> float:
        return 1.0 if self.implicit else self.scale.unit

    @property
    def mean(self) -> float:
        """The rating predicted for an unknown user and item, or 0 for implicit feedback."""
        return self.scale.centre + self._unit * self.factors.mean

    @property
    def user_factors(self) -> FloatArray:
        """The factors of the `users`, a row each, with the strongest component first."""
        return self.factors.users[:, : self.rank] * math.sqrt(self._unit)

    @property
    def item_factors(self) -> FloatArray:
        """The factors of the `items`, a row each, with the strongest component first."""
        return self.factors.items[:, : self.rank] * math.sqrt(self._unit)

    @property
    def user_biases(self) -> FloatArray:
        """What each of the `users` adds to the `mean`."""
        return self.factors.user_biases * self._unit

    @property
    def item_biases(self) -> FloatArray:
        """What each of the `items` adds to the `mean`."""
        return self.factors.item_biases * self._unit

    @property
    def held_out(self) -> float | None:
        """The RMSE, or NDCG at 10, on the entries that chose the settings. None if none did."""
        found = self.report.validation
        return None if found is None else abs(found.error) * self._unit

    @property
    def baseline(self) -> float | None:
        """The `held_out` score of the biases alone, or of popularity for implicit feedback."""
        found = self.report.validation
        return None if found is None else abs(found.baseline_error) * self._unit

    @property
    def path(self) -> pd.DataFrame:
        """The settings that were tried, in order, with their `held_out` scores."""
        trials = [] if self.report.validation is None else self.report.validation.path
        table = pd.DataFrame(
            trials, columns=["rank", "regularization", "confidence", "sweeps", "error"]
        )
        table["held_out"] = table.pop("error").abs() * self._unit
        return table if self.implicit else table.drop(columns="confidence")

    @cached_property
    def _deviations(self) -> Deviations:
        found = self.report.validation
        if found is None:
            if len(self.entries) < LEAST_ENTRIES:
                raise InputError("Deviations come from held-out ratings, and there are too few.")
            holdout = Holdout.of(self.entries, False, self.scale.limits, self.report.seed)
            found = validated(holdout, self.settings, [], self.report.seed)[2]
        assert found.deviations is not None
        return found.deviations

    def names_in(self, table: Any, **given: Any) -> dict[str, Any]:
        """The roles' columns: as `given`, else as at the fit if `table` has those names."""
        columns, names = table_of(table).columns, {}
        for role, name in given.items():
            known = self.report.columns.get(role)
            if name is None and known is not None and find_labels([known], columns)[0] >= 0:
                name = known
            names[role] = False if name is None and known is None and role == "value" else name
        return names

    def ratings_in(self, table: Any, sample_weight: Any, **given: Any) -> Ratings:
        """More rows like those of the fit."""
        names = self.names_in(table, **given, weight=None)
        weights = names.pop("weight")
        rows = Ratings.of(table, names, weights if sample_weight is None else sample_weight)
        if "value" not in rows.names and not self.implicit:
            raise InputError("There is no column of values.")
        return rows

    def pairs_in(self, table: Any, *, user: Any = None, item: Any = None) -> tuple[Any, Any]:
        """The columns of users and of items."""
        frame = table_of(table)
        places = roles_in(frame, self.names_in(frame, user=user, item=item))
        return frame.iloc[:, places["user"]], frame.iloc[:, places["item"]]

    @property
    def _fallback(self) -> str:
        return f"They get {'popularity' if self.implicit else 'the biases'} alone."

    def scores(self, users: Any, items: Any) -> FloatArray:
        """`predict`, by position. A stranger's is −1."""
        scores = self.factors.scores(users, items)
        if self.implicit:
            is_cold = ((users < 0) | (self.entries.users.counts[users] == 0)) & (items >= 0)
            scores[is_cold] = self.entries.popularity[items[is_cold]]
        return self.scale.predictions(scores)

    def predict(self, users: Any, items: Any = None, *, return_std: bool = False) -> Any:
        """The rating or preference of each pair, and with `return_std` a new rating's deviation.

        A single id goes with each of the others. `users` may be a table of both.
        """
        if return_std and self.implicit:
            raise InputError("Implicit feedback gives preferences to rank by, with no deviation.")
        if items is None:
            users, items = self.pairs_in(users)
        if (
            isinstance(users, pd.Series)
            and isinstance(items, pd.Series)
            and len(users) == len(items)
        ):
            items = pd.Series(in_row_order(items, items.index, users.index, "`items`"))
        asked = self.user_ids.listed(users), self.item_ids.listed(items)
        if len(asked[0]) != len(asked[1]) and 1 not in map(len, asked):
            raise InputError(f"There are {len(asked[0]):,} users but {len(asked[1]):,} items.")
        i, new_users = self.user_ids.find(asked[0], "user")
        j, new_items = self.item_ids.find(asked[1], "item")
        warn_of_unknown(self._fallback, users=new_users, items=new_items)
        i, j = np.broadcast_arrays(i, j)
        results: list[Any] = [self.scores(i, j)]
        if return_std:
            counts = self.entries.users.counts[i] * (i >= 0), self.entries.item_counts[j] * (j >= 0)
            results.append(self._unit * self._deviations.at(*counts))
        # Only pandas has row labels to keep, so its series come first.
        given = sorted((users, items), key=lambda own: not isinstance(own, pd.Series))
        series = [own for own in map(as_series, given) if own is not None and len(own) == len(i)]
        if series:
            results = [
                pd.Series(own, series[0].index, name=name)
                for own, name in zip(results, ("prediction", "std"), strict=False)
            ]
        elif self.user_ids.is_one(users) and self.item_ids.is_one(items):
            results = [float(own[0]) for own in results]
        return tuple(results) if return_std else results[0]

    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        allow: Any = None,
        deny: Any = None,
        include_seen: bool = False,
        out: str | PathLike[str] | None = None,
    ) -> Any:
        """The `n` best items for one user, several, or all: user, item, score, rank.

        Only items in `allow`, if it is given, and none in `deny`. With `out`, all users' lists
        go to that folder as Parquet files, and nothing is returned.
        """
        require_count("`n`", n, least=1)
        is_allowed = np.full(len(self.items), allow is None)
        for listed, state in ((allow, True), (deny, False)):
            if listed is not None:
                places, unknown = self.item_ids.find(self.item_ids.listed(listed), "item")
                warn_of_unknown(f"They are in `{'allow' if state else 'deny'}`.", items=unknown)
                is_allowed[places[places >= 0]] = state
        if out is None:
            labels, places = self._chosen(self.user_ids, users, "user", self._fallback, n)
            return self.lists(labels, places, n, np.flatnonzero(is_allowed), include_seen)
        if users is not None:
            raise InputError("`out` is for the lists of all users.")
        return export.write_lists(self, out, n, np.flatnonzero(is_allowed), include_seen)

    def lists(
        self, labels: Any, places: IntArray, n: int, allowed: IntArray, with_seen: bool
    ) -> pd.DataFrame:
        """`recommend`, by position."""
        found, scores = top.ranked(
            self.factors,
            self.entries.of_users(places),
            places,
            n,
            implicit=self.implicit,
            allowed=allowed,
            with_seen=with_seen,
        )
        return self._table(("user", "item"), labels, found, self.scale.predictions(scores))

    def similar(self, items: Any = None, n: int = 10) -> pd.DataFrame:
        """The `n` items whose factors have the largest cosine: item, similar, score, rank.

        An item with under five entries points in a direction of chance, and keeps a fifth of its
        cosine for each.
        """
        require_count("`n`", n, least=1)
        labels, places = self._chosen(self.item_ids, items, "item", "They get no list.", n)
        trust = np.minimum(self.entries.item_counts / 5, 1)
        found, scores = top.nearest(
            self.factors.items[:, : self.rank], trust, places[places >= 0], n
        )
        return self._table(("item", "similar"), labels[places >= 0], found, scores)

    def _chosen(self, ids: Ids, wanted: Any, what: str, fate: str, n: int) -> tuple[Any, IntArray]:
        labels, places = ids.labels, np.arange(len(ids))
        if wanted is not None:
            labels = pd.Index(in_native_order(ids.listed(wanted)), tupleize_cols=False)
            places, unknown = ids.find(labels.to_series(), what)
            warn_of_unknown(fate, **{f"{what}s": unknown})
        require_memory(
            100 * len(places) * min(n, len(self.items)), f"{len(places):,} lists of {n:,}"
        )
        return labels, places.astype(np.intp)

    def _table(
        self, names: tuple[str, str], labels: Any, found: Any, scores: FloatArray
    ) -> pd.DataFrame:
        rows, places = np.nonzero(is_found := found >= 0)
        columns = labels[rows], self.items[found[is_found]], scores[is_found], places + 1
        return pd.DataFrame(dict(zip((*names, "score", "rank"), columns, strict=True)), copy=False)

    def fold_in(
        self,
        ratings: Any,
        *,
        user: Any = None,
        item: Any = None,
        value: Any = None,
        sample_weight: Any = None,
    ) -> "Model":
        """A new model that also knows these users. A known user's rows join the earlier ones."""
        new = self.ratings_in(ratings, sample_weight, user=user, item=item, value=value)
        new = folding.in_positions(new, self.user_ids, self.item_ids)
        entries, changed = folding.joined(self.entries.gathered(), new, self.scale)
        users, typical = np.unique(new.user_codes), self.typical_root_weight
        factors = folding.refitted(self.factors, changed, users, self.settings, typical)
        touched = replace(self.report.touched, rows=self.report.touched.rows + len(new.values))
        report = replace(self.report, touched=touched)
        return replace(self, user_ids=new.users, factors=factors, entries=entries, report=report)

    def _contents(self) -> Contents:
        """The settings, the held-out score beside a baseline's, and what each rule touched."""
        return describe(self.to_dict(), self.report)

    def __repr__(self) -> str:
        n_users, n_items = self.entries.shape
        return f"<completion.Model: {n_users:,} users × {n_items:,} items, rank {self.rank}>"

    def to_dict(self) -> dict[str, Any]:
        """The summary as plain values."""
        names = ("implicit", "rank", "regularization", "confidence", "mean", "held_out", "baseline")
        return {
            "n_users": len(self.users),
            "n_items": len(self.items),
            "n_entries": len(self.entries),
            **{name: getattr(self, name) for name in names},
            "path": self.path.to_dict("records"),
            **{name: own for name, own in self.report.to_dict().items() if name != "validation"},
        }

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model, with its entries, to one NPZ file, which `altmin.load` opens."""
        header = {
            "settings": asdict(self.settings),
            "scale": asdict(self.scale),
            "typical_root_weight": self.typical_root_weight,
            "report": self.report.to_dict(),
        }
        arrays = storage.factor_arrays(self.factors) | self.entries.gathered().rows._asdict()
        for name, ids in (("users", self.user_ids), ("items", self.item_ids)):
            stored = ids.stored()
            (header if isinstance(stored, list) else arrays)[name] = stored
        write_archive(path, self.kind, header, arrays)

    @classmethod
    def from_archive(cls, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> Self:
        """The inverse of `save`, given what `altmin.load` read."""
        users, items = (Ids(pd.Index({**arrays, **header}[name])) for name in ("users", "items"))
        settings = Settings(**header["settings"])
        factors = storage.factors_from(arrays, shape := (len(users), len(items)), settings.rank)
        entries = storage.entries_from(arrays, shape, factors.users.dtype)
        scale, report = Scale(**header["scale"]), Report.from_dict(header["report"])
        return cls(
            users, items, factors, entries, settings, scale, header["typical_root_weight"], report
        )
