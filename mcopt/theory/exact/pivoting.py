"""From a guess to the exact solution of a quadratic program, by parametric principal pivoting.

Let y hold the variables and then the multipliers. The optimality conditions are `s = M y + p`, with
s = 0 for a variable, and `y, s >= 0` and `y s = 0` for a constraint. A basis is a set of places
with s = 0 that fixes their y, when the other y are 0.

The guess meets these conditions exactly for another p. Move that p to the true one along a line:
the solution moves on a line too, until an entry reaches 0 and the basis changes. M is positive
semidefinite, so this never turns back, and it ends at the solution or at a proof that there is
none. The guess is perturbed at random, so that ties wait until the end, where they do no harm.

In a degenerate problem more is tight than fits in a basis. Those y are `held` where the guess has
them, with s = 0, until that fails. So from a good guess the first basis is usually the last.
"""

import math
import random
from typing import NamedTuple

from flint import fmpq

from .elimination import Equations, dot
from .guess import Guess
from .quadratic import ONE, ZERO, Quadratic, Row, rational

NOISE = 64, 30  # random bits in the perturbation, and the leading bits of the guess that it spares
FAINT = 1e-5  # of the largest. Where y and s both tend to 0, a guess has the root of its gap


class Answer(NamedTuple):
    """Optimal variables and multipliers; or None, and multipliers that prove a conflict."""

    x: list[fmpq] | None
    multipliers: list[fmpq]


class Point(NamedTuple):
    """y and s, both times a positive `unit`. Entries that are left out are 0."""

    y: Row
    s: Row
    unit: fmpq


def solution(qp: Quadratic, guess: Guess, vertex: bool) -> Answer:
    """Solve exactly. For a `vertex`, which has the simplest fractions, what is held fades to 0."""
    path = _Path(qp, guess)
    # Slacks may keep their long fractions, which nobody sees. A faint multiplier is likely to be 0.
    faint = math.inf if vertex else FAINT * guess.sizes.max(where=guess.tight, initial=0)
    fading = {j for j, size in enumerate(guess.sizes, path.n) if size < faint}
    fading.update(range(qp.n_weights * vertex))
    while True:
        equations = Equations(path.M, sorted(path.basis), qp.n_weights)
        kept = {j: y for j, y in path.held.items() if j not in fading}
        end = path.point(equations, path.goal, kept)
        wrong = path.falling(end)
        if not wrong:
            return path.answer(end.y, end.unit, feasible=True)
        start = path.point(equations, path.origin, path.held)
        # Up to a factor, the points of the line are `start + step * end`.
        steps = {k: -path.watched(start, k) / path.watched(end, k) for k in wrong}
        step = steps[j := min(steps, key=steps.__getitem__)]
        ray = path.ray(equations, j, down=path.watched(end, j) > 0)
        if path.watched(ray, j):
            path.pivot(j)
            continue
        # p cannot move yet. The solution slides along the ray, until another entry stops it.
        stops = [
            (-(path.watched(start, k) + step * path.watched(end, k)) / path.watched(ray, k), k)
            for k in path.falling(ray)
        ]
        if j >= path.n and ray.y.get(j, ZERO) < 0:  # a held multiplier, on its way to 0
            stops.append((-(start.y[j] + step * end.y.get(j, ZERO)) / ray.y[j], j))
        if not stops:
            return path.answer(ray.y, ray.unit, feasible=False)
        path.pivot(j)
        path.pivot(min(stops)[1])


class _Path:
    """The conditions, with p at its `origin` and its `goal`, and the current basis."""

    def __init__(self, qp: Quadratic, guess: Guess) -> None:
        self.n = n = len(qp.price)
        self.M: list[Row] = [{k: q} if q else {} for k, q in enumerate(qp.curvature)] + qp.rows
        for j, row in enumerate(qp.rows, n):
            for k, value in row.items():
                self.M[k][j] = -value
        self.goal = qp.price + [-bound for bound in qp.bounds]

        rng, (bits, spared) = random.Random(0), NOISE
        y = dict(enumerate(map(rational, guess.x.tolist())))
        s: Row = {}
        for j, (tight, size) in enumerate(zip(guess.tight, guess.sizes.tolist(), strict=True), n):
            noise = fmpq(rng.getrandbits(bits), 2 ** (bits + spared))
            (y if tight else s)[j] = rational(size) * (1 + noise)
        self.origin = [s.get(j, ZERO) - dot(row, y) for j, row in enumerate(self.M)]
        # The largest go in the basis, where they can take a correction without changing sign.
        order = sorted(y, key=lambda j: -abs(float(y[j])))
        self.basis = set(Equations(self.M, order, qp.n_weights).basis())
        self.held = {j: value for j, value in y.items() if j not in self.basis}

    def point(self, equations: Equations, p: list[fmpq], fixed: Row) -> Point:
        """The solution of the basis for this p, with some other y at fixed values."""
        y, unit = equations.solve({i: -p[i] - dot(self.M[i], fixed) for i in self.basis})
        y = {j: value for j, value in y.items() if value}
        y |= {j: value * unit for j, value in fixed.items()}
        s = {j: dot(row, y) + p[j] * unit for j, row in enumerate(self.M) if j not in self.basis}
        return Point(y, s, fmpq(unit))

    def ray(self, equations: Equations, j: int, down: bool) -> Point:
        """The change for a unit of the entry at j that the basis fixes: its s, or else its y."""
        p = [ZERO] * len(self.M)
        if j not in self.basis:
            return self.point(equations, p, {j: -ONE if down else ONE})
        p[j] = -ONE
        return self.point(equations, p, {})

    def watched(self, point: Point, j: int) -> fmpq:
        """The entry at j that the basis does not fix."""
        return (point.y if j in self.basis else point.s).get(j, ZERO)

    def falling(self, point: Point) -> list[int]:
        """The places whose watched entry is negative and must not be, or is held and not 0."""
        held = [j for j in reversed(self.held) if point.s[j]]  # a conflict shows in the last
        constraints = (j for j in range(self.n, len(self.M)) if j not in self.held)
        return held + [j for j in constraints if self.watched(point, j) < 0]

    def pivot(self, j: int) -> None:
        """Move j into the basis, or out of it."""
        self.basis ^= {j}
        self.held.pop(j, None)

    def answer(self, y: Row, unit: fmpq, feasible: bool) -> Answer:
        """The variables and the multipliers in y."""
        values = [y.get(j, ZERO) / unit for j in range(len(self.M))]
        return Answer(values[: self.n] if feasible else None, values[self.n :])
