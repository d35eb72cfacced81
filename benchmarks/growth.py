"""How time and memory grow from 100,000 to 1,000,000 rows of 30 features and 10 classes.

    python -m benchmarks.growth

Then the memory of 1,000 classes on single-precision rows.
Memory is the peak allocated during the call, beyond the caller's own data.
"""

import tracemalloc

import numpy as np

import mcopt

from .common import header, row, timed

D, K = 30, 10


def measure(n, apart):
    rng = np.random.default_rng(0)
    centres, y = apart * rng.normal(size=(K, D)), rng.integers(0, K, n)
    X = rng.normal(size=(n, D)) + centres[y]

    def solve():
        return mcopt.solve(mcopt.multiclass_svm(X, y))

    seconds, solution = timed(solve, budget=8)
    tracemalloc.start()
    solve()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    needed = X.nbytes + solution.coef.nbytes + solution.multipliers.nbytes
    wrong = np.mean(solution.slacks > 1)
    row(f"{wrong:.0%}", f"{n:,}", solution.status, f"{seconds:.2f}", f"{peak / needed:.1f}")
    return seconds, peak


def many_classes(n=60_000, d=256, K=1000):
    rng, y = np.random.default_rng(0), np.arange(n) % K
    X = rng.standard_normal((n, d), np.float32) + rng.standard_normal((K, d), np.float32)[y]
    mcopt.solve(mcopt.multiclass_svm(X[y < 100], y[y < 100]), max_iter=3, warn=False)  # compiles
    header("single precision, MB", "classes", "rows are", "status", "seconds", "peak, MB")
    for X.flags.writeable in (True, False):
        tracemalloc.start()
        solution = mcopt.solve(mcopt.multiclass_svm(X, y))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        kind = "copied" if X.flags.writeable else "read-only"
        row(X.nbytes // 10**6, K, kind, solution.status, f"{solution.seconds:.0f}", peak // 10**6)


def main():
    header("training error", "rows", "status", "seconds", "peak / (data + weights + multipliers)")
    for apart in (0.6, 0.3):
        small, large = measure(100_000, apart), measure(1_000_000, apart)
        row("", "growth", "", *(f"{b / a:.1f}x" for a, b in zip(small, large, strict=True)))
    many_classes()


if __name__ == "__main__":
    main()
