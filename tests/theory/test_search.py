import math
from functools import partial

import numpy as np
import pytest
from hypothesis import strategies as st

import mcopt
from mcopt.theory import equivalent, falsify, separability, strategies


def difference(coef):
    return coef[1:] - coef[:1]


def two_classes(C, binary_C, **options):
    builders = partial(mcopt.multiclass_svm, C=C), partial(mcopt.binary_svm, C=binary_C)
    return equivalent(*builders, map=difference, classes=2, tries=40, **options)


@pytest.mark.parametrize("C", [1, math.inf])
def test_a_true_equivalence_is_never_called_proved(C):
    search = two_classes(C, 2 * C, optimum=lambda value: 2 * value)
    assert search.counterexample is None
    assert "none in 40 tries" in repr(search)
    assert (search.skipped > 0) == math.isinf(C)


@pytest.mark.parametrize("wrong_C", [1, 2.01])
def test_a_wrong_constant_gives_a_small_real_counterexample(wrong_C):
    X, y = two_classes(1, wrong_C).counterexample
    assert X.size <= 3
    both, one = (
        mcopt.solve(mcopt.multiclass_svm(X, y)),
        mcopt.solve(mcopt.binary_svm(X, y, wrong_C)),
    )
    assert np.linalg.norm(difference(both.coef) - one.coef) > 2 * both.radius + one.radius


def test_a_wrong_map_of_optima_is_found():
    assert "optima differ" in two_classes(1, 2, optimum=lambda value: value).reason


def test_a_steep_map_stretches_the_tolerance():
    def shrunk(X, y):
        return mcopt.Problem(X / 1e4, y, "logistic", C=1e8)

    plain = partial(mcopt.Problem, loss="logistic")
    assert equivalent(plain, shrunk, lambda coef: 1e4 * coef, tries=25).counterexample is None


def test_feasibility_of_one_side_alone_is_a_difference():
    hard = partial(mcopt.binary_svm, C=math.inf)
    data = strategies.inseparable(classes=2)
    assert "only the second" in equivalent(hard, mcopt.binary_svm, data=data).reason


def test_weights_that_are_not_unique_are_compared_by_objective():
    def lasso(loss, C):
        return partial(mcopt.Problem, loss=loss, penalty="l1", C=C)

    def search(C):
        return equivalent(
            lasso("crammer_singer", 1), lasso("hinge", C), difference, classes=2, tries=25
        )

    assert search(1).counterexample is None
    assert "miss the second optimum" in search(0.2).reason


def test_falsify_shrinks_to_the_middle_class():
    def conjecture(X, y):
        found = separability(X, y)
        return found.one_vs_all or not found.argmax

    X, y = falsify(conjecture, strategies.separable(3, 1)).counterexample
    assert sorted(X.ravel()) == [-1, 0, 1]
    assert sorted(y) == [0, 1, 2]


def test_assertions_give_the_reason_and_mutation_is_harmless():
    def conjecture(X, y):
        top, X[:] = X.max(), 0
        assert top < 3, "too large"

    search = falsify(conjecture)
    assert search.reason.startswith("too large")
    assert search.counterexample[0].max() >= 3
    assert repr(search) == repr(falsify(conjecture))


def test_bad_searches_are_refused():
    with pytest.raises(ZeroDivisionError):
        falsify(lambda X, y: 1 / 0)
    with pytest.raises(ValueError, match="classes must be"):
        falsify(lambda X, y: True, classes=1)
    with pytest.raises(ValueError, match="to the strategy"):
        falsify(lambda X, y: True, strategies.separable(), classes=3)

    def never_applies(X, y):
        raise mcopt.NotSeparableError("no", y, X, 0.0)

    with pytest.raises(ValueError, match="applied to none"):
        falsify(never_applies, st.just((np.eye(2), np.arange(2))))


@pytest.mark.parametrize(
    ("data", "intercept", "expected"),
    [
        (strategies.separable(), "free", True),
        (strategies.separable(intercept=False), "none", True),
        (strategies.inseparable(), "free", False),
    ],
)
def test_strategies_keep_their_promise(data, intercept, expected):
    def conjecture(X, y):
        return separability(X, y, intercept=intercept).argmax is expected

    assert falsify(conjecture, data, tries=30).counterexample is None


def test_every_class_occurs():
    def conjecture(X, y):
        return X.shape == (len(y), 2) and set(y) == set(range(5))

    assert falsify(conjecture, classes=5, features=2, tries=100).counterexample is None
