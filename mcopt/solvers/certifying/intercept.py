"""The rule that picks a free intercept where many are optimal.

    Take the one whose scores at the weighted mean of the data have the least norm.

It does not depend on the order of rows, the names of labels, the origin of the features, or on
whether rows are weighted or repeated. By complementary slackness the optimal intercepts are a
polyhedron: a contrast whose multiplier is above 0 is violated at least as much as any that could
take more. The rule projects on it.
"""

import numpy as np
from scipy import linalg

from ...arrays import HUGE, Floats, Ints
from ...compiled.compiler import bare_kernel, inline, kernel
from ...compiled.table import ABSENT, LOGISTIC, Table
from ...problems import Problem
from ...problems.contrasts import Contrasts
from ...proofs.blocks import by_blocks

STILL = 1e-9  # an ordering whose rate of change is below this is rounding
LOOSENING = 1e-14  # equalities come as two inequalities, which rounding must not make inconsistent
NEGLIGIBLE = 1e-6  # a multiplier this near a bound, relatively, is at it


def intercept_shift(problem: Problem, scores: Floats, multipliers: Floats) -> Floats | None:
    """What to add to the intercept of an optimal point with these scores, if anything."""
    risk, K = problem.risk, problem.shape[0]
    if problem.intercept != "free" or problem.constraints or not hasattr(risk, "table"):
        return None
    if risk.table.power == LOGISTIC:  # strictly convex
        return None
    a = risk.listed(multipliers)
    group, largest = np.arange(K + 1), a.values.max(initial=0.0)
    if _tie_classes(
        risk.table, a.starts, a.columns, a.values, largest, group, 1 + problem.relative
    ):
        return None
    if K == 1 and risk.table.power == 1:
        signs = 1.0 - 2 * risk.table.plus[risk.table.line, 0]
        kinks, pulls = signs * risk.violations(scores)[:, 0], signs * np.asarray(a)[:, 0]
        goal = -np.average(scores[:, 0], weights=problem.weights)
        return np.array([along_one_score(signs, kinks, pulls, risk.table.cap.copy(), goal, 0.0)])
    # How each score moves, and last their origin: alike within a group, and summing to 0 if
    # the loss cannot tell.
    members = group[:, None] == np.unique(group[group != group[K]])
    moves = members / np.sqrt(members.sum(axis=0))
    if problem.shift_invariant and moves.size:
        moves = moves @ linalg.null_space(moves.sum(axis=0)[None])
    if not moves.size:
        return None

    def survey(rows: slice, block: Floats) -> tuple[Floats, Ints, Floats]:
        ordered = _orderings(risk, rows, block, a[rows], largest, group)
        return problem.weights[None, rows] @ block, *_least_of_each(*ordered)

    sums, *found = map(np.concatenate, zip(*by_blocks(survey, scores), strict=True))
    at_mean, (keys, room) = sums.sum(axis=0) / problem.weights.sum(), _least_of_each(*found)
    ends = np.unravel_index(keys, (K + 1,) * 4)
    goal = step = -at_mean @ moves[:K]
    binding = np.zeros(len(room), bool)
    while step is not None:  # few orderings bind, so the most violated are admitted in rounds
        shift = moves @ step
        excess = shift[ends[0]] - shift[ends[1]] - shift[ends[2]] + shift[ends[3]] - room
        violated = np.flatnonzero((excess > LOOSENING * np.abs(shift).max()) & ~binding)
        if not len(violated):
            return np.asarray(shift[:K])
        violated = violated[np.argsort(-excess[violated])]
        for side in ends[:2]:  # the worst of each class
            binding[violated[np.unique(side[violated], return_index=True)[1]]] = True
        first, second, third, fourth = (moves[side[binding]] for side in ends)
        step = _project(goal, first - second - third + fourth, room[binding])
    return None


@kernel
def along_one_score(
    signs: Floats, kinks: Floats, pulls: Floats, caps: Floats, goal: float, known: float
) -> float:
    """The projection for one score's hinge, whose optimal intercepts are an interval.

    Row i is on its margin at the intercept `kinks[i]`. A `known` optimum stays if it is alone.
    """
    low, high, largest = -HUGE, HUGE, 0.0
    for pull in pulls:
        largest = max(largest, abs(pull))
    for i in range(len(pulls)):
        a, near = abs(pulls[i]), NEGLIGIBLE * min(caps[i], largest)
        is_used, is_open = a > near, a < (1 - NEGLIGIBLE) * caps[i]
        if is_open if signs[i] > 0 else is_used:
            low = max(low, kinks[i])
        if is_used if signs[i] > 0 else is_open:
            high = min(high, kinks[i])
    return min(max(goal, low), high) if low < high else known


