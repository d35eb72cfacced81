"""The working set's own optimum, by Mehrotra's interior-point method.

With a row z for each rival, and a row of zeros for each block's right output, the conditions are

    w = Z' alpha,    sum(alpha) = cap,    s = xi - cost + Z w >= 0,    alpha >= 0,    alpha s = 0

Eliminating all but w leaves `I + sum (alpha / s) (z - mean z) (z - mean z)'`, where each block has
its own weighted mean. That is dense, so this serves few weights or few rivals. It is indifferent to
conditioning, and ascent is slowest on just such problems: few features, and a large C.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, sparse

from ... import deadline
from ...arrays import EPSILON, TINY, Floats
from ...compiled import costs
from ...problems.structures.stacked import Joint
from .blocks import Blocks

USUAL_STEPS, MOST_STEPS, PATIENCE = 20, 80, 8  # the last is of steps that do not lower the gap
TO_BOUNDARY = 0.99  # the share of the way that a step may go
UNTIDY = 100  # by how much the gap may grow, to leave out multipliers that belong at zero
SOUND = 1e-3  # the error in the matrix's least eigenvalue, 1, up to which it may be formed


def interior_work(joint: Joint, blocks: Blocks) -> float:
    """About what `differences` and `optimum` would cost."""
    rows = len(blocks.cost) + len(blocks.caps)
    rank = min(joint.shape[1], rows)
    step = 2 * costs.gram(rank, rows) + costs.cholesky(rank) + costs.ENTRY * rows * (rank + 20)
    entries = blocks.terms[-1] * joint.rows.stored / joint.rows.shape[0]
    return float(costs.PAIR * entries + USUAL_STEPS * (step + 8 * costs.CALL))


def differences(joint: Joint, blocks: Blocks) -> Any:
    """Z: for each rival, the right output's features less its own, as a sparse row of a state."""
    count, (K, d) = blocks.terms[-1], (joint.K, joint.rows.shape[1])
    rows, classes = blocks.rows[:count].astype(np.int64), blocks.classes[:count].astype(np.int64)
    is_transition = np.repeat(np.arange(len(blocks.terms) - 1) % 2, np.diff(blocks.terms))
    own, moves = np.flatnonzero(is_transition == 0), np.flatnonzero(is_transition)
    X = sparse.coo_array(joint.rows.matrix[rows[own]])
    k, j = classes[own][X.row], X.col.astype(np.int64)
    places = (
        j * K + k if joint.is_sparse else k * d + j,
        joint.cut + rows[moves] * K + classes[moves],
    )
    entries = np.r_[X.data, np.ones(len(moves))], (np.r_[own[X.row], moves], np.concatenate(places))
    firsts, ends = (
        np.repeat(one, np.diff(blocks.starts)) for one in (blocks.terms[:-1:2], blocks.terms[2::2])
    )
    pointers = np.r_[0, np.cumsum(ends - firsts)]
    columns = np.arange(pointers[-1]) + np.repeat(firsts - pointers[:-1], ends - firsts)
    signs = sparse.csr_array((-blocks.signs.astype(float), columns, pointers), (len(firsts), count))
    return signs @ sparse.csr_array(entries, (count, joint.shape[1]))


def optimum(Z: Any, blocks: Blocks, caps: Floats, state: Floats, tol: float) -> Floats:
    """Set the blocks' `alpha` and `behind` for a gap of `tol`. Returns the state."""
    used = np.unique(Z.indices)
    rows, basis, w = Z[:, used].toarray(), None, state[used]
    if len(used) > len(rows):
        basis, triangle = linalg.qr(rows.T, mode="economic")
        rows, w = triangle.T, w @ basis
    method = _Method(rows, blocks, caps, w)
    best, idle, steps = (math.inf, method.w, method.alpha), 0, 0
    with np.errstate(all="ignore"):  # a step that breaks down does not lower the gap
        while best[0] > tol and idle < PATIENCE and steps < MOST_STEPS:
            deadline.check()
            method.advance()
            gap, steps = method.gap(method.w, method.alpha), steps + 1
            idle = 0 if gap < best[0] or 1 <= gap < math.inf else idle + 1
            best = (gap, method.w, method.alpha) if gap < best[0] else best
        gap, w, alpha = best
        v = method.cost - method.Z @ w
        behind = method.each(np.maximum.reduceat(v, method.starts)) - v
        # A multiplier that is small beside its distance from the top is a trace of the barrier.
        unit = np.abs(method.cost).max() / alpha[method.rivals].max()
        tidy = alpha * (unit * alpha >= behind)
        tidy *= method.each(caps / method.total(tidy))
        alpha = tidy if method.gap(w, tidy) <= UNTIDY * max(gap, tol) else alpha
    blocks.alpha[:], blocks.behind[:] = alpha[method.rivals], behind[method.rivals]
    state = np.zeros(len(state))
    state[used] = w if basis is None else basis @ w
    return state


