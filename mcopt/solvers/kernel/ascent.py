"""Accelerated coordinate ascent on a working set, with restarts.

Steps move multipliers z that run ahead, and the answer x follows them. Pass k of an epoch has the
share `t = 2 / (k + 2)`: it sees the scores of `x + t (z - x)`, takes steps 1 / t times as long as
plain ones, and ends by moving x there. An epoch's first pass is plain, and so leaves exact zeros.
A free intercept follows the method of multipliers.

A step is cheap to work out and dear to take, since it moves every row's scores. So a pass takes
only those that gain more than the last pass's mean, which is nearly as good as a greedy choice.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...arrays import TINY, Floats, Ints
from ...compiled import costs
from ...compiled.compiler import bare_kernel, inline, kernel
from ...compiled.pairs import Pairs, ascend_block
from ...compiled.table import LOGISTIC
from .block import SINGLES, Block, Progress, add_contrasts, add_line, aligned, measure

INTERCEPT_SHARE = 0.1  # of a step's effect on its own row
EPOCH = 16  # passes, at first. An epoch that runs out doubles the next, and makes it less lazy
RESTART = 0.2  # an epoch ends when its gap has fallen to this share
FEWEST_PASSES = 4  # in a call, since Newton's method needs to know the bounds roughly
STRIDE = 0.1  # of a margin: the intercept need travel no further in a pass
LINE = 0.06  # nanoseconds for each entry of a line of G that is added to scores
LEVEL = 1e-6  # over a cap, the least curvature: an empty row's longer step would lose the cap
SEARCHES = 8  # of a logistic row's line search, by Newton's method


class Ahead(NamedTuple):
    """z, by how much its scores lead x's, and its net pull."""

    alpha: Floats
    lead: Floats
    net: Floats


def ascend(block: Block, progress: Any, goal: float, budget: float) -> None:
    """Run epochs until the gap is at `goal`, or the work at `budget`."""
    (nodes, q), width = block.scores.shape, block.gram.shape[1]
    lead = aligned(np.zeros(nodes * width + SINGLES, block.gram.dtype))[: nodes * width]
    ahead = Ahead(np.empty(len(block.alpha)), lead.reshape(nodes, width), np.empty(nodes - 1))
    spare = np.zeros((5, max(nodes, progress["widest"])))
    _epochs(block, progress, goal, budget, ahead, np.arange(q), spare)


@bare_kernel
def _epochs(
    block: Block,
    progress: Progress,
    goal: float,
    budget: float,
    ahead: Ahead,
    order: Ints,
    spare: Floats,
) -> None:
    fewest, end, k, aim = progress.passes + FEWEST_PASSES, progress.work + budget, 0, 0.0
    while True:
        _one_pass(block, progress, ahead, 2 / (k + 2), order, spare)
        done = not progress.gap > goal or (progress.passes >= fewest and progress.work >= end)
        if k == 0 and done:
            return
        if k == 0:
            aim = RESTART * progress.gap
        k += 1
        if done or progress.gap <= aim or k >= progress.epoch:
            if k >= progress.epoch:
                progress.epoch, progress.laziness = 2 * progress.epoch, progress.laziness * 0.7
            k = 0


