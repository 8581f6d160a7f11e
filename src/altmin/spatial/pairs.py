"""The covariances of pairs of sites, which a fitted curve should pass through."""

import numpy as np
import pandas as pd

from altmin.spatial.model import Model
from altmin.spatial.observations import Observations


def pair_covariances(model: Model, observations: object) -> pd.DataFrame:
    """A row per pair of fitted sites that share a time.

    Its columns are `distance`, the `count` of shared times, and over those times, about the
    model's site means, the `covariance` and the `semivariance` (half the mean squared difference).
    """
    given = model.given_network
    data = Observations.parse(observations, given).values_at(model.network, given)
    observed = ~np.isnan(data)
    residuals = np.where(observed, data - model.mean_values, 0.0)
    cells = observed.astype(float)
    counts = cells.T @ cells
    pairs = np.triu(counts > 0, 1)
    # Each estimated site mean absorbs one time's worth of variation.
    inflation = model.n_times / (model.n_times - 1) if model.mean == "site" else 1.0
    products, squares = residuals.T @ residuals, np.square(residuals).T @ cells
    differences = (squares + squares.T) / 2 - products
    return pd.DataFrame(
        {
            "distance": model.network.to_distances(np.sqrt(model.network.sq_chords()[pairs])),
            "count": counts[pairs].astype(int),
            "covariance": inflation * products[pairs] / counts[pairs],
            "semivariance": inflation * differences[pairs] / counts[pairs],
        }
    )
