"""How well factors predict, or rank, entries that they have not seen."""

import numpy as np

from altmin.completion import top
from altmin.completion.factors import Factors
from altmin.completion.sparse import Entries
from altmin.core.arrays import BoolArray, FloatArray, IntArray


def ranked(
    factors: Factors,
    entries: Entries,
    users: IntArray,
    n: int,
    *,
    implicit: bool,
    allowed: IntArray | None = None,
    with_seen: bool = False,
) -> tuple[IntArray, FloatArray]:
    """Each user's `n` best items and their scores. User −1 gets the biases, or popularity."""
    allowed = np.arange(entries.n_items) if allowed is None else allowed
    seen = (
        entries.rows._replace(starts=np.zeros_like(entries.rows.starts))
        if with_seen
        else entries.rows
    )
    is_cold = (users < 0) | (entries.users.counts[users] == 0)
    fallback = entries.popularity if implicit else factors.item_biases
    biases = factors.item_biases if factors.rank else fallback.astype(factors.items.dtype)
    items = top.catalogue(factors.items[:, : factors.rank], biases, allowed)
    found, scores = top.best(items, factors.users, np.maximum(users, 0), seen, n)
    if is_cold.any():
        usual = allowed[np.argsort(-fallback[allowed], kind="stable")[:n]]
        found[is_cold], scores[is_cold] = usual, fallback[usual]
    scores += (np.where(is_cold, 0, factors.user_biases[users]) + np.float64(factors.mean))[:, None]
    return found, scores


def hits(found: IntArray, owners: IntArray, items: IntArray) -> BoolArray:
    """Which places of the lists hold a wanted item. List `owners[e]` wants `items[e]`."""
    span = int(max(found.max(initial=0), items.max(initial=0))) + 2
    keys = np.arange(len(found))[:, None] * span + found
    return np.asarray(np.isin(keys, owners.astype(np.intp) * span + items) & (found >= 0))


def recall_and_ndcg(is_hit: BoolArray, wanted: IntArray, n: int) -> tuple[FloatArray, FloatArray]:
    """For lists of length `n`, each of which has `wanted` items to find."""
    gains = 1 / np.log2(np.arange(min(n, max(is_hit.shape[1], wanted.max()))) + 2)
    ideal = np.cumsum(gains)[np.minimum(wanted, n) - 1]
    ndcg = (is_hit * gains[: is_hit.shape[1]]).sum(axis=1) / ideal
    return is_hit.sum(axis=1) / wanted, ndcg
