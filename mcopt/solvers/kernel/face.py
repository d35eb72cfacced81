"""Newton's method on a face: the multipliers that are strictly inside their bounds.

There the dual of a hinge, or of a sum of squared hinges, is a quadratic, and one factorisation
gives its maximum. The way to it may meet a bound. That multiplier is then held, which changes the
inverse by rank one, and the walk goes on. So the dual rises all the way.
"""

from contextlib import nullcontext
from typing import Any

import numpy as np
from scipy.linalg import lapack

from ...arrays import TINY, Floats, Ints
from ...compiled import costs
from ...compiled.compiler import inline, kernel
from ...compiled.proximal import FULL
from ...compiled.table import LOGISTIC, Table
from ...compiled.threads import blas_threads
from ...proofs.kernels import INDEFINITE, not_a_kernel
from .block import Block, Progress, add_contrasts, add_line, measure, violation

RIDGES = 1e-11, 1e-8, 1e-5, 100 * INDEFINITE  # shares of the diagonal, tried until it factors
LARGEST = 1.3  # unknowns, in largest working sets: their triangle and `held` take as much memory
BALANCE = 100.0  # the curvature that stands for balance, in units of `rho`
BUDGET = 1e4  # and for a row's spent budget, in diagonals. The next pass restores it exactly
WORTH_THREADS = 3e7  # nanoseconds of a factorisation, past which BLAS gets the cores
MOST_HELD = 1000  # bounds met in one walk, each of which keeps a vector


def is_quadratic(table: Table) -> bool:
    """Whether the dual is one quadratic on a face. A top-k of squares has kinks within it."""
    return table.power == 1 or (table.power != LOGISTIC and table.top in (1, table.target.shape[1]))


def cost(size: int) -> float:
    """That of a step on a face of this size."""
    return costs.cholesky(size) + costs.CALL


def newton_step(block: Block, progress: Progress) -> None:
    """Move to the face's maximum, or to that of a part of its boundary."""
    for ridge in RIDGES:
        H, *face = _system(block, progress.packed, ridge)
        with blas_threads() if cost(len(H)) > WORTH_THREADS else nullcontext():
            failed = len(H) and lapack.dpotrf(H.T, clean=False, overwrite_a=True)[1]
        if not failed:
            _walk(block, progress.packed, H, *face)
            progress.work += cost(len(H))
            return
    raise not_a_kernel("the Gram matrix of the support vectors has a negative eigenvalue")


@kernel
def _system(
    block: Block, progress: Progress, ridge: float
) -> tuple[Floats, Floats, Ints, Ints, Floats]:
    """The lower triangle of the negated Hessian, and the gradient.

    Then each unknown's pair and entry, and what each entry has left of a budget that might bind.
    """
    pairs, alpha, K = block.pairs, block.alpha, len(block.net)
    members, owners, f = np.empty(len(alpha), np.int64), np.empty(len(alpha), np.uint32), 0
    room, spent = np.full(len(pairs.cap), np.inf), np.zeros(len(pairs.cap))
    for r in range(len(pairs.cap)):
        for p in range(pairs.starts[r], pairs.starts[r + 1]):
            members[f], owners[f], spent[r] = p, r, spent[r] + alpha[p]
            if alpha[p] > 0 and (pairs.power == 2 or alpha[p] < pairs.cap[r] * FULL):
                f += 1
        if pairs.power == 1 and pairs.top[r] < pairs.starts[r + 1] - pairs.starts[r]:
            room[r] = pairs.top[r] * pairs.cap[r] - spent[r]
    members, owners = members[:f], owners[:f]
    rho, H, gradient = BALANCE * progress.rho, np.empty((f, f)), np.zeros(f)
    plus, minus, pull = np.empty(f, np.uint32), np.empty(f, np.uint32), np.zeros(K + 1)
    for u in range(f):
        plus[u], minus[u] = pairs.plus[members[u]], pairs.minus[members[u]]
    for u in range(f):
        r, line, out = owners[u], block.gram[owners[u]], H[u]
        pull[:] = (int(plus[u] == K) - int(minus[u] == K)) / K if pairs.centred else 0.0
        pull[plus[u]] += 1
        pull[minus[u]] -= 1
        pull[K] = 0.0
        for w in range(u + 1):
            out[w] = (line[owners[w]] + rho) * (pull[plus[w]] - pull[minus[w]])
        out[u] += ridge * (block.diagonal[r] + rho / BUDGET) + TINY
        gradient[u] = violation(block, r, members[u])
        for k in range(K if rho else 0):
            gradient[u] -= rho * pull[k] * block.net[k]
    first = 0
    for end in range(1, f + 1):  # the terms within each row
        if end < f and owners[end] == owners[first]:
            continue
        r, cap = owners[first], pairs.cap[owners[first]]
        if pairs.power == 2 and pairs.top[r] == 1:
            _couple(H, gradient, first, end, 0.5 / cap, 0.5 * spent[r] / cap)
        elif pairs.power == 2:
            for u in range(first, end):
                H[u, u] += 0.5 / cap
                gradient[u] -= 0.5 * alpha[members[u]] / cap
        elif room[r] < (1 - FULL) * cap:
            mean = _sum(gradient, first, end) / (end - first)
            _couple(H, gradient, first, end, BUDGET * block.gram[r, r], mean)
            room[r] = np.inf
        first = end
    return H, gradient, members, owners, room


