"""The rounds: choose a working set, solve it, and correct every row's scores."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from ... import deadline
from ...arrays import TINY, Floats, Ints
from ...compiled import costs
from ...compiled.pairs import Pairs
from ...compiled.table import LOGISTIC
from ...problems import Problem
from ..protocol import Iterate, Run, Step, trace
from . import ascent, exchange, face, opening, selection
from .block import Block, Progress, centre, commit, narrowed
from .opening import AIM, LOOSEST

FRESH = 128, 2048  # the fewest and the most rows that join the free ones in a round
GROWTH = 3  # times the rows that moved in the last round: more would only cost their values
WHOLE = 400  # rows that are one working set: more rounds would cost more than their values
SMALLEST = 256  # rows that a working set may have, however small the cache
FORCING = 0.1  # a round aims at this share of the gap that lay outside the last working set
STRETCH = 0.15  # as in `opening`, but the rounds go on to their aim, which leaves less of tol
FLAT = 0.01  # of a margin: if a full multiplier moves scores less, this sets the intercept's pace
CYCLES = 12  # of first-order steps and a Newton step, in a round
HASTE = 0.2  # once a Newton step was needed, first-order steps get this share of its cost
MOST_PASSES = 200  # about, in a cycle, where Newton's method cannot help
NARROW = 700  # rows past which a working set's time is that of reading its Gram matrix
NARROW_RANGE = 1e-8, 1e20  # of its diagonal, for single precision
PATIENCE = 8  # rounds in which neither bound improves, or refusals, before the solver ends
DROWNED = 0.01  # of a margin: at such an error in the scores the solver ends too
REPORT = 2e9, 8  # a run is judged after so many nanoseconds, or so many certificates' if more


class Rounds:
    """The multipliers, their pull's coefficients and scores (both K x n), and the intercept."""

    def __init__(self, problem: Problem, run: Run) -> None:
        self.problem, self.gram, self.table = problem, problem.features, problem.risk.table
        (K, n), m, is_free = problem.shape, problem.risk.shape[1], problem.intercept == "free"
        self.alpha, self.b, self.rng = np.zeros((n, m)), np.zeros(K), run.rng
        self.coef, self.scores = np.zeros((2, K, n))
        self.progress, self.values = Progress.of(is_free=is_free, widest=m), 0.0
        self.exchanges = K == 1 and is_free and self.table.power != LOGISTIC
        self.most = min(max(math.isqrt(self.gram.cache.size), SMALLEST), exchange.ROW_BITS)
        self.dual, self.gap, self.mass, self.patience = 0.0, math.inf, 0.0, 1.0
        self.moved = len(self.alpha)
        self.narrows = not self.exchanges  # whether single precision has served so far
        if run.start is not None and (start := _multipliers(problem, run.start)) is not None:
            start = problem.risk.reported(problem.risk.repair(start, is_free))
            self.alpha, pull = problem.risk.feasible(start)
            self.coef, self.b = pull.T.copy(), run.start.intercept.copy()
            self.refresh()

    def refresh(self) -> None:
        """Make the scores afresh, without the rounding that their corrections have left."""
        self.scores = self.gram.product(self.coef).copy()

    def open(self, tol: float) -> float:
        """Take exchange steps on all rows at once, if they suit. Returns any stretch they need."""
        gram, table, progress = self.gram, self.table, self.progress
        if not (self.exchanges and (lent := opening.lent(gram))):
            return 0.0
        size, at, diagonal = len(lent[0].rows), gram.layout[1], gram.cache.values.diagonal
        terms = table.plus[table.line, 0], table.target[table.line, 0], table.cap, table.power
        alpha, scores = self.alpha[:, 0], self.scores[0]
        state = exchange.loaded(size, at, *terms, alpha, scores, diagonal[gram.rows])
        stretch = min(tol, LOOSEST) * opening.STRETCH * (table.power == 1 and not self.problem.hard)
        stretch = opening.settle(state, *lent, progress.packed, tol, stretch)
        if progress.gap > AIM * tol * progress.dual and lent[1].most < size:
            gram.cache.release()
        exchange.unload(state, at, alpha, scores)
        self.coef[0], self.b[0] = state[exchange.U].take(at), progress.intercept
        self.dual, self.gap, self.mass = progress.dual, progress.gap, float(alpha.sum())
        self.values += np.count_nonzero(alpha) * size
        return float(stretch)

    def survey(self) -> None:
        """Estimate the dual objective and the gap, and how urgent each row is."""
        (n, m), K = self.alpha.shape, len(self.b)
        self.net, self.mass = self.coef.sum(axis=1), float(self.alpha.sum())
        self.b = self.net if self.problem.penalized else self.b
        self.rows = np.empty(n), np.empty(n, bool), np.empty(n, np.int64)
        state = self.table, self.scores, self.b, self.alpha, self.mass or 1.0
        found = selection.survey(*state, *self.rows, np.zeros((3, max(K + 1, m))))
        self.dual, self.gap, self.outside, self.violators = found
        if self.progress.is_free:
            with np.errstate(over="ignore"):  # multipliers grow without end if no margin exists
                self.gap += float(np.abs(self.net) @ (1 + np.abs(self.b)))

    def is_drowned(self) -> bool:
        """Whether the multipliers are so large that rounding hides every row's score."""
        norms = self.gram.norms
        return bool(self.gram.error * (norms @ self.alpha).sum() * norms.min() > DROWNED)

    def advance(self, goal: float) -> None:
        """One round. Nothing changes if it is interrupted."""
        support, n_free = int(self.coef.any(axis=0).sum()), int(self.rows[1].sum())
        wanted = max(min(support, GROWTH * self.moved), FRESH[0])
        fresh = min(wanted, FRESH[1], self.violators + FRESH[0] // 4)
        if len(self.alpha) <= min(WHOLE, self.most):
            # The goal is a share of the dual, so a first round must estimate that.
            rows, outside = np.arange(len(self.alpha)), 0.0 if self.dual > 0 else self.gap
            self.gram.times(rows, np.zeros((len(rows), 1)))  # so that the cache keeps the block
        else:
            rows = selection.choose(*self.rows, fresh, self.most, self.rng)
            outside = self.outside if n_free + fresh <= self.most else self.gap
        rows = self.gram.by_group(rows)
        block, places = self._block(rows)
        self._solve(block, goal, outside)
        alpha, coef = self.alpha.copy(), self.coef.copy()
        moved, changes = commit(block, places, alpha, coef)
        self.moved = len(moved)
        self.scores += self.gram.times(moved, changes)
        self.alpha, self.coef, self.values = alpha, coef, self.values + len(moved) * len(alpha)
        if self.progress.is_free:  # centring has shifted the block's scores
            self.b = block.b[:-1] + (block.scores[:-1] - self.scores[:, rows]).mean(axis=1)
        dual, gap = self.dual, self.gap
        self.survey()
        self.narrows &= self.dual > dual or self.gap < gap
        counts = {"rows": len(rows), "free": n_free, "violators": self.violators}
        trace("kernel", self.progress.passes, dual=self.dual, gap=self.gap, **counts)

    def _block(self, rows: Ints) -> tuple[Block, Ints]:
        table, progress, K = self.table, self.progress, len(self.b)
        arrays, targets, places, alpha = selection.listed(
            table, self.scores, self.b, self.alpha, rows
        )
        gram, scores, b = self.gram.block(rows), np.zeros((K + 1, len(rows))), np.zeros(K + 1)
        scores[:K], b[:K] = self.scores[:, rows], self.b
        if self.problem.penalized:  # a constant feature
            gram += 1
        diagonal = gram.diagonal().copy()
        if progress.is_free and not self.exchanges:
            centre(gram, scores, self.net)
        share = exchange.INTERCEPT_SHARE if self.exchanges else ascent.INTERCEPT_SHARE
        size = max(gram.trace() / len(rows), FLAT / table.cap.max())
        progress.rho = progress.least_rho = share * size * progress.is_free
        progress.epoch, progress.laziness, progress.usual = ascent.EPOCH, 1.0, 0.0
        progress.mass, progress.seed = (
            max(self.mass - alpha.sum(), 0.0),
            int(self.rng.integers(2**62)),
        )
        if self.narrows and len(rows) > NARROW and NARROW_RANGE[0] < size < NARROW_RANGE[1]:
            gram = narrowed(gram)  # the round ends with exact scores, so its errors do not last
        pairs = Pairs._make((rows, *arrays, table.power, table.centred))
        return Block(pairs, gram, diagonal, targets, alpha, scores, b, self.net.copy()), places

    def _solve(self, block: Block, goal: float, outside: float) -> None:
        """First-order steps, and a Newton step whenever they have cost about as much as one."""
        progress, first_order = (
            self.progress,
            exchange.exchange if self.exchanges else ascent.ascend,
        )
        largest = self.most * face.LARGEST * face.is_quadratic(self.table)
        longest = MOST_PASSES * len(block.alpha) * (costs.PAIR + ascent.LINE * len(block.gram))
        first_order(block, progress.packed, math.inf, 0.0)  # which measures the block's own gap
        goal = max(goal, FORCING * min(outside, progress.gap))
        for _ in range(CYCLES):
            start = progress.work
            budget = min(self.patience * face.cost(len(block.gram) // 2), longest)
            while budget > 0:
                deadline.check()
                before = progress.work
                first_order(block, progress.packed, goal, min(budget, costs.UNINTERRUPTED))
                if not progress.gap > goal or progress.work == before:
                    return
                price = face.cost(progress.inside) if progress.inside < largest else math.inf
                budget = min(self.patience * price, longest) - (progress.work - start)
            if price < math.inf:
                self.patience, self.narrows = HASTE, False
                if block.gram.dtype == np.float32:
                    return
                face.newton_step(block, progress)
                if not progress.gap > goal:
                    return


def steps(problem: Problem, run: Run) -> Iterator[Step]:
    """Rounds, until neither bound improves."""
    state, n, aim = Rounds(problem, run), problem.shape[1], AIM * run.tol
    each = state.gram.cache.values.cost
    refusals, idle, best, reported = 0, 0, (-math.inf, math.inf), 0.0
    opened = state.open(run.tol)
    for iteration in range(1, run.max_iter + 1):
        if iteration > 1 or not state.gap <= aim * state.dual:
            if iteration == 1:
                state.survey()
            state.advance(aim * abs(state.dual) / 2)
        idle = 0 if state.dual > best[0] * (1 + 1e-13) or state.gap < 0.9 * best[1] else idle + 1
        best = max(best[0], state.dual), min(best[1], state.gap)
        ended = idle >= PATIENCE or not math.isfinite(state.gap) or state.is_drowned()
        converged = ended or state.gap <= aim * state.dual
        work, certificate = state.progress.work + each * state.values, each * n * n
        if late := work - reported > max(REPORT[0], REPORT[1] * certificate):
            reported = work
        stretch = stretch_for(problem, run.tol, 0.0 if refusals else state.mass)
        stretch = 1 + opened if opened and iteration == 1 else stretch
        point = partial(_iterate, state.coef, state.b, state.alpha, stretch)
        estimate = state.gap / (abs(state.dual) + state.gap + TINY)
        passes = state.values / n / n
        yield Step(iteration, passes, point, converged or late, converged, estimate=estimate)
        if ended or refusals >= PATIENCE:
            return
        if converged:
            aim, refusals = aim / 4, refusals + 1
            state.refresh()
            state.survey()


def stretch_for(problem: Problem, tol: float, mass: float) -> float:
    """The factor on weights whose multipliers have this sum, to keep a hinge clear of its kinks.

    A row whose cap is above that pays dearly for a hair's violation, or for the doubt of rounding.
    """
    table = getattr(problem.risk, "table", None)
    is_dear = table is not None and table.power == 1 and mass < table.cap.max() < math.inf
    return 1 + STRETCH * min(tol, LOOSEST) * bool(is_dear)


def _iterate(coef: Floats, b: Floats, alpha: Floats, stretch: float) -> Iterate:
    return Iterate(stretch * coef, stretch * b, alpha)


def _multipliers(problem: Problem, start: Iterate) -> Floats | None:
    """Those to start from. Where each contrast has its own class, the weights show them."""
    if start.multipliers is not None:
        return start.multipliers  # type: ignore[no-any-return]
    table = problem.risk.table
    return np.abs(start.coef.T) if problem.binary or (table.aligned and not table.centred) else None
