"""pandas, Polars and Arrow behave alike, wherever a frame or a series can be given."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.naive_bayes import GaussianNB

import mcopt


def nullable(columns):
    return pd.DataFrame(columns).convert_dtypes()


LIBRARIES = {
    "pandas": (pd.DataFrame, pd.Series),
    "pandas, nullable": (nullable, lambda values: pd.Series(values).convert_dtypes()),
    "polars": (pl.DataFrame, pl.Series),
    "polars, lazy": (pl.LazyFrame, pl.Series),
    "arrow": (pa.table, lambda values: pa.chunked_array([values])),
    "arrow, one batch": (pa.record_batch, pa.array),
}
each_library = pytest.mark.parametrize(("frame", "series"), LIBRARIES.values(), ids=LIBRARIES)


def named(X):
    return dict(zip("abcd", X.T, strict=False))


@each_library
@pytest.mark.parametrize(
    "estimator",
    [mcopt.MulticlassSVM(), mcopt.AllVsAll(), mcopt.OneVsAll(GaussianNB())],
    ids=repr,
)
def test_a_classifier_gives_what_it_does_on_arrays(frame, series, estimator, flowers):
    (X, y), weights = flowers, 1.0 + np.arange(150) % 2
    expected = clone(estimator).fit(X, y, weights)
    model = clone(estimator).fit(frame(named(X)), series(y.tolist()), series(weights))
    assert model.feature_names_in_.tolist() == list("abcd")
    margins = model.margins(frame(named(X)), series(y.tolist()))
    assert np.allclose(margins, expected.margins(X, y), atol=1e-6)
    assert model.score(frame(named(X)), series(y.tolist())) == expected.score(X, y)


@each_library
def test_a_problem_and_a_loaded_model_take_them_too(frame, series, flowers, tmp_path):
    X, y = flowers
    problem = mcopt.multiclass_svm(frame(named(X)), series(y.tolist()))
    assert (problem.X.tolist(), problem.classes.tolist()) == (X.tolist(), sorted(set(y)))
    for rows in (X, frame(named(X))):
        mcopt.save(model := mcopt.MulticlassSVM().fit(rows, y), tmp_path / "model")
        score = mcopt.load(tmp_path / "model").score(frame(named(X)), series(y.tolist()))
        assert score == model.score(rows, y) > 0.9


@pytest.mark.parametrize("labels", [[1, 20], [False, True], ["no", "yes"]], ids=str)
@pytest.mark.parametrize(
    "series", [*(s for _, s in LIBRARIES.values()), lambda v: pd.Series(v, dtype="category")]
)
def test_labels_keep_their_type(series, labels):
    predicted = mcopt.BinarySVM().fit([[0], [9]], series(labels)).predict([[0], [9]]).tolist()
    assert repr(predicted) == repr(labels)


@each_library
def test_a_rankers_labels_are_the_frames_columns(frame, series):
    X, ranks = [[0.0], [9.0], [5.0]], {"tea": [1, 2, None], "milk": [2, 1, 1]}
    ranker = mcopt.LabelRanker(C=9, labels=["milk", "tea"]).fit(X, frame(ranks))
    assert ranker.predict(X[:2]).tolist() == [[2, 1], [1, 2]]
    assert ranker.score(X, frame(ranks)) == 1
    assert mcopt.LabelRanker().fit(X, frame(ranks)).classes_.tolist() == ["tea", "milk"]


@each_library
@pytest.mark.parametrize("fit", [mcopt.MulticlassSVM().fit, mcopt.multiclass_svm])
@pytest.mark.parametrize(
    ("column", "y", "message"),
    [
        (["x", "y"], [0, 1], "column 'b' of X must hold numbers"),
        ([datetime.datetime(2020, 1, 1)] * 2, [0, 1], "column 'b' of X must hold numbers"),
        ([1, None], [0, 1], "X contains NaN"),
        ([True, None], [0, 1], "X contains NaN"),
        ([1, 2], ["p", None], "missing labels|NaN"),
        ([1, 2], [1, None], "NaN"),
    ],
)
def test_the_same_fault_gets_the_same_error(frame, series, fit, column, y, message):
    with pytest.raises(ValueError, match=message):
        fit(frame({"a": [0.0, 1.0], "b": column}), series(y))


def test_sparse_and_repeated_pandas_columns():
    X = pd.DataFrame(np.eye(2), columns=["a", "a"])
    assert mcopt.binary_svm(X, [0, 1]).X.tolist() == [[1, 0], [0, 1]]
    X = pd.DataFrame(np.eye(2)).astype(pd.SparseDtype(float, 0))
    (problem,) = mcopt.BinarySVM().problems(X, [0, 1]).values()
    assert problem.features.is_sparse
