"""Starts proposed by a regressor, trained on solved instances of a family of problems."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.errors import InputError
from altmin.general.layout import Layout, MismatchError
from altmin.general.result import Result


@dataclass(frozen=True, eq=False)
class _Standard:
    layout: Layout
    means: FloatArray
    spreads: FloatArray

    @classmethod
    def of(cls, examples: Sequence[Any], what: str) -> tuple[Self, FloatArray]:
        layout = Layout(examples[0], f"the first of the {what}")
        rows = np.array([_vector(layout, own, f"One of the {what}") for own in examples])
        means, spreads = rows.mean(axis=0), rows.std(axis=0)
        spreads = np.where(spreads > 1e-12 * np.abs(means), spreads, 0)
        standard = cls(layout, means, spreads)
        return standard, standard.inward(rows)

    def inward(self, rows: FloatArray) -> FloatArray:
        return (rows - self.means) / np.where(self.spreads > 0, self.spreads, np.inf)


def _vector(layout: Layout, value: Any, what: str) -> FloatArray:
    try:
        vector = layout.flatten(value)
    except MismatchError as error:
        raise InputError(f"{what} has {error}.") from None
    if not np.isfinite(vector).all():
        raise InputError(f"{what} has NaN or infinity.")
    return vector


class LearnedStart:
    """Trains a copy of any `regressor` with scikit-learn's `fit` and `predict` and several outputs.

    `features[k]` are the numbers that describe instance k, and `solutions[k]` is its `Result` or
    solution. Both are standardised for the regressor. Where an instance has several equally good
    solutions, as with the order of a mixture's components, the examples must all pick alike.
    """

    def __init__(self, regressor: Any, features: Sequence[Any], solutions: Sequence[Any]) -> None:
        if not (hasattr(regressor, "fit") and hasattr(regressor, "predict")):
            raise InputError("`regressor` must have the methods `fit` and `predict`.")
        if hasattr(features, "iloc"):
            features = list(np.asarray(features))
        if len(features) != len(solutions) or len(features) < 2:
            raise InputError(
                f"There are {len(features)} sets of features and {len(solutions)} solutions, but "
                "they must pair up, two or more."
            )
        solutions = [own.solution if isinstance(own, Result) else own for own in solutions]
        self._features, inputs = _Standard.of(features, "features")
        self._solutions, outputs = _Standard.of(solutions, "solutions")
        self.regressor = copy.deepcopy(regressor)
        self.regressor.fit(inputs, outputs if outputs.shape[1] > 1 else outputs[:, 0])

    def propose(self, features: Any) -> Any:
        """A start for the instance with these `features`, to pass as `proposal`."""
        inputs = self._features.inward(_vector(self._features.layout, features, "`features`"))
        outputs, known = np.ravel(self.regressor.predict(inputs[None])), self._solutions
        vector = known.means + known.spreads * outputs
        for leaf in known.layout.leaves:
            if leaf.is_discrete:
                vector[leaf.span] = np.rint(vector[leaf.span])
        return known.layout.rebuild(vector)
