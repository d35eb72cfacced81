import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from mcopt import codes
from mcopt.models import CodePredictor, KernelFeatures, LinearPredictor, RankPredictor


def reading_scores(code, rule):
    """A predictor whose features are the columns' scores."""
    K, L = code.shape
    return CodePredictor(np.arange(K), code, rule, np.eye(L), np.zeros(L))


def test_predictors_need_no_heavy_library():
    script = (
        "import sys, mcopt.codes, mcopt.models; from mcopt.learners import LEARNERS;"
        "assert not {'numba', 'cvxpy', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("rule", [*codes.DECODINGS, "majority", "tournament"])
@pytest.mark.parametrize("K", [2, 5])
def test_predict_is_the_argmax_and_rows_are_independent(rule, K):
    model = reading_scores(codes.all_pairs(K), rule)
    X = np.random.default_rng(0).integers(-2, 3, (30_000, model.n_features))  # many ties
    scores = model.decision_function(X)
    assert np.array_equal(model.predict(X), scores > 0 if K == 2 else scores.argmax(axis=1))
    assert np.array_equal(model.decision_function(X[-1:]), scores[-1:])
    assert np.array_equal(model.decision_function(sparse.csc_array(X[:50])), scores[:50])


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e12])
def test_summed_scores_break_a_tie_but_never_outvote(scale):
    model = reading_scores(codes.all_pairs(3), "majority")
    cycle, two_narrow_wins = [-1, 3, -4], [-0.001, -0.001, 1000]
    assert model.predict(scale * np.array([cycle, two_narrow_wins])).tolist() == [1, 0]


def test_a_tournament_is_a_knockout_of_neighbours():
    K = 7
    code = codes.all_pairs(K)
    X = np.random.default_rng(0).normal(size=(200, code.shape[1]))
    column = {tuple(np.flatnonzero(entries)): s for s, entries in enumerate(code.T)}

    def champion(scores, players):
        if len(players) == 1:
            return players[0]
        games = [tuple(players[i : i + 2]) for i in range(0, len(players), 2)]
        return champion(scores, [g[len(g) == 2 and int(scores[column[g]] > 0)] for g in games])

    expected = [champion(scores, range(K)) for scores in X]
    assert reading_scores(code, "tournament").predict(X).tolist() == expected


def test_exponential_decoding_survives_overflow():
    model = reading_scores(codes.one_vs_all(3), "exponential")
    X = [[2000, 3000, 1000], [-900, -900, 900]]
    assert model.predict(X).tolist() == [1, 2]
    assert np.isfinite(model.decision_function(X)).all()


def test_memory_does_not_grow_with_rows_times_columns():
    rng, code = np.random.default_rng(0), codes.all_pairs(20)
    model = CodePredictor(np.arange(20), code, "hinge", rng.normal(size=(190, 2)), np.zeros(190))
    X = rng.normal(size=(100_000, 2))
    tracemalloc.start()
    model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(X) * 190 / 8


def test_ranks_and_probabilities():
    assert RankPredictor(np.eye(3), np.zeros(3)).predict([[0, 5, 0]]).tolist() == [[2, 1, 3]]
    model = LinearPredictor(np.array(["a", "b"]), np.ones((1, 1)), np.zeros(1), logistic=True)
    assert np.allclose(model.predict_proba([[np.log(3)], [-1e4]]), [[0.25, 0.75], [1, 0]])


@pytest.mark.parametrize(
    ("X", "reason"),
    [
        ([[1, np.nan]], "NaN"),
        ([[1, 2, 3]], "2 features"),
        ([1, 2], "shape"),
        ([[1j, 0]], "complex"),
    ],
)
def test_bad_rows_are_refused(X, reason):
    with pytest.raises(ValueError, match=reason):
        LinearPredictor(np.arange(2), np.ones((1, 2)), np.zeros(1)).predict(X)


def test_fields_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="3 classes"):
        LinearPredictor(np.arange(3), np.ones((2, 2)), np.zeros(2))
    with pytest.raises(ValueError, match="all_pairs"):
        reading_scores(codes.one_vs_all(4), "majority")
    with pytest.raises(ValueError, match="projection"):
        KernelFeatures(np.eye(2), np.eye(3), "rbf", 1.0, 3, 0.0)
