"""Structured problems in cvxpy, from their plain values alone.

Candidates, and a user's listed outputs, have a constraint each. A chain has too many labellings for
that, so its max or log-sum-exp is Viterbi's recursion, as inequalities: with `m[t, k]` above the
best score of a labelling that has class k at position t,

    m[t, k]  >=  m[t - 1, j] + A[j, k] + W[k] . x_t + cost[y_t, k]        for every j

That is K^2 constraints a position, and their multipliers are a flow along the labellings.
"""

import itertools
import math
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse, special

from ...arrays import Floats, Ints
from ...models.structured import same
from ..validation import one_of

MOST_OUTPUTS = 200_000  # of a user's structure in all, since each takes calls of Python


class Program(NamedTuple):
    """The weights, each example's loss, and constraints whose first has the multipliers."""

    w: Any
    losses: Any
    constraints: list[Any]


class Lists(NamedTuple):
    """Every output: its features less the right one's, its cost, and its example."""

    rows: Any
    cost: Floats
    examples: Ints
    outputs: list[Any]


def unstated(problem: Any) -> str | None:
    """Why the problem has no statement, if so."""
    if isinstance(problem.structure, str):
        return None
    if not hasattr(problem.structure, "outputs"):
        return "a structure without `outputs`"
    return None if _count(problem) <= MOST_OUTPUTS else f"over {MOST_OUTPUTS:,} outputs"


def _count(problem: Any) -> int:
    outputs = itertools.chain.from_iterable(map(problem.structure.outputs, problem.X))
    return sum(1 for _ in itertools.islice(outputs, MOST_OUTPUTS + 1))


def entries(problem: Any) -> int:
    """About how many non-zeros the constraints hold."""
    if not isinstance(problem.structure, str):
        width = np.mean([_vector(problem, i, y).nnz for i, y in enumerate(problem.labels[:9])])
        return (
            int(_count(problem) * (2 * width + 1)) if hasattr(problem.structure, "outputs") else 1
        )
    K = len(problem.classes)
    return int(problem.X.size * max(K, 2) + problem.X.shape[0] * (4 * K * K + 1))


def state(problem: Any, form: str) -> Any:
    """The "slack", "hinge" or "dual" form, as a `cvxpy.Problem`. A chain has only the first."""
    if part := unstated(problem):
        raise ValueError(f"{part} cannot be stated in cvxpy")
    if one_of(form, "form", ("slack", "hinge", "dual")) != "slack" and not _is_chain(problem):
        return (_dual if form == "dual" else _direct)(problem, lists(problem))
    if form == "dual":
        raise ValueError("a chain has no dual form; its multipliers are those of the slack form")
    w = cp.Variable(problem.shape[1], name="W")
    _, losses, constraints = program(problem, w)
    return _minimise(problem, w, losses, constraints)


def _minimise(problem: Any, w: Any, losses: Any, constraints: list[Any]) -> Any:
    risk = 0 if problem.hard else problem.C * (problem.weights @ losses)
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + risk), constraints)


def _is_chain(problem: Any) -> bool:
    return bool(isinstance(problem.structure, str) and problem.structure == "chain")


def program(problem: Any, w: Any, listed: Lists | None = None) -> Program:
    """The slack form's parts, in terms of the expression w."""
    n = len(problem.rows)
    xi = np.zeros(n) if problem.hard else cp.Variable(n, name="xi")
    if _is_chain(problem):
        return Program(w, xi, _recursion(problem, w, xi))
    rows, cost, examples, _ = listed or lists(problem)
    excess = cost + rows @ w - xi[examples]
    return Program(
        w, xi, [_sums(examples) @ cp.exp(excess) <= 1 if problem.logistic else excess <= 0]
    )


def _sums(groups: Ints) -> Any:
    """The matrix that adds up each group's entries."""
    return sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))


def _recursion(problem: Any, w: Any, xi: Any) -> list[Any]:
    """Constraints on the steps, by (position, from, to); then on the ends, and on the starts."""
    (T, d), K, y, starts = problem.X.shape, len(problem.classes), problem.labels, problem.starts
    A, later = w[K * d :], np.setdiff1d(np.arange(T), starts)
    scores, m = cp.Variable(T * K), cp.Variable(T * K)
    product = problem.X @ cp.reshape(w[: K * d], (K, d), "C").T
    links = [scores == cp.vec(product, "C")]
    gain = scores + problem.cost[y].ravel()
    example = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    right = _sums(example) @ scores[np.arange(T) * K + y]
    first, last = (
        (ends[:, None] * K + np.arange(K)).ravel() for ends in (starts[:-1], starts[1:] - 1)
    )
    constraints = [gain[first] <= m[first]]
    if len(later):
        right += _sums(example)[:, later] @ A[y[later - 1] * K + y[later]]
        t, j, k = (a.ravel() for a in np.meshgrid(later, range(K), range(K), indexing="ij"))
        steps = m[(t - 1) * K + j] + A[j * K + k] + gain[t * K + k] - m[t * K + k]
        arrival = later.searchsorted(t) * K + k
        constraints.append(_sums(arrival) @ cp.exp(steps) <= 1 if problem.logistic else steps <= 0)
    owner = np.repeat(np.arange(len(starts) - 1), K)
    ends = m[last] - (right + xi)[owner]
    return [
        _sums(owner) @ cp.exp(ends) <= 1 if problem.logistic else ends <= 0,
        *constraints,
        *links,
    ]


