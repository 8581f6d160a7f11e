"""The rank, the penalty and the confidence, chosen on held-out entries.

Each trial starts from the best fit so far and runs only a few sweeps.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from altmin.completion.als import LEAST_REGULARIZATION, Iterate, Settings, alternate
from altmin.completion.factors import Factors
from altmin.completion.holdout import Holdout
from altmin.completion.starts import Baseline, eased, renewed, svd_start
from altmin.core.arrays import FloatArray
from altmin.core.convergence import Controls
from altmin.core.progress import ProgressBar

_FIRST_RANK, _MOST_RANK = 16, 512
_TRIAL_TOL, _TRIAL_SWEEPS = 0.03, 12
#: A doubled rank must cut the error by this share, for ratings and for implicit feedback.
_WORTHWHILE = {False: 5e-4, True: 5e-3}


@dataclass(frozen=True, eq=False)
class Trial:
    state: Iterate
    losses: FloatArray
    error: float

    @property
    def settings(self) -> Settings:
        return self.state.settings


class Choice:
    """`free` names the settings to choose. `path` lists every trial."""

    def __init__(self, holdout: Holdout, free: Collection[str], seed: int, progress: bool) -> None:
        self._holdout, self._free, self._seed = holdout, free, seed
        self._problem, self._worthwhile = holdout.training, _WORTHWHILE[holdout.training.implicit]
        self._bar = ProgressBar(0, 0) if progress else None
        self.baseline = Baseline.of(self._problem)
        self.baseline_error = holdout.error(holdout.losses(self.baseline.factors))
        self.path: list[dict[str, Any]] = []
        shape, n = self._problem.entries.shape, len(self._problem.entries)
        # The factors may hold about as many numbers as the entries do.
        self._most_rank = min(_MOST_RANK, *shape, max(_FIRST_RANK, max(2**24, 2 * n) // sum(shape)))

    def best(self, given: Settings) -> Trial:
        try:
            return self._search(given)
        finally:
            if self._bar is not None:
                self._bar.close()

    def _first(self, given: Settings) -> Trial:
        rank = min(_FIRST_RANK, self._most_rank) if "rank" in self._free else given.rank
        factors, self._ceiling = svd_start(
            self._problem, self.baseline, rank, given.confidence, self._seed
        )
        settings = replace(given, rank=rank, bias_penalties=self.baseline.penalties)
        if "regularization" in self._free:
            share = 0.03 if self._problem.implicit else 0.4
            return self._run(replace(settings, regularization=share * self._ceiling), factors)
        return self._run(settings, eased(self._problem, settings, factors, self._ceiling))

    def _search(self, given: Settings) -> Trial:
        if "rank" not in self._free:
            best = self._tuned(self._first(given))
        elif self._problem.implicit:
            # At a low rank, less penalty makes no difference, and would only slow the higher ones.
            best = self._tuned(self._grown(self._tuned(self._first(given), (1,))))
        else:
            best = self._tuned(self._first(given))
            if (grown := self._grown(best)) is not best:
                best = self._tuned(grown)
        if "confidence" in self._free:
            best = self._most_confident(best)
        if "rank" in self._free and not self._problem.implicit:
            best = self._cut(best)
        if "regularization" in self._free and best.error > self.baseline_error > 0:
            # Past the ceiling, only the biases are left.
            rank = 1 if "rank" in self._free else best.settings.rank
            plain = replace(
                best.settings,
                rank=rank,
                regularization=max(2 * self._ceiling, *self.baseline.penalties),
            )
            best = min(best, self._run(plain, self.baseline.factors.resized(rank)), key=_error)
        return best

    def _run(self, settings: Settings, factors: Factors) -> Trial:
        def show(_: object) -> None:
            if self._bar is not None:
                text = f"trying rank {settings.rank}, penalty {settings.regularization:.3g}"
                self._bar.show(1 - 0.93 ** len(self.path), text)

        controls = Controls(_TRIAL_TOL, _TRIAL_SWEEPS, callback=show)
        state, convergence = alternate(self._problem, settings, factors, controls)
        error = self._holdout.error(losses := self._holdout.losses(factors))
        chosen = {
            name: getattr(settings, name) for name in ("rank", "regularization", "confidence")
        }
        self.path.append({**chosen, "sweeps": convergence.sweeps, "error": error})
        return Trial(state, losses, error)

    def _from(self, start: Trial, **changes: Any) -> Trial:
        settings, state = replace(start.settings, **changes), start.state
        if (
            settings.rank < state.factors.rank
            or settings.regularization > start.settings.regularization
        ):
            return self._run(settings, state.factors.resized(settings.rank))
        seed = self._seed + len(self.path)
        return self._run(
            settings, renewed(self._problem, state.factors, state.squares, settings.rank, seed)
        )

    def _tuned(self, best: Trial, directions: tuple[int, ...] = (-1, 1)) -> Trial:
        """With the best penalty: halve or double it while that helps, then fit a parabola."""
        if "regularization" not in self._free:
            return best
        place = math.log2(best.settings.ridge)
        errors = {place: best.error}
        lowest, highest = math.log2(LEAST_REGULARIZATION), math.log2(4 * self._ceiling + 1e-30)
        for direction in directions:
            step = 1.0
            while not any((own - place) * direction > 0 for own in errors):
                if not lowest < (target := place + direction * step) < highest:
                    break
                trial = self._from(best, regularization=2**target)
                errors[target] = trial.error
                gain = (best.error - trial.error) / (abs(best.error) or 1)
                is_better = gain > 0 and (direction > 0 or _is_clearly_better(trial, best))
                if is_better:
                    best, place = trial, target
                # A worse trial's factors must not stay in memory through the next.
                del trial
                least_gain = 0.01 if 2**place < self._ceiling / 100 else 0.4 * self._worthwhile
                if not is_better or gain < least_gain:
                    break
                # Where the error falls with the penalty, the data have little noise.
                step = min(2 * step, 5) if gain > 0.15 else 1.0
        if (vertex := _vertex(errors, place)) is None:
            return best
        return min(best, self._from(best, regularization=2**vertex), key=_error)

    def _repays(self, trial: Trial, best: Trial) -> bool:
        is_enough = trial.error < best.error - self._worthwhile * abs(best.error)
        return is_enough and _is_clearly_better(trial, best)

    def _grown(self, best: Trial) -> Trial:
        while (rank := min(2 * best.settings.rank, self._most_rank)) > best.settings.rank:
            if best.state.squares[-1] <= 1e-4 * best.state.squares[0]:
                break
            if not self._repays(trial := self._from(best, rank=rank), best):
                # More components may only need more penalty.
                trial = self._tuned(trial, (1,))
            if not self._repays(trial, best):
                break
            best = trial
        return best

    def _most_confident(self, best: Trial) -> Trial:
        """More confidence acts like less penalty, so the two rise together."""
        while (old := best.settings).confidence < 100:
            growth = (
                (1 + 3 * old.confidence) / (1 + old.confidence)
                if "regularization" in self._free
                else 1
            )
            trial = self._from(
                best, confidence=3 * old.confidence, regularization=growth * old.regularization
            )
            if not self._repays(trial, best):
                break
            best = trial
        return best

    def _cut(self, best: Trial) -> Trial:
        """Without components that do not help. Fewer may then do better with less penalty."""
        while True:
            squares = self._holdout.squares_by_rank(best.state.factors)
            slack = 2e-4 * math.sqrt(squares.min()) * self.baseline_error
            rank = 1 + int(np.argmax(squares <= squares.min() + slack))
            if rank == best.settings.rank:
                return best
            trial = self._from(best, rank=rank)
            if trial.error > best.error * (1 + 2e-4):
                return best
            best = self._tuned(trial, (-1,))


def _vertex(errors: dict[float, float], place: float) -> float | None:
    """The foot of a parabola through the errors about `place`, if that is worth a trial."""
    near = sorted(errors, key=lambda own: abs(own - place))[:3]
    if len(near) < 3 or not min(near) < place < max(near):
        return None
    curve = np.polyfit(np.array(near) - place, [errors[own] for own in near], 2)
    move = float(-curve[1] / curve[0] / 2) if curve[0] > 0 else 0.0
    return place + move if abs(move) > 0.1 and min(near) < place + move < max(near) else None


def _is_clearly_better(trial: Trial, best: Trial) -> bool:
    """By more than a standard error. On few held-out entries, chance alone favours some overfit."""
    gains = best.losses - trial.losses
    doubt = (1 + 10 / len(gains)) * gains.std() / math.sqrt(len(gains))
    return len(gains) > 4 and bool(gains.mean() > doubt)


def _error(trial: Trial) -> float:
    return trial.error
