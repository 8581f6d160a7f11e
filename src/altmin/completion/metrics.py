"""How well lists find the items that their users want."""

import numpy as np

from altmin.core.arrays import FloatArray, IntArray


def recall_and_ndcg(
    found: IntArray, owners: IntArray, items: IntArray, n: int
) -> tuple[FloatArray, FloatArray]:
    """For each list of up to `n` items in `found`. List `owners[e]` wants `items[e]`."""
    span = int(max(found.max(initial=0), items.max(initial=0))) + 2
    keys = np.arange(len(found))[:, None] * span + found
    is_hit = np.isin(keys, owners.astype(np.intp) * span + items) & (found >= 0)
    wanted = np.bincount(owners)
    gains = 1 / np.log2(np.arange(min(n, max(is_hit.shape[1], wanted.max()))) + 2)
    ideal = np.cumsum(gains)[np.minimum(wanted, n) - 1]
    ndcg = (is_hit * gains[: is_hit.shape[1]]).sum(axis=1) / ideal
    return is_hit.sum(axis=1) / wanted, ndcg
