"""`altmin spatial`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from altmin.cli import options
from altmin.cli.inputs import (
    load_model,
    read_main,
    read_sites,
)
from altmin.cli.outputs import check_paths, deliver, finish, show
from altmin.core.errors import InputError

if TYPE_CHECKING:
    from altmin.spatial import Model

app = typer.Typer(no_args_is_help=True, help="Covariance models for a network of sites.")


Observations = Annotated[
    Path, typer.Argument(help="A row per time and a column per site, or rows of time, site, value.")
]
Sites = Annotated[
    Path, typer.Option(help="A row per site: `site` with `lon`, `lat` or with `x`, `y`, `z`.")
]
MoreSites = Annotated[
    Path | None, typer.Option(help="Coordinates for columns that were not fitted.")
]
Value = Annotated[str | None, typer.Option(help="The column to use, if a long table has several.")]
At = Annotated[Path | None, typer.Option(help="A table of the sites wanted.")]
Grid = Annotated[
    int | None, typer.Option(help="Or a grid over the network, of this many points a side.")
]
Time = Annotated[str | None, typer.Option(help="Use only this time.")]
Mean = Annotated[str, typer.Option(help="site, constant or zero. auto is site from five times up.")]
Anisotropy = Annotated[
    bool | None,
    typer.Option(
        help="Whether ranges differ by direction. By default the data decide.", show_default=False
    ),
]
Variances = Annotated[str, typer.Option(help="equal, or site for a scale per site.")]
Covariates = Annotated[
    str | None, typer.Option(help="Columns of the sites for the mean, such as a,b.")
]
Harmonics = Annotated[int, typer.Option(help="Annual harmonics in each site's mean.")]
Trend = Annotated[bool, typer.Option("--trend", help="A linear trend in each site's mean.")]
Transform = Annotated[str | None, typer.Option(help="Fit the sqrt or the log of the values.")]


def _read(given: dict[str, Any], path: Path, has_ids: bool) -> Any:
    """The observations, read as the `given` arguments of a command say."""
    from altmin.io.labels import renamed

    # Sites that have ids are matched to a header, even one of numbers.
    header = True if given["header"] is None and has_ids else given["header"]
    if path.is_dir():
        from altmin.io.reader import read_folder
        from altmin.spatial.labelled import record_of

        table = record_of(read_folder(path, given["missing"] or ()))
    else:
        table = read_main(path, given | {"header": header})
    return table if given["value"] is None else renamed(table, given["value"], "value")


def _structure(given: dict[str, Any]) -> dict[str, Any]:
    """The options of `spatial.fit` that say what is fitted."""
    same = ("mean", "variances", "harmonics", "trend", "transform")
    anisotropy = "auto" if given["anisotropy"] is None else given["anisotropy"]
    return {name: given[name] for name in same} | {
        "anisotropy": anisotropy,
        "covariates": options.listed(given["covariates"]),
    }


def _targets(given: dict[str, Any], model: "Model") -> Any:
    from altmin.spatial import grid

    if (given["at"] is None) == (given["grid"] is None):
        raise InputError("Say where, with either --at or --grid.")
    if given["at"] is None and set(model.network.covariate_names) - set(model.network.axes):
        raise InputError("A grid lacks this model's covariates. Give a table with them to --at.")
    return (
        read_sites(given["at"], given)
        if given["grid"] is None
        else grid(model.sites, given["grid"])
    )


@app.command()
@options.with_reading(sites=True)
def fit(
    observations: Observations,
    sites: Sites,
    curve: Annotated[
        str,
        typer.Option(
            help="flexible, exponential, gaussian, spherical, matern, spline or polynomial."
        ),
    ] = "flexible",
    basis_size: Annotated[
        int | None, typer.Option(help="The terms of a spline or polynomial.")
    ] = None,
    mean: Mean = "auto",
    anisotropy: Anisotropy = None,
    variances: Variances = "equal",
    covariates: Covariates = None,
    harmonics: Harmonics = 0,
    trend: Trend = False,
    transform: Transform = None,
    value: Value = None,
    as_json: options.Json = False,
    out: options.Out = None,
    plot: options.Plot = None,
    report: Annotated[Path | None, typer.Option(help="Write a self-contained HTML report.")] = None,
    tol: options.Tol = None,
    max_sweeps: options.MaxSweeps = None,
    **reading: Any,
) -> None:
    """Fit the maximum-likelihood covariance curve and nugget."""
    given = locals() | reading
    import altmin

    check_paths([observations, sites], out, plot, report)
    places = read_sites(sites, given)
    table = _read(given, observations, hasattr(places, "columns"))
    model = altmin.spatial.fit(
        table,
        places,
        curve=curve,
        basis_size=basis_size,
        **options.only_given(tol=tol, max_sweeps=max_sweeps),
        progress=True,
        **_structure(given),
    )
    if out is not None:
        model.save(out)
    if plot is not None:
        altmin.plot.save(altmin.plot.covariance_curve(model, table), plot)
    if report is not None:
        altmin.plot.report(model, table, report)
    finish(model, as_json)


@app.command()
@options.with_reading(sites=True)
def compare(
    observations: Observations,
    sites: Sites,
    mean: Mean = "auto",
    anisotropy: Anisotropy = None,
    variances: Variances = "equal",
    covariates: Covariates = None,
    harmonics: Harmonics = 0,
    trend: Trend = False,
    transform: Transform = None,
    value: Value = None,
    as_json: options.Json = False,
    **reading: Any,
) -> None:
    """Rank the shapes of curve by the likelihood of held-out times."""
    given = locals() | reading
    from altmin import spatial

    places = read_sites(sites, given)
    table = _read(given, observations, hasattr(places, "columns"))
    ranking = spatial.compare(table, places, **_structure(given))
    print(
        ranking.set_index("curve").to_json(orient="index")
        if as_json
        else ranking.round(2).to_string(index=False)
    )


@app.command()
@options.with_reading(sites=True)
def predict(
    model: options.SavedModel,
    observations: Observations,
    at: At = None,
    grid: Grid = None,
    time: Time = None,
    sites: MoreSites = None,
    value: Value = None,
    out: options.TableOut = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the last time's map and its uncertainty.")
    ] = None,
    **reading: Any,
) -> None:
    """Krige every time at new sites or on a grid, with standard deviations."""
    given = locals() | reading
    import altmin
    from altmin.spatial.tables import long_predictions, one_time

    check_paths([model, observations, at, sites], out, plot, is_table=True)
    fitted, more = load_model(model, "spatial"), read_sites(sites, given)
    targets = _targets(given, fitted)
    table = one_time(fitted, _read(given, observations, fitted.network.labelled), more, time)
    values, std = fitted.predict(table, targets, return_std=True, sites=more)
    if plot is not None:
        altmin.plot.save(altmin.plot.prediction_map(fitted, targets, values, std), plot)
    if plot is None or out is not None:
        deliver(long_predictions(targets, values, std), out)


@app.command()
@options.with_reading(sites=True)
def impute(
    model: options.SavedModel,
    observations: Observations,
    sites: MoreSites = None,
    value: Value = None,
    out: options.TableOut = None,
    std_out: options.StdOut = None,
    seed: options.Seed = 0,
    **reading: Any,
) -> None:
    """Fill every gap in the observations, and leave the other cells as they are."""
    given = locals() | reading
    from altmin.spatial.tables import with_row_labels

    check_paths([model, observations, sites], out, None, std_out, is_table=True)
    fitted = load_model(model, "spatial")
    table = _read(given, observations, fitted.network.labelled)
    values, std = fitted.impute(table, return_std=True, sites=read_sites(sites, given), seed=seed)
    deliver(with_row_labels(values), out)
    if std_out is not None:
        deliver(with_row_labels(std), std_out, quiet=out is None)


@app.command()
@options.with_reading(sites=False)
def validate(
    model: options.SavedModel,
    observations: Observations,
    value: Value = None,
    as_json: options.Json = False,
    out: Annotated[Path | None, typer.Option(help="Write the scores of each site here.")] = None,
    plot: options.Plot = None,
    **reading: Any,
) -> None:
    """Predict each site from the others, and score the errors and their intervals."""
    given = locals() | reading
    import altmin

    check_paths([model, observations], out, plot, is_table=True)
    fitted = load_model(model, "spatial")
    scores = fitted.validate(_read(given, observations, fitted.network.labelled))
    if out is not None:
        deliver(scores.by_site.reset_index(), out, quiet=True)
    if plot is not None:
        altmin.plot.save(altmin.plot.site_map(fitted, scores), plot)
    show(scores, as_json)


@app.command()
@options.with_reading(sites=True)
def simulate(
    model: options.SavedModel,
    at: At = None,
    grid: Grid = None,
    draws: Annotated[int, typer.Option(help="How many draws, for each time if --given.")] = 1,
    observations: Annotated[
        Path | None, typer.Option("--given", help="Observations to condition on.")
    ] = None,
    time: Time = None,
    value: Value = None,
    out: options.TableOut = None,
    seed: options.Seed = 0,
    **reading: Any,
) -> None:
    """Draw measurements at the fitted sites, at others or on a grid."""
    given = locals() | reading
    from altmin.spatial.tables import long_predictions, one_time, with_row_labels

    check_paths([model, observations, at], out, None, is_table=True)
    if observations is None and time is not None:
        raise InputError("--time picks a row of the observations, so it needs --given.")
    fitted, table = load_model(model, "spatial"), None
    targets = fitted.sites if at is None and grid is None else _targets(given, fitted)
    if observations is not None:
        table = one_time(fitted, _read(given, observations, fitted.network.labelled), None, time)
    values = fitted.simulate(targets, draws, observations=table, seed=seed)
    # A grid's points have no names, so each value needs its coordinates beside it.
    deliver(with_row_labels(values) if grid is None else long_predictions(targets, values), out)
