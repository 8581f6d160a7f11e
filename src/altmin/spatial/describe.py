"""A spatial model in words."""

from typing import TYPE_CHECKING

from altmin.core.errors import listing
from altmin.core.summary import Contents, figure
from altmin.spatial.bands import LEVELS
from altmin.spatial.flexible import NUGGET_FLOOR

if TYPE_CHECKING:
    from altmin.spatial.model import Model

STRONG_SEASON = 0.25


def contents(model: "Model") -> Contents:
    scale = f" of the {model.transform} of the values" * bool(model.transform)
    return f"Spatial covariance model{scale}: {model.shape.name} curve", rows(model)


def rows(model: "Model") -> dict[str, str]:
    network, anisotropy = model.network, model.anisotropy
    n_sites, unit = len(network), " km" if network.geographic else ""
    gaps = 1 - model.n_values / (n_sites * model.n_times)
    spread = model.scale_values.min(), model.scale_values.max()
    found = {
        "data": f"{n_sites:,} sites × {model.n_times:,} time{'s' * (model.n_times != 1)}, "
        f"{gaps:.1%} gaps, {figure(network.diameter)}{unit} across",
        "columns": f"{model.roles}, at " * bool(model.roles) + ", ".join(network.axes),
        "mean": _mean(model),
        "variance": figure(model.variance)
        + f", times {spread[0] ** 2:.2g} to {spread[1] ** 2:.2g} by site"
        * bool(spread[0] < spread[1]),
        "nugget": _nugget(model, unit),
        "shape": model.shape.describe(unit),
        "anisotropy": "none"
        if anisotropy.ratio == 1
        else f"ranges are {anisotropy.ratio:.2f} times as long at {anisotropy.angle:.0f}° "
        "from east as across that",
        **{f"correlation {level}": _range(model, level, unit) for level in LEVELS},
        "log-likelihood": f"{model.loglik:,.2f}",
        "convergence": model.convergence.summary(),
        "left out": listing(model.left_out),
        "valid": "only at these sites; the flexible curve is valid at new ones too"
        * (not model.shape.valid_anywhere),
        "season": f"a yearly cycle makes up {model.seasonal_share:.0%} of the variance; take it "
        "off with\nharmonics=2, or --harmonics 2" * (model.seasonal_share > STRONG_SEASON),
    }
    return {name: text for name, text in found.items() if text}


def _mean(model: "Model") -> str:
    low = figure(model.mean_values.min())
    high = figure(model.mean_values.max())
    terms = model.time_terms
    covariates = listing(model.network.covariate_names)
    if model.mean == "site":
        extras = [f"{terms.harmonics} annual harmonics"] if terms.harmonics else []
        extras += ["a trend"] if terms.trend else []
        text = f"one per site, {low} to {high}" + f", with {' and '.join(extras)}" * bool(extras)
        return text + f"; mapped with {covariates}" * bool(covariates)
    if covariates:
        return f"linear in {covariates}, {low} to {high}"
    return "zero" if model.mean == "zero" else f"constant, {low}"


def _nugget(model: "Model", unit: str) -> str:
    share = f"{model.nugget / model.variance:.1%} of the variance"
    if model.nugget <= 1.001 * model.nugget_floor:
        share = f"at its floor, {NUGGET_FLOOR:g} of the data's variance"
    text = f"{figure(model.nugget)} ({share})"
    # Variation over distances that no pair of sites spans looks just like noise.
    closest = model.network.extremes[0]
    most = model.variance - float(model.curve(closest))
    if most > 1.5 * model.nugget + 0.005 * model.variance:
        text += f"\ncould be up to {figure(most)}: no sites are within {figure(closest)}{unit}"
    return text


def _range(model: "Model", level: float, unit: str) -> str:
    distance = model.correlation_range(level)
    if distance is None:
        least = float(model.curve(model.network.diameter)) / model.variance
        return f"not reached within the network (still {least:.2f} across it)"
    if distance == 0:
        return "below it at every distance, because of the nugget"
    return f"at {figure(distance)}{unit}"
