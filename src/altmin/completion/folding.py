"""More users for a model whose items stay as they are."""

from dataclasses import replace

import numpy as np

from altmin.completion import tall
from altmin.completion.als import USERS, Settings, half_of, root_weights
from altmin.completion.factors import Factors
from altmin.completion.ids import Ids, warn_of_unknown
from altmin.completion.ratings import Ratings
from altmin.completion.ridge import solve
from altmin.completion.scale import Scale
from altmin.completion.sparse import Entries, Rows, grouped
from altmin.core.arrays import IntArray


def in_positions(new: Ratings, user_ids: Ids, item_ids: Ids) -> Ratings:
    """`new` by a model's ids, with unknown users after its own and without unknown items."""
    items = item_ids.positions(new.items.labels)[new.item_codes]
    warn_of_unknown(
        f"Their {np.count_nonzero(items < 0):,} rows are left out; only a fit learns items.",
        items=len(np.unique(new.item_codes[items < 0])),
    )
    users = user_ids.positions(new.users.labels)
    is_new = users < 0
    users[is_new] = len(user_ids) + np.arange(np.count_nonzero(is_new))
    ids = user_ids.with_more(new.users.labels[is_new]) if is_new.any() else user_ids
    new = replace(
        new, users=ids, items=item_ids, user_codes=users[new.user_codes], item_codes=items
    )
    return new.part(items >= 0)


def joined(old: Entries, new: Ratings, scale: Scale) -> tuple[Entries, Entries]:
    """All entries, and those of the users in `new`, which is in the model's positions."""
    is_changed = np.zeros(len(new.users), dtype=bool)
    is_changed[new.user_codes] = True
    rest, earlier = old.split(
        np.flatnonzero(np.repeat(is_changed[: old.shape[0]], old.users.counts))
    )
    values, dtype = new.values.astype(float), old.rows.values.dtype
    is_weighted = bool(len(new.weights) or len(old.rows.weights))
    weights = new.weights / scale.weight if len(new.weights) else np.ones(len(values))
    both = replace(
        new,
        user_codes=np.concatenate([earlier.owners(), new.user_codes]),
        item_codes=np.concatenate([earlier.rows.columns, new.item_codes]),
        values=np.concatenate([scale.outward(earlier.rows.values), values]),
        weights=np.concatenate([earlier.weights, weights]) if is_weighted else np.empty(0),
    )
    changed, _ = both.entries(scale.implicit, precision=dtype)
    rows = changed.rows
    rows = Rows(
        rows.starts,
        rows.columns,
        scale.inward(rows.values).astype(dtype),
        rows.weights.astype(dtype),
    )
    changed = Entries(rows, old.n_items)
    whole = grouped(
        np.concatenate([rest.owners(), changed.owners()]),
        len(new.users),
        np.concatenate([rest.rows.columns, rows.columns]),
        np.concatenate([rest.rows.values, rows.values]),
        np.concatenate([rest.weights, rows.weights], dtype=dtype)
        if len(rows.weights)
        else rows.weights,
    )
    return Entries(whole, old.n_items), changed


def refitted(
    factors: Factors, changed: Entries, users: IntArray, settings: Settings, typical: float
) -> Factors:
    """`factors` with these `users` solved for exactly, from their `changed` entries."""
    side, dtype = changed.users.only(users), factors.users.dtype
    own = replace(
        factors,
        users=tall.padded_zeros(len(users), factors.rank, dtype),
        user_biases=np.zeros(len(users), dtype),
    )
    scales = np.ones(len(users)) if settings.confidence else root_weights(side) / typical
    squares = np.einsum("ij,ij->j", factors.items, factors.items, dtype=float)[: factors.rank]
    half = half_of(own, settings, USERS, settings.ridge * scales, squares)
    # A second round mends what rounding leaves of the first.
    for _ in range(2):
        solve(side, half._replace(steps=2 * factors.rank + 2, relaxation=1.0))
    whole = replace(
        factors,
        users=tall.padded_zeros(changed.shape[0], factors.rank, dtype),
        user_biases=np.zeros(changed.shape[0], dtype),
    )
    for source, places in ((factors, slice(len(factors.users))), (own, users)):
        whole.users[places], whole.user_biases[places] = source.users, source.user_biases
    return whole
