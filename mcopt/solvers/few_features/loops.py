"""The compiled call, and its parts."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...arrays import EPSILON, HUGE, TINY, Floats, Ints
from ...compiled.compiler import inline, kernel
from ...compiled.lanes import LANES, exceeds, fma, load, maximum, splat, store, total, where
from ...compiled.rows import Dense, push, row_dot

FIRST_SIGMA, LAST_SIGMA = 0.15, 1e9  # at first the hinge is all but its square
GROWTH = 3.0, 10.0  # of sigma: after a subproblem that was hard, and after one that was easy
EASY = 2  # Newton steps
INNER_SHARE = 0.05  # a subproblem is solved once what is left is this share of the outer step
REACH = 0.4  # of the working set, in units of the last move of the scores near the kink
FLAT = 0.01  # the line search ends where the slope has fallen to this share
STRIDE, MOST_TRIALS = 4.0, 40  # the most that it lengthens or shortens a step at once; how often
DAMPING = 1e-12  # the least pivot, as a share of the diagonal
PROXIMAL = 1e-3  # a free intercept's curvature, in rows, where no row gives it any
CHUNK = 256  # rows whose changes are listed together, and added while they are in the cache


class Work(NamedTuple):
    """The rows that may move in this outer step, with numbers for each; and two lists of rows."""

    rows: Ints
    sign: Floats
    cap: Floats
    alpha: Floats
    unclipped: Floats  # the multiplier
    z: Floats  # how fast the violation falls along the direction
    listed: Ints  # those that change V, and those that change G
    factors: Floats  # and by how much


@kernel
def minimise(
    X: Dense,
    signs: Ints,
    cap: Floats,
    power: int,
    ridge: Floats,
    aim: float,
    most: int,
    U: Floats,
    a: Floats,
) -> tuple[int, int]:
    """Take the 1 x d weights `U` and the multipliers `a` to a gap of about `aim`, in `most` steps.

    A row whose sign is 0 is left out. Returns the steps taken, and the rows that they visited.
    """
    n, d, width = len(signs), len(ridge), -(-len(ridge) // LANES) * LANES
    work = Work(
        np.empty(n, np.int64), np.empty(n), np.empty(n), np.empty(n), np.empty(n), np.empty(n),
        np.zeros((2, CHUNK + 3), np.int64), np.zeros((2, CHUNK + 3)),
    )  # fmt: skip
    V, R, D, last = np.zeros((1, d)), np.zeros((1, d)), np.zeros((1, d)), np.zeros(n)
    memory, L = np.zeros(d * width + LANES), np.zeros((d, d))
    aligned = memory[LANES - np.int64(memory.ctypes.data) // memory.itemsize % LANES :]
    G = aligned[: d * width].reshape(d, width)
    sigma, top = (FIRST_SIGMA, 1.0) if power == 1 else (2.0, math.inf)
    steps, visits, reach = 0, 0, math.inf
    for i in range(n if power == 2 else 0):
        a[i] = 0.0
    while True:
        size, risk, gap = _scan(X, signs, cap, sigma, reach, U, a, last, work)
        square, miss = _residual(ridge, U, V, R)
        allowed, first, decrease = aim * (risk + square / 2), steps, math.inf
        if not steps:  # V and G hold no row yet, and the working set has them all
            for i in range(n):
                a[i] = 0.0
        elif gap + miss <= allowed or steps >= most or not sigma < LAST_SIGMA:
            break
        while steps < most:
            outer = _follow(X, work, size, top, a, V, G) / sigma
            square, miss = _residual(ridge, U, V, R)
            if power == 2:  # `outer` is then twice the risk
                allowed, outer = aim * (square + outer) / 2, 0.0
            enough = max(INNER_SHARE * outer, EPSILON * allowed)
            if steps > first and (miss <= allowed / 10 or decrease <= enough):
                break
            _solve(G, sigma, ridge, PROXIMAL * cap[0], L, R[0], D[0])
            decrease = bend = 0.0
            for j in range(d):
                decrease, bend = decrease + D[0, j] * R[0, j], bend + ridge[j] * D[0, j] ** 2
            steps, visits = steps + 1, visits + size
            if not decrease > 0:
                break
            t = _search(X, work, size, sigma, top, D, decrease, bend)
            for j in range(d):
                U[0, j] += t * D[0, j]
        if power == 2:
            break
        sigma *= GROWTH[1] if steps - first <= EASY else GROWTH[0]
        reach, visits = REACH, visits + n
    for j in range(d):  # if it has diverged, the bounds will say so
        U[0, j] = U[0, j] if abs(U[0, j]) < HUGE else 0.0
    return steps, visits


@inline
def _residual(ridge: Floats, U: Floats, V: Floats, R: Floats) -> tuple[float, float]:
    """Set R to the negative gradient. Returns `|W|^2`, and about R's share of the gap."""
    square = miss = 0.0
    for j in range(len(ridge)):
        R[0, j] = r = V[0, j] - ridge[j] * U[0, j]
        square += ridge[j] * U[0, j] ** 2
        miss += r * r / 2 / ridge[j] if ridge[j] else abs(r) * (1 + abs(U[0, j]))
    return square, miss


