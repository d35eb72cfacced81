"""A digest of data and settings that is the same in every process, for resuming an experiment.

What a user's code does cannot be read from it: it may consult a cache, a file or the environment.
So it has no digest, except that a cvxpy function stands for the expression that it builds.
"""

import functools
import hashlib
import pickle
import site
import sys
import sysconfig
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse

from ..problems import Problem
from ..problems.losses import Hinge, Logistic
from ..problems.penalties import Penalty

_LIBRARIES = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]


def fingerprint(value: Any) -> str:
    """A hexadecimal digest that changes whenever what `value` computes could.

    Raises `pickle.PicklingError` if that cannot be known, and whatever else pickling it does.
    """
    return _Digester().digest(value)


class _Digester(pickle.Pickler):
    """Pickles into a hash, with stand-ins where pickle would record too little or too much."""

    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.nodes: dict[int, tuple[int, Any]] = {}  # kept alive, so that no id is used again
        super().__init__(SimpleNamespace(write=self.hash.update), protocol=5)
        self.fast = True  # equal values must give equal bytes, whether or not they are one object

    def digest(self, value: Any) -> str:
        self.dump(value)
        return self.hash.hexdigest()

    def persistent_id(self, value: Any) -> Any:
        module = getattr(value, "__module__", None) or type(value).__module__
        if (library := _library(module.partition(".")[0])) is None:
            name = getattr(value, "__name__", type(value).__name__)
            raise pickle.PicklingError(f"{name} is your own code")
        self.hash.update(library)
        if type(value) in (set, frozenset):
            return sorted(map(fingerprint, value))
        if type(value) is np.ndarray and not value.dtype.hasobject:
            content = hashlib.sha256(value.ravel().view(np.uint8).data)
            return str(value.dtype), value.shape, content.digest()
        if sparse.issparse(value):
            X = value.tocsr()
            return X.shape, X.data, X.indices, X.indptr
        if isinstance(value, Problem):
            return _statement(value)
        if module.startswith("cvxpy.") and isinstance(getattr(value, "args", None), list):
            return self._node(value)
        return None

    def _node(self, node: Any) -> Any:
        """Part of a cvxpy problem, numbered as it is met: cvxpy's own ids differ at each call."""
        import cvxpy as cp

        if id(node) in self.nodes:
            return [self.nodes[id(node)][0]]
        self.nodes[id(node)] = len(self.nodes), node
        if isinstance(node, cp.Variable):
            return node.shape, node.attributes
        if isinstance(node, cp.Constant | cp.Parameter):
            return node.shape, node.value
        data = node.get_data()  # a constraint's ends with its id
        return type(node), data[:-1] if isinstance(node, cp.Constraint) else data, node.args


def _statement(problem: Problem) -> list[Any]:
    """What defines a problem, without what it has cached."""
    if hasattr(problem, "structure"):
        names = "structure", "X", "starts", "labels", "weights", "C", "cost", "loss"
        return [getattr(problem, name) for name in names]
    loss = problem.loss if isinstance(problem.loss, Hinge | Logistic) else None
    penalty = problem.penalty if isinstance(problem.penalty, Penalty) else None
    named = loss and (penalty or problem.kernel) and problem.constraints is None
    X = problem.X if problem.kernel is None else (problem.features.source, problem.features.rows)
    data = [X, problem.labels, problem.weights, problem.C, problem.intercept, problem.cost]
    return [*data, problem.shape, loss, penalty, None if named else problem.to_cvxpy("hinge")]


@functools.cache
def _library(name: str) -> bytes | None:
    """A digest of an installed package, or of mcopt even as it is edited. None for a user's own."""
    if name in sys.builtin_module_names:
        return b""
    package = sys.modules.get(name)
    if name == "__main__" or not (file := getattr(package, "__file__", None)):
        return None
    if name != "mcopt" and not any(map(Path(file).is_relative_to, _LIBRARIES)):
        return None
    files = Path(file).parent.rglob("*.py") if hasattr(package, "__path__") else [Path(file)]
    version = str(getattr(package, "__version__", "")).encode()
    return hashlib.sha256(b"".join([version, *map(Path.read_bytes, sorted(files))])).digest()
