"""The results of fitting a linear covariance model."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, fields
from functools import cached_property, partial
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from altmin.core import criteria
from altmin.core.arrays import BoolArray, FloatArray
from altmin.core.convergence import Convergence
from altmin.core.summary import Contents, Summarised, figure
from altmin.covariance.diagnostics import Diagnostics
from altmin.io.archive import write_archive
from altmin.io.labels import storable_labels


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Summarised):
    """The `coefficients` of a basis, in its order, and the value of the minimised `objective`.

    `names` are those of the basis. `on_boundary` flags each coefficient that a constraint holds.
    `other_optima` has the objective at any worse local minima that the search came across, and
    `convergence` says how the fit ended.
    """

    kind: ClassVar[str] = "covariance"
    #: Results that cost more than the fit itself, by the field that computes them on first use.
    _deferred: ClassVar[Mapping[str, tuple[str, type]]] = {"assess": ("diagnostics", Diagnostics)}

    description: str
    names: tuple[str, ...]
    labels: "pd.Index[Any] | None"
    coefficients: FloatArray
    on_boundary: BoolArray
    values: FloatArray
    objective: float
    other_optima: tuple[float, ...]
    convergence: Convergence
    assess: Callable[[], Diagnostics]

    @property
    def matrix(self) -> pd.DataFrame | FloatArray:
        """The fitted Ω, labelled if the data were."""
        if self.labels is None:
            return self.values.copy()
        return pd.DataFrame(self.values, index=self.labels, columns=self.labels, copy=True)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """Where the fit lies, and whether the basis suits the data. Computed on first use."""
        return self.assess()

    @property
    def trust_margin(self) -> float:
        """The least eigenvalue of 2Y − Ω. The likelihood is convex where that is not negative."""
        return self.diagnostics.trust_margin

    def _contents(self) -> Contents:
        """The coefficients, the diagnostics, and what they mean."""
        found = self.diagnostics
        hessian = found.least_hessian_eigenvalue
        rows = {
            **self._headline(),
            "least eigenvalue": f"{figure(found.least_eigenvalue)} of the matrix"
            + f", {figure(hessian)} of the likelihood's Hessian" * (not math.isnan(hessian)),
            "trust margin": f"{figure(found.trust_margin)}\n{self._describe_region()}",
            "basis": self._describe_basis(),
            "convergence": self.convergence.summary(),
        }
        if self.other_optima:
            values = ", ".join(f"{value:.8g}" for value in self.other_optima)
            rows["other optima"] = f"worse ones were found too, with the objective {values}"
        title = f"Linear covariance model of {len(self.values)} variables: {self.description}"
        return title, rows

    def _headline(self) -> dict[str, str]:
        return {"coefficients": self._describe_coefficients(), "objective": f"{self.objective:.9g}"}

    def _describe_coefficients(self, errors: FloatArray | None = None) -> str:
        width = max(map(len, self.names))
        return "\n".join(
            f"{name:<{width}}  {self.coefficients[k]: .7g}"
            + ("" if errors is None else f" ± {errors[k]:.3g}")
            + " (on the boundary)" * bool(self.on_boundary[k])
            for k, name in enumerate(self.names)
        )

    def _describe_region(self) -> str:
        found, n = self.diagnostics, len(self.values)
        if self.convergence.status == "unbounded":
            return "The fit ended at a singular matrix. Try a smaller basis, or more data."
        if found.rank < 0:
            return "Y is indefinite, so the likelihood and its convex region do not apply."
        if found.rank < n:
            return (
                f"Y is singular (rank {found.rank} of {n}), so there is no convex region, and the"
                "\nlikelihood can have several optima. That is usual with few replicates."
            )
        if abs(found.trust_margin) < 1e-6 * found.least_eigenvalue:
            return "The fit is on the edge of the convex region."
        if found.trust_margin > 0:
            return "The fit lies in the convex region, where the likelihood has one optimum."
        return (
            "The fit lies outside the convex region. That is allowed, and usual with few"
            "\nreplicates or a rough basis, but the likelihood may have several optima."
        )

    def _describe_basis(self) -> str:
        found = self.diagnostics
        error = f"Ω is {found.error:.1%} from Y"
        if found.basis_looks_wrong:
            return f"looks wrong for the data: {error}, which noise does not explain."
        if not math.isfinite(found.noise_replicates):
            return f"{error}." if found.error < 1e-9 else "cannot be judged from these data."
        replicates = figure(float(f"{found.noise_replicates:.2g}"))
        return f"shows no clear fault: {error}, as by the noise of about {replicates} replicates."

    def __repr__(self) -> str:
        terms = ", ".join(map(figure, self.coefficients[:6])) + ", …" * (len(self.names) > 6)
        return f"<covariance.{type(self).__name__}: [{terms}], {self.convergence.status}>"

    def to_dict(self) -> dict[str, Any]:
        """The coefficients, the diagnostics and the convergence as plain values."""
        return {
            "description": self.description,
            "names": list(self.names),
            "coefficients": self.coefficients.tolist(),
            "on_boundary": self.on_boundary.tolist(),
            "objective": self.objective,
            "other_optima": list(self.other_optima),
            **asdict(self.diagnostics),
            "convergence": self.convergence.to_dict(),
        }

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit to one NPZ file, which `altmin.load` opens."""
        entries = {field.name: getattr(self, field.name) for field in fields(self)}
        entries["labels"] = None if self.labels is None else storable_labels(self.labels)
        entries["convergence"] = self.convergence.to_dict()
        for name, (result, _) in self._deferred.items():
            del entries[name]
            entries[result] = asdict(getattr(self, result))
        arrays = {name: value for name, value in entries.items() if isinstance(value, np.ndarray)}
        header = {name: value for name, value in entries.items() if name not in arrays}
        write_archive(path, self.kind, header, arrays)

    @classmethod
    def from_archive(cls, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> Self:
        """The inverse of `save`, given what `altmin.load` read."""
        entries = {**header, **arrays}
        entries |= {name: tuple(header[name]) for name in ("names", "other_optima")}
        entries["labels"] = None if header["labels"] is None else pd.Index(header["labels"])
        entries["convergence"] = Convergence.from_dict(header["convergence"])
        for name, (result, kind) in cls._deferred.items():
            entries[name] = partial(kind, **header[result])
        return cls(**{field.name: entries[field.name] for field in fields(cls)})


@dataclass(frozen=True)
class Errors:
    """Standard errors, of the covariance's coefficients and of the mean's."""

    covariance: list[float]
    mean: list[float]


@dataclass(frozen=True, eq=False, repr=False)
class SampleFit(Fit):
    """A `Fit` to raw data. `loglik` is restricted under REML, and `objective` is its negative.

    `mean_coefficients` are the β of the design, and `n_values` counts the observed cells. The
    diagnostics take for Y the residuals' covariance, with gaps filled by the fitted model.
    """

    kind: ClassVar[str] = "covariance samples"
    _deferred: ClassVar[Mapping[str, tuple[str, type]]] = {
        **Fit._deferred,
        "estimate_errors": ("errors", Errors),
    }

    mean_coefficients: FloatArray
    n_values: int
    estimate_errors: Callable[[], Errors]

    @property
    def loglik(self) -> float:
        """The log-likelihood of the observed values, restricted under REML."""
        return -self.objective

    @cached_property
    def errors(self) -> Errors:
        return self.estimate_errors()

    @property
    def standard_errors(self) -> FloatArray:
        """The standard error of each coefficient, from the expected information.

        It is rough for a coefficient on the boundary.
        """
        return np.array(self.errors.covariance)

    @property
    def mean_standard_errors(self) -> FloatArray:
        """The standard error of each of the `mean_coefficients`."""
        return np.array(self.errors.mean)

    @property
    def n_parameters(self) -> int:
        """How many coefficients were fitted, those of the mean included."""
        return len(self.coefficients) + len(self.mean_coefficients)

    @property
    def aic(self) -> float:
        """−2·`loglik` + 2·`n_parameters`. Lower is better."""
        return criteria.aic(self.loglik, self.n_parameters)

    @property
    def bic(self) -> float:
        """−2·`loglik` + `n_parameters`·log `n_values`. Lower is better."""
        return criteria.bic(self.loglik, self.n_parameters, self.n_values)

    def _headline(self) -> dict[str, str]:
        means = zip(self.mean_coefficients, self.errors.mean, strict=True)
        return {
            "coefficients": self._describe_coefficients(self.standard_errors),
            "mean": "\n".join(f"{value: .7g} ± {error:.3g}" for value, error in means) or "zero",
            "log-likelihood": f"{self.loglik:,.3f}, AIC {self.aic:,.2f}, BIC {self.bic:,.2f}",
        }

    def to_dict(self) -> dict[str, Any]:
        """The coefficients, the mean, their standard errors and the rest as plain values."""
        return {
            **super().to_dict(),
            **{name: getattr(self, name) for name in ("loglik", "aic", "bic", "n_values")},
            "standard_errors": self.errors.covariance,
            "mean_coefficients": self.mean_coefficients.tolist(),
            "mean_standard_errors": self.errors.mean,
        }
