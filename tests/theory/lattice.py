"""Seeded lattice problems, proved and then graded by code that shares nothing with the prover.

    python -m tests.theory.lattice 2000 [FIRST]

The grader takes the drawn inputs, not the proof's statement of them. It tests the optimality
conditions, where mcopt's checker compares two objectives.
"""

import collections
import math
import sys
from fractions import Fraction
from types import SimpleNamespace

import cvxpy as cp
import numpy as np

import mcopt
from mcopt.losses import Hinge
from mcopt.problems.description import NoOptimumError
from mcopt.theory import prove
from tests.exact import exact

decimal = np.vectorize(lambda value: Fraction(repr(float(value))), otypes=[object])


def draw(seed):
    """Few distinct values, so that rows repeat, tie and lie on their margins."""
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    margin = pick("relative", "relative", "relative", "absolute", "absolute", "binary", "ranking")
    K, d = 2 if margin == "binary" else pick(2, 3, 3, 4, 5), pick(1, 2, 2, 3)
    n, reach = int(rng.integers(K, 13)), pick(1, 1, 2, 5)
    X = rng.integers(-reach, reach + 1, (n, d)) / pick(1, 1, 1, 2, 10, 64, 3)
    y = np.r_[np.arange(K), rng.integers(K, size=n - K)]
    C = pick(1.0, 1.0, 0.1, 0.5, 0.001, 30.0, 1e4, math.inf, math.inf)
    if rng.random() < (0.7 if math.isinf(C) else 0.2):  # by the nearest of the first rows
        y[K:] = ((X[K:, None] - X[:K]) ** 2).sum(axis=2).argmin(axis=1)
    X = pick(X, X, X, X, X + 100, X * (np.arange(d) > 0), X[:, :1] * X[-1], X[:, [0] * d])
    classes = pick("own", "others", "all") if margin == "absolute" else "others"
    terms = {"own": 1, "others": K - 1, "all": K}[classes]
    case = SimpleNamespace(
        X=X,
        y=y,
        K=K,
        C=C,
        margin=margin,
        classes=classes,
        aggregate=pick("sum", "max", "max", int(rng.integers(1, terms + 1))),
        power=pick(1, 1, 2),
        centred=margin == "absolute" and pick(True, False),
        penalty=pick((0, 1), (0, 1), (1, 0), (0.5, 0.1)),
        intercept=pick("free", "free", "none", "penalized"),
        weights=pick(np.ones(n), np.r_[np.ones(K), rng.choice([0, 0.1, 1, 2.5], n - K)]),
        cost=pick(None, rng.integers(1 if math.isinf(C) else 0, 4, (K, K)) * (1 - np.eye(K)) / 2),
    )
    if margin == "ranking" or classes == "own":
        case.cost = None
    if margin == "ranking":
        ranks = rng.integers(3, size=(n, K))
        ranks[0, :2] = 0, 1
        case.y, case.aggregate, case.power = ranks[:, :, None] > ranks[:, None], "sum", 1
    # Side constraints, `A . (W b) <= bound` or an equation, and now and then no penalty.
    shape = 1 if margin == "binary" else K, d + 1
    case.rules = [
        (rng.choice([-1, 0, 0, 0, 0.1, 1], shape), pick(0, 0, 0.3, -1), pick(True, False, False))
        for _ in range(pick(0, 0, 0, 1, 3, 6))
    ]
    case.penalty = pick(*[case.penalty] * 14, (0, 0))
    return case


def problem_of(case):
    def constraints(W, b):
        sides = [cp.sum(cp.multiply(A[:, :-1], W)) + A[:, -1] @ b for A, *_ in case.rules]
        return [
            side == bound if equal else side <= bound
            for side, (_, bound, equal) in zip(sides, case.rules, strict=True)
        ]

    options = {
        "penalty": mcopt.penalties.elastic_net(*case.penalty) if any(case.penalty) else None,
        "constraints": constraints if case.rules else None,
        "intercept": case.intercept,
        "sample_weight": case.weights,
    }
    if case.margin == "ranking":
        return mcopt.label_ranking(case.X, case.y, case.C, **options)
    loss = Hinge(case.margin, case.classes, case.aggregate, case.power, case.centred)
    return mcopt.Problem(case.X, case.y, loss, C=case.C, cost=case.cost, **options)


