"""Crammer-Singer's short path must do what the general code does."""

import numba
import numpy as np
import pytest

import mcopt
from mcopt.compiled.sweep import visit
from mcopt.solvers.newton.working_set import WorkingSet
from mcopt.solvers.protocol import Iterate
from mcopt.solvers.state import State


def scanned(K, C, simplex):
    """A state whose rows lie inside their simplices, on faces and at vertices, after a scan."""
    rng, n = np.random.default_rng(K), 50
    X, y = rng.normal(size=(n, 4)), np.arange(n) % K
    cost = rng.uniform(0.5, 2, (K, K)) * (1 - np.eye(K))
    problem = mcopt.Problem(X, y, C=C, cost=cost, intercept="penalized")
    W = 0.3 * rng.normal(size=(K, 4))
    a = rng.random((n, K)) * (rng.random((n, K)) < 2 / K) * (y[:, None] != np.arange(K))
    a[::3] = np.eye(K)[(X @ W.T + cost[y]).argmax(axis=1)][::3]
    state = State(problem, Iterate(W, np.zeros(K), min(C, 1.0) * a))
    assert state.room.simplex
    state.room = state.room._replace(simplex=simplex)
    state.progress.moved = 3.0
    return state, WorkingSet(state)


def violations_by_pair(work):
    rows = np.repeat(work.pairs.rows, np.diff(work.pairs.starts[: len(work.pairs.rows) + 1]))
    return dict(zip(zip(rows, work.pairs.minus, strict=False), work.v, strict=True))


@numba.njit
def step_on_all(X, room, count, U):
    visit(X, room, np.zeros(1, np.int64), count, count, np.ones(U.shape[1]), U)


@pytest.mark.parametrize("K", [3, 8, 9, 20])
@pytest.mark.parametrize("C", [1e-3, 1.0])
def test_a_scan_finds_the_same_pairs_and_gap(K, C):
    (short, found), (general, wanted) = (scanned(K, C, simplex) for simplex in (True, False))
    assert violations_by_pair(found) == pytest.approx(violations_by_pair(wanted))
    assert short.row_state.cost == pytest.approx(general.row_state.cost)
    assert short.progress.slackness == pytest.approx(general.progress.slackness)
    listed = short.multipliers()
    np.testing.assert_array_equal(listed.columns, general.multipliers().columns)
    np.testing.assert_array_equal(listed.values, general.multipliers().values)


@pytest.mark.parametrize("K", [3, 8, 9, 20])
@pytest.mark.parametrize("C", [1e-3, 1.0, 1e6])
def test_a_step_is_the_general_one(K, C):
    results = []
    for simplex in (True, False):
        state, work = scanned(K, C, simplex=True)
        rows, before = work.pairs.rows, work.alpha.copy()
        state.room.values.step[: len(rows)] = 1 / (state.features.matrix[rows] ** 2).sum(axis=1)
        step_on_all(state.features.packed, state.room._replace(simplex=simplex), len(rows), state.U)
        assert (work.alpha != before).any()
        results.append(np.r_[work.alpha, state.U.ravel()])
    np.testing.assert_allclose(*results, rtol=1e-9, atol=1e-13)


def test_the_pull_keeps_up_when_rows_trade_between_rivals():
    """At a small C most rows have spent their budget, so their own class takes no part in steps."""
    X, y = np.random.default_rng(0).normal(size=(400, 3)), np.arange(400) % 12
    problem = mcopt.Problem(X, y, C=0.01, intercept="none")
    solution = mcopt.solve(problem, "coordinate", tol=1e-10)
    a = solution.multipliers
    pull = (np.eye(12)[y] * a.sum(axis=1)[:, None] - a).T @ X
    assert np.mean(a.sum(axis=1) > 0.00999) > 0.9
    np.testing.assert_allclose(solution.coef, pull, atol=1e-5)
