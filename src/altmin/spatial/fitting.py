"""Fit a covariance curve to the measurements of a network of sites."""

from typing import Literal

import numpy as np

from altmin.core.arrays import EPSILON, FloatArray, IntArray
from altmin.core.conditioning import KEPT_BYTES
from altmin.core.convergence import Callback, Controls
from altmin.core.errors import InputError, require_choice
from altmin.core.gaps import Replicates
from altmin.core.resources import blas_threads_for, require_memory
from altmin.covariance.likelihood import Design, Likelihood
from altmin.covariance.linear import LinearModel
from altmin.spatial.curves import CURVES
from altmin.spatial.flexible import NUGGET_FLOOR, FlexibleBasis
from altmin.spatial.model import Model
from altmin.spatial.network import Network
from altmin.spatial.observations import Observations
from altmin.spatial.screening import require_workable, screen
from altmin.spatial.site_bound import SiteBound

_TIMES_FOR_SITE_MEANS = 5


def fit(
    observations: object,
    sites: object,
    *,
    curve: str = "flexible",
    mean: str = "auto",
    anisotropy: Literal["auto", False] = "auto",
    basis_size: int | None = None,
    tol: float = 1e-6,
    max_sweeps: int = 200,
    accelerate: bool = True,
    progress: bool = False,
    callback: Callback | None = None,
) -> Model:
    """Fit the maximum-likelihood covariance curve and nugget, treating times as replicates.

    Parameters
    ----------
    observations
        Times × sites with NaN for gaps, or a long table of (time, site, value).
    sites
        A table of site ids with `lon, lat` or `x[, y[, z]]`, or an (n, d) planar array.
    curve
        "flexible" is a mixture of Gaussians at many scales, valid at any site. "spline" (which
        never rises) and "polynomial" have `basis_size` terms, and are valid at these sites only.
    mean
        "site" fits a mean for each site, by restricted likelihood so that the variance is not
        biased low. "constant" fits one for all, and "zero" none. "auto" is "site" from five
        times up, and "constant" below.
    anisotropy
        The curve is the same in every direction, for both "auto" and False.
    tol
        The fit has converged when a Newton step would change the covariance matrix by less than
        this fraction, as a root mean square over its independent directions.
    max_sweeps, accelerate, progress, callback
        A limit on sweeps; whether to reuse and correct the curvature between them; whether to
        show a bar; and a function of the `Convergence` so far, which stops the fit with True.
    """
    require_choice("curve", curve, tuple(CURVES))
    require_choice("mean", mean, ("auto", "site", "constant", "zero"))
    require_choice("anisotropy", anisotropy, ("auto", False))
    controls = Controls(tol, max_sweeps, accelerate, progress, callback)
    given = Observations.parse(observations, sites)
    data, left_out = screen(given)
    per_time = np.count_nonzero(~np.isnan(data.values), axis=1)
    n_times, n_sites = int(np.count_nonzero(per_time)), len(data.network)
    if mean == "auto":
        mean = "site" if n_times >= _TIMES_FOR_SITE_MEANS else "constant"
    _require_replication(per_time, n_sites, mean)
    require_memory(_peak_bytes(per_time, n_sites), f"A fit of {n_sites:,} sites")

    order = _canonical_order(data.network)
    with blas_threads_for(n_sites):
        centre, variance, likelihood = _centred_likelihood(data.values[:, order], mean)
        sq_chords = data.network.take(order).sq_chords()
        family: FlexibleBasis | SiteBound = (
            FlexibleBasis(sq_chords)
            if curve == "flexible"
            else SiteBound(curve, basis_size, sq_chords)
        )
        model = LinearModel(
            likelihood, family, family.lower_bounds(variance), damping=family.damping
        )
        best, convergence = model.maximise(family.start(variance), controls)
    convergence.warn_if_failed()

    means = np.zeros(n_sites)
    if mean != "zero":
        means[order] = centre + best.point.mean_coefficients
    return Model(
        given_network=given.network,
        shape=family.curve(best.coefficients),
        nugget=family.nugget(best.coefficients),
        nugget_floor=NUGGET_FLOOR * variance,
        mean=mean,
        mean_values=means,
        loglik=best.point.loglik,
        roles=given.roles,
        n_times=n_times,
        n_values=int(per_time.sum()),
        left_out=left_out,
        convergence=convergence,
    )


def _require_replication(per_time: IntArray, n_sites: int, mean: str) -> None:
    if mean == "site" and per_time.sum() == n_sites:
        raise InputError(
            'mean="site" needs more than one time at a site: with one, each mean equals the '
            'value and nothing is left to fit. Use mean="constant".'
        )
    if per_time.max() < 2:
        raise InputError(
            "No two sites have a value at the same time, so nothing tells their covariance. "
            "If the times differ only slightly, round them."
        )


def _peak_bytes(per_time: IntArray, n_sites: int) -> float:
    """A dozen matrices, the probes' images, a few copies of the data, and the gap blocks."""
    blocks = 8 * float(np.square(np.minimum(per_time, n_sites - per_time)).sum())
    return 8.0 * n_sites * (13 * n_sites + 5 * len(per_time) + 5000) + min(blocks, KEPT_BYTES)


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