def wishes(case, label):
    """For each column of a row's multipliers that counts: m and r, in `m . scores >= r`."""
    e = exact(np.eye(case.K))
    cost = np.ones_like(e) if case.cost is None else decimal(case.cost) + e
    if case.margin == "binary":
        return {0: (exact([2 * int(label) - 1]), cost[label, 1 - label])}
    if case.margin == "ranking":
        return {c: (e[j] - e[k], 1) for c, (j, k) in enumerate(np.argwhere(label))}
    others = [k for k in range(case.K) if k != label]
    if case.margin == "relative":
        return {k: (e[label] - e[k], cost[label, k]) for k in others}
    e = e - Fraction(case.centred, case.K)
    counted = {"own": [label], "others": others, "all": [label, *others]}[case.classes]
    return {k: (e[k] if k == label else -e[k], cost[label, k]) for k in counted}


def row_loss(case, v, a, cap):
    """The loss of violations v. The multipliers must be a subgradient of it."""
    k = case.aggregate if isinstance(case.aggregate, int) else 1
    top, cap = len(v) if case.aggregate == "sum" else k, cap / k
    terms = [max(one, 0) ** case.power for one in v]
    loss = sum(sorted(terms, reverse=True)[:top])
    assert all(one >= 0 if case.power == 1 else one > 0 for one, used in zip(v, a) if used)  # noqa: B905
    slopes = [cap * (1 if case.power == 1 else 2 * one) for one in v]
    shares = [used and used / slope for used, slope in zip(a, slopes, strict=True)]
    assert max(shares, default=0) <= 1
    assert sum(shares) <= top
    assert sum(share * term for share, term in zip(shares, terms, strict=True)) == loss
    return cap * loss


def grade(seed):
    """Prove a case and check the proof. Returns "optimum" or "conflict"."""
    case = draw(seed)
    try:
        proof = prove(problem_of(case))
    except (mcopt.NotSeparableError, NoOptimumError) as error:
        proof = error.proof
    X = np.c_[decimal(case.X), [int(case.intercept != "none")] * len(case.X)]
    table = proof.multipliers.reshape(len(X), -1)
    assert all(type(one) is Fraction and one >= 0 for one in table.flat)
    assert not table[case.weights == 0].any()
    W = None if proof.value is None else np.c_[proof.coef, proof.intercept]
    V = np.zeros((1 if case.margin == "binary" else case.K, X.shape[1]), object)
    gain = risk = 0
    for i in np.flatnonzero(case.weights):
        wanted = wishes(case, case.y[i])
        a = [table[i, column] for column in wanted]
        assert sum(a) == table[i].sum()
        for share, (m, r) in zip(a, wanted.values(), strict=True):
            V, gain = V + share * np.outer(m, X[i]), gain + share * r
        if W is None:
            continue
        v = [r - m @ W @ X[i] for m, r in wanted.values()]
        if math.isinf(case.C):
            assert all(one <= 0 and one * share == 0 for one, share in zip(v, a, strict=True))
        else:
            risk += row_loss(case, v, a, decimal(case.C) * decimal(case.weights[i]))
    for (A, bound, equal), price in zip(case.rules, proof.prices, strict=True):
        A = decimal(A) * np.r_[[1] * case.X.shape[1], int(case.intercept != "none")]
        V, gain = V - price * A, gain - price * decimal(bound)
        room = 0 if W is None else decimal(bound) - (A * W).sum()
        assert room == 0 if equal else min(room, price) == 0
    if W is None:
        assert math.isinf(case.C) or not table.any()
        assert gain > 0
        assert not V.any()
        return "conflict"
    assert all(type(one) is Fraction for one in [*W.flat, proof.value])
    if case.intercept != "penalized":
        assert not V[:, -1].any()
        assert case.intercept == "free" or not proof.intercept.any()
        W, V = W[:, :-1], V[:, :-1]
    l1, l2 = decimal(case.penalty)
    for weight, pull in zip(W.flat, (V - l2 * W).flat, strict=True):
        assert abs(pull) <= l1
        assert pull * weight == l1 * abs(weight)
    assert proof.value == l1 * abs(W).sum() + l2 * (W * W).sum() / 2 + risk
    return "optimum"


if __name__ == "__main__":
    number, first = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0
    print(collections.Counter(map(grade, range(first, first + number))))
