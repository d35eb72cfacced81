"""Chains: the hinge against compiled block-coordinate Frank-Wolfe, and the CRF against CRFsuite.

    python -m benchmarks.structured DATA_FOLDER [hinge] [logistic] [memory] [ocr] [conll]

Ours is a whole certified solve, on a new problem. A peer that runs out of time gives a lower bound
on the ratio, marked ">". CRFsuite comes from python-crfsuite.
"""

import statistics
import sys
import tracemalloc

import mcopt

from . import sequences, structured_peers
from .common import header, row

DATA = {"ocr": lambda folder: sequences.ocr(folder, range(1, 10)), "conll": sequences.conll}
HINGE = {"ocr": (0.016, 1), "conll": (0.01, 1)}  # about lambda = 0.01, and lambda = 1 / n
LOGISTIC = 0.1, 10
LIMITS = {"hinge": 60, "logistic": 100}  # a peer's seconds


def ours(data, loss, C, tol):
    mcopt.solve(mcopt.structured(data[0][:50], data[1][:50], "chain", loss, C), tol=tol)  # compiles
    solutions = []
    while len(solutions) < 3 and sum(one.seconds for one in solutions) < 2:
        solutions.append(mcopt.solve(mcopt.structured(*data, "chain", loss, C), tol=tol))
        assert solutions[-1].status == "optimal"
    return min(solutions, key=lambda one: one.seconds)


def summary(name, ratios):
    print(
        f"\n{name}: geometric mean {statistics.geometric_mean(ratios):.1f}, worst {min(ratios):.1f}"
    )


def hinge(sets):
    header(
        "data",
        "C",
        "Frank-Wolfe to 1e-3, s",
        "passes",
        "ours to 1e-3, s",
        "ratio",
        "to 1e-6, s",
        "ratio",
    )
    ratios = []
    for name, data in sets.items():
        for C in HINGE[name]:
            rough, fine = (ours(data, "hinge", C, tol).seconds for tol in (1e-3, 1e-6))
            problem = mcopt.structured(*data, "chain", C=C)
            seconds, passes, gap = structured_peers.frank_wolfe(problem, 1e-3, LIMITS["hinge"])
            ratios.append((seconds / rough, seconds / fine))
            over, left = ("> ", f" (gap {gap:.0e})") if gap > 1e-3 else ("", "")
            first, second = (f"{over}{ratio:.2g}" for ratio in ratios[-1])
            row(
                name,
                C,
                f"{over}{seconds:.2g}{left}",
                passes,
                f"{rough:.2g}",
                first,
                f"{fine:.2g}",
                second,
            )
    for name, own in zip(("to 1e-3", "to 1e-6"), zip(*ratios, strict=True), strict=True):
        summary(name, own)


def logistic(sets):
    header("data", "C", "CRFsuite, s", "iterations", "ours, s", "iterations", "ratio")
    ratios = []
    for name, data in sets.items():
        for C in LOGISTIC:
            mine = ours(data, "logistic", C, 1e-6)
            problem = mcopt.structured(*data, "chain", "logistic", C)
            goal = mine.primal * (1 + 1e-6)  # at least as easy as 1e-6 above the optimum
            seconds, iterations, reached = structured_peers.crfsuite(
                problem, goal, LIMITS["logistic"]
            )
            ratios.append(seconds / mine.seconds)
            over = "" if reached else "> "
            theirs = f"{over}{seconds:.3g}", iterations
            row(name, C, *theirs, f"{mine.seconds:.2g}", mine.iterations, f"{over}{ratios[-1]:.2g}")
    summary("to 1e-6", ratios)


def memory(sets):
    """The peak of NumPy's arrays in a solve. Those made in compiled loops are not seen."""
    header("data", "positions", "weights", "hinge, MB", "logistic, MB")
    for name, (X, y) in sets.items():
        for n in (len(X) // 16, len(X) // 4, len(X)):
            peaks = []
            for loss in ("hinge", "logistic"):
                problem = mcopt.structured(X[:n], y[:n], "chain", loss, C=0.1)
                mcopt.solve(problem, tol=0, max_iter=1)  # compiles
                problem = mcopt.structured(X[:n], y[:n], "chain", loss, C=0.1)
                tracemalloc.start()
                mcopt.solve(problem, tol=0, max_iter=12)
                peaks.append(f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f}")
                tracemalloc.stop()
            row(name, f"{problem.starts[-1]:,}", f"{problem.shape[1]:,}", *peaks)


def main(folder: str, *names: str) -> None:
    sets = {name: DATA[name](folder) for name in [n for n in DATA if n in names] or DATA}
    parts = hinge, logistic, memory
    for part in [part for part in parts if part.__name__ in names] or parts:
        part(sets)


if __name__ == "__main__":
    main(*sys.argv[1:])
