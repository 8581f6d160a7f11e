"""Maximum likelihood: EM while it makes headway, then quasi-Newton steps on the exact score."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from altmin.core.arrays import BoolArray, FloatArray
from altmin.core.devices import is_positive_definite
from altmin.core.loop import Stop
from altmin.kalman.coordinates import steps_across
from altmin.kalman.gradients import NOISES, Gradients, Likelihood
from altmin.kalman.initial import initial_covariance, is_stable
from altmin.kalman.parameters import Entries

#: EM hands over when a sweep gains less than this, or more than this part of the last one's gain.
_SMALL_GAIN, _CRAWL = 0.5, 0.7
#: Below this, a wish for more variance is taken for the error of the fit.
_WANT = 1e-2
#: Once a step is this short, the fit looks for a saddle or a variance that is stuck at zero.
_NEAR = 1e-4


class Problem:
    """From a vector of parameters to matrices."""

    def __init__(
        self,
        matrices: Mapping[str, Any],
        blocks: Sequence[Entries],
        stationary: BoolArray,
        likelihood: Likelihood,
        keeps_coordinates: bool,
    ) -> None:
        self._keeps_coordinates = keeps_coordinates
        self.likelihood, self._matrices, self._stationary = likelihood, matrices, stationary
        firsts = [block.first() for block in blocks]
        ends = accumulate(map(len, firsts), initial=0)
        self.blocks = list(zip(blocks, (slice(*pair) for pair in pairwise(ends)), strict=True))
        self.first = np.concatenate(firsts)
        self._names = {block.name for block in blocks}
        self._unguarded = {
            block.name for block in blocks if type(block) is Entries and block.name in NOISES
        }

    def matrices(self, values: FloatArray) -> dict[str, Any] | None:
        """None if they make no model."""
        own = {**self._matrices, **{name: self._matrices[name].copy() for name in self._names}}
        for block, part in self.blocks:
            block.write(values[part], own[block.name])
        for name in self._unguarded:
            used = own[name].any(axis=0)
            if not is_positive_definite(own[name][np.ix_(used, used)]):
                return None
        if self._stationary.any():
            if not is_stable(own["transition"][np.ix_(self._stationary, self._stationary)]):
                return None
            steady = initial_covariance(own["transition"], own["process_noise"], self._stationary)
            own["initial_cov"] = np.where(np.isinf(steady), own["initial_cov"], steady)
        return own

    def directions(self, point: "Point", sizes: FloatArray) -> FloatArray:
        """Columns that span the steps that a fit may take from `point`."""
        if not self._keeps_coordinates:
            return np.diag(sizes)
        changes: list[Mapping[str, Any]] = []
        for block, part in self.blocks:
            # Entries are at most quadratic in the parameters, so these differences are exact.
            for step in np.diag(sizes[part]):
                ends = np.zeros((2, *block.start.shape))
                block.write(point.values[part] + step, ends[0])
                block.write(point.values[part] - step, ends[1])
                changes.append({block.name: (ends[0] - ends[1]) / 2})
        curvatures = point.found.curvatures
        moments = (curvatures.get("observation") or curvatures["transition"])[1].diagonal()
        scales = np.sqrt(np.where(moments > 0, moments / self.likelihood.n_cells, 1))
        return np.asarray(sizes[:, None] * steps_across(point.matrices, changes, scales))


class Point:
    """An iterate. `inverse` is the inverse Hessian of the objective, once EM has handed over."""

    def __init__(self, problem: Problem, values: FloatArray, accelerate: bool) -> None:
        self.problem, self.values, self._accelerate = problem, values, accelerate
        self.matrices: Any = problem.matrices(values) if np.isfinite(values).all() else None
        self.objective, self.gain, self.age = math.inf, math.inf, 0
        self.inverse: FloatArray | None = None
        self._downhill: FloatArray | None = None
        if self.matrices is not None:
            self.found: Gradients = problem.likelihood.at(self.matrices)
            self.objective = -self.found.loglik if self.found.is_finite else math.inf

    def _at(self, values: FloatArray) -> "Point":
        return Point(self.problem, values, self._accelerate)

    def _each(self, method: str) -> Iterator[Any]:
        for block, part in self.problem.blocks:
            yield getattr(block, method)(self.values[part], self.matrices[block.name], self.found)

    @cached_property
    def score(self) -> FloatArray:
        return np.concatenate(
            [block.gradient(self.values[part], self.found) for block, part in self.problem.blocks]
        )

    @cached_property
    def _em_step(self) -> FloatArray:
        return np.asarray(np.concatenate(list(self._each("after_em"))) - self.values)

    def _length(self, step: FloatArray) -> float:
        return math.sqrt(abs(float(step @ self.score)) / self.problem.likelihood.n_cells)

    @cached_property
    def _wants(self) -> list[tuple[float, Any]]:
        return list(self._each("want"))

    @cached_property
    def residual(self) -> float:
        """The length of the next step, in the information of one observation."""
        if not math.isfinite(self.objective):
            return math.nan
        if self.inverse is None and self._accelerate and self._length(self._em_step) < 1e-3:
            self.inverse = self._measured_inverse()
        length = self._length(self._em_step if self.inverse is None else self.inverse @ self.score)
        # Near zero a root's gradient vanishes, even where its variance should grow.
        if length > _NEAR:
            return length
        return max(
            length, _WANT * bool(self._off_saddle), *(part - _WANT for part, _ in self._wants)
        )

    @cached_property
    def _off_saddle(self) -> "Point | None":
        """A better point along a direction of negative curvature."""
        for length in (0.3**k for k in range(0 if self._downhill is None else 6)):
            trial = self._at(self.values + length * np.asarray(self._downhill))
            if trial.objective < self.objective - 1e-4:
                return trial
        return None

    def _measured_inverse(self) -> FloatArray:
        """By differences of the score, with each curvature made positive."""
        directions = self.problem.directions(self, np.concatenate(list(self._each("sizes"))))
        columns = []
        for change, unit in zip(1e-6 * directions.T, np.eye(directions.shape[1]), strict=True):
            sign, near = 1, self._at(self.values + change)
            if not math.isfinite(near.objective):
                sign, near = -1, self._at(self.values - change)
            columns.append(
                sign * 1e6 * (self.score - near.score) @ directions
                if math.isfinite(near.objective)
                else 1e12 * unit
            )
        hessian = (np.array(columns) + np.transpose(columns)) / 2
        units = np.sqrt(np.maximum(np.abs(hessian.diagonal()), 1e-18))
        values, vectors = np.linalg.eigh(hessian / np.outer(units, units))
        vectors = directions / units @ vectors
        self.age, self._downhill = 0, vectors[:, 0] if values[0] < -0.05 else None
        return np.asarray(vectors / np.maximum(np.abs(values), 1e-6) @ vectors.T)

    def _along(self, step: FloatArray) -> "Point | None":
        rounding = 1e-10 * (abs(self.objective) + self.problem.likelihood.n_cells)
        for length in (0.3**k for k in range(14)):
            trial = self._at(self.values + length * step)
            gain, slope = self.objective - trial.objective, length * float(step @ self.score)
            # Where rounding hides the gain, a whole step will do if it flattens the slope.
            is_hidden = gain > -rounding and length == 1
            if gain > 1e-4 * slope or (is_hidden and abs(step @ trial.score) < 0.9 * slope):
                return trial
        return None

    def rescaled(self) -> "Point":
        """With free variances scaled to fit, if that helps: all together, then those far off."""
        point = self
        for together, rounds in ((True, 2), (False, 20)):
            for _ in range(rounds):
                values = point._rescaled_values(together)
                if (values == point.values).all():
                    break
                if not (trial := self._at(values)).objective < point.objective:
                    break
                point = trial
        return point

    def _rescaled_values(self, together: bool) -> FloatArray:
        found, values = self.found, self.values.copy()
        for block, part in self.problem.blocks:
            if block.name in NOISES:
                curvatures = found.curvatures[block.name].diagonal()
                curvatures = np.where(curvatures > 0, curvatures, np.inf)
                ratios = 1 + 2 * found.slopes[block.name].diagonal() / curvatures
                # A stationary start adds to the slope, so a ratio below zero only means "less".
                ratios = np.where(ratios > 0, ratios, 0.99e-3)
                if together:
                    ratios[:] = found.squares / self.problem.likelihood.n_cells or 1
                ratios = np.maximum(ratios, 1e-10)
                is_off = np.abs(np.log10(ratios)) > (0.3 if together else 3)
                values[part] = block.rescaled(values[part], np.where(is_off, ratios, 1))
        return values

    def sweep(self) -> "Point":
        if self.found.squares < 1e-20 * self.problem.likelihood.n_cells:
            raise Stop("unbounded")
        if self.inverse is None:
            trial = self._along(self._em_step)
            if trial is not None:
                trial.gain = self.objective - trial.objective
                if self._accelerate and not _SMALL_GAIN < trial.gain < _CRAWL * self.gain:
                    trial.inverse = trial._measured_inverse()
                return trial
            if not self._accelerate:
                raise Stop("stalled")
            self.inverse = self._measured_inverse()
        return self._lifted(self.inverse) or self._newton_step(self.inverse)

    def _lifted(self, inverse: FloatArray) -> "Point | None":
        """With more of a variance that is stuck near zero."""
        if self._length(inverse @ self.score) > _NEAR:
            return None
        for (part, lift), (_, own) in zip(self._wants, self.problem.blocks, strict=True):
            for share in (0.1**k for k in range(14 if part > _WANT else 0)):
                values = self.values.copy()
                values[own] = lift(share)
                if (trial := self._at(values)).objective < self.objective - 1e-6:
                    trial.inverse = trial._measured_inverse()
                    return trial
        return self._off_saddle

    def _newton_step(self, inverse: FloatArray) -> "Point":
        trial = self._along(inverse @ self.score)
        if trial is None and self.age:
            trial = self._along((inverse := self._measured_inverse()) @ self.score)
        if trial is None:
            raise Stop("stalled")
        step, change = trial.values - self.values, self.score - trial.score
        if self.age >= 8 + 2 * len(step) or not (curvature := float(step @ change)) > 0:
            trial.inverse = trial._measured_inverse()
        else:
            across = np.eye(len(step)) - np.outer(step, change) / curvature
            trial.inverse = across @ inverse @ across.T + np.outer(step, step) / curvature
            trial.age = self.age + 1
        return trial
