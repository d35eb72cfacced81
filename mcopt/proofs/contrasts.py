"""Bounds on the risk of a named loss, which is a `Table` of contrasts.

A row's cost is `max over a >= 0 of a . v - conjugate(a)`, where v holds its violations. The cost
rises with v, so the largest v that rounding allows bounds it above; and any multipliers a give a
plane below it. `exp` and `log` are taken to be accurate to a few units of rounding.
"""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Floats, Ints
from ..compiled import costs
from ..compiled.compiler import strict
from ..compiled.table import ABSENT, LOGISTIC, Table
from ..compiled.threads import in_parallel, split
from .balance import Spares
from .blocks import by_blocks
from .parts import Minorant
from .rounding import TINY, UNIT, Enclosure, gamma, total, two_product, two_sum, up

CAP_ROUNDINGS = 6  # between the user's numbers and a cap: lam, C, two weights and top-k's mean


class Multipliers(NamedTuple):
    """Row i's are entries `starts[i] : starts[i + 1]`, for its contrasts `columns`, in order.

    Each is `values + corrections`, where the correction lies below the value's last digit.
    """

    starts: Ints
    columns: Ints
    values: Floats
    corrections: Floats


def largest_losses(table: Table, scores: Enclosure) -> Floats:
    """Each row's loss at a cap of 1, at its worst scores, to a relative `gamma(2 m + 8)`."""
    (n, K), m = scores.value.shape, table.target.shape[1]
    losses, errors = np.empty(n), np.ascontiguousarray(scores.error)
    if not errors.max() < math.sqrt(1 / TINY):  # the scores may have overflowed
        return np.full(n, math.inf)

    def judge(rows: slice, values: Floats) -> None:
        scratch = np.empty(K + 1), np.empty(K + 1), np.empty(m)
        _largest_losses(table.part(rows), values, errors[rows], losses[rows], *scratch)

    by_blocks(judge, scores.value)
    return losses


def upper(table: Table, scores: Enclosure) -> float:
    """A number above the risk."""
    losses = largest_losses(table, scores)
    if math.isinf(table.cap[0]):
        return math.inf if losses.any() else 0.0
    risk = sum(total(table.cap * losses)) + TINY * float(table.cap.sum())
    return float(up(risk, 2 * table.target.shape[1] + 10 + CAP_ROUNDINGS))


def is_met(table: Table, i: int, scores: list[Fraction]) -> bool:
    """Whether row i's exact scores violate no contrast."""
    s, g = [*scores, sum(scores) / len(scores) * table.centred], table.line[i]
    contrasts = zip(table.plus[g], table.minus[g], table.target[g], strict=True)
    return all(t == ABSENT or s[plus] - s[minus] >= Fraction(t) for plus, minus, t in contrasts)


def minorant(
    table: Table, K: int, a: Multipliers, precise: bool, listed: bool = False
) -> Minorant | None:
    """The plane that these multipliers give. Those above their caps shrink it, through `most`.

    If `listed`, its pull is a CSR array. It cannot then be precise, nor the scores centred.
    """
    n, m = len(table.line), table.target.shape[1]
    (gains, mass, error), low = np.zeros((3, n)), np.zeros((n * precise, K))
    size = len(a.values) * 2 * listed
    ends, classes = np.zeros((n + 1) * listed, np.int64), np.empty(size, np.int64)
    pull: Any = np.empty((size, 1)) if listed else np.zeros((n, K))

    def fill(rows: slice) -> float:
        own, sums = Multipliers(a.starts[rows.start :], *a[1:]), np.zeros((2, K + 9))[:, : K + 1]
        return _minorant(
            table.part(rows), own, gamma(2 * m + 8), gains[rows], mass[rows], error[rows],
            pull if listed else pull[rows], low[rows], ends, classes, *sums,
        )  # fmt: skip

    excess = max(in_parallel(fill, split(n, 0 if listed else costs.PAIR / 2 * len(a.values))))
    if listed and excess < math.inf:
        pull = sparse.csr_array((pull[: ends[-1], 0], classes[: ends[-1]], ends), (n, K))
    if not excess < math.inf:
        return None
    offset, doubt = total(gains)
    most = 1 / up(excess, m + 2 + CAP_ROUNDINGS) if table.cap[0] < math.inf else math.inf
    return Minorant(-up(doubt - offset), pull, mass, error, 0.0, most, low if precise else None)


