"""Fits on a Dask cluster: the cost of a sweep, the bytes that it moves, and data beyond memory."""

import time
from functools import partial

import numpy as np
import pandas as pd
import psutil

from altmin import completion, mixture

from completion_fit import peer, ratings
from harness import Row


def sweep_cost(fit, data, sweeps=7):
    """The least time between two sweeps, and the bytes that crossed loopback for one."""
    marks = []

    def mark(so_far):
        marks.append((time.perf_counter(), psutil.net_io_counters(pernic=True)["lo"].bytes_sent))
        return so_far.sweeps == sweeps

    fit(data, callback=mark, tol=0)
    seconds, sent = np.diff(marks, axis=0).T
    return seconds.min(), np.median(sent)


def clusters(seed, rows, d=16):
    rng = np.random.default_rng(seed)
    centres = 2 * np.random.default_rng(0).standard_normal((8, d))
    return centres[rng.integers(8, size=rows)] + rng.standard_normal((rows, d))


def lazy_clusters(count, rows, d):
    import dask.array as da

    make = lambda block_id: clusters(block_id[0] + 1, rows, d)  # noqa: E731
    return da.map_blocks(make, chunks=((rows,) * count, (d,)), dtype=float, meta=np.empty((0, 0)))


def band_of_users(band, n_users, n_items, count):
    table = ratings(n_users, n_items, count, 0)
    return table.assign(user=table["user"] + band * n_users)


def lazy_ratings(count, *sizes):
    import dask.dataframe as dd

    return dd.from_map(
        band_of_users, range(count), args=sizes, meta=band_of_users(0, 99, 99, 99)[:0]
    )


def sweeps(data):
    if peer("distributed") is None:
        yield Row("on Dask", yardstick="Dask")
        return
    from altmin.core.cluster import local_client

    for count, d, k in ((12, 32, 16), (20, 12, 40)):
        points = lazy_clusters(count, 500_000, d)
        start = mixture.Model(np.full(k, 1 / k), clusters(0, k, d), [np.eye(d)] * k)
        fit = partial(mixture.fit, start=start, accelerate=False)
        here, _ = sweep_cost(fit, points.compute())
        with local_client(2):
            there, sent = sweep_cost(fit, points)
        size = 8 * k * (d + 1) ** 2
        formula = size * (count + 2 * (2 if 2 * size > 2**18 else count))
        accuracy = f"{sent / 1e6:.2f} MB a sweep; the formula gives {formula / 1e6:.2f}"
        yield Row(
            f"mixture sweep, {len(points):,} × {d}, {k} components",
            there,
            here,
            "two threads",
            at_most=1.5,
            accuracy=accuracy,
        )
    for count, n_users, n_items, rank in ((30, 10_000, 30_000, 64), (24, 40_000, 50_000, 48)):
        table = lazy_ratings(count, n_users, n_items, 2_000_000)
        fit = partial(completion.fit, rank=rank, regularization=10)
        here, _ = sweep_cost(fit, table.compute(scheduler="sync"))
        with local_client(2):
            there, sent = sweep_cost(fit, table)
        formula = (count * n_users + n_items) * (4 * (rank + 1) * (2 + 2) + 8)
        accuracy = f"{sent / 1e6:.0f} MB a sweep; the formula gives {formula / 1e6:.0f}"
        job = f"completion sweep, {2 * count}M ratings, {count * n_users:,} users, rank {rank}"
        yield Row(job, there, here, "two threads", at_most=1.5, accuracy=accuracy)


def quick_ratings(band, count=2_000_000, n_users=5000, n_items=5000):
    """Of rank one, and cheap to make, since every pass makes them again."""
    rng = np.random.default_rng(band)
    users, items = (
        band * n_users + rng.integers(n_users, size=count),
        rng.integers(n_items, size=count),
    )
    values = (users % 7 - 3) * (items % 5 - 2) / 3 + rng.random(count)
    return pd.DataFrame({"user": users, "item": items, "value": values}, copy=False)


def beyond_memory(data):
    if peer("distributed") is None:
        yield Row("beyond memory", yardstick="Dask")
        return
    import dask.dataframe as dd

    from altmin.core.cluster import local_client

    jobs = {
        "mixture, 37.5 million × 16": (
            4.8,
            lambda: mixture.fit(lazy_clusters(150, 250_000, 16), 8),
        ),
        "completion, 200 million ratings": (
            4.8,
            lambda: completion.fit(
                dd.from_map(quick_ratings, range(100)), rank=1, regularization=8, implicit=False
            ),
        ),
    }
    for job, (size, fit) in reversed(jobs.items()):
        with local_client(2, memory_limit="800MB"):
            start, ending = time.perf_counter(), fit().convergence
            accuracy = f"{ending.summary()}, in {time.perf_counter() - start:.0f} s"
        yield Row(
            f"{job}: the workers' combined memory",
            1.6,
            size,
            "the data",
            at_most=0.34,
            accuracy=accuracy,
            accurate=ending.converged,
            unit="GB",
        )
