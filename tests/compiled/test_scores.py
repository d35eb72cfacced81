import numba
import numpy as np
import pytest
from scipy import sparse

import mcopt
from mcopt.compiled.scores import block_scores
from mcopt.problems import Features
from mcopt.solvers import state
from mcopt.solvers.design import Shifted


@numba.njit
def score(X, rows, W, out):
    block_scores(X, rows, W, np.arange(len(W)).astype(np.uint32), out)


@pytest.mark.parametrize("kind", ["dense", "sparse", "single"])
@pytest.mark.parametrize(("count", "d", "K"), [(1, 1, 1), (2, 8, 4), (5, 9, 3), (16, 30, 11)])
def test_a_blocks_scores_are_its_product_and_leave_the_spare_slot(kind, count, d, K):
    rng = np.random.default_rng(0)
    X, W = rng.normal(size=(20, d)).astype(np.float32), rng.normal(size=(K, d))
    features = Features.of(sparse.csr_array(X) if kind == "sparse" else X)
    if kind == "single":
        features = Shifted(X, None, np.zeros(d))
    rows, out = rng.permutation(20)[:count], np.full((count, K + 1), 7.0)
    score(features.packed, rows, features.laid_out(W), out)
    np.testing.assert_allclose(out, np.c_[X[rows] @ W.T, np.full(count, 7.0)], atol=1e-13)


@pytest.mark.parametrize("solver", ["coordinate", "newton"])
@pytest.mark.parametrize("loss", ["crammer_singer", "weston_watkins"])
def test_rows_that_are_scored_ahead_give_the_same_optimum(solver, loss, monkeypatch):
    X, y = np.random.default_rng(0).normal(size=(700, 5)), np.arange(700) % 20
    problem = mcopt.Problem(X + np.eye(20, 5)[y], y, loss)
    plain = mcopt.solve(problem, solver)
    monkeypatch.setattr(state, "MANY_WEIGHTS", 0)
    assert len(state.State(problem, None).room.block) > state.BLOCK
    ahead = mcopt.solve(problem, solver)
    assert ahead.status == "optimal"
    assert ahead.primal == pytest.approx(plain.primal, rel=1e-6)
