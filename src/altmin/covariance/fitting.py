"""Fit a linear covariance model to a sample covariance matrix."""

from functools import partial
from numbers import Real
from typing import Any

import pandas as pd

from altmin.core.arrays import FloatArray
from altmin.core.convergence import Callback, Controls
from altmin.core.errors import InputError, require_choice
from altmin.core.resources import blas_threads_for
from altmin.core.symmetric import floored_inverse
from altmin.covariance.bases import checked_basis
from altmin.covariance.convex_concave import FLOOR, ConvexConcave
from altmin.covariance.diagnostics import diagnose
from altmin.covariance.least_squares import minimise_norm
from altmin.covariance.objectives import Deviance
from altmin.covariance.rebased import Solution, newton
from altmin.covariance.results import Fit
from altmin.covariance.span import Span
from altmin.covariance.starts import inside
from altmin.covariance.symmetry import symmetrised
from altmin.covariance.trust_region import within_trust_region
from altmin.covariance.valleys import best_valley
from altmin.io.matrices import square_matrix

# The methods that apply, by objective and trust region.
_METHODS = {
    ("likelihood", False): ("newton", "ccp"),
    ("likelihood", True): ("newton", "ellipsoid"),
    ("frobenius", False): ("newton", "ellipsoid"),
    ("spectral", False): ("newton", "ellipsoid", "bisection"),
}
# A gradient's length, a duality gap, and a gap whose square root is the accuracy of the point.
_GRADIENT_TOL, _GAP_TOL, _BRACKET_TOL = 1e-7, 1e-9, 1e-12


def fit(
    sample_cov: object,
    basis: object,
    *,
    objective: str = "likelihood",
    method: str = "auto",
    subproblem: str = "newton",
    start: Any = "likelihood",
    nonnegative: Any = None,
    nugget: bool = False,
    trust_region: bool = False,
    n_samples: int | None = None,
    tol: float | None = None,
    max_sweeps: int = 500,
    accelerate: bool = True,
    progress: bool = False,
    callback: Callback | None = None,
) -> Fit:
    """Fit Ω(p) = Σ pₖFₖ to the sample covariance Y = ZᵀZ / N.

    Parameters
    ----------
    sample_cov, basis
        Y, and the symmetric matrices F₁ … Fₘ as a sequence or a dict by name.
    objective
        "likelihood" minimises f = log det Ω + tr(Ω⁻¹Y). "frobenius" and "spectral" minimise that
        norm of Y − Ω over Ω ⪰ 0.
    method
        "newton" is much the fastest, and "auto" adds to it a search for other optima of the
        likelihood. "ccp" is the convex-concave procedure, whose rounds go to the `subproblem`
        method, "newton" or "ellipsoid". "ellipsoid" solves the convex problems, and "bisection"
        the spectral one.
    start
        Coefficients, or for "ccp" where its first inverse comes from: Y for "likelihood", the
        nearest matrix of the span for "least_squares". A singular start will do.
    nonnegative
        True, False, or one of those per coefficient. By default it is as the basis says.
    nugget
        Add κI with κ ≥ 0 as a last coefficient, unless the basis already spans the identity.
    trust_region
        Impose Ω ⪯ 2Y, where f is convex. It biases the fit, and is there for comparison.
    n_samples
        N, if known. It only sharpens the verdict on the basis.
    tol
        On the scaled gradient for the likelihood (default 1e-7), else on the relative gap to the
        optimum (1e-9 for "newton", 1e-12 for the others).
    """
    search, trust_region = method == "auto", bool(trust_region)
    method = _chosen_method(objective, method, subproblem, trust_region)
    if isinstance(start, str):
        require_choice("start", start, ("likelihood", "least_squares"))
    if n_samples is not None and not (isinstance(n_samples, Real) and n_samples >= 1):
        raise InputError(f"`n_samples` is {n_samples!r}, but must be a number, 1 or more.")

    def controls(default_tol: float) -> Controls:
        return Controls(
            default_tol if tol is None else tol, max_sweeps, accelerate, progress, callback
        )

    gap_tol = _GAP_TOL if method == "newton" else _BRACKET_TOL
    sample, labels = _checked_sample(sample_cov)
    other_optima: tuple[float, ...] = ()
    # Only the plain Newton fit keeps to SciPy's BLAS, whose threads then pay off sooner.
    is_plain = (objective, method, trust_region) == ("likelihood", "newton", False)
    with blas_threads_for(len(sample), 150 if is_plain else 400):
        span = Span.of(checked_basis(basis, len(sample), labels), nonnegative, nugget)
        if objective != "likelihood":
            inner, convergence = minimise_norm(
                sample, span, objective == "spectral", method, controls(gap_tol)
            )
        elif trust_region:
            inner, convergence = within_trust_region(
                Deviance.of(sample, span.operator), span, method, controls(gap_tol)
            )
        else:
            deviance = Deviance.of(sample, span.operator)
            (inner, _, convergence), other_optima = _most_likely(
                deviance, span, method, subproblem, start, search, controls(_GRADIENT_TOL)
            )
        matrix = span.operator.combine(inner)
    convergence.warn_if_failed()
    description = f"{objective} by {method}" + ", within the trust region" * trust_region
    reaches_bounds = objective == "likelihood" and not trust_region and subproblem == "newton"
    return Fit(
        description=description,
        names=span.names,
        labels=labels,
        coefficients=span.given(inner),
        on_boundary=span.on_boundary(inner, exact=reaches_bounds or convergence.residual == 0),
        values=matrix,
        objective=convergence.history[-1],
        other_optima=other_optima,
        convergence=convergence,
        assess=partial(diagnose, sample, span, inner, n_samples),
    )


