"""Balance for a free intercept while all scores are nearly tied, as they are at a tiny C.

The certificate balances multipliers by removing some, which costs the bound about a margin for each
unit. Under Crammer-Singer a row can spend that unit on another rival instead. That costs only the
difference of two scores, so the ascent need not bring its own balance to the last digit.
"""

import numpy as np

from ...arrays import TINY, Ints
from ...problems import Problem
from ...problems.listed import Listed
from ..protocol import Iterate, Step


def can_reroute(problem: Problem) -> bool:
    """Whether all of a row's rivals share one budget and one margin, under a free intercept."""
    table = problem.risk.table
    is_plain = problem.cost is None and problem.constraints is None and problem.labels.ndim == 1
    has_budget = table.top == 1 and table.power == 1
    return problem.intercept == "free" and problem.relative and has_budget and is_plain


def rerouted(step: Step, labels: Ints) -> Step:
    """The same step, whose multipliers are balanced when they are asked for."""

    def iterate() -> Iterate:
        coef, intercept, multipliers = step.iterate()
        return Iterate(coef, intercept, _balanced(multipliers, labels))

    return step._replace(iterate=iterate)


def _balanced(a: Listed, labels: Ints) -> Listed:
    """Move multipliers from the classes that are pulled down on net to those that are pulled up.

    Rows of the latter classes give none, since a row is no rival of its own.
    """
    (n, K), rows = a.shape, np.repeat(np.arange(len(labels)), np.diff(a.starts))
    net = np.bincount(labels[rows], a.values, K) - np.bincount(a.columns, a.values, K)
    spare = a.values * (net <= 0)[labels[rows]]
    shares = np.clip(-net / (np.bincount(a.columns, spare, K) + TINY), 0, 1)
    taken = spare * shares[a.columns]
    # Lay what the rows give and what the classes want along one line, and cut at the ends of both.
    given, wanted = np.bincount(rows, taken, n).cumsum(), np.maximum(net, 0).cumsum()
    if not wanted[-1] > 0:
        return a
    wanted = wanted / wanted[-1] * given[-1]
    cuts = np.setdiff1d(np.r_[given, wanted], 0.0)
    starts = np.searchsorted(given.searchsorted(cuts), np.arange(n + 1))
    moved = Listed(starts, wanted.searchsorted(cuts).astype(np.uint32), np.diff(cuts, prepend=0), K)
    return Listed(a.starts, a.columns, a.values - taken, K) + moved
