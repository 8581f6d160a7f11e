"""Labels match by their text: 7 matches "7", but not "007"."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from altmin.core.arrays import IntArray
from altmin.core.errors import InputError, listing


def label_text(label: object) -> str:
    """The text of a label. A missing one is empty."""
    if isinstance(label, str):
        # macOS and Windows spell an accent with different characters.
        return unicodedata.normalize("NFC", label.strip())
    if isinstance(label, float | np.floating):
        # pandas and spreadsheets hold whole numbers as floats.
        return "" if np.isnan(label) else str(label).removesuffix(".0")
    if label is None or label is pd.NA or label is pd.NaT:
        return ""
    return str(label).removesuffix(" 00:00:00")


def label_texts(labels: Iterable[object]) -> list[str]:
    return [label_text(label) for label in _listed(labels)]


def find_labels(wanted: Iterable[object], among: Iterable[object]) -> IntArray:
    """The position of each `wanted` label, or −1. Letter case counts only where it has to."""
    texts, known = label_texts(wanted), label_texts(among)
    exact = {text: position for position, text in enumerate(known)}
    found = [exact.get(text, -1) for text in texts]
    if -1 in found:
        ours, theirs = (Counter(text.casefold() for text in side) for side in (texts, known))
        loose = {text.casefold(): position for position, text in enumerate(known)}
        for i, key in enumerate(text.casefold() for text in texts):
            if ours[key] == theirs[key] == 1:
                found[i] = loose[key]
    return np.array(found, dtype=np.intp)


def column_positions(
    wanted: Sequence[Any], among: Iterable[object], subject: str = "There is"
) -> list[int]:
    """The position of each `wanted` column. One that is absent is refused."""
    positions = find_labels(wanted, among)
    if (positions < 0).any():
        absent = np.array(label_texts(wanted))[positions < 0]
        raise InputError(f"{subject} no column {listing(absent)}, only {listing(among)}.")
    return [int(position) for position in positions]


def storable_labels(labels: Iterable[object]) -> list[int | str]:
    """Labels for JSON: whole numbers stay numbers, and the rest become their text."""
    return [label if type(label) is int else label_text(label) for label in _listed(labels)]


def require_distinct(labels: Iterable[object], what: str) -> None:
    """Refuse labels that repeat, since they could not be matched."""
    if repeated := [text for text, count in Counter(label_texts(labels)).items() if count > 1]:
        raise InputError(f"The {what} label {listing(repeated)} appears more than once.")


@functools.lru_cache(maxsize=2**14)
def plain_name(header: str) -> str:
    """A header without its case, spacing, punctuation or bracketed unit."""
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", header.casefold())


def columns_named(frame: pd.DataFrame, names: Sequence[str]) -> list[Any]:
    """The columns of `frame` that go by one of `names`, in the order of `names`."""
    rank = {plain_name(name): place for place, name in enumerate(names)}
    plain = {column: plain_name(str(column)) for column in frame.columns.tolist()}
    return sorted((name for name in plain if plain[name] in rank), key=lambda c: rank[plain[c]])


def renamed(frame: Any, name: str, role: str) -> pd.DataFrame:
    """`frame` with its column `name` called `role`, in place of any column called that before."""
    frame = pd.DataFrame(frame)
    if not (chosen := columns_named(frame, (name,))):
        raise InputError(f"There is no column {name!r}, only {listing(frame.columns)}.")
    others = [column for column in columns_named(frame, (role,)) if column != chosen[0]]
    return pd.DataFrame(frame.drop(columns=others).rename(columns={chosen[0]: role}))


def _listed(labels: Iterable[object]) -> Iterable[object]:
    # An index is slow to iterate over, and its list holds plain Python values.
    return labels.tolist() if isinstance(labels, pd.Index) else labels