def rebalancing(table: Table, K: int, net: float) -> tuple[float, float]:
    """How far exact balance may move the pull and lower the offset.

    Multipliers are flows from class to class: a circulation, plus paths that carry the net pull.
    Removing the paths, of at most K contrasts each, only shrinks multipliers, so they stay
    feasible. Centred scores need only equal pulls, and each class can shed its own surplus.
    """
    removed = float(up(K * net))
    price = max(float(table.target.max()), 0.0)
    if table.power == LOGISTIC:  # an entropy is steepest if every multiplier loses the same
        price += 2 + max(math.log(table.target.shape[1] * table.cap.sum()) - math.log(removed), 0.0)
    return 2 * removed, up(price * removed)


def spares(table: Table, K: int) -> Spares:
    """A plane for each line's contrasts: a row costs at least `a (v - 1)` if `a <= cap / 2`."""
    caps = np.zeros(len(table.target))
    np.maximum.at(caps, table.line, table.cap)
    g, j = np.nonzero((table.target > ABSENT) & (caps[:, None] > 0))
    a, units = caps[g].clip(max=1) / 2, np.vstack([np.eye(K), np.full(K, table.centred / K)])
    nets = a[:, None] * (units[table.plus[g, j]] - units[table.minus[g, j]])
    return Spares(nets, gamma(2) * a, -up(a * (1 - table.target[g, j])), 2 * a)


@strict
def _largest_losses(
    table: Table, scores: Floats, error: Floats, out: Floats, low: Floats, high: Floats, v: Floats
) -> None:
    (n, K), m = scores.shape, len(v)
    for i in range(n):
        for k in range(K):
            # The extra covers the rounding of these two lines, and of the differences below.
            doubt = error[i, k if error.shape[1] > 1 else 0] * (1 + 8 * UNIT)
            doubt += 4 * UNIT * abs(scores[i, k])
            low[k], high[k] = scores[i, k] - doubt, scores[i, k] + doubt
        mean, spread = 0.0, 0.0
        for k in range(K if table.centred else 0):
            mean, spread = mean + scores[i, k], spread + (high[k] - low[k])
        low[K], high[K] = mean / K - spread, mean / K + spread
        g, count = table.line[i], 0
        for j in range(m):
            violation = table.target[g, j] + (high[table.minus[g, j]] - low[table.plus[g, j]])
            violation += 4 * UNIT * abs(table.target[g, j]) * (table.power == LOGISTIC)
            counts = ((violation > 0) | (table.power == LOGISTIC)) & (table.target[g, j] > ABSENT)
            v[count], count = violation, count + counts
        loss = 0.0
        if table.power == LOGISTIC:
            peak = 0.0
            for j in range(count):
                peak = max(peak, v[j])
            for j in range(count):
                loss += math.exp(v[j] - peak)
            loss = peak + math.log(math.exp(-peak) + loss) if peak > 0 else math.log1p(loss)
        else:
            for place in range(min(count, table.top)):
                for j in range(place + 1, count if count > table.top else 0):
                    v[place], v[j] = max(v[place], v[j]), min(v[place], v[j])
                loss += v[place] if table.power == 1 else v[place] * v[place]
        out[i] = loss


