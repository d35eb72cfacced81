"""The interior-point system, with each row's own unknowns eliminated.

The unknowns are scores, a *border* (W, b and any shared variable), and the *local* rest. Without
the first two the matrix falls into small blocks, each of which meets a few of them: its *ports*.
Eliminating a block takes a solve for each port, but the blocks are independent. So they are
factored as one matrix, and one solve serves the j-th port of every block.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ...arrays import Floats, Ints
from ...compiled import costs
from ...compiled.threads import in_parallel, split
from ...conic import programs
from ...conic.system import ROUNDING, SparseFactor, System, numbered, row_numbers
from ...problems.memory import require_memory
from ...proofs.cones import ConeProgram, Cones
from ..design import Design
from ..grams import weighted_grams
from ..linear_algebra import LARGEST_FACTOR, cholesky
from .joined import Joined

DENSE, SMALL = 4, 50_000  # entries of an array that cost as much as a stored one, and as a call
NO_ROWS = slice(-1, 0)  # a block that meets no scores has -1 for its row
MOST_PORTS = 10**8  # pairs of ports in all the blocks, each of which is a stored number


class Coupled(Exception):
    """Some block meets the scores of two rows, or too much of the border."""


def system_for(joined: Joined, scale: float = 1.0) -> System:
    """The bordered system, unless the rows are coupled or the weights outnumber the scores."""
    problem, (K, d) = joined.problem, joined.problem.shape
    weights, scores = K * (d + 1) + len(joined.shared), K * len(problem.rows)
    if weights <= LARGEST_FACTOR and costs.cholesky(weights) < costs.sparse_cholesky(scores) + 1e7:
        try:
            return Bordered(joined, scale)
        except Coupled:
            pass
    entries = 10 * K * problem.features.stored + 2 * min(weights, scores) ** 2
    require_memory(8 * entries, "an interior-point method on this problem")
    return System(_with_links(joined), scale)


def _with_links(joined: Joined) -> ConeProgram:
    """The programme, with `S = X W' + b` as equations."""
    problem, program, K, n = (
        joined.problem,
        joined.program,
        *joined.problem.shape[:1],
        len(joined.problem.rows),
    )
    by_row = np.arange(n * K).reshape(K, n).T.ravel()
    parts = problem.X, np.full((n, 1), 1.0 * (problem.intercept != "none"))
    maps = [sparse.kron(sparse.eye_array(K), part, "csr")[by_row] for part in parts]
    A = sparse.hstack([-sparse.eye_array(n * K), *maps], "csr")
    if problem.intercept == "none":
        A = sparse.vstack([A, sparse.eye_array(K, joined.n_inputs, k=joined.n_inputs - K)], "csr")
    A.resize(A.shape[0], len(program.c))
    cones = [Cones("zero", np.arange(A.shape[0])[:, None])]
    links = ConeProgram(0 * program.P, 0 * program.c, 0.0, A, np.zeros(A.shape[0]), cones)
    return programs.added([program, links])


class Bordered(System):
    """Steps stay in the subspace where `S = X W' + b`, spanned by a design's weights.

    Under a relative loss only the penalty holds the classes' common shift, and the rounding of a
    large column would swamp that. So the first class's weights stand for the shift, which the rows
    then do not see at all, and the others' are measured from it.
    """

    def __init__(self, joined: Joined, scale: float) -> None:
        self.joined, self.design = joined, Design.of(joined.problem, whole=True)
        self.n, self.K = len(joined.problem.rows), joined.problem.shape[0]
        self.is_relative = joined.is_relative
        self.is_blind = self.design.free and joined.n_inputs - self.K in joined.held
        self.classes = np.eye(self.K)
        self.classes[:, 0] += self.is_relative * (np.arange(self.K) > 0)
        self.outer = np.r_[: joined.n_inputs, joined.shared]
        own = sparse.eye_array(len(joined.shared))
        mixing = sparse.kron(
            sparse.csr_array(self.classes), sparse.eye_array(self.design.features.shape[1]), "csr"
        )
        self.lift = sparse.block_diag([self.design.outward_map(self.K) @ mixing, own], "csr")
        self.lower, self.squares = self.lift.T.tocsr(), self.design.features.matrix**2
        super().__init__(joined.program, scale)

    def _prepare(self) -> None:
        M, K, n_scores = self.matrix, self.K, self.n * self.K
        self.local = np.delete(np.arange(self.size), self.outer)
        outer_rows = numbered(M)[self.outer]
        self.edge, direct = Numbered(outer_rows[:, self.local]), outer_rows[:, self.outer].tocoo()
        among_scores, in_border = direct.row < n_scores, direct.row >= n_scores
        among_scores &= direct.col < n_scores
        if (direct.row[among_scores] // K != direct.col[among_scores] // K).any():
            raise Coupled
        places = direct.data.astype(np.int64) - 1
        self.own_scores = (direct.row * K + direct.col % K)[among_scores], places[among_scores]
        self.own_border = places[in_border]

        blocks = connected_components(M[self.local][:, self.local], directed=False)[1]
        ports = self.edge.matrix.tocoo()
        rows = np.full(len(self.local), -1)  # by block: the row of X whose scores it meets
        meets = ports.row < n_scores
        rows[blocks[ports.col[meets]]] = ports.row[meets] // K
        if (rows[blocks[ports.col[meets]]] != ports.row[meets] // K).any():
            raise Coupled
        owners = rows[blocks]
        spans = [*split(self.n, len(owners) * (costs.PAIR + costs.ENTRY * K)), NO_ROWS]
        self.families = [
            Blocks(self, members, blocks[members], rows, span)
            for span in spans
            if len(members := np.flatnonzero((span.start <= owners) & (owners < span.stop)))
        ]
        # What the border's rows hold after elimination: a corner, and sides by (row, score) and i.
        where = [(direct.row[in_border], direct.col[in_border]), *(f.places for f in self.families)]
        row, column = np.concatenate(where, axis=1) - n_scores
        border, (i, k) = len(self.outer) - n_scores, np.divmod(column + n_scores, K)
        self.corner = Summed(row, column, column >= 0, (border, border))
        self.sides = Summed(row * K + k, i, column < 0, (border * K, self.n))

    def _factor(self) -> None:
        n, K, data, X = self.n, self.K, self.matrix.data, self.design.features.matrix
        self.edge.update(data)
        B, size = np.zeros((n * K, K)), K * X.shape[1]
        B.ravel()[self.own_scores[0]] = data[self.own_scores[1]]
        noise = ROUNDING * np.einsum("ikk->ik", B.reshape(n, K, K))
        entries = in_parallel(lambda family: family.eliminate(data, B), self.families)
        entries.insert(0, data[self.own_border])
        corner, sides = (part.update(np.concatenate(entries)) for part in (self.corner, self.sides))
        H = self.lower @ (self.lower @ _if_full(corner)).T
        H = H.toarray() if sparse.issparse(H) else H
        seen = slice(self.is_relative * X.shape[1], size)
        grams = weighted_grams(X, B.reshape(n, K, K), K * (noise + self.damping))
        H[seen, seen] += grams[seen, seen]
        if sides.nnz:
            sides = sides @ X
            sides = sides.toarray() if sparse.issparse(sides) else sides
            sides = self.lower @ sides.reshape(-1, size)[:, seen]
            H[:, seen] += sides
            H[seen] += sides.T
        np.einsum("ii->i", H)[seen] += np.ravel(noise.T @ self.squares)[seen]
        self.inverse = cholesky(H.copy)

    def _inward(self, outer: Floats) -> Floats:
        """A gradient in the scores and the border, as one in the design's weights."""
        scores = outer[: self.n * self.K].reshape(self.n, self.K)
        gradient, pull = self.lower @ outer[scores.size :], self.design.features.adjoint(scores)
        pull[: int(self.is_relative)] = 0.0
        gradient[: pull.size] += pull.ravel()
        return np.asarray(gradient)

    def _solve_local(self, right: Floats) -> Floats:
        solution = np.empty(len(right))
        for family in self.families:
            solution[family.members] = family.factor.solve(right[family.members])
        return solution

    def solve(self, right: Floats) -> Floats:
        """Eliminate, solve for the weights, and substitute back."""
        features, edge, local = self.design.features, self.edge.matrix, right[self.local]
        u = self.inverse(self._inward(right[self.outer] - edge @ self._solve_local(local)))
        U = u[: self.K * features.shape[1]].reshape(self.K, -1)
        if self.is_blind:  # or else rounding would move the intercepts far, all as one
            U[0, -1] = -U[1:, -1].sum() / self.K
        scores = features.apply(self.classes @ U)
        solution = np.empty(self.size)
        solution[self.outer] = outer = np.concatenate([scores.ravel(), self.lift @ u])
        solution[self.local] = self._solve_local(local - self.edge.transposed @ outer)
        return solution

    def restored(self, v: Floats) -> Floats:
        """With the scores made afresh, or they would keep the rounding of far larger ones."""
        S, W, b = self.joined.split(v)
        S[:] = self.joined.problem.scores(W, b)
        return v

    def reduced(self, gradient: Floats) -> Floats:
        """Its part in the weights, and in the local variables."""
        local = self.local[: len(gradient) - len(self.outer)]
        return np.concatenate([self._inward(gradient[self.outer]), gradient[local]])


