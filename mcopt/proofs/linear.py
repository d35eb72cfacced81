"""Linear side constraints, as part of a plane below the risk.

Where `h - A x` is in the cone and the prices are in its dual, `prices . (A x - h) <= 0`. Adding
that to a plane below the risk gives another, on the feasible set.
"""

import numpy as np
from scipy import sparse

from ..arrays import Floats
from .balance import Spares, imbalance
from .cones import ConeProgram
from .norms import radius
from .parts import Minorant, Objective
from .rounding import UNIT, Enclosure, gamma, norm, up


def priced(
    problem: Objective,
    rows: ConeProgram,
    prices: Floats,
    minorant: Minorant,
    V: Enclosure,
    net: Enclosure,
) -> tuple[tuple[Minorant, Enclosure, Enclosure], bool]:
    """The new plane with its pulls, and whether a free intercept is already allowed for.

    That is so if the prices pull on it, since the risk's own pull must then match theirs.
    """
    K, slop = len(net.value), gamma(int(np.count_nonzero(prices)))
    push, size = prices @ rows.A, np.abs(prices) @ abs(rows.A)
    offset = minorant.offset - float(prices @ rows.h)
    offset = -up(up(slop * (np.abs(prices) @ np.abs(rows.h))) - offset + UNIT * abs(offset))
    if not all(cones.contain(prices[cones.rows], dual=True).all() for cones in rows.cones):
        offset = -np.inf
    values = V.value - push[:-K].reshape(V.value.shape), net.value - push[-K:]
    error = V.error + slop * norm(size[None, :-K]) + UNIT * norm(values[0])
    net = Enclosure(values[1], up(net.error + (slop * size[-K:] + UNIT * abs(values[1])).sum(), K))
    if balanced := problem.intercept == "free" and bool(size[-K:].any()):
        left, length = imbalance(net), norm(values[0]) + radius(Enclosure(values[0], error))
        plane = left, offset, length
        if not np.isfinite(sum(plane)):
            return (minorant._replace(offset=-np.inf), V, net), True
        moved, lowered, shrunk = _spares(problem, rows, *plane).cost(left, offset)
        error, offset = error + moved + shrunk * length, -up(lowered - offset)
    return (minorant._replace(offset=offset), Enclosure(values[0], up(error)), net), balanced


def _spares(
    problem: Objective, rows: ConeProgram, net: float, offset: float, mass: float
) -> Spares:
    """The risk's; and this plane with a further price on a row, so large that it dwarfs its net."""
    equations = [cones.rows[:, 0] for cones in rows.cones if cones.kind == "zero"]
    A = sparse.vstack([rows.A, *(-rows.A[some] for some in equations)], "csr")
    h = np.concatenate([rows.h, *(-rows.h[some] for some in equations)])
    own, K = problem.risk.spares, problem.risk.spares.nets.shape[1]
    some = np.flatnonzero(lengths := abs(A[:, -K:]).sum(axis=1))
    A, h, prices = A[some], h[some], net / UNIT / lengths[some]
    masses = own.masses * problem.features.norms.max(), mass + prices * abs(A).sum(axis=1)
    return Spares(
        np.vstack([own.nets, -prices[:, None] * A[:, -K:].toarray()]),
        np.append(own.errors, np.full(len(h), 3 * net)),
        np.append(own.offsets, -up(up(prices * h) - offset)),
        up(np.concatenate(masses), A.shape[1]),
    )
