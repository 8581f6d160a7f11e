"""`altmin spatial`."""

from pathlib import Path
from typing import Annotated

import typer

from altmin.cli import options
from altmin.cli.running import check_paths, finish, interruptible, reported

app = typer.Typer(no_args_is_help=True, help="Covariance models for a network of sites.")


@app.command()
def fit(
    observations: Annotated[
        Path,
        typer.Argument(help="A row per time and a column per site, or rows of time, site, value."),
    ],
    sites: Annotated[
        Path, typer.Option(help="A row per site: `site` with `lon`, `lat` or with `x`, `y`, `z`.")
    ],
    curve: Annotated[str, typer.Option(help="flexible, spline or polynomial.")] = "flexible",
    mean: Annotated[
        str, typer.Option(help="site, constant or zero. auto is site from five times up.")
    ] = "auto",
    value: Annotated[
        str | None, typer.Option(help="The column to fit, if a long table has several.")
    ] = None,
    as_json: options.Json = False,
    out: options.Out = None,
    plot: options.Plot = None,
    tol: Annotated[float, options.TOL] = 1e-6,
    max_sweeps: options.MaxSweeps = 200,
    missing: options.Missing = None,
    header: options.Header = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    sheet: options.Sheet = None,
    sites_separator: options.SitesSeparator = None,
    sites_decimal: options.SitesDecimal = None,
    sites_sheet: options.SitesSheet = None,
) -> None:
    """Fit the maximum-likelihood covariance curve and nugget."""
    with reported():
        with interruptible():
            import altmin
            from altmin.io.labels import renamed

            check_paths([observations, sites], out, plot)
            places = options.read_sites(sites, sites_separator, sites_decimal, sites_sheet)
            table = options.read(
                observations,
                # Sites that have ids are matched to a header, even one of numbers.
                header=True if header is None and hasattr(places, "columns") else header,
                separator=separator,
                decimal=decimal,
                sheet=sheet,
                missing=missing or (),
            )
            if value is not None:
                table = renamed(table, value, "value")
            model = altmin.spatial.fit(
                table, places, curve=curve, mean=mean, tol=tol, max_sweeps=max_sweeps, progress=True
            )
        if out is not None:
            model.save(out)
        if plot is not None:
            altmin.plot.save(altmin.plot.covariance_curve(model, table), plot)
    finish(model, as_json)
