"""The spatial fit itself, on plain arrays."""

from dataclasses import dataclass

import numpy as np

from altmin.core.arrays import EPSILON, FloatArray, IntArray
from altmin.core.convergence import Controls, Convergence
from altmin.core.errors import InputError
from altmin.core.gaps import Replicates
from altmin.core.resources import blas_threads_for
from altmin.covariance.likelihood import Design, Likelihood
from altmin.covariance.linear import LinearModel
from altmin.spatial.curves import Curve
from altmin.spatial.flexible import NUGGET_FLOOR, FlexibleBasis
from altmin.spatial.network import Network
from altmin.spatial.screening import require_workable
from altmin.spatial.site_bound import SiteBound


@dataclass(frozen=True, eq=False)
class Estimate:
    """`level_variance` is the variance of a constant mean's estimate, and else zero."""

    shape: Curve
    nugget: float
    nugget_floor: float
    mean_values: FloatArray
    level_variance: float
    loglik: float
    convergence: Convergence


def estimate(
    values: FloatArray,
    network: Network,
    mean: str,
    controls: Controls,
    curve: str = "flexible",
    basis_size: int | None = None,
) -> Estimate:
    order = _canonical_order(network)
    with blas_threads_for(len(network)):
        centre, variance, likelihood = _centred_likelihood(values[:, order], mean)
        sq_chords = network.take(order).sq_chords()
        family = (
            FlexibleBasis(sq_chords)
            if curve == "flexible"
            else SiteBound(curve, basis_size, sq_chords)
        )
        model = LinearModel(
            likelihood, family, family.lower_bounds(variance), damping=family.damping
        )
        best, convergence = model.maximise(family.start(variance), controls)
    means = np.zeros(len(network))
    if mean != "zero":
        means[order] = centre + best.point.mean_coefficients
    return Estimate(
        shape=family.curve(best.coefficients),
        nugget=family.nugget(best.coefficients),
        nugget_floor=NUGGET_FLOOR * variance,
        mean_values=means,
        level_variance=float(best.point.mean_variances.sum()),
        loglik=best.point.loglik,
        convergence=convergence,
    )


def _canonical_order(network: Network) -> IntArray:
    """An order that depends on where the sites are, so that the order given changes nothing.

    It is shuffled so that its first sites span the network, which makes the probes accurate.
    """
    return np.random.default_rng(0).permutation(np.lexsort(network.coordinates.T))


def _centred_likelihood(values: FloatArray, mean: str) -> tuple[FloatArray, float, Likelihood]:
    """Take a rough mean off `values` in place, so that a large offset costs no precision.

    Returns that mean, the variance about it, and the likelihood of what is left.
    """
    observed = ~np.isnan(values)
    size = max(np.fmax.reduce(values, axis=None), -np.fmin.reduce(values, axis=None))
    centre: FloatArray = np.zeros(1)
    if mean != "zero":
        centre = np.atleast_1d(values.mean(axis=0 if mean == "site" else None, where=observed))
    values -= centre
    spread = max(np.fmax.reduce(values, axis=None), -np.fmin.reduce(values, axis=None))
    if spread <= 8 * EPSILON * size:
        raise InputError("The values do not vary about their mean, so there is nothing to fit.")
    require_workable(spread, "The values")

    designs: dict[str, Design] = {"site": "free", "constant": np.ones((values.shape[1], 1))}
    likelihood = Likelihood(Replicates.from_rows(values), designs.get(mean), reml=mean == "site")
    squares = float(np.square(likelihood.replicates.values).sum())
    return centre, squares / likelihood.degrees_of_freedom, likelihood
