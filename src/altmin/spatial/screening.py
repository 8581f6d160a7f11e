"""Which sites can inform a fit, and whether enough of them are left."""

import numpy as np

from altmin.core.arrays import BoolArray, IntArray
from altmin.core.errors import DataWarning, InputError, listing, warn
from altmin.io.labels import label_texts
from altmin.spatial.observations import Observations

#: Equal values at this many times are no coincidence.
MANY_TIMES = 10
_MISSING_CODES = (-99999, -9999.9, -9999, -999.99, -999.9, -999, -99.99, -99.9, -99, 9999, 99999)
# Beyond this, the fourth powers in the information leave the range of a float.
_LARGEST = 1e60


def screen(observations: Observations) -> tuple[Observations, dict[str, str]]:
    """Return the usable sites, and for each other site the reason why it is left out."""
    values, network = observations.values, observations.network
    network.check()
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    if not counts.any():
        raise InputError("The observations hold no values.")
    lowest, highest = np.fmin.reduce(values), np.fmax.reduce(values)
    faults = {
        "no values": counts == 0,
        "stuck at one value": (lowest == highest) & (counts >= MANY_TIMES),
    }
    faults["a copy of another site"] = _copies(observations, counts * (lowest < highest))
    usable = np.flatnonzero(~np.any(list(faults.values()), axis=0))
    dropped = {why: label_texts(network.names[at]) for why, at in faults.items() if at.any()}
    described = "; ".join(f"{listing(names)} ({why})" for why, names in dropped.items())
    if len(usable) < 3:
        raise InputError(
            f"A fit needs at least three sites with values, but there are {len(usable)}."
            + (f" Left out: {described}." if dropped else "")
        )
    if dropped:
        warn(f"Sites left out of the fit: {described}.", DataWarning)
        observations = observations.take(usable)

    _refuse_missing_codes(observations, float(lowest[usable].min()), float(highest[usable].max()))
    extent = float(np.ptp(observations.network.points, axis=0).max())
    # On the globe, one place can have several names, such as longitudes 180 and −180.
    if extent <= (1e-9 if network.geographic else 0.0):
        raise InputError("All sites are at one place, so there is no distance to fit a curve to.")
    require_workable(extent, "The coordinates")
    return observations, {name: why for why, names in dropped.items() for name in names}


def _copies(observations: Observations, counts: IntArray) -> BoolArray:
    """Sites whose every value another site at the same place repeats.

    One record listed twice would pass for proof that there is no noise.
    """
    places: dict[tuple[float, ...], list[int]] = {}
    coordinates, values = observations.network.coordinates.tolist(), observations.values
    copies = np.zeros(len(counts), dtype=bool)
    for site in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= MANY_TIMES)]:
        originals = places.setdefault(tuple(coordinates[site]), [])
        copies[site] = any(
            np.count_nonzero(values[:, site] == values[:, other]) == counts[site]
            for other in originals
        )
        if not copies[site]:
            originals.append(site)
    return copies


def require_workable(spread: float, what: str) -> None:
    """Refuse a `spread` so large or so small that its powers would overflow."""
    if not 1 / _LARGEST < spread < _LARGEST:
        raise InputError(
            f"{what} vary by about {spread:.0e}. Choose units in which they vary by between "
            f"{1 / _LARGEST:.0e} and {_LARGEST:.0e}."
        )


def _refuse_missing_codes(observations: Observations, lowest: float, highest: float) -> None:
    """A code such as −999, further from all other values than they span, is no measurement."""
    values = observations.values
    for code in (lowest, highest):
        if not any(abs(code / known - 1) < 1e-7 for known in _MISSING_CODES):
            continue
        others = values[np.abs(values - code) > 0]
        if others.size and np.abs(others - code).min() > np.ptp(others) / 2:
            sites = observations.network.names[(values == code).any(axis=0)]
            raise InputError(
                f"The value {code:g}, at site {listing(sites, 3)}, is far from all others and "
                f"looks like a code for a missing value. Pass --missing={code:g}, or make it NaN."
            )