@inline
def _one_pass(
    block: Block, progress: Progress, ahead: Ahead, share: float, order: Ints, spare: Floats
) -> None:
    pairs, b, lead, net, K = block.pairs, block.b, ahead.lead, ahead.net, len(block.net)
    if share == 1:
        _restart(block, ahead)
    for r in range(1, len(order)):  # a shuffle, by a 64-bit congruential generator
        progress.seed = progress.seed * 6364136223846793005 + 1442695040888963407
        t = (progress.seed >> 32 & 0x7FFFFFFF) * (r + 1) >> 31
        order[r], order[t] = order[t], order[r]
    pull, s, rho, lines = spare[0, : K + 1], spare[1], share * progress.rho, 0
    gains, moving, least = 0.0, 0, progress.laziness * progress.usual
    for k in range(K):
        b[k] += rho * net[k]
    for r in order:
        first, end = pairs.starts[r], pairs.starts[r + 1]
        classes = pairs.classes[pairs.class_starts[r] : pairs.class_starts[r + 1]]
        for k in classes:
            s[k] = block.scores[k, r] + b[k] + share * lead[k, r]
        z, alpha, idle = spare[2, : end - first], ahead.alpha[first:end], pairs.power != LOGISTIC
        for j in range(len(z)):
            z[j] = block.targets[first + j] - s[pairs.plus[first + j]] + s[pairs.minus[first + j]]
            idle &= (z[j] <= 0) & (alpha[j] == 0)
        if idle:
            continue
        curvature = max(share * block.gram[r, r] + rho, LEVEL / pairs.cap[r]) + TINY
        trial, gain = spare[4, : len(z)], 0.0
        for j in range(len(z)):
            trial[j] = alpha[j]
        if pairs.power == LOGISTIC:
            _logistic_step(pairs, r, K, curvature, z, trial, spare[3, : len(z)])
        else:
            ascend_block(pairs, r, K, 1 / curvature, z, trial, spare[3, : len(z)])
        clears = False
        for j in range(len(z)):
            gain += z[j] * z[j]
            clears |= (z[j] != 0) & ((trial[j] == 0) | (trial[j] == pairs.cap[r]))
        gain *= curvature * share
        gains, moving = gains + gain, moving + (gain > 0)
        if gain <= least and not clears:
            continue
        for j in range(len(z)):
            alpha[j] = trial[j]
        add_contrasts(pairs, r, z, pull)
        for k in classes:
            if pull[k] != 0:
                add_line(lead[k], pull[k], block.gram[r])
                b[k], net[k], lines = b[k] + rho * pull[k], net[k] + pull[k], lines + 1
                pull[k] = 0.0
    _follow(block, ahead, share)
    progress.usual = gains / max(moving, 1)
    progress.work += (LINE * lines + K / 4) * len(order) + costs.PAIR * len(block.alpha)
    progress.passes += 1
    before, stride = progress.imbalance, 0.0
    for k in range(K):
        stride = max(stride, abs(net[k]))
    measure(block, progress, spare[2], spare[3])
    if progress.imbalance > progress.gap / 4 and progress.imbalance > 0.9 * before:
        # Few rows are free to restore balance, so the intercept must travel.
        progress.rho *= 2 if progress.rho * stride < STRIDE else 1
    else:
        progress.rho = max(progress.rho / 1.2, progress.least_rho)


@kernel
def _restart(block: Block, ahead: Ahead) -> None:
    for p in range(len(block.alpha)):
        ahead.alpha[p] = block.alpha[p]
    for k in range(len(block.net)):
        ahead.net[k] = block.net[k]
        ahead.lead[k].fill(0.0)


@kernel
def _follow(block: Block, ahead: Ahead, share: float) -> None:
    """Move x this share of the way to z."""
    for p in range(len(block.alpha)):
        x, z = block.alpha[p], ahead.alpha[p]
        block.alpha[p] = z if share == 1 else x + share * (z - x)
    for k in range(len(block.net)):
        block.net[k] += share * (ahead.net[k] - block.net[k])
        scores, lead = block.scores[k], ahead.lead[k]
        for r in range(len(scores)):
            scores[r] += share * lead[r]
            lead[r] *= 1 - share


@inline
def _logistic_step(
    pairs: Pairs, r: int, K: int, curvature: float, z: Floats, alpha: Floats, way: Floats
) -> None:
    """Move the multipliers towards `cap softmax(z)`, as far as the dual gains.

    Along that line its slope is `way . z - t curvature |M' way|^2 - way . log(a / (cap - sum a))`.
    As in `ascend_block`, `z` brings the violations and takes the changes.
    """
    cap, peak, total = pairs.cap[r], 0.0, 0.0
    for value in z:
        peak = max(peak, value)
    for j in range(len(z)):
        way[j] = math.exp(z[j] - peak)
        total += way[j]
    gain, bend, net, left = 0.0, 0.0, 0.0, cap
    for j in range(len(z)):
        way[j] = cap * way[j] / (total + math.exp(-peak)) - alpha[j]
        gain, bend, net, left = (
            gain + way[j] * z[j],
            bend + way[j] ** 2,
            net + way[j],
            left - alpha[j],
        )
    bend = curvature * (bend + net * net * (K > 1))
    low, high, t = 0.0, 1.0, 1 / (1 + curvature * cap / 4)
    for _ in range(SEARCHES):
        rest = max(left - t * net, TINY)
        slope, second = gain - t * bend + net * math.log(rest), bend + net * net / rest
        for j in range(len(z)):
            a = max(alpha[j] + t * way[j], TINY)
            slope, second = slope - way[j] * math.log(a), second + way[j] ** 2 / a
        low, high = (t, high) if slope > 0 else (low, t)
        last, t = t, t + slope / (second + TINY)
        t = t if low <= t < high else (low + high) / 2
        if abs(t - last) < 0.03 * min(t, 1.01 - t):
            break
    for j in range(len(z)):
        z[j] = t * way[j]
        alpha[j] += z[j]
