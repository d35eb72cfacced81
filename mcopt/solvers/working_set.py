"""The pairs (example, contrast) that are on or near a kink. All other multipliers stay put."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..kernels import terms
from ..kernels.compiler import bare_kernel, inline
from ..kernels.lanes import LANES, prefetch
from ..kernels.pairs import Pairs, add_pull, ascend_block, contrast_scores
from ..kernels.rows import Floats, Ints, Rows, row_prefetch, row_scores, row_square
from ..kernels.terms import ABSENT, LOGISTIC, Form
from ..kernels.threads import in_parallel, split
from ..problems import Features

NEWCOMERS = 3  # a row takes in this many pairs at once, or as many as it already supports


class Ledger(NamedTuple):
    """What is known of every row, as of its last scan."""

    alpha: Floats  # n x m multipliers
    support: Ints  # how many of them can be positive
    cost: Floats  # its term of the objective
    clearance: Floats  # how far its violations can move before a multiplier would


class Values(NamedTuple):
    """The numbers that go with a list of pairs."""

    places: Ints  # in the flattened n x m multipliers
    target: Floats
    v: Floats  # the violations at the scan
    alpha: Floats
    step: Floats  # per entry, 1 / |x|^2 in the scan's metric


class Part(NamedTuple):
    """A thread's share of a working set's entries, with its own scratch."""

    span: slice
    pairs: Pairs
    scratch: Floats
    zeros: Floats
    space: Floats


class WorkingSet:
    """Scans `rows`, and packs the pairs that could move if violations changed by `reach`.

    With a `metric`, each row also takes a step of coordinate ascent, so later rows see `U` move.

    slack: the rows' share of the duality gap. worst: their largest violation, over its target.
    """

    def __init__(
        self,
        features: Features,
        form: Form,
        U: Floats,
        ledger: Ledger,
        rows: Ints,
        reach: float,
        metric: Floats | None = None,
    ) -> None:
        K, n, m = len(U), len(rows), ledger.alpha.shape[1]
        room = 2 * int(ledger.support[rows].sum()) + n * NEWCOMERS
        room = n * m if form.power == LOGISTIC else min(n * m, room)
        self.features, self.n_classes, self.scanned = features, K, n
        entries, counts = np.empty(n, np.int64), np.zeros((3, n + 1), np.uint32)
        classes = np.empty(n * K if form.centred else min(2 * room, n * K), np.uint32)
        ends = np.empty((2, room), np.uint32)
        pairs = Pairs(entries, *counts, np.empty(n), *ends, classes, form.power, form.centred)
        values = Values(np.empty(room, np.int64), *np.empty((3, room)), np.empty(n))
        self.scratch, self.zeros = np.zeros((2, K + 1))
        self.space, self.ones = np.empty((4, m)), np.ones(U.shape[1])
        count, size, self.slack, self.worst = _scan(
            features.packed, form, U, ledger, rows, reach,
            self.ones[:0] if metric is None else metric, pairs, values, self.scratch, self.zeros,
            self.space, np.empty(m + LANES, np.uint32), np.arange(K, dtype=np.uint32),
            np.full(K + 1, -1),
        )  # fmt: skip
        self.pairs = pairs._replace(rows=entries[:count])
        self.places: Ints = values.places[:size]
        self.target, self.v, self.alpha = values.target[:size], values.v[:size], values.alpha[:size]
        self.step = values.step

    @cached_property
    def parts(self) -> list[Part]:
        """The entries, shared out among threads."""
        pairs, K, m = self.pairs, self.n_classes, self.space.shape[1]
        per_pair = 10 + self.features.stored / self.features.shape[0] / 8
        spans = split(len(pairs.rows), len(self) * per_pair)
        if len(spans) == 1:
            return [Part(spans[0], pairs, self.scratch, self.zeros, self.space[0])]
        return [
            Part(
                span,
                Pairs(
                    pairs.rows[span],
                    *(by_entry[span.start :] for by_entry in pairs[1:5]),
                    *pairs[5:],
                ),
                # Far apart, or the threads would fight over a cache line.
                *(np.zeros(size + 16)[8:-8] for size in (K + 1, K + 1, m)),
            )
            for span in spans
        ]

    def __len__(self) -> int:
        return len(self.places)

    def count_free(self) -> int:
        """How many multipliers lie strictly between their bounds."""
        starts = self.pairs.starts[: len(self.pairs.rows) + 1]
        caps = self.pairs.cap[: len(starts) - 1].repeat(starts[1:] - starts[:-1])
        return int(np.count_nonzero((self.alpha > 0) & (self.alpha < caps)))

    def times(self, W: Floats) -> Floats:
        """`Z W`: each pair's contrast of the scores."""
        out = np.empty(len(self))
        X = self.features.packed
        in_parallel(lambda part: _times(X, part.pairs, W, part.scratch, out), self.parts)
        return out

    def add_pull(self, a: Floats, W: Floats) -> Floats:
        """`W += Z' a`."""
        X = self.features.packed
        return self.accumulate(
            lambda part, out: _add_pull(X, part.pairs, a, self.ones, part.zeros, out), W
        )

    def accumulate(self, add: Callable[[Part, Floats], None], W: Floats) -> Floats:
        """Have every part add to `W`: all but the first through weights of their own."""
        outs = [W, *(np.zeros_like(W) for _ in self.parts[1:])]
        in_parallel(lambda k: add(self.parts[k], outs[k]), range(len(outs)))
        for out in outs[1:]:
            W += out
        return W


