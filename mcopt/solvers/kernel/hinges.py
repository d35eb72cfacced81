"""LIBSVM's problem along a path of C, for the many small columns of a decomposition.

A `Problem` and a driver for each would cost more than its steps, and would hold the interpreter's
lock. Here a column's whole path is one compiled call, one product, and one call of the checker.
"""

import numpy as np

from ...arrays import Floats, Ints
from ...compiled.compiler import kernel
from ...problems.kernels.cache import Maker
from ...problems.kernels.gram import Gram
from ...proofs import kernels
from ..certifying.intercept import along_one_score
from ..clock import Clock
from ..solution import Kept, KernelSolution, Solution
from . import exchange, opening
from .block import Progress
from .exchange import CAP, HIGH, LOW, G, Lines, U


def hinge_path(
    gram: Gram, signs: Floats, weights: Floats, Cs: Floats, tol: float
) -> list[Solution]:
    """Solutions for the hinge with a free intercept, at the first few of these rising values of C.

    They end with the first that exchange steps leave short of `tol`, if any.
    """
    clock, n = Clock(), len(signs)
    if (lent := opening.lent(gram)) is None:
        return []
    (pulls, coef), b = np.empty((2, len(Cs), n)), np.empty(len(Cs))
    rows = gram.layout[1], signs, weights, gram.cache.values.diagonal.take(gram.rows)
    count = _follow(*lent, Progress.of().packed, *rows, Cs, tol, pulls, coef, b)
    pulls, coef = pulls[:count], coef[:count]
    scores, proved = kernels.hinge_bounds(gram, signs, weights, Cs, pulls, coef, b)
    alpha, slacks = np.abs(pulls), np.maximum(1 - signs * scores, 0.0)
    solutions: list[Solution] = []
    seconds, n_given = clock.seconds() / count, gram.source.data.shape[0]
    for c, (primal, dual) in enumerate(proved.tolist()):
        kept = Kept(gram.rows, n_given, alpha[c], slacks[c], scores[c, :, None])
        effort = "kernel", 1, seconds, int(np.count_nonzero(alpha[c])) / n
        point = coef[c : c + 1], b[c : c + 1]
        solution = KernelSolution.of_column(point, (primal, dual), tol, kept, effort)
        solutions.append(solution)
        if solution.status != "optimal":
            break
    return solutions


@kernel
def _follow(
    lines: Lines,
    maker: Maker,
    progress: Progress,
    at: Ints,
    signs: Floats,
    weights: Floats,
    diagonal: Floats,
    Cs: Floats,
    tol: float,
    pulls: Floats,
    coef: Floats,
    b: Floats,
) -> int:
    """Fill in a line of `pulls` and `coef` and an entry of `b` for each C. Returns how many."""
    plus, ones, zeros = np.empty(len(at), np.uint32), np.ones(len(at)), np.zeros(len(at))
    for k in range(len(at)):
        plus[k] = signs[k] < 0
    state = exchange.loaded(len(lines.rows), at, plus, ones, weights, 1, zeros, zeros, diagonal)
    caps, kinks, total = np.empty(len(at)), np.empty(len(at)), weights.sum()
    for c in range(len(Cs)):
        for k, r in enumerate(at):  # the last multipliers stay feasible
            state[CAP, r] = caps[k] = Cs[c] * weights[k]
            state[HIGH if signs[k] > 0 else LOW, r] = signs[k] * state[CAP, r]
            exchange.shift(state, r, 0.0)
        stretch = opening.STRETCH * min(tol, opening.LOOSEST)
        factor = 1 + opening.settle(state, lines, maker, progress, tol, stretch)
        mass, dearest = 0.0, 0.0
        for r in at:
            mass, dearest = mass + abs(state[U, r]), max(dearest, state[CAP, r])
        if factor == 1 and dearest > mass and progress.gap <= tol * progress.dual:
            # The estimate has priced a violation as if the weights would be stretched.
            factor += opening.settle(state, lines, maker, progress, 0.0, stretch)
        goal = 0.0  # the intercept at which the scores' weighted mean is zero
        for k, r in enumerate(at):
            pulls[c, k], coef[c, k], kinks[k] = state[U, r], factor * state[U, r], state[G, r]
            goal += weights[k] / total * (kinks[k] - signs[k])
        b[c] = factor * along_one_score(signs, kinks, pulls[c], caps, goal, progress.intercept)
        if not progress.gap <= opening.AIM * tol * progress.dual:
            return c + 1
    return len(Cs)
