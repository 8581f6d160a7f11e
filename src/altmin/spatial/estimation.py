"""The spatial fit itself, on plain arrays."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from altmin.core.arrays import EPSILON, FloatArray, IntArray, largest_size
from altmin.core.convergence import Controls, Convergence
from altmin.core.errors import InputError
from altmin.core.gaps import Replicates
from altmin.core.resources import blas_threads_for
from altmin.covariance.likelihood import Design, Evaluation, Likelihood
from altmin.covariance.maximum import LikelihoodModel
from altmin.spatial.anisotropy import Anisotropy, Metric
from altmin.spatial.curves import CORRELATIONS, Curve
from altmin.spatial.families import Family, ParametricFamily, Stretchable, Stretched
from altmin.spatial.flexible import NUGGET_FLOOR, FlexibleBasis
from altmin.spatial.network import Network
from altmin.spatial.screening import require_workable
from altmin.spatial.site_bound import SiteBound


@dataclass(frozen=True, eq=False)
class Problem:
    """A fit of `values`, times × sites, which for mean="constant" is to the network's `design`."""

    values: FloatArray
    network: Network
    mean: str
    curve: str = "flexible"
    basis_size: int | None = None
    stretched: bool = False
    reml: bool = False

    @cached_property
    def order(self) -> IntArray:
        """An order that depends on where the sites are, so that the order given changes nothing.

        It is shuffled so that its first sites span the network, which makes the probes accurate.
        """
        return np.random.default_rng(0).permutation(np.lexsort(self.network.coordinates.T))

    @cached_property
    def family(self) -> Family:
        network = self.network.take(self.order)
        if self.curve not in ("flexible", *CORRELATIONS):
            return SiteBound(self.curve, self.basis_size, network.sq_chords())
        kind = (
            FlexibleBasis
            if self.curve == "flexible"
            else partial(ParametricFamily, self.curve, self.variance)
        )
        family: Stretchable = kind(network.sq_chords())
        return Stretched(family, Metric(network)) if self.stretched else family

    @cached_property
    def _centred(self) -> tuple[FloatArray, Likelihood]:
        """A rough mean, and the likelihood less it, so that a large offset costs no precision."""
        values = self.values[:, self.order]
        observed = ~np.isnan(values)
        size = largest_size(values)
        centre: FloatArray = np.zeros(1)
        if self.mean != "zero":
            centre = np.atleast_1d(
                values.mean(axis=0 if self.mean == "site" else None, where=observed)
            )
        values -= centre
        spread = largest_size(values)
        if spread <= 8 * EPSILON * size:
            raise InputError("The values do not vary about their mean, so there is nothing to fit.")
        require_workable(spread, "The values")
        designs: dict[str, Design] = {"site": "free", "constant": self.network.design[self.order]}
        return centre, Likelihood(Replicates.from_rows(values), designs.get(self.mean), self.reml)

    @cached_property
    def variance(self) -> float:
        likelihood = self._centred[1]
        return float(np.square(likelihood.replicates.values).sum()) / likelihood.degrees_of_freedom

    @cached_property
    def model(self) -> LikelihoodModel:
        family = self.family
        lower, walls = family.lower_bounds(self.variance), family.walls()
        return LikelihoodModel(self._centred[1], family, lower, damping=family.damping, walls=walls)

    def solve(self, controls: Controls, start: FloatArray | None = None) -> "Solution":
        with blas_threads_for(len(self.network)):
            if start is None:
                starts = self.family.starts(self.variance)
                start = starts[0]
                if len(starts) > 1:
                    start = min(starts, key=lambda each: self.model(each).objective)
            best, convergence = self.model.maximise(np.maximum(start, self.model.lower), controls)
        point, n = best.point, len(self.network)
        drift, means = np.empty(0), np.zeros(n)
        if self.mean == "site":
            means[self.order] = self._centred[0] + point.mean_coefficients
        elif self.mean == "constant":
            drift = (
                point.mean_coefficients + self._centred[0] * np.eye(len(point.mean_coefficients))[0]
            )
            means = self.network.design @ drift
        return Solution(
            self, best.coefficients, means, drift, point.mean_covariance, point.loglik, convergence
        )

    def with_anisotropy(self) -> Self:
        """The same data, already centred and grouped, with the metric's parameters too."""
        other = replace(self, stretched=True)
        vars(other).update(order=self.order, _centred=self._centred)
        return other

    def on(self, rows: FloatArray) -> Self:
        """The same curves for other `rows`, which have had their means taken off."""
        other = replace(self, values=rows, mean="zero", reml=False)
        vars(other).update(order=self.order, family=self.family)
        return other


@dataclass(frozen=True, eq=False)
class Solution:
    """`drift` holds the coefficients of the design, if the mean has one, with their covariance."""

    problem: Problem
    parameters: FloatArray
    means: FloatArray
    drift: FloatArray
    drift_covariance: FloatArray
    loglik: float
    convergence: Convergence

    @property
    def shape(self) -> Curve:
        return self.problem.family.curve(self.parameters)

    @property
    def nugget(self) -> float:
        return self.problem.family.nugget(self.parameters)

    @property
    def nugget_floor(self) -> float:
        return NUGGET_FLOOR * self.problem.variance

    @property
    def anisotropy(self) -> Anisotropy:
        return (
            Anisotropy.of_metric(*self.parameters[-2:]) if self.problem.stretched else Anisotropy()
        )

    @property
    def residuals(self) -> FloatArray:
        return self.problem.values - self.means

    def scorer(self) -> Callable[[FloatArray], float]:
        """The log-likelihood of other rows of residuals."""
        matrix, order = self.problem.family.at(self.parameters)[0], self.problem.order
        return lambda rows: (
            Evaluation(Likelihood(Replicates.from_rows(rows[:, order])), matrix).loglik
        )

    def without_hidden_constant(self) -> Self:
        """With one time, REML cannot see the curve's constant, so take it to be zero."""
        problem = self.problem
        may_hide = problem.reml and problem.mean == "constant" and problem.curve == "flexible"
        if not may_hide or problem.model.likelihood.replicates.count > 1:
            return self
        solved = problem.solve(Controls(0, 0), np.append(0.0, self.parameters[1:]))
        return replace(
            self,
            parameters=solved.parameters,
            drift_covariance=solved.drift_covariance,
            loglik=solved.loglik,
        )
