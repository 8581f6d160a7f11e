"""Gaussian conditioning on the observed cells of many rows, from one factorisation.

Write Ω = LLᵀ and P = Ω⁻¹. A row with observed cells o and gaps m has the precision Q, which is
Ω_oo⁻¹ padded with zeros. Whitened, LᵀQL is an orthogonal projector, Π. A row that has at least
half of its cells is handled through its gaps, by

    Q = P − P[:, m] P_mm⁻¹ P[m, :]        log det Ω_oo = log det Ω + log det P_mm

and any other row through Ω_oo. Either way, the block to invert is the smaller one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from altmin.core import blocks
from altmin.core.arrays import FloatArray, IntArray
from altmin.core.cholesky import Cholesky, mirror_lower, product
from altmin.core.gaps import Patterns

# Inverse blocks are made a run at a time. Those past the budget are made again at each use.
RUN_BYTES = 2**24
KEPT_BYTES = 2**29

_NONE = np.empty((0, 0))


@dataclass
class _Run:
    """Consecutive patterns that are all handled the same way."""

    first: int
    by_gaps: bool
    starts: IntArray
    row_starts: IntArray
    counts: FloatArray
    n_entries: int
    inverses: FloatArray | None = None


class Conditioner:
    """The precisions that a covariance matrix gives to rows with the given gap `patterns`."""

    def __init__(self, cholesky: Cholesky, patterns: Patterns) -> None:
        self._cholesky, self._patterns = cholesky, patterns
        self._columns, starts = patterns.smaller_sides
        self._n_full = float(patterns.counts[: patterns.n_full].sum())
        self._largest = int(np.diff(starts).max())
        self._runs = list(self._split(starts))

        #: Σ log det Ω_oo over the replicates.
        self.logdet = self._n_full * cholesky.logdet
        # One large array gets huge pages, where several small ones would fault page by page.
        space = np.empty(min(sum(run.n_entries for run in self._runs), KEPT_BYTES // 8))
        for run in self._runs:
            if run.n_entries <= len(space):
                run.inverses, space = space[: run.n_entries], space[run.n_entries :]
            self.logdet += self._invert(run)[1]

    def whiten(self, rows: FloatArray) -> FloatArray:
        """LᵀQz for each row z, whose squared length is z_oᵀΩ_oo⁻¹z_o. Overwrites `rows`."""
        if not self._patterns.observed.all():
            rows *= self._patterns.row_cells
        scratch = np.empty(self._largest)
        for run in self._runs:
            precision = self._cholesky.inverse if run.by_gaps else _NONE
            blocks.solve_rows(
                self._inverses(run), self._columns, run.starts, run.row_starts,
                precision, scratch, rows,
            )  # fmt: skip
        split = self._patterns.row_starts[self._patterns.n_full]
        if split:
            rows[:split] = self._cholesky.apply(rows[:split], inverse=True, transpose=False)
        if split < len(rows):
            rows[split:] = self._cholesky.apply(rows[split:], inverse=False, transpose=True)
        return rows

    def explained(self, rows: FloatArray) -> FloatArray:
        """kᵀQk for every pattern and each of the `rows` k, as patterns × rows.

        If k holds a variable's covariances with the cells, that is the variance which they explain.
        """
        cholesky, n_full = self._cholesky, self._patterns.n_full
        whitened = cholesky.apply(rows.copy(), inverse=True, transpose=False)
        totals = np.zeros((len(self._patterns.counts), len(rows)))
        totals[:n_full] = np.einsum("ij,ij->i", whitened, whitened)
        weights = cholesky.apply(whitened, inverse=True, transpose=True)
        scratch = np.empty((2, self._largest, len(rows)))
        for run in self._runs:
            source, sign = (weights.T.copy(), -1.0) if run.by_gaps else (rows.T.copy(), 1.0)
            blocks.add_forms(
                self._inverses(run), self._columns, run.starts, sign, source, scratch,
                totals[run.first :],
            )  # fmt: skip
        return totals

    def projector_sum(self) -> FloatArray:
        """ΣΠ over the replicates."""
        total = self._block_sum(by_gaps=False)
        if total is None:
            total = np.zeros_like(self._cholesky.matrix)
        if self._gap_sum is not None:
            total -= self._gap_sum
        total.flat[:: len(total) + 1] += self._n_full
        return total

    def sandwich_sum(self, middle: FloatArray) -> FloatArray:
        """ΣΠMΠ over the replicates, for a symmetric M = `middle`."""
        total = self._n_full * middle
        if self._gap_sum is not None:
            cross = product(self._gap_sum, middle)
            total -= cross
            total -= cross.T
            del cross
        for by_gaps in (True, False):
            if (term := self._block_sum(by_gaps, middle)) is not None:
                total += term
        return total

    @cached_property
    def _gap_sum(self) -> FloatArray | None:
        """Σ(I − Π) over the replicates that are handled through their gaps."""
        return self._block_sum(by_gaps=True)

    def _block_sum(self, by_gaps: bool, middle: FloatArray = _NONE) -> FloatArray | None:
        """ΣR or ΣRMR over one kind of replicate, if any. R is I − Π `by_gaps`, else Π."""
        runs = [run for run in self._runs if run.by_gaps == by_gaps]
        if not runs:
            return None
        if middle.size:
            middle = self._cholesky.congruence(middle.copy(), inverse=by_gaps, transpose=by_gaps)
        total, scratch = np.zeros_like(self._cholesky.matrix), np.empty(2 * self._largest**2)
        for run in runs:
            blocks.add_up(
                self._inverses(run), self._columns, run.starts, run.counts, middle, scratch, total
            )
        mirror_lower(total)
        return self._cholesky.congruence(total, inverse=by_gaps, transpose=not by_gaps)

    def _split(self, starts: IntArray) -> Iterator[_Run]:
        patterns = self._patterns
        entries = np.diff(starts) ** 2
        cuts = np.flatnonzero(np.diff(np.cumsum(entries) * 8 // RUN_BYTES)) + 1
        for first, end in pairwise(sorted({0, patterns.n_full, len(entries), *cuts})):
            if n_entries := int(entries[first:end].sum()):
                yield _Run(
                    first,
                    first < patterns.n_full,
                    starts[first : end + 1],
                    patterns.row_starts[first : end + 1],
                    patterns.counts[first:end],
                    n_entries,
                )

    def _invert(self, run: _Run) -> tuple[FloatArray, float]:
        matrix = self._cholesky.inverse if run.by_gaps else self._cholesky.matrix
        inverses = np.empty(run.n_entries) if run.inverses is None else run.inverses
        return inverses, blocks.invert(matrix, self._columns, run.starts, run.counts, inverses)

    def _inverses(self, run: _Run) -> FloatArray:
        return self._invert(run)[0] if run.inverses is None else run.inverses
