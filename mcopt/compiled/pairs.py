"""A packed list of (example, contrast) pairs: its products with the weights, and its dual step."""

import math
from typing import NamedTuple

from ..arrays import Floats, Ints
from .compiler import inline
from .entropic import entropic_step
from .proximal import FULL, find_threshold, proximal_step
from .rows import Rows, row_dot, row_dots, row_move, row_moves, whole
from .scores import row_scores, row_update
from .table import LOGISTIC
from .terms import set_origin, spread_origin


class Pairs(NamedTuple):
    """Entry r is example `rows[r]`, with the pairs `starts[r] : starts[r + 1]`.

    They touch the classes `classes[class_starts[r] : class_starts[r + 1]]`. `top[r]` is what is
    left of the example's budget once its other contrasts have taken theirs.
    """

    rows: Ints
    starts: Ints
    class_starts: Ints
    top: Ints
    cap: Floats
    plus: Ints
    minus: Ints
    classes: Ints
    power: int
    centred: bool


@inline
def contrast_scores(X: Rows, pairs: Pairs, r: int, W: Floats, s: Floats, out: Floats) -> None:
    """`out = M W x` for entry r. `s` is scratch for K + 1 scores."""
    classes = pairs.classes[pairs.class_starts[r] : pairs.class_starts[r + 1]]
    row_scores(X, pairs.rows[r], W, classes, s)
    set_origin(s, pairs.centred)
    first = pairs.starts[r]
    for j in range(len(out)):
        out[j] = s[pairs.plus[first + j]] - s[pairs.minus[first + j]]


@inline
def add_pull(
    X: Rows, pairs: Pairs, r: int, a: Floats, metric: Floats, pull: Floats, W: Floats
) -> None:
    """`W += M' a (metric x)'` for entry r. `pull` is scratch for K + 1 classes, and stays zero."""
    first, moved = pairs.starts[r], False
    for j in range(len(a)):
        pull[pairs.plus[first + j]] += a[j]
        pull[pairs.minus[first + j]] -= a[j]
        moved |= a[j] != 0.0
    if moved:
        spread_origin(pull, pairs.centred)
        classes = pairs.classes[pairs.class_starts[r] : pairs.class_starts[r + 1]]
        row_update(X, pairs.rows[r], W, classes, pull, metric)
        for k in classes:
            pull[k] = 0.0


@inline
def lone_contrast(X: Rows, i: int, plus: int, minus: int, K: int, W: Floats) -> float:
    """One contrast of row i's K scores, whose origin is 0."""
    if max(plus, minus) == K:  # no branch on which, since that is a binary row's label
        return (1.0 if plus < minus else -1.0) * row_dot(X, i, W, whole(min(plus, minus)))
    first, second = row_dots(X, i, W, whole(plus), whole(minus))
    return first - second


@inline
def ascend_alone(
    X: Rows,
    pairs: Pairs,
    r: int,
    K: int,
    step: float,
    v: float,
    alpha: float,
    metric: Floats,
    W: Floats,
) -> float:
    """`ascend_block` and `add_pull` for an entry with one pair. Returns its new multiplier.

    Most entries are such, and all of a binary problem's. The scores must not be centred.
    """
    p, i, cap = pairs.starts[r], pairs.rows[r], pairs.cap[r]
    plus, minus = pairs.plus[p], pairs.minus[p]
    low, high = whole(min(plus, minus)), whole(max(plus, minus))
    step *= 0.5 if high < K else 1.0
    a = max(alpha + step * v, 0.0) if pairs.top[r] > 0 else 0.0
    a = min(a, cap) if pairs.power == 1 else a * cap / (cap + step / 2)
    if a != alpha:
        change = a - alpha if plus < minus else alpha - a
        if high < K:
            row_moves(X, i, W, (low, change), (high, -change), metric)
        else:
            row_move(X, i, W, low, change, metric)
    return a


@inline
def ascend_block(
    pairs: Pairs, r: int, K: int, step: float, z: Floats, alpha: Floats, a: Floats
) -> None:
    """Maximise the dual over entry r's multipliers `alpha`. `step` is `1 / |x|^2`.

    `z` brings their violations, and takes their changes. The dual's curvature is `M M' |x|^2`:
    at most the identity for absolute contrasts, `I + 1 1'` for those that share one class (solved
    exactly), and at most the number of classes for any others.
    """
    first, m, cap, top = pairs.starts[r], len(z), pairs.cap[r], pairs.top[r]
    relative = pairs.plus[first] < K and pairs.minus[first] < K
    star = relative and m > 1 and (pairs.power != 2 or top >= m)
    star = star and pairs.plus[first] == pairs.plus[first + m - 1]
    if relative and not star:
        step /= pairs.class_starts[r + 1] - pairs.class_starts[r]
    if pairs.power == LOGISTIC:
        entropic_step(z, alpha, cap, 1 / step, star, a)
    else:
        _hinge_step(z, alpha, cap, top, pairs.power, step, star, a)
    for j in range(m):
        z[j], alpha[j] = a[j] - alpha[j], a[j]


@inline
def _hinge_step(
    z: Floats, alpha: Floats, cap: float, top: int, power: int, step: float, star: bool, a: Floats
) -> None:
    m, mass = len(z), 0.0
    for j in range(m):
        z[j], mass = alpha[j] + step * z[j], mass + alpha[j]
    # In a star the threshold is the growth of the mass, unless the budget sets a higher one.
    t, fits = 0.0, not star
    if fits or mass >= top * cap * FULL:
        t = proximal_step(z, cap, top, power, step, a)
        fits = fits or (t > 0 and t >= top * cap - mass)
    if not fits:
        shrink = 1.0 if power == 1 else cap / (cap + step / 2)
        ceiling = cap if power == 1 and top > 1 else math.inf
        t = find_threshold(z, -mass, ceiling, 0.0, mass / shrink, 1 / shrink)
        if power == 1 and mass + t > top * cap:
            proximal_step(z, cap, top, power, step, a)
        else:
            for j in range(m):
                a[j] = shrink * min(max(z[j] - t, 0.0), ceiling)
