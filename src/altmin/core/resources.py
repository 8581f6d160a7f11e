"""How much of the machine a fit may use: memory and BLAS threads."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from altmin.core.errors import InputError

_ALWAYS_FITS = 2**27
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_memory() -> int:
    """The bytes that this process can still allocate."""
    import psutil

    process = psutil.Process()
    limits = [psutil.virtual_memory().available]
    if _CONTAINER_LIMIT.exists() and (limit := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        limits.append(int(limit) - process.memory_info().rss)
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(cap - process.memory_info().vms)
    return max(min(limits), 0)


def require_memory(n_bytes: float, purpose: str) -> None:
    """Refuse at once a job that would run out of memory later."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (available := available_memory()):
        raise InputError(
            f"{purpose} needs about {n_bytes / 1e9:,.1f} GB of memory, "
            f"but {available / 1e9:,.1f} GB is available."
        )


@functools.cache
def _blas_pools() -> Any:
    import scipy.linalg  # noqa: F401  Only the pools of loaded libraries are found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def blas_threads_for(order: int, threaded_from: int = 400) -> Iterator[None]:
    """Keep BLAS on one thread while it works on matrices too small to repay waking more."""
    with _blas_pools().limit(limits=1) if order < threaded_from else nullcontext():
        yield


def blas_thread_count() -> int:
    pools = _blas_pools().lib_controllers
    return int(min((pool.num_threads for pool in pools), default=os.cpu_count() or 1))
