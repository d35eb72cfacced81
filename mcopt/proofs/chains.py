"""Bounds on the risk of chains.

The scores have a row for each position, and then K rows that hold the transitions A. A labelling's
*violation* is its cost, plus its score less the right one's.

Above. The recursion runs over the labellings that have already gone wrong, with the right one kept
apart at a violation of exactly 0. So a chain that meets its margin has no loss at all, and rounding
moves a logistic loss only by a share of itself. Each step is a max or a log-sum-exp, which passes
an error on without enlarging it, so the steps' errors add.

Below, for the hinge. Two wrong stretches with a right position between them share no term, so
their violations add. A chain's loss is therefore at least the sum, over any stretches that do not
touch, of a mixture of each one's own violations.

Below, for the logistic loss: a tangent. The computed forward messages are the exact ones of scores
a little way off, and a tangent at any point will do.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from ..compiled.compiler import strict
from ..compiled.threads import in_parallel, split
from .candidates import largest_share, weighted_sum
from .contrasts import CAP_ROUNDINGS
from .parts import Minorant
from .rounding import TINY, UNIT, Enclosure, gamma, total, up

FAINT = 1e-200  # a sum of exponentials below this may have lost terms to underflow


class Chains(NamedTuple):
    """Chain i is positions `starts[i] : starts[i + 1]`. `cost` is K x K, `[right, other]`."""

    starts: Ints
    labels: Ints
    cost: Floats


class Stretches(NamedTuple):
    """Multipliers, on labellings that are right outside one stretch.

    Stretch s is `lengths[s]` positions from `firsts[s]` on, in chain `examples[s]`. Its labellings
    have the weights `starts[s] : starts[s + 1]`, and lie end to end from `labels[offsets[s]]` on.
    """

    examples: Ints
    firsts: Ints
    lengths: Ints
    starts: Ints
    offsets: Ints
    labels: Ints
    weights: Floats


def losses(chains: Chains, logistic: bool, scores: Enclosure, side: int) -> Floats:
    """Each chain's loss, to a few roundings: its most (`side` 1), its least (-1), or neither."""
    values, errors = np.ascontiguousarray(scores.value), scores.error.max(axis=1)
    (T, K), n = (len(chains.labels), len(chains.cost)), len(chains.starts) - 1
    wrong = np.empty(n)
    doubt = np.empty(n)
    M = _factors(values[T:]) if logistic else np.empty((0, 0))

    def run(part: slice) -> None:
        own = Chains(chains.starts[part.start : part.stop + 1], chains.labels, chains.cost)
        fixed = _step_error(chains, values[T:]) + 2 * errors[T:].max()
        _wrong(own, values, errors, M, fixed, wrong[part], doubt[part], np.empty((3, K)))

    in_parallel(run, split(n, T * K * K))
    if side:
        wrong += side * (up(doubt, T) + 2 * UNIT * np.abs(wrong))
    return np.logaddexp(wrong, 0.0) if logistic else np.maximum(wrong, 0.0)


def upper(chains: Chains, logistic: bool, caps: Floats, scores: Enclosure) -> float:
    """A number above the risk of all the enclosed scores."""
    if not scores.error.max() < math.sqrt(1 / TINY):  # the scores may have overflowed
        return math.inf
    return weighted_sum(caps, losses(chains, logistic, scores, 1), 12)


def mixture(chains: Chains, caps: Floats, a: Stretches) -> Minorant | None:
    """The plane that multipliers give below the hinge. Those above their caps shrink it."""
    T, K = len(chains.labels), len(chains.cost)
    pull, mass, spent = np.zeros((T + K, K)), np.zeros(T + K), np.zeros(len(caps))
    gains, sizes = np.zeros((2, len(a.weights)))
    if not _mix(chains, a, pull, mass, spent, gains, sizes):
        return None
    most, longest = int(np.diff(a.starts).max(initial=0)), int(a.lengths.max(initial=0))
    error = gamma(2 * most) * mass
    error[T:] = gamma(4 * len(a.labels)) * mass[T:]
    offset, doubt = total(gains - gamma(longest + 2) * sizes)
    share = largest_share(caps, up(spent, most))
    return Minorant(-up(doubt - offset), pull, mass + 2 * error, 2 * error, 0.0, share)


