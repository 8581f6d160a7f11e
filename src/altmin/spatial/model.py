"""A fitted spatial covariance model."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from numbers import Integral
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from altmin.core.arrays import FloatArray
from altmin.core.convergence import Convergence
from altmin.core.errors import InputError, listing
from altmin.core.summary import figure, layout
from altmin.io.archive import write_archive
from altmin.io.labels import find_labels, label_texts, storable_labels
from altmin.spatial.curves import CURVES, Curve
from altmin.spatial.flexible import NUGGET_FLOOR
from altmin.spatial.imputation import fill
from altmin.spatial.kriging import Field
from altmin.spatial.network import Network
from altmin.spatial.observations import Observations
from altmin.spatial.prediction import Predictor
from altmin.spatial.screening import NO_VALUES, check_extremes
from altmin.spatial.site_table import SiteTable
from altmin.spatial.validation import Validation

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
    level_variance: float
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
        network = self.network if sites is None else self._targets(sites, on_their_own=True)
        return network.label(self._predictor.field.covariance(network), network.names)

    def predict(
        self,
        observations: object,
        new_sites: object,
        *,
        return_std: bool = False,
        sites: object = None,
    ) -> Any:
        """Kriged values, times × `new_sites`, each time from whichever sites reported then.

        With `return_std`, also the standard deviations of new measurements there. Columns of the
        observations that were not in the fit are used too if `sites` gives their coordinates.
        """
        targets = self._targets(new_sites)
        data, predictor, values = self._inputs(observations, sites)
        return data.tabulate(predictor.predict(values, targets, return_std), targets)

    def impute(
        self, observations: object, *, return_std: bool = False, sites: object = None, seed: int = 0
    ) -> Any:
        """The observations as times × sites, with every gap filled and other cells untouched.

        The covariance is a blend of the fitted one and the record's own, in the proportion that
        best predicts some cells that `seed` holds out. Observed cells have a deviation of zero.
        """
        data, predictor, values = self._inputs(observations, sites, skip_unknown=False)
        return data.tabulate(fill(data, predictor, values, seed)[: 1 + return_std], data.network)

    def validate(self, observations: object) -> Validation:
        """Predict each fitted site from the others, without its own mean, and score the errors."""
        data = Observations.parse(observations, self.given_network, skip_unknown=True)
        check_extremes(data)
        errors, variances = self._predictor.leave_one_out(data.values_at(self.network))
        return Validation.of(errors, variances, self.network.names)

    def simulate(self, sites: object, n: int, *, observations: object = None, seed: int = 0) -> Any:
        """`n` draws of measurements at `sites`, as draws × sites, the mean included.

        Given `observations`, there are `n` draws for each of their times, conditional on that time.
        """
        if not (isinstance(n, Integral) and n >= 1):
            raise InputError(f"`n` is {n!r}, but must be a whole number, 1 or more.")
        targets = self._targets(sites, on_their_own=observations is None)
        index: pd.Index[Any] = pd.RangeIndex(n, name="draw")
        rng = np.random.default_rng(seed)
        if observations is None:
            draws = self._predictor.simulate(targets, n, rng)
        else:
            data, predictor, values = self._inputs(observations, None)
            draws = predictor.simulate_given(values, targets, n, rng)
            index = pd.MultiIndex.from_product([data.time_labels.to_flat_index(), index])
        return pd.DataFrame(draws, index, targets.names, copy=False) if targets.labelled else draws

    @cached_property
    def _predictor(self) -> Predictor:
        field = Field(self.shape, self.nugget, self.level_variance)
        return Predictor(field, self.network, self.mean_values, self.mean == "site")

    def _targets(self, sites: object, *, on_their_own: bool = False) -> Network:
        network = SiteTable.parse(sites).network().require_like(self.network)
        self._predictor.require_valid_at(network, on_their_own=on_their_own)
        return network

    def _inputs(
        self, observations: object, sites: object, *, skip_unknown: bool = True
    ) -> tuple[Observations, Predictor, FloatArray]:
        """The observations, a predictor for all their usable sites, and those sites' values."""
        known = self.given_network
        if sites is not None:
            more = SiteTable.parse(sites).network().require_like(known)
            if not (more.labelled and known.labelled):
                raise InputError("`sites` needs ids, and so did the fit, to match them to columns.")
            known = known.joined(
                more.take(np.flatnonzero(find_labels(more.names, known.names) < 0))
            )
        data = Observations.parse(observations, known, skip_unknown=skip_unknown)
        check_extremes(data)
        values, ids = data.values_at(self.network), label_texts(data.site_ids)
        sound = np.array([self.left_out.get(name, NO_VALUES) == NO_VALUES for name in ids])
        extra = (
            sound & (find_labels(ids, self.network.names) < 0) & ~np.isnan(data.values).all(axis=0)
        )
        if not extra.any():
            return data, self._predictor, values
        others = data.take(np.flatnonzero(extra))
        predictor = self._predictor.extended(values, others.network, others.values)
        return data, predictor, np.hstack([values, others.values])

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
    "level_variance",
    "mean",
    "loglik",
    "roles",
    "n_times",
    "n_values",
    "left_out",
)
