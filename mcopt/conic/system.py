"""Newton's system. With dy and ds eliminated its matrix is `P + A' H A`, and only H changes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import qdldl
from scipy import sparse

from .. import deadline
from ..arrays import Floats, Ints
from ..compiled import costs
from ..compiled.compiler import bare_kernel
from ..compiled.threads import in_parallel, split
from ..proofs.cones import ConeProgram, Cones
from . import scalings
from .scalings import LONG, Scaling

# Added to the diagonal, in proportion to it and to the multipliers. Refinement removes its effect.
ROUNDING, DAMPING = 2e-15, 1e-11
# An equation is a row with H = 1 / this, or at least as stiff as an inequality, at 1 / mu.
LOOSEST = 1e-8
NONE = np.empty(0, np.int64)


class System:
    """`matrix` has a row for each variable, and then for each of the scalings' extra unknowns.

    Some variables may be `scale` times larger than the programme's numbers suggest.
    """

    def __init__(self, program: ConeProgram, scale: float = 1.0) -> None:
        self.program, self.scale, (m, n) = program, scale, program.A.shape
        self.groups, size = list(_groups(program)), m
        rows, columns = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for cones, scaling in self.groups:
            count, width = cones.rows.shape
            extra = size + np.arange(count * scaling.extra).reshape(count, -1)
            places, (i, j) = np.hstack([cones.rows, extra]), scaling.pattern(width)
            rows, columns = [*rows, places[:, i].ravel()], [*columns, places[:, j].ravel()]
            size += extra.size
        where = np.concatenate(rows), np.concatenate(columns)
        self.H = sparse.csr_array((np.arange(1.0, len(where[0]) + 1), where), (size, size))
        self.order = self.H.data.astype(np.int64) - 1
        self.A = sparse.block_diag([program.A, sparse.eye_array(size - m)], "csr")
        self.At, self.size = self.A.T.tocsr(), n + size - m
        self.P = program.P.copy()
        self.P.resize(self.size, self.size)
        pattern = abs(self.At) @ self.H @ abs(self.A) + abs(self.P) + sparse.eye_array(self.size)
        self.matrix = sparse.csr_array(pattern.sorted_indices())
        self.diagonal = np.flatnonzero(self.matrix.indices == row_numbers(self.matrix))[:n]
        self._prepare()
        self.patterns = [_packed(M)[:2] for M in (self.At, self.H, self.A, self.P, self.matrix)]

    def _prepare(self) -> None:
        self.whole = SparseFactor(self.matrix, np.arange(self.size))

    def _factor(self) -> None:
        self.whole.update(self.matrix.data)

    def solve(self, right: Floats) -> Floats:
        """The solution for one right-hand side."""
        return self.whole.solve(right)

    def reduced(self, gradient: Floats) -> Floats:
        """The part of a gradient in v that must vanish: all of it, unless v lies in a subspace."""
        return gradient

    def restored(self, v: Floats) -> Floats:
        """v, put back in any such subspace after the rounding of a step."""
        return v

    def factor(self, s: Floats, y: Floats, mu: float, held: Ints = NONE) -> None:
        """Make the `scalings` at this point, and factor. Raises `LinAlgError` if rounding wins.

        The `held` variables are damped far more, to take out directions that are blind.
        """
        self.scalings, looseness = [], min(LOOSEST, mu or LOOSEST)
        for cones, scaling in self.groups:
            point = s[cones.rows], y[cones.rows]
            if cones.kind == "zero":
                point = np.full(cones.rows.shape, looseness), np.ones(cones.rows.shape)
            self.scalings.append(scaling(cones, *point))
        entries = np.concatenate([[], *(scaling.entries.ravel() for scaling in self.scalings)])
        self.H.data, M = entries[self.order], self.matrix
        parts = zip(self.patterns, (self.At, self.H, self.A, self.P, M), strict=True)
        At, H, A, P, out = ((*pattern, part.data) for pattern, part in parts)
        in_parallel(
            lambda rows: _assemble(At, H, A, P, out, rows.start, rows.stop, np.zeros(self.size)),
            split(self.size, costs.PAIR * self.size + costs.ENTRY * M.nnz),
        )
        price = min(float(np.abs(y).sum()) / max(len(y), 1), 1.0) or 1.0
        self.damping = DAMPING * price / self.scale**2
        M.data[self.diagonal] += ROUNDING * M.data[self.diagonal] + self.damping
        M.data[self.diagonal[held]] += M.data[self.diagonal[held]] + 1
        if not np.isfinite(M.data).all():
            raise np.linalg.LinAlgError("the point has left its cones")
        self._factor()

    def direction(self, dual: Floats, primal: Floats) -> tuple[Floats, Floats, Floats]:
        """dv, `A dv + primal` and dy, where `P dv + A' dy = -dual` and `dy = H (A dv + primal)`."""
        (m, n), shifted = self.program.A.shape, np.zeros(self.H.shape[0])
        shifted[:m] = primal
        right = -(self.At @ (self.H @ shifted))
        right[:n] -= dual
        solution = self.solve(right)
        shifted += self.A @ solution
        return solution[:n], shifted[:m], (self.H @ shifted)[:m]


def _groups(program: ConeProgram) -> Iterator[tuple[Cones, type[Scaling]]]:
    """The cones, each with its kind of scaling."""
    for cones in program.cones:
        if cones.kind == "nonneg":
            long = np.diff(program.A.indptr)[cones.rows[:, 0]] > LONG
            both = (cones.take(~long), scalings.Linear), (cones.take(long), scalings.LongLinear)
            yield from (group for group in both if len(group[0].rows))
        elif cones.kind == "soc":
            long = cones.rows.shape[1] > LONG
            yield cones, scalings.LongSecondOrder if long else scalings.SecondOrder
        else:
            named = {"zero": scalings.LongLinear, "psd": scalings.Semidefinite}
            yield cones, named.get(cones.kind, scalings.Asymmetric)


def row_numbers(matrix: Any) -> Ints:
    """The row of each entry of a CSR array."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def numbered(matrix: Any) -> Any:
    """A CSR array of the same pattern, whose entries are their own places, counted from 1."""
    places = np.arange(1.0, matrix.nnz + 1)
    return sparse.csr_array((places, matrix.indices, matrix.indptr), matrix.shape)