@inline
def _scan(
    X: Dense,
    signs: Ints,
    cap: Floats,
    sigma: float,
    reach: float,
    U: Floats,
    a: Floats,
    last: Floats,
    work: Work,
) -> tuple[int, float, float]:
    """Choose the working set. Returns its size, the hinge's risk, and the rows' share of its gap.

    `last` holds the violations at the scan before.
    """
    size, risk, paired, moved, count, width = 0, 0.0, 0.0, TINY, 1, 1 / sigma
    for i in range(len(signs)):
        if signs[i]:
            v = 1 - signs[i] * row_dot(X, i, U, 0)
            risk, paired = risk + cap[i] * max(v, 0.0), paired + a[i] * v
            near = abs(v) < width + abs(v - last[i])
            moved, last[i], count = moved + near * (v - last[i]) ** 2, v, count + near
    reach *= math.sqrt(moved / count)
    for i in range(len(signs)):
        v = last[i]
        if (signs[i] != 0) & ((a[i] > 0) | (v > -reach)) & ((a[i] < cap[i]) | (v < reach)):
            work.rows[size], work.sign[size], work.cap[size] = i, signs[i], cap[i]
            work.alpha[size], work.unclipped[size] = a[i], a[i] + sigma * cap[i] * v
            size += 1
    return size, risk, risk - paired


@inline
def _follow(X: Dense, work: Work, size: int, top: float, a: Floats, V: Floats, G: Floats) -> float:
    """Bring the multipliers, V and G up to date. Returns `sum (a - alpha)^2 / cap`."""
    outer, d, rows, factors = 0.0, len(G), work.listed, work.factors
    for first in range(0, size, CHUNK):
        moved = turned = 0
        for k in range(np.uint64(first), np.uint64(min(first + CHUNK, size))):
            i, cap = np.uint64(work.rows[k]), work.cap[k]
            old, new = a[i], min(max(work.unclipped[k], 0.0), top * cap)
            if (new != old) | (new != work.alpha[k]):
                change = 1.0 * ((new > 0) & (new < top * cap)) - ((old > 0) & (old < top * cap))
                rows[0, moved], factors[0, moved] = X.rows[i], work.sign[k] * (new - old)
                rows[1, turned], factors[1, turned] = X.rows[i], change * cap
                moved, turned = moved + (new != old), turned + (change != 0)
                a[i], outer = new, outer + (new - work.alpha[k]) ** 2 / cap
        for j in range(0, d, LANES):
            even = odd = splat(0.0)
            for c in range(moved):
                part = load(X.values, rows[0, c] * d + j, d - j)
                even, odd = odd, fma(splat(factors[0, c]), part, even)
            push(V, j, d - j, 1.0, fma(splat(1.0), even, odd))
        for c in range(turned, turned + 3):
            factors[1, c] = 0.0
        for c in range(0, turned, 4):
            _add_four(X.values, rows[1, c:], factors[1, c:], G)
    return outer


