"""Pieces of data that Dask computes and keeps. Dask does all of the scheduling.

Every piece can be computed again from its source, so a worker may die at any time.
"""

import logging
import pickle
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from functools import cached_property
from itertools import cycle
from operator import itemgetter
from typing import Any, Self

import dask
import distributed
import numpy as np
import pandas as pd
from dask.delayed import Delayed, delayed

from altmin.core.chunks import Chunks
from altmin.core.errors import InputError
from altmin.core.resources import available_memory

#: Arguments above this many bytes go straight to the workers, and not through the scheduler.
_LARGE = 2**18
_ATTEMPTS, _FAN_IN = 5, 8


class _Box:
    """Keeps Dask from searching a value for tasks, and tells it the size, so that it can spill."""

    def __init__(self, value: Any) -> None:
        self.value = value

    @cached_property
    def size(self) -> int:
        buffers: list[pickle.PickleBuffer] = []
        rest = distributed.protocol.pickle.dumps(
            self.value, buffer_callback=buffers.append, protocol=5
        )
        return len(rest) + sum(memoryview(own).nbytes for own in buffers)

    def __sizeof__(self) -> int:
        return self.size


def _opened(value: Any) -> Any:
    return value.value if isinstance(value, _Box) else value


def _apply(job: _Box, *pieces: Any) -> _Box:
    function, shared = job.value
    return _Box(function(*map(_opened, pieces), *shared))


def _size(piece: _Box) -> int:
    return piece.size


def _client() -> Any:
    try:
        return distributed.default_client()
    except ValueError:
        return None


def _computed(*tasks: Any) -> Any:
    # With no cluster, one piece at a time bounds the memory, and our kernels use the cores.
    return dask.compute(*tasks, scheduler=_client() or "sync", optimize_graph=False)


def _sent(client: Any, boxes: list[_Box], home: tuple[str, ...]) -> Any:
    """To one worker, within a time limit: Dask's broadcast never returns if a worker dies in it."""
    options = {"workers": list(home), "hash": False, "direct": True, "asynchronous": True}
    seconds = 5 + sum(box.size for box in boxes) / 5e6
    return client.sync(lambda: client.scatter(boxes, **options), callback_timeout=seconds)


