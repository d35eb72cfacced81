"""Seeded awkward problems, solved and then graded in exact arithmetic.

    python -m tests.proofs.campaign COUNT [FIRST_SEED] [SOLVER]

A lower bound is held against the exact objective of the best points to be had: its own solution's,
a far tighter solve's, and that of a twin problem without the offset, moved back in fractions.
"""

import collections
import math
import sys
from fractions import Fraction

import numpy as np
from scipy import sparse

import mcopt
from mcopt.solvers.registry import resolve
from tests import exact
from tests.instances import INTERCEPTS, LOSSES

PENALTIES = [mcopt.penalties.NAMED["l2"]] * 3 + [
    *mcopt.penalties.NAMED.values(),
    mcopt.penalties.elastic_net(0.5, 2),
]


def tame(X, rng):
    return X


def offset(X, rng):
    return X + rng.choice([1e3, 1e6, 1.7e9, 1.7e12]) * (rng.random(X.shape[1]) < 0.6)


def timestamp(X, rng):
    seconds = 1.7e9 + rng.random(len(X)) * rng.choice([3600, 3e7])
    seconds = np.sort(seconds) if rng.random() < 0.3 else seconds
    return np.c_[X, np.round(seconds * rng.choice([1, 1e3, 1e6, 1e9]))]


def huge_cell(X, rng):
    X[rng.integers(len(X)), rng.integers(X.shape[1])] = rng.choice([1e6, 999_999_999, -1e12, 1e15])
    return X


def uneven_units(X, rng):
    return X * 10.0 ** rng.integers(-6, 9, X.shape[1])


def one_unit(X, rng):
    return X * 10.0 ** rng.integers(-6, 7)


def repeated(X, rng):
    return np.c_[X, X[:, 0], np.full(len(X), 7.0)][rng.integers(len(X), size=len(X))].round()


KINDS = [tame, offset, timestamp, huge_cell, uneven_units, one_unit, repeated]


def case(seed):
    """The kind of data, the data, and the problem's options."""
    rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    loss = LOSSES[rng.choice(list(LOSSES))]
    K = 2 if loss.margin == "binary" else rng.integers(3, 5)
    n, d = rng.integers(2 * K, 40), rng.integers(1, 6)
    y = np.sort(np.arange(n) % K)
    X = rng.normal(size=(n, d)) + rng.choice([0.5, 2, 10]) * rng.normal(size=(K, d))[y]
    X = np.round(4 * X) / 4 if rng.random() < 0.5 else X
    X *= rng.random(X.shape) < rng.choice([1, 1, 0.5])
    options = {
        "loss": loss,
        "penalty": PENALTIES[rng.integers(len(PENALTIES))],
        "C": rng.choice(
            [1e-4, 0.1, 1, 1, 1, 30, 1e4, 1e6, 1e9, *[math.inf] * hasattr(loss, "power")]
        ),
        "intercept": INTERCEPTS[rng.choice([0, 0, 1, 2])],
        "sample_weight": 10 ** rng.uniform(-4, 4, n) if rng.random() < 0.3 else None,
    }
    if hasattr(loss, "power") and loss.margin == "relative" and rng.random() < 0.2:
        options["cost"] = rng.uniform(0.1, 3, (K, K)) * (1 - np.eye(K))
    return (
        kind.__name__,
        kind(X, rng),
        y,
        options,
        sparse.csr_array if rng.random() < 0.3 else np.array,
    )


def grade(seed, solver="auto", max_iter=20_000):
    """How the case ends. A false bound is an AssertionError."""
    _, X, y, options, storage = case(seed)

    def solve(X, solver, **limits):
        return mcopt.solve(mcopt.Problem(storage(X), y, **options), solver, warn=False, **limits)

    if resolve(solver).refusal(mcopt.Problem(X, y, **options)):
        return "refused"
    try:
        solution = solve(X, solver, max_iter=max_iter)
        others = [solve(X, "auto", tol=1e-13, max_iter=600)]
    except mcopt.NotSeparableError:
        return "inseparable"
    points = [(one.coef, one.intercept) for one in (solution, *others)]
    if options["intercept"] == "free":
        twin = solve(X - (shift := np.median(X, axis=0)), "auto", tol=1e-13, max_iter=600)
        points.append(
            (twin.coef, exact.exact(twin.intercept) - exact.exact(twin.coef) @ exact.exact(shift))
        )
    values = [exact.objective(X, y, *point, **options) for point in points]
    for one, value in zip((solution, *others), values, strict=False):
        assert value <= one.primal, f"primal {one.primal} is below the objective, {float(value)}"
        assert one.dual <= min(values), (
            f"dual {one.dual} is above an objective of {float(min(values))}"
        )
    if solution.status == "optimal":
        at_zero = exact.objective(X, y, 0 * solution.coef, 0 * solution.intercept, **options)
        rounding = at_zero * Fraction(3e-16) if at_zero < math.inf else 0
        assert values[0] - min(values) <= max(Fraction(solution.tol) * values[0], rounding)
        return "optimal"
    return "beyond doubles" if "in column" in solution.note else "uncertified"


if __name__ == "__main__":
    count, first, *solver = *map(int, [*sys.argv[1:3], 0][:2]), *sys.argv[3:]
    tally = collections.Counter()
    for seed in range(first, first + count):
        tally[verdict := grade(seed, *solver)] += 1
        if verdict == "uncertified":
            print("uncertified: seed", seed, flush=True)
    print(dict(tally))
