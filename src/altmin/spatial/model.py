"""A fitted spatial covariance model."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from altmin.core.arrays import FloatArray
from altmin.core.chunks import is_lazy
from altmin.core.convergence import Convergence
from altmin.core.errors import InputError, require_count
from altmin.core.summary import Contents, Summarised, figure
from altmin.io.archive import write_archive
from altmin.io.labels import find_labels, label_texts
from altmin.io.tables import numeric_array
from altmin.spatial import describe, export, labelled, storage
from altmin.spatial.anisotropy import Anisotropy
from altmin.spatial.application import Application
from altmin.spatial.bands import LEVELS, Bands
from altmin.spatial.curves import Curve
from altmin.spatial.kriging import Field
from altmin.spatial.network import Network
from altmin.spatial.observations import Observations
from altmin.spatial.prediction import Predictor
from altmin.spatial.screening import NO_VALUES
from altmin.spatial.site_maps import SiteMap
from altmin.spatial.site_table import SiteTable
from altmin.spatial.structure import TimeTerms, untransformed
from altmin.spatial.validation import Validation


@dataclass(frozen=True, eq=False, repr=False)
class Model(Summarised):
    """A covariance curve, a `nugget` and the site means. `spatial.fit` makes one.

    `shape` holds the curve's parameters, and `anisotropy` how its ranges differ by direction.
    `mean` is "site", "constant" or "zero". The fit used `n_values` values at `n_times` times, and
    `convergence` says how it ended.

    `loglik` is the log-likelihood of the observed values under the means and `covariance()`. All
    three are on the scale of any `transform`. `left_out` gives the reason for each unused site.
    """

    kind: ClassVar[str] = "spatial"

    given_network: Network
    shape: Curve
    nugget: float
    nugget_floor: float
    anisotropy: Anisotropy
    mean: str
    mean_values: FloatArray
    drift_covariance: FloatArray
    time_terms: TimeTerms
    time_coefficients: FloatArray
    scale_values: FloatArray
    transform: str | None
    seasonal_share: float
    loglik: float
    roles: str
    n_times: int
    n_values: int
    left_out: Mapping[str, str]
    convergence: Convergence
    resample: Callable[[], Bands]

    @cached_property
    def network(self) -> Network:
        """The given sites, less those left out."""
        used = [text not in self.left_out for text in label_texts(self.given_network.names)]
        return self.given_network.take(np.flatnonzero(used))

    @property
    def sites(self) -> pd.DataFrame | FloatArray:
        """The coordinates and covariates of the fitted sites, in the order of `covariance()`."""
        return self.network.table()

    @property
    def site_means(self) -> "pd.Series[float] | FloatArray":
        """The fitted mean at each site, over the fitted times."""
        return self.network.series(self.mean_values, "mean")

    @property
    def site_scales(self) -> "pd.Series[float] | FloatArray":
        """What each site's standard deviation is multiplied by: 1 unless `variances` was "site"."""
        return self.network.series(self.scale_values, "scale")

    @property
    def variance(self) -> float:
        """The variance of one measurement, the nugget included."""
        return float(self.curve(0.0)) + self.nugget

    def curve(self, distances: ArrayLike, angle: float | None = None) -> FloatArray:
        """The covariance of two sites that far apart, in kilometres for lon/lat. No nugget.

        It is along the geometric-mean range, or at `angle` degrees anticlockwise from east.
        """
        return self.shape(self._chords(distances, angle))[()]

    def _chords(self, distances: ArrayLike, angle: float | None = None) -> FloatArray:
        lengths = numeric_array(distances, "`distances`", finite=False)
        if (lengths < 0).any():
            raise InputError(f"`distances` holds {np.nanmin(lengths):g}, but none can be negative.")
        stretch = 1.0 if angle is None else self.anisotropy.stretch(angle)
        return self.network.to_chords(lengths) * stretch

    @cached_property
    def bands(self) -> Bands:
        return self.resample()

    def curve_band(self, distances: ArrayLike) -> tuple[FloatArray, FloatArray]:
        """The lower and upper 95% limits of `curve` at each distance, for times that correlate."""
        chords, bands = self._chords(distances), self.bands
        curve = self.shape(chords)
        # Interpolating the widths keeps the curve inside its band between the stored points.
        widths = np.array(bands.curve) - self.shape(np.array(bands.chords))
        lower, upper = (curve + np.interp(chords, bands.chords, width) for width in widths)
        return np.minimum(lower, curve), np.maximum(upper, curve)

    def intervals(self) -> pd.DataFrame:
        """95% limits of the variance, the nugget and the ranges. Infinity is beyond the network."""
        ranges = (self.correlation_range(level) for level in LEVELS)
        estimates = [self.variance, self.nugget, *(np.inf if r is None else r for r in ranges)]
        limits = pd.DataFrame(self.bands.quantities, index=["lower", "upper"]).T
        return limits.assign(estimate=estimates)[["estimate", "lower", "upper"]]

    def correlation_range(self, level: float) -> float | None:
        """The distance at which the correlation of two measurements falls to `level`.

        It is 0 if the nugget alone takes it that low, and None if that does not happen within
        the network.
        """
        covariance, diameter = level * self.variance, self.network.diameter
        # A polynomial may cross more than once, and the first time counts.
        parts = np.linspace(0, 1, 65)
        if not (below := self.curve(parts * diameter) <= covariance).any():
            return None
        if below[0]:
            return 0.0
        end = parts[below.argmax()]
        return diameter * brentq(
            lambda part: float(self.curve(part * diameter)) - covariance, 0, end
        )

    def covariance(self, sites: object = None) -> pd.DataFrame | FloatArray:
        """The covariance matrix of measurements at the fitted sites, or at any other `sites`."""
        network = self.network if sites is None else self._targets(sites, on_their_own=True)
        matrix, scales = self.predictor.field.covariance(network), self.predictor.scales(network)
        return network.label(matrix * np.outer(scales, scales), network.names)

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
        Chunked `new_sites` give a lazy array, and an xarray on either side gives an xarray.
        """
        applied, (places, form) = self.applied(observations, sites), labelled.places_of(new_sites)
        places = labelled.in_chunks(places, new_sites)
        if is_lazy(places):
            from altmin.io.lazy_table import LazyTable

            results = LazyTable(places).rowwise(partial(self._kriged, applied, return_std), axis=1)
        else:
            targets = self._targets(places)
            targets.warn_if_swapped(self.network)
            results = applied.data.tabulate(applied.predict(targets, return_std), targets)
        return labelled.at_places(results, applied.data.time_labels, form, observations)

    def _kriged(self, applied: Application, with_std: bool, places: Any) -> Any:
        results = applied.predict(self._targets(places), with_std)
        return tuple(results) if with_std else results[0]

    def impute(
        self, observations: object, *, return_std: bool = False, sites: object = None, seed: int = 0
    ) -> Any:
        """The observations as times × sites, with every gap filled and other cells untouched.

        The covariance is a blend of the fitted one and the record's own, in the proportion that
        best predicts some cells that `seed` holds out. Observed cells have a deviation of zero.
        """
        require_count("`seed`", seed, least=0)
        applied = self.applied(observations, sites, skip_unknown=False)
        results = applied.data.tabulate(
            applied.impute(seed)[: 1 + return_std], applied.data.network
        )
        return labelled.like_observations(results, observations)

    def validate(self, observations: object) -> Validation:
        """Predict each fitted site from the others, without its own mean, and score the errors."""
        return self.applied(observations, fitted_only=True).validate()

    def simulate(self, sites: object, n: int, *, observations: object = None, seed: int = 0) -> Any:
        """`n` draws of measurements at `sites`, as draws × sites, the mean included.

        Given `observations`, there are `n` draws for each of their times, conditional on that time.
        """
        require_count("The number of draws", n, least=1)
        require_count("`seed`", seed, least=0)
        targets = self._targets(sites, on_their_own=observations is None)
        index: pd.Index[Any] = pd.RangeIndex(n, name="draw")
        rng = np.random.default_rng(seed)
        if observations is None:
            draws = untransformed(self.predictor.simulate(targets, n, rng), self.transform)
        else:
            applied = self.applied(observations)
            draws = applied.simulate(targets, n, rng)
            index = pd.MultiIndex.from_product([applied.data.time_labels.to_flat_index(), index])
        return pd.DataFrame(draws, index, targets.names, copy=False) if targets.labelled else draws

    @cached_property
    def predictor(self) -> Predictor:
        network = self.network
        field = Field(
            self.shape, self.nugget, self.drift_covariance, self.anisotropy.mapping(network)
        )
        means = [SiteMap(network, values) for values in (self.mean_values, *self.time_coefficients)]
        return Predictor(field, network, means, SiteMap(network, np.log(self.scale_values)))

    def _targets(self, sites: object, *, on_their_own: bool = False) -> Network:
        network = _sites_like(self.network, sites)
        self.predictor.require_valid_at(network, on_their_own=on_their_own)
        return network

    def applied(
        self,
        observations: object,
        sites: object = None,
        *,
        skip_unknown: bool = True,
        fitted_only: bool = False,
    ) -> Application:
        data = self.observations(observations, sites, skip_unknown=skip_unknown)
        faulty = [name for name, why in self.left_out.items() if why != NO_VALUES]
        return Application.of(
            self.predictor, data, self.time_terms, self.transform, None if fitted_only else faulty
        )

    def observations(
        self, observations: object, sites: object = None, *, skip_unknown: bool = True
    ) -> Observations:
        known = self.given_network
        if sites is not None:
            more = _sites_like(known, sites)
            if not (more.labelled and known.labelled):
                raise InputError("`sites` needs ids, and so did the fit, to match them to columns.")
            known = known.joined(
                more.take(np.flatnonzero(find_labels(more.names, known.names) < 0))
            )
        return Observations.parse(observations, known, skip_unknown=skip_unknown)

    def to_gstools(self) -> Any:
        """The curve, nugget and anisotropy as a GSTools covariance model. Needs GSTools 1.7."""
        return export.to_gstools(self.shape, self.nugget, self.anisotropy, self.network)

    def _contents(self) -> Contents:
        return describe.contents(self)

    def __repr__(self) -> str:
        return (
            f"<spatial.Model: {len(self.network)} sites, variance {figure(self.variance)}, "
            f"nugget {figure(self.nugget)}, {self.convergence.status}>"
        )

    def to_dict(self) -> dict[str, Any]:
        """The summary as plain values, with the curve at 51 distances across the network."""
        names = label_texts(self.network.names)
        distances = np.linspace(0, self.network.diameter, 51)
        plain = (
            *("variance", "nugget", "loglik", "mean", "transform", "seasonal_share"),
            *("n_times", "n_values"),
        )
        return {
            **{name: getattr(self, name) for name in plain},
            "correlation_range": {str(level): self.correlation_range(level) for level in LEVELS},
            "distance_unit": "km" if self.network.geographic else None,
            "anisotropy": asdict(self.anisotropy),
            "sites": names,
            "site_means": dict(zip(names, self.mean_values.tolist(), strict=True)),
            "site_scales": dict(zip(names, self.scale_values.tolist(), strict=True)),
            "left_out": dict(self.left_out),
            "curve": {"distance": distances.tolist(), "covariance": self.curve(distances).tolist()},
            "convergence": self.convergence.to_dict(),
        }

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to one NPZ file, which `altmin.load` opens."""
        write_archive(path, self.kind, *storage.pack(self))

    @classmethod
    def from_archive(cls, header: Mapping[str, Any], arrays: Mapping[str, FloatArray]) -> Self:
        """The inverse of `save`, given what `altmin.load` read."""
        return cls(**storage.unpack(header, arrays))


def _sites_like(fitted: Network, sites: object) -> Network:
    return SiteTable.parse(sites, fitted.covariate_names).network().require_like(fitted)
