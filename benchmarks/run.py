"""Print one table of altmin's speed and accuracy beside its peers'."""

import argparse
from pathlib import Path

import correlation_repair
import covariance_fit
import spatial_use
import startup

import completion_fit
import kalman_filter
import mixture_fit
import on_dask
import own_problems
import spatial_fit

GROUPS = {
    "networks": spatial_fit.networks,
    "large": spatial_fit.large,
    "gaps": spatial_use.gaps,
    "kriging": spatial_use.kriging,
    "likelihood": covariance_fit.likelihood,
    "norms": covariance_fit.least_squares,
    "correlation": correlation_repair.rows,
    "sweeps": mixture_fit.sweeps,
    "mixtures": mixture_fit.whole_fits,
    "choice": mixture_fit.choices,
    "kalman": kalman_filter.passes,
    "tracking": kalman_filter.tracking,
    "batches": kalman_filter.batches,
    "learning": kalman_filter.learning,
    "implicit": completion_fit.implicit_sweeps,
    "ratings": completion_fit.explicit_fits,
    "real": completion_fit.real_ratings,
    "huge": completion_fit.huge,
    "own": own_problems.rows,
    "cluster": on_dask.sweeps,
    "spilled": on_dask.beyond_memory,
    "startup": startup.rows,
}
HEADER = ["job", "altmin", "beside", "ratio", "target", "met", "accuracy (altmin, peer)"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}; all by default")
    parser.add_argument(
        "--data",
        type=Path,
        default=Path(__file__).parents[2] / "shared" / "data",
        help="the folder of real data sets, laid out as docs/speed.md says",
    )
    arguments = parser.parse_args()
    for cells in (HEADER, ["---"] * len(HEADER)):
        print("|", " | ".join(cells), "|")
    for group in arguments.groups or GROUPS:
        for row in GROUPS[group](arguments.data):
            print("|", " | ".join(row.cells()), "|", flush=True)


if __name__ == "__main__":
    main()
