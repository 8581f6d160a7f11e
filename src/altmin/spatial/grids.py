"""A regular grid over a network, for maps."""

import numpy as np
import pandas as pd

from altmin.core.errors import require_count
from altmin.core.resources import require_memory
from altmin.spatial.site_table import SiteTable


def grid(sites: object, size: int) -> pd.DataFrame:
    """A table of points over the box around `sites`, `size` a side, the first axis fastest."""
    require_count("The number of points a side", size, least=2)
    network = SiteTable.parse(sites).network()
    network.check()
    coordinates = network.unwrapped()
    count = int(size) ** coordinates.shape[1]
    # Using a grid labels its points, which takes far more than their coordinates.
    require_memory(250.0 * count, f"A grid of {count:,} points")
    ticks = np.linspace(coordinates.min(axis=0), coordinates.max(axis=0), size).T
    mesh = np.meshgrid(*ticks[::-1], indexing="ij")[::-1]
    return pd.DataFrame(
        {axis: along.ravel() for axis, along in zip(network.axes, mesh, strict=True)}
    )
