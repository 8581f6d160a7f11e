"""Matrix completion beside irspack, implicit, LIBMF, cmfrec and Surprise."""

import contextlib
import importlib
import io
import math
import multiprocessing
import resource
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from threadpoolctl import threadpool_limits

import altmin
from altmin import completion
from altmin.core.threads import thread_count

from harness import Row, race

THREADS = thread_count()


def peer(name):
    with contextlib.suppress(ImportError), quietly():
        return importlib.import_module(name)


@contextlib.contextmanager
def quietly():
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        yield


def ratings(n_users, n_items, count, seed, rank=16, implicit=False):
    """Users of log-normal activity, items of Zipf popularity, and tastes of falling strength."""
    rng = np.random.default_rng(seed)
    activity, fame = rng.lognormal(0, 1, n_users), (rng.permutation(n_items) + 20.0) ** -0.9
    strengths = np.arange(1, rank + 1) ** -0.5
    left = (rng.standard_normal((n_users, rank)) * strengths * 0.4).astype(np.float32)
    right = rng.standard_normal((n_items, rank), np.float32)
    biases = rng.normal(0, 0.4, n_users), rng.normal(0, 0.4, n_items)
    columns = [np.empty(count, kind) for kind in (np.int32, np.int32, np.float32)]
    # A band of users at a time, so that making the data takes no more memory than holding them.
    n_bands = count // 2_000_000 + 1
    for band in range(n_bands):
        own, rows = np.arange(band, n_users, n_bands), np.arange(band, count, n_bands)
        draws = (4 if implicit else 2) * len(rows)
        i = rng.choice(own, draws, p=activity[own] / activity[own].sum())
        j = rng.choice(n_items, draws, p=fame / fame.sum())
        i, j = np.divmod(pd.unique(i * n_items + j), n_items)
        tastes = np.einsum("ij,ij->i", left[i], right[j])
        values = 3.5 + biases[0][i] + biases[1][j] + tastes + rng.normal(0, 0.5, len(i))
        kept = np.arange(len(rows))
        if implicit:
            kept = np.sort(np.argsort(-tastes - rng.normal(0, 0.3, len(i)))[: len(rows)])
            values = 1 + rng.poisson(1, len(i))
        for column, made in zip(columns, (i, j, values), strict=True):
            column[rows] = made[kept]
    return pd.DataFrame(dict(zip(("user", "item", "value"), columns, strict=True)), copy=False)


def matrix_of(table, shape=None):
    return sparse.csr_matrix((table["value"], (table["user"], table["item"])), shape)


def implicit_objective(weights, users, items, penalty):
    """Hu, Koren and Volinsky's, where an entry weighs 1 + its value in `weights`."""
    users, items, cells = users.astype(float), items.astype(float), weights.tocoo()
    total = np.vdot(users.T @ users, items.T @ items) + penalty * (
        np.sum(users**2) + np.sum(items**2)
    )
    for part in np.array_split(np.arange(cells.nnz), 50):
        scores = np.einsum("ij,ij->i", users[cells.row[part]], items[cells.col[part]])
        total += np.sum((1 + cells.data[part]) * (1 - scores) ** 2 - scores**2)
    return total


def implicit_sweeps(data):
    for shape, count, rank in (
        ((100_000, 20_000), 5_000_000, 64),
        ((30_000, 60_000), 2_000_000, 40),
    ):
        yield from _implicit_rows(matrix_of(ratings(*shape, count, 0, implicit=True), shape), rank)


def _implicit_rows(counts, rank, penalty=10.0):
    weights = counts.copy()
    weights.data = np.log2(1 + weights.data / np.median(weights.data))
    confidences = weights.copy()
    confidences.data += 1
    implicit, irspack = peer("implicit.cpu.als"), peer("irspack")

    def ours(sweeps):
        stop = lambda so_far: so_far.sweeps == sweeps  # noqa: E731
        model = completion.fit(
            counts, implicit=True, rank=rank, regularization=penalty, tol=0, callback=stop
        )
        return model, model.user_factors, model.item_factors

    def by_implicit(sweeps):
        with threadpool_limits(1, "blas"):
            model = implicit.AlternatingLeastSquares(
                rank, penalty, iterations=sweeps, num_threads=THREADS, random_state=0
            )
            model.fit(confidences, show_progress=False)
        return model, model.user_factors, model.item_factors

    def by_irspack(sweeps):
        options = {"alpha0": 1.0, "reg": penalty, "nu": 0.0, "n_threads": THREADS}
        with quietly():
            model = irspack.IALSRecommender(
                weights, rank, train_epochs=sweeps, loss_type="ORIGINAL", **options
            ).learn()
        return model, model.get_user_embedding(), model.get_item_embedding()

    job, models = f"implicit sweep, rank {rank}, {counts.nnz:,} entries", {}
    for name, module, side, target in (
        ("irspack", irspack, by_irspack, 2),
        ("implicit", implicit, by_implicit, 3),
    ):
        if module is None:
            yield Row(job, yardstick=name)
            continue
        times, fits = race(*(partial(own, n) for own in (ours, side) for n in (2, 10)))
        losses = [implicit_objective(weights, *fit[1:], penalty) for fit in fits[1::2]]
        models = fits[1][0], fits[3][0]
        accuracy = f"objective after 10 sweeps {losses[0]:,.0f}, {losses[1]:,.0f}"
        each = np.diff(times)[::2] / 8
        yield Row(
            job, *each, name, at_least=target, accuracy=accuracy, accurate=losses[0] <= losses[1]
        )
    if implicit is not None:
        yield _recommendations(*models, counts)


