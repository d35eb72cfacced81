"""Newton's method under a norm penalty: where it starts, and which features it works on.

It starts from a rough solution under an L2 penalty, which finds the rows that matter and the
size of their multipliers. On wide data most features end with no weight, so it solves for a few
at a time, and admits those whose pull leaves the norm's dual ball.
"""

import copy
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..kernels.rows import Floats, Ints
from ..problems import Features, Problem
from ..problems.certificate import Certificate
from ..problems.penalties import Penalty
from .design import Design
from .newton import Newton
from .protocol import Iterate, Run, Solver, Step

ROUGH = 0.1  # the gap at which a solve has shown enough to start the next
FIRST_FEATURES = 100
FEW_WEIGHTS = 1500  # up to this many, one solve on all the features is quicker


@dataclass(frozen=True)
class Screened(Solver):
    """`newton`, for a penalty with a norm in it."""

    newton: Newton

    @property
    def name(self) -> str:
        """Every step is Newton's."""
        return self.newton.name

    def default_max_iter(self, problem: Problem) -> int:
        """Newton's own."""
        return self.newton.default_max_iter(problem)

    def steps(self, problem: Problem, run: Run) -> Iterator[Step]:
        """The steps of each solve in turn, counted together."""
        iterations, passes, last = 0, 0.0, (0, 0.0)
        for step in self._solves(problem, run):
            if step is None:
                iterations, passes, last = iterations + last[0], passes + last[1], (0, 0.0)
            else:
                last = step.iterations, step.passes
                yield step._replace(
                    iterations=iterations + last[0], passes=passes + last[1], solver=""
                )

    def _solves(self, problem: Problem, run: Run) -> Iterator[Step | None]:
        """None marks the end of a solve."""
        assert isinstance(problem.penalty, Penalty)
        start, (K, d) = run.start, problem.shape
        if start is None:
            start = yield from self._under_l2(problem, problem.penalty, run)
            yield None
        narrow = K * d <= FEW_WEIGHTS or d <= 2 * FIRST_FEATURES
        # A few features may not meet a hard margin, and the nuclear norm keeps them all.
        if narrow or problem.hard or problem.penalty.over == "spectrum":
            yield from self.newton.steps(problem, run._replace(start=start))
            return
        admitted = np.zeros(d, bool) if run.start is None else np.array(start.coef.any(axis=0))
        while start is not None:
            waiting = np.where(admitted, -1.0, _pulls(problem, start.multipliers))
            keen = max(int(np.sum(waiting > 0.9)), FIRST_FEATURES // 4)
            room = min(keen, max(int(admitted.sum()), FIRST_FEATURES))
            admitted[np.argsort(-waiting, kind="stable")[:room]] = True
            start = yield from self._on(np.flatnonzero(admitted), problem, run, start)
            yield None

    def _under_l2(
        self, problem: Problem, penalty: Penalty, run: Run
    ) -> Generator[Step, None, Iterate]:
        """A few steps with the norm replaced by a square that resists a single row as much."""
        design, ridge = Design.of(problem), copy.copy(problem)
        row_size = float(np.sqrt(design.energy @ design.ridge)) or 1.0
        ridge.penalty = Penalty(0.0, penalty.l2 + penalty.l1 * row_size)
        for step in self.newton.steps(ridge, run._replace(tol=ROUGH)):
            yield step._replace(due=step.due and problem.hard, polishing=False)
            if step.iterations >= 20 or (step.due and not problem.hard):
                break
        return step.iterate()

    def _on(
        self, columns: Ints, problem: Problem, run: Run, start: Iterate
    ) -> Generator[Step, None, Iterate | None]:
        """Solve on these features, until those left out are the larger error. None if it ends."""
        part = copy.copy(problem)
        X = problem.X[:, columns]
        part.features = Features.trusted(X if problem.features.is_sparse else X.copy("C"))
        part.shape = problem.shape[0], len(columns)
        narrowed = start._replace(coef=start.coef[:, columns])
        for step in self.newton.steps(part, run._replace(tol=max(run.tol, ROUGH), start=narrowed)):
            whole = step._replace(
                iterate=partial(_widened, step, columns, problem.shape[1]), polishing=False
            )
            if not step.due:
                yield whole
                continue
            point, certificate = whole.iterate(), Certificate(part)
            certificate.offer_point(point.coef[:, columns], point.intercept)
            certificate.offer_multipliers(point.multipliers)
            yield whole._replace(due=certificate.gap <= run.tol)
            outside = np.delete(_pulls(problem, point.multipliers), columns)
            if outside.max(initial=0.0) - 1 > certificate.gap:
                return point
        return None


def screened(solver: Solver, problem: Problem) -> Solver:
    """`solver`, wrapped if it is Newton's method and the penalty has a norm."""
    has_norm = isinstance(problem.penalty, Penalty) and problem.penalty.l1
    return Screened(solver) if has_norm and isinstance(solver, Newton) else solver


def _pulls(problem: Problem, multipliers: Floats | None) -> Floats:
    """Each feature's pull, as a share of what the norm can resist."""
    penalty = problem.penalty
    assert isinstance(penalty, Penalty)
    free = problem.intercept == "free"
    minorant = None if multipliers is None else problem.risk.minorant(multipliers, balanced=free)
    if minorant is None:
        return np.zeros(problem.shape[1])
    V = problem.features.combine(minorant.pull)
    sizes = np.abs(V).max(axis=0) if penalty.over == "entries" else penalty.magnitudes(V)
    return np.asarray(sizes / penalty.l1)


def _widened(step: Step, columns: Ints, width: int) -> Iterate:
    coef, intercept, multipliers = step.iterate()
    wide = np.zeros((len(coef), width), order="F")
    wide[:, columns] = coef
    return Iterate(wide, intercept, multipliers)
