"""The multiclass SVM: the fast solvers against its slack form in cvxpy, solved by Clarabel.

    python -m benchmarks.against_cvxpy DATA_FOLDER [SET ...]

C = 1, with a free intercept. cvxpy's time covers stating, compiling and solving, at Clarabel's
default tolerance of 1e-8. Ours covers building the problem and certifying the gap, and is the
median of three runs. On letter cvxpy would take minutes, so it is left out.
"""

import argparse
import statistics
import time
import warnings

import mcopt

from . import datasets
from .common import header, row

SETS = ("digits", "dna", "vowel", "satimage", "letter")
TOO_LARGE_FOR_CVXPY = ("letter",)
TOLERANCES = {"newton": 1e-8, "subgradient": 1e-2}
MAX_TIME = 10


def time_cvxpy(X, y):
    start = time.perf_counter()
    optimum = mcopt.multiclass_svm(X, y).to_cvxpy("slack").solve("CLARABEL", canon_backend="SCIPY")
    return time.perf_counter() - start, optimum


def time_ours(X, y, solver):
    seconds = []
    for seed in range(3):
        start = time.perf_counter()
        problem = mcopt.multiclass_svm(X, y)
        solution = mcopt.solve(
            problem, solver, tol=TOLERANCES[solver], max_time=MAX_TIME, seed=seed
        )
        seconds.append(time.perf_counter() - start)
        if solution.status != "optimal":
            return None, solution
    return statistics.median(seconds), solution


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("sets", nargs="*", default=SETS)
    args = parser.parse_args()
    warnings.simplefilter("ignore", mcopt.LimitWarning)

    X, y = mcopt.load_data("wine", scale="minmax")  # imports and compilation are not timed
    time_cvxpy(X, y)
    for solver in TOLERANCES:
        time_ours(X, y, solver)

    header("data", "cvxpy + Clarabel", "Newton to 1e-8", "ratio", "subgradient to 1e-2", "ratio")
    ratios = {solver: [] for solver in TOLERANCES}
    for name in args.sets:
        X, y = datasets.load(name, args.folder)
        peer, optimum = (None, None) if name in TOO_LARGE_FOR_CVXPY else time_cvxpy(X, y)
        cells = [name, f"{peer:.3g} s" if peer else "not run"]
        for solver in TOLERANCES:
            seconds, solution = time_ours(X, y, solver)
            if peer and not solution.dual * (1 - 1e-6) <= optimum <= solution.primal * (1 + 1e-6):
                raise SystemExit(f"{name}: cvxpy's optimum {optimum} is outside {solution}")
            cells.append(f"{seconds:.3g} s" if seconds else f"stopped at {solution.gap:.1e}")
            cells.append(f"{peer / seconds:.1f}x" if peer and seconds else "")
            if peer and seconds:
                ratios[solver].append(peer / seconds)
        row(*cells)
    means = (f"{statistics.geometric_mean(each):.1f}x" if each else "" for each in ratios.values())
    row("geometric mean", "", *(cell for mean in means for cell in ("", mean)))


if __name__ == "__main__":
    main()
