"""Bounds on the risk of lists of candidates.

Each row has one score, and its *violation* is its cost, plus its score less the right row's. An
example's loss is the max, or the log-sum-exp, of its violations. So it is a row of `contrasts`
with any number of them, and has the same bounds.
"""

import math

import numpy as np

from ..arrays import Floats, Ints
from ..compiled.compiler import strict
from .contrasts import CAP_ROUNDINGS, entropy
from .parts import Minorant
from .rounding import TINY, UNIT, Enclosure, gamma, total, up


def weighted_sum(caps: Floats, losses: Floats, roundings: int) -> float:
    """A number above the risk, from losses that are each at most so many roundings too low."""
    if math.isinf(caps[0]):
        return math.inf if losses.any() else 0.0
    risk = sum(total(caps * losses)) + TINY * float(caps.sum())
    return float(up(risk, roundings + 2 + CAP_ROUNDINGS))


def largest_share(caps: Floats, spent: Floats) -> float:
    """The most by which multipliers may be scaled, if each example's sum to at most `spent`."""
    excess = up(float((spent / caps).max()), 1 + CAP_ROUNDINGS)
    return math.inf if math.isinf(caps[0]) else 1 / max(excess, 1.0)


def losses(starts: Ints, right: Ints, violations: Floats, logistic: bool) -> Floats:
    """Each example's loss. The right rows' violations must be 0."""
    peaks = np.maximum.reduceat(violations, starts[:-1])
    if not logistic:
        return peaks
    terms = np.exp(violations - np.repeat(peaks, np.diff(starts)))
    terms[right] = 0.0
    rest = np.add.reduceat(terms, starts[:-1])
    return np.where(peaks > 0, peaks + np.log(np.exp(-peaks) + rest), np.log1p(rest))


def upper(
    starts: Ints, right: Ints, cost: Floats, logistic: bool, caps: Floats, scores: Enclosure
) -> float:
    """A number above the risk of all the enclosed scores."""
    values, counts = scores.value[:, 0], np.diff(starts)
    doubt = scores.error[:, 0] * (1 + 8 * UNIT) + 4 * UNIT * np.abs(values)
    violations = cost + ((values + doubt) - np.repeat((values - doubt)[right], counts))
    violations += 4 * UNIT * np.abs(cost)
    violations[right] = 0.0
    return weighted_sum(caps, losses(starts, right, violations, logistic), 2 * counts.max() + 8)


def minorant(
    starts: Ints, right: Ints, cost: Floats, logistic: bool, caps: Floats, a: Floats
) -> Minorant | None:
    """The plane that a multiplier on each row gives. The right rows' must be 0."""
    if not ((a >= 0) & (a < math.inf)).all() or a[right].any():
        return None
    slop = gamma(2 * int(np.diff(starts).max()) + 8)
    spent, prices = np.add.reduceat(a, starts[:-1]), np.zeros(len(caps))
    most = spent * (1 + 2 * slop)
    if logistic:
        _prices(starts, a, spent, np.maximum(caps, most), slop, prices)
    gains = np.add.reduceat(a * (cost - slop * np.abs(cost)), starts[:-1]) - prices
    offset, doubt = total(gains - TINY * (1 + 1 / caps))
    pull, error = -a, np.zeros(len(a))
    pull[right], error[right] = spent, slop * spent
    share = largest_share(caps, most)
    return Minorant(-up(doubt - offset), pull[:, None], np.abs(pull), error, 0.0, share)


@strict
def _prices(starts: Ints, a: Floats, spent: Floats, caps: Floats, slop: float, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = entropy(a[starts[i] : starts[i + 1]], spent[i], caps[i], slop)
