"""The results of learning a model."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from altmin.core import criteria
from altmin.core.convergence import Convergence
from altmin.core.errors import require_count
from altmin.core.summary import Contents, Summarised, aligned, figure
from altmin.io.archive import write_archive
from altmin.kalman.estimates import with_bounds
from altmin.kalman.matrices import signal_variances
from altmin.kalman.model import StateSpace
from altmin.kalman.preparation import Prepared
from altmin.kalman.recipes import Recipe


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Summarised):
    """The learned `model`. `free` names the matrices that were fitted, to `n_values` values."""

    kind: ClassVar[str] = "kalman fit"

    model: StateSpace
    loglik: float
    convergence: Convergence
    free: Sequence[str]
    n_parameters: int
    n_values: int

    @property
    def aic(self) -> float:
        """Akaike's criterion, −2·loglik + 2·n_parameters. Lower is better."""
        return criteria.aic(self.loglik, self.n_parameters)

    @property
    def bic(self) -> float:
        """The Bayesian criterion, −2·loglik + n_parameters·log(n_values). Lower is better."""
        return criteria.bic(self.loglik, self.n_parameters, self.n_values)

    def _description(self) -> tuple[str, dict[str, str]]:
        return self.model.description(self.free)

    def _contents(self) -> Contents:
        title, rows = self._description()
        rows["log-likelihood"] = f"{self.loglik:,.3f}, AIC {self.aic:,.2f}, BIC {self.bic:,.2f}"
        rows["convergence"] = self.convergence.summary()
        return f"{title}, from {self.n_values:,} values", rows

    def __repr__(self) -> str:
        return (
            f"<kalman.{type(self).__name__}: loglik {self.loglik:,.3f}, {self.convergence.status}>"
        )

    def _header(self) -> dict[str, Any]:
        own = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        return own | {"convergence": self.convergence.to_dict(), "free": list(self.free)}

    def to_dict(self) -> dict[str, Any]:
        """The summary and the learned matrices as plain values."""
        learned = {name: getattr(self.model, name).tolist() for name in self.free}
        return self._header() | {"aic": self.aic, "bic": self.bic, "model": learned}

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit to one NPZ file, which `altmin.load` opens."""
        header, arrays = self.model.to_archive()
        write_archive(path, self.kind, self._header() | {"model": header}, arrays)

    @classmethod
    def from_archive(cls, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> Self:
        """The inverse of `save`, given what `altmin.load` read."""
        own = {field.name: header[field.name] for field in fields(cls)}
        own["model"] = StateSpace.from_archive(header["model"], arrays)
        own["convergence"] = Convergence.from_dict(header["convergence"])
        return cls(**own)


@dataclass(frozen=True, eq=False, repr=False)
class StructuralFit(Fit):
    """A `Fit` with its `variances` by name, and the `coefficients` of any regressors.

    Its methods take a series as `structural` does, sorting times and allowing absent ones.
    """

    kind: ClassVar[str] = "kalman structural fit"

    recipe: Recipe
    column: str | None
    variances: dict[str, float]
    coefficients: dict[str, float]
    standard_errors: dict[str, float]

    def _prepared(self, z: Any, regressors: Any, extra: int) -> tuple[Prepared, StateSpace, Any]:
        names = self.recipe.regressors
        data = Prepared.of(z, regressors if names else None, names, extra)
        design, centres = data.centred()
        return data, self.recipe.model(self.variances, design), centres

    def components(self, z: Any, *, regressors: Any = None) -> pd.DataFrame:
        """The smoothed parts of `z`; their sum, the `signal`; and its deviation, without noise."""
        data, model, centres = self._prepared(z, regressors, 0)
        smoothed = model.smooth(data.series)
        means, loadings = np.asarray(smoothed.means), model.observation[..., 0, :]
        table, start = {}, 0
        for part in self.recipe.parts:
            table[part.name] = (means * loadings)[:, start : start + len(part.states)].sum(axis=1)
            start += len(part.states)
        if data.regressors is not None:
            shift = means[:, -len(centres) :] @ centres
            table["level"] -= shift
            table["regression"] += np.where(np.isnan(data.regressors).any(axis=1), np.nan, shift)
        signal = sum(table.values())
        if "slope" in self.recipe.parts[0].states:
            table = {"level": table["level"], "slope": means[:, 1]} | table
        variances = signal_variances(loadings[..., None, :], smoothed.covariances)[:, 0]
        own = {"observed": data.series.values[0, :, 0], "signal": signal, "std": np.sqrt(variances)}
        return pd.DataFrame(own | table, data.series.index)

    def forecast(
        self, z: Any, steps: int, *, regressors: Any = None, return_std: bool = False
    ) -> Any:
        """The `steps` values after `z`, and with `return_std` their deviations.

        Any `regressors` must cover `z` and those steps.
        """
        require_count("`steps`", steps, least=1)
        data, model, _ = self._prepared(z, regressors, steps)
        return model.forecast(data.series, steps, return_std=return_std)

    def forecast_interval(
        self, z: Any, steps: int, *, level: float = 0.95, regressors: Any = None
    ) -> tuple[Any, Any, Any]:
        """The forecast, and the bounds that hold each new value with probability `level`."""
        values, deviations = self.forecast(z, steps, regressors=regressors, return_std=True)
        return with_bounds(values, deviations, level)

    def _description(self) -> tuple[str, dict[str, str]]:
        cells = [
            [name, "0" if value < 1e-11 * max(self.variances.values()) else figure(value)]
            for name, value in self.variances.items()
        ]
        rows = {"variances": aligned(cells)}
        if self.coefficients:
            errors = self.standard_errors
            rows["coefficients"] = aligned(
                [
                    [name, figure(value), f"± {figure(errors[name])}"]
                    for name, value in self.coefficients.items()
                ]
            )
        subject = f" of {self.column}" * bool(self.column)
        seasons = "".join(f", season {period:g}" for period in self.recipe.seasons)
        return f"Structural model{subject}: trend '{self.recipe.trend}'{seasons}", rows

    def _header(self) -> dict[str, Any]:
        return super()._header() | {"recipe": asdict(self.recipe)}

    @classmethod
    def from_archive(cls, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> Self:
        return super().from_archive({**header, "recipe": Recipe(**header["recipe"])}, arrays)
