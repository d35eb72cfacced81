import math

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

import mcopt
from mcopt import Perceptron


def textbook(X, y, passes):
    """The weights after every visit, and the updates."""
    W, iterates, updates = np.zeros((y.max() + 1, X.shape[1])), [], []
    for i in list(range(len(y))) * passes:
        scores = W @ X[i]
        rival = np.where(np.arange(len(W)) == y[i], -np.inf, scores).argmax()
        if scores[rival] >= scores[y[i]]:
            W[y[i]] += X[i]
            W[rival] -= X[i]
            updates.append([i, rival])
        iterates.append(W.copy())
    return np.array(iterates), updates


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("average", [False, True])
def test_it_makes_the_textbooks_updates(storage, average, overlapping):
    X, y = overlapping[0].round(), overlapping[1]  # whole numbers make ties exact
    model = Perceptron(average=average, shuffle=False, max_iter=3, keep_updates=True)
    with pytest.warns(ConvergenceWarning, match="may not be linearly separable"):
        model.fit(storage(X), y)
    iterates, updates = textbook(np.column_stack([X, np.ones(len(X))]), y, passes=3)
    expected = iterates.mean(axis=0) if average else iterates[-1]
    assert np.allclose(np.column_stack([model.coef_, model.intercept_]), expected)
    assert model.updates_.tolist() == updates
    assert (model.n_updates_, model.n_iter_, model.converged_) == (len(updates), 3, False)


def test_two_classes_give_scikit_learns_perceptron(flowers):
    X, y = (values[50:] for values in flowers)
    with pytest.warns(mcopt.LimitWarning):
        ours = Perceptron(shuffle=False, max_iter=4).fit(X, y)
    peer = linear_model.Perceptron(shuffle=False, max_iter=4, tol=None).fit(X, y)
    assert np.allclose(ours.decision_function(X), peer.decision_function(X))


@pytest.mark.parametrize("seed", range(3))
def test_separable_data_ends_within_novikoffs_bound(seed, apart):
    X, y = apart
    model = Perceptron(intercept="none", random_state=seed).fit(X, y)
    hard = mcopt.MulticlassSVM(C=math.inf, intercept="none").fit(X, y)
    assert model.converged_
    assert model.margins(X, y).min() > 0
    assert not model.intercept_.any()
    assert 0 < model.n_updates_ <= 2 * (X**2).sum(axis=1).max() * (hard.coef_**2).sum()


def test_a_free_intercept_is_refused(apart):
    with pytest.raises(ValueError, match="'penalized', 'none'"):
        Perceptron(intercept="free").fit(*apart)
    with pytest.raises(ValueError, match="average must be"):
        Perceptron(average=10).fit(*apart)


@pytest.mark.parametrize(("patience", "passes"), [(None, 1000), (4, 5)])
def test_it_gives_up_early_only_on_request(patience, passes):
    rng = np.random.default_rng(0)
    with pytest.warns(mcopt.LimitWarning, match=f"{passes} passes"):
        Perceptron(patience=patience).fit(rng.normal(size=(300, 2)), np.arange(300) % 3)
