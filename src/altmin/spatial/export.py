"""A fitted field as a GSTools covariance model."""

import math
from typing import Any

from altmin.core.errors import InputError
from altmin.spatial.anisotropy import Anisotropy
from altmin.spatial.curves import Curve, GaussianMixture, Parametric
from altmin.spatial.network import EARTH_RADIUS_KM, Network


def to_gstools(shape: Curve, nugget: float, anisotropy: Anisotropy, network: Network) -> Any:
    import gstools

    stretch, dimension = math.sqrt(anisotropy.ratio), network.coordinates.shape[1]
    if network.geographic and stretch > 1:
        raise InputError("GSTools has no anisotropy for lon/lat. Fit with anisotropy=False.")
    geometry: dict[str, Any] = (
        {"latlon": True, "geo_scale": EARTH_RADIUS_KM} if network.geographic else {"dim": dimension}
    )
    if stretch > 1:
        geometry |= {
            "anis": [stretch**-2, 1 / stretch][: dimension - 1],
            "angles": math.radians(anisotropy.angle),
        }

    def term(kind: Any, variance: float, length: float, **more: float) -> Any:
        return kind(var=variance, len_scale=length * stretch, rescale=1.0, **geometry, **more)

    if isinstance(shape, GaussianMixture):
        # GSTools has no constant, which is a Gaussian too long to fall within any distance used.
        pairs = [
            *zip(shape.weights, shape.scales, strict=True),
            (shape.constant, 1e9 * network.diameter),
        ]
        terms = [term(gstools.Gaussian, weight, scale) for weight, scale in pairs if weight > 0]
        return gstools.SumModel(*terms, nugget=nugget, **geometry)
    if not isinstance(shape, Parametric):
        raise InputError(
            f"A {shape.name} curve is valid only at its sites, so GSTools cannot use it."
        )
    more = {"nu": shape.smoothness} if shape.name == "matern" else {}
    return term(
        getattr(gstools, shape.name.capitalize()), shape.sill, shape.length, nugget=nugget, **more
    )
