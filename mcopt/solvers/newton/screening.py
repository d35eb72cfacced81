"""Newton's method under a norm penalty: where it starts, and which features it works on.

On wide data most features end with no weight, so it solves for a few at a time, and admits those
whose pull leaves the norm's dual ball. A rough solution on all of them finds the first few.
For a hinge under L1 on sparse data, `reduced` does the same weight by weight, and goes first.
"""

from collections.abc import Callable, Generator, Iterator
from functools import partial

import numpy as np
from scipy import sparse

from ...arrays import Floats, Ints
from ...compiled.table import LOGISTIC
from ...problems import Problem
from ...problems.penalties import Penalty
from ..certifying.certificate import Certificate
from ..design import Design
from ..protocol import Iterate, Run, Spacing, Step
from . import reduced

Solve = Callable[[Problem, Run], Iterator[Step]]

ROUGH_GAP, ROUGH_STEPS = 0.1, 30  # by either of which a solve has shown enough to start the next
FEW_WEIGHTS = 1500  # up to this many, one solve on all the features is quicker
FIRST_FEATURES = 100  # admitted at first; later rounds at most double them
KEEN = 0.9  # a feature whose pull has this share of the ball's radius is likely to leave it
# Reviews of the features left out: their spacing, and the first step with a kink and without.
REVIEWS = 1.5, 40, 4


def steps(solve: Solve, problem: Problem, run: Run) -> Iterator[Step]:
    """The steps of each solve in turn, counted together."""
    iterations, passes, last = 0, 0.0, (0, 0.0)
    for step in _solves(solve, problem, run):
        if step is None:
            iterations, passes, last = iterations + last[0], passes + last[1], (0, 0.0)
        else:
            last = step.iterations, step.passes
            yield step._replace(iterations=iterations + last[0], passes=passes + last[1], solver="")


def _solves(solve: Solve, problem: Problem, run: Run) -> Iterator[Step | None]:
    """None marks the end of a solve."""
    start, hinge, wide = run.start, problem.risk.table.power != LOGISTIC, _is_wide(problem)
    if start is None and (wide or not hinge):
        start = yield from _roughly(solve, problem if hinge else _under_l2(problem), run)
        yield None
    if start is None or not wide:
        yield from solve(problem, run._replace(start=start))
        return
    if reduced.suits(problem):
        start = yield from reduced.steps(problem, run._replace(start=start))
        yield None
    admitted = np.asarray(start.coef.any(axis=0) & (hinge or run.start is not None))
    while start is not None:
        waiting = np.where(admitted, -1.0, _pulls(problem, start.multipliers))
        keen = max(int(np.sum(waiting > KEEN)), FIRST_FEATURES // 4)
        room = min(keen, max(int(admitted.sum()), FIRST_FEATURES))
        admitted[np.argsort(-waiting, kind="stable")[:room]] = True
        start = yield from _on(np.flatnonzero(admitted), solve, problem, run._replace(start=start))
        yield None


def _roughly(solve: Solve, problem: Problem, run: Run) -> Generator[Step, None, Iterate]:
    for step in solve(problem, run._replace(tol=ROUGH_GAP)):
        yield step._replace(due=False, converged=False, polishing=False)
        if step.iterations >= ROUGH_STEPS or step.due:
            break
    return step.iterate()


def _on(
    columns: Ints, solve: Solve, problem: Problem, run: Run
) -> Generator[Step, None, Iterate | None]:
    """Solve on these features, until those left out are the larger error. None if it ends."""
    assert run.start is not None
    part = problem.replace(X=problem.X[:, columns])
    narrowed = run.start._replace(coef=run.start.coef[:, columns])
    reviews = Spacing(REVIEWS[0], first=int(REVIEWS[1 + (problem.risk.table.power == LOGISTIC)]))
    for step in solve(part, run._replace(start=narrowed)):
        whole = step._replace(
            iterate=partial(_widened, step, columns, problem.shape[1]), polishing=False
        )
        if not (reviews.due(step.iterations) or step.due):
            yield whole
            continue
        point, certificate = whole.iterate(), Certificate(part)
        certificate.offer_point(point.coef[:, columns], point.intercept)
        certificate.offer_multipliers(point.multipliers)
        if step.converged:
            certificate.refine(run.tol)
        outside = np.delete(_pulls(problem, point.multipliers), columns).max(initial=0.0) - 1
        met = certificate.gap <= run.tol
        yield whole._replace(due=met, converged=met and outside <= run.tol)
        if outside > certificate.gap:
            return point
    return None


def _is_wide(problem: Problem) -> bool:
    """A few features may not meet a hard margin, and the nuclear norm keeps them all."""
    (K, d), few_rows = problem.shape, len(problem.rows) <= problem.shape[1]
    large = K * d > FEW_WEIGHTS and d > 2 * FIRST_FEATURES
    prunable = not (problem.hard or problem.constraints) and problem.penalty.over != "spectrum"
    return large and prunable and (few_rows or sparse.issparse(problem.X))


def _under_l2(problem: Problem) -> Problem:
    """A start for smooth losses: the norm becomes a square that resists one row as much."""
    design, penalty = Design.of(problem), problem.penalty
    row_size = float(np.sqrt(design.energy @ design.ridge)) or 1.0
    return problem.replace(penalty=Penalty(0.0, penalty.l2 + penalty.l1 * row_size))


def _pulls(problem: Problem, multipliers: Floats | None) -> Floats:
    """Each feature's pull, as a share of what the norm can resist."""
    if multipliers is None:
        return np.zeros(problem.shape[1])
    penalty, free = problem.penalty, problem.intercept == "free"
    V = problem.features.adjoint(problem.risk.minorant(problem.risk.repair(multipliers, free)).pull)
    sizes = np.abs(V).max(axis=0) if penalty.over == "entries" else penalty.magnitudes(V)
    return np.asarray(sizes / penalty.l1)


def _widened(step: Step, columns: Ints, width: int) -> Iterate:
    coef, intercept, multipliers = step.iterate()
    wide = np.zeros((len(coef), width), order="F")
    wide[:, columns] = coef
    return Iterate(wide, intercept, multipliers)
