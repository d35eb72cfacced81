"""A problem as one cone programme, and what a point of that says about the problem."""

from functools import cached_property, partial
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from ...arrays import Floats, Ints
from ...conic import programs
from ...conic.method import Point
from ...problems import Problem
from ...problems.custom.forms import ConeForm, compiling
from ...problems.custom.minimum import Completion
from ...problems.losses import Hinge
from ...problems.penalties import Penalty
from ...problems.statements import programs as statements
from ...proofs import cones
from ...proofs.cone_duals import DualPoint
from ...proofs.holding import Sight, relations
from ...proofs.rounding import up
from ..certifying.certificate import Proof
from ..exact.rescaled import from_slopes
from .attempts import attempts


class Joined:
    """The variables are S, W and b, each row by row, and then each part's own.

    `program` has the objective divided by `unit`, so that a row's multipliers are about 1. It does
    not say that `S = X W' + b`. `own` and `rows` give each part's variables and constraints, and
    `shared` lists the loss's variables that belong to no one row, unlike the `local` ones.
    `problem` has had a `centre` taken from its rows, so its b is the scores there.
    """

    def __init__(self, problem: Problem) -> None:
        if (centre := _offsets(problem)).any():
            problem = problem.replace(X=problem.X - centre)
        self.problem, self.centre, (K, d), n = problem, centre, problem.shape, len(problem.rows)
        self.unit = 1.0 if problem.hard else problem.C * float(problem.weights.mean())
        self.n_inputs = size = (n + d + 1) * K
        S, W, b = np.split(np.arange(size), [n * K, (n + d) * K])
        inside = problem.inside_penalty(W.reshape(K, d), b).ravel()
        with compiling:
            loss, shared = self._loss()
            parts = {
                "risk": (
                    loss.program,
                    np.r_[S, W][: loss.n_inputs],
                    1.0 if problem.hard else problem.C,
                ),
                "penalty": (self._penalty(len(inside)), inside, 1.0),
            }
            if problem.constraints is not None:
                parts["constraints"] = problem.constraints.program, np.r_[W, b], 1.0
        self.own: dict[str, Ints] = {}
        self.rows: dict[str, slice] = {}
        self.factors, first = {name: part[2] / self.unit for name, part in parts.items()}, 0
        for name, (program, inputs, _) in parts.items():
            self.own[name] = size + np.arange(len(program.c) - len(inputs))
            self.rows[name] = slice(first, first + len(program.h))
            size, first = size + len(self.own[name]), first + len(program.h)
        self.parts = [
            programs.scaled(
                programs.renumbered(program, np.r_[inputs, self.own[name]], size),
                self.factors[name],
            )
            for name, (program, inputs, _) in parts.items()
        ]
        self.program = programs.added(self.parts)
        self.shared, self.loss = self.own["risk"][shared - loss.n_inputs], loss
        self._spares: dict[bytes, Ints] = {}
        self.local = np.delete(self.own["risk"], shared - loss.n_inputs)

    def _loss(self) -> tuple[ConeForm, Ints]:
        if minimum := getattr(self.problem.loss, "minimum", None):
            return minimum.form, minimum.shared
        self.scores = cp.Variable((len(self.problem.rows), self.problem.shape[0]))
        value, self.margins = statements.conic_loss(self.problem, self.scores)
        return ConeForm(value, self.margins, [self.scores]), np.empty(0, np.int64)

    def _penalty(self, size: int) -> cones.ConeProgram:
        penalty, K = self.problem.penalty, self.problem.shape[0]
        if minimum := getattr(penalty, "minimum", None):
            return minimum.form.program  # type: ignore[no-any-return]
        if isinstance(penalty, Penalty) and not penalty.l1:  # the usual case, so spare it cvxpy
            P, A = penalty.l2 * sparse.eye_array(size, format="csr"), sparse.csr_array((0, size))
            return cones.ConeProgram(P, np.zeros(size), 0.0, A, np.empty(0), [])
        W = cp.Variable((K, size // K))
        return ConeForm(statements.penalty_of(penalty, W, None), [], [W]).program

    def _sight(self, *used: Any) -> Sight:
        return Sight(self.program, len(self.problem.rows), self.problem.shape, self.local, *used)

    @cached_property
    def _whole(self) -> Sight:
        return self._sight()

    @cached_property
    def is_relative(self) -> bool:
        """Whether the loss is blind to a common shift of each row's scores, up to rounding."""
        return self._whole.misses(np.ones((self.problem.shape[0], 1)))

    @cached_property
    def held(self) -> Ints:
        """The intercepts if there are none, or the first if their common shift is unseen."""
        b, own = self._whole.b, self._whole.own
        if self.problem.intercept == "none":
            return b
        return b[: self.is_relative and self._whole.is_blind(b, np.ones(len(b)), own)]

    def spare(self, y: Floats) -> Ints:
        """All that a bound from these multipliers may hold fixed. It uses no cone that has none."""
        used = np.ones(len(y), bool)
        for group in self.program.cones:
            used[group.rows] = y[group.rows].any(axis=1, keepdims=True) | (group.kind == "zero")
        if (key := used.tobytes()) not in self._spares:
            related = relations(self.problem.X, self.problem.intercept != "none")
            self._spares[key] = np.union1d(self._sight(used).spare(self.held, related), self.held)
        return self._spares[key]

    def split(self, v: Floats) -> tuple[Floats, Floats, Floats]:
        """S, W and b."""
        (K, d), n = self.problem.shape, len(self.problem.rows)
        S, W, b = np.split(v[: self.n_inputs], [n * K, (n + d) * K])
        return S.reshape(n, K), W.reshape(K, d), b * (self.problem.intercept != "none")

    def dual_point(self, parts: list[Point]) -> DualPoint:
        """The checker's view of a sum of the method's points."""
        K, has_b = self.problem.shape[0], self.problem.intercept != "none"
        pairs = [(part.v.copy(), part.y[: len(self.program.h)]) for part in parts]
        for x, _ in pairs:
            x[self.n_inputs - K : self.n_inputs] *= has_b
        return DualPoint(self.program, self.problem.X, K, has_b, pairs)


def _offsets(problem: Problem) -> Floats:
    """What a free intercept can absorb from each column without any rounding.

    By Sterbenz's lemma, doubles within a factor of 2 of each other have an exact difference.
    """
    X, constraints = problem.X, problem.constraints
    absorbs = problem.intercept == "free" and not (constraints and constraints.see_intercept)
    if not absorbs or sparse.issparse(X):
        return np.zeros(X.shape[1])
    low, high = X.min(axis=0), X.max(axis=0)
    return np.where(high - low <= np.minimum(abs(low), abs(high)), (low + high) / 2, 0.0)


class ConeProof(Proof):
    """The variables of a `Joined` programme, and a dual point, whose own may differ a little."""

    def __init__(self, joined: Joined, v: Floats, parts: list[Point], gap: float) -> None:
        self.joined, self.v, self.problem = joined, v, joined.problem
        self.parts, self.gap = parts, gap
        self.x, self.y = parts[0].v, parts[0].y[: len(joined.program.h)]

    @property
    def own(self) -> dict[str, Completion]:
        """Each part's other variables, and its multipliers in its own units."""
        joined = self.joined
        return {
            name: Completion(self.v[places], self.y[joined.rows[name]] / joined.factors[name])
            for name, places in joined.own.items()
        }

    @cached_property
    def bound(self) -> float:
        """A number below the optimum."""
        joined = self.joined
        dual = joined.dual_point(self.parts)
        if dual.lagrangian > -np.inf:
            spare, firm = partial(joined.spare, dual.y), joined.rows["penalty"]
            for attempt in attempts(dual, joined.local, joined.held, spare, firm, self.gap):
                if (bound := dual.proven(attempt)) > -np.inf:
                    return -float(up(-bound * joined.unit))
        return -np.inf

    @property
    def row_prices(self) -> Floats:
        """The multipliers of the side constraints' rows."""
        return self.joined.unit * self.y[self.joined.rows["constraints"]]

    @cached_property
    def multipliers(self) -> Floats:  # type: ignore[override]
        """A named loss's own, or else each row's pull on its scores."""
        joined, problem, (P, c, _, A, *_) = self.joined, self.problem, self.joined.program
        if isinstance(problem.loss, Hinge):
            duals = joined.loss.read(y=self.y[joined.rows["risk"]]).dual_vars
            margins = statements.margins_of(problem, np.zeros(joined.scores.shape))
            table = np.zeros(margins.shape)
            table[margins.rows, margins.columns] = np.ravel(duals[joined.margins[0].id])
            return joined.unit * table
        slopes = joined.unit * joined.split(P @ self.x + c + self.y @ A)[0]
        named = hasattr(problem.risk, "table")
        return from_slopes(problem, joined.split(self.v)[0], slopes) if named else -slopes