def slopes(chains: Chains, caps: Floats, scores: Floats) -> tuple[Enclosure, Floats]:
    """The slopes of the logistic risk at scores near these, and how near each row of those is.

    The slopes' error is that of a row, in the 1-norm.
    """
    (T, K), lengths = (len(chains.labels), len(chains.cost)), np.diff(chains.starts)
    result, A = np.zeros((T + K, K)), scores[T:]
    moved = _step_error(chains, A) + 32 * UNIT * np.abs(scores[:T]).max(axis=1)
    moved[1:] = np.maximum(moved[1:], moved[:-1])  # a step also handles the row before it
    in_logs = np.zeros(T, bool)

    def run(part: slice) -> Floats:
        own = Chains(chains.starts[part.start : part.stop + 1], chains.labels, chains.cost)
        room, moves = np.empty((2, lengths[part].max(), K)), np.zeros((3, K, K))
        _slopes(own, scores, _factors(A), caps[part], result, in_logs, room, moves)
        return moves

    parts = [part for part in split(len(caps), T * K * K) if part.start < part.stop]
    taken, missed, _ = sum(in_parallel(run, parts), np.zeros((3, K, K)))
    result[T:] = taken - missed
    # A step back multiplies and adds the very numbers that the step forward did, unless it had to
    # go through logarithms.
    steps = gamma(2 * K + 8) + 3 * moved * in_logs
    shares = np.expm1(np.minimum(up(np.add.reduceat(steps, chains.starts[:-1]), T), 1.0))
    error = np.r_[
        2 * np.repeat(shares, lengths) * np.abs(result[:T]).sum(axis=1),
        2 * (shares.max() + gamma(T + K * K)) * (taken + missed).sum(axis=1),
    ]
    underflow = T * K * K * float(caps.max()) * TINY / FAINT
    return Enclosure(result, up(error, K) + underflow), np.r_[
        moved, np.full(K, _step_error(chains, A))
    ]


def tangent(chains: Chains, caps: Floats, scores: Floats) -> Minorant | None:
    """The plane that touches the logistic risk near these scores."""
    scores, K = np.ascontiguousarray(scores), len(chains.cost)
    (gradient, error), moved = slopes(chains, caps, scores)
    if not moved.sum() < 1 / 16:  # only then is a share of a slope at most twice that of ours
        return None
    least = losses(chains, True, Enclosure(scores, moved[:, None]), -1)
    mass, peaks = up(np.abs(gradient).sum(axis=1), K), np.abs(scores).max(axis=1)
    lost = gamma(K) * mass * peaks + error * (peaks + moved) + mass * moved
    terms = caps * (least * (1 - gamma(12)) - TINY), -np.einsum("tk,tk->t", gradient, scores)
    offset, doubt = total(np.concatenate([*terms, -up(lost, 4)]))
    share = 1 - gamma(CAP_ROUNDINGS)
    return Minorant(-up(doubt - offset), -gradient, mass, error, 0.0, share)


def _factors(A: Floats) -> Floats:
    return np.asarray(np.exp(A - A.max()))


def _step_error(chains: Chains, A: Floats) -> float:
    """The rounding of one step, besides what the sizes of its scores and messages add."""
    return float(gamma(2 * len(A) + 32) + 32 * UNIT * (np.abs(A).max() + np.abs(chains.cost).max()))


@strict
def _combine(values: Floats, more: Floats, soft: bool) -> float:
    """The max, or the log-sum-exp, of `values + more`. An empty `more` is zero."""
    peak, rest = -math.inf, 0.0
    for j in range(len(values)):
        peak = max(peak, values[j] + (more[j] if len(more) else 0.0))
    for j in range(len(values) if soft else 0):
        rest += math.exp(values[j] + (more[j] if len(more) else 0.0) - peak)
    return peak + math.log(rest) if soft else peak


@strict
def _step(before: Floats, A: Floats, M: Floats, top: float, after: Floats, sums: Floats) -> None:
    """`after[k] = _combine(before, A[:, k])`. It is soft if M, `exp(A - top)`, is given."""
    K, best = len(A), 0
    for j in range(K):
        best = j if before[j] > before[best] else best
    peak, lowest = before[best], math.inf
    if not len(M):
        for k in range(K):
            after[k] = peak + A[best, k]
            lowest = min(lowest, after[k])
        for j in range(K):
            for k in range(K if before[j] + top > lowest else 0):
                after[k] = max(after[k], before[j] + A[j, k])
        return
    for k in range(K):
        sums[k] = 0.0
    for j in range(K):
        share = math.exp(before[j] - peak)
        for k in range(K):
            sums[k] += share * M[j, k]
    for k in range(K):
        faint = sums[k] < FAINT
        after[k] = _combine(before, A[:, k], True) if faint else math.log(sums[k]) + top + peak


@strict
def _top(A: Floats) -> float:
    top = -math.inf
    for j in range(len(A)):
        top = max(top, _combine(A[j], A[j, :0], False))
    return top


@strict
def _wrong(
    chains: Chains,
    scores: Floats,
    errors: Floats,
    M: Floats,
    fixed: float,
    wrong: Floats,
    doubt: Floats,
    room: Floats,
) -> None:
    """The max or log-sum-exp of each chain's wrong labellings' violations, and its error."""
    y, soft, before, after = chains.labels, len(M) > 0, room[0], room[1]
    A = scores[len(y) :]
    top = _top(A)
    for i in range(len(wrong)):
        doubt[i] = 0.0
        for t in range(chains.starts[i], chains.starts[i + 1]):
            if t == chains.starts[i]:
                for k in range(len(A)):
                    after[k] = 0.0
                after[y[t]], right = -math.inf, 0.0
            else:
                rejoined, old = _combine(before, A[:, y[t]], soft), before[y[t - 1]]
                before[y[t - 1]] = max(old, 0.0) + (math.log1p(math.exp(-abs(old))) if soft else 0)
                _step(before, A, M, top, after, room[2])
                after[y[t]], right = rejoined, A[y[t - 1], y[t]]
            size = 0.0
            for k in range(len(A)):
                before[k] = after[k] + (
                    scores[t, k] - scores[t, y[t]] + chains.cost[y[t], k] - right
                )
                size = max(
                    size, abs(scores[t, k]) + (abs(before[k]) if after[k] > -math.inf else 0)
                )
            doubt[i] += fixed + 2 * errors[t] + 32 * UNIT * size
        wrong[i] = _combine(before, before[:0], soft)


