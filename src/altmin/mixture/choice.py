"""The choice among numbers of components and structures.

Every candidate gets a light search, which starts from the fits of its neighbours. Those that then
lead get the full one.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from altmin.core import criteria
from altmin.core.convergence import Controls, Convergence
from altmin.core.loop import iterate
from altmin.mixture.collapse import Ending, run_without_collapse
from altmin.mixture.moves import evident_splits, with_one_more
from altmin.mixture.search import Search, has_settled
from altmin.mixture.structures import Structure

#: With no numbers given, a structure goes on until this many past its best.
_PATIENCE = 3
#: So many candidates, and no further than this from the best criterion, get the full search.
_CONTENDERS, _WITHIN = 3, 20.0


@dataclass(frozen=True, eq=False)
class Candidate:
    search: Search
    ending: Ending
    is_explored: bool = False

    @property
    def structure(self) -> Structure:
        return self.search.rule.structure

    @property
    def bic(self) -> float:
        state = self.ending.state
        return criteria.bic(state.loglik, state.rule.n_parameters, state.rows.total)

    @cached_property
    def icl(self) -> float:
        state = self.ending.state
        components, whiteners = state.mixture.components[0], state.mixture.whiteners[0]
        return self.bic + 2 * state.rows.doubt(components, whiteners, self.structure.is_diagonal)


class Choice:
    """A state of the loop. A sweep tries the next number of components, or explores a leader."""

    def __init__(
        self,
        new_search: Callable[[Structure, int], Search],
        structures: Sequence[Structure],
        counts: Sequence[int],
        criterion: str,
        restarts: int | None,
        *,
        is_open: bool,
    ) -> None:
        self._new_search, self._structures, self._counts = new_search, structures, list(counts)
        self._criterion, self._restarts, self._is_open = criterion, restarts, is_open
        self.candidates: dict[tuple[Structure, int], Candidate] = {}

    def run(self, finish: Callable[[Candidate], Candidate], progress: bool) -> list[Candidate]:
        """All candidates, the best first and finished. Finishing can reveal a collapse."""
        iterate(Choice._sweep, self._sweep(), Controls(0.0, 10**6, progress=progress))
        finished = []
        while (leader := self._ranked()[0]) not in finished:
            finished.append(finish(leader))
            self.candidates[leader.structure, leader.search.k] = finished[-1]
        return self._ranked()

    def _score(self, candidate: Candidate) -> float:
        return float(getattr(candidate, self._criterion)) + 2 * candidate.ending.handicap

    def _ranked(self) -> list[Candidate]:
        return sorted(self.candidates.values(), key=self._score)

    @property
    def objective(self) -> float:
        return self._score(self._ranked()[0])

    @property
    def residual(self) -> float:
        """How many sweeps may be left."""
        return len(self._counts) + len(self._unexplored())

    def _unexplored(self) -> list[Candidate]:
        leaders = self._ranked()[:_CONTENDERS]
        cut = self._score(leaders[0]) + _WITHIN
        return [one for one in leaders if not one.is_explored and self._score(one) < cut]

    def _sweep(self) -> "Choice":
        if self._counts:
            k = self._counts.pop(0)
            structures = [
                structure for structure in self._structures if self._goes_on(structure, k)
            ]
            self._counts = self._counts if structures else []
            for structure in structures:
                self._try(structure, k)
        else:
            search = self._unexplored()[0].search
            if starts := self._neighbours(search):
                search.race(np.array(starts), 1)
            search.explore(self._restarts)
            self._record(search, is_explored=True)
        return self

    def _goes_on(self, structure: Structure, k: int) -> bool:
        if not (self._is_open and k > _PATIENCE + 2):
            return True
        ranked = self._ranked()
        own = next(one for one in ranked if one.structure == structure)
        return k <= min(own.search.k, ranked[0].search.k + 1) + _PATIENCE

    def _neighbours(self, search: Search) -> list[np.ndarray]:
        """Starts from the other structures of this size, and from this one a size smaller."""
        others = [
            one for one in self._ranked() if one.search.k == search.k and one.search is not search
        ]
        starts = [one.search.best for one in others[:3]]
        if smaller := self.candidates.get((search.rule.structure, search.k - 1)):
            count = min(search.k, 2 if others else 6)
            starts += list(
                with_one_more(smaller.search.best, search.sample, count, search.generator)
            )
            if not others:
                splits = evident_splits(
                    smaller.search.endings[0].state.mixture, smaller.search.sample
                )
                starts += [
                    np.r_[np.delete(smaller.search.best, c, 0), two] for c, two in splits[:2]
                ]
        return starts

    def _try(self, structure: Structure, k: int) -> None:
        search = self._new_search(structure, k)
        starts = self._neighbours(search) if k > 1 else []
        search.guide = self._ranked()[0].search.best if self.candidates else None
        if structure in self._structures[:2] or not starts:
            starts += list(search.fresh_starts(1 if k == 1 else min(self._restarts or 6, 6)))
        search.race(np.array(starts), 1)
        self._record(search, is_explored=k == 1)

    def _record(self, search: Search, *, is_explored: bool) -> None:
        ending, rows = search.endings[0], search.training.rows
        if ending.state.rows is not rows:
            # The objective at which this candidate would take the lead in BIC.
            lead = min((one.bic for one in self.candidates.values()), default=math.inf)
            goal = (lead - search.rule.n_parameters * math.log(rows.total)) / 2

            def is_decided(convergence: Convergence) -> bool:
                return has_settled(convergence, max(abs(convergence.history[-1] - goal) / 50, 0.05))

            controls = Controls(1e-4, 200, callback=is_decided)
            ending = run_without_collapse(search.start_on_all_rows(), search.training, controls)
        self.candidates[search.rule.structure, search.k] = Candidate(search, ending, is_explored)
