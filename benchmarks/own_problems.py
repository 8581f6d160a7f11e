"""What the loop costs on users' own problems, and the updates that it saves."""

import contextlib
import io
import runpy
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import altmin

from harness import Row, race

SWEEPS = 20_000


def example(name):
    with contextlib.redirect_stdout(io.StringIO()):
        return runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))


def overhead():
    start = {"x": np.zeros(3), "y": np.zeros(3)}
    updates = {"x": lambda x, y: 0.99999 * y + 1, "y": lambda x, y: 0.99999 * x}

    def objective(x, y):
        return x[0] * (x[0] - 2 * 0.99999 * y[0] - 2) + y[0] * y[0]

    def by_hand():
        blocks = dict(start)
        for _ in range(SWEEPS):
            for name, update in updates.items():
                blocks[name] = update(**blocks)
            objective(**blocks)

    with warnings.catch_warnings(action="ignore"):
        times, _ = race(
            partial(
                altmin.minimize, objective, start, updates, accelerate=False, max_sweeps=SWEEPS
            ),
            by_hand,
        )
    cost = (times[0] - times[1]) / SWEEPS * 1e6
    return Row(
        "a plain sweep of two blocks, beyond a loop by hand",
        cost,
        10,
        "the limit",
        at_most=1,
        unit="µs",
    )


def saved(job, solve, function):
    """`solve` takes `function`, whose calls are counted, and the options."""
    counts, ends = [0, 0], []
    for k, accelerate in enumerate((True, False)):

        def counted(*arguments, k=k, **blocks):
            counts[k] += 1
            return function(*arguments, **blocks)

        ends.append(solve(counted, accelerate=accelerate, max_sweeps=10**6).objective)
    accuracy = f"objective {ends[0]:.10g}, {ends[1]:.10g}"
    return Row(
        job,
        *counts,
        "plain alternation",
        at_least=10,
        accuracy=accuracy,
        accurate=ends[0] <= ends[1] * (1 + 1e-9),
        unit="updates",
    )


def rows(data):
    yield overhead()
    em, cp = example("poisson_mixture"), example("tensor")
    yield saved(
        "the Poisson mixture",
        lambda own, **options: altmin.em(own, em["m_step"], em["start"], **options),
        em["e_step"],
    )
    yield saved(
        "the CP decomposition",
        lambda own, **options: altmin.minimize(
            cp["objective"], cp["start"], cp["updates"] | {"a": own}, **options
        ),
        cp["updates"]["a"],
    )
    plain, helped = example("learned_start")["sweeps"]
    yield Row(
        "the learned start, on 20 unseen instances",
        helped + 2,
        plain,
        "the default start",
        at_least=2,
        unit="sweeps",
    )
