"""The campaign's awkward problems, restated in cvxpy and under constraints, against exact optima.

    python -m tests.proofs.restated COUNT [FIRST_SEED] [SOLVER]

`theory.prove` gives the optimum of the named form in fractions. Each part is then written in one
of several equivalent ways, so that every kind of proof has to enclose that number.
"""

import collections
import math
import sys
from fractions import Fraction

import cvxpy as cp
import numpy as np

import mcopt
from papers.objectives import hinge, own
from tests.proofs import campaign

LOOSENED = Fraction(1, 10**10)  # by how much `primal` may gain from constraints met to rounding


def terms(s, hot):
    return 1 - hot + s - own(s, hot)[:, None]


def with_slacks(s, hot):
    xi = cp.Variable(len(hot))
    return xi, [terms(s, hot) <= xi[:, None]]


def split(s, hot):
    over, under = cp.Variable(hot.shape, nonneg=True), cp.Variable(hot.shape, nonneg=True)
    return cp.sum(over, axis=1), [over - under == terms(s, hot)]


def halves(W):
    part = cp.Variable(W.shape)
    return cp.sum_squares(part) + cp.sum_squares(W - part)


def under(W, b):
    z = cp.Variable(W.shape)
    return [z >= W, z <= 0.25]


LOSSES = {
    "crammer_singer": [hinge, with_slacks],
    "weston_watkins": [lambda s, hot: cp.sum(cp.pos(terms(s, hot)), axis=1), split],
    "squared_weston_watkins": [lambda s, hot: cp.sum(cp.square(cp.pos(terms(s, hot))), axis=1)],
}
PENALTIES = {
    "l2": [lambda W: cp.sum_squares(W) / 2, halves, lambda W: cp.square(cp.norm(W, "fro")) / 2],
    "l1": [lambda W: cp.sum(cp.abs(W))],
}
CONSTRAINTS = [  # the first of each is linear as it stands
    [None],
    [lambda W, b: [W >= 0], lambda W, b: [cp.min(W) >= 0]],
    [lambda W, b: [W <= 0.25], under, lambda W, b: [cp.exp(W - 0.25) <= 1]],
    [lambda W, b: [cp.abs(W) <= 0.5], lambda W, b: [cp.square(W) <= 0.25]],
    [lambda W, b: [W[0] == 2 * W[1], cp.sum(W[:, 0]) >= 1]],
    [lambda W, b: [b[0] - b[1] + W[0, 0] >= 2]],
]


def case(seed):
    """The kind of data, the named problem, and the same restated."""
    rng = np.random.default_rng(seed)

    def pick(options):
        return options[rng.integers(len(options))]

    K, d = rng.integers(3, 5), rng.integers(1, 5)
    y = np.arange(rng.integers(2 * K, 25)) % K
    X = rng.normal(size=(len(y), d)) + pick([0.5, 2, 10]) * rng.normal(size=(K, d))[y]
    X = (kind := campaign.KINDS[seed % len(campaign.KINDS)])(X, rng)
    # `prove` reads a double as its shortest decimal, so keep to numbers where that is exact.
    X = np.where(abs(X) < 1e6, np.round(256 * X) / 256, np.round(X.clip(-1e15, 1e15)))
    loss, penalty, rules = pick(list(LOSSES)), pick(list(PENALTIES)), pick(CONSTRAINTS)
    options = {
        "C": pick([2.0**-10, 0.125, 1, 1, 32, 2.0**14]),
        "intercept": pick(["free", "free", "none", "penalized"]),
        "sample_weight": 2.0 ** rng.integers(-8, 9, len(y)) if rng.random() < 0.3 else None,
    }
    named = mcopt.Problem(X, y, loss, penalty, constraints=rules[0], **options)
    parts = pick([loss, *LOSSES[loss]]), pick([penalty, *PENALTIES[penalty]])
    return kind.__name__, named, mcopt.Problem(X, y, *parts, constraints=pick(rules), **options)


def grade(seed, solver="auto"):
    """The kind of data, and how the case ends. A false bound is an AssertionError."""
    kind, named, problem = case(seed)
    optimum = mcopt.theory.prove(named).value
    solution = mcopt.solve(problem, solver, tol=1e-6, max_iter=3000, warn=False)
    assert solution.dual <= optimum, f"dual {solution.dual} is above {float(optimum)}"
    assert solution.primal >= optimum * (1 - LOOSENED), f"primal is below {float(optimum)}"
    found = "" if solution.primal < math.inf else ", no point"
    return kind, solution.status + found


def main(grade):
    count, first, *solver = *map(int, [*sys.argv[1:3], 0][:2]), *sys.argv[3:]
    tally = collections.Counter()
    for seed in range(first, first + count):
        try:
            tally[grade(seed, *solver)] += 1
        except Exception as error:
            tally["", type(error).__name__] += 1
            print(f"seed {seed}: {error}", flush=True)
    print(*sorted(tally.items()), sep="\n")


if __name__ == "__main__":
    main(grade)
