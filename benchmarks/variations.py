"""What a free intercept, the Weston-Watkins loss and a path of C cost, beside the plain solve.

    python -m benchmarks.variations DATA_FOLDER [NAME...]

Every time is a whole call at C = 1, to a certified 1e-6. The path has 20 values of C from 0.01
to 10.
"""

import statistics
import sys
import warnings

import numpy as np

import mcopt

from . import datasets
from .common import header, row, timed

CS = np.geomspace(0.01, 10, 20)
NO_PATH = ("covtype", "news20")  # their cold solves alone take minutes


def ratios(name, X, y):
    def solve(loss="crammer_singer", intercept="free", C=1.0):
        return mcopt.solve(mcopt.Problem(X, y, loss, C=C, intercept=intercept))

    free, path = timed(solve)[0], None
    if name not in NO_PATH:
        cold = timed(lambda: [solve(C=C) for C in CS])[0]
        path = timed(lambda: mcopt.path(mcopt.multiclass_svm(X, y), CS))[0] / cold
    penalized = timed(solve, "crammer_singer", "penalized")[0]
    return free / penalized, timed(solve, "weston_watkins")[0] / free, path


def main(folder, *names):
    warnings.simplefilter("error", mcopt.LimitWarning)
    header("data", "free / penalised", "Weston-Watkins / Crammer-Singer", "path / cold solves")
    table = []
    for name in names or datasets.DENSE + datasets.TEXT:
        table.append(ratios(name, *datasets.load(name, folder)))
        row(name, *(f"{ratio:.2f}" if ratio else "" for ratio in table[-1]))
    columns = [[ratio for ratio in column if ratio] for column in zip(*table, strict=True)]
    row("geometric mean", *(f"{statistics.geometric_mean(c):.2f}" if c else "" for c in columns))


if __name__ == "__main__":
    main(*sys.argv[1:])
