import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

import mcopt
from mcopt import LabelRanker
from mcopt.learners.preferences import read_preferences

nan = np.nan


@pytest.fixture(scope="module")
def rankings():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3))
    scores = X @ rng.normal(size=(3, 4)) + 0.3 * rng.normal(size=(60, 4))
    return X, stats.rankdata(-scores, axis=1)


@pytest.mark.parametrize(
    "Y",
    [
        [[1, 2, 2], [1, 1, 3], [nan, 1, nan]],
        [[1, 0, 0], [1, 1, 0], [0, 0, 0]],
        np.array([[1, 0, 0], [1, 1, 0], [1, 1, 1]], bool),
        sparse.csr_array([[1, 0, 0], [1, 1, 0], [0, 0, 0]]),
        pd.DataFrame({"c": [2, 2, None], "a": [1, 1, None], "b": [2, 1, None]}, dtype="Int64"),
        [{"a"}, {"b", "a"}, set()],
        pd.Series([{"a"}, {"b", "a"}, set()]),
        [[("a", "b"), ("a", "c")], {("a", "c"), ("b", "c")}, []],
    ],
)
def test_every_form_of_the_same_preferences(Y):
    _, above = read_preferences(Y, ["a", "b", "c"])
    assert np.argwhere(above).tolist() == [[0, 0, 1], [0, 0, 2], [1, 0, 2], [1, 1, 2]]


@pytest.mark.parametrize(
    ("Y", "reason"),
    [
        ([[0, 1, 2], [2, 1, 0]], "ranks start at 1"),
        ([[1, 2], [1]], "a set of labels"),
        ([[(0, 1, 2)], []], "pairs"),
        ([[(0, 0)], []], "two different labels"),
        ([[(0, 1), (1, 0)], []], "prefers"),
        ([[1, 1], [1, 1]], "no row .* has a preference"),
        ([[1, 2]], "2 rows"),
    ],
)
def test_unclear_preferences_are_refused(Y, reason):
    with pytest.raises(ValueError, match=reason):
        LabelRanker().fit(np.eye(2), Y)


def test_one_relevant_label_is_constraint_classification(flowers):
    X, y = flowers
    ranker, classifier = (
        LabelRanker().fit(X, [{k} for k in y]),
        mcopt.ConstraintClassifier().fit(X, y),
    )
    assert ranker.solution_.primal == pytest.approx(classifier.solution_.primal, rel=2e-6)
    assert np.array_equal(ranker.classes_[ranker.predict(X).argmin(axis=1)], classifier.predict(X))


def test_the_certificate_encloses_an_independent_optimum(rankings):
    import cvxpy as cp

    X, Y = rankings[0], np.where(np.arange(240).reshape(60, 4) % 7 == 0, nan, rankings[1])
    W, b = cp.Variable((4, 3)), cp.Variable((1, 4))
    scores, (i, j, k) = X @ W.T + b, np.nonzero(Y[:, :, None] < Y[:, None, :])
    objective = cp.sum_squares(W) / 2 + cp.sum(cp.pos(1 - scores[i, j] + scores[i, k]))
    optimum = cp.Problem(cp.Minimize(objective)).solve("CLARABEL", canon_backend="SCIPY")
    model = LabelRanker().fit(X, Y)
    assert model.solution_.status == "optimal"
    assert model.solution_.dual - 1e-6 <= optimum <= model.solution_.primal + 1e-6
    (problem,) = model.problems(X, Y).values()
    assert problem.to_cvxpy().solve("CLARABEL") == pytest.approx(optimum, rel=1e-6)


def test_the_score_is_kendalls_tau(rankings):
    X, Y = rankings
    model = LabelRanker().fit(X, Y)
    ranks = model.predict(X)
    assert (np.sort(ranks) == [1, 2, 3, 4]).all()
    taus = [
        stats.kendalltau(true, predicted).statistic
        for true, predicted in zip(Y, ranks, strict=True)
    ]
    assert 0.7 < model.score(X, Y) == pytest.approx(np.mean(taus))
    assert model.score(X[:2], [[nan] * 4, 5 - ranks[1]]) == -1


ONE_PREDICTION = "it wants one prediction a row, and a ranking has one for each label"
TIES = "its rows have two labels tied on the margin, which rounding orders; scores are tested below"
INAPPLICABLE = {
    "check_estimator_sparse_array": ONE_PREDICTION,
    "check_estimator_sparse_matrix": ONE_PREDICTION,
    "check_sample_weight_equivalence_on_dense_data": TIES,
    "check_sample_weight_equivalence_on_sparse_data": TIES,
}


@parametrize_with_checks([LabelRanker()], expected_failed_checks=lambda _: INAPPLICABLE)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_weights_act_as_repeated_rows(storage):
    rng = np.random.RandomState(42)
    X, y, counts = rng.rand(15, 30), rng.randint(0, 3, 15), rng.randint(0, 5, 15)
    weighted = LabelRanker().fit(storage(X), y, counts)
    repeated = LabelRanker().fit(storage(X.repeat(counts, axis=0)), y.repeat(counts))
    assert np.allclose(weighted.decision_function(X), repeated.decision_function(X), 1e-7, 1e-9)


def test_sparse_rows_give_the_same_ranks(rankings):
    (X, Y), rows = rankings, sparse.coo_array(rankings[0])
    assert np.array_equal(
        LabelRanker().fit(rows, Y).predict(rows), LabelRanker().fit(X, Y).predict(X)
    )


def test_frames_searches_pickles_and_paths(rankings):
    X, Y = (
        pd.DataFrame(rankings[0], columns=list("uvw")),
        pd.DataFrame(rankings[1], columns=list("dcba")),
    )
    search = GridSearchCV(LabelRanker(), {"C": [1e-4, 1]}, cv=2).fit(X, Y)
    model = pickle.loads(pickle.dumps(search.best_estimator_))
    assert (model.C, model.classes_.tolist()) == (1, list("dcba"))
    assert model.score(X, Y) == model.score(X, Y[list("abcd")])
    assert model.fit_path(X, Y, [1])[0].score(X, Y) == model.score(X, Y)
