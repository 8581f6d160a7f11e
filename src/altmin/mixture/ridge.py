"""EM as scikit-learn defines it: on every column, with `reg_covar` added to each variance."""

from dataclasses import dataclass, replace

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.convergence import Controls, Convergence
from altmin.mixture.collapse import Ending, run_without_collapse
from altmin.mixture.em import Iterate, Mixtures, Rule, packed, run, unpacked
from altmin.mixture.model import Model
from altmin.mixture.preparation import Prepared
from altmin.mixture.structures import Structure


@dataclass(frozen=True, eq=False)
class _Ridged(Rule):
    ridge: float = 0.0

    def moments(self, sums: FloatArray, previous: Mixtures) -> tuple[FloatArray, FloatArray]:
        components, counts = super().moments(sums, previous)
        components[..., :-1, :-1] += self.ridge * np.eye(len(self.floors))
        return components, counts


def with_ridge(
    rows: FloatArray, start: Model, structure: Structure, ridge: float, controls: Controls
) -> tuple[Model, Convergence]:
    training = Prepared.of(rows).whole
    rule = replace(_Ridged.plain(structure, training.floors, start.n_components), ridge=ridge)
    components = packed(start.weights, start.means - training.centre, start.covariances)
    state = Iterate(training.rows, rule, rule.started(components[None]))
    ending = Ending(*run(state, controls)) if ridge else None
    # The ridge is the user's own guard, so ours steps in only where that is not enough.
    if ending is None or ending.convergence.status in ("unbounded", "non_finite"):
        ending = run_without_collapse(state, training, controls)
    weights, means, covariances = unpacked(ending.state.mixture.components[0])
    return Model(weights, means + training.centre, covariances), ending.convergence