class _Method:
    """Block b is rows `starts[b]` on, of which the first is its right output."""

    def __init__(self, rows: Floats, blocks: Blocks, caps: Floats, w: Floats) -> None:
        firsts, self.caps, self.w = blocks.starts[:-1], caps, w
        self.Z = np.insert(rows, firsts, 0.0, axis=0)
        self.cost = np.insert(blocks.cost, firsts, 0.0)
        self.starts, self.counts = firsts + np.arange(len(caps)), np.diff(blocks.starts) + 1
        self.rivals = np.delete(np.arange(len(self.cost)), self.starts)
        v = self.cost - self.Z @ w
        self.xi = np.maximum.reduceat(v, self.starts) + (np.abs(self.cost).max() or 1.0)
        self.alpha, self.s = self.each(caps / self.counts), self.each(self.xi) - v

    def each(self, values: Floats) -> Floats:
        """A value for each block, on each of its rows."""
        return np.repeat(values, self.counts, axis=0)

    def total(self, values: Floats) -> Floats:
        """The sum over each block."""
        return np.add.reduceat(values, self.starts)

    def gap(self, w: Floats, alpha: Floats) -> float:
        """The relative gap of the working set."""
        losses = np.maximum.reduceat(self.cost - self.Z @ w, self.starts)
        pull = alpha @ self.Z
        primal = w @ w / 2 + self.caps @ losses
        return float(1 - (alpha @ self.cost - pull @ pull / 2) / (primal + TINY))

    def advance(self) -> None:
        """A predictor step shows how far the barrier can fall, and a corrector goes there."""
        alpha, s, newton = self.alpha, self.s, self._newton()
        *_, d_alpha, d_s = newton(-alpha * s)
        length, barrier = self._longest(d_alpha, d_s), np.mean(alpha * s)
        target = barrier * (np.mean((alpha + length * d_alpha) * (s + length * d_s)) / barrier) ** 3
        d_w, d_xi, d_alpha, d_s = newton(target - alpha * s - length * d_alpha * d_s)
        length = self._longest(d_alpha / TO_BOUNDARY, d_s / TO_BOUNDARY)
        self.w, self.xi = self.w + length * d_w, self.xi + length * d_xi
        self.alpha, self.s = alpha + length * d_alpha, s + length * d_s

    def _longest(self, d_alpha: Floats, d_s: Floats) -> float:
        return float(1 / max(1.0, np.max(-d_alpha / self.alpha), np.max(-d_s / self.s)))

    def _newton(self) -> Callable[[Floats], tuple[Floats, ...]]:
        """The step in (w, xi, alpha, s) for a wanted change in `alpha s`."""
        Z, ratios = self.Z, self.alpha / self.s
        sums = self.total(ratios)
        mixes = ratios / self.each(sums), np.arange(len(Z)), np.r_[self.starts, len(Z)]
        means = sparse.csr_array(mixes) @ Z
        centred = Z - self.each(means)
        solve = _inverse(np.sqrt(ratios)[:, None] * centred)
        off_s = self.each(self.xi) - self.cost + Z @ self.w - self.s

        def newton(change: Floats) -> tuple[Floats, ...]:
            d_alpha = change / self.s - ratios * off_s
            d_xi = (self.total(d_alpha + self.alpha) - self.caps) / sums
            d_alpha, d_w = d_alpha - ratios * self.each(d_xi), np.zeros(len(self.w))
            for _ in range(2):  # the second refines the first
                more = solve((self.alpha + d_alpha) @ Z - self.w - d_w)
                d_w, d_alpha = d_w + more, d_alpha - ratios * (centred @ more)
            d_xi -= means @ d_w
            return d_w, d_xi, d_alpha, self.each(d_xi) + Z @ d_w + off_s

        return newton


def _inverse(B: Floats) -> Callable[[Floats], Floats]:
    """That of `I + B'B`. A QR factorisation is slower than forming it, but does not lose the I."""
    unit = np.eye(B.shape[1])
    if EPSILON * np.vdot(B, B) < SOUND:
        triangle = linalg.cholesky(unit + B.T @ B, check_finite=False)
    else:
        triangle = linalg.qr(np.vstack([B, unit]), mode="raw", check_finite=False)[1]
    return partial(linalg.cho_solve, (triangle, False), check_finite=False)
