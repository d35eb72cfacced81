import logging
import math

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import mcopt

X, y = mcopt.load_data("wine")
CS = [0.001, 0.03, 1.0]


def folds(count):
    return StratifiedKFold(count, shuffle=True, random_state=5)


def test_it_equals_nested_cross_validation_with_scaling_inside():
    pipeline = make_pipeline(StandardScaler(), mcopt.MulticlassSVM())
    search = GridSearchCV(pipeline, {"multiclasssvm__C": CS}, cv=folds(3), scoring="f1_macro")
    theirs = cross_validate(search, X, y, cv=folds(4), scoring="f1_macro", return_estimator=True)
    ours = mcopt.compare(
        (X, y), "multiclass_svm", Cs=CS, folds=4, scale="standard", scoring="f1_macro", seed=5
    )
    np.testing.assert_allclose(ours.frame.score, theirs["test_score"])
    for fold, fitted in enumerate(theirs["estimator"]):
        tried = pd.DataFrame(ours.search).query(f"fold == {fold}")
        means = tried.groupby("candidate").score.mean()
        np.testing.assert_allclose(means, fitted.cv_results_["mean_test_score"])
        assert ours.records[fold]["params"] == {"C": fitted.best_params_["multiclasssvm__C"]}
    (summary,) = ours.summary
    assert summary["std"] == pytest.approx(theirs["test_score"].std(ddof=1))
    assert summary["weights"] == 39
    assert summary["gap"] == max(one["gap"] for one in ours.search + ours.records) <= 1e-6


def test_a_grid_takes_one_path_for_each_other_setting():
    paths = []

    class Watched(mcopt.MulticlassSVM):
        def fit_path(self, X, y, Cs):
            paths.append((self.intercept, Cs))
            return super().fit_path(X, y, Cs)

    grid = {"C": np.array(CS), "intercept": np.array(["free", "none"]).tolist()}
    mcopt.compare((X, y), (Watched(), grid), test=(X, y), inner_folds=2, scale="minmax")
    assert paths == [("free", CS)] * 2 + [("none", CS)] * 2


def test_an_estimator_keeps_its_own_C():
    model = mcopt.MulticlassSVM(C=1e-4)
    table = mcopt.compare((X[::2], y[::2]), model, test=(X[1::2], y[1::2]))
    assert not hasattr(model, "coef_")
    assert table.records[0]["accuracy"] == model.fit(X[::2], y[::2]).score(X[1::2], y[1::2])
    assert table.search == []


def test_learners_of_every_kind_on_several_data_sets(ax):
    learners = ["perceptron", "mmr", mcopt.losses.top_k(2), DecisionTreeClassifier()]
    data = {"dense": (X, y), "sparse": (sparse.coo_matrix(X), y.astype(str))}
    table = mcopt.compare(data, learners, folds=2, Cs=[1], scale="maxabs")
    scores = table.frame.pivot(index=["learner", "fold"], columns="data", values="score")
    assert list(table.frame.learner[:8:2]) == [
        "perceptron",
        "mmr",
        "top_2",
        "DecisionTreeClassifier",
    ]
    np.testing.assert_allclose(scores["dense"], scores["sparse"])
    assert table.to_latex().count(r"\textbf") >= 2
    assert len(table.plot(ax=ax).containers) == 8


def test_a_frame_keeps_its_column_names():
    frame = pd.DataFrame(X, index=np.arange(len(X))[::-1]).add_prefix("x")
    model = make_pipeline(
        make_column_transformer((StandardScaler(), ["x0", "x6"])), RidgeClassifier()
    )
    (summary,) = mcopt.compare((frame, pd.Series(y, frame.index)), model).summary
    assert summary["accuracy"] > 0.8
    assert summary["weights"] == 6


def test_small_classes_get_a_notice(caplog):
    labels = y.copy()
    labels[:3] = 7, 8, 8
    with caplog.at_level(logging.WARNING, "mcopt"):
        table = mcopt.compare((X, labels), "multiclass_svm", Cs=[0.1, 1], scale="minmax")
    assert "7 (1), 8 (2)" in caplog.text
    assert list(table.frame.status) == ["ok"] * 5


def test_fewer_rows_than_folds_in_every_class(caplog):
    table = mcopt.compare((X[::20], y[::20]), RidgeClassifier())
    assert len(table.records) == 4
    assert "there are 4 folds" in caplog.text


def test_a_failure_is_a_row_and_a_bad_setting_is_never_chosen():
    learners = {"binary": "binary_svm", "some": (mcopt.MulticlassSVM(), {"C": [math.inf, 1]})}
    table = mcopt.compare((X[:, :1], y), learners, folds=2, inner_folds=2)
    binary, some = table.summary
    assert (binary["status"], binary["score"]) == ("error", None)
    assert "two classes" in str(table)
    assert (some["status"], some["params"]) == ("ok", {"C": 1})


def test_a_limit_shows():
    (summary,) = mcopt.compare((X, y), mcopt.MulticlassSVM(max_iter=1), folds=2).summary
    assert summary["status"] == "limit"
    assert summary["gap"] > 1e-6


def test_a_killed_run_resumes(tmp_path, monkeypatch):
    fits, fit = [], RidgeClassifier.fit

    def counted(self, X, y):
        fits.append(self.alpha)
        if len(fits) == 6:
            raise KeyboardInterrupt
        return fit(self, X, y)

    def run(data=(X, y), **options):
        learner = RidgeClassifier(), {"alpha": [1, 100]}
        before = len(fits)
        table = mcopt.compare(data, learner, **{"folds": 2, "out": tmp_path, **options})
        return list(table.frame.score), len(fits) - before

    monkeypatch.setattr(RidgeClassifier, "fit", counted)
    with pytest.raises(KeyboardInterrupt):
        run()
    scores, total = run(out=None)
    assert run() == (scores, total - 5)
    assert run() == (scores, 0)
    next(tmp_path.iterdir()).write_text('{"key": "cut sh')
    assert run() == (scores, 1)

    edited = X.copy()
    edited[100, 3] += 1e-9
    for change in (
        {"data": (edited, y)},
        {"seed": 1},
        {"scale": "minmax"},
        {"scoring": "f1_macro"},
    ):
        assert run(**change)[1] == total


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"data": (X, y[1:])}, "178"),
        ({"data": (X, X[:, 0])}, "continuous"),
        ({"data": (X, 0 * y)}, "one class"),
        ({"data": (X * np.nan, y)}, "NaN"),
        ({"data": X}, "pair"),
        ({"test": (X[:, 1:], y)}, "shape"),
        ({"test": (X, y.astype(str))}, "no label"),
        ({"test": (X, y), "folds": 3}, "does not apply"),
        ({"folds": 1}, "folds"),
        ({"learners": "nonesuch"}, "multiclass_svm"),
        ({"learners": RidgeClassifier}, "estimator"),
        ({"learners": (RidgeClassifier(), {"C": [1]})}, "Invalid parameter"),
        ({"learners": (RidgeClassifier(), {"alpha": 1})}, "list"),
        ({"learners": "perceptron", "Cs": [1]}, "ignored"),
        ({"Cs": [0]}, "positive"),
        ({"scoring": "nonesuch"}, "scoring"),
        ({"scale": "unit"}, "scale"),
    ],
)
def test_bad_input(options, cause):
    with pytest.raises(ValueError, match=cause):
        mcopt.compare(**{"data": (X, y), "learners": mcopt.MulticlassSVM(), **options})
