"""Fit a covariance curve to the measurements of a network of sites."""

from typing import Literal

import numpy as np

from altmin.core.arrays import IntArray
from altmin.core.conditioning import KEPT_BYTES
from altmin.core.convergence import Callback, Controls
from altmin.core.errors import InputError, require_choice
from altmin.core.resources import require_memory
from altmin.spatial.curves import CURVES
from altmin.spatial.estimation import estimate
from altmin.spatial.model import Model
from altmin.spatial.observations import Observations
from altmin.spatial.screening import screen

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

    found = estimate(data.values, data.network, mean, controls, curve, basis_size)
    found.convergence.warn_if_failed()
    return Model(
        given_network=given.network,
        mean=mean,
        roles=given.roles,
        n_times=n_times,
        n_values=int(per_time.sum()),
        left_out=left_out,
        **vars(found),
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