@inline
def _add_four(X: Floats, rows: Ints, factors: Floats, G: Floats) -> None:
    """Add `factor x x'` to G's lower triangle, for four rows that share each load and store."""
    d, p, q, r, s = len(G), X[rows[0]], X[rows[1]], X[rows[2]], X[rows[3]]
    for k in range(0, d, LANES):
        P, Q = _times(factors[0], load(p, k, d - k)), _times(factors[1], load(q, k, d - k))
        R, S = _times(factors[2], load(r, k, d - k)), _times(factors[3], load(s, k, d - k))
        for j in range(k, d):
            at, u = j * G.shape[1] + k, np.uint64(j)
            line = fma(splat(p[u]), P, fma(splat(q[u]), Q, load(G, at, LANES)))
            store(G, at, LANES, fma(splat(r[u]), R, fma(splat(s[u]), S, line)))


@inline
def _solve(
    G: Floats, sigma: float, ridge: Floats, least: float, L: Floats, b: Floats, x: Floats
) -> None:
    """`(ridge + sigma G) x = b`, by Cholesky's factor L, whose diagonal is held inverted."""
    for j in range(len(b)):
        for k in range(j):
            L[j, k] = (sigma * G[j, k] - _dot(L[j], L[k], k)) * L[k, k]
        pivot = ridge[j] + sigma * G[j, j] - _dot(L[j], L[j], j)
        L[j, j] = 1 / math.sqrt(max(pivot, ridge[j] or least, DAMPING * sigma * G[j, j]))
        x[j] = (b[j] - _dot(L[j], x, j)) * L[j, j]
    for j in range(len(b) - 1, -1, -1):
        x[j] = value = x[j] * L[j, j]
        for k in range(j):
            x[k] -= L[j, k] * value


@inline
def _search(
    X: Dense,
    work: Work,
    size: int,
    sigma: float,
    top: float,
    D: Floats,
    decrease: float,
    bend: float,
) -> float:
    """Move `unclipped` to about the minimum along the direction D. Returns how far that is."""
    low, high, t, zero = 0.0, math.inf, 1.0, splat(0.0)
    for k in range(size):
        work.z[k] = work.sign[k] * row_dot(X, work.rows[k], D, 0)
    for _ in range(MOST_TRIALS):
        slopes = bends = zero
        for k in range(0, size, LANES):
            z, cap = load(work.z, k, size - k), load(work.cap, k, size - k)
            old, rate, most = load(work.unclipped, k, size - k), fma(cap, z, zero), _times(top, cap)
            new = fma(splat(-t * sigma), rate, old)
            slopes = fma(fma(splat(-1.0), _clip(new, most), _clip(old, most)), z, slopes)
            bends = fma(where(exceeds(new, zero) & exceeds(most, new), rate, zero), z, bends)
        slope = t * bend - decrease + total(slopes)
        if abs(slope) <= FLAT * decrease:
            break
        low, high = (t, high) if slope < 0 else (low, t)
        t = min(t - slope / (bend + sigma * total(bends)), STRIDE * t)
        if not low < t < high:
            t = (low + high) / 2 if low else high / STRIDE
    for k in range(0, size, LANES):
        rate = fma(load(work.cap, k, size - k), load(work.z, k, size - k), zero)
        push(work.unclipped, k, size - k, -t * sigma, rate)
    return t


@inline
def _dot(left: Floats, right: Floats, count: int) -> float:
    sums = splat(0.0)
    for k in range(0, count, LANES):
        sums = fma(load(left, k, count - k), load(right, k, count - k), sums)
    return total(sums)  # type: ignore[no-any-return]


@inline
def _times(factor: float, values: Any) -> Any:
    return fma(splat(factor), values, splat(-0.0))


@inline
def _clip(values: Any, most: Any) -> Any:
    return where(exceeds(values, most), most, maximum(values, splat(0.0)))
