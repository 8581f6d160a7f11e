"""Data in pieces, and functions of each piece. `core.cluster` has the same for pieces on Dask."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from altmin.core.errors import InputError


def is_lazy(data: object) -> bool:
    """Whether `data` is a Dask array, data frame or series."""
    return type(data).__module__.partition(".")[0] in ("dask", "dask_expr")


def require_dask(purpose: str) -> None:
    try:
        import dask.dataframe  # noqa: F401
        import distributed  # noqa: F401
    except ImportError as error:
        raise InputError(f"{purpose} needs Dask. Install it: pip install 'altmin[dask]'") from error


class Chunks:
    """In memory. A function gets a piece, its entry of any list `beside`, and the `shared` rest."""

    def __init__(self, pieces: Iterable[Any]) -> None:
        self.pieces = list(pieces)

    def __len__(self) -> int:
        return len(self.pieces)

    def each(
        self, function: Callable[..., Any], *shared: Any, beside: Sequence[Any] | None = None
    ) -> list[Any]:
        """The results, here."""
        if beside is None:
            return [function(piece, *shared) for piece in self.pieces]
        return [function(*pair, *shared) for pair in zip(self.pieces, beside, strict=True)]
