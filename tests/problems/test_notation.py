import math

import cvxpy as cp
import pytest
from matplotlib.mathtext import MathTextParser

import mcopt
from tests import instances
from tests.instances import LOSSES, PENALTIES

X, y = instances.blobs()


def test_the_multiclass_svm_in_text():
    assert str(mcopt.multiclass_svm(X, y, C=0.5)).splitlines() == [
        "Multiclass SVM (Crammer-Singer), soft margin: 24 rows, 3 features, 4 classes",
        "  minimise    |W|^2 / 2 + C sum_i xi_i",
        "  subject to  f_i[y_i] - f_i[k] >= 1 - xi_i   for each row i and class k != y_i",
        "              xi_i >= 0",
        "  where       f_i = W x_i + b                 the intercept b is not penalised",
        "              C = 0.5",
    ]


def test_a_hard_margin_has_no_slack():
    text = str(mcopt.multiclass_svm(X, y, C=math.inf, intercept="none"))
    assert "hard margin" in text
    assert "xi" not in text
    assert "+ b" not in text


def test_different_problems_read_differently():
    problems = [
        mcopt.Problem(X, y % instances.classes_for(name), loss) for name, loss in LOSSES.items()
    ]
    problems += [
        mcopt.Problem(X, y, penalty=penalty, intercept="penalized")
        for penalty in PENALTIES.values()
    ]
    problems += [
        mcopt.Problem(X, y, sample_weight=instances.row_weights(24)),
        mcopt.Problem(X, y, cost=[[0, 1, 2, 3], [1, 0, 1, 1], [1, 1, 0, 1], [1, 1, 1, 0]]),
        mcopt.Problem(X, y, constraints=lambda W, b: [W >= 0]),
    ]
    assert len({str(problem).partition("\n")[2] for problem in problems}) == len(problems)
    assert len({problem.to_latex().split("\n", 2)[2] for problem in problems}) == len(problems)


@pytest.mark.parametrize("loss", ["hinge", "top_2", "ats", "logistic"])
def test_each_line_of_latex_parses(loss):
    problem = mcopt.Problem(X, y % instances.classes_for(loss), LOSSES[loss], "group_lasso")
    for line in problem.to_latex().splitlines()[1:-1]:
        line = line.removesuffix(r"\\").replace("&", "")
        MathTextParser("path").parse("$" + line.replace(r"\ge ", r"\geq ") + "$")


def test_a_users_function_is_named_as_text():
    def my_loss(scores, onehot):
        return cp.sum(cp.square(scores - onehot), axis=1)

    problem = mcopt.Problem(X, y, my_loss, lambda W: cp.sum_squares(W))
    assert "penalty(W) + C sum_i my_loss(f_i, y_i)" in str(problem)
    assert r"\text{my\_loss}" in problem.to_latex()
