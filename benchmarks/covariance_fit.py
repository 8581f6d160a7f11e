"""Linear covariance models, beside the ellipsoid procedure, SciPy's BFGS and CVXPY."""

import importlib.util
from functools import partial

import ellalgo
import numpy as np
from scipy.linalg import blas, lapack
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from altmin import covariance
from altmin.experiments import reference

from harness import Row, race


def problem(n, m, kind):
    """A sample covariance of 3n replicates, and a basis of m curves of distance."""
    rng = np.random.default_rng(n)
    points = rng.random((n, 2))
    distances = cdist(points, points)
    truth = np.exp(-distances / 0.3) + 0.1 * np.eye(n)
    samples = rng.multivariate_normal(np.zeros(n), truth, 3 * n, method="cholesky")
    if kind == "exponentials":
        curves = [np.exp(-distances / scale) for scale in np.geomspace(0.03, 1, m - 1)]
    else:
        curves = list(covariance.spline_basis(distances, m - 1))
    return samples.T @ samples / len(samples), np.array([*curves, np.eye(n)])


def deviance(flat, sample, coefficients):
    """f and its gradient, by the quickest LAPACK calls. Huge outside the cone."""
    factor, failed = lapack.dpotrf(blas.dgemv(1.0, flat.T, coefficients).reshape(sample.shape).T)
    if failed:
        return 1e10, np.zeros(len(flat))
    precision = lapack.dpotri(factor)[0]
    precision += np.triu(precision, 1).T
    ratio = blas.dgemm(1.0, precision, sample.T)
    slope = blas.dgemm(-1.0, ratio, precision, 1.0, precision)
    value = 2 * np.log(factor.diagonal()).sum() + ratio.trace()
    return value, blas.dgemv(1.0, flat.T, slope.ravel("K"), trans=1)


def bfgs_from_identity(sample, basis):
    """As people usually start it: from the multiple of the last matrix that has Y's trace."""
    start = np.eye(len(basis))[-1] * sample.trace() / basis[-1].trace()
    return minimize(
        partial(deviance, basis.reshape(len(basis), -1), sample), start, jac=True, method="BFGS"
    ).fun


def bfgs(sample, basis):
    """From the least-squares fit, its best start."""
    flat = basis.reshape(len(basis), -1)
    start = lapack.dposv(
        blas.dsyrk(1.0, flat.T, trans=1), blas.dgemv(1.0, flat.T, sample.ravel(), trans=1)
    )[1]
    while (objective := partial(deviance, flat, sample))(start)[0] == 1e10:
        start[-1] += 0.1
    return minimize(objective, start, jac=True, method="BFGS").fun


class RoundOracle:
    """One round of the convex-concave procedure, with ellalgo's own oracle for the cone."""

    def __init__(self, sample, basis, precision):
        self.sample, self.basis, self.precision = sample, basis, precision
        self.cone = ellalgo.LMI0Oracle(list(basis))

    def assess_optim(self, coefficients, best):
        if (cut := self.cone.assess_feas(coefficients)) is not None:
            return cut, None
        matrix = np.tensordot(coefficients, self.basis, 1)
        inverse = np.linalg.inv(matrix)
        value = np.vdot(inverse, self.sample) + np.vdot(self.precision, matrix)
        slope = np.tensordot(self.basis, self.precision - inverse @ self.sample @ inverse)
        return ((slope, value - best), None) if value >= best else ((slope, 0.0), value)


def ellipsoid_procedure(sample, basis):
    """Rounds until f settles to 1e-8, each on an ellipsoid around the last."""
    flat = basis.reshape(len(basis), -1)
    precision, coefficients, last = np.linalg.inv(sample), np.eye(len(basis))[0], np.inf
    while True:
        space = ellalgo.Ell(100.0, coefficients.copy())
        oracle, options = RoundOracle(sample, basis, precision), ellalgo.Options(tolerance=1e-16)
        coefficients = ellalgo.cutting_plane_optim(oracle, space, np.inf, options)[0]
        value = deviance(flat, sample, coefficients)[0]
        if last - value < 1e-8:
            return value
        precision, last = np.linalg.inv(np.tensordot(coefficients, basis, 1)), value


def cvxpy_norm(sample, basis, objective):
    import cvxpy

    coefficients = cvxpy.Variable(len(basis))
    matrix = cvxpy.reshape(basis.reshape(len(basis), -1).T @ coefficients, sample.shape, order="C")
    constraints = [matrix >> 0]
    if objective == "frobenius":
        norm = cvxpy.norm(sample - matrix, "fro")
    else:
        # Two blocks of order n solve several times faster than the one of 2n behind `norm(·, 2)`.
        norm = cvxpy.Variable()
        constraints += [norm * np.eye(len(sample)) >> sign * (sample - matrix) for sign in (1, -1)]
    return cvxpy.Problem(cvxpy.Minimize(norm), constraints).solve(solver=cvxpy.CLARABEL)


def row(job, peer_name, target, sample, basis, peer, rounds=3, **options):
    (ours, theirs), (fit, value) = race(
        lambda: covariance.fit(sample, basis, **options),
        partial(peer, sample, basis),
        rounds=rounds,
    )
    return Row(
        job, ours, theirs, peer_name, at_least=target,
        accuracy=f"objective {fit.objective:.7f}, {value:.7f}",
        accurate=fit.objective <= value + 1e-7 * abs(value),
    )  # fmt: skip


def likelihood(_data):
    small = reference.CASES[0].sample_cov, np.array(reference.BASIS)
    job = "likelihood, reference experiment (20, 4)"
    yield row(job, "convex-concave on ellalgo", 2000, *small, ellipsoid_procedure)
    yield row(job, "SciPy BFGS", 5, *small, bfgs)
    for n, m, target in ((20, 4, 5), (300, 8, 6), (1000, 10, 10)):
        for kind in ("exponentials", "splines"):
            case = problem(n, m, kind)
            yield row(f"likelihood, ({n}, {m}), {kind}", "SciPy BFGS", target, *case, bfgs, 2)
            yield row("the same", "BFGS from the identity", target, *case, bfgs_from_identity, 1)


def least_squares(_data):
    sample, basis = problem(80, 6, "splines")
    # An indefinite matrix, so that the cone binds. Otherwise the Frobenius fit is one projection.
    sample -= 0.4 * np.eye(80)
    for objective in ("frobenius", "spectral"):
        job = f"{objective}, (80, 6)"
        if importlib.util.find_spec("cvxpy") is None:
            yield Row(job, accuracy="CVXPY is not installed")
            continue
        peer = partial(cvxpy_norm, objective=objective)
        yield row(job, "CVXPY with Clarabel", 50, sample, basis, peer, 1, objective=objective)
