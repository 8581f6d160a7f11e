"""The covariance structures of Celeux and Govaert (1995).

A covariance is volume × orientation × shape × orientationᵀ. A code says for volume, shape and
orientation in turn whether the components' are Equal, Variable, or the Identity.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from altmin.core.errors import InputError, require_choice

CODES = (
    *("EII", "VII", "EEI", "VEI", "EVI", "VVI"),
    *("EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV"),
)
_NAMES = {"full": "VVV", "tied": "EEE", "diag": "VVI", "spherical": "VII", "E": "EII", "V": "VII"}
IDENTITY, EQUAL, VARIABLE = range(3)


@dataclass(frozen=True)
class Structure:
    code: str

    @classmethod
    def named(cls, name: Any) -> Self:
        require_choice("covariance", name, ("auto", *_NAMES, *CODES))
        return cls(_NAMES.get(name, name))

    @classmethod
    def free(cls, is_diagonal: bool) -> Self:
        """The structure that leaves given covariances as they are."""
        return cls("VVI" if is_diagonal else "VVV")

    @property
    def parts(self) -> tuple[int, ...]:
        return tuple(map("IEV".index, self.code))

    @property
    def is_diagonal(self) -> bool:
        return self.code[2] == "I"

    @property
    def needs_axes(self) -> bool:
        """Whether the M-step has to take the covariances apart."""
        return self.code not in ("VVV", "EEE", "VVI", "EEI")

    def n_parameters(self, k: int, d: int) -> int:
        """Those of the covariances of `k` components in `d` dimensions."""
        sizes = (1, d - 1, d * (d - 1) // 2)
        return sum(size * (0, 1, k)[part] for size, part in zip(sizes, self.parts, strict=True))

    def describe(self) -> str:
        volume, shape, orientation = (("", "equal", "variable")[part] for part in self.parts)
        words = [f"{volume} volume", f"{shape} shape" if shape else "spherical"]
        words += [f"{orientation} orientation" if orientation else "diagonal"] * bool(shape)
        return f"{self.code} ({', '.join(words)})"


def structures_for(option: str | Sequence[str], d: int) -> list[Structure]:
    """Those that `covariance` names. For "auto", the two whose fits start the others are first."""
    if isinstance(option, str) and option == "auto":
        option = ("VII", "EII") if d == 1 else ("VVV", "EEE", *CODES[::-1])
    names = list(option) if isinstance(option, list | tuple) else [option]
    if not names or "auto" in names:
        raise InputError("`covariance` must be 'auto', or name one structure or more.")
    return list(dict.fromkeys(map(Structure.named, names)))
