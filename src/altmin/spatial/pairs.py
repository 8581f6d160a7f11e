"""Pairs of sites: their distances, and the covariances that a curve should pass through."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from altmin.core.arrays import FloatArray
from altmin.core.resources import require_memory
from altmin.spatial.model import Model
from altmin.spatial.observations import Observations
from altmin.spatial.site_table import SiteTable


def distances(sites: object, among: Sequence[object] | None = None) -> pd.DataFrame | FloatArray:
    """The distances between `sites`, or between those with the ids `among`, in that order.

    They are great-circle kilometres for lon/lat.
    """
    table = SiteTable.parse(sites)
    network = table.network() if among is None or not table.choices else table.select(among)
    network.check()
    require_memory(24 * len(network) ** 2, f"The distances between {len(network):,} sites")
    return network.label(network.to_distances(np.sqrt(network.sq_chords())), network.names)


def pair_covariances(model: Model, observations: object) -> pd.DataFrame:
    """A row per pair of fitted sites that share a time.

    Its columns are `distance`, the `count` of shared times, and over those times, about the
    model's site means, the `covariance` and the `semivariance` (half the mean squared difference).
    """
    data = Observations.parse(observations, model.given_network).values_at(model.network)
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
