"""Pairs of sites: their distances, and the covariances that a curve should pass through."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from altmin.core.arrays import FloatArray
from altmin.core.resources import require_memory
from altmin.spatial.anisotropy import local_axes
from altmin.spatial.model import Model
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

    Its columns are `distance`, `angle` from east, the `reduced_distance` at which the model's curve
    applies, the `count` of shared times, and over those the `covariance` and `semivariance` (half
    the mean squared difference) of the departures from the model's means, in its scales.
    """
    record = model.applied(observations, fitted_only=True).record
    network, observed = model.network, ~np.isnan(record.departures)
    residuals = np.where(observed, record.departures, 0.0)
    cells = observed.astype(float)
    counts = cells.T @ cells
    pairs = np.triu(counts > 0, 1)
    # Each estimated site mean absorbs one time's worth of variation.
    inflation = model.n_times / (model.n_times - 1) if model.mean == "site" else 1.0
    products, squares = residuals.T @ residuals, np.square(residuals).T @ cells
    differences = (squares + squares.T) / 2 - products
    plane = np.pad(network.points @ local_axes(network), ((0, 0), (0, 1)))
    mapping = model.predictor.field.mapping
    east, north = (np.subtract.outer(axis, axis)[pairs] for axis in plane.T[:2])
    return pd.DataFrame(
        {
            "distance": network.to_distances(np.sqrt(network.sq_chords()[pairs])),
            "angle": np.degrees(np.arctan2(north, east)) % 180,
            "reduced_distance": network.to_distances(
                np.sqrt(network.sq_chords(None, mapping)[pairs])
            ),
            "count": counts[pairs].astype(int),
            "covariance": inflation * products[pairs] / counts[pairs],
            "semivariance": inflation * differences[pairs] / counts[pairs],
        }
    )
