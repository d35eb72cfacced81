import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import mcopt
from mcopt.learners import LEARNERS, learner_options, make_learner

CONVEX = [
    mcopt.MulticlassSVM(),
    mcopt.LinearClassifier(loss="logistic"),
    mcopt.ConstraintClassifier(),
    mcopt.OneVsAll(),
    mcopt.AllVsAll(),
    mcopt.OutputCodes(),
]
OTHERS = [mcopt.BinarySVM(), mcopt.LinearClassifier(), mcopt.Perceptron(), mcopt.KernelMap()]


@pytest.mark.filterwarnings("ignore:the perceptron stopped")
@parametrize_with_checks(CONVEX + OTHERS)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", CONVEX, ids=repr)
class TestConvexEstimators:
    def test_frames_pipelines_searches_and_pickles(self, estimator, flowers):
        X, y = pd.DataFrame(flowers[0], columns=list("abcd")), flowers[1]
        pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), estimator)
        grid = {f"{pipeline.steps[1][0]}__C": [1e-3, 10]}
        search = GridSearchCV(pipeline, grid, cv=2).fit(X, y)
        assert search.best_score_ > 0.9
        model = pickle.loads(pickle.dumps(search.best_estimator_[-1]))
        assert model.feature_names_in_.tolist() == list("abcd")
        with pytest.raises(ValueError, match="feature names"):
            model.predict(X[list("dcba")])

    def test_problems_are_those_that_fit_solves(self, estimator, flowers):
        model = clone(estimator).set_params(class_weight={"setosa": 3})
        problems = model.problems(*flowers)
        assert not hasattr(model, "n_features_in_")
        for problem, solution in zip(
            problems.values(), model.fit(*flowers).solutions_, strict=True
        ):
            assert solution.status == "optimal"
            assert problem.objective(solution.coef, solution.intercept) == pytest.approx(
                solution.primal, rel=1e-12
            )

    def test_a_path_equals_separate_fits(self, estimator, flowers):
        Cs = [1.0, 0.1]
        for C, model in zip(Cs, estimator.fit_path(*flowers, Cs), strict=True):
            alone = clone(estimator).set_params(C=C).fit(*flowers)
            assert model.get_params() == alone.get_params()
            for one, other in zip(model.solutions_, alone.solutions_, strict=True):
                assert np.linalg.norm(one.coef - other.coef) <= one.radius + other.radius + 1e-12
            assert np.array_equal(model.predict(flowers[0]), alone.predict(flowers[0]))

    def test_a_class_with_no_weight_is_left_out(self, estimator):
        X, y = np.array([[0.0], [1], [4], [5], [8], [9]]), [0, 0, 1, 1, 2, 2]
        model = clone(estimator).fit(X, y, sample_weight=[0, 0, 1, 1, 1, 1])
        assert model.classes_.tolist() == [1, 2]
        assert model.predict(X[2:]).tolist() == [1, 1, 2, 2]

    def test_balanced_weights_act_as_repeated_rows(self, estimator, overlapping):
        (X, y), model = overlapping, clone(estimator).set_params(class_weight="balanced")
        counts = np.random.default_rng(0).integers(0, 3, len(y)) * (1 + (y == 0))
        weighted = model.fit(X, y, sample_weight=counts).decision_function(X)
        repeated = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).decision_function(X)
        assert np.allclose(weighted, repeated, atol=1e-6)

    @pytest.mark.parametrize(
        ("options", "data", "reason"),
        [
            ({}, {"sample_weight": [1, -1, 1]}, "negative"),
            ({}, {"y": [1, 1, 1]}, "one class"),
            ({}, {"y": np.array(["a", None, "b"])}, "missing labels"),
            ({}, {"y": ["a", np.nan, "b"]}, "NaN"),
            ({"C": 0}, {}, "C must be"),
            ({"C": 2, "lam": 1}, {}, "C or lam"),
            ({"class_weight": {7: 2}}, {}, "not a label"),
        ],
    )
    def test_bad_input_is_named(self, estimator, options, data, reason):
        with pytest.raises(ValueError, match=reason):
            clone(estimator).set_params(**options).fit(**{"X": np.eye(3), "y": [0, 1, 2], **data})


def test_calibration_gives_an_svm_probabilities(flowers):
    model = CalibratedClassifierCV(mcopt.AllVsAll(), cv=2).fit(*flowers)
    assert model.score(*flowers) > 0.9
    assert not hasattr(mcopt.LinearClassifier(), "predict_proba")


@pytest.mark.parametrize("name", LEARNERS)
def test_every_named_learner_fits_and_predicts_through_its_predictor(name, apart):
    X, y = apart[0], apart[1] % 2 if "binary" in name else apart[1]
    model = make_learner(name).fit(X, y)
    assert np.array_equal(model.predictor_.predict(X), y)
    assert hasattr(model, "problems") == ("solver" in learner_options(name))


def test_a_learner_refuses_what_it_would_ignore():
    assert make_learner("one_vs_all", C=3).C == 3
    for name in ("perceptron", "hard_multiclass_svm"):
        with pytest.raises(ValueError, match="does not take C"):
            make_learner(name, C=3)
    with pytest.raises(ValueError, match="choose from multiclass_svm"):
        make_learner("svm")
