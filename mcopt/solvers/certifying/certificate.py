"""The best point and the best lower bound that a run has proved so far."""

import math
from typing import Any

import numpy as np

from ...arrays import TINY, Floats
from ...problems import Problem
from ...proofs import bounds, linear, rounding
from ...proofs.parts import Minorant, has
from ...proofs.rounding import Enclosure
from ..protocol import Priced
from . import prices, weights
from .intercept import intercept_shift
from .steering import steering, steering_price

TIE = 1e-14  # of bounds this close, relatively, the later comes from the more accurate iterate
FINEST, COARSEST = 1e-13, 1e-6  # the range of gaps for which rounding is worth working against
SHARE = 0.1  # rounding matters once it takes this share of the gap that is allowed
STEERING_ROUNDS = 6  # each gains about eight digits, and a nanosecond timestamp needs thirty
NUDGE = 1e-6  # how far, relatively, a general solver's answer may be moved to make it feasible
HARMLESS = 1e-9  # how much the gap may grow when the intercept moves among the optimal ones


class Proof:
    """What proves a bound: n x m multipliers, and the prices of the constraints' rows.

    A solver may also offer one that has checked itself, and gives its `bound`. It then says where
    each part's `own` variables are at the solver's point.
    """

    multipliers: Floats
    row_prices: Any
    bound: Any
    own: Any


class Plane(Proof):
    """A share of a plane below the risk, and of any prices."""

    def __init__(self, risk: Any, repaired: Any, prices: Floats | None, share: float) -> None:
        self.risk, self.repaired, self.share = risk, repaired, share
        self.row_prices = None if prices is None else share * prices

    @property
    def multipliers(self) -> Floats:  # type: ignore[override]
        """The risk's, as a new array."""
        multipliers: Floats = self.risk.reported(self.repaired)
        return multipliers if self.share == 1 else multipliers * self.share


