"""A problem as one cone programme, and what a point of that says about the problem."""

from functools import cached_property

import cvxpy as cp
import numpy as np
from scipy import sparse

from ...arrays import Floats, Ints, column_peaks
from ...conic import programs
from ...conic.method import InteriorPoint, Point
from ...problems import Problem
from ...problems.custom.forms import ConeForm, compiling
from ...problems.losses import Hinge
from ...problems.penalties import Penalty
from ...problems.statements import programs as statements
from ...proofs import cones
from ...proofs.cone_duals import DualPoint, is_blind
from ...proofs.parts import NOT_FAR
from ...proofs.rounding import up
from ..certifying.certificate import Proof
from ..certifying.weights import uncentred
from ..exact.rescaled import from_slopes
from ..protocol import Iterate, Priced
from .attempts import attempts

LATE = 1e-3  # a relative gap above which rounding is not why a proof fails
SAMPLE = 100  # rows, from which to tell a column's usual values


class Joined:
    """The variables are S, W and b, each row by row, and then each part's own.

    `program` has the objective divided by `unit`, so that a row's multipliers are about 1. It does
    not say that `S = X W' + b`. `own` and `rows` give each part's variables and constraints, and
    `shared` lists the loss's variables that belong to no one row. `problem` has had a `centre`
    taken from its rows, so its b is the scores there.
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
        places = sparse.eye_array(size, format="csr")
        self.parts = [
            programs.scaled(
                programs.substituted(program, places[np.r_[inputs, self.own[name]]]),
                self.factors[name],
            )
            for name, (program, inputs, _) in parts.items()
        ]
        self.program = programs.added(self.parts)
        self.shared, self.loss = self.own["risk"][shared - loss.n_inputs], loss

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

    @cached_property
    def natural_sizes(self) -> Floats:
        """For W, b and the rest: their sizes if each column moved a usual row's scores by 1.

        One huge cell can hold a solver far below these, so the proof must reach at least as far.
        """
        X, (K, d) = self.problem.X, self.problem.shape
        sample = X[:: X.shape[0] // SAMPLE + 1]
        sample = sample.toarray() if sparse.issparse(sample) else sample
        centre, peaks = np.median(sample, axis=0), column_peaks(X)
        deviations = np.sort(np.abs(sample - centre), axis=0)
        usual = deviations[len(sample) - 1 - np.count_nonzero(deviations, axis=0) // 2, range(d)]
        weights = 1 / np.where(usual > 0, usual, np.where(peaks > 0, peaks, np.inf))
        sizes = np.zeros(len(self.program.c))
        sizes[self.own["risk"]] = np.max(weights * (peaks - np.abs(centre)))
        weights, intercept = np.tile(weights, K), np.full(K, np.abs(centre) @ weights)
        intercept *= self.problem.intercept != "none"
        return np.concatenate([weights, intercept, sizes[self.n_inputs :]])

    @cached_property
    def is_relative(self) -> bool:
        """Whether the loss is blind to a common shift of each row's scores, up to rounding."""
        shift, rng = np.zeros(self.n_inputs), np.random.default_rng(0)
        self.split(shift)[0][:] = 1 + rng.random((len(self.problem.rows), 1))
        return is_blind(self.parts[0], shift)

    @cached_property
    def held(self) -> Ints:
        """Inputs that cannot move, and one for each common shift of the classes that is unseen.

        The shifts tried are of the intercept, and of all the features: separately, or else as one.
        """
        (K, d), first = self.problem.shape, self.n_inputs - self.problem.shape[0]
        rest, features = programs.added(self.parts[1:]), first - K * d + np.arange(d)

        def unseen(W: Floats, b: float) -> bool:
            shift = np.r_[np.zeros(features[0]), np.tile(W, K), np.full(K, b)]
            return self.is_relative and is_blind(rest, shift)

        each = unseen(1 + np.random.default_rng(0).random(d), 0.0)
        count = K if self.problem.intercept == "none" else unseen(np.zeros(d), 1.0)
        shifts = d if each else int(unseen(np.ones(d), 0.0))
        return np.concatenate([features[:shifts], first + np.arange(count)])

    def split(self, v: Floats) -> tuple[Floats, Floats, Floats]:
        """S, W and b."""
        (K, d), n = self.problem.shape, len(self.problem.rows)
        S, W, b = np.split(v[: self.n_inputs], [n * K, (n + d) * K])
        return S.reshape(n, K), W.reshape(K, d), b * (self.problem.intercept != "none")

    def iterate(self, method: InteriorPoint) -> Iterate:
        """The point for the driver. Multipliers go in the risk's own form where that is a proof."""
        point = method.settled()
        proof, (_, W, b) = ConeProof(self, point.v, point, method.gap), self.split(point.v)
        W, b = uncentred(W, b, self.centre)
        problem, named = self.problem, hasattr(self.problem.risk, "table")
        if problem.is_plain and named:
            return Iterate(W, b, proof.multipliers)
        if proof.bound == -np.inf and method.gap < LATE * abs(method.value):
            proof = ConeProof(self, point.v, method.bluntly_settled(), method.gap)
        if proof.assumption and problem.certifiable and named:
            return Iterate(W, b, Priced(proof.multipliers, proof.row_prices))
        return Iterate(W, b, proof)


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

    def __init__(self, joined: Joined, v: Floats, dual: Point, gap: float) -> None:
        self.joined, self.v, self.problem = joined, v, joined.problem
        self.x, self.y, self.gap = dual.v, dual.y[: len(joined.program.h)], gap

    @property
    def own(self) -> dict[str, Point]:
        """Each part's other variables, and its multipliers in its own units."""
        joined, none = self.joined, np.empty(0)
        return {
            name: Point(self.v[places], none, self.y[joined.rows[name]] / joined.factors[name])
            for name, places in joined.own.items()
        }

    @cached_property
    def _bounded(self) -> tuple[float, str]:
        joined, problem = self.joined, self.problem
        K, has_b = problem.shape[0], problem.intercept != "none"
        x = self.x.copy()
        x[joined.n_inputs - K : joined.n_inputs] *= has_b
        dual = DualPoint(joined.program, problem.X, K, has_b, x, self.y)
        n = dual.n_scores
        if dual.lagrangian == -np.inf:
            return -np.inf, NOT_FAR
        for attempt in attempts(
            dual, np.setdiff1d(joined.own["risk"], joined.shared), joined.held, self.gap
        ):
            if (bound := dual.proven(attempt)) > -np.inf:
                return bound, ""
        sizes = np.r_[cones.padded(x[:n]), cones.padded(x[n:]) + joined.natural_sizes]
        return dual.assumed(sizes), NOT_FAR

    @property
    def bound(self) -> float:
        """A number below the optimum."""
        bound = self._bounded[0]
        return -float(up(-bound * self.joined.unit)) if np.isfinite(bound) else -np.inf

    @property
    def assumption(self) -> str:  # type: ignore[override]
        """What that rests on, if it could not be proved outright."""
        return self._bounded[1]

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
