"""A solution in floating point, to start from. A poor one costs pivots, and nothing else."""

from contextlib import suppress
from typing import Any, NamedTuple

import clarabel
import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse

from ...arrays import Floats
from .quadratic import Quadratic

TOLERANCE = 1e-14  # Clarabel goes on until rounding stops it
SHARP = 1e-12  # a relative gap that tells the tight constraints from the rest
# Clarabel can stall on one of these and not the next, and a wrong guess costs many solves' time.
ATTEMPTS: list[dict[str, Any]] = [{}, {"equilibrate_enable": False}, {"max_step_fraction": 0.9}]
TINY = 1e-30


class Guess(NamedTuple):
    """Variables, and for each constraint a positive multiplier if it is `tight`, or else room."""

    x: Floats
    tight: NDArray[np.bool_]
    sizes: Floats


def blind(qp: Quadratic) -> Guess:
    """The origin, with no constraint tight."""
    return Guess(np.zeros(len(qp.price)), np.zeros(len(qp.rows), bool), np.ones(len(qp.rows)))


def guess(qp: Quadratic, vertex: bool) -> Guess:
    """An interior-point solution, or else a few constraints that seem to conflict."""
    starts = np.cumsum([0, *map(len, qp.rows)])
    values = np.array([float(value) for row in qp.rows for value in row.values()])
    columns = np.array([k for row in qp.rows for k in row], int)
    G = sparse.csr_array((values, columns, starts), (len(qp.rows), len(qp.price)))
    h, q, c = (np.array(list(map(float, part))) for part in (qp.bounds, qp.curvature, qp.price))
    unit = c.max() or q.max() or 1.0  # Clarabel's tolerances are absolute for an objective below 1
    q, c = q / unit, c / unit

    # Clarabel scales a column by at most 1e4, which is too little for a timestamp.
    scales = 1 / np.maximum(abs(G).max(axis=0).toarray(), 1.0)
    found = _interior_point(q * scales**2, c * scales, G @ sparse.diags_array(scales), h)
    x, a, room = scales * found.x, np.array(found.z), np.array(found.s)

    if "Solved" not in str(found.status) and (mixture := _conflict(G, h)) is not None:
        return Guess(np.zeros(len(c)), mixture > 0, np.where(mixture > 0, mixture, 1.0))
    if not np.isfinite([x.sum(), a.sum(), room.sum()]).all():
        return blind(qp)
    tight = a > room * a.max()
    if vertex and tight.any():  # as few multipliers as will do
        with suppress(RuntimeError):
            a[tight] = optimize.nnls(G[tight].toarray().T, q * x + c)[0]
    return Guess(x, tight, np.maximum(np.where(tight, a * unit, room), TINY))


def _interior_point(q: Floats, c: Floats, G: sparse.csr_array, h: Floats) -> Any:
    """Clarabel's first sharp answer, or else its best."""
    data = sparse.diags_array(q, format="csc"), c, -G.tocsc(), -h
    answers = []
    for options in ATTEMPTS:
        settings = clarabel.DefaultSettings()
        settings.verbose, settings.max_threads = False, 1
        settings.tol_gap_abs, settings.tol_gap_rel, settings.tol_feas = 0.0, TOLERANCE, TOLERANCE
        for name, value in options.items():
            setattr(settings, name, value)
        found = clarabel.DefaultSolver(*data, [clarabel.NonnegativeConeT(len(h))], settings).solve()
        gap = np.dot(found.z, found.s) if "Solved" in str(found.status) else np.inf
        if "Infeasible" in str(found.status) or gap <= SHARP * abs(found.obj_val):
            return found
        answers.append((gap, found))
    return min(answers, key=lambda answer: answer[0])[1]


def _conflict(G: sparse.csr_array, h: Floats) -> Floats | None:
    """A vertex of the mixtures a >= 0 with `G'a = 0` and `h'a = 1`, if there is any."""
    equations, sides = sparse.vstack([G.T, h[None]]), np.r_[np.zeros(G.shape[1]), 1.0]
    mixture: Floats | None = optimize.linprog(np.zeros(len(h)), A_eq=equations, b_eq=sides).x
    return mixture