class LazyChunks(Chunks):
    """`pieces` are delayed. Once kept on a cluster, they have `futures` too."""

    def __init__(self, pieces: Any, futures: Sequence[Any] = ()) -> None:
        super().__init__(pieces)
        self.futures = futures

    @classmethod
    def of(cls, data: Any) -> Self:
        """The runs of rows of a Dask array, data frame or series."""
        if isinstance(data, Delayed) or not getattr(data, "ndim", 0):
            raise InputError("On Dask, the data must be an array or a data frame that has rows.")
        if hasattr(data, "chunks"):
            if np.prod(data.numblocks[1:]) > 1:
                data = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
            return cls(data.to_delayed().ravel())
        return cls(data.to_delayed())

    def map(
        self, function: Callable[..., Any], *shared: Any, beside: Sequence[Any] | None = None
    ) -> Self:
        """The results, left where they are made."""
        job = delayed(_Box((function, shared)))
        others = (
            [()] * len(self)
            if beside is None
            else [(own if dask.is_dask_collection(own) else _Box(own),) for own in beside]
        )
        return type(self)(
            delayed(_apply)(job, piece, *own)
            for piece, own in zip(self.pieces, others, strict=True)
        )

    def each(
        self, function: Callable[..., Any], *shared: Any, beside: Sequence[Any] | None = None
    ) -> list[Any]:
        if not self.futures:
            return [
                box.value for box in _computed(*self.map(function, *shared, beside=beside).pieces)
            ]
        # Unlike the pieces, what was sent from here is lost with its worker.
        for attempt in range(1, _ATTEMPTS):
            try:
                return self._submitted(_Box((function, shared)), beside)
            except (CancelledError, OSError):
                time.sleep(attempt)
        return self._submitted(_Box((function, shared)), beside)

    def _submitted(self, job: _Box, beside: Sequence[Any] | None) -> list[Any]:
        client = self.futures[0].client
        jobs: list[Any] = [job] * len(self)
        boxes: list[Any] = [_Box(own) for own in beside or ()]
        if job.size + sum(box.size for box in boxes) > _LARGE:
            distributed.wait(self.futures)
            holders = client.who_has(self.futures)
            homes = [tuple(holders.get(own.key, ()))[:1] for own in self.futures]
            for home in set(homes) - {()}:
                places = [k for k, own in enumerate(homes) if own == home]
                shared, *sent = _sent(client, [job, *(boxes[k] for k in places if boxes)], home)
                for k in places:
                    jobs[k] = shared
                for k, future in zip(places, sent, strict=False):
                    boxes[k] = future
        arguments = jobs, self.futures, *([boxes] if boxes else [])
        results = client.gather(client.map(_apply, *arguments, pure=False), direct=True)
        return [box.value for box in results]

    def folded(self, combine: Callable[..., Any]) -> Any:
        """`combine(*pieces)`, a few at a time, so that only the result comes here."""
        level, job = self.pieces, delayed(_Box((combine, ())))
        while True:
            level = [
                delayed(_apply)(job, *level[k : k + _FAN_IN]) for k in range(0, len(level), _FAN_IN)
            ]
            if len(level) == 1:
                return _computed(*level)[0].value

    def regrouped(self, count: int, join: Callable[..., Any]) -> Self:
        """Each piece is a list of `count` parts. New piece k is `join(k, *the parts k)`."""
        picks = [delayed(_Box((itemgetter(k), ()))) for k in range(count)]
        # A list is taken apart at once. Spilled whole, it would be read back for every part.
        with dask.annotate(priority=100):
            parts = [[delayed(_apply)(pick, own) for own in self.pieces] for pick in picks]
        return type(self)(delayed(_apply)(_Box((join, ())), k, *own) for k, own in enumerate(parts))

    def where(self, is_kept: Any) -> Self:
        chosen = np.flatnonzero(is_kept).tolist()
        return type(self)(
            [self.pieces[k] for k in chosen], self.futures and [self.futures[k] for k in chosen]
        )

    def kept(self) -> Self:
        """Computed once, and dealt out evenly. With no cluster, only if they fit in memory."""
        if (client := _client()) is None:
            if 3 * len(self) * _computed(delayed(_size)(self.pieces[0]))[0] > available_memory():
                return self
            return type(self)(map(delayed, _computed(*self.pieces)))
        client.wait_for_workers(1)
        homes, placed = cycle(sorted(client.nthreads())), []
        for piece in self.pieces:
            with dask.annotate(workers=next(homes), allow_other_workers=True):
                placed.append(delayed(_apply)(_Box((_opened, ())), piece))
        futures = client.compute(placed, optimize_graph=False)
        distributed.wait(futures)
        if failed := [own for own in futures if own.status == "error"]:
            failed[0].result()
        return type(self)(futures, futures)

    def stacked(
        self, function: Callable[[Any], Any], lengths: Sequence[Any], example: Any, axis: int = 0
    ) -> Any:
        """`function` of each piece, as one Dask object like `example`, of these `lengths`."""
        parts = [delayed(_opened)(own) for own in self.map(function).pieces]
        if isinstance(example, pd.DataFrame):
            from dask.dataframe import from_delayed

            # With `verify_meta=False`, Dask would lose track of the parts in the result's `values`.
            return from_delayed(parts, meta=example.iloc[:0])
        from dask import array

        shapes = ((*example.shape[:axis], own, *example.shape[axis + 1 :]) for own in lengths)
        blocks = [
            array.from_delayed(own, shape, example.dtype)
            for own, shape in zip(parts, shapes, strict=True)
        ]
        return array.concatenate(blocks, axis, allow_unknown_chunksizes=True)


def worker_count() -> int:
    """The threads of the cluster, or 1."""
    return 1 if (client := _client()) is None else max(sum(client.nthreads().values()), 1)


def local_client(workers: int, **options: Any) -> Any:
    """Single-threaded worker processes that listen on loopback alone, status pages included."""
    return distributed.Client(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address=None,
        silence_logs=logging.ERROR,
        **options,
    )
