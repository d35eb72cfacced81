"""A cone programme, the form that cvxpy gives to any convex problem:

    minimise  v' P v / 2 + c . v + constant    subject to   h - A v  in  K

Any v that meets the constraints gives an upper bound, and `cone_duals` has the lower one.

Doubles can seldom meet an equation. But if it has a variable that no other equation has, an exact
solution lies near v, and the bound is for a box that holds it. What is still not provably met must
be met to the rounding of its terms. The bound is then for constraints loosened by that much.
"""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Ints
from .rounding import UNIT, gamma, total, up

ROUNDING = 256 * UNIT  # a sum this small beside its terms counts as zero
SURCHARGE = 10  # a miss is charged at this many times its multiplier, to be on the safe side


class Cones(NamedTuple):
    """Cones of one kind and size. Line i of `rows` holds the rows of A that make up the i-th.

    "soc" is `|s[1:]| <= s[0]`. "psd" lists a triangle, with sqrt(2) on the entries off its
    diagonal. "exp" is `s[1] exp(s[0] / s[1]) <= s[2]`, and "pow" `|s[2]| <= s[0]^a s[1]^(1 - a)`.
    """

    kind: Literal["zero", "nonneg", "soc", "psd", "exp", "pow"]
    rows: Ints
    a: Floats = np.empty(0)

    def take(self, some: Any) -> "Cones":
        """Some of these cones."""
        return Cones(self.kind, self.rows[some], self.a[some] if len(self.a) else self.a)

    def centre(self) -> Floats:
        """A point deep inside both each cone and its dual."""
        if self.kind == "psd":
            return triangles(np.eye(squares(self.rows[:1]).shape[1])[None])
        if self.kind == "exp":  # where the barrier's gradient is minus the point
            return np.array([[-0.8278383990656786, 0.8051020015847954, 1.290927709856958]])
        if self.kind == "pow":
            return np.sqrt(np.column_stack([1 + self.a, 2 - self.a, 0 * self.a]))
        return np.eye(1, self.rows.shape[1]) * (self.kind != "zero")

    @property
    def depth(self) -> float:
        """A ball of radius 1 / this about the centre is inside each cone and its dual."""
        return 4.0 if self.kind in ("exp", "pow") else 1.5

    @np.errstate(all="ignore")
    def contain(self, s: Floats, dual: bool = False) -> NDArray[np.bool_]:
        """Whether each line of s is in its cone or its dual, to the last digits of its entries."""
        if dual and self.kind == "exp":  # each dual cone is a linear image of its cone
            s = np.column_stack([s[:, 0] - s[:, 1], -s[:, 0], s[:, 2]])
        elif dual and self.kind == "pow":
            s = s / np.column_stack([self.a, 1 - self.a, np.ones(len(s))])
        match self.kind:
            case "zero":
                inside = np.isfinite(s[:, 0]) if dual else s[:, 0] == 0
            case "nonneg":
                inside = s[:, 0] >= 0
            case "soc":
                inside = np.sqrt(np.einsum("ij,ij->i", s[:, 1:], s[:, 1:])) <= s[:, 0]
            case "psd":
                values = np.linalg.eigvalsh(squares(s))
                inside = values[:, 0] >= gamma(values.shape[1]) * values[:, -1]
            case "exp":
                inside = (s[:, 1] > 0) & (s[:, 0] <= s[:, 1] * np.log(s[:, 2] / s[:, 1]))
                inside |= ~s.any(axis=1)
            case "pow":
                inside = np.abs(s[:, 2]) <= s[:, 0] ** self.a * s[:, 1] ** (1 - self.a)
        return np.asarray(inside)

    def has_margin(self, y: Floats, margins: Floats) -> NDArray[np.bool_]:
        """Whether `y . s >= |margins * s|` throughout each cone, whatever y's last digits are."""
        margin = margins.max(axis=1, keepdims=True)
        if self.kind in ("zero", "nonneg"):
            return np.asarray((margin <= y * (1 - gamma(0)))[:, 0] | (self.kind == "zero"))
        depth = self.depth * (margin + gamma(y.shape[1]) * np.abs(y).sum(axis=1, keepdims=True))
        return np.asarray(self.contain(y - depth * self.centre(), dual=True) | (depth[:, 0] == 0))


def squares(lines: NDArray[Any]) -> Floats:
    """The symmetric matrices whose triangles these are."""
    size = math.isqrt(2 * lines.shape[1])
    i, j = np.triu_indices(size)
    matrices = np.empty((len(lines), size, size))
    matrices[:, i, j] = matrices[:, j, i] = lines / np.where(i == j, 1.0, math.sqrt(2))
    return matrices