def _recommendations(model, theirs, counts):
    theirs.user_factors, theirs.item_factors = model.user_factors, model.item_factors

    def by_implicit():
        with threadpool_limits(1, "blas"):
            return theirs.recommend(np.arange(counts.shape[0]), counts, N=10)[0]

    times, (table, lists) = race(model.recommend, by_implicit)
    same = (table["item"].to_numpy().reshape(-1, 10) == lists)[np.diff(counts.indptr) > 0].mean()
    job = f"top 10 of {counts.shape[1]:,} items for {counts.shape[0]:,} users"
    return Row(
        job, *times, "implicit", at_least=2, accuracy=f"{same:.2%} the same", accurate=same > 0.999
    )


def rmse(predictions, test):
    return math.sqrt(np.mean((np.nan_to_num(predictions, nan=3.5) - test["value"]) ** 2))


def explicit_fits(data):
    for shape, count, rank in (
        ((100_000, 20_000), 5_000_000, 16),
        ((20_000, 8_000), 2_000_000, 24),
    ):
        table = ratings(*shape, count + count // 10, 1, rank)
        yield from _explicit_rows(table[:count], table[count:], shape, rank)


def _explicit_rows(train, test, shape, rank):
    """Each peer gets the best of a small grid; altmin gets as many sweeps as reach its RMSE."""
    libmf, cmfrec = peer("libmf.mf"), peer("cmfrec")
    triples, cells = (
        np.ascontiguousarray(train.to_numpy(np.float32)),
        matrix_of(train, shape).tocoo(),
    )
    (auto,), (chosen,) = race(partial(completion.fit, train), rounds=1)
    ours = partial(completion.fit, train, rank=chosen.rank, regularization=chosen.regularization)

    def error(model):
        with quietly():
            return rmse(model.predict(test), test)

    def by_libmf(size, penalty):
        penalties = {"lambda_p1": 0, "lambda_q1": 0, "lambda_p2": penalty, "lambda_q2": penalty}
        (model := libmf.MF(k=size, nr_threads=THREADS, quiet=True, **penalties)).fit(triples)
        return lambda: model.predict(np.asfortranarray(test.to_numpy()[:, :2]))

    def by_cmfrec(size, penalty):
        options = {"verbose": False, "nthreads": THREADS, "precompute_for_predictions": False}
        model = cmfrec.CMF(k=size, lambda_=penalty, use_float=True, **options).fit(cells)
        return lambda: model.predict(test["user"], test["item"])

    job = f"{len(train):,} ratings, to the peer's held-out RMSE"
    peers = (
        (
            "LIBMF",
            libmf,
            by_libmf,
            2,
            [(k, p) for k in (rank + 8, 2 * rank) for p in (0.02, 0.04, 0.06)],
        ),
        ("cmfrec", cmfrec, by_cmfrec, 4, [(rank, p) for p in (3.0, 6.0, 10.0)]),
    )
    for name, module, side, target, grid in peers:
        if module is None:
            yield Row(job, yardstick=name)
            continue
        goal, setting = min((rmse(side(*own)(), test), own) for own in grid)
        for sweeps in range(1, 30):
            short = partial(ours, callback=lambda so_far, n=sweeps: so_far.sweeps == n)
            if (reached := error(short())) <= goal:
                break
        times, _ = race(short, partial(side, *setting), rounds=2)
        accuracy = f"RMSE {reached:.4f} after {sweeps} sweeps, {goal:.4f}"
        yield Row(job, *times, name, at_least=target, accuracy=accuracy, accurate=reached <= goal)
    (single,), _ = race(ours)
    accuracy = f"RMSE {error(chosen):.4f}, rank {chosen.rank}"
    yield Row(
        f"automatic choice, {len(train):,} ratings",
        auto,
        single,
        "one fit",
        at_most=10,
        accuracy=accuracy,
    )


def real_ratings(data):
    files = {
        "MovieLens": "movielens-latest-small.csv.gz",
        "MovieTweetings": "movietweetings-100k.dat.gz",
        "Online Retail": "online-retail.tsv.gz",
    }
    for name, file in files.items():
        if not (path := data / "ratings" / file).exists():
            yield Row(f"automatic choice, {name}", accuracy="no data")
            continue
        table = altmin.read_table(path).iloc[:, :3].set_axis(["user", "item", "value"], axis=1)
        if is_log := name == "Online Retail":
            table = table.groupby(["user", "item"], as_index=False).sum().query("value > 0")
        is_held = np.random.default_rng(7).random(len(table)) < 0.2
        train, test = table[~is_held], table[is_held]
        model = completion.fit(train, implicit=is_log)
        given = {
            "rank": model.rank,
            "regularization": model.regularization,
            "confidence": model.confidence or "auto",
        }
        fit = partial(completion.fit, train, implicit=is_log)
        times, _ = race(fit, partial(fit, **given), rounds=1)
        scores = completion.evaluate(model, test)
        ours, theirs = (
            (scores.ndcg, _best_ndcg(train, test))
            if is_log
            else (scores.rmse, _best_rmse(train, test))
        )
        accuracy = f"{'NDCG at 10' if is_log else 'RMSE'} {ours:.4f}, best peer {theirs:.4f}"
        is_worse = ours < theirs if is_log else ours > theirs
        yield Row(
            f"automatic choice, {name}",
            *times,
            "one fit",
            at_most=10,
            accuracy=accuracy,
            accurate=not is_worse,
        )


def _best_rmse(train, test):
    """Of Surprise's SVD and SVD++, and cmfrec, at their defaults."""
    surprise, cmfrec = peer("surprise"), peer("cmfrec")
    if surprise is None or cmfrec is None:
        return math.nan
    reader = surprise.Reader(rating_scale=(train["value"].min(), train["value"].max()))
    known = surprise.Dataset.load_from_df(train, reader).build_full_trainset()
    pairs = list(zip(test["user"], test["item"], strict=True))
    models = surprise.SVD(random_state=0), surprise.SVDpp(random_state=0, cache_ratings=True)
    found = [
        [model.predict(*pair).est for pair in pairs] for model in (own.fit(known) for own in models)
    ]
    model = cmfrec.CMF(verbose=False).fit(train.set_axis(["UserId", "ItemId", "Rating"], axis=1))
    return min(rmse(own, test) for own in [*found, model.predict(test["user"], test["item"])])


def _best_ndcg(train, test):
    """Of implicit's ALS, over ranks, penalties, and ways to weigh the counts."""
    if (implicit := peer("implicit.cpu.als")) is None:
        return math.nan
    both = pd.concat([train, test]).assign(
        user=lambda own: own["user"].factorize()[0], item=lambda own: own["item"].factorize()[0]
    )
    shape = tuple(both[["user", "item"]].max() + 1)
    counts, wanted = (
        matrix_of(both[: len(train)], shape),
        matrix_of(both[len(train) :], shape).toarray() > 0,
    )
    users, gains, scores = np.flatnonzero(wanted.any(axis=1)), 1 / np.log2(np.arange(2, 12)), []
    ideal = np.cumsum(gains)[np.minimum(wanted[users].sum(axis=1), 10) - 1]
    for weights in (counts.sign(), counts.log1p()):
        for rank in (64, 256):
            for penalty, alpha in ((10, 1), (30, 3), (50, 5)):
                with threadpool_limits(1, "blas"):
                    model = implicit.AlternatingLeastSquares(rank, penalty, alpha, random_state=0)
                    model.fit(weights := weights.astype(np.float32), show_progress=False)
                    lists = model.recommend(users, weights[users])[0]
                scores.append(np.mean(np.take_along_axis(wanted[users], lists, 1) @ gains / ideal))
    return max(scores)


def _fit_huge():
    table, start = ratings(2_000_000, 100_000, 100_000_000, 2), time.perf_counter()
    model = completion.fit(table, rank=32)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    seconds = time.perf_counter() - start
    return peak, f"{seconds:.0f} s; {model.convergence.summary()}; RMSE {model.held_out:.4f}"


def huge(data):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        peak, account = pool.apply(_fit_huge)
    job = "100 million ratings, rank 32, penalty chosen: peak memory, with the table's 1.2 GB"
    yield Row(job, peak, 6, "the limit", at_most=1, accuracy=account, unit="GB")
