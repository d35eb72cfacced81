"""The search for a witness that no hard margin exists.

It is non-negative least squares on a shortlist of constraints, which also makes it minimal.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, sparse

from ... import deadline
from ...arrays import EPSILON, Floats, Ints
from ...compiled import costs
from ...compiled.table import ABSENT
from ...problems import Problem
from ...problems.kernels.factors import spanning
from ...proofs import kernels
from ...proofs.witness import NotSeparableError, cancels, margin_bound

SHORTEST, LONGEST = 64, 2**14  # shortlists, which double in length
PAIRS_TRIED = 2  # a conflict between two classes is the cheapest to find, and the easiest to read
UNHINTED = 1e-30  # the weight of a constraint without a multiplier: last, but not left out
NEAR = 1e-9  # a mixture this near to zero is worth refining, and a share this small worth dropping
REFINEMENTS = 5  # each squares the error, if the witness is real
DROPPED = 1e-6  # a share that one refinement cuts by this factor belongs at zero
SHOWN_ROWS = 10


def find_conflict(problem: Problem, hints: Any, effort: float) -> NotSeparableError | None:
    """The error that a checked witness proves, if about that much `effort` finds one.

    `hints` are multipliers, or None. Those of a solver diverge along a witness.
    """
    search = _Search(problem) if hasattr(problem.risk, "table") else _OutputSearch(problem)
    rankings = list(search.rankings(hints))
    for turns_left, ranked in zip(range(len(rankings), 0, -1), rankings, strict=True):
        size, spare = SHORTEST, effort * (1 - 1 / turns_left)
        while True:
            deadline.check()
            places, Z = _without_loners(ranked[:size], search.constraints(ranked[:size]))
            if (cost := costs.least_squares(*Z.shape)) > effort - spare:
                break
            if len(places) and (conflict := search.among(places, Z)):
                return conflict
            effort -= cost + 5 * costs.PAIR * size * search.row_size
            if size >= len(ranked):
                break
            size *= 2
    return None


class _Search:
    """A constraint's *place* is its flat index among the multipliers."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.table, self.shape = problem, problem.risk.table, problem.risk.shape
        self.row_size = problem.features.stored / self.shape[0] + 1

    def ends(self, places: Ints) -> tuple[Ints, Ints, Ints]:
        """The row of each constraint, and the classes whose scores it raises and lowers."""
        rows, columns = np.divmod(places, self.shape[1])
        line = self.table.line[rows], columns
        return rows, self.table.plus[line].astype(np.int64), self.table.minus[line].astype(np.int64)

    def rankings(self, hints: Any) -> Iterator[Ints]:
        """Constraints, the likeliest first: within the most contested pairs, and then overall.

        The largest multipliers alone would not do, since the reversed classifier meets all their
        constraints. A sample drawn in proportion to them cancels on average, as they do.
        """
        places = np.flatnonzero((self.table.target > ABSENT)[self.table.line])
        weights = np.zeros(len(places)) if hints is None else np.ravel(hints)[places]
        weights = np.where((weights > 0) & (weights < math.inf), weights, 0.0)
        weights = weights / (weights.max() or 1.0) + UNHINTED
        priority = np.random.default_rng(0).standard_exponential(len(places)) / weights
        _, plus, minus = self.ends(places)
        nodes = self.problem.shape[0] + 1
        pair = np.minimum(plus, minus) * nodes + np.maximum(plus, minus)
        flows = np.bincount(2 * pair + (plus < minus), weights, 2 * nodes**2).reshape(-1, 2)
        contest = flows.min(axis=1)
        for chosen in np.argsort(-contest)[:PAIRS_TRIED]:
            if contest[chosen] and not (within := pair == chosen).all():
                yield _first(places[within], priority[within])
        yield _first(places, priority)

    def constraints(self, places: Ints) -> Any:
        """Their z as sparse rows, with redundant classes left out and the data centred."""
        problem, K = self.problem, self.problem.shape[0]
        rows, plus, minus = self.ends(places)
        uses, basis = np.bincount(np.r_[plus, minus], minlength=K + 1), np.eye(K + 1, K)
        if self.table.centred:  # the pulls need only be equal
            basis[uses[:K].argmin()] -= 1
        elif not uses[K]:  # the pulls sum to zero
            basis[uses.argmax()] = 0
        X = sparse.csr_array(_features(problem, rows))
        if problem.intercept != "none":
            full = np.bincount(X.indices, minlength=X.shape[1]) == len(rows)
            X.data = X.data - (full * X[[0]].toarray()[0])[X.indices]
            X = sparse.hstack([X, np.ones((len(rows), 1))], format="csr")
        contrasts = sparse.coo_array(basis[plus] - basis[minus])
        copies = X[contrasts.row].tocoo()
        coordinates = contrasts.col[copies.row].astype(np.int64) * X.shape[1] + copies.col
        used, columns = np.unique(coordinates, return_inverse=True)
        entries = copies.data * contrasts.data[copies.row], (contrasts.row[copies.row], columns)
        return sparse.csr_array(entries, (len(places), len(used)))

    def among(self, places: Ints, Z: Any) -> NotSeparableError | None:
        """The conflict among these constraints, if there is one."""
        a = _nearest_to_zero(Z.toarray().astype(np.float64, copy=False))
        if a is None:
            return None
        for least in (NEAR, 0.0):
            kept = a > least * a.max()
            witness = _refined(self.constraints(places[kept]).toarray(), a[kept])
            if witness is not None:
                return self.error(places[kept], witness)
        return None

    def error(self, places: Ints, a: Floats) -> NotSeparableError:
        """The report of a checked witness."""
        problem, witness = self.problem, np.zeros(self.shape)
        witness.ravel()[places] = a / a.sum()
        own = np.flatnonzero(witness.any(axis=1))
        pull, rows = problem.risk.feasible(witness)[1][own], problem.rows[own]
        if problem.kernel is None:
            bound = margin_bound(problem.features.take(own).matrix, pull, problem.penalized)
        else:
            bound = kernels.margin_bound(problem.features.among(own), pull, problem.penalized)
        witness = problem.by_given_row(witness[:, 0] if problem.binary else witness)
        return NotSeparableError(_message("row", rows, bound), rows, witness, bound)


