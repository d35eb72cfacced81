"""Newton's method for a loss that is smooth as it stands: the logistic, or a binary squared hinge.

Problem. With scores S = X U', and a loss whose Hessian in each row is a diagonal less a rank-one,

    minimise over U   penalty(U)  +  risk(S)

Iteration. Minimise the penalty plus the risk's second-order model, roughly, and search along the
step. Under a square that takes conjugate gradients, and under L1 coordinate descent. The
multipliers are the risk's slopes. Every row has curvature, so whole arrays replace a working set.

Sources. Both are LIBLINEAR's methods (Fan et al. 2008), its solvers 0 and 6.

Ours. The preconditioners, single precision where the gap allows it, and the joint softmax under L1.

`losses` has the risk, and `products` the data's side of it. `ridge` is the loop under a square,
with its `preconditioners`. `lasso` is the loop under L1, whose `model` is minimised `by_gram` or
`by_columns`, as `descent` chooses. Where they end short, the general method of `newton` goes on.
"""

from collections.abc import Generator

import numpy as np

from ...arrays import Ints
from ...compiled.table import LOGISTIC
from ...problems import Features, Problem
from ...problems.penalties import Penalty
from ..protocol import Iterate, Run, Step
from . import lasso, ridge

LEVERAGE = 20.0  # the mean `C |x|^2` from about which ascent is faster, on text
POLISHED = 1e-11  # the error of the weights. The gap follows it under L1, and its square otherwise


def suits(problem: Problem) -> bool:
    """Whether the loss is one of these, under a square or L1, and this is the faster way."""
    table, penalty = problem.risk.table, problem.penalty
    if problem.constraints is not None or not isinstance(penalty, Penalty) or has_leverage(problem):
        return False
    if table.power == LOGISTIC and not problem.binary:
        return table.aligned and (penalty.over == "entries" or not penalty.l1)
    if not problem.binary or table.power == 1:
        return False
    if penalty.l1:
        return penalty.over != "spectrum"
    return table.power == LOGISTIC or ridge.is_tall(problem)


def has_leverage(problem: Problem) -> bool:
    """Whether coordinate ascent is faster under a square, though a smooth loss shrinks no rows.

    With fewer rows than features, a row whose `C |x|^2` is large is fitted almost by itself. That
    is one step for ascent, and an outlying eigenvalue for conjugate gradients.
    """
    X, penalty = problem.features, problem.penalty
    is_ridge = isinstance(penalty, Penalty) and not penalty.l1 and problem.constraints is None
    if not (is_ridge and isinstance(X, Features) and X.is_sparse and X.shape[0] < X.shape[1]):
        return False
    return bool(np.mean(problem.risk.table.cap * X.norms**2) > LEVERAGE * penalty.l2)


def steps(
    problem: Problem, run: Run, polish: bool, signs: Ints | None = None
) -> Generator[Step, None, Iterate | None]:
    """Each is a Newton step. Returns the point to go on from, if it can get no further.

    A squared hinge under a square can be solved for each column of `signs`, in place of its labels.
    """
    if problem.penalty.l1:
        return lasso.steps(problem, run._replace(tol=min(run.tol, POLISHED)) if polish else run)
    run = run._replace(tol=min(run.tol, POLISHED**2)) if polish else run
    return ridge.steps(problem, run, signs)
