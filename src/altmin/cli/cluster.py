"""The options that put a command on a Dask cluster, and the tables that it then reads lazily."""

import signal
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from altmin.cli.options import with_options
from altmin.core.chunks import require_dask
from altmin.core.errors import InputError, warn

_PANEL = "Large data (needs Dask)"


def _option(text: str, **limits: Any) -> Any:
    return typer.Option(help=text, rich_help_panel=_PANEL, show_default=False, **limits)


Checkpoint = Annotated[Path | None, _option("Save progress here, and go on from it if it exists.")]
with_cluster = with_options(
    workers=Annotated[int | None, _option("Start this many worker processes here.", min=1)],
    scheduler=Annotated[str | None, _option("Join the Dask cluster at this address.")],
)


def _ignore_interrupts() -> None:
    """Ctrl-C reaches the workers too, and each would print a traceback. They end with us anyway."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def joined(given: dict[str, Any]) -> Iterator[None]:
    """While any cluster that the options ask for is Dask's default."""
    workers, address = given["workers"], given["scheduler"]
    if workers is None and address is None:
        yield
        return
    if workers is not None and address is not None:
        raise InputError("Give --workers or --scheduler, not both.")
    require_dask("A cluster")
    from distributed import Client, KilledWorker

    from altmin.core.cluster import local_client

    try:
        client = Client(address, timeout=10) if workers is None else local_client(workers)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler: {error}") from error
    with client:
        if workers is not None:
            client.run(_ignore_interrupts)
        elif not client.nthreads():
            warn(f"The cluster at {address} has no workers. Waiting for one.", UserWarning)
        try:
            yield
        except (CancelledError, KilledWorker) as error:
            raise InputError(
                "The cluster went away, or its workers kept dying, which is most often for lack of "
                "memory. Smaller Parquet files need less."
            ) from error


def table_at(path: Path, given: dict[str, Any], read: Callable[[], Any]) -> Any:
    """A folder of Parquet files lazily, or what `read` gives: in chunks, if there is a cluster."""
    if path.is_dir():
        from altmin.io.reader import read_folder

        return read_folder(path, given["missing"] or ())
    table = read()
    if given["workers"] is None and given["scheduler"] is None:
        return table
    import dask
    import dask.dataframe
    import pandas as pd

    from altmin.core.cluster import worker_count

    with dask.config.set({"dataframe.convert-string": False}):
        return dask.dataframe.from_pandas(pd.DataFrame(table), 2 * worker_count(), sort=False)
