"""Linear side constraints, as part of a plane below the risk.

Where `h - A x` is in the cone and the prices are in its dual, `prices . (A x - h) <= 0`. Adding
that to a plane below the risk gives another, on the feasible set.
"""

import numpy as np

from ..arrays import Floats
from .cones import ConeProgram, padded, unresolved
from .parts import Minorant
from .rounding import UNIT, Enclosure, gamma, norm, up


def priced(
    rows: ConeProgram,
    prices: Floats,
    minorant: Minorant,
    V: Enclosure,
    net: Enclosure,
    b: Floats | None,
) -> tuple[tuple[Minorant, Enclosure, Enclosure], bool]:
    """The new plane with its pulls, and whether a free intercept, near `b`, is already allowed for.

    That is so if the prices pull on it: balance is then an equation that can hold only to rounding.
    """
    K, slop = len(net.value), gamma(int(np.count_nonzero(prices)))
    push, size = prices @ rows.A, np.abs(prices) @ abs(rows.A)
    offset = minorant.offset - prices @ rows.h
    lost = slop * (np.abs(prices) @ np.abs(rows.h))
    if not all(cones.contain(prices[cones.rows], dual=True).all() for cones in rows.cones):
        lost = np.inf
    values = V.value - push[:-K].reshape(V.value.shape), net.value - push[-K:]
    V = Enclosure(values[0], up(V.error + slop * norm(size[None, :-K]) + UNIT * norm(values[0])))
    balanced = b is not None and bool(size[-K:].any())
    if b is not None and balanced:
        lost += unresolved(values[1], size[-K:] + np.abs(minorant.pull).sum(axis=0), padded(b) + 1)
    net = Enclosure(values[1], up(net.error + slop * size[-K:] + UNIT * np.abs(values[1])))
    return (minorant._replace(offset=-up(up(lost) - offset + UNIT * abs(offset))), V, net), balanced
