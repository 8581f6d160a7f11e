"""The covariances of pairs of sites, which a fitted curve should pass through."""

import numpy as np
import pandas as pd

from altmin.spatial.model import Model
from altmin.spatial.observations import Observations


def pair_covariances(model: Model, observations: object) -> pd.DataFrame:
    """A row per pair of fitted sites that share a time: `distance`, `covariance` and `count`.

    Each covariance is the mean product, about the model's site means, over `count` shared times.
    """
    data = Observations.parse(observations, model.given_network).values_at(model.network)
    observed = ~np.isnan(data)
    residuals = np.where(observed, data - model.mean_values, 0.0)
    cells = observed.astype(float)
    counts = cells.T @ cells
    pairs = np.triu(counts > 0, 1)
    # Each estimated site mean absorbs one time's worth of variation.
    inflation = model.n_times / (model.n_times - 1) if model.mean == "site" else 1.0
    return pd.DataFrame(
        {
            "distance": model.network.to_distances(np.sqrt(model.network.sq_chords()[pairs])),
            "covariance": inflation * (residuals.T @ residuals)[pairs] / counts[pairs],
            "count": counts[pairs].astype(int),
        }
    )
