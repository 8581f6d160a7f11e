"""A spatial model as a header and arrays, and back."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from altmin.core.convergence import Convergence
from altmin.core.errors import InputError
from altmin.io.labels import storable_labels
from altmin.spatial.anisotropy import Anisotropy
from altmin.spatial.bands import Bands
from altmin.spatial.curves import CURVES
from altmin.spatial.network import Network
from altmin.spatial.structure import TimeTerms

if TYPE_CHECKING:
    from altmin.spatial.model import Model

_PLAIN = (
    *("nugget", "nugget_floor", "mean", "transform", "seasonal_share", "loglik", "roles"),
    *("n_times", "n_values", "left_out"),
)
_ARRAYS = ("mean_values", "time_coefficients", "scale_values", "drift_covariance")


def pack(model: "Model") -> tuple[dict[str, Any], dict[str, Any]]:
    network = model.given_network
    header = {
        **{name: getattr(model, name) for name in _PLAIN},
        **{name: asdict(getattr(model, name)) for name in ("anisotropy", "time_terms", "bands")},
        **{name: getattr(network, name) for name in ("geographic", "labelled", "covariate_names")},
        "names": storable_labels(network.names),
        "curve": model.shape.name,
        "convergence": model.convergence.to_dict(),
    }
    arrays = {
        **{name: getattr(model, name) for name in _ARRAYS},
        **{f"curve_{name}": value for name, value in asdict(model.shape).items()},
        "coordinates": network.coordinates,
        "covariates": network.covariate_values,
        "covariate_units": network.covariate_units,
    }
    return header, arrays


def unpack(header: Mapping[str, Any], arrays: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of the model that `pack` was given."""
    curve: Any = CURVES[header["curve"]]
    terms, count = header["time_terms"], len(header["names"])
    n_fitted = count - len(header["left_out"])
    if len(arrays["coordinates"]) != count or len(arrays["mean_values"]) != n_fitted:
        raise InputError("Its arrays do not fit its sites.")
    return {
        **{name: header[name] for name in _PLAIN},
        **{name: arrays[name] for name in _ARRAYS},
        "given_network": Network(
            arrays["coordinates"],
            header["geographic"],
            pd.Index(header["names"], name="site"),
            header["labelled"],
            tuple(header["covariate_names"]),
            arrays["covariates"],
            arrays["covariate_units"],
        ),
        "shape": curve(*(arrays[f"curve_{field.name}"][()] for field in fields(curve))),
        "anisotropy": Anisotropy(**header["anisotropy"]),
        "time_terms": TimeTerms(terms["harmonics"], terms["trend"], tuple(terms["offsets"])),
        "resample": partial(Bands, **header["bands"]),
        "convergence": Convergence.from_dict(header["convergence"]),
    }