def _if_full(matrix: Any) -> Any:
    """A sparse matrix, as an array if its products would then be quicker."""
    is_full = math.prod(matrix.shape) < DENSE * matrix.nnz + SMALL
    return matrix.toarray() if is_full else matrix


class Numbered:
    """Part of the system's matrix, made from the same part of its `numbered` copy."""

    def __init__(self, part: Any) -> None:
        self.matrix = sparse.csr_array(part)
        self.places = self.matrix.data.astype(np.int64) - 1
        self.transposed = self.matrix.T  # it shares the values

    def update(self, data: Floats) -> Any:
        """The part, with the matrix's present values."""
        self.matrix.data[:] = data[self.places]
        return self.matrix


class Summed:
    """A sparse matrix of the `chosen` entries of a list, where those at one place add up."""

    def __init__(self, rows: Ints, columns: Ints, chosen: Any, shape: tuple[int, int]) -> None:
        self.chosen = np.flatnonzero(chosen)
        keys = rows[chosen] * np.int64(shape[1]) + columns[chosen]
        keys, self.places = np.unique(keys, return_inverse=True)
        self.matrix = sparse.csr_array((np.ones(len(keys)), np.divmod(keys, shape[1])), shape)

    def update(self, entries: Floats) -> Any:
        """The matrix of these entries."""
        self.matrix.data[:] = np.bincount(self.places, entries[self.chosen])
        return self.matrix


