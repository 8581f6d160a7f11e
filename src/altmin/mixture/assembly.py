"""From the ranked candidates to the model that a user gets."""

from typing import Any

import numpy as np

from altmin.mixture.choice import Candidate
from altmin.mixture.em import unpacked
from altmin.mixture.model import Model
from altmin.mixture.preparation import Prepared
from altmin.mixture.redundancy import Redundancy
from altmin.mixture.report import Fitted


def assembled(candidates: list[Candidate], prepared: Prepared, redundancy: Redundancy) -> Model:
    """The best candidate with all of the data's columns."""
    table, names, weight_scale = prepared.table, prepared.names, prepared.weight_scale
    ending, training = candidates[0].ending, candidates[0].search.training
    components = ending.state.mixture.components[0]
    order = (
        np.argsort(-components[:, -1, -1], kind="stable")
        if names is None
        else np.arange(len(names))
    )
    weights, means, covariances = unpacked(components[order])
    means, covariances = redundancy.restored(means + training.centre, covariances)
    shift = 0.0
    if not redundancy.kept.all():
        # The columns that were left out add about the same to every candidate.
        kept = np.ix_(np.ones(len(weights), dtype=bool), redundancy.kept, redundancy.kept)
        whole = Model(weights, means, covariances)
        part = Model(weights, means[:, redundancy.kept], covariances[kept])

        def gain(values: Any, counts: Any) -> float:
            gains = whole.logpdf(values) - part.logpdf(redundancy.reduced(values))
            return float(gains.sum() if counts is None else gains @ counts)

        shift = sum(prepared.whole.each(gain))
    comparison = [
        {
            "n_components": one.search.k,
            "covariance": one.structure.code,
            "loglik": weight_scale * (one.ending.state.loglik + shift),
            "n_parameters": one.search.rule.n_parameters,
            "bic": one.bic - 2 * shift,
            "icl": one.icl - 2 * shift,
            "regularised": int(one.ending.regularised.sum()),
        }
        for one in candidates
    ]
    fitted = Fitted(
        covariance=candidates[0].structure.code,
        loglik=weight_scale * (ending.state.loglik + shift),
        icl=candidates[0].icl - 2 * shift,
        n_parameters=ending.state.rule.n_parameters,
        n_rows=training.rows.total,
        weight_scale=weight_scale,
        comparison=comparison,
        regularised=np.flatnonzero(ending.regularised[order]).tolist(),
        carried=table.carried,
        redundant=np.flatnonzero(~redundancy.kept).tolist(),
        fixed=list(ending.state.rule.fixed),
        n_unused=prepared.n_unused,
        convergence=ending.convergence,
    )
    return Model(weights, means, covariances, table.columns, names, fitted)
