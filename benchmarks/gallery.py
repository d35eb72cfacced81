"""The gallery's objectives beside plain cvxpy, and named losses beside their rewriting in cvxpy.

Run as `python -m benchmarks.gallery DATA_FOLDER [gallery | rewritten] [--data NAME ...]`. Every
time includes building the problem. Clarabel runs at its default tolerances, and is stopped after
`--limit` seconds, which makes a ratio a lower bound, marked ">". With a limit of 0 it is not run.
"""

import argparse
import itertools
import time

import cvxpy as cp
import numpy as np
from scipy.stats import gmean

import mcopt
from mcopt.experiments.watchdog import CallError, Watchdog
from papers import objectives

from . import datasets
from .common import header, row, timed
from .new_objectives import CUSTOM, hinges

KINDS = {"named, to 1e-6": (objectives.NAMED, 1e-6), "general, to 1e-3": (objectives.GENERAL, 1e-3)}
REPEATING = 2.0  # seconds, in which both sides run again: a first run pays for fresh memory
REWRITTEN = {
    "crammer_singer": objectives.hinge,
    "weston_watkins": lambda s, hot: cp.sum(hinges(s, hot), axis=1),
    "one_vs_all": lambda s, hot: cp.sum(cp.pos(1 - cp.multiply(2 * hot - 1, s)), axis=1),
    "logistic": CUSTOM["logistic"],
}


def load(name, folder):
    X, y = datasets.load(name, folder)
    return X, np.unique(y, return_inverse=True)[1]


def ours(X, y, options, tol, budget=0.5):
    """The seconds to a certified answer, and a note if there was none."""
    seconds, solution = timed(
        lambda: mcopt.solve(mcopt.Problem(X, y, **options), tol=tol, max_time=120), budget=budget
    )
    return seconds, "" if solution.status == "optimal" else f" (gap {solution.gap:.0e})"


def clarabel(X, y, objective):
    options, start = objective(X, y), time.perf_counter()
    objectives.plain(X, y, options).solve("CLARABEL", canon_backend="SCIPY")
    return time.perf_counter() - start


def beside_clarabel(child, X, y, objective, limit):
    """Clarabel's seconds, and a mark if they are only a lower bound."""
    child.call(clarabel, np.eye(3), np.arange(3), objectives.graph)  # its imports are not timed
    try:
        return child.call(clarabel, X, y, objective, limit=limit), ""
    except CallError as error:
        return (limit, "> ") if error.status == "timeout" else (np.nan, "failed: ")


def gallery(names, folder, limit):
    header("data", "objective", "seconds", "Clarabel", "times faster")
    ratios = {kind: [] for kind in KINDS}
    with Watchdog() as child:
        for name, (kind, (members, tol)) in itertools.product(names, KINDS.items()):
            X, y = load(name, folder)
            for objective in members:
                seconds, note = ours(X, y, objective(X, y), tol)
                theirs, mark = (
                    beside_clarabel(child, X, y, objective, limit) if limit else (np.nan, "")
                )
                ratios[kind].append(ratio := theirs / seconds)
                cells = f"{seconds:.3f}{note}", f"{mark}{theirs:.2f}", f"{mark}{ratio:.1f}"
                row(name, objective.__name__, *cells)
    if limit:
        header("kind", "geometric mean", "worst")
        for kind, values in ratios.items():
            row(kind, f"{gmean(values, nan_policy='omit'):.1f}", f"{np.nanmin(values):.1f}")


def rewritten(names, folder):
    header("data", "loss", "tol", "named", "rewritten", "times slower")
    for name in names:
        X, y = load(name, folder)
        for loss, function in REWRITTEN.items():
            for tol in (1e-3, 1e-6):
                (named, _), (seconds, note) = (
                    ours(X, y, {"loss": f}, tol, REPEATING) for f in (loss, function)
                )
                row(
                    name,
                    loss,
                    tol,
                    f"{named:.3f}",
                    f"{seconds:.3f}{note}",
                    f"{seconds / named:.1f}",
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("part", nargs="?", choices=["gallery", "rewritten"], default="gallery")
    parser.add_argument("--data", nargs="+")
    parser.add_argument("--limit", type=float, default=60)
    args = parser.parse_args()
    if args.part == "gallery":
        gallery(args.data or ["vowel", "dna", "satimage"], args.folder, args.limit)
    else:
        rewritten(args.data or ["vowel", "satimage", "letter", "ohsumed", "clinc150"], args.folder)


if __name__ == "__main__":
    main()