@strict
def _minorant(
    table: Table,
    a: Multipliers,
    slop: float,
    gains: Floats,
    mass: Floats,
    error: Floats,
    pull: Floats,
    low: Floats,
    ends: Ints,
    classes: Ints,
    head: Floats,
    tail: Floats,
) -> float:
    """Fill in each row's gain, mass, pull and error. Returns the factor that the caps need.

    If there are `ends`, the pull is listed in one column, beside its `classes`.
    """
    K, excess, size, precise = len(head) - 1, 1.0, 0, len(low) > 0
    for i in range(len(gains)):
        first, end, g, cap = a.starts[i], a.starts[i + 1], table.line[i], table.cap[i]
        if first == end:
            if len(ends):
                ends[i + 1] = size
            continue
        gain, spent, lost, previous = 0.0, 0.0, 0.0, np.int64(-1)
        for p in range(first, end):
            j, value, correction = np.int64(a.columns[p]), a.values[p], a.corrections[p]
            if not (
                previous < j < table.target.shape[1] and abs(correction) <= UNIT * value < math.inf
            ):
                return math.inf
            if value and table.target[g, j] == ABSENT:
                return math.inf
            gain += value * (table.target[g, j] - slop * abs(table.target[g, j]))
            spent, previous = spent + value, j
            lost += _add(head, tail, table.plus[g, j], value, correction, precise)
            lost += _add(head, tail, table.minus[g, j], -value, -correction, precise)
            excess = max(excess, value / cap if table.power == 1 else 1.0)
        if table.power != 2:
            excess = max(excess, spent / (table.top * cap))
        price = 0.0
        if table.power == 2:
            price = _squares(a.values[first:end], table.top) / (4 * cap) * (1 + 2 * slop)
        elif table.power == LOGISTIC:
            cap = max(cap, spent * (1 + 2 * slop))
            price = entropy(a.values[first:end], spent, cap, slop)
            excess = max(excess, cap / table.cap[i])
        gains[i], mass[i] = gain - price - TINY * (1 + 1 / cap), 2 * spent * (1 + slop)
        if table.centred:
            share = head[K] / K  # of the pull on the origin, which is the mean of the scores
            whole, missed = two_product(share, float(K))
            rest = (head[K] - whole - missed + tail[K]) / K
            for k in range(K):
                lost += _add(head, tail, k, share, rest, precise) + 8 * UNIT**2 * abs(share)
        for k in range(K if precise else 0):
            low[i, k] = tail[k]
        for k in range(0 if len(ends) else K):
            pull[i, k], head[k], tail[k] = head[k] if precise else head[k] + tail[k], 0.0, 0.0
        for p in range(first, end if len(ends) else first):
            for side in (table.plus[g, a.columns[p]], table.minus[g, a.columns[p]]):
                if side < K and head[side] + tail[side] != 0:
                    pull[size, 0], classes[size], size = head[side] + tail[side], side, size + 1
                head[side] = tail[side] = 0.0
            ends[i + 1] = size
        error[i] = 2 * lost + (not precise) * UNIT * mass[i] + TINY
        head[K] = tail[K] = 0.0
    return excess


@strict
def _add(
    head: Floats, tail: Floats, k: int, value: float, correction: float, precise: bool
) -> float:
    """Add to the sum `head[k] + tail[k]`. Returns the size of what even that could not hold."""
    rounded, carry = two_sum(head[k], value)
    if not precise:  # two additions, each of which rounds by at most u times its result
        head[k], tail[k] = rounded, tail[k] + (carry + correction)
        return UNIT * (abs(carry + correction) + abs(tail[k]))  # type: ignore[no-any-return]
    small, first = two_sum(carry, correction)
    small, second = two_sum(small, tail[k])
    head[k], tail[k] = two_sum(rounded, small)
    return abs(first) + abs(second)  # type: ignore[no-any-return]


@strict
def _squares(a: Floats, top: int) -> float:
    """`sum a^2 / w`, which bounds the conjugate for any shares `w <= 1` that sum to `top` at most.

    The best are `min(1, a / level)`. Any other level is safe, since the shares are then scaled.
    """
    level = 0.0 if len(a) <= top else math.inf
    for _ in range(top if level else 0):
        above, rest = 0, 0.0
        for value in a:
            above, rest = above + (value > level), rest + value * (value <= level)
        level = rest / (top - above) if above < top else level
    result, shares = 0.0, 0.0
    for value in a:
        result += value * max(value, level)
        shares += value / max(value, level) if value else 0.0
    return result * max(1.0, shares / top)


@strict
def entropy(a: Floats, spent: float, cap: float, slop: float) -> float:
    """A number above `sum a log(a / cap)`, over the multipliers and what they leave of the cap."""
    log_left = math.log1p(-spent / cap)
    result = (cap - spent) * log_left
    for value in a:
        result += value * math.log(max(value / cap, TINY))
    return result * (1 - slop) + slop * spent * (4 - log_left)
