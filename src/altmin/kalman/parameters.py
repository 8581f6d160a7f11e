"""The free parts of a model's matrices, in blocks.

A covariance's parameters are square roots where they can be, so that a variance of zero is an
ordinary optimum and not a boundary.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from altmin.core.arrays import BoolArray, FloatArray
from altmin.core.errors import InputError, require_choice
from altmin.io.tables import numeric_array
from altmin.kalman.gradients import NOISES, REGRESSIONS, Gradients
from altmin.kalman.matrices import precisions


@dataclass(frozen=True, eq=False)
class Entries:
    """The entries of `start` under `mask`. Those of a covariance are its lower triangle's."""

    name: str
    mask: BoolArray
    start: FloatArray

    def first(self) -> FloatArray:
        return np.asarray(self.start.reshape(self.mask.shape)[self.mask])

    def write(self, values: FloatArray, matrix: FloatArray) -> None:
        matrix.reshape(self.mask.shape)[self.mask] = values
        if self.name in NOISES:
            matrix.T[self.mask] = values

    def gradient(self, values: FloatArray, found: Gradients) -> FloatArray:
        twice = 2 - np.eye(len(self.mask)) if self.name in NOISES else 1
        return np.asarray((found.slopes[self.name] * twice)[self.mask])

    def _metric(self, matrix: FloatArray, found: Gradients) -> FloatArray:
        i, j = np.nonzero(self.mask)
        if self.name in NOISES:
            inverse, halves = precisions(matrix), np.where(i == j, 0.5, 1.0)
            products = (
                inverse[np.ix_(i, i)] * inverse[np.ix_(j, j)]
                + inverse[np.ix_(i, j)] * inverse[np.ix_(j, i)]
            )
            return np.asarray(found.counts[self.name] * products * np.outer(halves, halves))
        precision, moments = found.curvatures[self.name]
        return np.asarray(precision[np.ix_(i, i)] * np.asarray(moments)[np.ix_(j, j)])

    def after_em(self, values: FloatArray, matrix: FloatArray, found: Gradients) -> FloatArray:
        return values + precisions(self._metric(matrix, found)) @ self.gradient(values, found)

    def sizes(self, values: FloatArray, matrix: FloatArray, found: Gradients) -> FloatArray:
        """A change of each parameter that would matter to one step."""
        diagonal = (
            self._metric(matrix, found).diagonal()
            / found.counts[REGRESSIONS.get(self.name, self.name)]
        )
        return np.asarray(np.where(diagonal > 0, diagonal, 1) ** -0.5)

    def rescaled(self, values: FloatArray, factors: FloatArray) -> FloatArray:
        """With a noise's variances multiplied by `factors`."""
        return np.asarray(values * np.sqrt(np.outer(factors, factors))[self.mask])

    def want(self, values: FloatArray, matrix: FloatArray, found: Gradients) -> tuple[float, Any]:
        """By what part the data ask for more variance, and the parameters at a share of that."""
        return 0.0, lambda _: values


@dataclass(frozen=True, eq=False)
class Scale(Entries):
    """A multiple of a covariance's block, by its square root. The covariance may vary in time."""

    @cached_property
    def _rank(self) -> int:
        block = self.start.reshape(-1, *self.mask.shape)[-1] * self.mask
        return max(round(float(np.vdot(precisions(block), block))), 1)

    def _product(self, sums: FloatArray, values: FloatArray) -> float:
        """⟨`sums`, the block at scale 1⟩."""
        if self.start.ndim == 3:
            return float(np.vdot(sums, self.mask) / values[0] ** 2)
        return float(np.vdot(sums, self.start * self.mask))

    def first(self) -> FloatArray:
        return np.ones(1)

    def write(self, values: FloatArray, matrix: FloatArray) -> None:
        np.multiply(self.start, values[0] ** 2, out=matrix, where=self.mask)

    def gradient(self, values: FloatArray, found: Gradients) -> FloatArray:
        return 2 * values * self._product(found.slopes[self.name], values)

    def after_em(self, values: FloatArray, matrix: FloatArray, found: Gradients) -> FloatArray:
        change = values @ self.gradient(values, found) / (found.counts[self.name] * self._rank)
        return np.asarray(values * max(1 + float(change), 1e-6) ** 0.5)

    def sizes(self, values: FloatArray, matrix: FloatArray, found: Gradients) -> FloatArray:
        return np.abs(values)

    def rescaled(self, values: FloatArray, factors: FloatArray) -> FloatArray:
        return np.asarray(values * factors[self.mask.diagonal()].mean() ** 0.5)

    def want(self, values: FloatArray, matrix: FloatArray, found: Gradients) -> tuple[float, Any]:
        curvature = self._product(found.curvatures[self.name], values) or np.inf
        part = 2 * self._product(found.slopes[self.name], values) / curvature
        return part, lambda share: np.sqrt(
            values**2 + share * part * found.counts[self.name] / curvature
        )


