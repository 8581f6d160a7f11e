"""A fitted spatial covariance model."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from altmin.core.arrays import FloatArray
from altmin.core.convergence import Convergence
from altmin.core.errors import InputError, listing
from altmin.core.resources import require_memory
from altmin.core.summary import figure, layout
from altmin.io.archive import write_archive
from altmin.io.labels import label_texts, storable_labels
from altmin.spatial.curves import CURVES, Curve
from altmin.spatial.flexible import NUGGET_FLOOR
from altmin.spatial.network import Network
from altmin.spatial.site_table import SiteTable

_LEVELS = (0.5, 0.05)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A covariance curve, a nugget and the site means. `spatial.fit` makes one.

    `loglik` is the log-likelihood of the observed values under `site_means` and `covariance()`.
    `left_out` gives the reason for each site that was not used.
    """

    kind: ClassVar[str] = "spatial"

    given_network: Network
    shape: Curve
    nugget: float
    nugget_floor: float
    mean: str
    mean_values: FloatArray
    loglik: float
    roles: str
    n_times: int
    n_values: int
    left_out: Mapping[str, str]
    convergence: Convergence

    @cached_property
    def network(self) -> Network:
        """The given sites, less those left out."""
        used = [text not in self.left_out for text in label_texts(self.given_network.names)]
        return self.given_network.take(np.flatnonzero(used))

    @property
    def sites(self) -> pd.DataFrame | FloatArray:
        """The coordinates of the fitted sites, in the order of `covariance()`."""
        return self.network.label(self.network.coordinates.copy(), self.network.axes)

    @property
    def site_means(self) -> "pd.Series[float] | FloatArray":
        """The fitted mean at each site."""
        means, network = self.mean_values.copy(), self.network
        return pd.Series(means, index=network.names, name="mean") if network.labelled else means

    @property
    def variance(self) -> float:
        """The variance of one measurement, the nugget included."""
        return float(self.curve(0.0)) + self.nugget

    def curve(self, distances: ArrayLike) -> FloatArray:
        """The covariance of two sites that far apart, in kilometres for lon/lat. No nugget."""
        lengths = np.asarray(distances, dtype=float)
        if (lengths < 0).any():
            raise InputError(f"`distances` holds {np.nanmin(lengths):g}, but none can be negative.")
        return self.shape(self.network.to_chords(lengths))[()]

    def correlation_range(self, level: float) -> float | None:
        """The distance at which the correlation of two measurements falls to `level`.

        It is 0 if the nugget alone takes it that low, and None if that does not happen within
        the network.
        """
        covariance, diameter = level * self.variance, self.network.diameter
        if self.curve(0.0) <= covariance:
            return 0.0
        # A polynomial may cross more than once, and the first time counts.
        parts = np.linspace(0, 1, 65)
        if not (below := self.curve(parts * diameter) <= covariance).any():
            return None
        end = parts[below.argmax()]
        return diameter * brentq(
            lambda part: float(self.curve(part * diameter)) - covariance, 0, end
        )

    def covariance(self, sites: object = None) -> pd.DataFrame | FloatArray:
        """The covariance matrix of measurements at the fitted sites, or at any other `sites`."""
        network = (
            self.network if sites is None else self._comparable(SiteTable.parse(sites).network())
        )
        require_memory(32 * len(network) ** 2, f"The covariance of {len(network):,} sites")
        matrix = self.shape(np.sqrt(network.sq_chords()))
        matrix.flat[:: len(matrix) + 1] += self.nugget
        return network.label(matrix, network.names)

    def _comparable(self, network: Network) -> Network:
        if network.axes != self.network.axes:
            raise InputError(
                f"The model was fitted on the coordinates {listing(self.network.axes)}, but these "
                f"sites have {listing(network.axes)}. Give a table with the same columns."
            )
        network.check()
        if not self.shape.valid_anywhere:
            fitted = set(map(tuple, self.network.coordinates.tolist()))
            new = np.array([tuple(place) not in fitted for place in network.coordinates.tolist()])
            if new.any() or len(np.unique(network.coordinates, axis=0)) + len(self.network) - len(
                fitted
            ) < len(network):
                raise InputError(
                    f"A {self.shape.name} curve is valid only at the sites it was fitted to, once "
                    f"each, so not at {listing(network.names[new] if new.any() else network.names)}"
                    '. Fit with curve="flexible", which is valid anywhere.'
                )
        return network

    def summary(self) -> str:
        """The fit in a few lines of text."""
        n_sites = len(self.network)
        gaps = 1 - self.n_values / (n_sites * self.n_times)
        unit = " km" if self.network.geographic else ""
        means = {
            "site": f"one per site, {figure(self.mean_values.min())} "
            f"to {figure(self.mean_values.max())}",
            "constant": f"constant, {figure(self.mean_values[0])}",
            "zero": "zero",
        }
        rows = {
            "data": f"{n_sites:,} sites × {self.n_times:,} time{'s' * (self.n_times != 1)}, "
            f"{gaps:.1%} gaps, {figure(self.network.diameter)}{unit} across",
            "columns": f"{self.roles}, at " * bool(self.roles) + ", ".join(self.network.axes),
            "mean": means[self.mean],
            "variance": figure(self.variance),
            "nugget": self._describe_nugget(unit),
            **{f"correlation {level}": self._describe_range(level, unit) for level in _LEVELS},
            "log-likelihood": f"{self.loglik:,.2f}",
            "convergence": self.convergence.summary(),
        }
        if self.left_out:
            rows["left out"] = listing(self.left_out)
        if not self.shape.valid_anywhere:
            rows["valid"] = "only at these sites; the flexible curve is valid at new ones too"
        return layout(f"Spatial covariance model: {self.shape.name} curve, isotropic", rows)

    def _describe_nugget(self, unit: str) -> str:
        share = f"{self.nugget / self.variance:.1%} of the variance"
        if self.nugget <= 1.001 * self.nugget_floor:
            share = f"at its floor, {NUGGET_FLOOR:g} of the data's variance"
        text = f"{figure(self.nugget)} ({share})"
        # Variation over distances that no pair of sites spans looks just like noise.
        closest = self.network.extremes[0]
        most = self.variance - float(self.curve(closest))
        if most > 1.5 * self.nugget + 0.005 * self.variance:
            text += f"\ncould be up to {figure(most)}: no sites are within {figure(closest)}{unit}"
        return text

    def _describe_range(self, level: float, unit: str) -> str:
        distance = self.correlation_range(level)
        if distance is None:
            least = float(self.curve(self.network.diameter)) / self.variance
            return f"not reached within the network (still {least:.2f} across it)"
        if distance == 0:
            return "below it at every distance, because of the nugget"
        return f"at {figure(distance)}{unit}"

    def __repr__(self) -> str:
        return (
            f"<spatial.Model: {len(self.network)} sites, variance {figure(self.variance)}, "
            f"nugget {figure(self.nugget)}, {self.convergence.status}>"
        )

    def to_dict(self) -> dict[str, Any]:
        """The summary as plain values, with the curve at 51 distances across the network."""
        names = label_texts(self.network.names)
        distances = np.linspace(0, self.network.diameter, 51)
        return {
            "variance": self.variance,
            "nugget": self.nugget,
            "correlation_range": {str(level): self.correlation_range(level) for level in _LEVELS},
            "distance_unit": "km" if self.network.geographic else None,
            "loglik": self.loglik,
            "mean": self.mean,
            "n_times": self.n_times,
            "n_values": self.n_values,
            "sites": names,
            "site_means": dict(zip(names, self.mean_values.tolist(), strict=True)),
            "left_out": dict(self.left_out),
            "curve": {"distance": distances.tolist(), "covariance": self.curve(distances).tolist()},
            "convergence": self.convergence.to_dict(),
        }

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to one NPZ file, which `altmin.load` opens."""
        network = self.given_network
        header = {
            **{name: getattr(self, name) for name in _PLAIN_FIELDS},
            "geographic": network.geographic,
            "names": storable_labels(network.names),
            "labelled": network.labelled,
            "curve": self.shape.name,
            "convergence": self.convergence.to_dict(),
        }
        arrays = {
            "coordinates": network.coordinates,
            "site_means": self.mean_values,
            **{f"curve_{name}": value for name, value in asdict(self.shape).items()},
        }
        write_archive(path, self.kind, header, arrays)

    @classmethod
    def from_archive(cls, header: Mapping[str, Any], arrays: Mapping[str, FloatArray]) -> Self:
        """The inverse of `save`, given what `altmin.load` read."""
        names = pd.Index(header["names"], name="site")
        curve: Any = CURVES[header["curve"]]
        return cls(
            given_network=Network(
                arrays["coordinates"], header["geographic"], names, header["labelled"]
            ),
            shape=curve(*(arrays[f"curve_{field.name}"][()] for field in fields(curve))),
            mean_values=arrays["site_means"],
            convergence=Convergence.from_dict(header["convergence"]),
            **{name: header[name] for name in _PLAIN_FIELDS},
        )


_PLAIN_FIELDS = (
    "nugget",
    "nugget_floor",
    "mean",
    "loglik",
    "roles",
    "n_times",
    "n_values",
    "left_out",
)
