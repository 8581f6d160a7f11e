"""Fit a linear covariance model and a mean to raw replicates, which may have gaps."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from altmin.core.arrays import EPSILON, FloatArray
from altmin.core.cholesky import gram, product
from altmin.core.convergence import Callback, Controls, Convergence
from altmin.core.errors import InputError
from altmin.core.gaps import Replicates
from altmin.core.resources import blas_threads_for
from altmin.core.symmetric import symmetric_part
from altmin.covariance.bases import Basis, checked_basis
from altmin.covariance.diagnostics import Diagnostics, diagnose
from altmin.covariance.likelihood import Evaluation, Likelihood
from altmin.covariance.maximum import LikelihoodModel, LikelihoodPoint
from altmin.covariance.newton import Iterate
from altmin.covariance.objectives import EXACT_ORDER, Deviance
from altmin.covariance.results import SampleFit
from altmin.covariance.span import Span, dependent_rows, require_independent
from altmin.covariance.starts import inside
from altmin.covariance.uncertainty import standard_errors
from altmin.covariance.valleys import other_starts
from altmin.io.labels import require_distinct
from altmin.io.matrices import row_order
from altmin.io.tables import as_columns, as_frame, numeric_array, numeric_columns


def fit_samples(
    samples: object,
    basis: object,
    *,
    design: object = "constant",
    reml: bool = False,
    nonnegative: Any = None,
    tol: float = 1e-7,
    max_sweeps: int = 500,
    accelerate: bool = True,
    progress: bool = False,
    callback: Callback | None = None,
) -> SampleFit:
    """Fit independent replicates of N(Xβ, Σ pₖFₖ) by the exact likelihood of their observed cells.

    Parameters
    ----------
    samples
        Replicates × n, or one vector as in a mixed model. NaN is a gap.
    basis, nonnegative
        As for `covariance.fit`.
    design
        The (n, q) matrix X, "constant" for one common mean, or None for a zero mean.
    reml
        Maximise the restricted likelihood, which allows for the mean's being estimated. Its
        constant is lme4's, so it compares only fits with the same design.
    """
    controls = Controls(tol, max_sweeps, accelerate, progress, callback)
    values, labels = _checked_samples(samples, is_vector=_order(basis) > 1)
    n, observed = values.shape[1], ~np.isnan(values)
    with blas_threads_for(n):
        given = checked_basis(basis, n, labels)
        together = gram(observed.astype(float))
        if not together.all():
            require_independent(given.matrices.reshape(len(given), -1), given.names)
            seen = given.matrices.reshape(len(given), -1) * (together.ravel() > 0)
            require_independent(seen, given.names, " at the pairs that are ever observed together")

        columns, to_given = _orthonormal(_checked_design(design, n, labels), together.diagonal())
        if reml and np.count_nonzero(observed.any(axis=1)) == 1:
            _require_distinct_from_mean(given, columns, together.diagonal())
        span = Span.of(given, nonnegative)
        filled = np.where(observed, values, 0.0)
        # Taking a rough mean off first keeps a large offset from costing precision.
        rough = columns.T @ filled.sum(axis=0)
        residuals = filled - observed * (columns @ rough)
        if np.abs(residuals).max() <= 16 * EPSILON * np.sqrt(n) * np.abs(filled).max():
            raise InputError(
                "The samples do not vary about their mean, so there is nothing to fit."
            )
        replicates = Replicates.from_rows(np.where(observed, residuals, np.nan))
        likelihood = Likelihood(replicates, columns if columns.size else None, reml)
        moments = gram(residuals) / np.maximum(together, 1)
        best, convergence, worse = _maximise(likelihood, span, moments, controls)

    # The restricted likelihood depends on the design's scale, so report it for the one given.
    shift = -float(np.log(np.abs(to_given.diagonal())).sum()) if reml else 0.0
    convergence = replace(
        convergence, history=tuple(value + shift for value in convergence.history)
    )
    convergence.warn_if_failed()
    inner = best.coefficients
    return SampleFit(
        description=f"{'REML' if reml else 'maximum likelihood'}, {observed.sum():,} values",
        names=span.names,
        labels=labels,
        coefficients=span.given(inner),
        on_boundary=span.on_boundary(inner),
        values=span.operator.combine(inner),
        objective=convergence.history[-1],
        other_optima=tuple(value + shift for value in worse),
        convergence=convergence,
        assess=partial(_diagnose, likelihood, span, inner),
        mean_coefficients=to_given @ (rough + best.point.mean_coefficients),
        n_values=int(observed.sum()),
        estimate_errors=partial(standard_errors, likelihood, span, inner, to_given),
    )


def _checked_samples(samples: object, is_vector: bool) -> tuple[FloatArray, Any]:
    if isinstance(samples, pd.DataFrame) and samples.shape[1] == 1 and is_vector:
        samples = samples.iloc[:, 0]
    frame = as_frame(samples)
    if frame is None:
        values, labels = np.atleast_2d(numeric_array(samples, "`samples`")), None
    else:
        values, labels = numeric_columns(frame, "the samples", frame.index), frame.columns
    if is_vector and values.shape[1:] == (1,):
        values, labels = values.T, None
    if values.ndim != 2 or np.isnan(values).all():
        raise InputError(
            f"`samples` has shape {values.shape}, but must be replicates × n, with some values."
        )
    if labels is not None and len(values) > 1:
        require_distinct(labels, "variable")
    # A series is often a column of a table, whose row labels need not be distinct.
    return values, labels if labels is None or labels.is_unique else None


def _order(basis: Any) -> int:
    """The order of the first matrix, or 0 for a basis that will be refused."""
    matrices = basis.values() if isinstance(basis, dict) else basis
    return len(np.atleast_1d(next(iter(matrices), ()))) if isinstance(matrices, Collection) else 0


def _checked_design(design: object, n: int, labels: Any) -> FloatArray:
    if design is None or isinstance(design, str):
        if design not in (None, "constant"):
            raise InputError(f'`design` is {design!r}, but must be a matrix, "constant" or None.')
        return np.ones((n, int(design is not None)))
    frame = as_columns(design)
    columns = (
        numeric_array(design, "`design`") if frame is None else numeric_columns(frame, "`design`")
    )
    columns = columns[:, None] if columns.ndim == 1 else columns
    own = design.index if isinstance(design, pd.Series | pd.DataFrame) else None
    own = own if own is not None and own.is_unique else None
    if (rows := row_order(own, labels, "`design`")) is not None:
        columns = columns[rows]
    if columns.ndim != 2 or len(columns) != n:
        raise InputError(
            f"`design` has shape {columns.shape}, but needs {n} rows, one per variable."
        )
    return columns


def _orthonormal(design: FloatArray, counts: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Columns XT that are orthonormal over the observed cells, and T."""
    if not design.size:
        return design, np.empty((0, 0))
    design = np.where(counts[:, None] > 0, design, 0.0)
    if np.isnan(design).any():
        raise InputError(f"Row {np.isnan(design).any(axis=1).argmax()} of `design` has a gap.")
    weighted = design * np.sqrt(counts)[:, None]
    if (involved := dependent_rows(weighted.T)).size:
        raise InputError(
            f"The columns {involved.tolist()} of `design` are linearly dependent. Drop one."
        )
    transform = np.linalg.inv(np.linalg.qr(weighted, mode="r"))
    return design @ transform, np.asarray(transform)