class Blocks:
    """The blocks that meet the scores of a `span` of rows. Score k is always a block's port k."""

    def __init__(
        self, system: Bordered, members: Ints, blocks: Ints, rows: Ints, span: slice
    ) -> None:
        self.members, self.factor = members, SparseFactor(system.matrix, system.local[members])
        K, n_scores, edge = system.K, system.n * system.K, system.edge.matrix[:, members]
        self.first = K * (span != NO_ROWS)  # the first port for the border
        self.scores = slice(self.first * span.start, K * span.stop)
        self.to_scores, border = Numbered(edge[self.scores]), edge[n_scores:].tocoo()
        width = edge.shape[0]
        keys, pair = np.unique(
            blocks[border.col] * np.int64(width) + border.row, return_inverse=True
        )
        block, column = np.divmod(keys, width)
        port = self.first + np.arange(len(keys)) - np.searchsorted(block, block)
        self.n_ports = int(port.max(initial=self.first - 1)) + 1
        share = (span.stop - span.start) / system.n if self.first else 1
        if self.n_ports * (len(keys) + len(members)) > MOST_PORTS * (1 + K) * share:
            raise Coupled
        self.to_border = Numbered(
            sparse.csr_array((border.data, (pair, border.col)), (len(keys), len(members)))
        )
        scores = self.to_scores.matrix
        self.right = (
            np.r_[scores.indices, border.col] * np.int64(self.n_ports)
            + np.r_[row_numbers(scores) % K, port[pair]],
            np.r_[self.to_scores.places, border.data.astype(np.int64) - 1],
        )
        distinct, number = np.unique(block, return_inverse=True)
        meeting = np.full((len(distinct), self.n_ports), -1)  # by block and port
        meeting[:, : self.first] = rows[distinct, None] * K + np.arange(self.first)
        meeting[number, port] = column + n_scores
        self.used = meeting[number] >= 0
        self.places = (
            np.repeat(column + n_scores, self.used.sum(axis=1)),
            meeting[number][self.used],
        )

    def eliminate(self, data: Floats, B: Floats) -> Floats:
        """Take their part from the rows' matrices B, and give what they add at `places`."""
        self.factor.update(data)
        solutions = np.zeros((len(self.members), self.n_ports))
        solutions.ravel()[self.right[0]] = data[self.right[1]]
        self.factor.solve_all(solutions)
        if self.first:
            B[self.scores] -= self.to_scores.update(data) @ solutions[:, : self.first]
        return -np.asarray(_if_full(self.to_border.update(data)) @ solutions)[self.used]
