"""The problem on a working set, with the other rows' multipliers held."""

from typing import Any, NamedTuple

import numpy as np

from ...arrays import EPSILON, TINY, Floats, Ints
from ...compiled.compiler import inline, kernel
from ...compiled.lanes import LANES, fma, lanes_of, load, splat, store
from ...compiled.pairs import Pairs
from ...compiled.records import Record, record
from ...compiled.terms import spread_origin
from .selection import row_gap

SINGLES = 2 * LANES  # in a vector
FAINT = 1e-20  # a smaller single is taken as zero, so that no product is a slow subnormal


class Block(NamedTuple):
    """Entry r's score for class k is `scores[k, r] + b[k]`. Both end with a zero, for the origin.

    `net` is all rows' pull on each class, which a free intercept must bring to zero.
    """

    pairs: Pairs
    gram: Floats
    diagonal: Floats  # of the Gram matrix before it was centred, which sets its rounding
    targets: Floats
    alpha: Floats
    scores: Floats
    b: Floats
    net: Floats


@record
class Progress(Record):
    """What the loops are told, and what they report."""

    is_free: bool  # whether the intercept is
    mass: float  # of the multipliers outside the working set
    widest: int  # the most pairs in an entry
    rho: float  # by how much a unit of imbalance moves the intercept
    least_rho: float
    laziness: float  # a step that gains less than this share of the usual is skipped
    usual: float  # the mean gain of the last pass's steps
    epoch: int  # the most passes between restarts
    gap: float
    imbalance: float  # the part of the gap that is due to it
    dual: float
    intercept: float
    seed: int
    passes: int  # or exchange steps
    lines: int  # rows whose lines the exchange steps have asked for
    inside: int  # multipliers strictly between their bounds
    work: float  # in the cost model's nanoseconds


@kernel
def centre(gram: Floats, scores: Floats, net: Floats) -> None:
    """Move the feature space's origin to the working set's mean.

    Under balance that changes nothing but the intercept, and removes G's largest eigenvalue. The
    rows must still cancel the imbalance `net`, and the mean's part in that goes into the scores.
    """
    means = np.empty(len(gram))
    for r in range(len(gram)):
        line, total = gram[r], 0.0
        for t in range(len(line)):
            total += line[t]
        means[r] = total / len(gram)
    whole = means.mean()
    for r in range(len(gram)):
        line, own, shift = gram[r], gram[r, r], means[r] - whole
        for t in range(len(line)):
            line[t] -= means[t] + shift
        line[r] = max(line[r], EPSILON * own, TINY)
        for k in range(len(net)):
            scores[k, r] -= net[k] * shift


def narrowed(gram: Floats) -> Any:
    """A large Gram matrix in single precision, in its own memory, with lines padded to vectors."""
    q, width = len(gram), -(-len(gram) // SINGLES) * SINGLES
    singles = aligned(gram.reshape(-1).view(np.float32))[: q * width].reshape(q, width)
    _narrow(gram, singles, np.zeros(width, np.float32))
    return singles


@kernel
def _narrow(gram: Floats, singles: Any, spare: Any) -> None:
    for r in range(len(gram)):
        line, out = gram[r], singles[r]
        for t in range(len(line)):
            spare[t] = line[t] if abs(line[t]) > FAINT else 0.0
        for t in range(len(out)):
            out[t] = spare[t]


def aligned(values: Any) -> Any:
    """These from the first that begins a cache line. A vector across two takes twice as long."""
    return values[-values.ctypes.data % 64 // values.itemsize :]


@inline
def add_line(out: Floats, factor: float, line: Floats) -> None:
    """`out += factor line`, in either precision."""
    n, lanes, f = len(line), lanes_of(line), splat(line.dtype.type(factor))
    whole = n // (2 * lanes) * (2 * lanes)
    for i in range(0, whole, 2 * lanes):
        store(out, i, lanes, fma(f, load(line, i, lanes), load(out, i, lanes)))
        j = i + lanes
        store(out, j, lanes, fma(f, load(line, j, lanes), load(out, j, lanes)))
    for j in range(whole, n, lanes):
        store(out, j, n - j, fma(f, load(line, j, n - j), load(out, j, n - j)))


@inline
def add_contrasts(pairs: Pairs, r: int, changes: Floats, pull: Floats) -> None:
    """`pull += M' changes` for entry r."""
    first = pairs.starts[r]
    for j in range(len(changes)):
        pull[pairs.plus[first + j]] += changes[j]
        pull[pairs.minus[first + j]] -= changes[j]
    spread_origin(pull, pairs.centred)


@inline
def violation(block: Block, r: int, p: int) -> float:
    """That of pair p, which is entry r's."""
    plus, minus, scores = block.pairs.plus[p], block.pairs.minus[p], block.scores
    margin = scores[plus, r] - scores[minus, r] + block.b[plus] - block.b[minus]
    return block.targets[p] - margin  # type: ignore[no-any-return]


@inline
def measure(block: Block, progress: Progress, v: Floats, spare: Floats) -> None:
    """Work out the working set's gap, and count the multipliers that are inside their bounds."""
    pairs, alpha, mass, gap, inside = block.pairs, block.alpha, progress.mass, 0.0, 0
    for value in alpha:
        mass += value
    mass = mass if mass > 0 else 1.0
    for r in range(len(pairs.cap)):
        first, end, cap = pairs.starts[r], pairs.starts[r + 1], pairs.cap[r]
        for p in range(first, end):
            v[p - first] = violation(block, r, p)
            inside += (alpha[p] > 0) & ((alpha[p] < cap) | (pairs.power != 1))
        gap += row_gap(
            v[: end - first], alpha[first:end], cap, pairs.top[r], pairs.power, mass, spare
        )
    imbalance = 0.0
    for k in range(len(block.net) if progress.is_free else 0):
        imbalance += abs(block.net[k]) * (1 + abs(block.b[k]))
    progress.gap, progress.imbalance, progress.inside = gap + imbalance, imbalance, inside


@kernel
def commit(block: Block, places: Ints, alpha: Floats, coef: Floats) -> tuple[Ints, Floats]:
    """Write the working set's multipliers and their pull. Returns the rows that moved, and how."""
    pairs, K, count = block.pairs, len(coef), 0
    moved, changes, pull = (
        np.empty_like(pairs.rows),
        np.empty((len(pairs.rows), K)),
        np.zeros(K + 1),
    )
    for p in range(len(places)):
        alpha.flat[places[p]] = block.alpha[p]
    for r, i in enumerate(pairs.rows):
        add_contrasts(pairs, r, block.alpha[pairs.starts[r] : pairs.starts[r + 1]], pull)
        moved[count], differs = i, False
        for k in range(K):
            changes[count, k], differs = pull[k] - coef[k, i], differs | (pull[k] != coef[k, i])
            coef[k, i], pull[k] = pull[k], 0.0
        count += differs
    return moved[:count], changes[:count]
