"""Awkward data against its tame twin: our time on the one over our time on the other.

    python -m benchmarks.stalls [DATA_FOLDER]

With a folder it adds raw counts against tf-idf, and L1 against L2 on text.
"""

import sys
from functools import partial

import numpy as np
from scipy import sparse

import mcopt

from . import datasets
from .common import header, row, timed

LIMIT = 30


def table(n, K, raw=False):
    """Five categories, one-hot, beside an age, an income, a gain that is mostly 0, and a year."""
    rng = np.random.default_rng(K)
    y, blocks = rng.integers(K, size=n), []
    for size in (5, 12, 40, 200, 900):
        telling = 7 * y + rng.integers(3, size=n)
        value = np.where(rng.random(n) < 0.25, telling, rng.zipf(1.5, n)) % size
        blocks.append(sparse.csr_array((np.ones(n), (np.arange(n), value)), (n, size)))
    age, income = rng.normal(40 + y, 12), rng.lognormal(12, 0.5, n)
    gain = (rng.random(n) < 0.08) * rng.lognormal(8 + y / K, 1)
    numbers = np.c_[age, income, gain, rng.integers(1990, 2020, n)].round()
    if not raw:
        numbers = (numbers - numbers.mean(axis=0)) / numbers.std(axis=0)
    return sparse.hstack([*blocks, numbers], format="csr"), y


def twins(folder):
    """Each name, with the tame problem and the awkward one, still to be built."""
    problem = partial(partial, mcopt.Problem)
    for loss, K in (("hinge", 2), ("crammer_singer", 8), ("logistic", 8)):
        (X, y), raw = table(5000, K), table(5000, K, raw=True)[0]
        yield f"raw numbers beside categories, `{loss}`", problem(X, y, loss), problem(raw, y, loss)
    huge = X.tolil()
    huge[0, 5] = 999_999_999
    for loss in ("crammer_singer", "logistic"):
        yield f"one huge cell, `{loss}`", problem(X, y, loss), problem(huge.tocsr(), y, loss)
    coded = X.tolil()
    coded[:20, -2] = 9999
    for loss in ("crammer_singer", "logistic"):
        yield f"9999 in 20 rows, `{loss}`", problem(X, y, loss), problem(coded.tocsr(), y, loss)
    rng, y = np.random.default_rng(0), np.arange(1500) % 12
    X = rng.normal(size=(1500, 500)) + 0.15 * rng.normal(size=(12, 500))[y]
    few = 3 * X[:, :40]
    spread = few @ np.linalg.qr(rng.normal(size=(300, 40)))[0].T
    for loss in ("crammer_singer", "logistic"):
        yield f"rank 40 in 300 columns, `{loss}`", problem(few, y, loss), problem(spread, y, loss)
    dense = partial(problem, X, y, "logistic")
    yield "500 dense features under L1, `logistic`", dense(), dense("l1")
    rng = np.random.default_rng(0)
    X, even = rng.normal(size=(900, 5)), np.arange(900) % 300
    for sizes, y in (("equal", even), ("unequal", np.r_[even[:300], rng.integers(300, size=600)])):
        for loss in ("weston_watkins", "crammer_singer"):
            free = problem(X, y, loss, C=1e-6)
            name = f"a free intercept, 300 {sizes} classes, C = 1e-6, `{loss}`"
            yield name, partial(free, intercept="penalized"), free
    if folder:
        counts, tf_idf = (datasets.load("news20", folder, raw=raw) for raw in (True, False))
        yield "raw news20, `logistic`", problem(*tf_idf, "logistic"), problem(*counts, "logistic")
        data = datasets.load("banking77", folder)
        for loss in ("crammer_singer", "logistic"):
            yield f"banking77 under L1, `{loss}`", problem(*data, loss), problem(*data, loss, "l1")


def seconds(build):
    mcopt.solve(build(), max_iter=3, warn=False)  # loads the kernels
    return timed(lambda: mcopt.solve(build(), max_time=LIMIT, warn=False))


def main(folder=None):
    header("awkward", "twin, seconds", "seconds", "ratio", "status")
    for name, tame, awkward in twins(folder):
        usual, (taken, solution) = seconds(tame)[0], seconds(awkward)
        row(name, f"{usual:.2g}", f"{taken:.2g}", f"{taken / usual:.1f}", solution.status)


if __name__ == "__main__":
    main(*sys.argv[1:])
