"""The examples run, and reach what others reach."""

import runpy
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import NMF
from sklearn.linear_model import Lasso

import altmin


def example(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))


def test_nmf():
    made = example("nmf")
    peer = NMF(4, init="nndsvda", tol=1e-12, max_iter=20_000).fit(made["X"])
    assert made["result"].objective == pytest.approx(peer.reconstruction_err_**2 / 2, rel=1e-8)
    assert min(own.min() for own in made["result"].solution.values()) >= 0


def test_lasso():
    made = example("lasso")
    peer = Lasso(made["ALPHA"], tol=1e-14, max_iter=10_000).fit(made["X"], made["y"])
    assert_allclose(made["result"].solution["slopes"], peer.coef_, atol=1e-6)
    assert made["result"].solution["intercept"] == pytest.approx(peer.intercept_)


def test_robust_pca():
    made = example("robust_pca")
    low, errors = cp.Variable(made["M"].shape), cp.Variable(made["M"].shape)
    penalty = made["RANK_WEIGHT"] * cp.normNuc(low) + made["ERROR_WEIGHT"] * cp.sum(cp.abs(errors))
    peer = cp.Problem(cp.Minimize(cp.sum_squares(made["M"] - low - errors) / 2 + penalty))
    assert made["result"].objective == pytest.approx(peer.solve(cp.SCS, eps=1e-8), rel=1e-6)


def counted(function, calls):
    def wrapper(*arguments, **blocks):
        calls.append(None)
        return function(*arguments, **blocks)

    return wrapper


def test_the_tensor_takes_a_tenth_of_the_updates():
    made, calls, ends = example("tensor"), ([], []), []
    for accelerate, own in zip((True, False), calls, strict=True):
        updates = made["updates"] | {"a": counted(made["updates"]["a"], own)}
        ends.append(
            altmin.minimize(
                made["objective"], made["start"], updates, accelerate=accelerate, max_sweeps=30_000
            )
        )
    assert ends[0].objective == pytest.approx(ends[1].objective)
    assert ends[0].objective < 1e-6 * made["T"].size * 1.1
    assert 10 * len(calls[0]) < len(calls[1])


def test_the_poisson_mixture_has_the_published_optimum_in_a_tenth_of_the_steps():
    made, calls = example("poisson_mixture"), ([], [])
    for accelerate, own in zip((True, False), calls, strict=True):
        found = altmin.em(
            counted(made["e_step"], own), made["m_step"], made["start"], accelerate=accelerate
        )
        assert_allclose(
            [found.solution["weights"][0], *found.solution["means"]],
            [0.3599, 1.2561, 2.6634],
            atol=1e-4,
        )
    assert 10 * len(calls[0]) < len(calls[1])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_learned_start_halves_the_sweeps():
    made = example("learned_start")
    assert made["sweeps"][1] < made["sweeps"][0] / 2
    assert_allclose(*([own.objective for own in made[name]] for name in ("plain", "helped")))
    misled = made["solve"](made["unseen"][0], {"x": np.full(60, 50.0)})
    assert (made["helped"][0].used_proposal, misled.used_proposal) == (True, False)
