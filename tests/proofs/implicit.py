"""Kernels and structures on the campaign's awkward data, against exact optima.

    python -m tests.proofs.implicit COUNT [FIRST_SEED]

Each has features that it never writes out. Here they are written out, and `theory.prove` gives the
optimum of that explicit problem in fractions.
"""

import itertools
import math

import numpy as np
from scipy import sparse

import mcopt
from mcopt.solvers.kernel.hinges import hinge_path
from tests.proofs import campaign, restated


class Listed(mcopt.Structure):
    """Candidates, as a user would write them."""

    def features(self, x, y):
        return x[y]

    def cost(self, y, other):
        return float(y != other)

    def argmax(self, x, w, y=None):
        return int(np.argmax(x @ w + (0 if y is None else np.arange(len(x)) != y)))


def kernel(rng, rows, C):
    K = rng.integers(2, 5)
    y = np.arange(rng.integers(2 * K, 20)) % K
    X, name = rows(y, K), rng.choice(["linear", "linear", "poly", "precomputed"])
    losses = ["crammer_singer", "weston_watkins", "squared_weston_watkins", "lee_lin_wahba", "ats"]
    options = {
        "loss": str(rng.choice(["hinge", "squared_hinge"] if K == 2 else losses)),
        "C": C,
        "intercept": str(rng.choice(["free", "free", "none", "penalized"])),
        "sample_weight": 2.0 ** rng.integers(-8, 9, len(y)) if rng.random() < 0.3 else None,
    }
    if name == "linear":
        given = sparse.csr_array(X) if rng.random() < 0.3 else X
        return mcopt.Problem(X, y, **options), mcopt.Problem(given, y, kernel="linear", **options)
    X = np.round(4 * X.clip(-1e4, 1e4)) / 4  # so that products are exact
    if name == "precomputed":
        return mcopt.Problem(X, y, **options), mcopt.Problem(X @ X.T, y, kernel=name, **options)
    products = [np.kron(x, x) for x in np.c_[X, np.ones(len(X))]]
    poly = {"kernel": "poly", "degree": 2, "gamma": 1.0, "coef0": 1.0}
    return mcopt.Problem(products, y, **options), mcopt.Problem(X, y, **poly, **options)


def candidates(rng, rows, C):
    n, m = rng.integers(2, 12), rng.integers(2, 5)
    X, y = np.split(rows(np.arange(n * m) % m, m), n), rng.integers(m, size=n) * rng.integers(2)
    explicit = mcopt.structured(X, y, "candidates", C=C)
    return explicit, explicit if rng.random() < 0.6 else mcopt.structured(X, y, Listed(), C=C)


def chain(rng, rows, C):
    K, lengths = rng.integers(2, 4), rng.integers(1, 4, rng.integers(3, 7))
    labels = rng.permutation(lengths.sum()) % K
    X, y = (np.split(part, np.cumsum(lengths)[:-1]) for part in (rows(labels, K), labels))
    listed, right, costs = [], [], []
    for x, own in zip(X, y, strict=True):
        outputs = np.array(list(itertools.product(range(K), repeat=len(x))))
        listed.append(
            [np.r_[(z.T @ x).ravel(), (z[:-1].T @ z[1:]).ravel()] for z in np.eye(K)[outputs]]
        )
        costs.append((outputs != own).sum(axis=1))
        right.append(costs[-1].argmin())
    explicit = mcopt.structured(list(map(np.array, listed)), right, "candidates", C=C, cost=costs)
    return explicit, mcopt.structured(X, y, "chain", C=C)


def as_a_column(problem):
    """The solution that a decomposition would get by its own short way, if that applies."""
    is_libsvms = problem.kernel and (problem.loss.name, problem.intercept) == ("hinge", "free")
    if not is_libsvms or problem.hard:
        return []
    signs, Cs = 2.0 * problem.labels - 1, np.array([problem.C])
    return hinge_path(problem.features, signs, problem.weights.copy(), Cs, 1e-6)


def grade(seed):
    """The kind of problem, and how the case ends. A false bound is an AssertionError."""
    rng, kind = np.random.default_rng(seed), (kernel, kernel, candidates, chain)[seed % 4]

    def rows(y, K):
        d = rng.integers(1, 4)
        X = rng.normal(size=(len(y), d)) + rng.choice([0.5, 2, 10]) * rng.normal(size=(K, d))[y]
        X = campaign.KINDS[seed % len(campaign.KINDS)](X, rng)
        return np.round(X.clip(-1e14, 1e14)) if abs(X).max() > 1e5 else np.round(256 * X) / 256

    explicit, problem = kind(rng, rows, rng.choice([2.0**-10, 0.125, 1, 1, 32, 2.0**14, math.inf]))
    try:
        optimum = mcopt.theory.prove(explicit).value
    except mcopt.NotSeparableError:
        optimum = math.inf
    optimum = math.inf if optimum is None else optimum
    try:
        solution = mcopt.solve(problem, max_iter=300, warn=False)
    except mcopt.NotSeparableError:
        return kind.__name__, "inseparable" if optimum == math.inf else "within rounding of it"
    for one in solution, *as_a_column(problem):
        assert one.dual <= optimum, f"dual {one.dual} is above {float(optimum)}"
        assert one.primal >= optimum, f"primal {one.primal} is below {float(optimum)}"
    return kind.__name__, solution.status


if __name__ == "__main__":
    restated.main(grade)
