"""A number per site, such as its mean, carried to new sites by a curve of its own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from altmin.core.arrays import FloatArray, IntArray
from altmin.core.convergence import Controls
from altmin.spatial.estimation import Problem
from altmin.spatial.kriging import Field, Kriging
from altmin.spatial.network import Network


@dataclass(frozen=True, eq=False)
class SiteMap:
    """The `values` at a `network`, about a drift in its covariates."""

    network: Network
    values: FloatArray

    @cached_property
    def _fit(self) -> tuple[FloatArray, Kriging | None]:
        """The drift, and the kriging of what it leaves, if it leaves anything."""
        design = self.network.design
        drift = np.asarray(np.linalg.lstsq(design, self.values)[0], dtype=float)
        if np.abs(self.values - design @ drift).max() <= 1e-13 * np.abs(self.values).max():
            return drift, None
        # One value per site is too little for the flexible curve, which would be overconfident.
        problem = Problem(self.values[None], self.network, "constant", "exponential")
        found = problem.solve(Controls(1e-6, 200))
        field = Field(found.shape, found.nugget, found.drift_covariance)
        return found.drift, Kriging(field, self.network, found.residuals)

    def at(self, targets: Network, positions: IntArray, with_variance: bool) -> FloatArray:
        """The values and their variances. A target with a position is that site, and exact."""
        results = np.array([self.values[positions], np.zeros(len(targets))])
        if (new := np.flatnonzero(positions < 0)).size:
            (drift, kriging), sites = self._fit, targets.take(new)
            results[0, new] = sites.design @ drift
            if kriging is not None:
                results[: 1 + with_variance, new] += np.concatenate(
                    kriging.predict(sites, with_variance)
                )
        return results

    def leave_one_out(self) -> FloatArray:
        """Each value less its prediction from the others, and that error's variance."""
        kriging = self._fit[1]
        if kriging is None:
            return np.zeros((2, len(self.values)))
        return np.concatenate(kriging.leave_one_out())

    def draw_errors(
        self, targets: Network, positions: IntArray, count: int, rng: np.random.Generator
    ) -> FloatArray:
        """Draws of what `at` misses, count × targets."""
        if (positions >= 0).all() or (kriging := self._fit[1]) is None:
            return np.zeros((count, len(targets)))
        return np.asarray((positions < 0) * kriging.draw_errors(targets, count, rng)[0])
