"""One self-contained HTML page about a spatial model."""

import base64
import io
from html import escape
from os import PathLike

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from altmin import spatial
from altmin.core.errors import listing
from altmin.core.summary import figure
from altmin.io.output import atomic_file
from altmin.plot.maps import site_map
from altmin.plot.spatial import covariance_curve, directional_curves
from altmin.spatial import describe

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em;
       color: #222; background: white }
img { max-width: 100%; max-height: 28em } h2 { margin-top: 1.8em }
table { border-collapse: collapse }
th, td { text-align: left; padding: .2em 1.2em .2em 0; border: 0; border-bottom: 1px solid #e4e4e4 }
"""


def report(model: spatial.Model, observations: object, path: str | PathLike[str]) -> None:
    """Write one HTML page to `path`: the fit, its sites, curves and validation, and advice."""
    scores = model.validate(observations) if model.shape.valid_anywhere else None
    facts = pd.Series(describe.rows(model)).str.replace("\n", " ").to_frame()
    advice = "".join(f"<li>{escape(item)}</li>" for item in _advice(model, observations, scores))
    sections = {
        "The fit": facts.to_html(header=False, border=0),
        "What to do next": f"<ul>{advice}</ul>",
        "Sites": _image(site_map(model, scores), "A map of the sites"),
        "The curve": _image(covariance_curve(model, observations), "The curve over the site pairs")
        + "<p>95% limits, which allow for correlation between successive times:</p>"
        + _table(model.intervals()),
    }
    if model.network.coordinates.shape[1] > 1:
        sections["Directions"] = _image(
            directional_curves(model, observations), "Curves by direction"
        )
    if scores is not None:
        sections["Validation"] = (
            f"<p>Each site was predicted from the others, with an RMSE of {figure(scores.rmse)} "
            f"and an MAE of {figure(scores.mae)}. {scores.coverage:.1%} of the values lie in their "
            "95% interval. These sites do worst; a score of 1 is an error of the expected size.</p>"
            + _table(scores.by_site.nlargest(10, "score").rename_axis(None))
        )
    title = escape(model.summary().partition("\n")[0])
    page = (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>'
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>'
        f"<h1>{title}</h1>"
        + "".join(f"<h2>{name}</h2>{body}" for name, body in sections.items())
        + "</html>"
    )
    with atomic_file(path) as stream:
        stream.write(page.encode())


def _image(drawing: Figure, description: str) -> str:
    drawing.savefig(buffer := io.BytesIO(), format="png", dpi=130)
    data = base64.b64encode(buffer.getvalue()).decode()
    return f'<img alt="{description}" src="data:image/png;base64,{data}">'


def _table(table: pd.DataFrame) -> str:
    return table.to_html(
        border=0, float_format=lambda v: figure(v) if np.isfinite(v) else "beyond the network"
    )


def _advice(
    model: spatial.Model, observations: object, scores: spatial.Validation | None
) -> list[str]:
    applied = model.applied(observations, fitted_only=True)
    departures = pd.DataFrame(applied.record.departures)
    spreads = departures.std()[departures.count() >= 30]
    skew = float(np.asarray(departures.stack().skew()))
    items = []
    if not model.convergence.converged:
        items.append("The fit did not converge. Raise --max-sweeps before relying on it.")
    if model.seasonal_share > describe.STRONG_SEASON:
        items.append("A yearly cycle is still in the values. Take it off with --harmonics 2.")
    if skew > 1 and model.transform is None and np.nanmin(applied.data.values) >= 0:
        items.append(f"The values are skewed ({skew:.1f}). --transform sqrt gives truer intervals.")
    if len(spreads) > 2 and (ratio := spreads.quantile(0.9) / spreads.quantile(0.1)) > 1.5:
        items.append(f"Some sites vary {ratio:.1f} times as much as others. Try --variances site.")
    if scores is None:
        return [*items, "To validate or predict, fit the flexible curve, which is valid anywhere."]
    if len(faulty := scores.by_site.query("score > 2 and count >= 10").index):
        items.append(f"Check the coordinates, units and instruments of {listing(faulty)}.")
    if not 0.92 <= scores.coverage <= 0.98:
        items.append(
            f"The 95% intervals cover {scores.coverage:.0%} of the values, so treat them as rough."
        )
    return [
        *items,
        "Save the model with --out, then use altmin spatial predict or impute.",
    ]
