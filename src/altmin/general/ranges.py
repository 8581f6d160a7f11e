"""Bounds that a user's blocks seem to keep."""

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.general.layout import Layout


class Ranges:
    """A block that has never been negative, or never above one either, may have to stay so.

    So may its sum, if that has never changed.
    """

    def __init__(self, layout: Layout) -> None:
        self._leaves = layout.leaves
        self._lowest, self._highest = np.full((2, len(self._leaves)), [[np.inf], [-np.inf]])
        self._sums: dict[int, float] = {}

    def include(self, vector: FloatArray) -> None:
        for k, leaf in enumerate(self._leaves):
            if self._lowest[k] >= 0:
                first = self._sums.setdefault(k, total := float(vector[leaf.span].sum()))
                self._sums[k] = first if abs(total - first) < 1e-12 * first else np.nan
            if self._lowest[k] >= 0:
                self._lowest[k] = vector[leaf.span].min(initial=self._lowest[k])
                self._highest[k] = vector[leaf.span].max(initial=self._highest[k])

    def within(self, guess: FloatArray, image: FloatArray) -> FloatArray:
        """`guess`, at most nine tenths of the way from `image` to such a bound."""
        for k, leaf in enumerate(self._leaves):
            lowest, highest, total = self._lowest[k], self._highest[k], self._sums.get(k, np.nan)
            part, plain = guess[leaf.span], image[leaf.span]
            if leaf.is_discrete:
                part[:] = plain
            elif lowest >= 0:
                np.clip(part, 0.1 * plain, 0.9 + 0.1 * plain if highest <= 1 else np.inf, out=part)
                if total > 0:
                    part *= total / part.sum()
        return guess
