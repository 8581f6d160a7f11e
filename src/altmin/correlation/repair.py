"""The result of a repair."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from altmin.core.arrays import FloatArray
from altmin.core.convergence import Convergence
from altmin.core.devices import Place
from altmin.core.errors import require_count
from altmin.core.summary import Contents, Summarised, figure
from altmin.correlation.problem import outer
from altmin.io.archive import write_archive
from altmin.io.labels import label_text, storable_labels

_PLAIN_FIELDS = ("is_covariance", "method", "distance", "gap", "shrinkage")


@dataclass(frozen=True, eq=False, repr=False)
class Repair(Summarised):
    """A valid `matrix`, and its weighted `distance` from the input, on the correlation scale.

    No valid matrix is nearer by more than `gap`, which is None where there is no such certificate.
    `shrinkage` is the α of `shrink`, and `convergence` says how the search ended.
    """

    kind: ClassVar[str] = "correlation"

    values: FloatArray
    original: FloatArray
    labels: "pd.Index[Any] | None"
    is_covariance: bool
    method: str
    distance: float
    gap: float | None
    shrinkage: float | None
    factor: FloatArray | None
    convergence: Convergence
    place: Place = field(default_factory=Place)

    @property
    def matrix(self) -> Any:
        """The result, in float64 and like the input: a table, or an array on the same device."""
        return self._like_input(self.values, self.labels)

    @property
    def loadings(self) -> Any:
        """With `rank` or `factors`, the F for which FFᵀ gives the correlations. Otherwise None."""
        if self.factor is None:
            return None
        return self._like_input(self.factor, pd.RangeIndex(1, self.factor.shape[1] + 1))

    def _like_input(self, values: FloatArray, columns: "pd.Index[Any] | None") -> Any:
        if self.labels is None:
            return self.place.put(values.copy())
        return pd.DataFrame(values, index=self.labels, columns=columns, copy=True)

    @cached_property
    def correlations(self) -> tuple[FloatArray, FloatArray]:
        """The input and the result on the correlation scale, as NumPy arrays."""
        if not self.is_covariance:
            return self.original, self.values
        variances = self.values.diagonal()
        units = outer(np.sqrt(np.where(variances > 0, variances, np.inf)))
        return self.original / units, self.values / units

    @cached_property
    def spectra(self) -> tuple[Any, Any]:
        """The eigenvalues, rising, of the input and of the result on the correlation scale.

        An unknown entry of the input counts as its repaired value.
        """
        before, after = self.correlations
        filled = np.where(np.isnan(before), after, before)
        return np.linalg.eigvalsh(filled), np.linalg.eigvalsh(after)

    def changes(self, n: int | None = 10) -> pd.DataFrame:
        """The `n` entries that moved most on the correlation scale, or all that moved for None.

        Entries that were unknown come last.
        """
        if n is not None:
            require_count("`n`", n, least=0)
        before, after = self.correlations
        rows, columns = np.nonzero(np.triu(self.original != self.values))
        sizes = np.nan_to_num(np.abs(after[rows, columns] - before[rows, columns]), nan=-1)
        chosen = np.arange(len(sizes))
        if n is not None and n < len(sizes):
            chosen = np.sort(np.argpartition(-sizes, n)[:n])
        chosen = chosen[np.argsort(-sizes[chosen], kind="stable")]
        at = rows[chosen], columns[chosen]
        labels = pd.RangeIndex(len(after)) if self.labels is None else self.labels
        old, new = self.original[at], self.values[at]
        table = {"row": labels[at[0]], "column": labels[at[1]], "before": old, "after": new}
        return pd.DataFrame({**table, "change": new - old})

    def _contents(self) -> Contents:
        """The distance and its certificate, the least eigenvalues, and the largest changes."""
        before, after = self.spectra
        negative = int(np.count_nonzero(before < -1e-10))
        rows = {
            "distance": f"{self.distance:.7g}" + " on the correlation scale" * self.is_covariance,
            "gap": f"{self.gap:.1e}: no valid matrix is nearer by more"
            if self.gap is not None
            else "none: a nearer matrix may exist",
            "least eigenvalue": f"{figure(before[0])} before ({negative} negative), "
            f"{after[0]:.3g} after",
            "largest changes": self._describe_changes(),
        }
        if unknown := int(np.triu(np.isnan(self.original), 1).sum()):
            rows["unknown entries"] = f"{unknown:,} filled"
        if self.shrinkage is None:
            rows["convergence"] = self.convergence.summary()
        else:
            rows["shrinkage"] = f"{self.shrinkage:.6g} of the way to the target"
        noun = "covariance" if self.is_covariance else "correlation"
        return f"Valid {noun} matrix of {len(after):,} variables: {self.method}", rows

    def _describe_changes(self) -> str:
        table = self.changes(5)
        pairs = [f"{label_text(a)}, {label_text(b)}" for a, b in table.iloc[:, :2].to_numpy(object)]
        olds = [" unknown" if np.isnan(old) else f"{old: .4g}" for old in table["before"]]
        lines = [
            f"{pair:<{max(map(len, pairs))}}  {old} → {new: .4g}"
            for pair, old, new in zip(pairs, olds, table["after"], strict=True)
        ]
        return "\n".join(lines) or "none: the input was valid"

    def __repr__(self) -> str:
        size, status = len(self.values), self.convergence.status
        return f"<correlation.Repair: {size} variables, distance {figure(self.distance)}, {status}>"

    def __getstate__(self) -> dict[str, Any]:
        """A module does not pickle, so the array library goes by its name."""
        return {**vars(self), "place": (self.place.xp.__name__, self.place.device)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        library, device = state["place"]
        vars(self).update(state, place=Place(import_module(library), device))

    def _header(self) -> dict[str, Any]:
        return {
            **{name: getattr(self, name) for name in _PLAIN_FIELDS},
            "labels": None if self.labels is None else storable_labels(self.labels),
            "convergence": self.convergence.to_dict(),
        }

    def to_dict(self) -> dict[str, Any]:
        """The summary and the matrix as plain values."""
        changes = self.changes()
        changes[["row", "column"]] = changes[["row", "column"]].map(label_text)
        return {
            **self._header(),
            "least_eigenvalues": [float(spectrum[0]) for spectrum in self.spectra],
            "changes": changes.to_dict("records"),
            "loadings": None if self.factor is None else self.factor.tolist(),
            "matrix": self.values.tolist(),
        }

    def save(self, path: str | PathLike[str]) -> None:
        """Write the repair to one NPZ file, which `altmin.load` opens."""
        arrays = {"values": self.values, "original": self.original, "factor": self.factor}
        write_archive(
            path, self.kind, self._header(), {k: v for k, v in arrays.items() if v is not None}
        )

    @classmethod
    def from_archive(cls, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> Self:
        """The inverse of `save`, given what `altmin.load` read."""
        return cls(
            values=arrays["values"],
            original=arrays["original"],
            factor=arrays.get("factor"),
            labels=None if header["labels"] is None else pd.Index(header["labels"]),
            convergence=Convergence.from_dict(header["convergence"]),
            **{name: header[name] for name in _PLAIN_FIELDS},
        )
