"""Estimators with `kernel=`, their predictors and their files."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

import mcopt

X, y = mcopt.load_data("digits", scale="minmax")
X, y, NEW = X[y < 4][:240], y[y < 4][:240], X[-60:]
RBF = {"kernel": "rbf", "gamma": 0.02}
LEARNERS = [
    (mcopt.MulticlassSVM, {}),
    (mcopt.ConstraintClassifier, {}),
    (mcopt.LinearClassifier, {"loss": "logistic"}),
    (mcopt.OneVsAll, {"loss": "binary_logistic"}),
    (mcopt.AllVsAll, {"C": 0.02}),
    (mcopt.AllVsAll, {"voting": "tournament", "loss": "squared_hinge"}),
    (mcopt.OutputCodes, {"code": "sparse", "C": 0.05}),
]


@pytest.mark.parametrize(("kind", "options"), LEARNERS)
def test_each_learner_is_its_linear_form_on_explicit_features(kind, options, tmp_path):
    weights = np.arange(len(y)) % 4 / 2
    model = kind(**RBF, **options, tol=1e-10).fit(X, y, weights)
    features = mcopt.KernelMap(**RBF)
    linear = kind(**options, tol=1e-10).fit(features.fit_transform(X), y, weights)
    scores = model.decision_function(NEW)
    assert np.allclose(scores, linear.decision_function(features.transform(NEW)), atol=1e-3)
    for name in ("training_error_", "error_bound_") * hasattr(model, "code_"):
        assert getattr(model, name) == pytest.approx(getattr(linear, name), abs=1e-4)
    assert np.array_equal(model.support_vectors_, X[model.support_])
    assert model.coef_.any(axis=0).all()
    assert weights[model.support_].all()
    mcopt.save(model, tmp_path / "model")
    for copy in mcopt.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert np.array_equal(copy.decision_function(NEW), scores)
        assert np.allclose(copy.decision_function(sparse.csr_array(NEW)), scores)
    if hasattr(model, "predict_proba"):
        assert np.allclose(model.predict_proba(NEW).sum(axis=1), 1)


def test_all_vs_all_is_libsvm_and_keeps_each_row_once():
    data, labels = mcopt.load_data("digits", scale="minmax")
    labels = labels // 2  # so that the columns are large enough to run side by side
    model = mcopt.AllVsAll(C=4, kernel="rbf").fit(data, labels)
    peer = SVC(C=4, tol=1e-8, decision_function_shape="ovo").fit(data, labels)
    assert np.allclose(abs(model.column_scores(NEW)), abs(peer.decision_function(NEW)), atol=1e-4)
    assert all(one.predictor_.basis is model.support_vectors_ for one in model.estimators_)
    assert np.allclose(model.estimators_[3].decision_function(NEW), model.column_scores(NEW)[:, 3])
    alone = mcopt.AllVsAll(C=4, kernel="rbf", n_jobs=1).fit(data, labels)
    assert np.array_equal(alone.coef_, model.coef_)
    along = mcopt.AllVsAll(kernel="rbf").fit_path(data, labels, [0.1, 4])[1]
    assert np.allclose(along.column_scores(NEW), model.column_scores(NEW), atol=1e-4)


def test_columns_share_a_functions_values():
    calls = []

    def kernel(A, B):
        calls.append(len(A) * len(B))
        return rbf_kernel(A, B, 0.02)

    mcopt.OutputCodes(mcopt.BinarySVM(kernel=kernel), code="complete").fit(X, y)
    assert sum(calls) < 5 * len(y) ** 2  # seven columns would each need more than one n^2


@pytest.mark.parametrize("kind", [mcopt.MulticlassSVM, mcopt.AllVsAll])
def test_precomputed_in_cross_validation_and_files(kind, tmp_path):
    G, named = rbf_kernel(X, gamma=0.02), kind(C=0.1, **RBF)
    model = kind(C=0.1, kernel="precomputed")
    assert np.array_equal(cross_val_score(model, G, y, cv=2), cross_val_score(named, X, y, cv=2))
    mcopt.save(model.fit(G, y), tmp_path / "model")
    scores = mcopt.load(tmp_path / "model").decision_function(rbf_kernel(NEW, X, 0.02))
    assert np.allclose(scores, named.fit(X, y).decision_function(NEW), atol=1e-4)
    with pytest.raises(ValueError, match="240"):
        model.predict(NEW)
    piped = make_pipeline(mcopt.KernelMap("precomputed"), kind(C=0.1)).fit(G, y)
    assert np.array_equal(piped.predict(G), model.predict(G))


@pytest.mark.parametrize("rows", [np.asarray, sparse.csr_array])
def test_far_rows_keep_their_scores(rows):
    data = np.hstack([X[:, 20:24] + 1e8 * (np.arange(len(y)) % 2)[:, None], np.zeros((len(y), 30))])
    model = mcopt.MulticlassSVM(kernel="rbf", gamma=1).fit(rows(data), y)
    assert np.allclose(model.decision_function(rows(data)), model.solution_.kept.scores)


def test_a_file_of_version_1_predicts_as_it_did():
    model = mcopt.load(Path(__file__).with_name("version_1.mcopt"))
    expected = [[2.010591710393, -0.442020798730], [-1.762394869901, 0.842137108220]]
    scores = model.decision_function(mcopt.load_data("iris", scale="minmax")[0][[1, 77]])
    assert np.allclose(scores[:, :2], expected, rtol=0, atol=1e-11)


def test_ranker_and_warm_start():
    ranks = np.argsort(np.argsort(-(X[:, 20:23] ** 2) + [0, 1e-3, 2e-3], axis=1), axis=1) + 1
    assert mcopt.LabelRanker(C=100, **RBF).fit(X, ranks).score(X, ranks) > 0.9
    model = mcopt.MulticlassSVM(warm_start=True, **RBF).fit(X[1:], y[1:])
    cold = model.fit(X, y).n_iter_  # other rows, so there is nothing to start from
    assert model.fit(X, y).n_iter_ < cold


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_conventions():
    check_estimator(mcopt.AllVsAll(kernel="rbf", tol=1e-11))
