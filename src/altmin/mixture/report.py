"""What a fit knows besides its parameters, and its summary."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from altmin.core import criteria
from altmin.core.arrays import FloatArray
from altmin.core.convergence import Convergence
from altmin.core.errors import listing
from altmin.core.summary import Contents, aligned, figure
from altmin.io.labels import label_texts
from altmin.mixture.structures import Structure

_MOST_COLUMNS, _MOST_CANDIDATES = 6, 4


@dataclass(frozen=True)
class Fitted:
    """`n_rows` is the total of the weights, once they were divided by `weight_scale`."""

    covariance: str
    loglik: float
    icl: float
    n_parameters: int
    n_rows: float
    weight_scale: float
    comparison: list[dict[str, Any]]
    regularised: list[int]
    carried: list[str]
    redundant: list[int]
    fixed: list[str]
    n_unused: int
    convergence: Convergence

    @property
    def bic(self) -> float:
        return criteria.bic(self.loglik / self.weight_scale, self.n_parameters, self.n_rows)

    def updated(self, loglik: float, n_rows: float, step: float) -> Self:
        """After one more chunk, which had this `loglik` and brought the total to `n_rows`."""
        loglik += self.loglik
        ending = Convergence("early_stopped", step, (-self.loglik, -loglik))
        return replace(
            self, loglik=loglik, n_rows=n_rows, icl=math.nan, comparison=[], convergence=ending
        )

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "convergence": self.convergence.to_dict()}

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        return cls(**{**fields, "convergence": Convergence.from_dict(fields["convergence"])})


def describe(
    weights: FloatArray,
    means: FloatArray,
    columns: Any,
    names: Sequence[Any],
    fitted: Fitted | None,
) -> Contents:
    k, d = means.shape
    variables = label_texts(range(d) if columns is None else columns)
    cells = [["", "weight", *(name[:16] for name in variables[:_MOST_COLUMNS])]] + [
        [
            str(name),
            f"{weight:.1%}" if weight >= 1e-3 else f"{weight:.1e}",
            *map(figure, mean[:_MOST_COLUMNS]),
        ]
        for name, weight, mean in zip(names, weights, means, strict=True)
    ]
    rows = {
        "means": aligned(cells) + f"\nand {d - _MOST_COLUMNS} more variables" * (d > _MOST_COLUMNS)
    }
    title = f"Gaussian mixture of {k} component{'s' * (k > 1)} in {d} variable{'s' * (d > 1)}"
    if fitted is None:
        return title, rows
    rows["covariance"] = Structure(fitted.covariance).describe()
    rows["log-likelihood"] = (
        f"{fitted.loglik:,.3f}, {fitted.n_parameters} parameters, BIC {fitted.bic:,.2f}"
    )
    if len(fitted.comparison) > 1:
        best = [
            [
                str(one["n_components"]),
                one["covariance"],
                f"{one['bic']:,.2f}",
                f"{one['icl']:,.2f}",
                f"handicapped: {one['regularised']} regularised" * bool(one["regularised"]),
            ]
            for one in fitted.comparison[:_MOST_CANDIDATES]
        ]
        rows[f"best of {len(fitted.comparison)}"] = aligned(
            [["components", "", "BIC", "ICL", ""], *best]
        )
    notes = {
        "regularised": fitted.regularised
        and f"{listing(names[c] for c in fitted.regularised)}: too few distinct rows",
        "labels": fitted.carried and f"{listing(fitted.carried)}: carried through, not clustered",
        "redundant": fitted.redundant
        and f"{listing(variables[j] for j in fitted.redundant)}: constant, or set by other columns",
        "rows left out": fitted.n_unused and f"{fitted.n_unused:,}, empty or of weight zero",
    }
    rows |= {name: str(note) for name, note in notes.items() if note}
    rows["convergence"] = fitted.convergence.summary()
    return f"{title}, from {fitted.n_rows:,.0f} rows", rows
