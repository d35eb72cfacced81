"""Two baselines, written as any user's solver is. Each yields once per pass over the data.

mcopt.solve(problem, adagrad)
mcopt.solve(problem, functools.partial(adagrad, rate=0.1))
"""

import hashlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from .. import deadline
from ..arrays import Floats
from ..problems import Problem
from ..problems.penalties import Penalty, square
from ..problems.work import count_rows


def adagrad(
    problem: Problem, rng: np.random.Generator, rate: float = 0.5, batch_size: int = 32
) -> Iterator[tuple[Floats, Floats]]:
    """Diagonal AdaGrad on mini-batches. It yields the mean iterate, weighted by the step number.

    It takes any problem that has a subgradient. Its bound comes from a reference solve.
    """
    (K, d), n, t = problem.shape, problem.n_given, 0
    point, mean, squares = np.zeros((3, K, d + 1))  # the intercept is the last column
    while True:
        for rows in np.array_split(rng.permutation(n), max(n // batch_size, 1)):
            deadline.check()  # so that `max_time` can end a long pass
            g = np.column_stack(problem.subgradient(point[:, :d], point[:, d], rows))
            squares += g * g
            point -= rate * g / np.sqrt(np.where(squares > 0, squares, 1.0))
            t += 1
            mean += 2 / (t + 1) * (point - mean)
        yield mean[:, :d], mean[:, d]


def frank_wolfe(problem: Problem, rng: np.random.Generator) -> Iterator[tuple[Floats, ...]]:
    """Block-coordinate Frank-Wolfe on the dual, with exact line search. It proves its own bound.

    The intercept is the weight of a constant feature. A free one adds an offset, which moves after
    each pass as the multiplier of the constraint that the rows' pulls on each class sum to zero.
    """
    if hasattr(problem, "most_violated"):
        yield from _over_outputs(problem, rng)
    risk, (K, d), n = problem.risk, problem.shape, len(problem.rows)
    hinge = hasattr(risk, "table") and risk.table.power == 1 and not problem.hard
    if not hinge or problem.penalty != Penalty() or problem.constraints:
        raise ValueError(
            "frank_wolfe needs an unsquared hinge loss, a finite C, the L2 penalty "
            "and no side constraints; solver='auto' can take this problem"
        )
    table = risk.table
    X = sparse.hstack([sparse.csr_array(problem.X), np.full((n, 1), problem.intercept != "none")])
    X, unit = X.tocsr(), np.vstack([np.eye(K), np.full(K, table.centred / K)])
    W, mean, offset = np.zeros((K, d + 1)), np.zeros((K, d + 1)), np.zeros(K)
    a, mean_offset = np.zeros(risk.shape), np.zeros(K)
    for passes in itertools.count(1):
        for i in rng.permutation(n):
            deadline.check()
            row, g = slice(*X.indptr[i : i + 2]), table.line[i]
            x, columns, M = X.data[row], X.indices[row], unit[table.plus[g]] - unit[table.minus[g]]
            v = table.target[g] - M @ (W[:, columns] @ x + offset)
            worst = np.argsort(-v)[: table.top]
            direction = -a[i]
            direction[worst] += table.cap[i] * (v[worst] > 0)  # towards the best corner
            pull, gain = direction @ M, direction @ v
            if gain > 0:
                step = gain / max(square(pull) * square(x), gain)
                a[i] += step * direction
                W[:, columns] += step * np.outer(pull, x)
        count_rows(n)
        mean += 2 / (passes + 1) * (W - mean)
        mean_offset += 2 / (passes + 1) * (offset - mean_offset)
        yield mean[:, :d], mean[:, d] + mean_offset, a
        if problem.intercept == "free":
            offset += W[:, d]


def _over_outputs(problem: Any, rng: np.random.Generator) -> Iterator[Any]:
    """The same on a structured problem. Each example keeps the outputs that it has stepped to."""
    if problem.logistic or problem.hard:
        raise ValueError(
            "frank_wolfe needs the hinge loss and a finite C; solver='auto' can take this problem"
        )
    (w, mean), caps = np.zeros((2, problem.shape[1])), problem.C * problem.weights
    pulls, gains = [sparse.coo_array(w.shape)] * len(caps), np.zeros(len(caps))
    mixtures: list[dict[Any, Any]] = [{} for _ in caps]
    for passes in itertools.count(1):
        for i in rng.permutation(len(caps)):
            deadline.check()
            output, difference, cost = problem.most_violated(w, problem.rows[i])
            pull = pulls[i].toarray()
            direction, rise = caps[i] * difference - pull, caps[i] * cost - gains[i]
            if (slope := rise - direction @ w) > 0:
                step = slope / max(square(direction), slope)
                w += step * direction
                pulls[i], gains[i] = (
                    sparse.coo_array(pull + step * direction),
                    gains[i] + step * rise,
                )
                for pair in mixtures[i].values():
                    pair[1] *= 1 - step
                key = cost, hashlib.sha256(difference).digest()  # an output may have no hash
                mixtures[i].setdefault(key, [output, 0.0])[1] += step * caps[i]
        mean += 2 / (passes + 1) * (w - mean)
        yield mean, 0.0, [list(mixture.values()) for mixture in mixtures]
