"""On a first run, two cores share the compiling.

This process compiles the scan while a child compiles all that needs no scan into the same cache.
Then one takes coordinate ascent, and the other Newton's method.
"""

import gc
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse

from ..child import Child
from ..compiled.compiler import on_compilation
from ..compiled.threads import available
from ..problems import Problem
from .ascent import Coordinate
from .certifying.certificate import Certificate
from .newton import method
from .newton.working_set import WorkingSet
from .protocol import Run
from .solution import Solution
from .state import State
from .subgradient import Subgradient


@contextmanager
def compiling_ahead(is_sparse: bool) -> Iterator[None]:
    """A block that runs every fast solver. If the cache is empty, a child helps to fill it."""
    alone, started = available() == 1, False

    def start(_: Any) -> None:
        nonlocal started
        if not (alone or started):
            started = True
            child.start(_compile_without_scan, is_sparse)

    with Child() as child:
        gc.disable()  # compiling makes millions of objects, which take a second to look through
        try:
            with on_compilation(start):
                hinge, run = _sample(is_sparse)
                WorkingSet(State(hinge, None))
            if started:
                with suppress(ChildProcessError):  # this process then compiles what it needs
                    child.receive()
                    child.start(_compile_newton, is_sparse)
                list(islice(Coordinate().steps(hinge, run), 3))
                gc.freeze()
        finally:
            gc.enable()
        yield


def _sample(is_sparse: bool) -> tuple[Problem, Run]:
    X = sparse.eye_array(30, format="csr") if is_sparse else np.arange(60.0).reshape(30, 2) % 7
    run = Run(1e-6, 10, lambda: np.inf, np.random.default_rng(0), None, watched=False)
    return Problem(X, np.arange(30) % 3), run


def _compile_without_scan(is_sparse: bool) -> None:
    logging.getLogger("mcopt").disabled = True
    hinge, run = _sample(is_sparse)
    certificate, multipliers = Certificate(hinge), np.ones(hinge.risk.shape)
    certificate.grade_point(certificate.coef, certificate.intercept)
    certificate.offer_multipliers(multipliers)
    certificate.settle_intercept(multipliers, np.inf)
    Solution.of(certificate, run.tol, solver="", stopped="finished")
    list(islice(Subgradient().steps(hinge, run), 3))


def _compile_newton(is_sparse: bool) -> None:
    hinge, run = _sample(is_sparse)
    for step in islice(method.steps(hinge.replace(loss="logistic"), run, handover=0.0), 3):
        step.iterate()
