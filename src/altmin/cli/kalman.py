"""`altmin kalman`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from altmin.cli import options
from altmin.cli.inputs import load_model, read_main
from altmin.cli.outputs import check_paths, deliver, finish
from altmin.cli.running import NOT_CONVERGED
from altmin.core.errors import InputError

app = typer.Typer(no_args_is_help=True, help="State-space models of a time series.")


def _option(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="The model", show_default=False)


Series = Annotated[Path, typer.Argument(help="A row for each time. An empty cell is missing.")]
Level = Annotated[float, typer.Option(help="The probability that the band holds.")]
_with_model = options.with_options(
    model=Annotated[Path | None, _option("A saved fit, or a TOML file of matrices.")],
    columns=Annotated[str | None, _option("The measured columns.", "--columns", "--column")],
    trend=Annotated[str | None, _option("level (default), drift, linear, smooth or constant.")],
    season=Annotated[list[float] | None, _option("A period, in steps. Repeatable.")],
    harmonics=Annotated[int | None, _option("Make each season from this many waves.")],
    regressors=Annotated[str | None, _option("Columns that explain the values, such as a,b.")],
    tol=options.Tol,
    max_sweeps=options.MaxSweeps,
)


def _modelled(series: Path, given: dict[str, Any], *, refit: bool) -> tuple[Any, Any, Any]:
    """The table, its model, and the fit if one was needed."""
    from altmin import kalman
    from altmin.kalman.analysis import Timeline, read_model

    def chosen(*names: str) -> dict[str, Any]:
        return options.only_given(**{name: given[name] for name in names})

    sensors, inputs = options.listed(given["columns"]), options.listed(given["regressors"])
    table, path = read_main(series, given, empty_rows=True), given["model"]
    controls = {"progress": True, **chosen("tol", "max_sweeps")}
    if path is None:
        past = (timeline := Timeline.of(table, sensors, inputs)).past()
        shape = chosen("trend", "season", "harmonics")
        found = kalman.structural(past.values, regressors=past.inputs, **shape, **controls)
        return timeline, found, found
    if clash := chosen("trend", "season", "harmonics", "regressors"):
        raise InputError(
            f"--{min(clash)} describes a structural model, so it cannot go with --model."
        )
    model, free = (
        read_model(path) if path.suffix.lower() == ".toml" else (load_model(path, "kalman"), None)
    )
    if isinstance(model, kalman.StructuralFit):
        if refit:
            raise InputError(f"{path} is already fitted. Use it with `smooth` or `forecast`.")
        if not sensors and model.column and model.column in getattr(table, "columns", ()):
            sensors = [model.column]
        return Timeline.of(table, sensors, model.recipe.regressors), model, None
    if isinstance(model, kalman.Fit):
        model = model.model
    if model.control is not None and model.inputs is None:
        raise InputError("The model has a `control`, so it must name those columns in `inputs`.")
    timeline = Timeline.of(
        table, sensors or model.sensors, model.inputs, as_given=bool(model.lengths)
    )
    if not (refit or free):
        return timeline, model, None
    past = timeline.past()
    fit = kalman.fit(
        past.values, model, controls=past.inputs, **controls, **({"free": free} if free else {})
    )
    return timeline, fit.model, fit


@app.command()
@options.with_reading(sites=False)
@_with_model
def fit(
    series: Series,
    as_json: options.Json = False,
    out: options.Out = None,
    plot: options.Plot = None,
    **given: Any,
) -> None:
    """Learn a structural model's variances, or the free parts of a model in a TOML file."""
    check_paths([series, given["model"]], out, plot)
    timeline, model, found = _modelled(series, given, refit=True)
    if out is not None:
        found.save(out)
    _draw(plot, timeline, model, 0.95)
    finish(found, as_json)


@app.command()
@options.with_reading(sites=False)
@_with_model
def smooth(
    series: Series,
    level: Level = 0.95,
    out: options.TableOut = None,
    plot: options.Plot = None,
    **given: Any,
) -> None:
    """Estimate the signal and its parts at each time. With no --model, fit one first."""
    check_paths([series, given["model"]], out, plot, is_table=True)
    timeline, model, found = _modelled(series, given, refit=False)
    table = timeline.past().smoothed(model, level)
    _draw(plot, timeline, model, level)
    _deliver(table, out, found)


@app.command()
@options.with_reading(sites=False)
@_with_model
def forecast(
    series: Series,
    steps: Annotated[int | None, typer.Option(min=1, help="How many steps ahead.")] = None,
    level: Level = 0.95,
    out: options.TableOut = None,
    plot: options.Plot = None,
    **given: Any,
) -> None:
    """Forecast new values, with intervals. With no --model, fit one first."""
    check_paths([series, given["model"]], out, plot, is_table=True)
    timeline, model, found = _modelled(series, given, refit=False)
    table = timeline.forecast(model, steps, level)
    _draw(plot, timeline, model, level, table)
    _deliver(table, out, found)


def _draw(path: Path | None, timeline: Any, model: Any, level: float, ahead: Any = None) -> None:
    if path is not None:
        from altmin import plot

        smoothed = timeline.past().smoothed(model, level)
        plot.save(plot.series_bands(smoothed, list(timeline.values.columns), ahead), path)


def _deliver(table: Any, out: Path | None, found: Any) -> None:
    if found is not None:
        print(found.summary(), file=sys.stderr)
    deliver(table.rename_axis(table.index.name or "step").reset_index(allow_duplicates=True), out)
    if found is not None and found.convergence.failed:
        raise typer.Exit(NOT_CONVERGED)
