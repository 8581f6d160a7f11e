"""The numbers of a low-rank model: mean + user's bias + item's bias + their factors' product."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from altmin.completion.tall import padded, padded_zeros
from altmin.core.arrays import FloatArray, RealArray
from altmin.core.jit import lean_kernel
from altmin.core.lanes import line_length, load_line, prefetch, total, zeros_like
from altmin.core.threads import in_parts


@dataclass(eq=False)
class Factors:
    """Fits work on these in place. Columns past the `rank` are zero."""

    rank: int
    users: RealArray
    items: RealArray
    user_biases: RealArray
    item_biases: RealArray
    mean: float = 0.0

    @classmethod
    def zeros(cls, shape: tuple[int, int], rank: int, dtype: Any) -> Self:
        users, items = (padded_zeros(count, rank, dtype) for count in shape)
        return cls(rank, users, items, np.zeros(shape[0], dtype), np.zeros(shape[1], dtype))

    def rows(self, side: int) -> RealArray:
        return self.items if side else self.users

    def biases(self, side: int) -> RealArray:
        return self.item_biases if side else self.user_biases

    def centre_biases(self) -> None:
        """Move their averages into the mean, which has no penalty."""
        for biases in (self.user_biases, self.item_biases):
            average = biases.dtype.type(biases.mean(dtype=float))
            biases -= average
            self.mean += float(average)

    def resized(self, rank: int) -> Self:
        """A copy, cut short or with more columns of zeros."""
        users, items = (padded(own, own.dtype, rank) for own in (self.users, self.items))
        return type(self)(
            rank, users, items, self.user_biases.copy(), self.item_biases.copy(), self.mean
        )

    def scores(self, users: Any, items: Any) -> FloatArray:
        """Pair by pair. Position −1 is a stranger, with no bias and no factors."""
        out = np.empty(len(users))
        users, items = (np.ascontiguousarray(own, np.int32) for own in (users, items))
        arrays = self.users, self.items, self.user_biases, self.item_biases

        def task(first: int, end: int) -> None:
            _scores(*arrays, users[first:end], items[first:end], out[first:end])

        in_parts(task, len(out), 8 * len(out) * (self.rank + 16))
        out += self.mean
        return out


@lean_kernel
def _scores(
    left: RealArray,
    right: RealArray,
    left_biases: RealArray,
    right_biases: RealArray,
    users: Any,
    items: Any,
    out: FloatArray,
) -> None:
    for e in range(len(out)):
        i, j, score = users[e], items[e], 0.0
        if i >= 0:
            score += left_biases[i]
        if j >= 0:
            score += right_biases[j]
        if min(i, j) >= 0 and left.shape[1]:
            ahead, sums = min(e + 8, len(out) - 1), zeros_like(load_line(left, (0, 0)))
            for c in range(0, left.shape[1], line_length(left)):
                prefetch(left, (users[ahead], c))
                prefetch(right, (items[ahead], c))
                sums += load_line(left, (i, c)) * load_line(right, (j, c))
            score += total(sums)
        out[e] = score
