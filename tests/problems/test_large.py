"""A hinge holds nothing of size rows x classes, and single precision is not widened whole."""

import math
import pickle
import tracemalloc

import numpy as np
import pytest

import mcopt
from mcopt.problems import contrasts, features
from mcopt.problems.listed import Listed
from mcopt.proofs import blocks
from tests.proofs import campaign
from tests.solvers.test_newton import blobs, text

pytestmark = pytest.mark.filterwarnings("error::mcopt.LimitWarning")


def make_all_large(monkeypatch):
    for module, name, value in [
        (contrasts, "LARGE", 0), (contrasts, "LISTING", 1), (blocks, "BLOCK", 40),
        (features, "WIDENED", 0), (features, "BLOCK", 100),
    ]:  # fmt: skip
        monkeypatch.setattr(module, name, value)


def test_a_list_is_its_array():
    A, B = (
        np.random.default_rng(0).integers(-1, 2, (2, 30, 11))
        * (np.arange(30) % 4 > 0)[:, None]
        * 0.5
    )
    a, b = Listed.of(A), Listed.of(B)
    assert np.array_equal(a + b * 3.0, A + 3 * B)
    assert np.array_equal(Listed.stacked([a, b])[25:40], np.vstack([A, B])[25:40])
    assert np.array_equal((a + a * -1.0).any(axis=1), np.zeros(30))
    assert np.array_equal(a.any(axis=1), A.any(axis=1))


@pytest.mark.parametrize("loss", ["crammer_singer", "weston_watkins", "one_vs_all", "ats"])
@pytest.mark.parametrize("C", [1e-3, 1, math.inf])
@pytest.mark.parametrize("data", [blobs(90, 30, 7), text(90, 3000, 7)], ids=["dense", "text"])
def test_blocks_and_lists_change_no_answer(monkeypatch, data, C, loss):
    options = {"C": C, "sample_weight": np.arange(90) % 5}
    whole = mcopt.solve(mcopt.Problem(*data, loss, **options), tol=1e-10)
    make_all_large(monkeypatch)
    problem = mcopt.Problem(*data, loss, **options)
    parts = pickle.loads(pickle.dumps(mcopt.solve(problem, tol=1e-10)))
    assert isinstance(parts.kept.multipliers, Listed)
    for name in ("primal", "dual", "coef", "intercept", "multipliers", "slacks"):
        assert getattr(parts, name) == pytest.approx(getattr(whole, name), abs=1e-6)
    assert np.array_equal(parts.support, np.flatnonzero(parts.multipliers.any(axis=1)))
    assert mcopt.solve(problem, warm_start=parts).status == "optimal"


@pytest.mark.parametrize("seed", range(30))
def test_their_bounds_hold_in_fractions(monkeypatch, seed):
    make_all_large(monkeypatch)
    assert campaign.grade(seed) in ("optimal", "inseparable", "beyond doubles")


@pytest.mark.parametrize("intercept", ["free", "none", "penalized"])
def test_single_precision_rows_are_solved_exactly_where_they_lie(monkeypatch, intercept):
    X, y = blobs(200, 13, 4, 0.5)
    X, options = (
        (X + 3).astype(np.float32),
        {"intercept": intercept, "sample_weight": np.arange(200) % 3},
    )
    wide = mcopt.solve(mcopt.multiclass_svm(X.astype(float), y, **options), tol=1e-10)
    make_all_large(monkeypatch)
    problem = mcopt.multiclass_svm(X, y, **options)
    assert mcopt.solve(problem, tol=1e-10).primal == pytest.approx(wide.primal, rel=2e-10)
    assert problem.features.held.dtype == np.float32
    assert problem.X.dtype == np.float64
    X[3, 4] = np.nan
    with pytest.raises(ValueError, match=r"NaN, at \[3, 4\]"):
        mcopt.multiclass_svm(X, y)


def test_memory_is_far_below_rows_times_classes(tmp_path):
    n, d, K = 20_000, 64, 400
    rng, y = np.random.default_rng(0), np.arange(n) % K
    np.save(tmp_path / "X", (rng.normal(size=(n, d)) + 3 * rng.normal(size=(K, d))[y]).astype("f4"))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")

    def solve():
        return mcopt.solve(mcopt.multiclass_svm(X, y), max_iter=3, warn=False)

    solve()  # compiles
    tracemalloc.start()
    solution, peak = solve(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0 < solution.dual < solution.primal < math.inf
    assert peak < 8 * n * K / 2
