"""A Gaussian mixture, fitted or given."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from altmin.core.arrays import FloatArray
from altmin.core.convergence import Convergence
from altmin.core.devices import is_positive_definite
from altmin.core.errors import InputError, require_count
from altmin.core.resources import require_memory
from altmin.core.summary import Contents, Summarised
from altmin.core.symmetric import averaged
from altmin.io.archive import write_archive
from altmin.io.labels import label_text, storable_labels
from altmin.io.measurements import Measurements
from altmin.io.rowwise import rowwise
from altmin.io.tables import as_frame, numeric_array, with_columns
from altmin.mixture.describe import Fitted, describe
from altmin.mixture.em import Mixtures, Rule, packed, unpacked
from altmin.mixture.inputs import row_weights
from altmin.mixture.redundancy import Redundancy
from altmin.mixture.rows import Described, Rows
from altmin.mixture.stepwise import updated
from altmin.mixture.structures import Structure

PARAMETERS = ("weights", "means", "covariances")


@dataclass(frozen=True, eq=False, repr=False)
class Model(Summarised):
    """k components in d variables: `weights` (k,), `means` (k, d) and `covariances` (k, d, d).

    `columns` names the variables, and `components` the components, which otherwise count from 0.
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
        arrays = _checked(*(numeric_array(getattr(self, name), f"`{name}`") for name in PARAMETERS))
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
        return len(self.weights)

    @property
    def covariance(self) -> str:
        """The code of the covariances' structure."""
        return "VVV" if self.fitted is None else self.fitted.covariance

    @property
    def loglik(self) -> float:
        return self._fitted.loglik

    @property
    def n_parameters(self) -> int:
        return self._fitted.n_parameters

    @property
    def bic(self) -> float:
        return self._fitted.bic

    @property
    def icl(self) -> float:
        """BIC, plus twice minus the log-probability of each row's likeliest component."""
        return self._fitted.icl

    @property
    def convergence(self) -> Convergence:
        return self._fitted.convergence

    @property
    def comparison(self) -> pd.DataFrame:
        """The candidates that the fit chose among, the best first."""
        return pd.DataFrame(self._fitted.comparison)

    def measurements(self, data: Any) -> Measurements:
        """This model's variables in `data`: by name if both have names, and else by position."""
        d, is_series = self.means.shape[1], isinstance(data, pd.Series)
        if is_series and d > 1:
            data = data.to_frame().T.infer_objects()
        elif d > 1 and as_frame(data) is None and np.ndim(data) == 1:
            data = [data]
        by_name = (
            self.columns is not None and not (is_series and d == 1) and as_frame(data) is not None
        )
        # An array's chosen columns are named by their numbers.
        by_name |= (
            self.columns is not None
            and self.columns.dtype.kind == "i"
            and np.ndim(data) == 2
            and np.shape(data)[1] > d
        )
        table = Measurements.of(data, list(self.columns) if by_name else None)
        if table.values.shape[1] != d and table.frame is not None and table.frame.shape[1] == d:
            table = Measurements.of(data, list(table.frame.columns))
        if table.values.shape[1] != d:
            raise InputError(
                f"The data have {table.values.shape[1]} variables, but the model has {d}."
            )
        return table

    @cached_property
    def _centre(self) -> FloatArray:
        return np.asarray(self.means[self.weights.argmax()])

    def _rule(self, code: str) -> Rule:
        floors = 1e-30 * self.covariances.diagonal(0, 1, 2).min(axis=0)
        return Rule.plain(Structure(code), floors, self.n_components)

    @cached_property
    def is_diagonal(self) -> bool:
        return bool(np.count_nonzero(self.covariances) == self.means.size)

    @cached_property
    def _mixture(self) -> Mixtures:
        components = packed(self.weights, self.means - self._centre, self.covariances)
        return self._rule("VVI" if self.is_diagonal else "VVV").started(components[None])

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
        """`n` independent rows."""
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
        kept, top = np.ones(len(self._centre), dtype=bool), self.weights.argmax()
        kept[[] if fitted is None else fitted.redundant] = False
        redundancy = Redundancy.within(self._centre, self.covariances[top], kept)
        rows = Rows(redundancy.reduced(table.values), self._centre[kept], np.asarray(weights))
        components = packed(self.weights, self.means - self._centre, self.covariances)
        cells = np.append(kept, True)
        fixed, held = ((), ()) if fitted is None else (fitted.fixed, fitted.regularised)
        rule = replace(self._rule(self.covariance), fixed=tuple(fixed), supported=tuple(held))
        rule = replace(
            rule, floors=rule.floors[kept], priors=rule.priors[:, cells][:, :, cells].copy()
        )
        mixture = updated(rule, rows, components[:, cells][:, :, cells], rate or rows.total / total)
        shares, means, covariances = unpacked(mixture.components[0])
        means, covariances = redundancy.restored(means + self._centre[kept], covariances)
        if fitted is not None:
            loglik += fitted.loglik
            ending = Convergence(
                "early_stopped", float(mixture.steps[0]), (-fitted.loglik, -loglik)
            )
            fitted = replace(
                fitted, loglik=loglik, n_rows=total, icl=math.nan, comparison=[], convergence=ending
            )
        return replace(self, weights=shares, means=means, covariances=covariances, fitted=fitted)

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


def _checked(
    weights: FloatArray, means: FloatArray, covariances: FloatArray
) -> Sequence[FloatArray]:
    if means.ndim == 1 and means.shape == weights.shape:
        means = means[:, None]
    if covariances.ndim == 1:
        covariances = covariances[:, None, None]
    if (
        means.ndim != 2
        or weights.shape != means.shape[:1]
        or covariances.shape != (*means.shape, means.shape[1])
    ):
        raise InputError(
            f"The weights, means and covariances have shapes {weights.shape}, {means.shape} and "
            f"{covariances.shape}, but must have (k,), (k, d) and (k, d, d)."
        )
    if not ((weights >= 0).all() and abs(weights.sum() - 1) < 1e-6):
        raise InputError("The weights must be zero or more, and add up to 1.")
    if np.isnan(means).any():
        raise InputError("A mean is missing.")
    symmetric = np.array([averaged(one, f"Covariance {c}") for c, one in enumerate(covariances)])
    for c, covariance in enumerate(symmetric):
        if not is_positive_definite(covariance):
            raise InputError(f"Covariance {c} is not positive definite.")
    is_exact = abs(weights.sum() - 1) < 1e-14
    return weights.copy() if is_exact else weights / weights.sum(), means.copy(), symmetric
