"""A Gaussian mixture, fitted or given."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from altmin.core.arrays import FloatArray
from altmin.core.convergence import Convergence
from altmin.core.errors import InputError, require_count
from altmin.core.resources import require_memory
from altmin.core.summary import Contents, Summarised
from altmin.io.archive import write_archive
from altmin.io.labels import label_text, storable_labels
from altmin.io.measurements import Measurements
from altmin.io.rowwise import rowwise
from altmin.io.tables import as_frame, numeric_array, with_columns
from altmin.mixture.em import Mixtures, Rule, packed, unpacked
from altmin.mixture.inputs import checked_parameters, model_variables, row_weights
from altmin.mixture.redundancy import Redundancy
from altmin.mixture.report import Fitted, describe
from altmin.mixture.rows import Described, Rows
from altmin.mixture.stepwise import updated
from altmin.mixture.structures import Structure

PARAMETERS = ("weights", "means", "covariances")


@dataclass(frozen=True, eq=False, repr=False)
class Model(Summarised):
    """A Gaussian mixture of k components in d variables, fitted or given.

    `weights` is (k,), `means` (k, d) and `covariances` (k, d, d). `columns` names the variables,
    and `components` the components, which otherwise count from 0.
    """

    kind: ClassVar[str] = "mixture"

    weights: FloatArray
    means: FloatArray
    covariances: FloatArray
    columns: Any = None
    components: Any = None
    fitted: Fitted | None = None

    def __post_init__(self) -> None:
        columns = self.columns
        if columns is None and not isinstance(self.means, pd.Series):
            columns = getattr(as_frame(self.means), "columns", None)
        given = (numeric_array(getattr(self, name), f"`{name}`") for name in PARAMETERS)
        arrays = checked_parameters(*given)
        for array in arrays:
            array.flags.writeable = False
        k, d = arrays[1].shape
        names = tuple(range(k) if self.components is None else self.components)
        if len(names) != k or (columns is not None and len(columns) != d):
            raise InputError(f"The model needs names for {k} components and {d} columns.")
        fields = dict(zip(PARAMETERS, arrays, strict=True), components=names)
        vars(self).update(fields, columns=None if columns is None else pd.Index(columns))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Copied arrays are writable, and a change to them would leave the caches stale."""
        vars(self).update(state)
        for name in PARAMETERS:
            state[name].flags.writeable = False

    @property
    def _fitted(self) -> Fitted:
        if self.fitted is None:
            raise AttributeError("This model was given, not fitted. Use `logpdf` on data.")
        return self.fitted

    @property
    def n_components(self) -> int:
        """The number of components, k."""
        return len(self.weights)

    @property
    def covariance(self) -> str:
        """The code of the covariances' structure, such as "VVV"."""
        return "VVV" if self.fitted is None else self.fitted.covariance

    @property
    def loglik(self) -> float:
        """The total log-likelihood of the rows that were fitted."""
        return self._fitted.loglik

    @property
    def n_parameters(self) -> int:
        """The number of free parameters of the fit."""
        return self._fitted.n_parameters

    @property
    def bic(self) -> float:
        """The Bayesian criterion, −2·loglik + n_parameters·log(rows). Lower is better."""
        return self._fitted.bic

    @property
    def icl(self) -> float:
        """BIC, plus twice minus the log-probability of each row's likeliest component."""
        return self._fitted.icl

    @property
    def convergence(self) -> Convergence:
        """How the final run of EM ended."""
        return self._fitted.convergence

    @property
    def comparison(self) -> pd.DataFrame:
        """The candidates that the fit chose among, the best first."""
        return pd.DataFrame(self._fitted.comparison)

    def measurements(self, data: Any) -> Measurements:
        """This model's variables in `data`: by name if both have names, and else by position."""
        return model_variables(data, self.columns, self.means.shape[1])

    @cached_property
    def _centre(self) -> FloatArray:
        return np.asarray(self.means[self.weights.argmax()])

    @property
    def _components(self) -> FloatArray:
        return packed(self.weights, self.means - self._centre, self.covariances)

    def _rule(self, structure: Structure, kept: Any = ...) -> Rule:
        floors = 1e-30 * self.covariances.diagonal(0, 1, 2).min(axis=0)
        return Rule.plain(structure, floors[kept], self.n_components)

    @cached_property
    def is_diagonal(self) -> bool:
        return bool(np.count_nonzero(self.covariances) == self.means.size)

    @cached_property
    def _mixture(self) -> Mixtures:
        return self._rule(Structure.free(self.is_diagonal)).started(self._components[None])

    def _described(self, values: FloatArray, *, fill: bool = False) -> Iterator[Described]:
        components, whiteners = self._mixture.components[0], self._mixture.whiteners[0]
        return Rows(values, self._centre).describe(
            components, whiteners, self.is_diagonal, fill=fill
        )

    def _each_row(self, data: Any, what: str, out_type: type, *shape: int) -> tuple[Any, Any]:
        table = self.measurements(data)
        out: Any = np.empty((len(table.values), *shape), out_type)
        for chunk in self._described(table.values):
            out[chunk.index] = getattr(chunk, what)()
        return out, None if table.frame is None else table.frame.index

    @rowwise
    def predict(self, data: Any) -> Any:
        """The likeliest component of each row, given its observed cells."""
        choices, index = self._each_row(data, "choices", np.intp)
        names = np.array(self.components)[choices]
        return names if index is None else pd.Series(names, index, name="component")

    @rowwise
    def predict_proba(self, data: Any) -> Any:
        """Rows × components: the probability that each row came from each."""
        chances, index = self._each_row(data, "probabilities", float, self.n_components)
        return (
            chances
            if index is None
            else pd.DataFrame(chances, index, list(self.components), copy=False)
        )

    @rowwise
    def logpdf(self, data: Any) -> Any:
        """The log-density of each row's observed cells."""
        logs, index = self._each_row(data, "log_densities", float)
        return logs if index is None else pd.Series(logs, index, name="logpdf")

    @rowwise
    def assign(self, data: Any, *, probabilities: bool = False) -> pd.DataFrame:
        """`data` with three more columns: `component`, its `probability`, and `logpdf`.

        `probabilities` adds one for each component. A name that is taken gets an underscore.
        """
        table = self.measurements(data)
        chances = self.predict_proba(table.values)
        added = {
            "component": np.array(self.components)[chances.argmax(axis=1)],
            "probability": chances.max(axis=1),
            "logpdf": self.logpdf(table.values),
        }
        if probabilities:
            added |= {
                f"probability_{name}": own
                for name, own in zip(self.components, chances.T, strict=True)
            }
        given = (
            pd.DataFrame(table.values, columns=self.columns) if table.frame is None else table.frame
        )
        return with_columns(given, added)

    @rowwise
    def impute(self, data: Any, *, return_std: bool = False) -> Any:
        """`data` with each gap's conditional mean. The deviations are 0 at observed cells."""
        table = self.measurements(data)
        missing = np.isnan(table.values)
        filled, deviations = table.values.copy(), np.zeros(missing.shape)
        if len(rows := np.flatnonzero(missing.any(axis=1))):
            for chunk in self._described(table.values[rows], fill=True):
                at, (means, variances) = rows[chunk.index], chunk.fills()
                filled[at] = np.where(missing[at], means + self._centre, filled[at])
                deviations[at] = np.sqrt(variances)
        return table.filled(filled, deviations if return_std else None, data)

    def simulate(self, n: int, *, seed: int = 0, return_components: bool = False) -> Any:
        """Draw `n` independent rows, and with `return_components` the component of each."""
        require_count("`n`", n, least=0)
        require_count("`seed`", seed, least=0)
        require_memory(16 * n * (self.means.shape[1] + 1), f"Simulating {n:,} rows")
        generator = np.random.default_rng(seed)
        choices = generator.choice(self.n_components, n, p=self.weights)
        draws = generator.standard_normal((n, self.means.shape[1]))
        for c, root in enumerate(np.linalg.cholesky(self.covariances)):
            draws[choices == c] = draws[choices == c] @ root.T + self.means[c]
        rows = draws if self.columns is None else pd.DataFrame(draws, columns=self.columns)
        return (rows, np.array(self.components)[choices]) if return_components else rows

    def update(self, data: Any, *, sample_weight: Any = None, rate: float | None = None) -> "Model":
        """A new model, whose moments have moved part of the way to those of one more chunk.

        That part is `rate`, by default the chunk's share of all rows so far. `loglik` adds up each
        chunk's under the model before it.
        """
        table, fitted = self.measurements(data), self.fitted
        if not (rate is None or 0 < rate < 1) or (rate is None and fitted is None):
            raise InputError("`rate` must be between 0 and 1. Only a fitted model has a default.")
        weights: Any = row_weights(sample_weight, table)
        scale = 1.0 if fitted is None else fitted.weight_scale
        weights = (1 if weights is None else weights) / scale * ~np.isnan(table.values).all(axis=1)
        if not np.any(weights):
            return self
        total = float(np.sum(weights)) + (0 if fitted is None else fitted.n_rows)
        loglik = float(np.sum(weights * self.logpdf(table.values))) * scale
        parameters, step = self._moved(table.values, weights, rate or np.sum(weights) / total)
        fitted = None if fitted is None else fitted.updated(loglik, total, step)
        return Model(*parameters, self.columns, self.components, fitted)

    def _moved(
        self, values: FloatArray, weights: FloatArray, rate: float
    ) -> tuple[tuple[FloatArray, FloatArray, FloatArray], float]:
        """The parameters after a step towards these rows, and the length of that step."""
        fitted, kept = self.fitted, np.ones(len(self._centre), dtype=bool)
        kept[[] if fitted is None else fitted.redundant] = False
        fixed, supported = ((), ()) if fitted is None else (fitted.fixed, fitted.regularised)
        redundancy = Redundancy.within(self._centre, self.covariances[self.weights.argmax()], kept)
        rows = Rows(redundancy.reduced(values), self._centre[kept], weights)
        rule = self._rule(Structure(self.covariance), kept)
        rule = replace(rule, fixed=tuple(fixed), supported=tuple(supported))
        cells = np.append(kept, True)
        mixture = updated(rule, rows, self._components[:, cells][:, :, cells], rate)
        shares, means, covariances = unpacked(mixture.components[0])
        means, covariances = redundancy.restored(means + self._centre[kept], covariances)
        return (shares, means, covariances), float(mixture.steps[0])

    def _contents(self) -> Contents:
        """The components, the fit, and any candidates that it was chosen from."""
        return describe(self.weights, self.means, self.columns, self.components, self.fitted)

    def __repr__(self) -> str:
        k, d = self.means.shape
        return f"<mixture.Model: {k} components of {d} variables, {self.covariance}>"

    def _header(self) -> dict[str, Any]:
        columns = None if self.columns is None else storable_labels(self.columns)
        return {
            "columns": columns,
            "components": [
                name if isinstance(name, int) else label_text(name) for name in self.components
            ],
        }

    def to_dict(self) -> dict[str, Any]:
        """The summary and the parameters as plain values."""
        fit = {} if self.fitted is None else {**self.fitted.to_dict(), "bic": self.bic}
        arrays = {name: getattr(self, name).tolist() for name in PARAMETERS}
        return {"n_components": self.n_components, **self._header(), **arrays, **fit}

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to one NPZ file, which `altmin.load` opens."""
        header = {**self._header(), "fitted": self.fitted and self.fitted.to_dict()}
        write_archive(path, self.kind, header, {name: getattr(self, name) for name in PARAMETERS})

    @classmethod
    def from_archive(cls, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> Self:
        """The inverse of `save`, given what `altmin.load` read."""
        weights, means, covariances = (arrays[name] for name in PARAMETERS)
        fitted = header["fitted"] and Fitted.from_dict(header["fitted"])
        return cls(weights, means, covariances, header["columns"], header["components"], fitted)
