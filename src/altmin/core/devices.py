"""Arrays of any library that follows the Array API standard: NumPy, PyTorch, CuPy and others."""

from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from array_api_compat import array_namespace, device, is_array_api_obj, is_torch_array

from altmin.core.chunks import is_lazy
from altmin.core.resources import require_memory

Array: TypeAlias = Any


def namespace(array: Array) -> Any:
    """The functions for `array`. NumPy's own follow the standard, and are quicker to load."""
    return np if isinstance(array, np.ndarray | np.generic) else array_namespace(array)


def on_host(array: Any) -> Any:
    """An array of another library as a NumPy array. Anything else stays as it is."""
    if isinstance(array, np.ndarray | np.generic) or not is_array_api_obj(array):
        return array
    if is_lazy(array):
        require_memory(2 * array.nbytes, "Reading a Dask array whole")
        return array.compute()
    if is_torch_array(array):
        return array.detach().cpu().numpy()
    return np.from_dlpack(array, device="cpu")


@dataclass(frozen=True)
class Place:
    """Where arrays live: their library and their device."""

    xp: Any = np
    device: Any = None

    @classmethod
    def of(cls, array: object) -> Self:
        """A Dask array counts as on the host, since Dask has no eigendecomposition."""
        if isinstance(array, np.ndarray) or is_lazy(array) or not is_array_api_obj(array):
            return cls()
        return cls(array_namespace(array), device(array))

    def put(self, array: Any) -> Array:
        return None if array is None else self.xp.asarray(array, device=self.device)


def identity_like(matrix: Array) -> Array:
    return namespace(matrix).eye(matrix.shape[0], dtype=matrix.dtype, device=device(matrix))


def inner(left: Array, right: Array) -> float:
    """The sum of the products of all entries."""
    xp = namespace(left)
    return float(xp.reshape(left, (-1,)) @ xp.reshape(right, (-1,)))


def norm(array: Array) -> float:
    return float(inner(array, array) ** 0.5)


def clipped(array: Array, lower: Array, upper: Array) -> Array:
    xp = namespace(array)
    return xp.minimum(xp.maximum(array, lower), upper)


def is_positive_definite(matrix: Array) -> bool:
    """For any library. `core.cholesky.is_definite` has a margin, but loads SciPy and Numba."""
    xp = namespace(matrix)
    try:
        # Some libraries raise, each its own error, and the others return NaN.
        return bool(xp.all(xp.linalg.diagonal(xp.linalg.cholesky(matrix)) > 0))
    except (np.linalg.LinAlgError, getattr(xp.linalg, "LinAlgError", np.linalg.LinAlgError)):
        return False
