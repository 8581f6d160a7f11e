"""The files of `altmin completion`: ratings, pairs, and lists of ids."""

from pathlib import Path
from typing import Any

from altmin.cli.inputs import reading_options
from altmin.core.errors import InputError

#: How programs write a missing id. Other spellings, such as "None", may be names.
_NO_ID = ["NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"]


def read_records(
    path: Path, reading: dict[str, Any], roles: dict[str, Any], model: Any = None
) -> Any:
    """With the ids as they are written. For a `model` that only predicts, so is everything else."""
    from altmin.completion.roles import roles_in
    from altmin.io.reader import read_table

    places: list[int] = []

    def verbatim(frame: Any) -> Any:
        found = roles_in(frame, roles if model is None else model.names_in(frame, **roles))
        places.extend([found["user"], found["item"]])
        return places if "value" in roles else range(frame.shape[1])

    table = read_table(path, records=True, text=verbatim, **reading_options(reading))
    for place in (own for own in places if table.dtypes.iloc[own].kind == "O"):
        ids = table.iloc[:, place]
        table.isetitem(place, ids.mask(ids.isin(_NO_ID)).array)
    return table


def id_files(*lists: str | None) -> list[Path | None]:
    return [Path(own) for own in lists if own and len(own) < 250 and Path(own).is_file()]


def read_ids(listed: str | None, column: str | None) -> list[str] | None:
    """From a,b,c or from a file, whose first row may name the `column`."""
    if listed is None:
        return None
    if not id_files(listed):
        if Path(listed).suffix.lower() in (".csv", ".tsv", ".txt"):
            raise InputError(f"There is no file {listed}.")
        return listed.split(",")
    if not Path(listed).read_bytes().strip():
        return []
    from altmin.completion.roles import names_ids
    from altmin.io.labels import find_labels, label_texts
    from altmin.io.reader import read_table

    def cells(separator: str | None) -> Any:
        return read_table(
            listed,
            header=False,
            separator=separator,
            decimal=".",
            text=lambda own: range(own.shape[1]),
        )

    # Ids such as titles hold spaces, which must not be taken for separators.
    table = cells("\t")
    is_split = table.iloc[:, 0].astype(str).str.contains("[,;|]").mean() > 0.5
    if is_split and not listed.lower().endswith(".txt"):
        table = cells(None)
    # A fit to a file with no header has numbers for names, and those could be ids.
    is_named = column is not None and not str(column).isdecimal()
    place = int(find_labels([column], table.iloc[0])[0]) if is_named else -1
    ids = label_texts(table.iloc[:, max(place, 0)])
    return [own for own in (ids[1:] if place >= 0 or names_ids(ids[0]) else ids) if own]
