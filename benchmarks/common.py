"""What the benchmark scripts share: timing and tables."""

import time

from mcopt.kernels.compiler import compile_seconds


def timed(function, *arguments, budget=0.5):
    """The least time, without compilation, of the calls that start within `budget`; a result."""
    times = []
    while sum(times) < budget and len(times) < 20:
        start = time.perf_counter() - compile_seconds()
        result = function(*arguments)
        times.append(time.perf_counter() - compile_seconds() - start)
    return min(times), result


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def header(*titles):
    print()
    row(*titles)
    row(*["---"] * len(titles))
