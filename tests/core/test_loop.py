import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytest

from altmin import ConvergenceWarning, InputError
from altmin.core import progress, resources
from altmin.core.convergence import Controls
from altmin.core.loop import Stop, iterate

HESSIAN = 0.02 * np.eye(4) + 0.98
TARGET = np.array([1.0, 2.0, 3.0, 4.0])


@dataclass
class Guess:
    x: np.ndarray

    @cached_property
    def objective(self):
        return (self.x - TARGET) @ HESSIAN @ (self.x - TARGET) / 2

    @property
    def residual(self):
        return np.abs(HESSIAN @ (self.x - TARGET)).max()


def coordinate_descent(guess):
    x = guess.x.copy()
    for i in range(4):
        x[i] -= HESSIAN[i] @ (x - TARGET)
    return Guess(x)


class Vectors:
    def __init__(self, restore=Guess):
        self.restore = restore

    def flatten(self, guess):
        return guess.x


def run(coordinates=None, sweep=coordinate_descent, **options):
    controls = Controls(**{"tol": 1e-10, "max_sweeps": 10_000, **options})
    return iterate(sweep, Guess(np.zeros(4)), controls, coordinates)


def test_acceleration_reaches_the_optimum_in_a_tenth_of_the_sweeps_and_never_rises():
    plain, slow = run(Vectors(), accelerate=False)
    accelerated, fast = run(Vectors())
    np.testing.assert_allclose([plain.x, accelerated.x], [TARGET, TARGET], atol=1e-7)
    assert slow.converged
    assert fast.converged
    assert fast.sweeps < slow.sweeps / 10
    assert (np.diff(fast.history) <= 0).all()


@pytest.mark.parametrize(
    "restore", [lambda x: None, lambda x: Guess(x + 100), lambda x: Guess(x * np.nan)]
)
def test_an_invalid_or_worse_extrapolation_gives_way_to_the_plain_sweep(restore):
    assert run(Vectors(restore))[1].history == run()[1].history


def test_the_sweep_limit_is_a_failure_that_warns():
    _, convergence = run(max_sweeps=3)
    assert (convergence.status, convergence.sweeps, len(convergence.history)) == (
        "sweep_limit",
        3,
        4,
    )
    with pytest.warns(ConvergenceWarning, match="max_sweeps") as caught:
        convergence.warn_if_failed()
    assert caught[0].filename == __file__


def test_a_callback_sees_every_sweep_and_can_stop_the_fit():
    seen = []
    _, convergence = run(callback=lambda so_far: seen.append(so_far.sweeps) or so_far.sweeps == 3)
    assert seen == [1, 2, 3]
    assert (convergence.status, convergence.failed) == ("early_stopped", False)


def test_a_sweep_can_end_the_fit_with_its_own_status():
    def stuck(guess):
        raise Stop("stalled")

    guess, convergence = run(sweep=stuck)
    assert (convergence.status, convergence.sweeps, convergence.converged) == ("stalled", 0, False)
    assert not guess.x.any()


def test_nan_is_never_convergence():
    assert run(Vectors(), sweep=lambda guess: Guess(guess.x * np.nan))[1].status == "non_finite"


@pytest.mark.parametrize("bad", [{"tol": -1}, {"tol": math.nan}, {"max_sweeps": 2.5}])
def test_senseless_controls_are_refused(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        run(**bad)


def test_progress_goes_to_standard_error_alone(monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    run(max_sweeps=3, progress=True)
    printed = capsys.readouterr()
    assert "sweep 2" in printed.err
    assert printed.out == ""


def test_a_job_larger_than_memory_is_refused_with_its_estimate():
    with pytest.raises(InputError, match=r"It needs about 1,000,000\.0 GB"):
        resources.require_memory(1e15, "It")
