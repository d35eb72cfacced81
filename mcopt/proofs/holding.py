"""Which variables a proof may hold fixed, because the problem is blind to some move of them.

A loss often sees no common shift of the classes, and a penalty may see only part of one. Either may
have variables to spare, and X may have columns to spare. `blindness` checks each guess.
"""

from typing import Any

import numpy as np
import qdldl
from scipy import linalg, sparse

from ..arrays import TINY, Floats, Ints
from .blindness import are_redundant, is_blind, unfollowed
from .cones import ROUNDING, ConeProgram

MOST_WORK = 2e9  # multiplications
RIDGE, DEPENDENT = 1e-13, 1e-8  # added to a unit diagonal; and a pivot that is little more
GRID = 2.0**-20  # a redundant column's shares are taken to be multiples of this
NONE = np.empty(0, np.int64)


class Sight:
    """All that a programme says about its variables, which are S, W and b, and then any others.

    Only the `used` rows of A count. Each `local` variable belongs to one row of X.
    """

    def __init__(
        self,
        program: ConeProgram,
        n: int,
        shape: tuple[int, int],
        local: Ints,
        used: Any = slice(None),
    ) -> None:
        self.rows = sparse.vstack(
            [program.A[used], program.P, sparse.csr_array(program.c[None])], "csr"
        )
        self.n, (self.K, self.d), self.local = n, shape, local
        self.scores, self.W, self.b, self.own = np.split(
            np.arange(len(program.c)), np.cumsum([n, self.d, 1]) * self.K
        )

    def is_blind(self, inputs: Ints, shift: Floats, followers: Ints) -> bool:
        """Whether the followers can keep this shift of some inputs unseen."""
        if not np.bincount(self.rows.indices, minlength=self.rows.shape[1])[inputs].any():
            return True
        return is_blind(self.rows[:, np.r_[inputs, followers]], np.arange(len(inputs)), shift)

    def misses(self, directions: Floats) -> bool:
        """Whether each row's scores can move unseen along these directions, which are columns."""
        shift = _random(self.n, directions.shape[1]) @ directions.T
        return self.is_blind(self.scores, shift.ravel(), self.local)

    def _seen_directions(self) -> Floats:
        """Rows that span the directions of a row's scores that the loss sees."""
        each = np.kron(_random(self.n, 1), np.eye(self.K))
        rows = self.rows[:, np.r_[self.scores, self.local]]
        left = np.column_stack([unfollowed(rows, self.scores, shift)[0] for shift in each.T])
        _, sizes, directions = np.linalg.svd(np.linalg.qr(left, "r"))
        directions *= np.abs(directions) > ROUNDING
        seen, unseen = np.split(directions, [np.count_nonzero(sizes > DEPENDENT)])
        return seen if len(unseen) and self.misses(unseen.T) else np.eye(self.K)

    def spare(self, held: Ints, relations: Any) -> Ints:
        """A variable for each blind direction that is left once these are `held`.

        `[X 1]` is some of its columns times the matrix of `relations`, whose last row is the
        constant's. Those columns are taken to be in general position, so each one's total weight
        can move only where the loss sees nothing. The constant's moves all rows' scores alike.
        """
        K, size, locals_only = self.K, self.rows.shape[1], self.rows[:, self.local]
        places = sparse.eye_array(size, format="csr")
        weights = places[np.c_[self.W.reshape(K, -1), self.b].ravel()]  # of `[W b]`, row by row
        totals = sparse.kron(self._seen_directions(), relations[:-1]) @ weights
        constant = sparse.kron(sparse.eye_array(K), relations[-1:], "csr") @ weights
        moves = sparse.vstack([constant[self.scores % K], places[len(self.scores) :]], "csr")
        idle = self.local[_spare(locals_only, NONE, NONE)]
        tried = np.setdiff1d(np.arange(len(self.scores), size), np.r_[held, idle])
        rows = sparse.vstack([totals, self.rows @ moves], "csr")[:, tried]
        best = np.flatnonzero(np.isin(tried, constant.indices))
        never = np.flatnonzero(np.isin(tried, self.local))  # these also follow the scores
        return np.union1d(idle, tried[_spare(rows, best, never)])


def _spare(rows: Any, best: Ints, never: Ints) -> Ints:
    """Some columns that the others can follow. The last row is the objective's, which is dense."""
    found = np.setdiff1d(_dependent(rows[:-1], best), never)
    return found if len(found) and is_blind(rows, found, _random(len(found))) else NONE


def _random(*shape: int) -> Floats:
    return 1 + np.random.default_rng(0).random(shape)


def _dependent(A: Any, best: Ints) -> Ints:
    """Columns of a sparse matrix that the others seem to add up to: the `best`, given a choice."""
    A = A[np.diff(A.indptr) > 0]
    if not A.shape[1] or np.sum(np.diff(A.indptr) ** 3.0) > MOST_WORK:
        return np.flatnonzero(abs(A).sum(axis=0) == 0)
    A = sparse.diags_array(1 / (abs(A).sum(axis=1) + TINY)) @ A
    A = A @ sparse.diags_array((A.power(2).sum(axis=0) + TINY) ** -0.5)
    # A pivot vanishes at the last of the dependent columns, and a full column is eliminated last.
    chosen = sparse.csr_array(np.isin(np.arange(A.shape[1]), best)[:, None])
    full = chosen @ sparse.csr_array(np.full((1, A.shape[1]), TINY))
    gram = A.T @ A + RIDGE * sparse.eye_array(A.shape[1]) + full + full.T
    _, pivots, order = qdldl.Solver(sparse.csc_array(gram)).factors()
    return np.asarray(order[pivots < DEPENDENT], np.int64)


def relations(X: Any, intercept: bool) -> Any:
    """The sparse R with `[X 1] = [X 1][:, kept] @ R`, exactly.

    A repeated column is not kept, nor a category's last level.
    """
    n, identity = X.shape[0], sparse.eye_array(X.shape[1] + 1, format="csr")
    if n * X.shape[1] ** 2 > MOST_WORK:
        return identity
    A = X.toarray() if sparse.issparse(X) else X
    centre, lengths = A.mean(axis=0) * intercept, np.linalg.norm(A, axis=0) + TINY
    _, R, order = linalg.qr((A - centre) / lengths, mode="raw", pivoting=True)
    rank = np.count_nonzero(np.abs(R.diagonal()) > n * ROUNDING)
    kept, rest = order[:rank], order[rank:]
    if not len(rest):
        return identity
    shares = np.zeros((len(order) + 1, len(rest)))
    shares[kept] = linalg.solve_triangular(R[:rank, :rank], R[:rank, rank:])
    shares[kept] *= lengths[rest] / lengths[kept, None]
    shares = np.round(shares / GRID) * GRID
    shares[-1] = intercept * (A[0, rest] - A[0] @ shares[:-1])
    exact = are_redundant(X, rest, shares)
    R = identity + sparse.csr_array(shares[:, exact]) @ identity[rest[exact]]
    return R[np.delete(np.arange(len(shares)), rest[exact])]
