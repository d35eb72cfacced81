"""What does not grow with the data: a solve of 60 rows, and the first `mcopt check`.

python -m benchmarks.fixed_costs
"""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np

import mcopt

from .common import header, row, timed


def solve(X, y, loss):
    return mcopt.solve(mcopt.Problem(X, y, loss))


def sixty_rows(loss, d, K):
    """The median over seeds, in milliseconds."""
    times, y = [], np.arange(60) % K
    for rng in map(np.random.default_rng, range(15)):
        X = rng.normal(size=(60, d)) + rng.normal(size=(K, d))[y]
        solve(X, y, loss)
        times.append(timed(solve, X, y, loss, budget=0.02)[0])
    return 1e3 * np.median(times)


def first_check():
    with tempfile.TemporaryDirectory() as cache:
        start, cold = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": cache}
        command = [sys.executable, "-m", "mcopt", "check"]
        subprocess.run(command, env=cold, check=True, capture_output=True)
        return time.perf_counter() - start


def main():
    header("60 rows", "features", "classes", "milliseconds")
    for loss, d, K in [
        ("crammer_singer", 3, 3), ("crammer_singer", 20, 6), ("weston_watkins", 3, 3),
        ("hinge", 3, 2), ("logistic", 3, 3),
    ]:  # fmt: skip
        row(loss, d, K, f"{sixty_rows(loss, d, K):.2f}")
    print(f"\nThe first `mcopt check` takes {first_check():.1f} s.")


if __name__ == "__main__":
    main()
