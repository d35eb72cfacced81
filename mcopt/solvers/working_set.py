"""The pairs (example, contrast) that are on or near a kink. All other multipliers stay put."""

import math
from typing import NamedTuple

import numpy as np

from ..kernels import terms
from ..kernels.compiler import bare_kernel
from ..kernels.pairs import Pairs, add_pull, contrast_scores
from ..kernels.rows import Floats, Ints, Rows
from ..kernels.terms import ABSENT, LOGISTIC, Form
from ..problems import Features


class Survey(NamedTuple):
    """What one pass over all the scores and multipliers finds."""

    risk: float  # for a hard margin, the largest relative violation
    offset: float  # of the multipliers' minorant
    chosen: Ints  # n x m flags
    sizes: Ints  # how many of each row are chosen


def survey(form: Form, scores: Floats, alpha: Floats, reach: float, newcomers: int) -> Survey:
    """Choose the pairs whose multipliers could move if the violations changed by `reach`.

    A row takes in `newcomers` pairs at most, or as many as it already supports.
    """
    chosen, sizes = np.empty(alpha.shape, np.bool_), np.empty(len(alpha), np.int64)
    scratch = np.empty(scores.shape[1] + 1), *np.empty((2, alpha.shape[1]))
    risk, offset = _survey(form, scores, alpha, reach, newcomers, chosen, sizes, *scratch)
    return Survey(risk, offset, chosen, sizes)


class WorkingSet:
    """The chosen pairs, packed, with their targets, violations `v` and multipliers `alpha`."""

    def __init__(
        self, features: Features, form: Form, scores: Floats, alpha: Floats, found: Survey
    ) -> None:
        K, rows = scores.shape[1], np.flatnonzero(found.sizes)
        size, n = int(found.sizes.sum()), len(rows)
        touched = n * K if form.centred else min(2 * size, n * K)
        self.features, self.n_classes = features, K
        self.pairs = Pairs(
            rows,
            *np.zeros((3, n + 1), np.int64),
            form.cap[rows],
            *np.empty((2, size), np.uint32),
            np.empty(touched, np.uint32),
            form.power,
            form.centred,
        )
        self.places = np.empty(size, np.int64)  # in the flattened n x m multipliers
        self.target, self.v, self.alpha = np.empty((3, size))
        self.scratch, self.zeros = np.zeros((2, K + 1))
        _pack(
            form, scores, alpha, found.chosen, self.pairs, self.places,
            self.target, self.v, self.alpha, self.scratch, np.full(K + 1, -1),
        )  # fmt: skip

    def __len__(self) -> int:
        return len(self.places)

    def times(self, W: Floats) -> Floats:
        """`Z W`: each pair's contrast of the scores."""
        out = np.empty(len(self))
        _times(self.features.packed, self.pairs, W, self.scratch, out)
        return out

    def add_pull(self, a: Floats, W: Floats) -> Floats:
        """`W += Z' a`."""
        _add_pull(self.features.packed, self.pairs, a, self.zeros, W)
        return W


@bare_kernel
def _survey(
    form: Form,
    scores: Floats,
    alpha: Floats,
    reach: float,
    newcomers: int,
    chosen: Ints,
    sizes: Ints,
    s: Floats,
    v: Floats,
    spare: Floats,
) -> tuple[float, float]:
    m, risk, offset = len(v), 0.0, 0.0
    for i in range(len(scores)):
        for k in range(scores.shape[1]):
            s[k] = scores[i, k]
        terms.violations(form, i, s, v)
        a, cap, target = alpha[i], form.cap[i], form.target[form.pattern[i]]
        if cap == math.inf:
            for j in range(m):
                risk = max(risk, v[j] / abs(target[j]))
        elif form.top == 1 and form.power == 1:
            risk += cap * terms.largest(v)
        else:
            risk += cap * terms.loss(v, form.top, form.power, spare)
        offset -= terms.conjugate(a, cap, form.top, form.power)

        # A multiplier can rise only at the expense of the least violated one in a full budget,
        # and fall only in favour of the most violated one that has room.
        full = cap if form.power == 1 else math.inf
        mass, support, least, most = 0.0, 0, math.inf, 0.0
        for j in range(m):
            mass, support, offset = mass + a[j], support + (a[j] > 0), offset + a[j] * target[j]
            least = min(least, v[j] if a[j] > 0 else math.inf)
            most = max(most, v[j] if a[j] < full else 0.0)
        rise, fall = -reach, (most if form.top < m else 0.0) + reach
        if form.power == LOGISTIC:
            rise, support = ABSENT / 2, m
        elif form.top < m and support and mass >= form.top * full * (1 - 1e-9):
            rise += max(least, 0.0)
        size, rising = 0, 0
        for j in range(m):
            chosen[i, j] = v[j] > rise if a[j] == 0 else a[j] < full or v[j] < fall
            size, rising = size + chosen[i, j], rising + (a[j] == 0 and v[j] > rise)
        room = max(newcomers, support)
        if rising > room:
            size -= rising - room
            for j in range(m):
                spare[j] = v[j] if a[j] == 0 else ABSENT
                chosen[i, j] = chosen[i, j] and a[j] > 0
            for _ in range(room):
                best = 0
                for j in range(m):
                    best = j if spare[j] > spare[best] else best
                chosen[i, best], spare[best] = True, ABSENT
        sizes[i] = size
    return risk, offset


@bare_kernel
def _pack(
    form: Form,
    scores: Floats,
    alpha: Floats,
    chosen: Ints,
    pairs: Pairs,
    places: Ints,
    target: Floats,
    v: Floats,
    a: Floats,
    s: Floats,
    seen: Ints,
) -> None:
    K, m, p, c = scores.shape[1], alpha.shape[1], 0, 0
    for r in range(len(pairs.rows)):
        i = pairs.rows[r]
        g, top = form.pattern[i], form.top
        for k in range(K):
            s[k] = scores[i, k]
            if form.centred:
                pairs.classes[c], seen[k], c = k, r, c + 1
        terms.set_origin(s, form.centred)
        seen[K] = r
        for j in range(m):
            if not chosen[i, j]:
                top -= alpha[i, j] > 0
                continue
            plus, minus = form.plus[g, j], form.minus[g, j]
            pairs.plus[p], pairs.minus[p], places[p] = plus, minus, i * m + j
            target[p], a[p] = form.target[g, j], alpha[i, j]
            v[p], p = target[p] - s[plus] + s[minus], p + 1
            for k in (plus, minus):
                if seen[k] != r:
                    pairs.classes[c], seen[k], c = k, r, c + 1
        pairs.starts[r + 1], pairs.class_starts[r + 1], pairs.top[r] = p, c, top


@bare_kernel
def _times(X: Rows, pairs: Pairs, W: Floats, s: Floats, out: Floats) -> None:
    for r in range(len(pairs.rows)):
        contrast_scores(X, pairs, r, W, s, out[pairs.starts[r] : pairs.starts[r + 1]])


@bare_kernel
def _add_pull(X: Rows, pairs: Pairs, a: Floats, pull: Floats, W: Floats) -> None:
    for r in range(len(pairs.rows)):
        add_pull(X, pairs, r, a[pairs.starts[r] : pairs.starts[r + 1]], pull, W)
