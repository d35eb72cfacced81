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


def norms(X, y, **options):
    problems = (mcopt.Problem(X, y, C=C, **options) for C in (1, 2))
    return [np.linalg.norm(mcopt.solve(problem).coef) for problem in problems]


def test_a_theorem_is_not_refuted_by_rounding():
    search = falsify(lambda X, y: np.diff(norms(X, y)) >= 0, tries=40)
    assert search.counterexample is None
    assert search.dismissed > 0
    assert not search.confirmed


def test_a_counterexample_comes_with_its_proofs_in_order():
    search = falsify(lambda X, y: np.diff(norms(X, y)) <= 0, classes=2, features=1)
    assert search.confirmed
    assert [proof.statement.C for proof in search.proofs] == [1, 2]
    low, high = ((proof.coef**2).sum() for proof in search.proofs)
    assert low < high
    for proof in search.proofs:
        assert proof.verify()
        assert np.array_equal(np.array(proof.statement.X, float), search.counterexample[0])
        assert proof.to_latex() in search.to_latex()


ONE_SET = st.just((np.array([[0.0], [1.0], [3.0], [4.0]]), np.array([0, 1, 2, 1])))


def test_the_exact_answer_fills_the_whole_solution():
    seen = []

    def conjecture(X, y):
        seen.append(mcopt.solve(mcopt.Problem(X, y, "weston_watkins", sample_weight=[1, 1, 1, 0])))
        return False

    (proof,) = falsify(conjecture, ONE_SET).proofs
    rough, exact = seen[-2:]
    assert exact.primal == exact.dual == float(proof.value)
    assert np.array_equal(exact.multipliers, proof.multipliers.astype(float))
    for name in ("coef", "intercept", "slacks", "support"):
        np.testing.assert_allclose(getattr(exact, name), getattr(rough, name), atol=1e-3)
    assert mcopt.solve(mcopt.Problem([[0], [1]], [0, 1])).radius > exact.radius


def test_solves_inside_an_estimator_are_proved_too():
    search = falsify(lambda X, y: not mcopt.OneVsAll(n_jobs=2).fit(X, y), ONE_SET)
    assert (search.confirmed, len(search.proofs)) == (True, 3)


@pytest.mark.parametrize(
    ("conjecture", "doubt"),
    [
        (lambda X, y: norms(X, y, loss="logistic")[0] == 0, "logistic loss"),
        (
            lambda X, y: (
                mcopt.solve(mcopt.Problem(X, y), "subgradient", tol=0, max_iter=1).gap == 0
            ),
            "max_iter",
        ),
        (lambda X, y: X.max() < 4, "no solve"),
    ],
)
def test_a_counterexample_that_is_not_confirmed_says_so(conjecture, doubt):
    search = falsify(conjecture, ONE_SET)
    assert not search.confirmed
    assert doubt in search.doubt
    for text in (repr(search), search.to_latex()):
        assert "not confirmed" in text
        assert "is false" not in text


def test_it_says_when_the_conjecture_itself_may_have_rounded():
    for answer, rounded in ((mcopt.solve, True), (mcopt.theory.prove, False)):
        search = falsify(lambda X, y, answer=answer: not answer(mcopt.Problem(X, y)), ONE_SET)
        assert search.rounded is rounded
        assert ("still rounds" in repr(search)) is rounded
