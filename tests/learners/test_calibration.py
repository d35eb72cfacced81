import numpy as np
import pytest
import sklearn
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import mcopt
from mcopt import Calibrated


@parametrize_with_checks([Calibrated(mcopt.MulticlassSVM(), cv=2)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


class Echo(ClassifierMixin, BaseEstimator):
    """Its scores are its rows."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X):
        return X if X.shape[1] > 2 else X[:, 1] - X[:, 0]


@pytest.mark.parametrize("labels", [[1, 2, 7], [-1, 1], ["a", "b", "c", "d"]], ids=str)
@pytest.mark.parametrize("temperature", [1e-9, 0.3, 1e6])
def test_the_true_temperature_is_found(labels, temperature):
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(8000, len(labels)))
    y = np.array(labels)[(logits + rng.gumbel(size=logits.shape)).argmax(axis=1)]
    model = Calibrated(Echo()).fit(temperature * logits, y)
    assert model.temperature_ == pytest.approx(temperature, rel=0.05)
    expected = special.softmax(logits, axis=1)
    assert np.allclose(model.predict_proba(temperature * logits), expected, atol=0.02)


@pytest.mark.parametrize("base", [mcopt.MulticlassSVM(), mcopt.AllVsAll(), mcopt.OutputCodes()])
def test_predictions_are_kept_with_a_rare_class(base, overlapping):
    X, y = overlapping[0], np.r_[99, 10 * overlapping[1][1:]]
    with pytest.warns(UserWarning, match="least populated class"):
        model = Calibrated(base, n_jobs=2).fit(X, y)
    expected = base.fit(X, y).predict(3 * X)
    assert (model.predict(3 * X) == expected).all()
    assert (model.classes_[model.predict_proba(3 * X).argmax(axis=1)] == expected).all()


def test_separable_rows_do_not_give_certainty(apart):
    best = Calibrated(mcopt.MulticlassSVM()).fit(*apart).predict_proba(apart[0]).max(axis=1)
    assert 0.95 < best.mean() < 0.999


def test_kernels_weights_and_groups(overlapping):
    (X, y), weights = overlapping, np.arange(150) % 3
    found = [
        Calibrated(SVC(kernel=kernel, C=0.1), cv=GroupKFold(2))
        .fit(rows, y, weights, groups=np.arange(150) % 4)
        .predict_proba(rows)
        for kernel, rows in [("precomputed", X @ X.T), ("linear", X)]
    ]
    assert np.allclose(*found, atol=1e-4)


def test_a_classifier_without_scores_is_refused(flowers):
    with pytest.raises(ValueError, match="GaussianNB has no decision_function"):
        Calibrated(GaussianNB()).fit(*flowers)


@pytest.mark.parametrize("classes", [2, 5])
def test_logistic_one_vs_all_has_scikit_learns_probabilities(classes, overlapping):
    X, y = overlapping[0], overlapping[1] % classes
    expected = OneVsRestClassifier(LogisticRegression(tol=1e-10)).fit(X, y).predict_proba(X)
    for model in (
        mcopt.OneVsAll(loss="binary_logistic", tol=1e-12),
        mcopt.OneVsAll(mcopt.LinearClassifier(loss="logistic", C=0.5, tol=1e-12)),
        mcopt.OneVsAll(LogisticRegression(tol=1e-10)),
    ):
        assert np.allclose(model.fit(X, y).predict_proba(X), expected, atol=1e-5)
        assert np.allclose(model.predict_proba(1e6 * X).sum(axis=1), 1)
    assert not hasattr(mcopt.OneVsAll(), "predict_proba")
    assert not hasattr(mcopt.AllVsAll(loss="binary_logistic"), "predict_proba")


@pytest.mark.parametrize("classes", [2, 5])
def test_probabilities_are_saved(classes, overlapping, tmp_path):
    X, y = overlapping[0], overlapping[1] % classes
    svm = mcopt.MulticlassSVM
    models = [
        Calibrated(make_pipeline(StandardScaler(), mcopt.AllVsAll())),
        make_pipeline(StandardScaler(), Calibrated(svm())),
        Calibrated(FrozenEstimator(svm().fit(X[::2], y[::2]))),
        mcopt.OneVsAll(loss="binary_logistic"),
    ]
    if not sklearn.__version__.startswith("1.7."):  # which has no temperature
        models.append(CalibratedClassifierCV(svm(), method="temperature", ensemble=False))
    for model in models:
        mcopt.save(model.fit(X, y), tmp_path / "model")
        loaded = mcopt.load(tmp_path / "model")
        assert np.allclose(loaded.predict_proba(X), model.predict_proba(X), atol=1e-12)
        assert (loaded.predict(X) == model.predict(X)).all()
    with pytest.raises(ValueError, match=r"use mcopt\.Calibrated"):
        mcopt.save(CalibratedClassifierCV(svm(), cv=2).fit(X, y), tmp_path / "model")
