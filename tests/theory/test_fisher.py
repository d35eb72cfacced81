import itertools

import cvxpy as cp
import numpy as np
import pytest
from matplotlib.figure import Figure

from mcopt.theory import conditional_risk, consistency

ORDINAL = np.abs(np.subtract.outer(range(3), range(3)))


def own(scores, onehot):
    return cp.sum(cp.multiply(scores, onehot), axis=1)


def test_crammer_singer_fails_exactly_where_no_class_has_a_majority():
    report = consistency("crammer_singer")
    for risk, regret in zip(report.risks, report.regrets, strict=True):
        assert (regret > 0) == (risk.p.max() <= 0.5 and np.ptp(risk.p) > 0)
    assert not report.consistent
    assert np.ptp(report.failures[0]) == report.regrets.max() == 0.5


@pytest.mark.parametrize(
    ("loss", "classes", "expected"),
    [
        ("lee_lin_wahba", 3, True),
        ("lee_lin_wahba", 6, True),
        ("logistic", 3, True),
        ("logistic", 5, True),
        ("hinge", 2, True),
        ("crammer_singer", 2, True),
        ("weston_watkins", 3, False),
        ("weston_watkins", 6, False),
    ],
)
def test_known_verdicts(loss, classes, expected):
    assert consistency(loss, classes, points=100).consistent is expected


def test_ties_in_p_are_no_failure_and_ties_in_scores_are():
    assert consistency("weston_watkins", points=[[0.4, 0.4, 0.2], [1 / 3] * 3]).consistent
    # At 1/2 the minimisers run from 0 to (2/3, -1/3, -1/3): most pick class 0, but not all.
    assert conditional_risk("crammer_singer", [0.5, 0.3, 0.2]).decisions == [0, 1, 2]
    assert conditional_risk("crammer_singer", [0.501, 0.3, 0.199]).decisions == [0]


def test_logistic_risk_is_the_entropy_even_where_it_has_no_minimiser():
    p = np.array([0.5, 0.3, 0.2])
    risk = conditional_risk("logistic", p)
    assert float(risk) == pytest.approx(-p @ np.log(p))
    np.testing.assert_allclose(risk.scores, np.log(p) - np.log(p).mean(), atol=1e-5)
    edge = conditional_risk("logistic", [0.5, 0.5, 0])
    assert (edge.value, edge.decisions) == (pytest.approx(np.log(2)), [0, 1])


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-4, 0), (1e4, 0), (1, 100)])
def test_custom_losses_in_any_units(scale, offset):
    def squares(scores, onehot):
        return scale * cp.sum(cp.square(scores - onehot), axis=1) + offset

    def hinge(scores, onehot):
        return scale * (cp.max(scores + 1 - onehot, axis=1) - own(scores, onehot)) + offset

    assert consistency(squares, points=100).consistent
    named = consistency("crammer_singer", points=100)
    np.testing.assert_array_equal(consistency(hinge, points=100).regrets, named.regrets)


def test_the_target_decides():
    def weighted(scores, onehot):  # Lee, Lin and Wahba's loss for a cost matrix
        return cp.sum(cp.multiply(onehot @ target, cp.pos(1 + scores)), axis=1)

    target = ORDINAL * [[1], [2], [5]]
    assert consistency(weighted, target=target, sum_to_zero=True).consistent
    assert not consistency(weighted, target=target.T, sum_to_zero=True).consistent
    assert not consistency("lee_lin_wahba", target=target).consistent


