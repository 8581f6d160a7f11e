"""Gap filling beside scikit-learn, and kriging beside GSTools."""

import importlib.util
import warnings
from functools import partial

import numpy as np

from altmin import spatial

from harness import Row, race
from spatial_fit import real_tables, simulate


def filled_by_scikit_learn(gappy):
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    # Five rounds are as accurate as its default ten on these sets, in half the time.
    with warnings.catch_warnings(action="ignore"):
        return IterativeImputer(max_iter=5).fit_transform(gappy)


def filled_by_altmin(gappy, sites):
    return spatial.fit(gappy, sites).impute(gappy, return_std=True)


def gaps(data):
    for name, tables in real_tables(data):
        job = f"fit and fill gaps, {name}"
        if tables is None or importlib.util.find_spec("sklearn") is None:
            yield Row(job, accuracy="the data set or scikit-learn is absent")
            continue
        observations, sites = tables
        hidden = observations.notna().to_numpy() & (
            np.random.default_rng(0).random(observations.shape) < 0.1
        )
        gappy = observations.mask(hidden)
        times, ((filled, std), peer) = race(
            partial(filled_by_altmin, gappy, sites),
            partial(filled_by_scikit_learn, gappy),
            rounds=1,
        )
        errors = [(table - observations).to_numpy()[hidden] for table in (filled, peer)]
        ours, theirs = (np.sqrt(np.mean(each**2)) for each in errors)
        coverage = np.mean(np.abs(errors[0]) <= 1.96 * std.to_numpy()[hidden])
        has_gaps = observations.isna().any(axis=None)
        yield Row(
            job, *times, "IterativeImputer", at_least=2 if has_gaps else 1,
            accuracy=f"RMSE {ours:.3f}, {theirs:.3f}; coverage {coverage:.1%}",
            accurate=ours <= (0.95 if has_gaps else 1.01) * theirs,
        )  # fmt: skip


def kriged_by_gstools(model, values, points, targets):
    import gstools

    rows = [(row, ~np.isnan(row)) for row in values]
    return np.array(
        [gstools.krige.Simple(model, points[seen].T, row[seen])(targets.T) for row, seen in rows]
    )


def kriging(_data):
    job = "kriging, 69 sites to a 200 × 200 grid, 30 days"
    if importlib.util.find_spec("gstools") is None:
        yield Row(job, accuracy="GSTools is not installed")
        return
    values, points, _ = simulate(69, 30, 0.08)
    model = spatial.fit(values, points, curve="exponential", mean="zero", anisotropy=False)
    targets = spatial.grid(points, 200).to_numpy()
    times, ((means, std), peer) = race(
        partial(model.predict, values, targets, return_std=True),
        partial(kriged_by_gstools, model.to_gstools(), values, points, targets),
        rounds=1,
    )
    difference = np.abs(np.stack([means, std**2], axis=1) - peer).max()
    yield Row(
        job,
        *times,
        "GSTools",
        at_least=10,
        accuracy=f"they differ by {difference:.0e}",
        accurate=difference < 1e-8,
    )
