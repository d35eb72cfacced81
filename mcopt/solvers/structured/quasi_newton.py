"""The logistic loss: L-BFGS, on a compiled forward-backward pass."""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from ...arrays import TINY, Floats
from ...compiled import costs
from ...compiled.compiler import bare_kernel
from ...compiled.rows import Rows
from ...compiled.scores import block_add
from ...compiled.structures import Examples, Room, backward_pass, factors, fill_scores, forward_pass
from ...compiled.threads import in_parallel, split, total_of
from ...problems.penalties import square
from ..protocol import Iterate, Run, Step, trace
from .design import Design
from .goal import Goal

MEMORY = 8, 100  # the fewest and the most steps to remember
READING = 20.0  # a gradient's work for each number that is remembered of a step: ten times its own
CURVATURE = 0.005  # what scaling takes for a row's `p (1 - p)`, summed over its classes
DESCENT, FLATTER = 1e-4, 0.9  # Wolfe's two conditions
TRIALS = 40  # of a step's length, after which only rounding is left
PATIENCE = 200  # iterations without a lower objective or gap, which mean the same


class Point(NamedTuple):
    """A state, the objective there, and its gradient."""

    state: Floats
    value: float
    gradient: Floats


class Memory:
    """The last steps s and changes of gradient y, scaled so that `s . y = 1`.

    It keeps as many as can be read for a share of a gradient's `work`, so a small problem has all
    but the full BFGS method. If that is the fewest, it saves time with single precision. The
    two-loop recursion is two triangular solves on inner products.
    """

    def __init__(self, size: int, work: float) -> None:
        self.most = int(np.clip((work + 10 * costs.CALL) / (READING * size), *MEMORY))
        self.kind = np.float32 if self.most == MEMORY[0] else np.float64
        self.vectors = np.zeros((1 + 2 * self.most, size), self.kind)  # the gradient, s, y, s, ...
        self.products = np.zeros((len(self.vectors), len(self.vectors)))
        self.places: list[int] = []  # of each s, the oldest first
        self.parts = split(size, self.vectors.size)

    def add(self, step: Floats, change: Floats) -> None:
        """Remember a step, in place of the oldest."""
        if (curve := float(step @ change)) > 0:
            s = self.places.pop(0) if len(self.places) == self.most else 2 * len(self.places) + 1
            self.places.append(s)
            np.multiply(step, curve**-0.5, out=self.vectors[s], casting="same_kind")
            self._store(s + 1, change, curve**-0.5)

    def _store(self, place: int, vector: Floats, factor: float) -> None:
        own, used = self.vectors[place], self.vectors[: 2 * len(self.places) + 1]
        np.multiply(vector, factor, out=own, casting="same_kind")
        products = total_of(lambda part: used[:, part] @ own[part], self.parts)
        self.products[place, : len(used)] = self.products[: len(used), place] = products

    def direction(self, gradient: Floats) -> Floats:
        """Minus the gradient, times the inverse Hessian that the steps suggest."""
        if not self.places:
            return -gradient
        size = math.sqrt(square(gradient)) + TINY
        self._store(0, gradient, 1 / size)
        G, s, y = self.products, np.array(self.places), np.array(self.places) + 1
        solve = partial(solve_triangular, G[s][:, y], unit_diagonal=True, check_finite=False)
        shares, scale = solve(G[s, 0]), 1 / G[y[-1], y[-1]]
        mix, result = np.empty(2 * len(s) + 1, self.kind), np.empty(len(gradient))
        mix[0], mix[y] = -scale, scale * shares
        mix[s] = solve(scale * (G[y, 0] - G[y][:, y] @ shares) - shares, trans="T")

        def combine(part: slice) -> None:
            np.multiply(mix @ self.vectors[: len(mix), part], size, out=result[part], dtype=float)

        in_parallel(combine, self.parts)
        return result


