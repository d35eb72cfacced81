"""One subgradient pass of the multiclass SVM against SGDClassifier's K one-vs-all passes.

    python -m benchmarks.subgradient_pass DATA_FOLDER [NAME ...]

Each side's cost of a pass is the difference between a long run and a short one, so that setting
up cancels. Ours still includes its certificates. "Whole call" compares the long runs as they are.
"""

import statistics
import sys

from sklearn.linear_model import SGDClassifier

import mcopt

from . import datasets
from .common import header, row, timed

SHORT, LONG = 4, 24


def ours(X, y, passes: int) -> None:
    mcopt.solve(mcopt.multiclass_svm(X, y), "subgradient", tol=0, max_iter=passes)


def peer(X, y, passes: int) -> None:
    SGDClassifier(alpha=1 / len(y), max_iter=passes, tol=None, random_state=0).fit(X, y)


def measure(fit, X, y) -> tuple[float, float]:
    """The seconds of one pass, and of the long run."""
    short, long = (timed(fit, X, y, passes)[0] for passes in (SHORT, LONG))
    return (long - short) / (LONG - SHORT), long


def main(folder: str, *names: str) -> None:
    header("data", "mcopt, ms a pass", "SGDClassifier, ms", "ratio", "ratio, whole call")
    for kind, group in (("dense", datasets.DENSE), ("text", datasets.TEXT)):
        ratios = []
        for name in (name for name in group if name in (names or group)):
            X, y = datasets.load(name, folder)
            (mine, my_call), (theirs, their_call) = measure(ours, X, y), measure(peer, X, y)
            ratios.append((theirs / mine, their_call / my_call))
            row(name, f"{1e3 * mine:.3g}", f"{1e3 * theirs:.3g}", *(f"{r:.1f}" for r in ratios[-1]))
        if ratios:
            a_pass, a_call = map(statistics.geometric_mean, zip(*ratios, strict=True))
            row(f"{kind}, geometric mean", "", "", f"{a_pass:.1f}", f"{a_call:.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
