"""Which sites can inform a fit, and whether enough of them are left."""

import numpy as np

from altmin.core.arrays import BoolArray, IntArray
from altmin.core.errors import DataWarning, InputError, listing, warn
from altmin.io.labels import label_texts
from altmin.spatial.observations import Observations

#: Equal values at this many times are no coincidence.
MANY_TIMES = 10
NO_VALUES = "no values"
_MISSING_CODES = (
    *(-99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, -99999, 999, 999.9, 9999, 9999.9),
    *(99999, -32768, 32767, 1e20, 9.96921e36, -3.4028235e38),
)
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
        NO_VALUES: counts == 0,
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

    check_extremes(observations)
    extent = float(np.ptp(observations.network.points, axis=0).max())
    # On the globe, one place can have several names, such as longitudes 180 and −180.
    if extent <= (1e-9 if network.geographic else 0.0):
        raise InputError("All sites are at one place, so there is no distance to fit a curve to.")
    require_workable(extent, "The coordinates")
    return observations, {name: why for why, names in dropped.items() for name in names}


def _copies(observations: Observations, counts: IntArray) -> BoolArray:
    """Sites whose values another site at the same place repeats, but for a few corrections.

    One record listed twice would pass for proof that there is no noise.
    """
    places: dict[tuple[float, ...], list[int]] = {}
    coordinates, values = observations.network.coordinates.tolist(), observations.values
    copies = np.zeros(len(counts), dtype=bool)
    for site in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= MANY_TIMES)]:
        originals = places.setdefault(tuple(coordinates[site]), [])
        for other in originals:
            same = values[values[:, site] == values[:, other], site]
            # Real twins also agree often if one value prevails, as zero does in rainfall.
            corrections = len(np.unique(same)) // 20
            copies[site] |= len(same) >= counts[site] - corrections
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


def check_extremes(observations: Observations) -> None:
    """An extreme far from all other values would decide the fit, and is seldom a measurement."""
    values = observations.values
    if np.isnan(values).all():
        return
    for extreme in (float(np.fmin.reduce(values, None)), float(np.fmax.reduce(values, None))):
        # Most tables are cleared by a few rows.
        for part in (values[:: max(len(values) // 8, 1)], values):
            others = part[np.abs(part - extreme) > 0]
            gap, span = (np.abs(others - extreme).min(), np.ptp(others)) if others.size else (0, 0)
            is_code = gap > span / 2 and any(
                abs(extreme / code - 1) < 1e-6 for code in _MISSING_CODES
            )
            if not (is_code or gap >= 10 * span):
                break
        else:
            sites = listing(observations.network.names[(values == extreme).any(axis=0)], 3)
            found = f"The value {extreme:g}, at site {sites}, is far from all others"
            remedy = f"--missing={extreme!r}, or make it NaN"
            if is_code:
                raise InputError(f"{found} and looks like a code for a gap. Pass {remedy}.")
            if others.size >= 50 and span > 0:
                warn(
                    f"{found} and will sway the result. If it is an error, pass {remedy}.",
                    DataWarning,
                )