def test_triangle_marks_each_failure():
    report = consistency("weston_watkins", points=100)
    ax = report.plot(Figure().subplots())
    assert len(ax.collections[1].get_offsets()) == len(report.failures) > 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: conditional_risk("ats", [0.5, 0.6]), "sum to 1"),
        (lambda: conditional_risk("ats", [1.5, -0.5]), "non-negative"),
        (lambda: consistency("ats", 4, ORDINAL), "4 x 4"),
        (lambda: consistency("ats", target=np.ones((3, 4))), "give decide="),
        (lambda: consistency("ats", decide=lambda f: 3, points=5), "last column is 2"),
        (lambda: consistency("ats", decide=lambda f: f, points=5), "a decision's number"),
        (lambda: consistency("ats", C=2), "an option of the loss"),
        (lambda: consistency("ats", 10**6), "2 to 30"),
        (lambda: consistency("hinge"), "two classes"),
        (lambda: consistency("ats", 2).plot(), "three classes"),
        (lambda: consistency(lambda f, onehot: -own(f, onehot), points=20), "unbounded"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("loss", ["crammer_singer", "weston_watkins", "mmr", "ats", "logistic"])
def test_argmax_as_a_rule_finds_the_same_failures(loss):
    sampled, exact = (consistency(loss, points=100, decide=rule) for rule in (np.argmax, None))
    np.testing.assert_allclose(sampled.regrets, exact.regrets)


@pytest.mark.parametrize(("threshold", "expected"), [(0.7, True), (0.6, False), (0.8, False)])
def test_abstaining_needs_chows_threshold(threshold, expected):
    def sure(f):
        return f.argmax() if np.exp(f.max()) >= threshold * np.exp(f).sum() else 3

    report = consistency(
        "logistic", target=np.c_[1 - np.eye(3), [0.3] * 3], decide=sure, points=100
    )
    assert report.consistent is expected
    assert expected or "decision 3" in repr(report)
    report.plot(Figure().subplots())


def test_crammer_singer_is_consistent_for_abstaining_at_one_half():
    def report(price):
        target = np.c_[1 - np.eye(3), [price] * 3]
        rule = lambda f: f.argmax() if np.diff(np.sort(f))[-1] > 0.5 else 3  # noqa: E731
        return consistency("crammer_singer", target=target, decide=rule, points=100)

    assert report(0.5).consistent
    assert all(0.5 <= p.max() < 0.7 for p in report(0.3).failures)
    assert not report(0.3).consistent


def test_top_two():
    pairs = list(itertools.combinations(range(4), 2))
    options = {
        "target": [[label not in pair for pair in pairs] for label in range(4)],
        "decide": lambda f: pairs.index(tuple(sorted(f.argsort()[-2:]))),
        "points": 40,
    }
    assert consistency("logistic", **options).consistent
    worst = consistency("lee_lin_wahba", **options).worst  # all scores but the first are -1
    assert len(worst.decisions) >= 3
    for decision, f in worst.witnesses.items():
        assert options["decide"](f) == decision
        assert (1 - worst.p) @ np.maximum(1 + f, 0) == pytest.approx(worst.value, abs=1e-2)


def crammer_singer_by_slacks(scores, onehot):
    slack = cp.Variable((len(onehot), 1))
    return slack[:, 0], [slack >= 1 - onehot + scores - own(scores, onehot)[:, None]]


def sparsemax(scores, onehot):
    t = cp.Variable((len(onehot), 1))
    return t[:, 0] + cp.sum(cp.square(cp.pos(scores - t)), axis=1) / 2 - own(scores, onehot)


@pytest.mark.parametrize("decide", [None, np.argmax])
def test_a_loss_may_have_variables_and_constraints(decide):
    named, stated, smooth = (
        consistency(loss, points=[[0.4, 0.3, 0.3], [0.6, 0.4, 0], [0.2, 0.7, 0.1]], decide=decide)
        for loss in ("crammer_singer", crammer_singer_by_slacks, sparsemax)
    )
    np.testing.assert_allclose(stated.regrets, named.regrets)
    assert smooth.consistent
    assert not stated.consistent


def test_a_shared_variable_is_minimised_at_each_point_alone():
    def variance(scores, onehot):  # the Brier score, plus the variance of the first label
        return cp.sum(cp.square(scores - onehot), axis=1) + cp.square(cp.Variable() - onehot[:, 0])

    P = np.array([[0.9, 0.1, 0.0], [0.2, 0.3, 0.5]])
    values = [risk.value for risk in consistency(variance, points=P).risks]
    np.testing.assert_allclose(values, 1 - (P**2).sum(axis=1) + P[:, 0] * (1 - P[:, 0]), 1e-6)


def test_a_tie_is_seen_where_clear_leads_tie_too():
    def worst_half(scores, onehot):
        level = cp.Variable()
        return level + 2 * cp.pos(cp.log_sum_exp(scores, axis=1) - own(scores, onehot) - level)

    assert conditional_risk(worst_half, [0, 0.25, 0.75]).decisions == [1, 2]


def test_scores_need_not_be_classes():
    code = np.array([[1, 0], [-0.5, 0.75**0.5], [-0.5, -(0.75**0.5)]])

    def simplex(scores, onehot):
        return cp.sum(cp.square(scores - onehot @ code), axis=1)

    options = {"outputs": 2, "points": 100}
    assert consistency(simplex, decide=lambda f: (code @ f).argmax(), **options).consistent
    assert not consistency(simplex, decide=np.argmax, **options).consistent


def test_independent_labels_suit_the_hamming_loss_but_not_the_subset_loss():
    def squares(scores, labels):
        return cp.sum(cp.square(scores - labels), axis=1)

    Y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    options = {"y": Y, "decide": lambda f: int((f > 0.5) @ np.array([2, 1])), "points": 40}
    assert consistency(squares, target=abs(Y[:, None] - Y).sum(axis=2), **options).consistent
    assert not consistency(squares, **options).consistent


def test_row_data_is_given_by_class():
    def margins(scores, onehot, margin):
        return cp.log_sum_exp(scores - onehot * margin[:, None], axis=1) - own(scores, onehot)

    assert consistency(margins, row_data=[1, 1, 1], points=100).consistent
    assert not consistency(margins, row_data=[0, 0, 1], points=100).consistent


def test_a_loss_that_sees_the_weights_is_refused():
    with pytest.raises(ValueError, match="sees the weights"):
        consistency(lambda scores, onehot, *, coef: cp.norm1(coef) - own(scores, onehot))
