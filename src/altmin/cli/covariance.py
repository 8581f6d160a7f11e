"""`altmin covariance`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from altmin.cli import options
from altmin.cli.inputs import (
    read_main,
    read_sites,
)
from altmin.cli.outputs import check_paths, finish, show
from altmin.core.errors import InputError

app = typer.Typer(no_args_is_help=True, help="Linear covariance models, for any basis.")


def _start(text: str) -> str | list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        return text


@app.command()
@options.with_reading(sites=True)
def fit(
    matrix: Annotated[Path, typer.Argument(help="The sample covariance, with or without labels.")],
    basis: Annotated[
        str | None,
        typer.Option(
            help="polynomial (the default with --sites), spline, toeplitz, exchangeable, diagonal, "
            "or an NPZ file of matrices."
        ),
    ] = None,
    sites: Annotated[
        Path | None, typer.Option(help="Coordinates, for a curve of distance.")
    ] = None,
    size: Annotated[
        int | None, typer.Option("--basis-size", "--size", min=1, help="How many terms or lags.")
    ] = None,
    decreasing: Annotated[
        bool, typer.Option("--decreasing", help="A spline that never rises.")
    ] = False,
    objective: Annotated[
        str, typer.Option(help="likelihood, frobenius or spectral.")
    ] = "likelihood",
    method: Annotated[str, typer.Option(help="newton, ccp, ellipsoid or bisection.")] = "auto",
    subproblem: Annotated[str, typer.Option(help="For ccp: newton or ellipsoid.")] = "newton",
    start: Annotated[
        str, typer.Option(help="likelihood, least_squares, or coefficients such as 4,0,0,0.")
    ] = "likelihood",
    nonnegative: Annotated[
        bool, typer.Option("--nonnegative", help="No coefficient below 0.")
    ] = False,
    nugget: Annotated[
        bool, typer.Option("--nugget", help="Add a multiple of the identity.")
    ] = False,
    trust_region: Annotated[bool, typer.Option("--trust-region", help="Impose Ω ⪯ 2Y.")] = False,
    n_samples: Annotated[int | None, typer.Option(help="The replicates behind the matrix.")] = None,
    as_json: options.Json = False,
    out: options.Out = None,
    plot: options.Plot = None,
    tol: options.Tol = None,
    max_sweeps: options.MaxSweeps = None,
    **reading: Any,
) -> None:
    """Fit a sum of given matrices to a sample covariance."""
    import altmin
    from altmin.covariance.structures import named_basis
    from altmin.io.matrices import square_matrix

    if basis is None and sites is None:
        raise InputError("Say what to fit, with --sites or --basis.")
    check_paths([matrix, sites, Path(basis) if basis else None], out, plot)
    table = read_main(matrix, reading)
    values, labels = square_matrix(table, "The matrix")
    distances = None
    if sites is not None:
        places = read_sites(sites, reading)
        distances = altmin.spatial.distances(places, None if labels is None else list(labels))
    result = altmin.covariance.fit(
        table,
        named_basis(basis or "polynomial", len(values), distances, size, decreasing),
        objective=objective,
        method=method,
        subproblem=subproblem,
        start=_start(start),
        nonnegative=nonnegative or None,
        nugget=nugget,
        trust_region=trust_region,
        n_samples=n_samples,
        **options.only_given(tol=tol, max_sweeps=max_sweeps),
        progress=True,
    )
    if out is not None:
        result.save(out)
    if plot is not None:
        altmin.plot.save(altmin.plot.matrix_fit(result, table), plot)
    finish(result, as_json)


@app.command()
def study(
    out: Annotated[Path, typer.Option(help="The folder for its figures.")] = Path("altmin-study"),
    as_json: options.Json = False,
) -> None:
    """Compare every estimator on the reference experiment, in a table and four figures."""
    from altmin.experiments import study, study_figures

    result = study.run()
    paths = study_figures.draw(result, out)
    show(result, as_json)
    if not as_json:
        print(f"\nFigures: {', '.join(map(str, paths))}")
