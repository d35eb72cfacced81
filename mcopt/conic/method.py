"""The predictor-corrector loop."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ..arrays import TINY, Floats
from ..proofs import cones as proofs
from ..proofs.cones import ConeProgram
from .system import System

MOST_STEPS = 200
TO_BOUNDARY = 0.99  # the share of the way there that a step goes
CURVED = 0.9  # the same for a curved cone, and the factor by which its search backs off
SHORTEST = 1e-4  # a step that must be shorter has met rounding, or a problem with no solution
# So short a step, with so much of the residuals left, means that the solution dwarfs the start.
STUCK, EARLY, RESTARTS, WIDER = 2e-2, 0.1, 3, 1e4
ACCURACY, REFINEMENTS = 1e-1, 8  # of a linear solve, relative to its right-hand side
LATE = 1e-2  # a relative gap above which the factor is accurate enough as it is
DARING = 5  # the share of mu to aim at is this power of what the predictor leaves
LEAST_SHARE = 0.02  # of mu to aim at, or some slacks reach rounding long before the others
NEGLIGIBLE = 1e-6  # an objective this far below the first gap counts as that large
LONG_ENOUGH, BOLDER = 0.9, 0.3  # a shorter step tries to go this much further
STALLED = 0.8  # two steps that leave this share of the gap have met rounding
SPREAD = 10  # a product `s y` within this factor of mu counts as central


class Point(NamedTuple):
    """Variables, slacks and multipliers; or a step in them."""

    v: Floats
    s: Floats
    y: Floats

    def moved(self, step: "Point", length: Any = 1.0) -> "Point":
        """The point after a step."""
        return Point(*(x + length * dx for x, dx in zip(self, step, strict=True)))


class InteriorPoint:
    """One run. The objective has this `value` and `slope`, and `A v + s` this `excess` over h.

    `gap` is `s . y`, and `left` the share of the first residuals that remains.
    """

    def __init__(self, system: System) -> None:
        self.system, self.program = system, (program := system.program)
        self.centre, self.At = np.zeros(len(program.h)), program.A.T
        for cones in program.cones:
            self.centre[cones.rows] = cones.centre()
        self.degree = max(float(self.centre @ self.centre), 1.0)  # `s . y` over mu, when central
        self.equations, self.inequalities = np.zeros((2, len(program.h)), bool)
        for cones in program.cones:
            self.equations[cones.rows] = cones.kind == "zero"
            self.inequalities[cones.rows] = cones.kind == "nonneg"
        slack = max(np.abs(program.h).max(initial=0.0), 1.0)
        price = np.abs(program.c).max(initial=0.0) or 1.0
        self.sizes, self.restarts = (slack * system.scale, price), 0
        self._start()

    def _start(self) -> None:
        self._go_to(Point(0 * self.program.c, *(size * self.centre for size in self.sizes)))
        self.left = self.length = 1.0

    def resume(self, v: Floats, y: Floats) -> None:
        """Start from these variables and multipliers instead, if they are inside the cones."""
        program = self.program
        s = np.where(self.equations, 0.0, program.h - program.A @ v)
        insides = (
            cones.contain(x[cones.rows], dual).all()
            for cones in program.cones
            for x, dual in ((s, False), (y, True))
        )
        if all(insides) and (s * y)[self.inequalities].all():
            self._go_to(Point(v, s, y))
            self.left = 0.0

    def _go_to(self, point: Point) -> None:
        (P, c, constant, A, h, _), self.point = self.program, point
        self.slope, self.excess = P @ point.v + c, A @ point.v + point.s - h
        self.value = float(point.v @ (self.slope + c) / 2 + constant)
        self.gap = float(point.s @ point.y)

    def steps(self) -> Iterator[None]:
        """Yield before each step, when the system is factored and `settled` can be called."""
        with suppress(np.linalg.LinAlgError):
            for _ in range(MOST_STEPS):
                self.factor()
                yield
                if not self._step():
                    return

    @np.errstate(all="ignore")
    def _step(self) -> bool:
        point = self.point
        predictor = self._direction(point.y, refinements=0)
        share = max((1 - self._longest(predictor)) ** DARING, LEAST_SHARE)
        mu, e = share * self.gap / self.degree, 0 * point.y
        for scaling in self.system.scalings:
            rows = scaling.cones.rows
            e[rows] = scaling.corrector(predictor.s[rows], predictor.y[rows], mu)
        refinements = REFINEMENTS * (self.gap < LATE * abs(self.value))
        step = self._direction(e, refinements)
        self.length = self._longest(step)
        if self.length < LONG_ENOUGH:  # a few products far from mu may be all that stops it
            e += self._off_centre(point.moved(step, self.length + BOLDER), mu)
            if (length := self._longest(other := self._direction(e, refinements))) > self.length:
                step, self.length = other, length
        if self.length < STUCK and self.left > EARLY and self.restarts < RESTARTS:
            self.sizes, self.restarts = (
                (WIDER * self.sizes[0], WIDER * self.sizes[1]),
                self.restarts + 1,
            )
            self._start()
            return True
        if not self.length > SHORTEST:
            return False
        point = point.moved(step, self.length)
        self._go_to(point._replace(v=self.system.restored(point.v)))
        self.left *= 1 - self.length
        return True

    def _off_centre(self, trial: Point, mu: float) -> Floats:
        """The change of e that brings a trial point's outlying products `s y` back towards mu."""
        products = trial.s * trial.y
        excess = np.minimum(products - np.clip(products, mu / SPREAD, mu * SPREAD), mu * SPREAD)
        return np.where(self.inequalities, excess / self.point.s, 0.0)

    def _flat(self, residuals: tuple[Floats, Floats]) -> Floats:
        return np.concatenate([self.system.reduced(residuals[0]), residuals[1]])

    def _removing(self, dual: Floats, primal: Floats) -> Point:
        """The step, with e = 0, that removes these residuals."""
        dv, excess, dy = self.system.direction(dual, primal)
        return Point(dv, np.where(self.equations, 0.0, -excess), dy)

    def _corrected(
        self, point: Point, refinements: int, enough: float = 0.0, cost: Floats | None = None
    ) -> Point:
        """The nearby point that meets both linear equations, by the step with e = 0.

        Late in a run the factor is wrong in a few directions. So what a solve leaves is solved for
        again, and the results are mixed to leave the least: the method of conjugate residuals.
        Given a `cost` for c, the equation in s is left alone, so that its rounding hides nothing.
        """

        def remaining(point: Point, constants: bool = True) -> tuple[Floats, Floats]:
            P, c, _, A, h, _ = self.program
            slack = A @ point.v + point.s - constants * h if cost is None else np.zeros(len(h))
            return P @ point.v + self.At @ point.y + constants * (
                c if cost is None else cost
            ), slack

        residuals, last = remaining(point), math.inf
        steps: list[tuple[Point, Floats]] = []
        for turn in range(refinements + 1):
            step = self._removing(*residuals)
            if turn:
                left, effect = self._flat(residuals), self._flat(remaining(step, False))
                for earlier, other in steps:
                    share = -(effect @ other) / (other @ other)
                    step, effect = step.moved(earlier, share), effect + share * other
                steps.append((step, effect))
            point = point.moved(step, -(left @ effect) / (effect @ effect + TINY) if turn else 1.0)
            if turn == refinements:
                break
            size = float(np.linalg.norm(self._flat(residuals := remaining(point))))
            if not enough < size < last:
                break
            last = size
        return point

    def _direction(self, e: Floats, refinements: int) -> Point:
        v, s, y = self.point
        start = Point(v, s, np.where(self.equations, y, y - e))
        if not refinements:
            step = self._removing(self.slope + self.At @ start.y, self.excess)
            return step._replace(y=step.y + (start.y - y))
        end = self._corrected(start, refinements, ACCURACY * self.gap / self.degree)
        return end.moved(self.point, -1.0)

    def _longest(self, step: Point) -> float:
        """How much of a step stays well inside every cone."""
        if not all(np.isfinite(part).all() for part in step):
            return 0.0
        length = 1.0
        for cones in sorted(self.program.cones, key=lambda cones: cones.rows.shape[1]):
            for x, dx, dual in ((self.point.s, step.s, False), (self.point.y, step.y, True)):
                if cones.kind == "nonneg":
                    fastest = -(dx.take(cones.rows) / x.take(cones.rows)).min()
                    length = min(length, TO_BOUNDARY / max(fastest, TINY))
                outside = cones if cones.kind not in ("zero", "nonneg") else cones.take(slice(0))
                while len(outside.rows) and length > SHORTEST:
                    tried = x[outside.rows] + length / CURVED * dx[outside.rows]
                    outside = outside.take(~outside.contain(tried, dual))
                    length *= CURVED if len(outside.rows) else 1.0
        return length

    @np.errstate(all="ignore")
    def settled(self) -> Point:
        """The point, moved to meet both equations to rounding. It may have left the cones."""
        return self.dual_corrected(self._corrected(self.point, REFINEMENTS), self.program.c)

    @np.errstate(all="ignore")
    def dual_corrected(self, point: Point, cost: Floats) -> Point:
        """The nearby v and y with `P v + cost + A' y = 0`."""
        return self._corrected(point, 2 * REFINEMENTS, cost=cost)

    def factor(self) -> None:
        """Factor the system at the present point."""
        with np.errstate(all="ignore"):
            self.system.factor(self.point.s, self.point.y, self.gap / self.degree)


def minimised(
    program: ConeProgram, tol: float = 1e-13, start: tuple[Floats, Floats] | None = None
) -> Point:
    """The best feasible point of a small programme, or the last point if there is none.

    A `start` gives variables and multipliers that meet the equations, as another run's do.
    """
    method = InteriorPoint(System(program))
    best, first, gaps = None, method.gap, []
    if start is not None:
        method.resume(*start)
    for _ in method.steps():
        size = abs(method.value) + NEGLIGIBLE * first
        gaps.append(method.gap)
        if best is not None and method.gap > STALLED * max(gaps[-3:]):
            break
        if method.gap <= max(math.sqrt(tol) * size, NEGLIGIBLE**2 * first):
            point = method.point
            is_sound = method.left <= tol and proofs.is_feasible(program, point.v)
            if is_sound or proofs.is_feasible(program, (point := method.settled()).v):
                best = point
            if method.gap <= tol * size * (1 if best is point else NEGLIGIBLE):
                break
    return best or method.point
