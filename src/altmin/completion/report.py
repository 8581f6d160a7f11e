"""How a model was fitted, and its summary."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

from altmin.completion.holdout import LIST_LENGTH
from altmin.completion.ratings import Touched
from altmin.completion.training import Validation
from altmin.core.convergence import Convergence
from altmin.core.summary import Contents, figure


@dataclass(frozen=True)
class Report:
    method: str
    columns: dict[str, str]
    touched: Touched
    convergence: Convergence
    validation: Validation | None
    seed: int

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"convergence": self.convergence.to_dict()}

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        validation = fields["validation"] and Validation.from_dict(fields["validation"])
        return cls(
            fields["method"],
            fields["columns"],
            Touched(**fields["touched"]),
            Convergence.from_dict(fields["convergence"]),
            validation,
            fields["seed"],
        )


def metric_name(implicit: bool) -> str:
    return f"NDCG at {LIST_LENGTH}" if implicit else "RMSE"


def baseline_name(implicit: bool) -> str:
    return "popularity" if implicit else "biases alone"


def describe(facts: Mapping[str, Any], report: Report) -> Contents:
    """`facts` are those of the model's `to_dict`."""
    implicit, touched = facts["implicit"], report.touched
    title = (
        f"{'Implicit feedback' if implicit else 'Ratings'} of {facts['n_users']:,} users for "
        f"{facts['n_items']:,} items: {facts['n_entries']:,} pairs from {touched.rows:,} rows"
    )
    rows = {}
    if "user" in report.columns:
        rows["columns"] = ", ".join(f"{role} {name!r}" for role, name in report.columns.items())
    rows["model"] = f"rank {facts['rank']}, regularization {facts['regularization']:.3g}"
    rows["model"] += f", confidence {facts['confidence']:g}" if implicit else ""
    if report.validation is not None:
        ours, theirs = facts["held_out"], facts["baseline"]
        is_better = ours > 1.002 * theirs if implicit else ours < 0.998 * theirs
        rows["held out"] = (
            f"{metric_name(implicit)} {figure(ours)}, against {figure(theirs)} for "
            f"{baseline_name(implicit)}, on {report.validation.count:,} pairs"
        ) + ("" if is_better else "\nThe factors add next to nothing on these data.")
    if implicit:
        rules = [f"{touched.repeats:,} rows repeat a pair, and add up"]
        rules += [
            f"{touched.cancelled:,} rows are of pairs that net to zero or less: no preference"
        ]
    else:
        rules = [f"{touched.zeros:,} zeros count as ratings"]
        rules += [f"{touched.repeats:,} rows gave way to a later one for the same pair"]
    rules += [f"{touched.weightless:,} rows have no weight, and are left out"] * bool(
        touched.weightless
    )
    rows["rules"] = "\n".join(rules)
    rows["fit"] = f"{report.method.upper()}, {report.convergence.summary()}"
    return title, rows