def triangles(matrices: Floats) -> Floats:
    """The inverse of `squares`."""
    i, j = np.triu_indices(matrices.shape[1])
    return np.asarray(matrices[:, i, j] * np.where(i == j, 1.0, math.sqrt(2)))


class ConeProgram(NamedTuple):
    """The programme above. P and A are CSR arrays, and P is exactly symmetric."""

    P: Any
    c: Floats
    constant: float
    A: Any
    h: Floats
    cones: list[Cones]


def is_feasible(program: ConeProgram, v: Floats, error: Any = 0.0) -> bool:
    """Whether v meets the constraints to rounding, if its entries are known to within `error`."""
    if not np.isfinite(v).all():
        return False
    slack = program.h - program.A @ v
    allowed = ROUNDING * np.abs(program.h) + abs(program.A) @ (ROUNDING * sizes(program, v) + error)
    for cones in program.cones:
        s, room = slack[cones.rows], allowed[cones.rows].max(axis=1, keepdims=True)
        met = (
            np.abs(s) <= room if cones.kind == "zero" else cones.contain(s + room * cones.centre())
        )
        if not met.all():
            return False
    return True


def sizes(program: ConeProgram, v: Floats) -> Floats:
    """`padded(v)`, among the variables that are in any constraint."""
    used, result = np.bincount(program.A.indices, minlength=len(v)) > 0, np.abs(v)
    result[used] = padded(v[used])
    return result


def upper_bound(program: ConeProgram, v: Floats, y: Floats, error: Floats) -> float:
    """A number above the objective at some feasible point; infinite if none is near v.

    Its first variables are given, and are within `error` of v's.
    """
    error, solved = _widened(program, v, error)
    misses = _misses(program, v, error) * ~solved
    if misses.any() and not is_feasible(
        program, v, np.minimum(error, ROUNDING * sizes(program, v))
    ):
        return math.inf
    doubt = error + gamma(_width(program.P) + 4) * np.abs(v)
    value, lost = total(np.append(v * (program.P @ v / 2 + program.c), program.constant))
    slopes = abs(program.P) @ (np.abs(v) + doubt) + np.abs(program.c)
    lost += SURCHARGE * float(padded(y) @ misses)
    bound = float(up(value + up(lost + slopes @ doubt + 4 * UNIT * abs(program.constant), len(v))))
    return bound if math.isfinite(bound) else math.inf


def _widened(program: ConeProgram, v: Floats, given: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """A radius for each variable, within which some equations hold exactly; and which they are."""
    error, solved = np.pad(given, (0, len(v) - len(given))), np.zeros(len(program.h), bool)
    equations = [cones.rows[:, 0] for cones in program.cones if cones.kind == "zero"]
    if not equations:
        return error, solved
    numbers = np.concatenate(equations)
    E = program.A[numbers].tocoo()
    private = (np.bincount(E.col)[E.col] == 1) & (E.col >= len(given)) & (E.data != 0)
    rows, columns, slopes = numbers[E.row[private]], E.col[private], np.abs(E.data[private])
    order = np.argsort(-slopes * np.abs(v[columns]))  # the largest is furthest from any bound at 0
    chosen = order[np.unique(rows[order], return_index=True)[1]]
    error[columns[chosen]] = up(_misses(program, v, error)[rows[chosen]] / slopes[chosen], 4)
    solved[rows[chosen]] = True
    return error, solved


def _misses(program: ConeProgram, v: Floats, error: Floats) -> Floats:
    """By how much a point within `error` of v may miss each row: 0 where it is provably inside."""
    A, h = abs(program.A), program.h
    slack, misses = h - program.A @ v, np.zeros(len(h))
    doubt = UNIT * (np.diff(A.indptr) + 2) * (A @ np.abs(v) + np.abs(h)) + A @ error
    for cones in program.cones:
        s, off = slack[cones.rows], doubt[cones.rows]
        if cones.kind in ("zero", "nonneg"):
            misses[cones.rows] = off + np.abs(s) if cones.kind == "zero" else np.maximum(off - s, 0)
            continue
        depth = cones.depth * off.sum(axis=1, keepdims=True)
        inside = cones.contain(s - depth * cones.centre())
        misses[cones.rows] = ~inside[:, None] * (depth + ROUNDING * np.abs(s).max(1, keepdims=True))
    return misses


def padded(x: Floats) -> Floats:
    """The size of each entry, plus the mean size: a zero is known only as well as the rest."""
    sizes = np.abs(x)
    return np.asarray(sizes + sizes.sum() / max(len(x), 1))


def _width(matrix: Any) -> int:
    return int(np.diff(matrix.indptr).max(initial=0))
