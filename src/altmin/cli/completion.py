"""`altmin completion`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from altmin.cli import cluster, options
from altmin.cli.inputs import (
    load_model,
    read_measurements,
)
from altmin.cli.outputs import check_paths, deliver, deliver_filled, finish, show
from altmin.cli.records import id_files, read_ids, read_records

app = typer.Typer(no_args_is_help=True, help="Ratings, purchases, and tables with holes.")

Ratings = Annotated[Path, typer.Argument(help="A row for each user, item and value.")]
User = Annotated[str | None, typer.Option(help="The column of users.")]
Item = Annotated[str | None, typer.Option(help="The column of items.")]
Value = Annotated[str | None, typer.Option(help="The column of values, or 'none' to count rows.")]
Length = Annotated[int, typer.Option("-n", "--n", help="The length of each list.")]


def _listed(what: str) -> Any:
    return typer.Option(help=f"{what}: ids such as a,b,c, or a file with one on each line.")


def _number(text: str, kind: type) -> Any:
    """Anything else goes on to the library, which takes "auto" and names what it refuses."""
    try:
        return kind(text)
    except ValueError:
        return text


def _roles(user: str | None, item: str | None, value: str | None) -> dict[str, Any]:
    return {"user": user, "item": item, "value": False if value == "none" else value}


@app.command()
@cluster.with_cluster
@options.with_reading(sites=False)
def fit(
    ratings: Ratings,
    implicit: Annotated[
        bool | None,
        typer.Option(
            "--implicit/--explicit", help="Counts of events, or ratings.", show_default=False
        ),
    ] = None,
    rank: Annotated[str, typer.Option(help="A whole number, or auto.")] = "auto",
    regularization: Annotated[str, typer.Option(help="A number, or auto.")] = "auto",
    confidence: Annotated[str, typer.Option(help="The weight of a usual count, or auto.")] = "auto",
    method: Annotated[str, typer.Option(help="als or sgd.")] = "als",
    user: User = None,
    item: Item = None,
    value: Value = None,
    weights: options.Weights = None,
    dtype: Annotated[str | None, typer.Option(help="float32 or float64.")] = None,
    lists: Annotated[Path | None, typer.Option(help="A folder for all users' lists.")] = None,
    n: Length = 10,
    checkpoint: cluster.Checkpoint = None,
    as_json: options.Json = False,
    out: options.Out = None,
    plot: options.Plot = None,
    tol: options.Tol = None,
    max_sweeps: options.MaxSweeps = None,
    seed: options.Seed = 0,
    **reading: Any,
) -> None:
    """Fit a low-rank model, choosing its rank and penalty unless they are given."""
    with cluster.joined(reading):
        import altmin
        from altmin.io.output import require_parts_only

        check_paths([ratings], out, plot, checkpoint, lists)
        if lists is not None:
            require_parts_only(lists)
        model = altmin.completion.fit(
            cluster.table_at(
                ratings, reading, lambda: read_records(ratings, reading, _roles(user, item, value))
            ),
            rank=_number(rank, int),
            regularization=_number(regularization, float),
            confidence=_number(confidence, float),
            implicit=implicit,
            method=method,
            **_roles(user, item, value),
            sample_weight=weights,
            dtype=dtype,
            checkpoint=checkpoint,
            **options.only_given(tol=tol, max_sweeps=max_sweeps),
            progress=True,
            seed=seed,
        )
        if out is not None:
            model.save(out)
        if lists is not None:
            model.recommend(n=n, out=lists)
        if plot is not None:
            altmin.plot.save(altmin.plot.held_out_path(model), plot)
    finish(model, as_json)


@app.command()
@options.with_reading(sites=False)
def predict(
    model: options.SavedModel,
    pairs: Annotated[Path, typer.Argument(help="A row for each user and item.")],
    std: Annotated[bool, typer.Option("--std", help="Add the deviation of a new rating.")] = False,
    user: User = None,
    item: Item = None,
    out: options.TableOut = None,
    **reading: Any,
) -> None:
    """Add a prediction to each row."""
    from altmin.io.tables import with_columns

    check_paths([model, pairs], out, None, is_table=True)
    fitted = load_model(model, "completion")
    table = read_records(pairs, reading, {"user": user, "item": item}, fitted)
    found = fitted.predict(*fitted.pairs_in(table, user=user, item=item), return_std=std)
    table = with_columns(table, {own.name: own for own in (found if std else [found])})
    deliver(table, out)


@app.command()
@options.with_reading(sites=False)
def recommend(
    model: options.SavedModel,
    users: Annotated[str | None, _listed("By default all")] = None,
    n: Length = 10,
    allow: Annotated[str | None, _listed("Only these items")] = None,
    deny: Annotated[str | None, _listed("Never these items")] = None,
    include_seen: Annotated[
        bool, typer.Option("--include-seen", help="Also their own items.")
    ] = False,
    fold_in: Annotated[
        Path | None, typer.Option(help="Ratings of new users, who get the lists.")
    ] = None,
    out: options.TableOut = None,
    **reading: Any,
) -> None:
    """List each user's best unseen items."""
    check_paths([model, fold_in, *id_files(users, allow, deny)], out, None, is_table=True)
    fitted = load_model(model, "completion")
    names = fitted.report.columns
    chosen = read_ids(users, names.get("user"))
    if fold_in is not None:
        fitted = fitted.fold_in(
            table := read_records(fold_in, reading, _roles(None, None, None), fitted)
        )
        chosen = chosen or fitted.pairs_in(table)[0].unique()
    lists = fitted.recommend(
        chosen,
        n,
        allow=read_ids(allow, names.get("item")),
        deny=read_ids(deny, names.get("item")),
        include_seen=include_seen,
    )
    deliver(lists, out)