def _require_distinct_from_mean(basis: Basis, columns: FloatArray, seen: FloatArray) -> None:
    """With one replicate, REML cannot see what a matrix does within the span of the design."""
    contrasts = basis.matrices * np.outer(seen, seen)
    for _ in range(2):
        contrasts = (contrasts - (contrasts @ columns) @ columns.T).transpose(0, 2, 1)
    flat = contrasts.reshape(len(basis), -1)
    flat *= (np.abs(flat).max(axis=1) > 1e-10 * np.abs(basis.matrices).max(axis=(1, 2)))[:, None]
    require_independent(flat, basis.names, " once the mean is taken off")


def _maximise(
    likelihood: Likelihood, span: Span, moments: FloatArray, controls: Controls
) -> tuple[Iterate[LikelihoodPoint], Convergence, list[float]]:
    """The best fit found, and the objective at worse local minima."""
    variances = moments.diagonal()
    # One value says little of its own variance, but units that differ must not look like collapse.
    ceiling = 1e3 * np.median(variances) or np.inf
    watched = np.where(variances > 0, np.minimum(variances, ceiling), variances.mean())
    model = LikelihoodModel(likelihood, span.operator, span.lower, watched)
    best, convergence = model.maximise(inside(span, span.nearest(moments), moments), controls)
    if not convergence.converged or len(moments) > EXACT_ORDER:
        return best, convergence, []
    values = [best.objective]
    with suppress(InputError, np.linalg.LinAlgError):
        deviance = Deviance.of(_completed(likelihood, span, best.coefficients), span.operator)
        for start in other_starts(
            deviance, deviance(best.coefficients), best.coefficients, span.lower
        ):
            other, outcome = model.maximise(start, replace(controls, progress=False, callback=None))
            if outcome.converged:
                values.append(other.objective)
                if other.objective < best.objective - 1e-6:
                    best, convergence = other, outcome
    values.sort()
    return best, convergence, [value for below, value in pairwise(values) if value > below + 1e-5]


def _completed(likelihood: Likelihood, span: Span, inner: FloatArray) -> FloatArray:
    """The Y whose complete-data likelihood has the same gradient at `inner`."""
    matrix = span.operator.combine(inner)
    slope = Evaluation(likelihood, matrix).gradient_matrix() / likelihood.replicates.count
    return symmetric_part(matrix - product(product(matrix, slope), matrix))


def _diagnose(likelihood: Likelihood, span: Span, inner: FloatArray) -> Diagnostics:
    model = LikelihoodModel(likelihood, span.operator, span.lower)
    hessian = np.full((len(inner), len(inner)), np.nan)
    with blas_threads_for(span.operator.matrices.shape[1]):
        sample = _completed(likelihood, span, inner)
        # Central differences, each of which changes Ω by a small fraction in every direction.
        with suppress(np.linalg.LinAlgError):
            steps = np.diag(1e-5 / np.sqrt(model(inner).curvature(0, True).diagonal()))
            changes = [model(inner + s).gradient() - model(inner - s).gradient() for s in steps]
            hessian = np.array(changes) / (2 * steps.diagonal()[:, None])
    n_replicates = likelihood.replicates.count
    return diagnose(sample, span, inner, n_replicates, symmetric_part(hessian))
