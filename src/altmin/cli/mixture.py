"""`altmin mixture`."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from altmin.cli import cluster, options
from altmin.cli.inputs import (
    load_model,
    read_main,
    read_measurements,
)
from altmin.cli.outputs import check_paths, deliver, deliver_filled, finish
from altmin.core.errors import InputError

app = typer.Typer(no_args_is_help=True, help="Gaussian mixtures: clusters and densities.")

Table = Annotated[
    Path, typer.Argument(help="Rows × variables. An empty cell is missing. Or a Parquet folder.")
]


def _counts(text: str) -> str | list[int]:
    if text == "auto":
        return text
    if text.isdecimal():
        return [int(text)]
    spans = [re.fullmatch(r"(\d{1,6})(?:[-:](\d{1,6}))?", part.strip()) for part in text.split(",")]
    if not all(span and int(span[1]) <= int(span[2] or span[1]) for span in spans):
        raise InputError(f"--components is {text!r}, but must be like 3, 2-6, 2,4,8 or auto.")
    return [
        k for span in filter(None, spans) for k in range(int(span[1]), int(span[2] or span[1]) + 1)
    ]


def _opened(model: Path, table: Path, reading: dict[str, Any]) -> tuple[Any, Any]:
    mixture = load_model(model, "mixture")
    return mixture, cluster.table_at(
        table, reading, lambda: read_measurements(table, reading, mixture.measurements)
    )


@app.command()
@cluster.with_cluster
@options.with_reading(sites=False)
def fit(
    table: Table,
    components: Annotated[
        str, typer.Option("--components", "--n-components", "-k", help="Such as 3, or 2-6.")
    ] = "auto",
    covariance: Annotated[
        str, typer.Option(help="full, tied, diag, spherical, a code such as VEV, several, or auto.")
    ] = "full",
    columns: options.Columns = None,
    weights: options.Weights = None,
    start: Annotated[str | None, typer.Option(help="A column of labels to start from.")] = None,
    known: Annotated[bool, typer.Option("--known", help="Rows keep those labels.")] = False,
    criterion: Annotated[str, typer.Option(help="bic or icl.")] = "bic",
    prior: Annotated[bool, typer.Option("--prior", help="Use the conjugate prior.")] = False,
    restarts: Annotated[int | None, typer.Option(help="How many trial runs.")] = None,
    batch_size: Annotated[int | None, typer.Option(help="Rows per minibatch.")] = None,
    checkpoint: cluster.Checkpoint = None,
    as_json: options.Json = False,
    out: options.Out = None,
    plot: options.Plot = None,
    tol: options.Tol = None,
    max_sweeps: options.MaxSweeps = None,
    seed: options.Seed = 0,
    **reading: Any,
) -> None:
    """Fit a mixture, choosing the number of components unless it is given."""
    with cluster.joined(reading):
        import altmin

        check_paths([table], out, plot, checkpoint)
        data = cluster.table_at(table, reading, lambda: read_main(table, reading))
        model = altmin.mixture.fit(
            data,
            _counts(components),
            covariance=covariance.replace(" ", "").split(",") if "," in covariance else covariance,
            columns=options.listed(columns),
            sample_weight=weights,
            start=start,
            known=known,
            restarts="auto" if restarts is None else restarts,
            criterion=criterion,
            prior=prior,
            batch_size=batch_size,
            checkpoint=checkpoint,
            **options.only_given(tol=tol, max_sweeps=max_sweeps),
            progress=True,
            seed=seed,
        )
        if out is not None:
            model.save(out)
        if plot is not None:
            altmin.plot.save(altmin.plot.clusters(model, data), plot)
    finish(model, as_json)


@app.command()
@cluster.with_cluster
@options.with_reading(sites=False)
def predict(
    model: options.SavedModel,
    table: Table,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add a column for each component.")
    ] = False,
    out: options.TableOut = None,
    plot: options.Plot = None,
    **reading: Any,
) -> None:
    """Add each row's likeliest component, its probability and the row's log-density."""
    with cluster.joined(reading):
        import altmin

        check_paths([model, table], out, plot, is_table=True)
        mixture, data = _opened(model, table, reading)
        labelled = mixture.assign(data, probabilities=probabilities)
        deliver(labelled, out)
        if plot is not None:
            altmin.plot.save(altmin.plot.clusters(mixture, data), plot)


@app.command()
@cluster.with_cluster
@options.with_reading(sites=False)
def impute(
    model: options.SavedModel,
    table: Table,
    out: options.TableOut = None,
    std_out: options.StdOut = None,
    **reading: Any,
) -> None:
    """Fill each gap with its conditional mean."""
    with cluster.joined(reading):
        check_paths([model, table], out, None, std_out, is_table=True)
        mixture, data = _opened(model, table, reading)
        found = mixture.impute(data, return_std=std_out is not None)
        deliver_filled(found, out, std_out)
