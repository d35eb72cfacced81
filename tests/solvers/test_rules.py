"""The step-size, restart and handover rules, each by itself."""

import logging
import math

import numba
import numpy as np
import pytest

import mcopt
from mcopt.solvers import principal_axes
from mcopt.solvers.ascent import damping
from mcopt.solvers.ascent.splitting import is_restart_due
from mcopt.solvers.linear_algebra import conjugate_gradients, line_search
from mcopt.solvers.newton.handover import is_cheaper
from mcopt.solvers.newton.step_size import StepSize
from tests.instances import blobs


def test_sigma_grows_while_subproblems_are_easy_and_backs_off_when_they_fail():
    size = StepSize(multiplier=1.0, moved=0.5)
    sigmas = [size.sigma]
    for change in (lambda: size.grow(2), lambda: size.grow(30), size.back_off):
        change()
        sigmas.append(size.sigma)
    assert sigmas == pytest.approx([4, 20, 30, 1.2])


def test_sigma_keeps_half_of_a_multipliers_digits_and_then_gives_up():
    size, sigmas = StepSize(multiplier=2.0, moved=0.5), []
    for step in range(20):
        size.review(0.5**step, multiplier=2.0, still=False)
        sigmas.append(size.sigma)
        size.grow(1)
    assert max(sigmas) == sigmas[-1] == 2e8
    while size.review(gap=1.0, multiplier=2.0, still=True):
        sigmas.append(size.sigma)
        size.grow(1)
    assert sigmas[-1] <= 200
    assert len(sigmas) < 40


def test_a_falling_gap_is_never_given_up():
    size = StepSize(multiplier=1.0, moved=1.0)
    assert all(size.review(0.8**step, 1.0, still=False) for step in range(150))
    assert not size.is_stagnant


@pytest.mark.parametrize(
    ("primal", "dual", "factor"), [(1, 9, 3), (9, 1, 1 / 3), (1, 1e6, 4), (0, 1, 1)]
)
def test_the_damping_evens_the_two_distances(primal, dual, factor):
    assert damping.balancing_factor(float(primal), float(dual), 4.0) == pytest.approx(factor)


@numba.njit
def adjust(schedule, gap):
    damping.adjust(schedule, gap, 1.0, 1.0, 0.5)


def test_a_plateau_cuts_the_momentum():
    patience, seen = damping.PATIENCE, []
    schedule = damping.Schedule.of(strength=6.0, ceiling=math.inf, best=0.1)
    for _ in range(patience):
        adjust(schedule.packed, 0.2)
        seen.append(schedule.strength)
    assert seen == [6] * (patience - 1) + [2]


def test_restarts_come_ever_less_often():
    opened, restarts = 0, []
    for passes in range(1, 1001):
        if is_restart_due(passes, opened):
            restarts.append(opened := passes)
    assert np.diff(np.log(restarts[-10:])) == pytest.approx(math.log(1.25), abs=0.02)


def test_newton_takes_over_only_when_it_is_clearly_cheaper():
    assert is_cheaper(price=100, step=1, digits=3, spent=100)
    assert not is_cheaper(price=5, step=1, digits=3, spent=100)
    assert not is_cheaper(price=100, step=1, digits=3, spent=1)


@pytest.mark.parametrize("minimum", [1e-9, 0.01, 0.4, 1.0, 7.0])
@pytest.mark.parametrize("power", [1, 5])
def test_the_line_search_flattens_the_slope(minimum, power):
    def slope(t):
        return (t / minimum) ** power - 1

    t = line_search(slope, 1.0)
    assert t == 1 if minimum >= 1 else abs(slope(t)) <= 0.2 or 0.9 * minimum <= t <= minimum


def test_conjugate_gradients_solve_a_system():
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=(20, 8)), rng.normal(size=(8, 1))
    x = conjugate_gradients(lambda p: A.T @ A @ p, b, lambda r: r / 20, 1e-24)
    assert A.T @ A @ x == pytest.approx(b)


@pytest.mark.parametrize("free", [False, True])
def test_the_leading_axes_are_orthonormal_and_gather_the_energy(free, monkeypatch):
    monkeypatch.setattr(principal_axes, "LEADING", 8)
    rng = np.random.default_rng(0)
    X = np.c_[
        rng.normal(size=(300, 5)) @ rng.normal(size=(5, 99)) + 0.01 * rng.normal(size=(300, 99)),
        np.ones(300),
    ]
    turned, axes = principal_axes.turned(X.copy(), free)
    Q = axes @ np.eye(100)
    assert not isinstance(axes, np.ndarray)
    assert pytest.approx(np.eye(100), abs=1e-13) == axes.T @ Q
    assert turned == pytest.approx(X @ Q, abs=1e-12)
    assert np.sum(turned[:, 8:99] ** 2) < 1e-4 * np.sum(X**2)
    assert (turned[:, 99] == 1).all() == free


@pytest.mark.parametrize(
    ("solver", "words"),
    [
        (
            "newton",
            ["coordinate", "damping", "gap", "rows", "pairs", "sigma", "step", "linear solver"],
        ),
        ("subgradient", ["subgradient", "step", "certificate", "gap"]),
    ],
)
def test_the_debug_log_traces_each_step(solver, words, caplog):
    with caplog.at_level(logging.DEBUG, "mcopt"):
        mcopt.solve(mcopt.multiclass_svm(*blobs(n=400, d=10)), solver)
    assert [word for word in words if word not in caplog.text] == []


def test_data_are_turned_only_if_some_axes_have_more_energy():
    X = np.random.default_rng(0).normal(size=(1000, 80))
    np.testing.assert_array_equal(principal_axes.turned(X.copy(), False)[0], X)
    X += X[:, :1]
    gram = np.cov(principal_axes.turned(X - X.mean(axis=0), False)[0].T)
    np.testing.assert_allclose(gram, np.diag(gram.diagonal()), atol=1e-10)
