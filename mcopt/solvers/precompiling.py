"""On a first run, a second core compiles the loops that will be needed last."""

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
from .newton import method
from .protocol import Run
from .subgradient import Subgradient


@contextmanager
def compiling_ahead(is_sparse: bool) -> Iterator[None]:
    """A block that runs every fast solver. Once it has to compile, a child fills the cache too."""
    waiting = available() > 1

    def start(_: Any) -> None:
        nonlocal waiting
        if waiting:
            waiting = False
            child.start(_compile, is_sparse)

    with Child() as child, on_compilation(start):
        yield


def _compile(is_sparse: bool) -> None:
    """Steps without a certificate or an ascent, whose loops the parent meets first."""
    logging.getLogger("mcopt").disabled = True
    X = sparse.eye_array(30, format="csr") if is_sparse else np.arange(60.0).reshape(30, 2) % 7
    run = Run(1e-6, 10, lambda: np.inf, np.random.default_rng(0), None, watched=False)
    hinge = Problem(X, np.arange(30) % 3)
    list(islice(method.steps(hinge.replace(loss="logistic"), run, handover=0.0), 3))
    list(islice(Subgradient().steps(hinge, run), 3))
