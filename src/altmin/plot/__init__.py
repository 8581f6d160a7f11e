"""Figures, as functions of a result. Each returns a Matplotlib figure."""

from typing import TYPE_CHECKING

from altmin.core.lazy import lazy_names

if TYPE_CHECKING:
    from altmin.plot.completion import held_out_path
    from altmin.plot.correlation import repair_changes
    from altmin.plot.covariance import matrix_fit
    from altmin.plot.descent import convergence
    from altmin.plot.files import save
    from altmin.plot.kalman import series_bands
    from altmin.plot.maps import prediction_map, site_map
    from altmin.plot.mixture import clusters
    from altmin.plot.page import report
    from altmin.plot.spatial import covariance_curve, directional_curves

__all__ = [
    "clusters",
    "convergence",
    "covariance_curve",
    "directional_curves",
    "held_out_path",
    "matrix_fit",
    "prediction_map",
    "repair_changes",
    "report",
    "save",
    "series_bands",
    "site_map",
]

__getattr__ = lazy_names(
    __name__,
    {
        "clusters": "mixture",
        "convergence": "descent",
        "covariance_curve": "spatial",
        "directional_curves": "spatial",
        "held_out_path": "completion",
        "matrix_fit": "covariance",
        "prediction_map": "maps",
        "repair_changes": "correlation",
        "report": "page",
        "save": "files",
        "series_bands": "kalman",
        "site_map": "maps",
    },
)


def __dir__() -> list[str]:
    return list(__all__)
