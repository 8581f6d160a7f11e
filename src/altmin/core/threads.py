"""Compiled kernels on several cores. They release the interpreter, so plain threads will do."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

from numba import config

from altmin.core.resources import blas_thread_count

T = TypeVar("T")
#: A thread takes about as long to wake as this many multiplications.
_LEAST_WORK = 5e6


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(config.NUMBA_NUM_THREADS, "altmin")


def thread_count() -> int:
    """No more than BLAS may use, so `OMP_NUM_THREADS` and threadpoolctl limit both."""
    return min(int(config.NUMBA_NUM_THREADS), blas_thread_count())


def in_parts(task: Callable[[int, int], T], count: int, work: float) -> list[T]:
    """`task(first, end)` over `range(count)`, in as many parts as `work` multiplications repay."""
    parts = int(min(count, work / _LEAST_WORK))
    if parts < 2 or (parts := min(parts, thread_count())) < 2:
        return [task(0, count)]
    own, *others = pairwise(count * part // parts for part in range(parts + 1))
    futures = [_pool(os.getpid()).submit(task, *bounds) for bounds in others]
    return [task(*own), *(future.result() for future in futures)]
