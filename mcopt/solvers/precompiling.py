"""On a first run, two cores share the compiling.

Coordinate ascent's loop takes as long as all the others together. So this process begins with it,
while a child compiles the others into the same cache.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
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
from .protocol import Run
from .solution import Solution
from .subgradient import Subgradient


@contextmanager
def compiling_ahead(is_sparse: bool) -> Iterator[None]:
    """A block that runs every fast solver. Once it has to compile, a child fills the cache too."""
    waiting = available() > 1

    def start(_: Any) -> None:
        nonlocal waiting
        if waiting:
            waiting = False
            child.start(_compile_the_others, is_sparse)

    with Child() as child, on_compilation(start):
        next(Coordinate().steps(*_sample(is_sparse))).iterate()
        yield


def _sample(is_sparse: bool) -> tuple[Problem, Run]:
    X = sparse.eye_array(30, format="csr") if is_sparse else np.arange(60.0).reshape(30, 2) % 7
    run = Run(1e-6, 10, lambda: np.inf, np.random.default_rng(0), None, watched=False)
    return Problem(X, np.arange(30) % 3), run


def _compile_the_others(is_sparse: bool) -> None:
    """Newton's loops come last, by when the scan that they share with the ascent is ready."""
    logging.getLogger("mcopt").disabled = True
    hinge, run = _sample(is_sparse)
    certificate, multipliers = Certificate(hinge), np.ones(hinge.risk.shape)
    certificate.grade_point(certificate.coef, certificate.intercept)
    certificate.offer_multipliers(multipliers)
    certificate.settle_intercept(multipliers, np.inf)
    Solution.of(certificate, run.tol, solver="", stopped="finished")
    list(islice(Subgradient().steps(hinge, run), 3))
    list(islice(method.steps(hinge.replace(loss="logistic"), run, handover=0.0), 3))