def nearest_precision(sample_cov: object, *, floor: float = FLOOR) -> pd.DataFrame | FloatArray:
    """Y⁻¹, with the eigenvalues of Y first raised to at least `floor` times the largest.

    It exists for a singular or indefinite Y too.
    """
    if not (isinstance(floor, Real) and 0 < floor <= 1):
        raise InputError(f"`floor` is {floor!r}, but must be above 0 and at most 1.")
    sample, labels = _checked_sample(sample_cov)
    precision = floored_inverse(sample, floor)
    return precision if labels is None else pd.DataFrame(precision, index=labels, columns=labels)


def _checked_sample(sample_cov: object) -> tuple[FloatArray, Any]:
    values, labels = square_matrix(sample_cov, "`sample_cov`")
    sample = symmetrised(values, "`sample_cov`")
    if not 1e-100 < (largest := sample.diagonal().max()) < 1e100:
        raise InputError(
            f"The largest variance in `sample_cov` is {largest:g}, but must be within 1e±100."
        )
    return sample, labels


def _chosen_method(objective: str, method: str, subproblem: str, trust_region: bool) -> str:
    require_choice("objective", objective, ("likelihood", "frobenius", "spectral"))
    require_choice("subproblem", subproblem, ("newton", "ellipsoid"))
    if (objective, trust_region) not in _METHODS:
        raise InputError(f'`trust_region` belongs to objective="likelihood", not {objective!r}.')
    if method == "auto":
        method = "newton" if subproblem == "newton" else "ccp"
    if method not in (allowed := _METHODS[objective, trust_region]):
        hint = ""
        if (objective, method) == ("likelihood", "ellipsoid"):
            hint = " Ellipsoids need a convex problem: `trust_region`, or a round of 'ccp'."
        raise InputError(
            f"The method {method!r} does not apply to the {objective} objective"
            f"{' with a trust region' * trust_region}. Use {' or '.join(map(repr, allowed))}.{hint}"
        )
    if subproblem != "newton" and method != "ccp":
        raise InputError(f"`subproblem` belongs to method='ccp', not {method!r}.")
    return method


def _most_likely(
    deviance: Deviance,
    span: Span,
    method: str,
    subproblem: str,
    start: Any,
    search: bool,
    controls: Controls,
) -> tuple[Solution, tuple[float, ...]]:
    sample = deviance.sample
    guess = span.nearest(sample) if isinstance(start, str) else span.inner(start)
    point = inside(span, guess, sample)
    if method == "newton":

        def descend(other: FloatArray) -> Solution:
            return newton(deviance, span, other, controls)

        first = descend(point)
    else:
        procedure = ConvexConcave(deviance, span, subproblem)

        def descend(other: FloatArray) -> Solution:
            return procedure.minimise(deviance(other).precision, other, controls)

        from_sample = isinstance(start, str) and start == "likelihood"
        matrix = sample if from_sample else span.operator.combine(guess)
        # A start with no positive direction has no floor to raise the others to.
        matrix = matrix if matrix.diagonal().max() > 0 else span.operator.combine(point)
        first = procedure.minimise(floored_inverse(matrix, FLOOR), point, controls)
    return best_valley(deviance, span, first, descend) if search else (first, ())
