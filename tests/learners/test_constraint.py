import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

import mcopt
from mcopt import ConstraintClassifier


def test_it_is_weston_watkins():
    model = ConstraintClassifier(C=0.1, intercept="none").fit(np.eye(3), [0, 1, 2])
    assert model.solution_.primal == pytest.approx(0.51)


@pytest.mark.parametrize("intercept", ["penalized", "none"])
@pytest.mark.parametrize(
    "svm",
    [
        mcopt.BinarySVM(C=0.25, intercept="none"),
        LinearSVC(C=0.25, loss="hinge", fit_intercept=False, tol=1e-9, max_iter=10**6),
    ],
    ids=["ours", "liblinear"],
)
def test_the_explicit_rows_at_half_C_give_the_implicit_answer(svm, intercept, flowers):
    weights = np.arange(150) % 3
    implicit = ConstraintClassifier(C=0.5, intercept=intercept).fit(*flowers, weights)
    explicit = ConstraintClassifier(svm, intercept=intercept).fit(*flowers, weights)
    assert np.allclose(explicit.coef_, implicit.coef_, atol=1e-4)
    assert np.allclose(explicit.intercept_, implicit.intercept_, atol=1e-4)


@pytest.mark.parametrize(
    "base", [mcopt.Perceptron(), SVC(), LinearDiscriminantAnalysis()], ids=repr
)
def test_any_binary_classifier_will_do(base, apart):
    assert ConstraintClassifier(base).fit(*apart).score(*apart) == 1


def test_hidden_weights_are_recovered_by_pairwise_comparison(flowers):
    X, y = flowers
    linear = ConstraintClassifier(LogisticRegression()).fit(X, y).decision_function(X)
    opaque = ConstraintClassifier(make_pipeline(LogisticRegression())).fit(X, y)
    assert np.allclose(opaque.decision_function(X), linear - linear.mean(axis=1, keepdims=True))


@pytest.mark.parametrize("options", [{"intercept": "free"}, {"C": 2}, {"cost": 1 - np.eye(3)}])
def test_options_that_an_estimator_cannot_honour_are_refused(options, flowers):
    with pytest.raises(ValueError, match="estimator="):
        ConstraintClassifier(SVC(), **options).fit(*flowers)
