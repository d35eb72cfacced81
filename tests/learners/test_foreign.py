"""A decomposition takes whatever its inner classifier does."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict, cross_validate
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import mcopt
from mcopt import AllVsAll, OneVsAll, OutputCodes


def logistic():
    return LogisticRegression(solver="newton-cg", tol=1e-9)


@parametrize_with_checks(
    [OneVsAll(GaussianNB())],
    expected_failed_checks=lambda _: {"check_class_weight_classifiers": "it sets our max_iter"},
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def with_gaps(X):
    return np.where(X > 1.5, np.nan, X), SimpleImputer()


def as_text(X):
    return [" ".join(f"w{j}x{int(v + 9)}" for j, v in enumerate(x)) for x in X], CountVectorizer()


def as_named_columns(X):
    frame = pd.DataFrame({"size": X[:, 2], "tone": np.where(X[:, 3] > 0, "dark", "pale")})
    frame.index = frame.index[::-1]
    return frame, make_column_transformer((OneHotEncoder(), ["tone"]), remainder="passthrough")


@pytest.mark.parametrize("form", [with_gaps, as_text, as_named_columns])
def test_rows_reach_the_estimator_as_they_are(form, flowers):
    (X, step), y = form(flowers[0]), flowers[1]
    base = make_pipeline(step, logistic())
    peer = OneVsRestClassifier(base).fit(X, y)
    assert np.allclose(OneVsAll(base).fit(X, y).predict_proba(X), peer.predict_proba(X))
    nested = OneVsAll(AllVsAll(base)).fit(X, y)
    assert np.allclose(nested.decision_function(X), peer.decision_function(X))
    pairs = AllVsAll(base).fit(X, y)
    assert pairs.training_error_ == pytest.approx(1 - pairs.score(X, y))
    assert pairs.training_error_ < 0.15


@pytest.mark.parametrize("kind", [OneVsAll, AllVsAll, OutputCodes])
def test_a_precomputed_kernel_equals_its_features(kind, overlapping):
    (X, y), weights = overlapping, np.arange(150) % 3
    scores = [
        cross_val_predict(
            kind(SVC(kernel=kernel, C=0.1)),
            rows,
            y,
            cv=2,
            params={"sample_weight": weights},
            method="decision_function",
        )
        for kernel, rows in [("precomputed", X @ X.T), ("linear", X)]
    ]
    assert np.allclose(*scores, atol=1e-4)


def test_a_kernel_of_the_wrong_shape_is_refused(flowers):
    (X, y), base = flowers, SVC(kernel="precomputed")
    model = AllVsAll(base).fit(X @ X.T, y)
    assert (
        model.predict(X @ X.T) == OneVsOneClassifier(base).fit(X @ X.T, y).predict(X @ X.T)
    ).all()
    for call in (lambda: AllVsAll(base).fit(X, y), lambda: model.predict(np.ones((2, 151)))):
        with pytest.raises(ValueError, match="one for each of the 150 training rows"):
            call()
    with pytest.raises(ValueError, match="not from a precomputed kernel"):
        mcopt.ConstraintClassifier(base).fit(X @ X.T, y)


def test_weights_reach_a_pipeline_by_routing_or_by_name(flowers):
    (X, y), weights = flowers, 1 + np.arange(150) % 3
    expected = AllVsAll(logistic()).fit(X.repeat(weights, 0), y.repeat(weights))
    base = make_pipeline(StandardScaler(with_std=False), logistic())
    with pytest.raises(ValueError, match="sample_weight"):
        AllVsAll(base).fit(X, y, weights)
    models = [AllVsAll(base).fit(X, y, logisticregression__sample_weight=weights)]
    with config_context(enable_metadata_routing=True):
        base[0].set_fit_request(sample_weight=False)
        base[1].set_fit_request(sample_weight=True)
        models.append(AllVsAll(base, n_jobs=2).fit(X, y, sample_weight=weights))
        models.append(make_pipeline(AllVsAll(base)).fit(X, y, sample_weight=weights)[0])
        asking = AllVsAll(logistic()).set_fit_request(sample_weight=True)
        models.append(make_pipeline(asking).fit(X, y, sample_weight=weights)[0])
    for model in models:
        assert np.allclose(model.column_scores(X), expected.column_scores(X), atol=1e-3)


def test_groups_are_routed_to_an_inner_search(flowers):
    search = GridSearchCV(SVC(), {"C": [1]}, cv=GroupKFold(2))
    with config_context(enable_metadata_routing=True):
        params = {"groups": np.arange(150) % 4}
        scores = cross_validate(
            AllVsAll(search), *flowers, cv=2, params=params, error_score="raise"
        )
    assert scores["test_score"].min() > 0.85
    with pytest.raises(TypeError, match="groups"):
        AllVsAll().fit(*flowers, **params)