class QuasiNewton:
    """One run. With a gradient g, the tangent proves a gap of `|g|^2 / 2`."""

    def __init__(self, problem: Any, run: Run) -> None:
        self.risk, self.run, self.design = problem.risk, run, Design.of(problem.risk)
        W = np.zeros(problem.shape) if run.start is None else run.start.coef
        self.passes = 0
        self.start = self._evaluate(self.design.inward(W))

    def steps(self) -> Iterator[Step]:
        """An iteration is a step, which seldom takes more than one gradient."""
        point, scales, goal = self.start, self._scales(), Goal(self.run, PATIENCE)
        memory, gradient = Memory(len(scales), self.risk.work), scales * point.gradient
        for iteration in itertools.count(1):
            direction = memory.direction(gradient)
            if not memory.places:  # the objective is not negative, which bounds a first step
                direction *= min(1.0, point.value / (square(gradient) + TINY))
            length, point = self._search(point, scales * direction)
            gap = square(point.gradient) / 2
            trace("structured", iteration, objective=point.value, length=length)
            iterate = partial(self._iterate, point.state)
            yield goal.step(iteration, self.passes, iterate, point.value, point.value - gap)
            if goal.stalled or not (length or memory.places):
                return
            direction *= length
            before, gradient = gradient, scales * point.gradient
            memory.add(direction, np.subtract(gradient, before, out=before))
            if not length:
                memory.places.clear()

    def _scales(self) -> Floats:
        """Each weight's unit, which evens the Hessian's diagonal where that is known to help.

        It does on principal axes. Sparse columns overlap, so many directions change no score and
        share the penalty's curvature of 1. Scaling would spread those out, which costs more than it
        gains. So they are only scaled for their values' size.
        """
        design, curvature = self.design, np.ones(len(self.start.state))
        (W, A), X = design.joint.views(curvature), design.joint.rows.matrix
        if not design.joint.is_sparse:
            cap, counts = CURVATURE * self.risk.caps.mean(), design.transitions
            W += cap * design.energy / design.joint.K
            A += cap * (counts + counts.sum() / max(counts.size, 1))
        elif design.energy.any():
            squares = design.energy / np.maximum(np.bincount(X.indices, minlength=X.shape[1]), 1)
            W[:] = np.maximum(squares / min(np.median(squares[squares > 0]), 1.0), 1.0)
        return curvature**-0.5

    def _iterate(self, state: Floats) -> Iterate:
        W = self.design.outward(state)
        return Iterate(W, np.zeros(1), self.risk.touching(W))

    def _search(self, point: Point, direction: Floats) -> tuple[float, Point]:
        """A step that meets Wolfe's conditions, or else none.

        The objective is convex, so it has fallen if it is still falling. That test works after
        the values are too close to tell apart.
        """
        slope, length, low, high = float(point.gradient @ direction), 1.0, 0.0, math.inf
        for _ in range(TRIALS * bool(slope < 0)):
            after = self._evaluate(point.state + (direction if length == 1 else length * direction))
            ending = float(after.gradient @ direction)
            if not (ending <= 0 or after.value <= point.value + DESCENT * length * slope):
                secant = slope / (slope - ending) if ending < math.inf else 0.0
                high, length = length, low + (length - low) * min(max(secant, 0.1), 0.5)
            elif ending < FLATTER * slope:
                low, length = length, min(4 * length, (length + high) / 2)
            else:
                return length, after
        return 0.0, point

    def _evaluate(self, state: Floats) -> Point:
        joint, examples, caps = self.design.joint, self.risk.examples, self.risk.caps
        (W, A), self.passes = joint.views(state), self.passes + 1
        top, M = A.max(initial=-math.inf), factors(A)

        def run(part: slice) -> Floats:
            result, pairs, room = np.zeros(len(state) + 1), np.zeros(M.shape), Room.of(examples)
            (slopes, moves), span = joint.views(result[:-1]), (part.start, part.stop)
            X = joint.rows.packed
            result[-1] = _add_slopes(X, examples, *span, caps, W, A, top, M, room, slopes, pairs)
            moves += M[0] * pairs[0] - pairs[1]
            return result

        # Each part has a gradient of its own, so they are as few as the time limit allows.
        parts = split(len(caps), 3 * self.risk.work)
        if len(parts) > 2:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [slice(first.start, second.stop) for first, second in pairs]
        result = total_of(run, parts)
        result[:-1] += state
        return Point(state, float(result[-1] + state @ state / 2), result[:-1])


@bare_kernel
def _add_slopes(
    X: Rows, examples: Examples, first: int, end: int, caps: Floats, W: Floats, A: Floats,
    top: float, M: Floats, room: Room, slopes: Floats, pairs: Floats,
) -> float:  # fmt: skip
    """Add these examples' slopes to `slopes` and `pairs`. Returns their risk."""
    risk = 0.0
    for i in range(first, end):
        fill_scores(X, examples, i, W, 1.0, room)
        risk += caps[i] * forward_pass(examples, i, A, top, M, room)
        backward_pass(examples, i, M, caps[i], room, pairs)
        block_add(X, examples.starts[i], examples.starts[i + 1], slopes, room.scores)
    return risk