@inline
def _join(group: Ints, first: int, second: int) -> int:
    """Merge the groups of two classes. Returns 1 if they were apart."""
    old, new = group[first], group[second]
    if old == new:
        return 0
    for k in range(len(group)):
        if group[k] == old:
            group[k] = new
    return 1


@bare_kernel
def _tie_classes(
    table: Table, starts: Ints, columns: Ints, a: Floats, largest: float, group: Ints, enough: int
) -> bool:
    """Group the classes whose intercepts must move as one. True once only `enough` are left."""
    groups = len(group)
    for i in range(len(table.line)):
        g, cap, mass, previous = table.line[i], table.cap[i], 0.0, np.int64(-1)
        for p in range(starts[i], starts[i + 1]):
            mass += a[p]
        least = NEGLIGIBLE * min(cap, largest)
        for p in range(starts[i], starts[i + 1]):
            j = np.int64(columns[p])
            if a[p] <= least or (table.power == 1 and a[p] >= (1 - NEGLIGIBLE) * cap):
                continue
            if table.power == 2 or mass < (1 - NEGLIGIBLE) * table.top * cap:
                groups -= _join(group, table.plus[g, j], table.minus[g, j])
            elif previous >= 0 and table.plus[g, j] == table.plus[g, previous]:
                groups -= _join(group, table.minus[g, j], table.minus[g, previous])
            previous = j
        if groups <= enough:
            return True
    return False


def _orderings(
    risk: Contrasts, block: slice, scores: Floats, a: Floats, largest: float, group: Ints
) -> tuple[Ints, Floats]:
    """Pairs of violations that must stay in order: a key of their four groups, and their room.

    An extra contrast, always at 0, holds whatever a row leaves of its budget.
    """
    table, K, cap = risk.table.part(block), risk.n_scores, risk.table.cap[block, None]
    v, used = risk.violations(scores, block), a > NEGLIGIBLE * np.minimum(cap, largest)
    if table.power == 1:
        open_, spent = (
            a < (1 - NEGLIGIBLE) * cap,
            a.sum(axis=1) >= (1 - NEGLIGIBLE) * table.top * table.cap,
        )
    else:
        open_, spent = ~used, used.sum(axis=1) >= table.top
    spent &= table.top < a.shape[1]
    open_ &= v > ABSENT / 2
    plus, minus = group[table.plus[table.line]], group[table.minus[table.line]]
    nodes = K + 1
    codes, zero = plus * nodes + minus, group[K] * (nodes + 1)
    below_zero = open_ & ~spent[:, None]
    rows, upper = np.nonzero(used & spent[:, None])
    rival = open_[rows]
    keys = [
        codes[used] * nodes**2 + zero,
        zero * nodes**2 + codes[below_zero],
        (codes[rows, upper, None] * nodes**2 + codes[rows])[rival],
    ]
    gaps = np.concatenate([v[used], -v[below_zero], (v[rows, upper, None] - v[rows])[rival]])
    return np.concatenate(keys), gaps


def _least_of_each(keys: Ints, gaps: Floats) -> tuple[Ints, Floats]:
    distinct, kind = np.unique(keys, return_inverse=True)
    room = np.full(len(distinct), np.inf)
    np.minimum.at(room, kind, gaps)
    return distinct, np.maximum(room, 0.0)


def _project(point: Floats, rates: Floats, room: Floats) -> Floats | None:
    """The nearest z to `point` with `rates @ z <= room`, by Lawson and Hanson's reduction."""
    moving = np.abs(rates).max(axis=1, initial=0.0) > STILL
    rates, excess = rates[moving], rates[moving] @ point - room[moving]
    unit = excess.max(initial=0.0)
    if unit == 0:
        return point
    from scipy.optimize import nnls

    system = np.vstack([-rates.T, excess / unit - LOOSENING])
    goal = np.r_[np.zeros(len(point)), 1.0]
    residual = system @ nnls(system, goal, maxiter=10 * system.size + 30)[0] - goal
    return point - unit * residual[:-1] / residual[-1] if residual[-1] < -100 * LOOSENING else None