class Certificate:
    """`dual <= optimum <= objective(coef, intercept) <= primal`, in exact arithmetic."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.coef, self.intercept = np.zeros(problem.shape), np.zeros(problem.shape[0])
        self.scores: Floats | None = None
        self.primal, self.dual = math.inf, -math.inf
        if problem.penalty.non_negative:
            self.dual = problem.risk.floor
        self._proof: Proof | None = None
        self.known = problem  # with its parts' own variables where they are at the certified point
        self._prices: Floats | None = None
        self._last_dual = -math.inf
        self._last_point: tuple[Floats, Floats, Floats, float] | None = None
        self._last_plane: tuple[Any, Minorant, Enclosure, Enclosure, float] | None = None

    @property
    def gap(self) -> float:
        """The relative gap, or 0 if the bounds are as near as the objective's own rounding."""
        if self.primal - self.dual <= self.problem.risk.resolution + rounding.TINY:
            return 0.0
        return bounds.relative_gap(self.primal, self.dual)

    @property
    def latest(self) -> tuple[float, float]:
        """The bounds from the last point and the last multipliers offered, best or not."""
        return self._last_point[-1] if self._last_point else math.inf, self._last_dual

    def allowed(self, tol: float) -> float:
        """The difference of the bounds that meets `tol`, from zero and from the risk's baseline."""
        size, baseline = abs(self.primal), getattr(self.problem.risk, "baseline", 0.0)
        return tol * (min(size, self.primal - baseline) if baseline < self.primal else size)

    def meets(self, tol: float) -> bool:
        """Whether the bounds are within `tol`, without appeal to rounding."""
        return self.primal - self.dual <= self.allowed(tol) < math.inf

    @property
    def multipliers(self) -> Floats | None:
        """Those that prove `dual`, with a row per example."""
        return None if self._proof is None else self._proof.multipliers

    @property
    def prices(self) -> list[Any] | None:
        """Those of the side constraints, if `dual` rests on any."""
        if self.problem.constraints is None:
            return []
        proof = self._proof
        return None if proof is None else list(self.problem.constraints.prices(proof.row_prices))

    def offer_point(self, W: Floats, b: Floats, multipliers: Any = None) -> None:
        """Keep this point if it is the best yet, once moved to meet any constraint or margin."""
        problem = self.problem
        if not math.isfinite(W.sum() + b.sum()):
            return
        if self._sums_to_zero and not weights.is_large(b):
            b = b - b.sum() / len(b)
        known = problem.knowing(multipliers.own) if isinstance(multipliers, Proof) else problem
        if problem.constraints is not None:
            W, b = known.constraints.nearest(W, b, problem.intercept != "none") or (W, b)
        scores = self._scores(W, b)
        self._last_point = W, b, scores.value, self._judge(W, b, scores, known)
        if (
            problem.hard
            and known is problem
            and (factor := weights.margin_factor(problem, scores)) != 1
        ):
            self._judge(W * factor, b * factor, bounds.scores(problem, W * factor, b * factor))

    def _scores(self, W: Floats, b: Floats) -> Enclosure:
        """The scores; precise if that matters, on a problem that `refine` does not work on."""
        problem, scores = self.problem, bounds.scores(self.problem, W, b)
        if problem.certifiable or not has(problem.features, "matrix"):
            return scores
        rough = scores.error.max() > weights.NEGLIGIBLE
        return bounds.scores(problem, W, b, precise=True) if rough else scores

    def approach(self, other: "Certificate") -> None:
        """If the last point is not quite feasible, try a short way towards one that is."""
        if self._last_point is None or self._last_point[-1] < math.inf or other.primal == math.inf:
            return
        W, b = self._last_point[:2]
        distance = np.abs(other.coef - W).max() + np.abs(other.intercept - b).max()
        share = min(NUDGE * (np.abs(W).max() + np.abs(b).max()) / (distance + TINY), 0.9)
        W, b = W + share * (other.coef - W), b + share * (other.intercept - b)
        self._judge(W, b, bounds.scores(self.problem, W, b))

    @property
    def _sums_to_zero(self) -> bool:
        problem = self.problem
        return (
            problem.intercept == "free" and problem.shift_invariant and problem.constraints is None
        )

    def grade_point(self, W: Floats, b: Floats) -> None:
        """Make this the certified point, as it is, but for a solver's error in side constraints."""
        problem = self.problem
        if problem.constraints is not None and problem.constraints.hold(W, b):
            W, b = problem.constraints.nearest(W, b, problem.intercept != "none") or (W, b)
        scores = bounds.scores(problem, W, b, precise=hasattr(problem.features, "matrix"))
        self.coef, self.intercept, self.scores = W.copy(), b.copy(), scores.value
        self._judge(W, b, scores)
        exact = problem.hard and hasattr(problem.risk, "table")
        if exact and _feasible(problem, W, b) and bounds.meets_margin(problem, W, b, scores):
            self.primal = problem.penalty.upper(problem.inside_penalty(W, b))

    def _judge(
        self, W: Floats, b: Floats, scores: Enclosure, known: Problem | None = None
    ) -> float:
        known = known or self.problem
        primal = bounds.upper_bound(known, W, b, scores) if _feasible(known, W, b) else math.inf
        if primal <= self.primal + TIE * abs(self.primal):
            self.coef, self.intercept, self.known = W.copy("K"), b.copy(), known
            self.scores, self.primal = scores.value, primal
        return primal

    def tighten(self, tol: float) -> None:
        """At a fine `tol`, solve for the parts' own variables, from a solver's values."""
        if self.known is not self.problem and tol <= COARSEST:
            scores = bounds.scores(self.problem, self.coef, self.intercept, precise=True)
            known = self.problem.knowing(
                {name: own._replace(held=False) for name, own in self.known.given.items()}
            )
            primal = bounds.upper_bound(known, self.coef, self.intercept, scores)
            if primal < self.primal:
                self.primal, self.known, self.scores = primal, known, scores.value

    def can_use(self, multipliers: Any) -> bool:
        """Whether these can prove a bound: the risk's alone cannot, beside some other parts."""
        if multipliers is None or isinstance(multipliers, Proof):
            return multipliers is not None
        priced = self.problem.constraints is None or isinstance(multipliers, Priced)
        return self.problem.certifiable and priced

    def offer_multipliers(self, multipliers: Any) -> None:
        """Keep the bound that a solver's multipliers prove, if it is the best yet."""
        problem = self.problem
        if isinstance(multipliers, Proof):
            self._keep(multipliers.bound, multipliers)
        elif isinstance(multipliers, Priced):
            repaired, self._prices = prices.repaired(problem, *multipliers)
            self._prove(repaired)
        elif self.can_use(multipliers):
            self._prove(problem.risk.repair(multipliers, problem.intercept == "free"))

    def _prove(self, repaired: Any, precise: bool = False) -> None:
        problem, self._last_plane, self._last_dual = self.problem, None, -math.inf
        if (minorant := problem.risk.minorant(repaired, precise)) is None:
            return
        plane, balanced = (minorant, *bounds.pulls(problem, minorant)), False
        if self._prices is not None:
            plane, balanced = linear.priced(problem, problem.constraints.rows, self._prices, *plane)
        dual, share = bounds.lower_bound(problem, *plane, balanced)
        self._last_plane = None if balanced else (repaired, *plane, dual)
        proof = Plane(problem.risk, repaired, self._prices, share)
        if not self._keep(dual, proof):
            # If the bound is the floor's, it needs none of them.
            self._proof = self._proof or Plane(problem.risk, repaired, self._prices, 0.0)

    def _keep(self, dual: float, proof: Proof) -> bool:
        self._last_dual = dual
        if better := dual >= self.dual - TIE * abs(self.dual):
            self.dual, self._proof = dual, proof
        return better

    def borrow_bound(self, other: "Certificate") -> None:
        """Take the bound of another certificate of this problem, if it is no worse."""
        if other.dual >= self.dual:
            self.dual, self._proof = other.dual, other._proof

    def refine(self, tol: float, price: float | None = None) -> None:
        """Work against rounding in the last iterate, if that keeps the gap from `tol`.

        `price` is that of steering, if not the usual one.
        """
        problem, asked, tol = self.problem, max(tol, FINEST), min(max(tol, FINEST), COARSEST)
        if problem.certifiable and has(problem.features, "matrix") and not self.meets(tol):
            price = price or steering_price(problem.penalty, problem.features)
            if is_finite := self.primal < math.inf:  # the bound knows better when it has no need
                self._refine_bound(tol, asked, price)
            self._refine_point(tol)
            if not is_finite and self.primal < math.inf:
                self._refine_bound(tol, asked, price)

    def _refine_point(self, tol: float) -> None:
        if self._last_point is not None and not self.meets(tol):
            for point in weights.refined(self.problem, *self._last_point, SHARE * tol):
                self._judge(*point)
                if self.meets(tol):
                    return

    def _refine_bound(self, tol: float, asked: float, price: float) -> None:
        problem = self.problem
        if self._last_plane is None or self.meets(tol):
            return
        repaired, minorant, V, net, dual = self._last_plane
        allowed, W = self.allowed(tol), problem.inside_penalty(self.coef, self.intercept)

        def change(minorant: Minorant, V: Enclosure, net: Enclosure) -> tuple[Floats, Floats]:
            return steering(problem, W, minorant, V.value, net.value, self.primal, allowed, price)

        free = problem.intercept == "free"
        exact = Enclosure(V.value, 0 * V.error), Enclosure(net.value * (not free), 0 * net.error)
        rounding = bounds.lower_bound(problem, minorant, *exact)[0] - dual
        if not rounding > SHARE * allowed and change(minorant, V, net)[1].shape[1] == free:
            return
        for _ in range(STEERING_ROUNDS):
            self._prove(repaired, precise=True)
            if self._last_plane is None or self.meets(asked) or not hasattr(problem.risk, "steer"):
                return
            basis, wanted = change(*self._last_plane[1:4])
            if not wanted.any():
                return
            repaired = problem.risk.steer(repaired, basis, wanted)

    def settle_intercept(self, multipliers: Any, tol: float) -> None:
        """Apply the rules for a non-unique intercept, unless that would spoil the answer."""
        if self.scores is None or not (self.problem.certifiable and self.gap <= max(tol, COARSEST)):
            return
        problem, b = self.problem, self.intercept
        shift = None if multipliers is None else intercept_shift(problem, self.scores, multipliers)
        if shift is None and not (self._sums_to_zero and weights.is_large(b)):
            return
        b = b if shift is None else b + shift
        moved = Certificate(problem)
        moved.dual = self.dual
        moved.offer_point(self.coef, b - self._sums_to_zero * b.mean())
        allowed = min(self.gap + HARMLESS, tol if self.gap <= tol else math.inf)
        if weights.is_large(b):  # it has rounded again, so it can be no better than `tol`
            allowed = max(allowed, tol)
            moved.refine(tol)
        if moved.gap <= allowed:
            self.coef, self.intercept = moved.coef, moved.intercept
            self.scores, self.primal = moved.scores, moved.primal


def _feasible(problem: Problem, W: Floats, b: Floats) -> bool:
    return problem.constraints is None or problem.constraints.hold(W, b, exactly=True)