@dataclass(frozen=True, eq=False)
class Factor(Entries):
    """A whole block of a covariance, by its Cholesky factor."""

    @cached_property
    def _index(self) -> Any:
        return np.ix_(self.mask.diagonal(), self.mask.diagonal())

    @cached_property
    def _lower(self) -> BoolArray:
        return np.tri(self._index[0].size, dtype=bool)

    def _factor(self, values: FloatArray) -> FloatArray:
        factor = np.zeros(self._lower.shape)
        factor[self._lower] = values
        return factor

    def _of(self, block: FloatArray, ridge: float = 1e-12) -> FloatArray:
        return np.asarray(
            np.linalg.cholesky(block + ridge * np.diag(block.diagonal()))[self._lower]
        )

    def first(self) -> FloatArray:
        block = self.start[self._index]
        is_singular = np.vdot(precisions(block), block) < len(block) - 0.5
        return self._of(block, 1e-3 if is_singular else 0)

    def write(self, values: FloatArray, matrix: FloatArray) -> None:
        factor = self._factor(values)
        matrix[self._index] = factor @ factor.T

    def gradient(self, values: FloatArray, found: Gradients) -> FloatArray:
        return np.asarray(
            (2 * found.slopes[self.name][self._index] @ self._factor(values))[self._lower]
        )

    def after_em(self, values: FloatArray, matrix: FloatArray, found: Gradients) -> FloatArray:
        factor = self._factor(values)
        change = (
            2 * factor.T @ found.slopes[self.name][self._index] @ factor / found.counts[self.name]
        )
        growths, vectors = np.linalg.eigh(change)
        root = factor @ vectors * np.sqrt(np.maximum(1 + growths, 1e-6))
        return self._of(root @ root.T)

    def sizes(self, values: FloatArray, matrix: FloatArray, found: Gradients) -> FloatArray:
        return np.asarray(np.sqrt(matrix[self._index].diagonal())[np.nonzero(self._lower)[0]])

    def rescaled(self, values: FloatArray, factors: FloatArray) -> FloatArray:
        return np.asarray(
            values * np.sqrt(factors[self.mask.diagonal()])[np.nonzero(self._lower)[0]]
        )

    def want(self, values: FloatArray, matrix: FloatArray, found: Gradients) -> tuple[float, Any]:
        curvatures = found.curvatures[self.name][self._index].diagonal()
        units = np.where(curvatures > 0, curvatures, np.inf) ** -0.5
        parts, vectors = np.linalg.eigh(
            2 * found.slopes[self.name][self._index] * np.outer(units, units)
        )
        more = parts[-1] * found.counts[self.name] * np.outer(*[units * vectors[:, -1]] * 2)
        return float(parts[-1]), lambda share: self._of(matrix[self._index] + share * more)


def blocks_of(name: str, form: Any, start: FloatArray | None) -> Iterator[Entries]:
    """`form` is "full", "diagonal", "scale", a mask of the free entries, or `Shared`."""
    if start is None:
        raise InputError(f"`{name}` is free, but the model has none.")
    shape = (len(start), 1) if start.ndim == 1 else start.shape[-2:]
    form = "full" if form is True else form
    if isinstance(form, Shared):
        yield from (Scale(name, mask, start) for mask in form.masks)
        return
    if isinstance(form, str):
        require_choice(f"free[{name!r}]", form, ("full", "diagonal", *["scale"] * (name in NOISES)))
        if form == "scale":
            if not start.any():
                raise InputError(f"`{name}` is zero, so it has no scale to learn.")
            yield Scale(name, np.ones(shape, dtype=bool), start)
            return
    if start.ndim == 3:
        raise InputError(f"`{name}` varies in time, so only a noise's 'scale' can be learned.")
    mask = _mask(name, form, start, shape)
    if name in NOISES:
        yield from _covariance_blocks(name, mask | mask.T, start)
    elif mask.any():
        yield Entries(name, mask, start)


@dataclass(frozen=True)
class Shared:
    """Blocks of a covariance that each have one free multiple."""

    masks: list[BoolArray]


def _mask(name: str, form: Any, start: FloatArray, shape: tuple[int, ...]) -> BoolArray:
    if isinstance(form, str):
        mask = (
            np.ones(shape, dtype=bool) if form == "full" else np.eye(shape[0], shape[1], dtype=bool)
        )
        is_noisy = (
            start.diagonal() > 0 if name in NOISES and start.any() else np.ones(1, dtype=bool)
        )
        return np.asarray(mask & np.outer(is_noisy, is_noisy))
    mask = numeric_array(form, f"The mask for `{name}`")
    if (
        mask.size != start.size
        or mask.shape[: start.ndim] not in (start.shape, ())
        or not np.isin(mask, (0, 1)).all()
    ):
        raise InputError(
            f"The mask for `{name}` must have shape {start.shape}, with True at free entries."
        )
    return mask.astype(bool).reshape(shape)


def _covariance_blocks(name: str, mask: BoolArray, start: FloatArray) -> Iterator[Entries]:
    count, owners = connected_components(mask | (start != 0), directed=False)
    for owner in range(count):
        block = np.outer(owners == owner, owners == owner)
        if mask[block].all():
            yield (Scale if block.sum() == 1 else Factor)(name, block, start)
        elif mask[block].any():
            yield Entries(name, np.tril(mask & block), start)


def free_forms(free: Any) -> Mapping[str, Any]:
    forms = (
        free
        if isinstance(free, Mapping)
        else dict.fromkeys(free if isinstance(free, list | tuple | set) else [free], "full")
    )
    for name in forms:
        require_choice("free", name, (*NOISES, *REGRESSIONS))
    return {name: form for name, form in forms.items() if form is not False}
