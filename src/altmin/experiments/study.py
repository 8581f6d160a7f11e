"""Every estimator on every case of the reference experiment."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from altmin import covariance, spatial
from altmin.core.arrays import FloatArray
from altmin.core.convergence import Convergence
from altmin.core.errors import InfeasibleError
from altmin.core.symmetric import least_eigenvalue
from altmin.experiments.reference import BASIS, CASES, SITES, SWEEP, Case
from altmin.spatial.curves import Polynomial

ESTIMATORS: dict[str, dict[str, Any]] = {
    "likelihood": {},
    "likelihood, newton alone": {"method": "newton"},
    "likelihood, ccp": {"method": "ccp"},
    "likelihood, ccp + ellipsoid": {"method": "ccp", "subproblem": "ellipsoid"},
    "trust region": {"trust_region": True},
    "trust region, ellipsoid": {"trust_region": True, "method": "ellipsoid"},
    "spectral": {"objective": "spectral"},
    "spectral, ellipsoid": {"objective": "spectral", "method": "ellipsoid"},
    "spectral, bisection": {"objective": "spectral", "method": "bisection"},
    "frobenius": {"objective": "frobenius"},
    "frobenius, ellipsoid": {"objective": "frobenius", "method": "ellipsoid"},
}
#: One method for each estimate. The others only reach the same ones by slower routes.
DISTINCT = ("likelihood", "trust region", "spectral", "frobenius", "flexible curve")
STARTS = {"likelihood": "likelihood", "least squares": "least_squares", "singular": (4, 0, 0, 0)}


@dataclass(frozen=True)
class Estimate:
    matrix: FloatArray
    curve: Callable[[FloatArray], FloatArray]
    convergence: Convergence


@dataclass(frozen=True, eq=False)
class Study:
    """`table` has a row per case and estimator, and `descents` the unaccelerated history of the
    convex-concave procedure by case and start.
    """

    table: pd.DataFrame
    estimates: dict[tuple[str, str], Estimate]
    descents: dict[tuple[str, str], tuple[float, ...]]

    @property
    def rounds(self) -> pd.DataFrame:
        """The rounds from each start, the first included, and where they end."""
        rows = [(*key, len(history), history[-1]) for key, history in self.descents.items()]
        return pd.DataFrame(rows, columns=["case", "start", "rounds", "f"])

    def summary(self) -> str:
        digits = {
            "f": 6,
            "error_sample": 4,
            "error_truth": 4,
            "trust_margin": 3,
            "sweeps": 0,
            "ms": 1,
        }
        formats: Any = {name: f"{{:z.{count}f}}".format for name, count in digits.items()}
        sections = [
            f"Case {name}\n"
            + rows.iloc[:, 1:].to_string(index=False, formatters=formats, na_rep="")
            for name, rows in self.table.groupby("case", sort=False)
        ]
        rounds = self.rounds.to_string(index=False, formatters=formats)
        return "\n\n".join([*sections, f"Rounds of the plain convex-concave procedure\n{rounds}"])

    def to_dict(self) -> dict[str, Any]:
        return {"table": self.table.to_dict("records"), "rounds": self.rounds.to_dict("records")}


def run() -> Study:
    rows, estimates, descents = [], {}, {}
    for case in (*CASES, *SWEEP):
        for name in (*ESTIMATORS, "flexible curve") if case in CASES else DISTINCT:
            row: dict[str, Any] = {"case": case.name, "estimator": name}
            try:
                estimate, seconds = _timed(_estimator(case, name))
                estimates[case.name, name] = estimate
                row |= _scores(case, estimate) | {
                    "ms": 1e3 * seconds,
                    "status": estimate.convergence.status,
                }
            except InfeasibleError:
                row["status"] = "infeasible"
            rows.append(row)
    for case in CASES:
        for name, start in STARTS.items():
            fit = covariance.fit(
                case.sample_cov, BASIS, method="ccp", start=start, accelerate=False
            )
            descents[case.name, name] = fit.convergence.history
    return Study(pd.DataFrame(rows), estimates, descents)


def _estimator(case: Case, name: str) -> Callable[[], Estimate]:
    samples, sample_cov = case.samples, case.sample_cov

    def flexible() -> Estimate:
        model = spatial.fit(samples, SITES, mean="zero", anisotropy=False)
        return Estimate(np.asarray(model.covariance()), model.curve, model.convergence)

    def polynomial() -> Estimate:
        fit = covariance.fit(sample_cov, BASIS, **ESTIMATORS[name])
        return Estimate(fit.values, Polynomial(fit.coefficients, 1.0), fit.convergence)

    return polynomial if name in ESTIMATORS else flexible


def _timed(estimator: Callable[[], Estimate]) -> tuple[Estimate, float]:
    """The second of two runs, so that loading compiled code is not counted."""
    estimator()
    start = time.perf_counter()
    return estimator(), time.perf_counter() - start


def deviance(matrix: FloatArray, sample_cov: FloatArray) -> float:
    return float(np.linalg.slogdet(matrix)[1] + np.linalg.solve(matrix, sample_cov).trace())


def _scores(case: Case, estimate: Estimate) -> dict[str, float]:
    matrix, sample, truth = estimate.matrix, case.sample_cov, case.truth
    return {
        "f": deviance(matrix, sample),
        "error_sample": float(np.linalg.norm(matrix - sample) / np.linalg.norm(sample)),
        "error_truth": float(np.linalg.norm(matrix - truth) / np.linalg.norm(truth)),
        "trust_margin": least_eigenvalue(2 * sample - matrix),
        "sweeps": estimate.convergence.sweeps,
    }
