"""The tree of commands."""

from pathlib import Path
from typing import Annotated

import typer

import altmin
from altmin.cli import completion, correlation, covariance, kalman, mixture, spatial
from altmin.cli.running import Commands

app = typer.Typer(
    cls=Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(spatial.app, name="spatial")
app.add_typer(covariance.app, name="covariance")
app.add_typer(correlation.app, name="correlation")
app.add_typer(mixture.app, name="mixture")
app.add_typer(kalman.app, name="kalman")
app.add_typer(completion.app, name="completion")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"altmin {altmin.__version__}")
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Covariances, correlations, mixtures, Kalman filters, completion. Try `altmin demo`."""


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="The folder for its files.")] = Path("altmin-demo"),
    seed: Annotated[int, typer.Option(min=0, help="Which network to simulate.")] = 0,
) -> None:
    """Simulate a station network with gaps, fit it, and draw the fit against the truth."""
    from altmin.experiments import demo

    result = demo.run(out, seed)
    print(result.model.summary())
    print(
        f"\nAt every pair of sites, the fitted curve is within {result.error:.1%} of the variance "
        f"of the true one:\nsee {result.figure}. The true nugget is {demo.TRUE_NUGGET}; a fitted "
        "one also holds the variation\nover distances shorter than any between the sites."
        "\n\nThe two input files show the formats. To fit them yourself:"
        f"\n  altmin spatial fit {result.observations} --sites {result.sites}"
    )
