"""A smooth risk at some scores: its value, its pull, and its Hessian. All arrays are n x K."""

import math
from typing import Any

import numpy as np

from ...arrays import Floats, Ints
from ...compiled import costs
from ...compiled.compiler import bare_kernel
from ...compiled.lanes import (
    first,
    fma,
    lanes_of,
    load,
    maximum,
    peak,
    splat,
    store,
    total,
    without,
)
from ...compiled.table import LOGISTIC, Table
from ...compiled.threads import split, total_of
from ..linear_algebra import column_dots

CACHED = 2**15  # scores in a block, whose arrays together fit in a core's own cache


class Binary:
    """One score for each row, or one for each column of other `signs`, in place of the labels.

    The Hessian is `curvature`.
    """

    def __init__(self, table: Table, scores: Floats, signs: Ints | None = None) -> None:
        self.is_logistic, self.scores = table.power == LOGISTIC, scores
        self.cap = table.cap.astype(scores.dtype)[:, None]
        sign = (1.0 - 2.0 * table.plus).take(table.line, axis=0) if signs is None else signs
        self.sign = np.ascontiguousarray(sign, scores.dtype)
        self.target = table.target.astype(scores.dtype).take(table.line, axis=0)
        self.try_step(scores, 0.0)

    def try_step(self, change: Floats, t: float) -> float:
        """Set `value` and `pull` for the scores plus t times a change. Returns the slope in t."""
        self.tried = self.scores + t * change
        v = self.target - self.sign * self.tried
        hinge = np.maximum(v, 0)
        if self.is_logistic:
            self.odds = np.exp(-np.abs(v))
            self.a = self.cap * np.maximum(self.odds, v > 0) / (1 + self.odds)
            self.value = float(np.vdot(self.cap, hinge + np.log1p(self.odds)))
        else:
            self.a = 2 * self.cap * hinge
            self.value = float(np.vdot(self.a, hinge)) / 2
        self.pull = self.sign * self.a
        return -float(np.vdot(self.pull, change))

    def values(self) -> Floats:
        """Each column's share of a squared hinge's `value`."""
        return column_dots(self.a, self.a / self.cap) / 4

    def accept(self) -> None:
        """Move to the step last tried."""
        self.scores = self.tried
        if self.is_logistic:
            self.curvature = self.cap * self.odds / np.square(1 + self.odds)
        else:
            self.curvature = 2 * self.cap * (self.a > 0)

    def curve(self, rows: slice, change: Floats, out: Floats) -> Floats:
        """The Hessian times a change in some rows' scores."""
        np.multiply(change, self.curvature[rows], out=out)
        return out

    def multipliers(self) -> Any:
        """Those whose pull is `pull`."""
        return self.a