class _OutputSearch(_Search):
    """Among structured outputs. A constraint's place is its number among the hints."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.row_size = problem, costs.CALL / costs.PAIR
        self.differences: dict[int, tuple[Ints, Floats]] = {}

    def rankings(self, hints: Any) -> Iterator[Ints]:
        """A sample in proportion to the multipliers."""
        self.hinted = list(hints.each())
        if weights := [one.weight for one in self.hinted]:
            priority = np.random.default_rng(0).standard_exponential(len(weights)) / weights
            yield _first(np.arange(len(weights)), priority)

    def constraints(self, places: Ints) -> Any:
        """Their z as sparse rows, with only the columns that they use."""
        for place in set(places.tolist()) - self.differences.keys():
            self.differences[place] = self.problem.risk.difference(*self.hinted[place][:2])
        columns, values = zip(*map(self.differences.__getitem__, places), strict=True)
        used, own = np.unique(np.concatenate(columns), return_inverse=True)
        entries = np.concatenate(values), own, np.cumsum([0, *map(len, values)])
        return sparse.csr_array(entries, (len(places), len(used)))

    def error(self, places: Ints, a: Floats) -> NotSeparableError:
        """The report of a checked witness."""
        problem, a = self.problem, a / a.sum()
        bound = margin_bound(self.constraints(places), a[:, None], penalized=False)
        entries: list[Any] = [[] for _ in problem.rows]
        for place, share in zip(places, a.tolist(), strict=True):
            entries[self.hinted[place].example].append((self.hinted[place].output, share))
        witness = problem.risk.read(entries, np.zeros(problem.shape))
        rows = problem.rows[witness.carried]
        listed = witness.listed(problem.rows, problem.n_given)
        return NotSeparableError(_message("example", rows, bound), rows, listed, bound)


def _message(unit: str, rows: Ints, bound: float) -> str:
    shown = ", ".join(map(str, rows[:SHOWN_ROWS]))
    shown += f", ... ({len(rows)} in all)" * (len(rows) > SHOWN_ROWS)
    return (
        f"the data is not separable: no weights meet the margin on {unit}{'s' * (len(rows) > 1)} "
        f"{shown} (it is at most {bound:.1e}); use a finite C"
    )


def _features(problem: Problem, rows: Ints) -> Any:
    """Those of some rows. A kernel's are made for the occasion."""
    X = problem.features
    return X.take(rows).matrix if problem.kernel is None else spanning(X, rows)


def _first(places: Ints, priority: Floats) -> Ints:
    """The places with the least priority numbers, in order."""
    chosen = np.argpartition(priority, min(LONGEST, len(places) - 1))[:LONGEST]
    return np.asarray(places[chosen[np.argsort(priority[chosen])]])


def _without_loners(places: Ints, Z: Any) -> tuple[Ints, Any]:
    """Drop constraints with an entry that no other can cancel, as most of those on text have."""
    up, down, kept = (Z > 0).astype(float), (Z < 0).astype(float), np.ones(len(places), bool)
    while True:
        raised, lowered = kept @ up > 0, kept @ down > 0
        lone = kept & (up @ ~lowered + down @ ~raised > 0)
        if not lone.any():
            return places[kept], Z[kept][:, raised]
        kept &= ~lone


def _nearest_to_zero(Z: Floats) -> Floats | None:
    """The mixture of rows that comes nearest to zero, if that is near."""
    from scipy.optimize import nnls

    Z /= np.abs(Z).max(axis=0)
    sizes = np.abs(Z).max(axis=1, initial=0.0)
    sizes[sizes == 0] = 1.0
    system = np.vstack([Z.T / sizes, np.ones(len(Z))])
    try:
        solve = partial(nnls, system, np.r_[np.zeros(Z.shape[1]), 1.0], maxiter=10 * len(Z))
        a, distance = (
            _interruptibly(solve)
            if costs.least_squares(*Z.shape) > costs.UNINTERRUPTED
            else solve()
        )
    except RuntimeError:  # it cycled
        return None
    return np.asarray(a / sizes) if distance < NEAR else None


def _interruptibly(call: Callable[[], Any]) -> Any:
    from ...child import Child

    with Child() as child:
        child.start(call)
        while not child.poll(deadline.GRACE):
            deadline.check()
        return child.receive()


def _refined(Z: Floats, a: Floats) -> Floats | None:
    """`a` corrected until each coordinate of `a @ Z` cancels to the last digits of its terms."""
    for _ in range(REFINEMENTS):
        terms = a[:, None] * Z
        sizes = np.abs(terms).sum(axis=0)
        system = np.ascontiguousarray(terms.T[sizes > 0]) / sizes[sizes > 0, None]
        residual = system.sum(axis=1)
        if a.any() and cancels(terms):
            return a
        if not a.any():
            break
        system = np.vstack([system, a / a.sum()])  # the total stays as it is
        ratio = (
            1 - linalg.lstsq(system, np.r_[residual, 0.0], 50 * EPSILON, lapack_driver="gelsy")[0]
        )
        a = np.where(ratio > DROPPED, a * ratio, 0.0)
    return None
