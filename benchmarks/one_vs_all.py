"""`OneVsAll` against `LinearSVC`, both at their defaults, under either hinge.

    python -m benchmarks.one_vs_all DATA_FOLDER [NAME...]

Ours certifies a gap of 1e-6 in every column. The peer stops at its own tolerance or 1,000 passes.
"""

import statistics
import sys
import warnings

from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

import mcopt

from . import datasets
from .common import header, row, timed

LOSSES = "hinge", "squared_hinge"


def ratio(X, y, loss):
    theirs = timed(LinearSVC(loss=loss, random_state=0).fit, X, y, budget=0.2)[0]
    mcopt.OneVsAll(loss=loss).fit(X[::5], y[::5])  # loads the kernels
    ours, model = timed(mcopt.OneVsAll(loss=loss).fit, X, y, budget=0.4)
    assert all(solution.status == "optimal" for solution in model.solutions_)
    return ours, theirs / ours


def main(folder, *names):
    warnings.simplefilter("ignore", ConvergenceWarning)
    header("data", *(f"{loss}: {what}" for loss in LOSSES for what in ("seconds", "ratio")))
    table = []
    for name in names or datasets.DENSE + datasets.TEXT:
        table.append([ratio(*datasets.load(name, folder), loss) for loss in LOSSES])
        row(name, *(f"{number:.3g}" for pair in table[-1] for number in pair))
    for title, summary in (("geometric mean", statistics.geometric_mean), ("worst", min)):
        columns = ([ratio for _, ratio in column] for column in zip(*table, strict=True))
        row(title, *(cell for column in columns for cell in ("", f"{summary(column):.2g}")))


if __name__ == "__main__":
    main(*sys.argv[1:])
