"""Single models on known answers, and against the same objectives in LIBSVM and LIBLINEAR."""

import math
import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC, LinearSVC

import mcopt
from mcopt import BinarySVM, LinearClassifier, MulticlassSVM

TIGHT = {"tol": 1e-10, "max_iter": 1_000_000}


@pytest.mark.parametrize(
    ("ours", "peer", "n_classes"),
    [
        (BinarySVM(), SVC(kernel="linear", tol=1e-8), 2),
        (BinarySVM(intercept="penalized"), LinearSVC(loss="hinge", **TIGHT), 2),
        (BinarySVM(loss="squared_hinge", intercept="penalized"), LinearSVC(**TIGHT), 2),
        (BinarySVM(intercept="none"), LinearSVC(loss="hinge", fit_intercept=False, **TIGHT), 2),
        (MulticlassSVM(intercept="penalized"), LinearSVC(multi_class="crammer_singer", **TIGHT), 3),
        (LinearClassifier(loss="binary_logistic"), LogisticRegression(**TIGHT), 2),
        (LinearClassifier(loss="logistic"), LogisticRegression(**TIGHT), 3),
        (mcopt.OneVsAll(intercept="penalized"), LinearSVC(loss="hinge", **TIGHT), 3),
    ],
    ids=lambda value: repr(value)[:50],
)
def test_the_same_objective_gives_the_peers_weights(ours, peer, n_classes, flowers):
    X, y = (values[-50 * n_classes :] for values in flowers)
    ours.set_params(C=0.5).fit(X, y)
    peer.set_params(C=0.5, random_state=0).fit(X, y)
    assert np.allclose(ours.coef_, peer.coef_, atol=1e-4)
    assert np.allclose(ours.intercept_, peer.intercept_, atol=1e-4)
    if hasattr(ours, "predict_proba"):
        assert np.allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-4)
        assert np.array_equal(ours.classes_[ours.predict_proba(X).argmax(axis=1)], ours.predict(X))


def test_scores_follow_the_sorted_labels():
    model = MulticlassSVM(intercept="none").fit(np.eye(3), [2, 0, 1])
    assert np.allclose(model.decision_function(np.eye(3))[0], [-1 / 3, -1 / 3, 2 / 3])


def test_support_is_by_the_users_row_numbers():
    X, y = [[-5], [-3], [-1], [1], [3]], [0, 0, 0, 1, 1]
    assert BinarySVM(C=10).fit(X, y, sample_weight=[0, 1, 1, 1, 1]).support_.tolist() == [2, 3]


def test_balanced_counts_the_row_weights():
    model = BinarySVM(C=0.1, intercept="none", class_weight="balanced")
    assert np.allclose(model.fit(np.eye(2), [0, 1], sample_weight=[3, 1]).coef_, [[-0.2, 0.2]])


@pytest.mark.parametrize("model", [BinarySVM(), MulticlassSVM()], ids=repr)
def test_margins_are_the_problems(model, flowers):
    X, y = (values[50:] if isinstance(model, BinarySVM) else values for values in flowers)
    (problem,) = model.fit(X, y).problems(X, y).values()
    margins = model.margins(X, y)
    assert np.allclose(margins, problem.margins(model.coef_, model.intercept_))
    assert np.allclose(model.margins(X[-1:], y[-1:]), margins[-1])
    with pytest.raises(ValueError, match="'rose'"):
        model.margins(X[:1], ["rose"])


def test_a_hard_margin_separates_or_says_why_not():
    X, y = np.arange(-3.0, 3)[:, None], [0, 0, 1, 1, 2, 2]
    assert np.allclose(MulticlassSVM(C=math.inf).fit(X, y).coef_.ravel(), [-2, 0, 2])
    with pytest.raises(mcopt.NotSeparableError):
        MulticlassSVM(C=math.inf).fit(X, [0, 1, 0, 1, 2, 2])


def test_options_reach_the_problem_and_the_solver(flowers):
    cost = 2 - 2 * np.eye(3)
    (problem,) = MulticlassSVM(lam=0.1, cost=cost).problems(*flowers).values()
    assert pytest.approx(1 / 15) == problem.C
    assert np.array_equal(problem.cost, cost)
    with pytest.warns(mcopt.LimitWarning):
        model = MulticlassSVM(solver="subgradient", max_iter=2, tol=1e-9).fit(*flowers)
    assert (model.solution_.solver, model.n_iter_) == ("subgradient", 2)


@pytest.mark.parametrize("kind", [MulticlassSVM, mcopt.AllVsAll])
def test_a_warm_start_begins_at_the_last_fit(kind, overlapping):
    model = kind(warm_start=True).fit(*overlapping)
    cold = sum(solution.iterations for solution in model.solutions_)
    assert sum(solution.iterations for solution in model.fit(*overlapping).solutions_) < cold


def test_row_data_reaches_a_custom_loss(flowers):
    import cvxpy as cp

    def weighted(scores, onehot, factor):
        return cp.multiply(factor, cp.sum(cp.square(scores - onehot), axis=1))

    X, y = (values[::5] for values in flowers)
    model, factor = LinearClassifier(loss=weighted, solver="clarabel"), np.arange(1.0, 31)
    by_data = model.fit(X, y, row_data=factor).coef_
    assert np.allclose(model.fit(X, y, factor, row_data=np.ones(30)).coef_, by_data, atol=1e-4)


@pytest.mark.parametrize("C", [1e-3, 0.1, 1])
def test_a_selector_keeps_what_the_group_lasso_does(C, flowers):
    X = np.c_[flowers[0], np.random.default_rng(0).normal(size=(150, 6))]
    model = mcopt.LinearClassifier(penalty="group_lasso", C=C)
    kept = SelectFromModel(model).fit(X, flowers[1]).get_support()
    assert (kept == model.fit(X, flowers[1]).coef_.any(axis=0)).all()
    assert not kept.all()
    assert (
        kept == SelectFromModel(pickle.loads(pickle.dumps(model)), prefit=True).get_support()
    ).all()
    ridge = clone(model.set_params(penalty="l2"))
    assert (type(ridge), ridge.C) == (mcopt.LinearClassifier, C)
    again = SelectFromModel(ridge.set_params(penalty="group_lasso")).fit(X, flowers[1])
    assert (kept == again.get_support()).all()
