"""How a solve uses the cores.

Its matrix products are many and small, and BLAS's own threads slow those down. So during a solve
BLAS keeps to one thread, and long loops over rows are shared out here instead. The parts depend
on the job's size alone, so the result is the same on any number of cores.
"""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, reduce
from itertools import pairwise
from operator import iadd
from typing import Any, TypeVar

import numba
import scipy.linalg  # noqa: F401  (so that its BLAS is loaded, and found)
from threadpoolctl import ThreadpoolController, threadpool_limits

from .. import deadline
from . import costs
from .compiler import CORES

Part = TypeVar("Part")
Result = TypeVar("Result")

LEAST_WORK = 20 * costs.CALL  # in a part: several times the cost of waking a thread
MOST_PARTS = 4  # at a time. These loops are bound by memory, so more would not help


class _Cores:
    """The threads that a solve may use, and those to give back to BLAS after the last solve."""

    def __init__(self) -> None:
        self.lock, self.solves, self.count = threading.Lock(), 0, 1
        self.allowed: list[int] = []


_cores = _Cores()


@cache
def _blas() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, as threads do not survive a fork."""
    return ThreadPoolExecutor(MOST_PARTS - 1, "mcopt")


def available() -> int:
    """The cores that a solve may use, within any limit on OpenMP or on a BLAS that is seen."""
    if _cores.solves:
        return _cores.count
    return _within([library.num_threads for library in _blas()])


def _within(limits: list[int]) -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min([CORES, *limits, int(asked) or CORES if asked.isdigit() else CORES])


def limit_process(most: int) -> int:
    """Give every library in this child process, loaded or not, the same number of threads."""
    count = min(most, available())
    for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "RAYON"):
        os.environ[f"{library}_NUM_THREADS"] = str(count)
    numba.set_num_threads(count)  # first, as it loads an OpenMP of its own
    threadpool_limits(count)
    return count


def _take() -> None:
    with _cores.lock:
        if not _cores.solves:
            _cores.allowed = [library.num_threads for library in _blas()]
            _cores.count = _within(_cores.allowed)
            for library in _blas():
                library.set_num_threads(1)
        _cores.solves += 1


def _give_back() -> None:
    with _cores.lock:
        _cores.solves -= 1
        if not _cores.solves:
            for library, allowed in zip(_blas(), _cores.allowed, strict=True):
                library.set_num_threads(allowed)


@contextmanager
def own_threads() -> Iterator[None]:
    """Take the cores from BLAS, for `in_parallel`."""
    _take()
    try:
        yield
    finally:
        _give_back()


@contextmanager
def blas_threads() -> Iterator[None]:
    """Inside `own_threads`, hand them back, so that a user's solver runs as it would alone."""
    _give_back()
    try:
        yield
    finally:
        _take()


def split(length: int, work: float) -> list[slice]:
    """Even parts of `range(length)`: as many as the work is worth, and none too long."""
    count = 2 if work >= 2 * LEAST_WORK else 1
    if work >= 10 * LEAST_WORK:
        count = MOST_PARTS * math.ceil(work / costs.UNINTERRUPTED)
    if count == 1:
        return [slice(0, length)]
    return [slice(*ends) for ends in pairwise(length * k // count for k in range(count + 1))]


def in_parallel(function: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """`function` of each part."""
    return [function(parts[0])] if len(parts) == 1 else list(_results(function, parts))


def total_of(function: Callable[[Part], Result], parts: Sequence[Part]) -> Result:
    """The sum of `function` over the parts. The first result is added to in place."""
    return function(parts[0]) if len(parts) == 1 else reduce(iadd, _results(function, parts))


def _results(function: Callable[[Part], Result], parts: Sequence[Part]) -> Iterator[Result]:
    """A few parts at a time. Solves that run side by side already fill the cores."""

    def run(share: Sequence[Part]) -> list[Result]:
        return [function(part) for part in share]

    for first in range(0, len(parts), MOST_PARTS):
        deadline.check()
        wave = parts[first : first + MOST_PARTS]
        workers = min(_cores.count if _cores.solves == 1 else 1, len(wave))
        mine, *rest = (
            wave[len(wave) * k // workers : len(wave) * (k + 1) // workers] for k in range(workers)
        )
        others = [_pool(os.getpid()).submit(run, share) for share in rest]
        yield from run(mine) + [result for other in others for result in other.result()]
