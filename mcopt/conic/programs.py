"""Cone programmes made from others."""

import numpy as np
from scipy import sparse

from ..arrays import Floats, Ints
from ..proofs.cones import ConeProgram, sizes
from .scalings import LONG


def substituted(program: ConeProgram, M: sparse.csr_array, v0: Floats | None = None) -> ConeProgram:
    """The programme in x, where `v = M x + v0`."""
    P, c, constant, A, h, cones = program
    if v0 is not None:
        c, constant, h = c + P @ v0, constant + v0 @ (c + P @ v0 / 2), h - A @ v0
    half = (M.T @ P @ M).tocsr() / 2  # the proofs need P to be symmetric in its last digits too
    return ConeProgram(half + half.T, c @ M, float(constant), (A @ M).tocsr(), h, cones)


def renumbered(program: ConeProgram, places: Ints, size: int) -> ConeProgram:
    """The programme in `size` variables, among which its own have these places."""

    def moved(M: sparse.csr_array) -> sparse.csr_array:
        return sparse.csr_array(
            (M.data, places[M.indices], M.indptr), (M.shape[0], size), copy=True
        )

    P, c = moved(moved(program.P).T.tocsr()), np.zeros(size)
    c[places] = program.c
    return program._replace(P=P, c=c, A=moved(program.A))


def with_fixed(program: ConeProgram, leading: Floats, room: float) -> ConeProgram:
    """The programme in the other variables, when the leading ones are within `room` of these.

    A negative `room` tightens each cone that has another variable in it.
    """
    size, count = len(program.c), len(leading)
    rest, v = (
        sparse.eye_array(size, size - count, k=-count, format="csr"),
        np.pad(leading, (0, size - count)),
    )
    usual = np.pad(leading, (0, size - count), constant_values=np.abs(leading).mean() * (room < 0))
    inner, slack = substituted(program, rest, v), abs(program.A) @ sizes(program, usual)
    slack *= abs(room)
    fixed = np.diff(inner.A.indptr) == 0
    for cones in inner.cones:
        signs = np.where(fixed[cones.rows].all(axis=1), 1.0, np.sign(room))
        inner.h[cones.rows] += (signs * slack[cones.rows].max(axis=1))[:, None] * cones.centre()
    equations = [cones.rows[fixed[cones.rows]] for cones in inner.cones if cones.kind == "zero"]
    inner.h[np.concatenate([np.empty(0, np.int64), *equations])] = 0.0  # the checker sees to these
    return inner


def scaled(program: ConeProgram, factor: float) -> ConeProgram:
    """The programme with its objective multiplied."""
    P, c, constant, *_ = program
    return program._replace(P=factor * P, c=factor * c, constant=factor * constant)


def added(programs: list[ConeProgram]) -> ConeProgram:
    """The sum of programmes in the same variables, under all their constraints in turn."""
    P, c, constants, A, h, groups = zip(*programs, strict=True)
    starts = np.cumsum([0, *map(len, h)])
    cones = [
        one._replace(rows=one.rows + start)
        for group, start in zip(groups, starts, strict=False)
        for one in group
    ]
    stacked = sparse.vstack(A, format="csr")
    return ConeProgram(sum(P), np.sum(c, 0), sum(constants), stacked, np.concatenate(h), cones)


def definitions(program: ConeProgram, n_kept: int) -> tuple[sparse.csr_array, Floats, Ints]:
    """M and v0 that remove the variables which only name a square's argument; and their rows.

    The first `n_kept` variables stay.
    """
    A, size = program.A.tocsc(), len(program.c)
    equations = [cones.rows[:, 0] for cones in program.cones if cones.kind == "zero"]
    short = np.diff(program.A.indptr) <= LONG
    named = np.flatnonzero((np.diff(A.indptr) == 1) & (program.P.diagonal() > 0))
    rows = A.indices[A.indptr[named]]
    usable = (named >= n_kept) & np.isin(rows, np.concatenate([[], *equations])) & short[rows]
    rows, first = np.unique(rows[usable], return_index=True)
    named = named[usable][first]
    solving = sparse.csr_array((1 / A.data[A.indptr[named]], (named, rows)), (size, A.shape[0]))
    M = (sparse.eye_array(size) - solving @ program.A).tocsc()
    return M[:, np.delete(np.arange(size), named)].tocsr(), solving @ program.h, rows


def without(program: ConeProgram, equations: Ints) -> ConeProgram:
    """The programme without these rows."""
    kept = np.ones(len(program.h), bool)
    kept[equations] = False
    numbers, groups = np.cumsum(kept) - 1, (c.take(kept[c.rows[:, 0]]) for c in program.cones)
    cones = [group._replace(rows=numbers[group.rows]) for group in groups if len(group.rows)]
    return program._replace(A=program.A[kept], h=program.h[kept], cones=cones)
