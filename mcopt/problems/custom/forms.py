"""The cone form of an objective and constraints, as cvxpy makes it, and the way back."""

import threading
import warnings
from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from ...arrays import Floats, Ints
from ...conic import programs
from ...proofs.cones import ConeProgram, Cones
from . import internals

compiling = threading.RLock()  # cvxpy's counter of expressions, and its variables' values


class ConeForm:
    """`program` has the entries of `inputs` as its first variables, each row by row."""

    def __init__(self, objective: Any, constraints: list[Any], inputs: Sequence[Any]) -> None:
        self.n_inputs = sum(variable.size for variable in inputs)
        anchor = cp.Variable()  # cvxpy needs a variable and a constraint, so these are dropped
        with compiling, warnings.catch_warnings(action="ignore"):
            self.problem = cp.Problem(cp.Minimize(objective), [anchor == 0, *constraints])
            data, self.chain, self.inverses = self.problem.get_problem_data(
                "SCS", canon_backend="SCIPY"
            )
        self.starts, size = internals.first_columns(data), len(data["c"])
        leading = np.concatenate([self._columns(variable) for variable in inputs])
        anchored = self.starts[anchor.id]
        others = np.delete(np.arange(size), np.r_[leading[leading >= 0], anchored])
        order = np.r_[leading, others, anchored]
        places = np.argsort(order)[-size:]  # the inputs that cvxpy has no use for sort first
        A, P = sparse.csr_array(data["A"]), sparse.csr_array(data.get("P", (size, size)))
        constant, cones = internals.constant(self.inverses), _cones(data["dims"])
        given = ConeProgram(P, data["c"], constant, A, data["b"], cones)
        program = programs.renumbered(given, places, len(order))
        M, v0, defining = programs.definitions(program, self.n_inputs)
        dropped = np.append(defining, A[:, [anchored]].nonzero()[0])
        self.program = programs.substituted(programs.without(program, dropped), M := M[:, :-1], v0)
        self.back, self.offset = M[places], v0[places]
        self.kept = np.isin(np.arange(A.shape[0]), dropped, invert=True)

    def _columns(self, variable: Any) -> Ints:
        """cvxpy's column for each entry, row by row; negative if it has no use for them."""
        first = self.starts.get(variable.id, -variable.size)
        return np.ravel(first + np.arange(variable.size).reshape(variable.shape, order="F"))

    def places(self, variables: Sequence[Any]) -> Ints:
        """Where these variables' entries are among the programme's."""
        columns = np.concatenate([np.empty(0, np.int64), *map(self._columns, variables)])
        return np.asarray(self.back[columns[columns >= 0]].indices, np.int64)

    def read(self, v: Floats | None = None, y: Floats | None = None) -> Any:
        """cvxpy's `primal_vars` and `dual_vars` at a point, by variables' and constraints' ids."""
        x, duals = self.offset + (0.0 if v is None else self.back @ v), np.zeros(len(self.kept))
        duals[self.kept] = 0.0 if y is None else y
        with compiling:
            return self.chain.invert(internals.scs_answer(x, duals), self.inverses)


def _cones(dims: Any) -> list[Cones]:
    """Cones of one kind and size go together."""
    listed: list[tuple[Any, Any]] = [
        ("zero", np.ones(dims.zero)),
        ("nonneg", np.ones(dims.nonneg)),
        ("soc", dims.soc),
        ("psd", [k * (k + 1) // 2 for k in dims.psd]),
        ("exp", np.full(dims.exp, 3)),
        ("pow", np.full(len(dims.p3d), 3)),
    ]
    groups, first = [], 0
    for kind, given in listed:
        sizes = np.asarray(given, np.int64)
        starts, first = first + np.cumsum(sizes) - sizes, first + int(sizes.sum())
        for size in np.unique(sizes):
            a = np.ravel(dims.p3d if kind == "pow" else []).astype(np.float64)
            groups.append(Cones(kind, starts[sizes == size, None] + np.arange(size), a))
    return groups