def _packed(matrix: Any) -> tuple[Any, Any, Floats]:
    """Unsigned indices spare the loops a test for negative ones."""
    starts, columns = (part.astype(np.uint64) for part in (matrix.indptr, matrix.indices))
    return starts, columns, matrix.data


@bare_kernel
def _assemble(At: Any, H: Any, A: Any, P: Any, M: Any, first: int, end: int, row: Floats) -> None:
    """`M = P + At H A`, row by row. A matrix is its rows' starts, its columns and its values."""
    for i in range(first, end):
        for p in range(P[0][i], P[0][i + 1]):
            row[P[1][p]] += P[2][p]
        for p in range(At[0][i], At[0][i + 1]):
            j = np.int64(At[1][p])
            for q in range(H[0][j], H[0][j + 1]):
                k, weight = np.int64(H[1][q]), At[2][p] * H[2][q]
                for r in range(A[0][k], A[0][k + 1]):
                    row[A[1][r]] += weight * A[2][r]
        for p in range(M[0][i], M[0][i + 1]):
            M[2][p], row[M[1][p]] = row[M[1][p]], 0.0


class SparseFactor:
    """`L D L'` of some rows and columns of a symmetric matrix, whose pattern is fixed."""

    def __init__(self, matrix: Any, unknowns: Ints) -> None:
        self.upper = sparse.triu(numbered(matrix)[unknowns][:, unknowns], format="csc")
        self.places = self.upper.data.astype(np.int64) - 1
        self.factor: Any = None

    def update(self, values: Floats) -> None:
        """Factor with the matrix's new values. The first call chooses the order of elimination."""
        deadline.check()
        self.upper.data = values[self.places]
        try:
            if self.factor is not None:
                self.factor.update(self.upper, upper=True)
            elif len(self.places):
                self.factor = qdldl.Solver(self.upper, upper=True)
        except RuntimeError as error:
            raise np.linalg.LinAlgError(str(error)) from None

    def solve(self, right: Floats) -> Floats:
        """The solution for one right-hand side."""
        deadline.check()
        return np.asarray(self.factor.solve(right)) if len(right) else right

    def solve_all(self, rights: Floats) -> None:
        """Overwrite each column of a C-ordered array with its solution."""
        deadline.check()
        L, pivots, order = self.factor.factors()
        _substitute(_packed(L), pivots, order.astype(np.int64), rights)


@bare_kernel
def _substitute(L: Any, pivots: Floats, order: Ints, rights: Floats) -> None:
    """`L` is given by columns, without its unit diagonal, for the unknowns in this `order`."""
    starts, rows, values = L
    for j in range(len(pivots)):
        own = rights[order[j]]
        for p in range(starts[j], starts[j + 1]):
            other, value = rights[order[rows[p]]], values[p]
            for c in range(len(own)):
                other[c] -= value * own[c]
    for j in range(len(pivots) - 1, -1, -1):
        own = rights[order[j]]
        for c in range(len(own)):
            own[c] /= pivots[j]
        for p in range(starts[j], starts[j + 1]):
            other, value = rights[order[rows[p]]], values[p]
            for c in range(len(own)):
                own[c] -= value * other[c]
