"""Writing files so that a failure leaves the earlier one whole."""

import os
import secrets
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from altmin.core.arrays import FloatArray
from altmin.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

TABLE_FORMATS = (".csv", ".tsv", ".parquet")
_STOPS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def atomic_file(path: str | PathLike[str]) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` only once it is complete."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file.")
    draft = _draft_beside(target)
    with _writing(path, lambda: draft.unlink(missing_ok=True)):
        with draft.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


@contextmanager
def atomic_folder(path: str | PathLike[str]) -> Iterator[Path]:
    """A new folder for `part-*.parquet` files, which may replace only another such."""
    target = Path(path).resolve()
    require_parts_only(target)
    draft = _draft_beside(target)
    earlier, dropped = draft.with_suffix(".old"), draft.with_suffix(".dropped")

    def tidy() -> None:
        if earlier.exists() and not target.exists():
            earlier.rename(target)
        if draft.exists():
            draft.rename(dropped)  # Out of the reach of workers that are still writing.
        for folder in (earlier, dropped):
            shutil.rmtree(folder, ignore_errors=True)

    with _writing(path, tidy):
        draft.mkdir()
        try:
            yield draft
        except InputError as error:
            raise InputError(str(error).replace(str(draft), str(path))) from error
        if target.exists():
            target.rename(earlier)
        draft.rename(target)


def _draft_beside(target: Path) -> Path:
    return target.with_name(f".altmin-{secrets.token_hex(6)}.tmp")


@contextmanager
def _writing(path: str | PathLike[str], tidy: Callable[[], None]) -> Iterator[None]:
    """Call `tidy` at the end, even if that is a signal which ends the process with no exception."""

    def stop(number: int, _: object) -> None:
        tidy()
        os.write(2, f"Interrupted while writing {path}. No part-written file is left.\n".encode())
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    is_main = threading.current_thread() is threading.main_thread()
    fatal = [own for own in _STOPS if is_main and signal.getsignal(own) is signal.SIG_DFL]
    try:
        for number in fatal:
            signal.signal(number, stop)
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            tidy()
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


def require_parts_only(folder: Path) -> None:
    is_ours = folder.is_dir() and all(own.match("part-?????.parquet") for own in folder.iterdir())
    if folder.exists() and not is_ours:
        raise InputError(f"Cannot write the folder {folder}: something else is there.")


def table_format(path: Path) -> str:
    if (ending := path.suffix.lower()) not in TABLE_FORMATS:
        raise InputError(f"Cannot write {path}: a table's name must end in .csv, .tsv or .parquet.")
    return ending


def write_table(table: "pd.DataFrame", path: Path | None, *, header: bool = True) -> None:
    """Write `table` without its index to `path`, or as CSV to standard output."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    ending = ".csv" if path is None else table_format(path)
    if ending == ".parquet" and path is not None:
        with atomic_file(path) as stream:
            table.rename(columns=str).to_parquet(stream, index=False)
        return
    # Arrow writes numbers ten times sooner than pandas, but quotes all text or none.
    columns = [
        pa.array(column if column.dtype.kind in "fiu" else _inert(column), from_pandas=True)
        for _, column in table.items()
    ]
    texts = (column for column in columns if column.type in (pa.string(), pa.large_string()))
    is_quoted = any(pc.any(pc.match_substring_regex(own, r'[,\t"\r\n]')).as_py() for own in texts)
    separator = "\t" if ending == ".tsv" else ","
    options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style="needed" if is_quoted else "none"
    )
    with nullcontext(sys.stdout.buffer) if path is None else atomic_file(path) as stream:
        if header:
            names = _inert(table.columns.to_series()).to_frame().T
            names.to_csv(stream, index=False, header=False, sep=separator, lineterminator="\n")
        pyarrow.csv.write_csv(
            pa.table(columns, list(map(str, range(len(columns))))), stream, options
        )


def write_parts(table: Any, path: Path) -> int:
    """Write a Dask data frame as a folder of Parquet files, and count its rows."""
    from altmin.core.cluster import LazyChunks

    def write(piece: Any, file: Path) -> int:
        write_table(piece, file)
        return len(piece)

    chunks = LazyChunks.of(table)
    with atomic_folder(path) as folder:
        files = [folder / f"part-{k:05}.parquet" for k in range(len(chunks))]
        return sum(chunks.each(write, beside=files))


def write_matrix(values: FloatArray, labels: "pd.Index[Any] | None", path: Path) -> None:
    """Write a square matrix so that it reads back the same, with or without labels."""
    import pandas as pd

    table = pd.DataFrame(values, columns=labels)
    if labels is not None:
        table.insert(0, "", labels)
    write_table(table, path, header=labels is not None)


def _inert(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    """As text. An apostrophe keeps a spreadsheet from running it as a formula."""
    from altmin.io.cells import as_utf8

    with as_utf8(cells.name):
        texts = cells.astype(str).where(cells.notna())
    is_number = texts.str.fullmatch(r"-[\d.]+", na=False)
    is_formula = texts.str.match(r"[=+@\t\r-]", na=False) & ~is_number
    return texts.mask(is_formula, "'" + texts[is_formula])


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work is done, an output that would fail or destroy another file in use."""
    taken = {path: "an input" for path in inputs if path is not None}
    for output in filter(None, outputs):
        if not output.resolve().parent.is_dir():
            raise InputError(f"Cannot write {output}: there is no folder {output.parent}.")
        for other, role in taken.items():
            if other.is_dir() and output.resolve().is_relative_to(other.resolve()):
                raise InputError(f"Cannot write {output}: the folder {other} is {role}.")
            exist = output.exists() and other.exists()
            if output.samefile(other) if exist else output.resolve() == other.resolve():
                raise InputError(f"Cannot write {output}: it is also {role}.")
        taken[output] = "another output"
