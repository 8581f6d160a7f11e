"""Inverses of small positive definite matrices, eight at a time, one in each lane.

At these orders LAPACK spends its time on calls and on short loops. With A = LLᵀ, eliminating in the
rows of A gives L. Going on through the rows of I gives U = L⁻ᵀ, and A⁻¹ = UUᵀ. Rows go in fours,
so a few entries above the diagonal of A hold junk, which no other entry reads.
"""

from typing import Any

from altmin.core import lanes
from altmin.core.arrays import FloatArray
from altmin.core.jit import inline_part, part
from altmin.core.lanes import load_short, store

#: Rows are taken this many at a time, so orders are padded to a multiple of it.
ROWS = 4


@inline_part
def _products(work: FloatArray, i: int, j: int, first: int, end: int) -> tuple[Any, ...]:
    """The inner products of rows `i` to `i` + 3 with row `j`, over columns `first` to `end`."""
    a = b = c = d = lanes.filled_short(0.0)
    for p in range(first, end):
        other = load_short(work, (j, p))
        a += other * load_short(work, (i, p))
        b += other * load_short(work, (i + 1, p))
        c += other * load_short(work, (i + 2, p))
        d += other * load_short(work, (i + 3, p))
    return a, b, c, d


@part
def invert_lanes(work: FloatArray, order: int) -> None:
    """From the lower triangle of `work[:order, :order]`, to its inverse's in the same place.

    `work` has 2 · `order` + 1 rows. The last gets 1 / diag L, not finite if A is indefinite.
    """
    pivots, zeros = 2 * order, lanes.filled_short(0.0)
    for i in range(0, 2 * order, ROWS):
        first = max(i - order, 0)
        for j in range(first, min(i + ROWS, order)):
            sums = _products(work, i, j, first, j)
            if j >= i:
                square = load_short(work, (j, j)) - sums[j - i]
                store(work, (pivots, j), 1.0 / lanes.sqrt(square))
            scale = load_short(work, (pivots, j))
            for r in range(ROWS):
                given = (
                    load_short(work, (i + r, j)) if i < order else zeros + (first + r == j) * 1.0
                )
                store(work, (i + r, j), (given - sums[r]) * scale)
    for i in range(0, order, ROWS):
        for j in range(i + ROWS):
            sums = _products(work, order + i, order + j, i, order)
            for r in range(ROWS):
                store(work, (i + r, j), sums[r])