@app.command()
def similar(
    model: options.SavedModel,
    items: Annotated[str | None, _listed("By default all")] = None,
    n: Length = 10,
    out: options.TableOut = None,
) -> None:
    """List the items most like each one."""
    check_paths([model, *id_files(items)], out, None, is_table=True)
    fitted = load_model(model, "completion")
    lists = fitted.similar(read_ids(items, fitted.report.columns.get("item")), n)
    deliver(lists, out)


@app.command()
@options.with_reading(sites=False)
def evaluate(
    model: options.SavedModel,
    ratings: Ratings,
    n: Length = 10,
    split: Annotated[str | None, typer.Option(help="random or time: fit anew to the rest.")] = None,
    share: Annotated[float, typer.Option(help="How much a split holds out.")] = 0.2,
    liked: Annotated[float | None, typer.Option(help="The least rating for a list.")] = None,
    time: Annotated[str | None, typer.Option(help="The column of times.")] = None,
    user: User = None,
    item: Item = None,
    value: Value = None,
    as_json: options.Json = False,
    seed: options.Seed = 0,
    **reading: Any,
) -> None:
    """Score a model on ratings that it has not seen, beside a baseline."""
    import altmin

    scores = altmin.completion.evaluate(
        fitted := load_model(model, "completion"),
        read_records(ratings, reading, _roles(user, item, value), fitted),
        n,
        split=split,
        share=share,
        time=time,
        liked=liked,
        seed=seed,
        **_roles(user, item, value),
    )
    show(scores, as_json)


@app.command()
@options.with_reading(sites=False)
def impute(
    table: Annotated[Path, typer.Argument(help="Rows × variables. An empty cell is missing.")],
    columns: options.Columns = None,
    out: options.TableOut = None,
    std_out: options.StdOut = None,
    seed: options.Seed = 0,
    **reading: Any,
) -> None:
    """Fill a table's gaps. Its other cells stay as they are."""
    import altmin
    from altmin.io.measurements import Measurements

    check_paths([table], out, None, std_out, is_table=True)
    chosen = options.listed(columns)
    data = read_measurements(table, reading, lambda own: Measurements.of(own, chosen))
    found = altmin.completion.impute(
        data,
        columns=chosen,
        return_std=std_out is not None,
        progress=True,
        seed=seed,
    )
    deliver_filled(found, out, std_out)
