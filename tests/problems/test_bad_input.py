import math

import numpy as np
import pytest
from scipy import sparse

import mcopt
from tests.instances import SOLVERS

X = np.array([[0.0, 1], [1, 0], [2, 1], [3, 0]])
y = np.array([0, 0, 1, 1])
BUILDERS = [mcopt.binary_svm, mcopt.multiclass_svm, mcopt.constraint_classification]


def with_value(value):
    changed = X.copy()
    changed[2, 1] = value
    return changed


def malformed(part, place, value):
    matrix = sparse.csr_matrix(X)
    getattr(matrix, part)[place] = value
    return matrix


BAD_DATA = [
    (with_value(math.nan), y, "NaN"),
    (with_value(-math.inf), y, "infinity"),
    (sparse.csr_array(with_value(math.nan)), y, "NaN"),
    (X, [0, 1, math.nan, 1], "NaN"),
    (X, [0, 1, None, 1], "missing"),
    (X, [1, 1, 1, 1], "one class"),
    (X, y[:3], "length"),
    (X[:, 0], y, "2-D"),
    (X[:0], y[:0], "empty"),
    (X + 1j, y, "real"),
    ([["a", "b"]] * 4, y, "real"),
    (malformed("indices", 0, 7), y, "malformed"),
    (malformed("indices", 0, -1), y, "malformed"),
    (malformed("indptr", 1, 5), y, "malformed"),
]


@pytest.mark.parametrize("build", [*BUILDERS, mcopt.kesler])
@pytest.mark.parametrize(("features", "labels", "cause"), BAD_DATA)
def test_bad_data(build, features, labels, cause):
    with pytest.raises(ValueError, match=cause):
        build(features, labels)


@pytest.mark.parametrize("build", BUILDERS)
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"C": 0}, "C must be"),
        ({"C": -1}, "C must be"),
        ({"C": math.nan}, "C must be"),
        ({"C": 1, "lam": 1}, "not both"),
        ({"intercept": True}, "intercept"),
        ({"sample_weight": [1, -1, 1, 1]}, "negative"),
        ({"sample_weight": [1, math.nan, 1, 1]}, "NaN"),
        ({"sample_weight": [1, 1, 1]}, "length"),
        ({"sample_weight": [1, 1, 0, 0]}, "one class"),
        ({"class_weight": {0: -1}}, "negative"),
        ({"class_weight": {"zero": 1}}, "not a label"),
    ],
)
def test_bad_options(build, options, cause):
    with pytest.raises(ValueError, match=cause):
        build(X, y, **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"solver": "simplex"}, "simplex.*newton"),
        ({"tol": -1}, "tol"),
        ({"max_iter": 0}, "max_iter"),
        ({"max_time": math.nan}, "max_time"),
        ({"warm_start": (np.zeros((5, 5)), None)}, "shape"),
    ],
)
def test_bad_solve_options(options, cause):
    with pytest.raises(ValueError, match=cause):
        mcopt.solve(mcopt.multiclass_svm(X, y), **options)


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_callers_arrays_are_never_changed(solver):
    # Unsorted and repeated indices invite a repair in place.
    matrix = sparse.csr_matrix(([1.0, 2, 3, 1, 1, 4], [1, 0, 0, 1, 1, 0], [0, 2, 3, 5, 6]))
    dense, labels, weights, start = X.copy(), y.copy(), np.array([1.0, 2, 0, 1]), np.ones((2, 2))
    arrays = [matrix.data, matrix.indices, matrix.indptr, dense, labels, weights, start]
    before = [array.copy() for array in arrays]
    for features in (matrix, dense):
        problem = mcopt.multiclass_svm(features, labels, sample_weight=weights, class_weight={0: 3})
        mcopt.solve(problem, solver, warm_start=(start, None))
        mcopt.kesler(features, labels)
    for array, original in zip(arrays, before, strict=True):
        np.testing.assert_array_equal(array, original)
        assert array.flags.writeable


def test_a_name_taken_from_a_numpy_array_is_no_bad_input():
    loss, penalty = np.array(["logistic", "l1"])
    given, plain = (
        mcopt.Problem(np.eye(3), [0, 1, 2], *names)
        for names in ((loss, penalty), ("logistic", "l1"))
    )
    assert (given.loss, given.penalty) == (plain.loss, plain.penalty)
