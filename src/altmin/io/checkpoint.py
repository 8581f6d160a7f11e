"""The state of a long fit on disk, from which the same call goes on."""

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from altmin.core.convergence import Controls
from altmin.core.errors import InputError
from altmin.io.archive import read_archive, write_archive
from altmin.io.output import check_outputs

Saved = tuple[Mapping[str, Any], Mapping[str, Any]]
#: Writing takes at most this share of a fit's time.
_SHARE = 0.1


class Checkpoint:
    """`job` describes the data and the options. `saved` is an earlier run's header and arrays."""

    def __init__(self, path: str | PathLike[str] | None, kind: str, job: Callable[[], Any]) -> None:
        self._path, self._kind, self._due = path, f"checkpoint of {kind}", 0.0
        self.saved: Saved | None = None
        if path is None:
            return
        if not isinstance(path, str | PathLike):
            raise InputError(f"`checkpoint` is {path!r}, but must be the name of a file.")
        check_outputs([Path(path)], [])
        self._job = json.dumps(job(), default=repr)
        if Path(path).exists():
            found, header, arrays = read_archive(path)
            if (found, header.get("job")) != (self._kind, self._job):
                raise InputError(
                    f"{path} is not a checkpoint of this fit: its data or options differ. Remove "
                    "it, or name another file."
                )
            self.saved = header, arrays

    def watching(self, controls: Controls, pack: Callable[[Any], Saved]) -> Controls:
        """`controls` that write what `pack` makes of the state after a sweep."""
        if (path := self._path) is None:
            return controls

        def write(state: Any) -> None:
            if (now := time.monotonic()) >= self._due:
                header, arrays = pack(state)
                write_archive(path, self._kind, {**header, "job": self._job}, arrays)
                self._due = now + (time.monotonic() - now) / _SHARE

        return replace(controls, watch=write)
