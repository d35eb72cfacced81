"""The intercept that `solve` picks where many are optimal, in exact arithmetic.

It is the one whose scores at the weighted mean of the data have the least norm. Weights are optimal
when they suit any one set of optimal multipliers, and that holds while certain violations keep
their order. So the choice is a projection on a small polyhedron.
"""

from collections.abc import Iterator
from fractions import Fraction

from ...proofs.rational.classification import ONE, ZERO
from ...proofs.rational.program import Contrast, Example, Program, whole


def projection(
    program: Program, w: list[Fraction], a: list[Fraction], scores: dict[int, Fraction]
) -> Program:
    """The program whose solution is the new scores, when these weights move with their `scores`."""
    (v, unit), (shares, share_unit) = program.violations(w), whole(a)
    # A contrast's rate is its z at the moving weights. Few differ, so they are numbered.
    rates: dict[tuple[Fraction, ...], int] = {(ZERO,) * len(scores): 0}
    least: dict[tuple[int, int], int] = {}  # of `v[high] - v[low]`, for each pair of rates
    for example, own in program.by_example(zip(v, shares, strict=True)):
        kinds = [
            rates.setdefault(tuple(z.get(k, ZERO) for k in scores), len(rates))
            for _, z in example.contrasts
        ]
        entries = [(kind, *entry) for kind, entry in zip(kinds, own, strict=True)]
        for (high, above), (low, below) in _orderings(example, entries, share_unit):
            least[high, low] = min(least.get((high, low), above - below), above - below)
    listed, room = list(rates), dict[tuple[Fraction, ...], int]()
    for (high, low), gap in least.items():
        rate = tuple(down - up for up, down in zip(listed[high], listed[low], strict=True))
        room[rate] = min(room.get(rate, gap), gap)
    contrasts = []
    for rate, gap in room.items():  # rate . (new scores - scores) >= -gap
        now = sum(r * score for r, score in zip(rate, scores.values(), strict=True) if r)
        z = {k: r for k, r in enumerate(rate) if r}
        contrasts += [Contrast(now - Fraction(gap, unit), z)] * bool(z)
    return Program(
        [ZERO] * len(scores), [ONE] * len(scores), [Example("the optimal intercepts", contrasts)]
    )


def _orderings(
    example: Example, entries: list[tuple[int, int, int]], unit: int
) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
    """Pairs of a `(rate, violation)` and another that must not pass it. Rate 0 is a constant."""
    cap, top = example.cap, example.top
    used = [(rate, v) for rate, v, a in entries if a]
    if cap is not None and example.power == 2:  # a square fixes the violations that it counts
        for rate, v in used:
            yield from (((rate, v), (0, v)), ((0, v), (rate, v)))
        level = min(v for _, v in used) if used and len(used) >= top else 0
        yield from (((0, level), (rate, v)) for rate, v, a in entries if not a)
        return
    full = None if cap is None else cap * unit
    open_ = [(rate, v) for rate, v, a in entries if a != full]
    yield from ((high, (0, 0)) for high in used)
    if full is None or sum(a for *_, a in entries) < top * full:
        yield from (((0, 0), low) for low in open_)
    else:
        yield from ((high, low) for high in used for low in open_)
