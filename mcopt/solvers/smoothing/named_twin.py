"""The named loss, if any, that a custom loss equals. Newton's method is then far faster.

They are only compared at trial scores. That is enough, since the twin only says where to look: the
bounds come from the custom loss itself, and if they fall short the smoothing solver goes on.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ...arrays import TINY, Floats, Ints
from ...compiled.table import ABSENT, LOGISTIC
from ...problems import Problem, losses
from ...problems.custom.risk import Layer, TangentPoints
from ..newton import Newton
from ..protocol import Iterate, Priced, Run, Step

SCALES = 0.3, 1.0, 5.0  # of the trial scores
FAR = 2.0**10  # so far below the rest, a score has no part in a loss
TIGHTER = 1.5  # the twin's gap, below `tol`
PATIENCE = 3


def named_twin(problem: Problem) -> Problem | None:
    """The problem with a named loss, where each label's is a multiple of it, plus a constant."""
    K, each_kind = len(problem.classes), problem.risk.each_kind
    if problem.labels.ndim > 1 or not np.array_equal(problem.risk.kinds, problem.labels):
        return None
    rng = np.random.default_rng(0)
    trials = [scale * rng.normal(size=each_kind.shape) for scale in SCALES * 3]
    theirs = np.diff([each_kind.near(scores).values for scores in trials], axis=0)
    labels, stacked = np.tile(np.arange(K), len(trials)), np.vstack(trials)
    for loss, cost in _candidates(problem):
        try:
            risk = Problem(np.ones((len(labels), 1)), labels, loss, cost=cost).risk
        except ValueError:  # this loss takes no such costs
            continue
        ours = np.diff(risk.losses(stacked).reshape(-1, K), axis=0)
        with np.errstate(all="ignore"):
            factors = (ours * theirs).sum(axis=0) / (ours * ours).sum(axis=0)
            if not ((factors > 0).all() and np.allclose(factors * ours, theirs, 1e-9, 1e-12)):
                continue
        return Problem(
            problem.features,
            problem.labels,
            loss,
            problem.penalty,
            problem.C,
            intercept=problem.intercept,
            sample_weight=problem.weights * factors[problem.labels],
            cost=cost,
            constraints=problem.constraints,
        )
    return None


def _candidates(problem: Problem) -> Iterator[tuple[Any, Floats | None]]:
    K, outputs = len(problem.classes), problem.shape[0]
    for loss in losses.NAMED.values():
        if outputs == (1 if loss.margin == "binary" else K) and (K == 2 or outputs > 1):
            yield loss, None
    if outputs == K:
        slopes = problem.risk.each_kind.near(FAR * (1 - np.eye(K))).slopes
        yield from ((losses.top_k(k), None) for k in np.unique((slopes > 0).sum(1)).tolist() if k)
        cost = _costs(problem)
        yield from ((loss, cost) for loss in losses.NAMED.values() if loss.margin == "relative")


def _costs(problem: Problem) -> Floats:
    """If only class k leads the label, by `FAR`, a loss rises by `slope * (FAR + cost[y, k])`."""
    K, cost = len(problem.classes), np.zeros((len(problem.classes),) * 2)
    least = problem.risk.each_kind.near(FAR * np.eye(K)).values
    for k in range(K):
        scores = np.where(np.arange(K) == k, FAR, FAR * (np.eye(K) - 1))
        near = problem.risk.each_kind.near(scores)
        with np.errstate(all="ignore"):
            cost[:, k] = (near.values - least) / near.slopes[:, k] - FAR
    np.fill_diagonal(cost, 0.0)
    return cost


def steps(problem: Problem, twin: Problem, run: Run) -> Iterator[Step]:
    """Newton's steps on the twin, until it has seemed solved a few times. Each report is one."""
    newton, refusals = Newton(handover=0.0), 0
    run = run._replace(tol=run.tol / TIGHTER, max_iter=newton.default_max_iter(twin))
    for count, step in enumerate(newton.steps(twin, run)):
        iterate = partial(_translated, problem, twin, step)
        yield Step(count, step.passes, iterate, step.converged, step.converged)
        if (refusals := refusals + step.converged) >= PATIENCE:
            return


def _translated(problem: Problem, twin: Problem, step: Step) -> Iterate:
    """The twin's multipliers, as a mixture of the custom loss's tangents."""
    W, b, given = step.iterate()
    if given is None:
        return Iterate(W, b)
    own, table = given.own if isinstance(given, Priced) else given, twin.risk.table
    alpha = twin.risk.reported(twin.risk.repair(own, twin.intercept == "free")) / table.cap[:, None]
    layers = [
        Layer(rows, _scores(twin, rows, violations), shares)
        for rows, violations, shares in _violations(alpha, table.power, table.top)
    ]
    points = TangentPoints(problem.scores(W, b), layers=layers)
    return Iterate(W, b, given._replace(own=points) if isinstance(given, Priced) else points)


def _violations(alpha: Floats, power: int, top: int) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Rows, violations and shares, such that the slopes there have the mean `alpha`.

    A hinge's slope is a set of at most `top` active terms. Lay a row's alphas end to end, and take
    the terms at t, t + 1, t + 2 and so on. For t uniform in [0, 1), each one's chance is its alpha.
    """
    rows, ones = np.arange(len(alpha)), np.ones(len(alpha))
    if power == LOGISTIC:
        own = np.maximum(1 - alpha.sum(axis=1, keepdims=True), TINY)
        yield rows, np.log(np.maximum(alpha, TINY) / own), ones
    elif power == 2:
        yield rows, np.where(alpha > 0, alpha / 2, -1.0), ones
    else:
        whole = alpha >= 1
        parts, room = alpha - whole, top - whole.sum(axis=1, keepdims=True)
        ends, t = np.minimum(np.cumsum(parts, axis=1), room), 0 * ones
        while len(rows):
            cuts = ends - (passed := np.floor(ends))
            passed += cuts > t[:, None]
            active = whole | (np.diff(passed, axis=1, prepend=0) > 0)
            later = np.where(cuts > t[:, None], cuts, 1.0).min(axis=1)
            yield rows, 2.0 * active - 1, later - t
            rows, whole, ends, t = (x[later < 1] for x in (rows, whole, ends, later))


def _scores(twin: Problem, rows: Ints, violations: Floats) -> Floats:
    """Scores at which the terms of these rows have these violations."""
    table, (labels, K) = twin.risk.table, (twin.labels[rows], twin.shape[0])
    margins = np.where(table.target > ABSENT, table.target, 0.0)[labels] - violations
    if twin.binary:
        return np.asarray((2 * labels[:, None] - 1) * margins)
    signs = np.where(labels[:, None] == np.arange(K), 1.0 - twin.relative, -1.0)
    scores = signs * margins
    if table.centred:  # make the sum zero, by moving terms only further from their kinks
        excess = scores.sum(axis=1, keepdims=True)
        free = (table.target == ABSENT)[labels] | (signs * violations * excess > 0)
        scores -= free * excess / np.maximum(free.sum(axis=1, keepdims=True), 1)
    return np.asarray(scores)