def lists(problem: Any) -> Lists:
    """Every output of every example."""
    if isinstance(problem.structure, str):
        examples = np.repeat(np.arange(len(problem.rows)), np.diff(problem.starts))
        right = (problem.starts[:-1] + problem.labels)[examples]
        return Lists(problem.X - problem.X[right], problem.cost, examples, [])
    rows, cost, owners, outputs = [], [], list[int](), list[Any]()
    for i, (x, y) in enumerate(zip(problem.X, problem.labels, strict=True)):
        own = list(problem.structure.outputs(x))
        if not any(same(z, y) for z in own):
            raise ValueError(f"`outputs` does not list example {problem.rows[i]}'s right output")
        phi = [problem.structure.features(x, z) for z in [y, *own]]
        table = (
            sparse.vstack([_row(one) for one in phi], "csr")
            if any(map(sparse.issparse, phi))
            else sparse.csr_array(np.reshape(np.array(phi, float), (len(phi), -1)))
        )
        rows.append(table[1:] - table[np.zeros(len(own), int)])
        cost += [float(problem.cost and problem.structure.cost(y, z)) for z in own]
        owners += [i] * len(own)
        outputs += own
    return Lists(sparse.vstack(rows, "csr"), np.array(cost), np.array(owners), outputs)


def _row(phi: Any) -> Any:
    return sparse.csr_array(
        (phi if sparse.issparse(phi) else np.asarray(phi)).reshape(1, -1), dtype=float
    )


def _vector(problem: Any, i: int, output: Any) -> Any:
    return _row(problem.structure.features(problem.X[i], output))


def _direct(problem: Any, listed: Lists) -> Any:
    """Without slacks. Examples with equally many outputs share an expression."""
    w, counts = cp.Variable(problem.shape[1], name="W"), np.bincount(listed.examples)
    violations, parts = listed.cost + listed.rows @ w, []
    if problem.hard:
        return _minimise(problem, w, None, [cp.max(violations) <= 0])
    for count in np.unique(counts):
        own = cp.reshape(violations[counts[listed.examples] == count], (-1, count), "C")
        parts.append((cp.log_sum_exp if problem.logistic else cp.max)(own, axis=1))
    return _minimise(problem, w, cp.hstack(parts)[counts.argsort(kind="stable").argsort()], [])


def _dual(problem: Any, listed: Lists) -> Any:
    """Each example spreads its `C u_i` over its outputs."""
    alpha = cp.Variable(len(listed.cost), name="alpha", nonneg=True)
    caps = problem.C * problem.weights
    value = listed.cost @ alpha - cp.sum_squares(listed.rows.T @ alpha) / 2
    if problem.logistic:
        value -= cp.sum(cp.rel_entr(alpha, caps[listed.examples]))
    spent = [] if problem.hard else [_sums(listed.examples) @ alpha == caps]
    return cp.Problem(cp.Maximize(value), spent)


def value(problem: Any, w: Floats) -> float:
    """The stated objective at a point, by its plain recursion, without a solve."""
    combine: Any = special.logsumexp if problem.logistic else np.max
    losses, starts = [], problem.starts
    if _is_chain(problem):
        K = len(problem.classes)
        scores, A = problem.X @ w[: -K * K].reshape(K, -1).T, w[-K * K :].reshape(K, K)
        for s, y in zip(
            np.split(scores, starts[1:-1]), np.split(problem.labels, starts[1:-1]), strict=True
        ):
            gain = s + problem.cost[y]
            m = gain[0]
            for own in gain[1:]:
                m = own + (np.logaddexp if problem.logistic else np.maximum).reduce(m[:, None] + A)
            losses.append(combine(m) - s[np.arange(len(y)), y].sum() - A[y[:-1], y[1:]].sum())
    elif unstated(problem):
        for i, (x, y) in enumerate(zip(problem.X, problem.labels, strict=True)):
            outputs = (
                problem.structure.outputs(x)
                if problem.logistic
                else [problem.structure.argmax(x, w, y)]
            )
            own = [
                (_vector(problem, i, z) @ w)[0] + (problem.cost and problem.structure.cost(y, z))
                for z in outputs
            ]
            losses.append(combine(own) - (_vector(problem, i, y) @ w)[0])
    else:
        rows, cost, examples, _ = lists(problem)
        losses = list(
            map(combine, np.split(cost + rows @ w, np.flatnonzero(np.diff(examples)) + 1))
        )
    if problem.hard:
        return float(w @ w / 2) if max(losses) <= 1e-6 * (1 + np.abs(w).max()) else math.inf
    return float(w @ w / 2 + problem.C * (problem.weights @ np.array(losses)))