@bare_kernel
def _scan(
    X: Rows,
    form: Form,
    U: Floats,
    ledger: Ledger,
    rows: Ints,
    reach: float,
    metric: Floats,
    pairs: Pairs,
    values: Values,
    s: Floats,
    pull: Floats,
    space: Floats,
    columns: Ints,
    everyone: Ints,
    seen: Ints,
) -> tuple[int, int, float, float]:
    K, m = len(U), ledger.alpha.shape[1]
    r, p, c, slack, worst = 0, 0, 0, 0.0, 0.0
    for place in range(len(rows)):
        i, ahead = rows[place], rows[min(place + 3, len(rows) - 1)]
        row_prefetch(X, ahead)
        for j in range(0, min(m + 7, 32), 8):
            prefetch(ledger.alpha, ahead * m + j)
        g, cap = form.pattern[i], form.cap[i]
        row_scores(X, i, U, everyone, s)
        terms.violations(form, i, s, space[3])
        floor = -reach if form.power != LOGISTIC else ABSENT / 2
        if form.top == 1 and form.power == 1:  # only the most violated contrasts can matter
            floor += terms.largest(space[3])
        count, rest = terms.shortlist(space[3], floor, ledger.alpha[i], columns)
        if count == 0:
            ledger.cost[i], ledger.clearance[i] = 0.0, -rest
            continue
        v, a, score = space[0, :count], space[1, :count], space[2, :count]
        for j in range(count):
            v[j], a[j] = space[3, columns[j]], ledger.alpha[i, columns[j]]
            slack -= a[j] * v[j]
            if v[j] > 0:
                worst = max(worst, v[j] / form.target[g, columns[j]])
        if cap < math.inf:
            ledger.cost[i] = cap * terms.loss(v, form.top, form.power, score)
            slack += ledger.cost[i] + terms.conjugate(a, cap, form.top, form.power)

        clearance = _choose(v, a, cap, form.top, form.power, reach, score)
        ledger.clearance[i] = min(clearance, floor + reach - rest)
        if clearance >= reach:
            continue
        first, top, seen[K] = p, form.top, r
        if form.centred:
            for k in range(K):
                pairs.classes[c], seen[k], c = k, r, c + 1
        for j in range(count):
            if score[j] >= reach:
                top -= a[j] > 0
                continue
            plus, minus = form.plus[g, columns[j]], form.minus[g, columns[j]]
            pairs.plus[p], pairs.minus[p], values.places[p] = plus, minus, i * m + columns[j]
            values.target[p], values.v[p], values.alpha[p] = form.target[g, columns[j]], v[j], a[j]
            v[p - first], p = v[j], p + 1
            for k in (plus, minus):
                if seen[k] != r:
                    pairs.classes[c], seen[k], c = k, r, c + 1
        ledger.support[i] = p - first + form.top - top
        pairs.rows[r], pairs.cap[r], pairs.top[r] = i, cap, top
        pairs.starts[r + 1], pairs.class_starts[r + 1] = p, c
        if len(metric):
            values.step[r] = step = 1 / max(row_square(X, i, metric), 1e-7 / min(cap, 1e100))
            ascend_block(pairs, r, K, step, v[: p - first], values.alpha[first:p], a)
            add_pull(X, pairs, r, v[: p - first], metric, pull, U)
        r += 1
    return r, p, slack, worst


@inline
def _choose(
    v: Floats, a: Floats, cap: float, top: int, power: int, reach: float, distance: Floats
) -> float:
    """How far each pair is from moving, and the least of that. Surplus newcomers are put off.

    A multiplier can rise only at the expense of the least violated one in a full budget, and
    fall only in favour of the most violated one that has room.
    """
    full = cap if power == 1 else math.inf
    mass, support, least, most = 0.0, 0, math.inf, 0.0
    for j in range(len(v)):
        mass, support = mass + a[j], support + (a[j] > 0)
        least = min(least, v[j] if a[j] > 0 else math.inf)
        most = max(most, v[j] if a[j] < full else 0.0)
    rise = max(least, 0.0) if mass >= top * full * (1 - 1e-9) else 0.0
    fall, rising, nearest = most if top < len(v) else 0.0, 0, math.inf
    for j in range(len(v)):
        distance[j] = rise - v[j] if a[j] == 0 else v[j] - fall if a[j] >= full else 0.0
        if power == LOGISTIC:
            distance[j] = ABSENT
        rising, nearest = rising + (a[j] == 0 and distance[j] < reach), min(nearest, distance[j])
    room = max(NEWCOMERS, support)
    if rising > room and power != LOGISTIC:
        for j in range(len(v)):
            distance[j] = math.inf if a[j] == 0 else distance[j]
        for _ in range(room):
            best, highest = 0, ABSENT
            for j in range(len(v)):
                if v[j] > highest and distance[j] == math.inf:
                    best, highest = j, v[j]
            distance[best] = ABSENT
    return nearest


@bare_kernel
def _times(X: Rows, pairs: Pairs, W: Floats, s: Floats, out: Floats) -> None:
    for r in range(len(pairs.rows)):
        row_prefetch(X, pairs.rows[min(r + 3, len(pairs.rows) - 1)])
        contrast_scores(X, pairs, r, W, s, out[pairs.starts[r] : pairs.starts[r + 1]])


@bare_kernel
def _add_pull(X: Rows, pairs: Pairs, a: Floats, ones: Floats, pull: Floats, W: Floats) -> None:
    for r in range(len(pairs.rows)):
        add_pull(X, pairs, r, a[pairs.starts[r] : pairs.starts[r + 1]], ones, pull, W)
