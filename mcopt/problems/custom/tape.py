"""Values, slopes and curvature of a convex cvxpy expression, by passes over its tree.

cvxpy's own `grad` builds a sparse Jacobian for every atom, which is far too slow for a solver.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from ...arrays import Floats
from ...proofs.rounding import UNIT, gamma
from . import affine, atoms, internals
from .affine import Map
from .atoms import Local, line_sums
from .stated import Stated

LARGEST_WHOLE, LARGEST_RATE = 2.0**52, 2.0**26
SECOND_ORDER = 1e-6  # more than the relative rounding of a bound on rounding


class Result(NamedTuple):
    """A node at a point: its value, and its derivative in each input."""

    value: Floats
    maps: list[Map]
    local: Local | None = None


Evaluate = Callable[[list[Floats], float, Any], Result]
Centres = dict[int, Floats]  # the slopes of the smoothed atoms, by their places


class Node(NamedTuple):
    """A step of the computation: `evaluate(values of the inputs, mu, centre)`.

    `worst` gives the ways to move an input x by r that change a non-linear step most.
    """

    inputs: list[int]
    evaluate: Evaluate
    worst: tuple[Callable[[Floats, Floats], Floats], ...] = ()


RISING, EVEN = (lambda r, x: r,), (np.copysign,)


class Traced:
    """A statement that has a tape."""

    def __init__(self, stated: Stated) -> None:
        self.stated, self.variable = stated, stated.inputs[0]

    def __reduce__(self) -> tuple[Any, ...]:  # a tape holds closures, and is quick to make again
        return Traced, (self.stated,)

    @cached_property
    def tape(self) -> "Tape":
        """The expression, ready to evaluate."""
        return Tape(self.stated.value, self.variable)


@np.errstate(all="ignore")
def obstacle(stated: Stated) -> str:
    """Why a statement has no tape, if it has none. A tape must agree with cvxpy at a trial."""
    if stated.own or stated.constraints:
        return "variables or constraints of its own"
    if len(stated.inputs) > 1:
        return "a view of the weights"
    if any(isinstance(node, cp.Expression) and node.is_complex() for node in stated.nodes):
        return "complex numbers"
    trial = np.random.default_rng(0).normal(size=stated.inputs[0].shape)
    try:
        near = Expansion(Tape(stated.value, stated.inputs[0]), trial)
        ours, _, _ = near.value, near.hessian_times(near.slope), near.error(0.0)
    except NoRule as atom:
        return f"the atom {atom}, which has no rule for smoothing"
    except (ValueError, IndexError, TypeError, NotImplementedError):
        ours = np.empty(0)
    theirs = stated.evaluate([trial], {}, 0.0)[0]
    agrees = ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-9)
    return "" if agrees else "an expression of an unusual shape"


class NoRule(ValueError):
    """An atom is not among `atoms`."""


class Tape:
    """An expression of one variable, as a list of steps. Place 0 is the variable itself."""

    def __init__(self, expression: Any, variable: Any) -> None:
        self.nodes: list[Node] = []
        self.non_negative: bool = expression.is_nonneg()
        self.places: dict[int, tuple[Any, int]] = {id(variable): (variable, 0)}
        if expression.is_constant():
            expression = expression + cp.sum(variable) * cp.Constant(0.0)
        self.output = self._place(expression)

    def _place(self, expression: Any) -> int:
        if id(expression) not in self.places:  # kept alive, so that its id is not used again
            self.places[id(expression)] = expression, self._record(expression)
        return self.places[id(expression)][1]

    def _record(self, atom: Any) -> int:
        if not isinstance(atom, internals.Atom):
            raise NoRule(type(atom).__name__)
        if (simpler := atoms.simplified(atom)) is not None:
            return self._place(simpler)
        live = [j for j, argument in enumerate(atom.args) if argument.variables()]
        inputs = [self._place(atom.args[j]) for j in live]
        worst = EVEN if isinstance(atom, atoms.EVEN) else RISING
        if rule := atoms.entrywise_rule(atom):
            return self._add(inputs, partial(_curved, rule), worst)
        if rule := atoms.reducing_rule(atom):
            lines = self._add_map(inputs[0], affine.as_lines(atom.args[0].shape, atom.axis))
            column = self._add([lines], partial(_curved, rule), worst)
            return self._add_map(column, affine.reshaping((atom.size, 1), atom.shape))
        if not isinstance(atom, internals.Affine):
            raise NoRule(type(atom).__name__.removesuffix("Approx"))
        values = [np.zeros(x.shape) if x.variables() else _dense(x.value) for x in atom.args]
        constant = _dense(atom.numeric(list(values))).reshape(atom.shape)
        maps = [affine.linear_part(atom, j, values) for j in live]
        return self._add(inputs, partial(_affine, maps, constant if constant.any() else None))

    def _add(self, inputs: list[int], evaluate: Evaluate, worst: Any = ()) -> int:
        self.nodes.append(Node(inputs, evaluate, worst))
        return len(self.nodes)

    def _add_map(self, source: int, linear: Map) -> int:
        return self._add([source], partial(_affine, [linear], None))


class Expansion:
    """A tape's expression near a point, with its kinks smoothed by `mu` about `centres`.

    Derivatives are those of the sum of its entries. A value that overflows is infinite.
    """

    @np.errstate(all="ignore")
    def __init__(
        self, tape: Tape, point: Floats, mu: float = 0.0, centres: Centres | None = None
    ) -> None:
        self.tape, self.mu, self.given = tape, mu, centres or {}
        self.results = [Result(point, [])]
        for place, node in enumerate(tape.nodes, 1):
            values = [self.results[i].value for i in node.inputs]
            self.results.append(node.evaluate(values, mu, self.given.get(place)))
        value = self.results[tape.output].value
        self.value: Floats = np.where(np.isfinite(value), value, np.inf)

    @property
    def slope(self) -> Floats:
        """The gradient; at a kink, a subgradient."""
        return self._adjoints[0]

    @cached_property
    def _adjoints(self) -> dict[int, Floats]:
        return self._backward({self.tape.output: np.ones(self.value.shape)})

    @np.errstate(all="ignore")
    def error(self, radius: Any) -> Floats:
        """How far `value` can be from the truth, at any point within `radius` of this one.

        This is interval arithmetic. An atom is trusted to a few units of rounding of its value, and
        of its inputs taken as at least 1. Being convex, it can rise at least as far as it can fall.
        """
        radii = [radius + np.zeros(self.results[0].value.shape)]
        for place, node in enumerate(self.tape.nodes, 1):
            value, maps, _ = self.results[place]
            inputs = [self.results[i].value for i in node.inputs]
            spread = (gamma(1) if node.worst else UNIT) * np.abs(value)
            for j, (x, i) in enumerate(zip(inputs, node.inputs, strict=True)):
                if not node.worst:
                    slop = (maps[j].terms + len(inputs) - 1) * UNIT
                    spread = spread + maps[j].size(radii[i] + slop * np.abs(x))
                    continue
                r = radii[i] + gamma(x.size // value.size) * (np.abs(x) + 1)
                corners = ([*inputs[:j], x + way(r, x), *inputs[j + 1 :]] for way in node.worst)
                moved = [node.evaluate(c, self.mu, self.given.get(place)).value for c in corners]
                spread = spread + np.abs(np.subtract(moved, value)).max(axis=0)
            radii.append(spread)
        radius = radii[self.tape.output] * (1 + SECOND_ORDER)
        return np.where(np.isfinite(radius), radius, np.inf)

    @np.errstate(all="ignore")
    def slope_error(self) -> Floats:
        """How far each entry's gradient can be, in the 1-norm, from that of a plane below it.

        A gradient is a sum over paths, of products. Three numbers go forward along them: the sum of
        the products' sizes, the part of that with a factor that is not whole, and what the atoms'
        doubts add. Only the second can round, in sums of at most an entry's share of each step.
        """
        ones, roundings = np.ones(self.results[0].value.shape), 0
        sums: list[Any] = [(ones, 0 * ones, 0 * ones)]
        for node, (value, maps, local) in zip(self.tape.nodes, self.results[1:], strict=True):
            roundings += value.size // self.value.size + 3
            parts = []
            for (size, broken, doubt), linear in zip(
                (sums[i] for i in node.inputs), maps, strict=True
            ):
                if local is None:
                    parts.append(
                        [linear.size(x) for x in (size, broken if linear.whole else size, doubt)]
                    )
                    continue
                a, gather = (
                    np.abs(local.slope),
                    np.asarray if value.shape == size.shape else line_sums,
                )
                doubt = a * doubt + local.doubt() * (size + doubt)
                broken = np.where(a == np.rint(a), broken, size)
                parts.append([gather(x) for x in (a * size, a * broken, doubt)])
            sums.append(tuple(map(sum, zip(*parts, strict=True))))
        size, broken, doubt = sums[self.tape.output]
        rounds = (broken > 0) | (size > LARGEST_WHOLE)
        return np.asarray((gamma(roundings) * size * rounds + doubt) * (1 + SECOND_ORDER))

    def is_blind(self) -> bool:
        """Whether a common shift of the variable's entries changes nothing, in exact arithmetic.

        Each entry's rate of change goes forward as a whole number, or as NaN if it may not be one.
        """
        rates = [np.ones(self.results[0].value.shape)]
        for node, (value, maps, local) in zip(self.tape.nodes, self.results[1:], strict=True):
            total = np.zeros(value.shape)
            for rate, linear in zip((rates[i] for i in node.inputs), maps, strict=True):
                if local is None:
                    size, change = (
                        linear.size(abs(rate)),
                        linear.apply(rate) if linear.whole else np.nan,
                    )
                else:
                    lines = rate.reshape(value.size, -1)
                    size = abs(lines).max(axis=1).reshape(value.shape)
                    common = np.where(np.ptp(lines, axis=1) == 0, lines[:, 0], np.nan)
                    change = common.reshape(value.shape) * (
                        local.rate if local.rate % 1 == 0 else np.nan
                    )
                total += np.where(size == 0, 0.0, np.where(size < LARGEST_RATE, change, np.nan))
            rates.append(total)
        return not rates[self.tape.output].any()

    def centres(self) -> Centres:
        """Centres at this point's own slopes. Smoothing about them costs nothing at the optimum."""
        return {i: local.slope for i, local in self._locals() if local.excess is not None}

    def excess(self) -> Floats:
        """How far `value` is above the plane with this slope that lies below the true function.

        Put each atom's plane in its place. By cvxpy's rules of composition, the result is a
        plane below the whole.
        """
        errors = {i: local.excess for i, local in self._locals() if local.excess is not None}
        return self._forward(errors).get(self.tape.output, np.zeros(self.value.shape))

    def hessian_times(self, direction: Floats) -> Floats:
        """The Hessian's product with `direction`."""
        changes, bends = self._forward({0: direction}), {0: np.zeros(direction.shape)}
        for source, weight, diagonal, u in self._curvatures:
            bend = diagonal * changes[source]
            if u is not None:
                bend -= u * (weight * line_sums(u * changes[source]))
            bends[source] = bends[source] + bend if source in bends else bend
        return self._backward(bends)[0]

    @cached_property
    @np.errstate(all="ignore")
    def _curvatures(self) -> list[tuple[int, Floats, Floats, Floats | None]]:
        terms = []
        for place, local in self._locals():
            weight, (diagonal, u) = self._adjoints[place], local.curvature()
            terms.append((self.tape.nodes[place - 1].inputs[0], weight, weight * diagonal, u))
        return terms

    def _locals(self) -> Iterator[tuple[int, Local]]:
        return ((i, result.local) for i, result in enumerate(self.results) if result.local)

    @np.errstate(all="ignore")
    def _forward(self, changes: dict[int, Floats]) -> dict[int, Floats]:
        """Carry changes made at some places to all the later ones."""
        for place, node in enumerate(self.tape.nodes, 1):
            for source, linear in zip(node.inputs, self.results[place].maps, strict=True):
                if source in changes:
                    change = linear.apply(changes[source])
                    changes[place] = changes[place] + change if place in changes else change
        return changes

    @np.errstate(all="ignore")
    def _backward(self, weights: dict[int, Floats]) -> dict[int, Floats]:
        """The adjoint of `_forward`."""
        for place in range(len(self.tape.nodes), 0, -1):
            if place in weights:
                inputs = self.tape.nodes[place - 1].inputs
                for source, linear in zip(inputs, self.results[place].maps, strict=True):
                    weight = linear.adjoint(weights[place])
                    weights[source] = weights[source] + weight if source in weights else weight
        return weights


def _affine(maps: list[Map], constant: Floats | None, inputs: list[Floats], *_: Any) -> Result:
    first, *rest = (linear.apply(x) for linear, x in zip(maps, inputs, strict=True))
    return Result(sum(rest if constant is None else [*rest, constant], first), maps)


def _curved(rule: atoms.Rule, inputs: list[Floats], mu: float, centre: Any) -> Result:
    local = rule(inputs[0], mu, centre)
    slope, entrywise = local.slope, local.slope.shape == local.value.shape
    apply = (lambda x: slope * x) if entrywise else (lambda x: line_sums(slope * x))
    return Result(local.value, [Map(apply, lambda g: slope * g)], local)


def _dense(value: Any) -> Floats:
    return np.asarray(value.toarray() if sparse.issparse(value) else value, np.float64, order="C")
