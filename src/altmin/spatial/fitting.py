"""Fit a covariance curve to the measurements of a network of sites."""

from collections.abc import Sequence

import numpy as np

from altmin.core.arrays import IntArray
from altmin.core.conditioning import KEPT_BYTES
from altmin.core.convergence import Callback, Controls
from altmin.core.errors import InputError, listing, require_choice, require_count
from altmin.core.resources import blas_threads_for, require_memory
from altmin.covariance.span import dependent_rows
from altmin.spatial import selection, structure
from altmin.spatial.anisotropy import local_points
from altmin.spatial.bands import Resampler
from altmin.spatial.curves import CURVES
from altmin.spatial.estimation import Problem
from altmin.spatial.labelled import sites_of
from altmin.spatial.model import Model
from altmin.spatial.network import Network
from altmin.spatial.observations import Observations
from altmin.spatial.screening import screen
from altmin.spatial.site_table import SiteTable

_TIMES_FOR_SITE_MEANS = 5
# Beyond this, the directions at the centre of a network on the globe say little about its edge.
_WIDEST_ANISOTROPIC_KM = 8000


def fit(
    observations: object,
    sites: object = None,
    *,
    curve: str = "flexible",
    mean: str = "auto",
    anisotropy: bool | str = "auto",
    variances: str = "equal",
    covariates: Sequence[str] | str | None = None,
    harmonics: int = 0,
    trend: bool = False,
    transform: str | None = None,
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
        Times × sites with NaN for gaps, or a long table of (time, site, value). Dask and xarray
        objects will do, and the coordinates of an xarray stand for `sites`.
    sites
        A table of site ids with `lon, lat` or `x[, y[, z]]`, or an (n, d) planar array.
    curve
        "flexible" is a mixture of Gaussians at many scales. It, "exponential", "gaussian",
        "spherical" and "matern" are valid at any site. "spline" (which never rises) and
        "polynomial" have `basis_size` terms, and are valid at these sites only.
    mean
        "site" fits a mean for each site, by restricted likelihood so that the variance is not
        biased low. "constant" fits one for all, and "zero" none. "auto" is "site" from five
        times up, and "constant" below.
    anisotropy
        Whether ranges differ by direction. "auto" keeps that only if held-out times support it.
    variances
        "site" gives each site its own scale, from its own record.
    covariates
        Columns of `sites`, coordinates too, in which the mean is linear.
    harmonics, trend
        How many annual harmonics each site's mean has, and whether a linear trend in time.
    transform
        "sqrt" or "log" fits on that scale. Predictions come back in the original units.
    tol
        The fit has converged when a Newton step would change the covariance matrix by less than
        this fraction, as a root mean square over its independent directions.
    max_sweeps, accelerate, progress, callback
        A limit on sweeps; whether to reuse and correct the curvature between them; whether to
        show a bar; and a function of the `Convergence` so far, which stops the fit with True.
    """
    require_choice("curve", curve, tuple(CURVES))
    require_choice("mean", mean, ("auto", "site", "constant", "zero"))
    require_choice("anisotropy", anisotropy, ("auto", True, False))
    require_choice("variances", variances, ("equal", "site"))
    require_choice("transform", transform, (None, "sqrt", "log"))
    require_count("`harmonics`", harmonics, least=0)
    if basis_size is not None and CURVES[curve].valid_anywhere:
        raise InputError(f"`basis_size` belongs to a spline or polynomial curve, not {curve!r}.")
    controls = Controls(tol, max_sweeps, accelerate, progress, callback)
    covariates = [covariates] if isinstance(covariates, str) else covariates
    names = () if covariates is None else tuple(covariates)
    sites = sites_of(observations) if sites is None else sites
    given = Observations.parse(observations, SiteTable.parse(sites, names))
    data, left_out = screen(given.in_time_order())
    network, per_time = data.network, np.count_nonzero(~np.isnan(data.values), axis=1)
    n_times, n_values = int(np.count_nonzero(per_time)), int(per_time.sum())
    if mean == "auto":
        mean = "site" if n_times >= _TIMES_FOR_SITE_MEANS else "constant"
    _require_replication(per_time, len(network), mean)
    _require_suitable_mean(network, mean, bool(harmonics or trend or variances == "site"))
    n_matrices = 13 if (anisotropy, curve) == (False, "flexible") else 26
    require_memory(
        _peak_bytes(per_time, len(network), n_matrices), f"A fit of {len(network):,} sites"
    )

    values = structure.transformed(data, transform)
    terms = structure.TimeTerms.of(data, harmonics, bool(trend))
    columns = terms.at(data)
    coefficients, n_fitted = structure.regress_on_time(values, columns, terms, network)
    values = values - columns @ coefficients if n_fitted else values
    scales = (
        structure.site_scales(values, network) if variances == "site" else np.ones(len(network))
    )
    # The terms in time took up degrees of freedom, which REML gives back.
    shrinkage = np.sqrt(1 - n_fitted / (n_values - len(network))) if n_fitted else 1.0
    divisors = scales * shrinkage
    problem = Problem(
        values if (divisors == 1).all() else values / divisors,
        network,
        mean,
        curve,
        basis_size,
        reml=mean == "site" or bool(names),
    )
    solution = selection.solve(problem, _possible_anisotropy(anisotropy, network, curve), controls)
    solution = solution.without_hidden_constant()
    solution.convergence.warn_if_failed()

    loglik = solution.loglik
    if n_fitted:
        with blas_threads_for(len(network)):
            loglik = solution.scorer()(solution.residuals * shrinkage)
    return Model(
        given_network=given.network,
        shape=solution.shape,
        nugget=solution.nugget,
        nugget_floor=solution.nugget_floor,
        anisotropy=solution.anisotropy,
        mean=mean,
        mean_values=solution.means * divisors,
        drift_covariance=solution.drift_covariance,
        time_terms=terms,
        time_coefficients=coefficients,
        scale_values=scales,
        transform=transform,
        seasonal_share=structure.seasonal_share(data, solution.residuals),
        loglik=loglik - float(np.count_nonzero(~np.isnan(values), axis=0) @ np.log(scales)),
        roles=given.roles,
        n_times=n_times,
        n_values=n_values,
        left_out=left_out,
        convergence=solution.convergence,
        resample=Resampler(solution),
    )


def _possible_anisotropy(asked: bool | str, network: Network, curve: str) -> bool | str:
    if not asked:
        return False
    obstacles = {
        "sites that are not all on one line": _is_on_a_line(network),
        "a curve that is valid anywhere": not CURVES[curve].valid_anywhere,
        f"a network at most {_WIDEST_ANISOTROPIC_KM:,} km across": network.geographic
        and network.diameter > _WIDEST_ANISOTROPIC_KM,
    }
    for need, is_lacking in obstacles.items():
        if is_lacking and asked != "auto":
            raise InputError(f"Anisotropy needs {need}.")
    return False if any(obstacles.values()) else asked


def _is_on_a_line(network: Network) -> bool:
    widths = np.linalg.svd(local_points(network)[:, :2], compute_uv=False)
    return len(widths) < 2 or bool(widths[1] <= 1e-3 * widths[0])


def _require_suitable_mean(network: Network, mean: str, has_site_terms: bool) -> None:
    if has_site_terms and mean != "site":
        raise InputError(
            'Harmonics, a trend and site variances need mean="site", so several times.'
        )
    if not (names := network.covariate_names):
        return
    if mean == "zero":
        raise InputError('`covariates` describe the mean, so they do not go with mean="zero".')
    if len(network) < len(names) + 3:
        raise InputError(f"{len(names)} covariates need at least {len(names) + 3} sites.")
    if (involved := dependent_rows(network.design.T.copy())).size:
        dependent = listing(names[k - 1] for k in involved if k)
        raise InputError(
            f"The covariates {dependent} are constant or linearly dependent. Drop one."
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


def _peak_bytes(per_time: IntArray, n_sites: int, n_matrices: int) -> float:
    """The matrices, the probes' images, a few copies of the data, and the gap blocks."""
    blocks = 8 * float(np.square(np.minimum(per_time, n_sites - per_time)).sum())
    per_site = n_matrices * n_sites + 5 * len(per_time) + 5000
    return 8.0 * n_sites * per_site + min(blocks, KEPT_BYTES)
