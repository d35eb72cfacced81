"""The optimisation problem: data, loss, penalty and intercept."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from ..arrays import Floats, Ints
from ..margins import margins
from ..proofs import bounds
from . import reading, validation
from .description import Description, Intercept
from .kernels.reading import CACHE_SIZE, read_gram
from .losses import Hinge
from .memory import require_memory
from .statements import notation
from .work import count_rows

FEASIBILITY = 1e-12  # by how much `objective` lets a point miss a hard margin
ACCURACY = 1e-11  # `objective` takes precise scores where plain ones could be further off
HINGE_ROW = 8  # a hinge's solve holds only its few multipliers for each row, whatever K is
REPLACEABLE = ("X", "loss", "penalty", "C", "intercept", "cost", "constraints")


class Problem(Description):
    """Minimise `penalty(W) + C * sum_i u_i * L(W x_i + b, y_i)`.

    X: an array, a DataFrame or a SciPy sparse matrix; or a map of your own.
    y: sortable labels. `classes` lists those with positive weight, in the order of W's rows.
        A custom loss may take an n x K matrix of targets instead.
    loss: a name, a value from `mcopt.losses`, or a cvxpy function `(scores, onehot)` that
        returns a value per row. `row_data`, if given, is its third argument, and a keyword-only
        `coef` receives W. `outputs` is its number of scores, if not K.
    penalty: a name, a value from `mcopt.penalties`, a cvxpy function of W, or None. A cvxpy
        function may have variables of its own, and return `(value, constraints)`.
    C: 1 by default; infinite for a hard margin. Or give `lam`, for `C = 1 / (lam * sum u)`.
    intercept: "free", "none", or "penalized" (a constant feature inside the penalty).
    sample_weight, class_weight: their product is u. Weight 0 removes a row.
    cost: required margins `cost[true, other]`, for a named loss.
    constraints: a function `(W, b)` that returns a list of cvxpy constraints.
    sum_to_zero: subtract each row's mean score before the loss.
    kernel: "rbf", "poly", "linear", "precomputed", or a function of two matrices; with `gamma`,
        `degree`, `coef0` and `cache_size` (in MB) as in scikit-learn's `SVC`. With the Gram matrix
        G, W is K x n, the scores are `G W' + b`, and the penalty is `trace(W G W') / 2`.

    A problem is fixed when it is made: arrays are copied unless they are read-only, and functions
    are called then and never again. `X`, `labels` and `weights` describe the rows that remain, and
    `rows` holds their numbers. Solvers see its three parts: `features`, `risk` and `penalty`.
    """

    risk: Any
    given: Mapping[str, Any]  # by `knowing`

    def __init__(
        self,
        X: Any,
        y: Any,
        loss: Any = "crammer_singer",
        penalty: Any = "l2",
        C: float | None = None,
        *,
        lam: float | None = None,
        intercept: Intercept = "free",
        sample_weight: Any = None,
        class_weight: Mapping[Any, float] | str | None = None,
        cost: Any = None,
        constraints: Callable[..., Any] | None = None,
        row_data: Any = None,
        sum_to_zero: bool = False,
        outputs: int | None = None,
        kernel: Any = None,
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        cache_size: float = CACHE_SIZE,
    ) -> None:
        outputs = None if outputs is None else validation.count(outputs, "outputs")
        features = reading.read_map(X)
        n_given = features.shape[0]
        given_weights = validation.as_weights(sample_weight, n_given)
        targets = reading.read_targets(y, given_weights, class_weight, loss)
        rows, classes, labels, weights = map(validation.frozen, targets)
        if lam is not None:
            if C is not None:
                raise ValueError("give C or lam, not both")
            C = 1 / (validation.positive(lam, "lam", finite=True) * math.fsum(weights))
        features = read_gram(
            features,
            given_weights,
            kernel,
            gamma=gamma,
            degree=degree,
            coef0=coef0,
            cache_size=cache_size,
        )
        if len(rows) < n_given:  # a Gram matrix loses their columns too
            features = getattr(features, "among", features.take)(rows)
        given = loss, penalty, 1.0 if C is None else C, intercept, cost, constraints, outputs
        raw = Description(features, rows, n_given, classes, labels, weights, *given)
        self._settle(raw, row_data, sum_to_zero)

    def replace(self, **changes: Any) -> Self:
        """This problem with another X, loss, penalty, C, intercept, cost or constraints.

        The rest is shared. A new `X` has the same rows as `problem.X`.
        """
        for name in changes:
            validation.one_of(name, "what a problem can replace", REPLACEABLE)
        if "X" in changes:
            if self.kernel is not None and not hasattr(changes["X"], "apply"):
                raise ValueError("a kernel problem cannot replace X: make a new Problem")
            changes["features"] = features = reading.read_map(changes.pop("X"))
            if features.shape[0] != len(self.rows):
                raise ValueError(f"X must have {len(self.rows)} rows, not {features.shape[0]}")
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        problem = type(self).__new__(type(self))
        problem._settle(Description(**fields | changes))
        return problem

    def with_C(self, C: float) -> Self:
        """The same problem at another C, sharing the data."""
        return self.replace(C=C)

    def knowing(self, own: Mapping[str, Any]) -> Self:
        """This problem with its parts' own variables `given`, to save their solves."""
        problem = type(self).__new__(type(self))
        vars(problem).update(vars(self), given=own)
        for name, values in own.items():
            if hasattr(part := getattr(self, name), "knowing"):
                vars(problem)[name] = part.knowing(values)
        return problem

    def __setattr__(self, name: str, value: Any) -> None:
        raise dataclasses.FrozenInstanceError(
            f"a Problem is frozen; use `replace`, and do not set {name}"
        )

    def _settle(self, raw: Description, row_data: Any = None, sum_to_zero: bool = False) -> None:
        """Check the parts, in the order in which they depend on each other, and take them on."""
        validation.one_of(raw.intercept, "intercept", ("free", "none", "penalized"))
        fields = vars(self)
        fields |= vars(raw) | {"C": validation.positive(raw.C, "C")}
        fields["loss"] = reading.read_loss(raw, row_data, sum_to_zero)
        (K, d), n, classes = self.shape, len(self.rows), len(self.classes)
        if self.binary and classes != 2:
            raise ValueError(f"a binary loss needs two classes, but y has {classes}")
        held = min(K, HINGE_ROW) if isinstance(self.loss, Hinge) else K  # numbers for each row
        stored = getattr(self.features, "data", self.features).stored
        require_memory(
            8 * (6 * (held * n + K * (d + K)) + 2 * stored),
            f"a problem with {n:,} rows, {d:,} features and {classes:,} classes",
        )
        fields["cost"] = reading.read_cost(self)
        fields["penalty"] = reading.read_penalty(self)
        fields["constraints"] = reading.read_constraints(self)
        reading.check_variables(self)
        reading.check_C(self)
        fields["risk"] = self.loss.risk(self)

    def point(self, coef: Any, intercept: Any = None) -> tuple[Floats, Floats]:
        """`coef` and `intercept` as checked arrays, K x d and K."""
        W, (K, d) = validation.as_floats(coef, "coef"), self.shape
        if self.kernel is not None and W.shape[-1:] == (self.n_given,) != (d,):
            given, W = W, W.take(self.rows, axis=-1)
            if (given != 0).sum() > (W != 0).sum():
                raise ValueError("coef must be zero at the rows that a weight of 0 has removed")
        if W.shape != (K, d) and not (K == 1 and W.shape == (d,)):
            raise ValueError(f"coef must have shape {self.shape}, not {W.shape}")
        b = validation.as_floats(0.0 if intercept is None else intercept, "intercept")
        if b.size != K and b.ndim:
            raise ValueError(f"intercept must have shape ({K},), not {b.shape}")
        if self.intercept == "none" and b.any():
            raise ValueError("this problem has intercept='none', so the intercept must be zero")
        return W.reshape(K, d), np.broadcast_to(b.ravel(), K).copy()

    def scores(self, W: Floats, b: Floats) -> Floats:
        """`X W' + b`, for the rows with positive weight."""
        scores: Floats = self.features.apply(W)
        scores += b
        return scores

    def value(self, W: Floats, b: Floats, scores: Floats) -> float:
        """The objective at a checked point whose scores are known, to the nearest and unproven."""
        if self.constraints is not None and not self.constraints.hold(W, b):
            return math.inf
        penalty: float = self.penalty.value(self.inside_penalty(W, b))
        row_losses = self.risk.seeing(W).losses(scores)
        if self.hard:
            return penalty if row_losses.max() <= FEASIBILITY else math.inf
        return penalty + self.C * float(self.weights @ row_losses)

    def objective(self, coef: Any, intercept: Any = None) -> float:
        """The value at any point; infinite where a constraint fails."""
        W, b = self.point(coef, intercept)
        scores = bounds.scores(self, W, b)
        value = self.value(W, b, scores.value)
        if not self.certifiable:
            return value
        doubt = bounds.upper_bound(self, W, b, scores) - value
        if not doubt <= ACCURACY * abs(value) and hasattr(self.features, "matrix"):
            return self.value(W, b, bounds.scores(self, W, b, precise=True).value)
        return value

    def margins(self, coef: Any, intercept: Any = None) -> Floats:
        """Per row: the true label's score less the best other. NaN for a removed row."""
        scores = self.scores(*self.point(coef, intercept))
        labels = self.labels.argmax(axis=1) if self.labels.ndim == 2 else self.labels
        return self.by_given_row(margins(scores, labels), math.nan)

    def project(self, coef: Any, intercept: Any = None) -> tuple[Floats, Floats]:
        """The nearest `(coef, intercept)` that meets the side constraints."""
        W, b = self.point(coef, intercept)
        if self.constraints is None:
            return W.copy(), b
        if (point := self.constraints.nearest(W.copy(), b, self.intercept != "none")) is None:
            self.constraints.require_feasible(self.intercept != "none")
            raise ValueError("no point was found that meets the side constraints to rounding")
        return point  # type: ignore[no-any-return]

    def subgradient(
        self, coef: Any, intercept: Any = None, rows: Any = None
    ) -> tuple[Floats, Floats]:
        """A subgradient of the objective, as `(g_coef, g_intercept)`.

        With `rows` (numbers of X's rows, repeats allowed) it is an estimate from those alone,
        unbiased when they are drawn uniformly. Side constraints are left to `project`.
        """
        if self.hard:
            raise ValueError(
                "a hard margin makes the objective infinite in places, "
                "so it has no subgradient there; use a finite C"
            )
        W, b = self.point(coef, intercept)
        features, costs, batch = self.features, self.C * self.weights, None
        risk, coupled = self.risk.seeing(W), hasattr(self.risk, "weight_slope")
        if rows is not None:
            drawn = self._places(rows)
            batch = drawn[drawn >= 0]
            features, costs = features.take(batch), costs[batch] * self.n_given / len(drawn)
        count_rows(len(costs))
        if coupled:  # rows may share variables, so all are evaluated
            scores = self.scores(W, b)
            slopes = risk.slopes(scores)[slice(None) if batch is None else batch]
        else:
            slopes = risk.slopes(features.apply(W) + b, batch)
        slopes = slopes * costs[:, None]
        g_penalty, d = self.penalty.subgradient(self.inside_penalty(W, b)), self.shape[1]
        g_intercept = slopes.sum(axis=0) + (g_penalty[:, d] if self.penalized else 0.0)
        g_coef = g_penalty[:, :d] + features.adjoint(slopes)
        if coupled:
            g_coef += risk.weight_slope(scores)
        return g_coef, g_intercept * (self.intercept != "none")

    @cached_property
    def _place_of_row(self) -> Ints:
        return self.by_given_row(np.arange(len(self.rows)), -1)

    def _places(self, rows: Any) -> Ints:
        try:
            places = self._place_of_row[rows if isinstance(rows, slice) else np.ravel(rows)]
        except IndexError as error:
            raise ValueError(f"rows must be numbers of X's rows: {error}") from None
        if not len(places):
            raise ValueError("rows is empty")
        return places

    def to_cvxpy(self, form: Literal["slack", "hinge", "dual"] = "slack") -> Any:
        """The problem as a `cvxpy.Problem`, with variables named W, b and xi."""
        from .statements.programs import state  # cvxpy is slow to import

        return state(self, form)

    def to_latex(self) -> str:
        """The problem in LaTeX."""
        return notation.to_latex(self)

    def __repr__(self) -> str:
        return notation.to_text(self)

    def _repr_latex_(self) -> str:
        return f"$${self.to_latex()}$$"
