"""A regular grid over a network, for maps."""

from numbers import Integral

import numpy as np
import pandas as pd

from altmin.core.arrays import FloatArray
from altmin.core.errors import InputError
from altmin.core.resources import require_memory
from altmin.spatial.network import Network
from altmin.spatial.site_table import SiteTable


def grid(sites: object, size: int) -> pd.DataFrame:
    """`size` points along each axis of the box around `sites`, the first axis varying fastest."""
    if not (isinstance(size, Integral) and size >= 2):
        raise InputError(f"`size` is {size!r}, but must be a whole number, 2 or more.")
    network = SiteTable.parse(sites).network()
    network.check()
    coordinates = unwrapped(network)
    require_memory(80.0 * int(size) ** coordinates.shape[1], "The grid")
    ticks = np.linspace(coordinates.min(axis=0), coordinates.max(axis=0), size).T
    mesh = np.meshgrid(*ticks[::-1], indexing="ij")[::-1]
    return pd.DataFrame(
        {axis: along.ravel() for axis, along in zip(network.axes, mesh, strict=True)}
    )


def unwrapped(network: Network) -> FloatArray:
    """The coordinates, with longitudes that run on across the date line if the network does."""
    coordinates = network.coordinates.copy()
    if network.geographic:
        east = np.sort(coordinates[:, 0] % 360)
        west_edge = east[np.diff(east, prepend=east[-1] - 360).argmax()]
        along = (coordinates[:, 0] % 360 - west_edge) % 360
        if np.ptp(along) < np.ptp(coordinates[:, 0]) - 1e-6:
            coordinates[:, 0] = along + west_edge - 360 * (west_edge > 180)
    return coordinates