@strict
def _slopes(
    chains: Chains,
    scores: Floats,
    M: Floats,
    caps: Floats,
    result: Floats,
    in_logs: Ints,
    room: Floats,
    moves: Floats,
) -> None:
    """Fill in the positions' slopes, and add up the transitions' in `moves`.

    Those are the wrong transitions taken, and the right ones missed. A right label's slope is minus
    the sum of the others', so that each error is a share of the slope itself.
    """
    y, forward, sums, spare = chains.labels, room[0], room[1], moves[2]
    A = scores[len(y) :]
    K, top = len(A), _top(A)
    for i in range(len(caps)):
        first, length = chains.starts[i], chains.starts[i + 1] - chains.starts[i]
        for t in range(length):
            if t:
                _step(forward[t - 1], A, M, top, forward[t], sums[t])
            for k in range(K):
                own = scores[first + t, k] + chains.cost[y[first + t], k]
                forward[t, k] = own + (forward[t, k] if t else 0.0)
            peak = _combine(forward[t], forward[t, :0], False)
            for k in range(K):
                forward[t, k] -= peak
        in_logs[first + length - 1] = True
        whole = _combine(forward[length - 1], forward[0, :0], True)
        for k in range(K):
            result[first + length - 1, k] = caps[i] * math.exp(forward[length - 1, k] - whole)
        for t in range(length - 1, -1, -1):
            marginal, right = result[first + t], y[first + t]
            if t:
                in_logs[first + t] |= _pairs(forward[t - 1], A, M, sums[t], marginal, spare)
                for j in range(K):
                    for k in range(K):
                        result[first + t - 1, j] += spare[j, k]
                previous = y[first + t - 1]
                spare[previous, right] = missed = 0.0
                for j in range(K):
                    for k in range(K):
                        missed += spare[j, k]
                        moves[0, j, k] += spare[j, k]
                moves[1, previous, right] += missed
            marginal[right] = others = 0.0
            for k in range(K):
                others += marginal[k]
            marginal[right] = -others


@strict
def _pairs(
    before: Floats, A: Floats, M: Floats, sums: Floats, marginal: Floats, out: Floats
) -> bool:
    """`out[j, k]`: the weight of class k here, times the chance of j before. Is a sum faint?"""
    K, faint = len(A), False
    for k in range(K):
        sums[k] = -1.0 if sums[k] < FAINT else 1 / sums[k]
    for j in range(K):
        share = math.exp(before[j])
        for k in range(K):
            out[j, k] = share * M[j, k] * sums[k] * marginal[k]
    for k in range(K):
        if sums[k] < 0:
            whole, faint = _combine(before, A[:, k], True), True
            for j in range(K):
                out[j, k] = math.exp(before[j] + A[j, k] - whole) * marginal[k]
    return faint


@strict
def _mix(
    chains: Chains, a: Stretches, pull: Floats, mass: Floats, spent: Floats, gains: Floats,
    sizes: Floats,
) -> bool:  # fmt: skip
    """Add up the multipliers' pull and costs. False if they are not what they claim to be."""
    y, T, K = chains.labels, len(chains.labels), len(chains.cost)
    end = -1
    for s in range(len(a.firsts)):
        i, first, length, weight = a.examples[s], a.firsts[s], a.lengths[s], 0.0
        if not (0 <= i < len(spent) and length > 0):
            return False
        low, high = chains.starts[i], chains.starts[i + 1]
        if not (max(low, end + (end > low)) <= first <= high - length):
            return False
        end = first + length
        for r in range(a.starts[s], a.starts[s + 1]):
            value, z = a.weights[r], a.offsets[s] + (r - a.starts[s]) * length - first
            if not 0 <= value < math.inf:
                return False
            weight, previous = weight + value, y[max(first - 1, 0)]
            for t in range(first, min(end + 1, high)):
                label = a.labels[z + t] if t < end else y[t]
                if not 0 <= label < K:
                    return False
                if label != y[t]:
                    _move(pull, mass, t, y[t], t, label, value)
                    gains[r] += value * chains.cost[y[t], label]
                    sizes[r] += value * abs(chains.cost[y[t], label])
                if t > low and (label != y[t] or previous != y[t - 1]):
                    _move(pull, mass, T + y[t - 1], y[t], T + previous, label, value)
                previous = label
        spent[i] = max(spent[i], weight)
    return True


@strict
def _move(pull: Floats, mass: Floats, row: int, k: int, other: int, j: int, value: float) -> None:
    """Pull one score up, and another down."""
    pull[row, k] += value
    pull[other, j] -= value
    mass[row] += value
    mass[other] += value