@inline
def _couple(H: Floats, gradient: Floats, first: int, end: int, bend: float, slope: float) -> None:
    """Add a term in the sum of some unknowns. Array expressions take seconds to compile."""
    for u in range(first, end):
        gradient[u] -= slope
        for w in range(first, u + 1):
            H[u, w] += bend


@kernel
def _solve(L: Floats, x: Floats, first: int) -> None:
    """`x = (L L')^-1 x`, for a lower triangle L and an x that is zero before `first`."""
    for u in range(first, len(x)):
        line, head, known = L[u, first:u], x[first:u], 0.0
        for w in range(len(line)):
            known += line[w] * head[w]
        x[u] = (x[u] - known) / L[u, u]
    for u in range(len(x) - 1, -1, -1):
        x[u] /= L[u, u]
        add_line(x, -x[u], L[u, :u])


@inline
def _sum(values: Floats, first: int, end: int) -> float:
    total = 0.0
    for u in range(first, end):
        total += values[u]
    return total


@kernel
def _first_stop(a: Floats, way: Floats, caps: Floats, owners: Ints, room: Floats) -> Any:
    """The share of the way to the first bound or budget, and the unknowns whose sum it holds."""
    length, stop, first, growth = 1.0, (0, 0), 0, 0.0
    for u in range(len(a)):
        gap = caps[u] - a[u] if way[u] > 0 else a[u]
        if gap < length * abs(way[u]):
            length, stop = max(gap / abs(way[u]), 0.0), (u, u + 1)
        growth += way[u]
        if u + 1 == len(a) or owners[u + 1] != owners[u]:
            if growth > 0 and room[owners[u]] < length * growth:
                length, stop = max(room[owners[u]] / growth, 0.0), (first, u + 1)
            first, growth = u + 1, 0.0
    return length, stop


@kernel
def _walk(
    block: Block,
    progress: Progress,
    L: Floats,
    way: Floats,
    members: Ints,
    owners: Ints,
    room: Floats,
) -> None:
    pairs, f, K = block.pairs, len(way), len(block.net)
    a, caps, moving = np.empty(f), np.empty(f), np.ones(f)
    for u in range(f):
        a[u], caps[u] = (
            block.alpha[members[u]],
            pairs.cap[owners[u]] if pairs.power == 1 else np.inf,
        )
    held = np.empty((min(f, MOST_HELD), f))  # the inverse on what is left is `H^-1 - held' held`
    _solve(L, way, 0)
    for count in range(len(held)):
        length, (first, end) = _first_stop(a, way, caps, owners, room)
        for u in range(f):
            a[u] = min(max(a[u] + length * way[u], 0.0), caps[u])
            room[owners[u]] -= length * way[u]
        if first == end:
            break
        if end > first + 1:
            room[owners[first]] = np.inf
        elif way[first] < 0 or a[first] >= caps[first] * FULL:
            a[first] = caps[first] if way[first] > 0 else 0.0
        moving[first] *= end > first + 1
        column = held[count]
        column[:], column[first:end] = 0.0, 1.0
        _solve(L, column, first)
        for earlier in range(count):
            add_line(column, -_sum(held[earlier], first, end), held[earlier])
        pivot = _sum(column, first, end)
        if not pivot > 0:  # only rounding is left
            break
        rate, root = _sum(way, first, end) / pivot, np.sqrt(pivot)
        for u in range(f):
            way[u] = (1 - length) * (way[u] - rate * column[u]) * moving[u]
            column[u] /= root
        progress.work += costs.DENSE_ROW * f * f
    changes, pull = np.zeros(len(block.alpha)), np.zeros(K + 1)
    for u in range(f):
        changes[members[u]], block.alpha[members[u]] = a[u] - block.alpha[members[u]], a[u]
    for r in range(len(pairs.cap)):
        add_contrasts(pairs, r, changes[pairs.starts[r] : pairs.starts[r + 1]], pull)
        for k in pairs.classes[pairs.class_starts[r] : pairs.class_starts[r + 1]]:
            if pull[k] != 0:
                add_line(block.scores[k], pull[k], block.gram[r])
                block.net[k], pull[k] = block.net[k] + pull[k], 0.0
    left = 0.0
    for k in range(K):
        left += abs(block.net[k]) * (1 + abs(block.b[k]))
    balances = left < max(progress.imbalance, progress.gap / 100) / 2  # too small a face cannot
    for k in range(K if balances else 0):
        block.b[k] += BALANCE * progress.rho * block.net[k]
    measure(block, progress, changes, np.empty(len(changes)))
