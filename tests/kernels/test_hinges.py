"""The short way through a decomposition's columns and a path's predictions, against the long."""

import dataclasses

import numpy as np
import pytest
from scipy import sparse

import mcopt
from mcopt.experiments.foresight import foreseeing
from mcopt.proofs.kernels import hinge_bounds

X, y = mcopt.load_data("digits", scale="minmax")
X, y, NEW = X[y < 3][:180], y[y < 3][:180], X[-300:]
WEIGHTS = np.arange(len(y)) % 4 / 2


@pytest.mark.parametrize("kind", [mcopt.AllVsAll, mcopt.OneVsAll])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_each_column_is_what_solve_gives(kind, weights):
    """At the least C a range of intercepts may be optimal, and the largest is a hard margin."""
    Cs, even = [30, 1e-3, np.inf, 1, 1], np.argsort(y, kind="stable")[np.r_[:40, 70:110, -40:0]]
    data = X[even], y[even]
    weights = None if weights is None else weights[: len(even)]
    for model in kind(kernel="rbf", tol=1e-9).fit_path(*data, Cs, weights):
        problems = model.problems(*data, weights).values()
        for problem, column in zip(problems, model.estimators_, strict=True):
            ours, long = column.solution_, mcopt.solve(problem, tol=1e-9)
            assert (column.C, ours.status) == (model.C, "optimal")
            assert long.dual <= problem.objective(ours.coef, ours.intercept) <= ours.primal
            assert ours.primal * (1 - 1e-9) <= ours.dual <= long.primal
            for name in ("coef", "intercept", "multipliers", "slacks"):
                assert getattr(ours, name) == pytest.approx(getattr(long, name), abs=1e-4)
            assert ours.history[-1].keys() == long.history[-1].keys()
            for field in dataclasses.fields(long):
                assert (getattr(ours, field.name) is None) == (getattr(long, field.name) is None)


def test_a_column_that_exchange_steps_cannot_finish_goes_on_to_newton():
    rows = np.random.default_rng(0).normal(size=(len(y), 2))
    models = mcopt.AllVsAll(kernel="rbf", gamma=0.1).fit_path(rows, y, [1, 1e5, 1e6])
    assert all(one.gap <= 1e-6 for model in models for one in model.solutions_)


def test_the_bounds_hold_whatever_a_solver_claims():
    rng, problem = np.random.default_rng(0), mcopt.binary_svm(X, y > 0, C=0.5, kernel="rbf")
    best, signs = mcopt.solve(problem, tol=1e-11), np.where(y > 0, 1.0, -1.0)

    def bounds(alpha, coef, b):
        given = np.ones(len(y)), np.array([0.5]), (signs * alpha)[None], coef, b
        return hinge_bounds(problem.features, signs, *given)[1][0]

    for size in 10.0 ** np.arange(-12, 1):
        for side in (-1, 1):  # unbalanced multipliers would overstate the dual
            alpha = np.clip(best.multipliers + size * (signs == side), 0, 0.5)
            coef = best.coef + size * rng.normal(size=best.coef.shape)
            primal, dual = bounds(alpha, signs * alpha[None], best.intercept + size)
            assert -np.inf < dual <= best.primal
            assert primal >= problem.objective(signs * alpha, best.intercept + size)
            assert bounds(alpha, coef, best.intercept)[1] <= best.primal
    assert bounds(1.01 * best.multipliers, best.coef, best.intercept)[1] == -np.inf
    assert bounds(best.multipliers - 1e-9, best.coef, best.intercept)[1] == -np.inf
    assert tuple(bounds(best.multipliers, np.nan * best.coef, best.intercept)) == (np.inf, -np.inf)


@pytest.mark.parametrize("kind", [mcopt.AllVsAll, mcopt.OutputCodes, mcopt.MulticlassSVM])
@pytest.mark.parametrize("rows", [np.asarray, sparse.csr_array])
def test_a_paths_models_predict_together_as_they_do_alone(kind, rows):
    models, held = kind(kernel="rbf").fit_path(rows(X), 7 - y, [0.01, 1, 100]), rows(NEW)
    assert len({model.predict(held).tobytes() for model in models}) > 1
    for model, copy in zip(models, foreseeing(models, held), strict=True):
        assert np.array_equal(copy.predict(held), model.predict(held))
        assert np.array_equal(copy.predict(held[:5]), model.predict(held[:5]))
        assert np.array_equal(copy.decision_function(held), model.decision_function(held))


@pytest.mark.parametrize("kind", [mcopt.AllVsAll, mcopt.OneVsAll])
@pytest.mark.parametrize("cache_size", [1e-6, 0.1, 0.2, 0.4, 1, 500])
def test_columns_at_once_give_the_same_model_in_any_cache(kind, cache_size):
    """These hold no line, a share of a column's, all of one column's, and all of all."""
    alone, together = (
        kind(kernel="rbf", cache_size=cache_size, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3)
    )
    assert all(one.gap <= 1e-6 for one in together.solutions_)
    assert np.array_equal(alone.coef_, together.coef_)


def test_sparse_rows_and_given_values_take_the_short_way_too(monkeypatch):
    monkeypatch.delattr("mcopt.learners.kernel_columns.path")
    wide = sparse.hstack([X, sparse.csr_array((len(y), 500))], format="csr")
    dense, *others = (
        mcopt.AllVsAll(kernel=kernel, tol=1e-9).fit(rows, y).column_scores(rows)
        for kernel, rows in [("linear", X), ("linear", wide), ("precomputed", X @ X.T)]
    )
    assert all(np.allclose(dense, other, atol=1e-4) for other in others)