class Softmax:
    """The Hessian in row i is `cap (diag(p) - p p')`."""

    def __init__(self, table: Table, scores: Floats) -> None:
        self.labels, self.cap, self.scores = table.line, table.cap.astype(scores.dtype), scores
        if (margins := np.maximum(table.target, 0.0)).any():
            scores += margins[table.line]
        self.tried, self.p, self.pull = (np.empty_like(scores) for _ in range(3))
        self.parts = split(len(scores), scores.size * costs.ENTRY / 2)
        self.try_step(scores, 0.0)

    def try_step(self, change: Floats, t: float) -> float:
        """Set `value` and `pull` for the scores plus t times a change. Returns the slope in t."""
        number = change.dtype.type
        floor = number(math.log(np.finfo(number).tiny) / 2)  # subnormal numbers are slow

        def run(rows: slice) -> tuple[float, float]:
            labels, cap = self.labels[rows], self.cap[rows]
            (peaks, rests), odds = np.empty((2, len(cap)), number), np.empty_like(change[rows])
            _logits(
                self.scores[rows], change[rows], number(t), labels, floor, self.tried[rows], odds,
                peaks,
            )  # fmt: skip
            np.exp(odds, out=odds)
            _normalise(odds, labels, cap, self.p[rows], self.pull[rows], rests)
            slope = np.vdot(self.pull[rows], change[rows])
            return float(cap @ (peaks + np.log1p(rests))), -float(slope)

        def run_blocks(part: slice) -> Floats:
            firsts = range(part.start, part.stop, step := CACHED // change.shape[1] + 1)
            each = [run(slice(at, min(at + step, part.stop))) for at in firsts]
            return np.asarray(np.sum(each, axis=0))

        self.value, slope = total_of(run_blocks, self.parts)
        return float(slope)

    def accept(self) -> None:
        """Move to the step last tried."""
        self.scores, self.tried = self.tried, self.scores

    @property
    def curvature(self) -> Floats:
        """`cap p (1 - p)`, where the label's `1 - p` comes from its pull."""
        own, result = (np.arange(len(self.p)), self.labels), self.p - 1
        result *= self.pull
        result[own] = self.pull[own] * self.p[own]
        return np.asarray(result)

    def curve(self, rows: slice, change: Floats, out: Floats) -> Floats:
        """The Hessian times a change in some rows' scores."""
        _curve(self.p[rows], self.labels[rows], self.cap[rows], change, out)
        return out

    def multipliers(self) -> Any:
        """Those whose pull is `pull`."""
        return np.maximum(-self.pull, 0.0, dtype=np.float64)


Risk = Binary | Softmax


def risk_at(table: Table, scores: Floats, signs: Ints | None = None) -> Risk:
    """The risk at these scores, which it keeps, in their precision."""
    risk = Binary(table, scores, signs) if table.target.shape[1] == 1 else Softmax(table, scores)
    risk.accept()
    return risk


@bare_kernel
def _logits(
    scores: Floats,
    change: Floats,
    t: float,
    labels: Ints,
    floor: float,
    tried: Floats,
    logits: Floats,
    peaks: Floats,
) -> None:
    """The new scores less the label's, and those less their largest, which goes in `peaks`."""
    (n, K), lanes, one = scores.shape, lanes_of(scores), splat(scores.dtype.type(1))
    for i in range(n):
        own = splat(-scores[i, labels[i]]), splat(-change[i, labels[i]])
        highest = splat(scores.dtype.type(0))
        for k in range(0, K, lanes):
            at, count = i * K + k, K - k
            move = fma(one, load(change, at, count), own[1])
            new = fma(splat(t), move, fma(one, load(scores, at, count), own[0]))
            store(tried, at, count, new)
            highest = maximum(first(count, new), highest)
        peaks[i] = top = peak(highest)
        for k in range(0, K, lanes):
            at, count = i * K + k, K - k
            move = fma(one, load(change, at, count), own[1])
            new = fma(splat(t), move, fma(one, load(scores, at, count), own[0]))
            store(logits, at, count, maximum(fma(one, new, splat(-top)), splat(floor)))


@bare_kernel
def _normalise(
    odds: Floats, labels: Ints, cap: Floats, p: Floats, pull: Floats, rests: Floats
) -> None:
    """Scale the odds to sum to 1. The label's `1 - p` is the others' sum, to keep its digits."""
    (n, K), lanes, number = p.shape, lanes_of(p), p.dtype.type
    zero, one = splat(number(0)), splat(number(1))
    for i in range(n):
        own, sums = odds[i, labels[i]], zero
        for k in range(0, K, lanes):
            sums = fma(one, without(labels[i] - k, load(odds, i * K + k, K - k)), sums)
        others = total(sums)
        scale, rests[i] = number(1) / (own + others), others + (own - number(1))
        for k in range(0, K, lanes):
            at, count = i * K + k, K - k
            share = fma(splat(scale), load(odds, at, count), zero)
            pushed = fma(splat(-cap[i]), share, zero)
            store(p, at, count, share)
            store(pull, at, count, pushed)
        pull[i, labels[i]] = cap[i] * others * scale


@bare_kernel
def _curve(p: Floats, labels: Ints, cap: Floats, change: Floats, out: Floats) -> None:
    (n, K), lanes, number = p.shape, lanes_of(p), p.dtype.type
    zero, one = splat(number(0)), splat(number(1))
    for i in range(n):
        own, sums = splat(-change[i, labels[i]]), zero
        for k in range(0, K, lanes):
            at, count = i * K + k, K - k
            sums = fma(load(p, at, count), fma(one, load(change, at, count), own), sums)
        mean = splat(-cap[i] * total(sums))
        for k in range(0, K, lanes):
            at, count = i * K + k, K - k
            centred = fma(splat(cap[i]), fma(one, load(change, at, count), own), mean)
            store(out, at, count, fma(load(p, at, count), centred, zero))
