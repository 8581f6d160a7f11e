"""`altmin correlation`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from altmin.cli import options
from altmin.cli.inputs import (
    read_beside,
    read_main,
)
from altmin.cli.outputs import check_paths, finish
from altmin.core.errors import InputError

app = typer.Typer(no_args_is_help=True, help="Repair a correlation or covariance matrix.")


def _flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text)


def _number_or_path(text: str | None) -> float | Path | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return Path(str(text))


@app.command()
@options.with_reading(sites=False)
def nearest(
    matrix: Annotated[
        Path | None, typer.Argument(help="The matrix or one triangle. An empty cell is unknown.")
    ] = None,
    from_data: Annotated[
        Path | None, typer.Option(help="Or rows × variables with gaps, to correlate pair by pair.")
    ] = None,
    columns: options.Columns = None,
    covariance: Annotated[bool, _flag("--covariance", "It is a covariance matrix.")] = False,
    weights: Annotated[Path | None, typer.Option(help="One per variable, or per entry.")] = None,
    fixed: Annotated[Path | None, typer.Option(help="A matrix with 1 at entries to hold.")] = None,
    lower: Annotated[str | None, typer.Option(help="A number, or a matrix of bounds.")] = None,
    upper: Annotated[str | None, typer.Option(help="A number, or a matrix of bounds.")] = None,
    min_eigenvalue: Annotated[float | None, typer.Option(help="1e-10 unless given.")] = None,
    rank: Annotated[int | None, typer.Option(help="The greatest rank.")] = None,
    factors: Annotated[int | None, typer.Option(help="Fit this many common factors.")] = None,
    shrink: Annotated[bool, _flag("--shrink", "Move all entries towards a target.")] = False,
    target: Annotated[Path | None, typer.Option(help="That target, if not the identity.")] = None,
    method: Annotated[str | None, typer.Option(help="newton, dykstra or projections.")] = None,
    as_json: options.Json = False,
    out: Annotated[
        Path | None,
        typer.Option(help="Write the matrix (.csv, .tsv, .parquet), or save the result (.npz)."),
    ] = None,
    plot: options.Plot = None,
    tol: options.Tol = None,
    max_sweeps: options.MaxSweeps = None,
    seed: Annotated[int | None, typer.Option(min=0, help="For --rank and --factors.")] = None,
    **reading: Any,
) -> None:
    """Find the nearest valid matrix, and say what changed."""
    import altmin
    from altmin import correlation
    from altmin.io.output import write_matrix

    chosen = options.only_given(
        weights=weights,
        fixed=fixed,
        lower=_number_or_path(lower),
        upper=_number_or_path(upper),
        target=target,
        min_eigenvalue=min_eigenvalue,
        rank=rank,
        factors=factors,
        method=method,
        tol=tol,
        max_sweeps=max_sweeps,
        seed=seed,
    )
    files = {name: value for name, value in chosen.items() if isinstance(value, Path)}
    is_saved = out is not None and out.suffix.lower() == ".npz"
    source = matrix or from_data
    if source is None or (matrix and from_data) or (from_data and covariance):
        raise InputError("Give either a MATRIX, perhaps with --covariance, or --from-data.")
    check_paths([source, *files.values()], out, plot, is_table=not is_saved)
    chosen |= {name: read_beside(path, reading) for name, path in files.items()}
    table = read_main(source, reading)
    names = options.listed(columns)
    if names and not from_data:
        raise InputError("--columns applies only to --from-data.")
    if shrink or target:
        others = set(chosen) - {"target", "fixed", "min_eigenvalue"}
        if others or covariance:
            option = min(others or {"covariance"}).replace("_", "-")
            raise InputError(f"--{option} does not apply to shrinking.")
        start = correlation.pairwise(table, columns=names)[0] if from_data else table
        result = correlation.shrink(start, **chosen)
    else:
        repair: Any = correlation.nearest_covariance if covariance else correlation.nearest
        repair = partial(correlation.from_data, columns=names) if from_data else repair
        result = repair(table, progress=True, **chosen)
    if out is not None and is_saved:
        result.save(out)
    elif out is not None:
        write_matrix(result.values, result.labels, out)
    if plot is not None:
        altmin.plot.save(altmin.plot.repair_changes(result), plot)
    finish(result, as_json)
