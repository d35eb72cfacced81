"""The multiclass SVM, or logistic regression, over any joint feature map."""

import math
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from ...arrays import Floats, Ints
from ...models.structured import entries
from .. import validation
from ..description import Description
from ..penalties import Penalty
from ..problem import Problem
from ..reading import COST_RANGE
from ..statements import structured_notation as notation
from ..work import count_rows
from .listing import argmax_test
from .own import Own
from .reading import read


class Loss(NamedTuple):
    """What tables and reports call a structured loss."""

    name: str


class Violated(NamedTuple):
    """An output, the right output's features less its own (a vector like w), and its cost."""

    output: Any
    difference: Floats
    cost: float


class StructuredProblem(Problem):
    """What `structured` returns. A *row* of a `Problem` is here an example.

    `shape` is (1, D), as for a binary problem, but a solution's `coef` is the plain vector w.
    Example i has the inputs `X[starts[i] : starts[i + 1]]`, of a matrix or, for a user's
    structure, of a list.
    """

    structure: Any
    starts: Ints
    logistic: bool
    _inputs: Any

    def __init__(
        self, X: Any, y: Any, structure: Any, loss: str, C: float | None, cost: Any,
        lam: float | None, sample_weight: Any,
    ) -> None:  # fmt: skip
        logistic = validation.one_of(loss, "a structured loss", ("hinge", "logistic")) != "hinge"
        X, y = entries(X, "X"), entries(y, "y")
        if len(X) != len(y):
            raise ValueError(f"X has {len(X)} examples, but y has {len(y)}")
        weights = validation.as_weights(sample_weight, len(X))
        rows = validation.frozen(np.flatnonzero(weights))
        if lam is not None:
            if C is not None:
                raise ValueError("give C or lam, not both")
            C = 1 / (validation.positive(lam, "lam", finite=True) * math.fsum(weights))
        data = read(X, y, structure, logistic, cost, rows)
        given = data.classes, data.labels, validation.frozen(weights[rows])
        parts = Loss(f"structured_{loss}"), Penalty(), 1.0, "none", data.cost, None, 1
        fields = vars(self)
        fields |= vars(Description(data.risk.features, rows, len(X), *given, *parts))  # type: ignore[arg-type]
        fields |= {"structure": structure, "starts": data.starts, "logistic": logistic}
        fields |= {"_inputs": data.inputs, "risk": data.risk}
        self._weigh(1.0 if C is None else C)

    def _weigh(self, C: float) -> None:
        vars(self)["C"] = validation.positive(C, "C")
        caps = self.C * self.weights
        if not self.hard and not 1 / COST_RANGE < caps.min() <= caps.max() < COST_RANGE:
            raise ValueError("C times each weight must be between 1e-150 and 1e150: rescale them")
        if self.hard and self.logistic:
            raise ValueError("C = inf (a hard margin) needs a hinge loss; give a finite C")
        if self.hard and isinstance(self.structure, str):
            free = self.cost.size - np.count_nonzero(self.cost > 0)  # type: ignore[union-attr, operator]
            if free > (len(self.classes) or len(self.rows)):
                raise ValueError("a hard margin needs a positive cost for every wrong output")
        vars(self)["risk"] = self.risk.at(caps)

    def replace(self, **changes: Any) -> Self:
        """This problem with another C. The rest is shared."""
        C, fixed = changes.pop("C", self.C), {"penalty": "l2", "constraints": None}
        for name, value in changes.items():
            if name not in fixed or value != fixed[name]:
                raise ValueError(f"a structured problem can replace only C, not {name}")
        problem = type(self).__new__(type(self))
        vars(problem).update(vars(self))
        problem._weigh(C)
        return problem

    @property
    def X(self) -> Any:
        """The examples' rows in one matrix or, for a user's structure, their inputs in a list."""
        return self._inputs

    def shown(self, W: Floats) -> Floats:
        """Weights as users see them: the vector w."""
        return W.ravel()

    def margins(self, coef: Any, intercept: Any = None) -> Floats:
        """Not defined here: a margin grows with its output's cost."""
        raise ValueError("a structured problem has no margins by row; see a solution's `slacks`")

    def subgradient(
        self, coef: Any, intercept: Any = None, rows: Any = None
    ) -> tuple[Floats, Floats]:
        """A subgradient in the shape of `coef`, and a zero for the intercept.

        With `rows` (numbers of examples, repeats allowed) it is an estimate from those alone,
        unbiased when they are drawn uniformly.
        """
        if self.hard:
            return super().subgradient(coef)  # which says why there is none
        (W, b), risk = self.point(coef, intercept), self.risk
        if rows is not None:
            drawn = self._places(rows)
            if not len(batch := drawn[drawn >= 0]):
                return W.reshape(np.shape(coef)).copy(), b
            risk = risk.take(batch).at(risk.caps[batch] * self.n_given / len(drawn))
        count_rows(len(risk.caps))
        slope = W + risk.features.adjoint(risk.gradient(risk.features.apply(W)))
        return slope.reshape(np.shape(coef)), b

    def most_violated(self, coef: Any, example: int) -> Violated:
        """The output of this example with the greatest score plus cost: a solver's oracle."""
        W, (i,) = self.point(coef)[0], self._places(validation.count(example, "example", 0))
        if i < 0:
            raise ValueError(f"example {example} has weight 0, so it is not in the problem")
        count_rows(1)
        one = self.risk.take(np.array([i])).at(self.risk.caps[[i]])
        (output,), _, (cost,) = one.worst(one.features.apply(W))
        difference, (places, values) = np.zeros(W.size), self.risk.difference(i, output)
        difference[places] = values
        named = self.risk.named(i, output) if hasattr(self.risk, "named") else output
        return Violated(named, difference, float(cost))

    def read_multipliers(self, multipliers: Any, coef: Any) -> Any:
        """A user's solver's, in the form of a solution's, as the risk takes them."""
        listed = entries(multipliers, "multipliers")
        if len(listed) not in (self.n_given, len(self.rows)):
            raise ValueError(f"multipliers must have an entry for each of {self.n_given} examples")
        kept = listed if len(listed) == len(self.rows) else [listed[i] for i in self.rows]
        return self.risk.read(kept, self.point(coef)[0])

    def audit(self, points: Iterable[Floats]) -> tuple[bool, list[str]]:
        """Test a user's `argmax` against the structure's own list of outputs."""
        if isinstance(self.structure, str):
            return True, []
        if not hasattr(self.structure, "outputs"):
            return True, ["The objectives hold if `argmax` is exact; `outputs` would test that."]
        own = Own(self.structure, self.X, self.labels, self.rows).at(self.weights)  # type: ignore[arg-type]
        passed, finding = argmax_test(own, points, not self.logistic)
        return passed, [finding]

    def to_cvxpy(self, form: Literal["slack", "hinge", "dual"] = "slack") -> Any:
        """The problem as a `cvxpy.Problem`, with variables named W and xi."""
        from ..statements.structured import state  # cvxpy is slow to import

        return state(self, form)

    def to_latex(self) -> str:
        """The problem in LaTeX."""
        return notation.to_latex(self)

    def __repr__(self) -> str:
        return notation.to_text(self)


def structured(
    X: Any,
    y: Any,
    structure: Any,
    loss: str = "hinge",
    C: float | None = None,
    cost: Any = None,
    *,
    lam: float | None = None,
    sample_weight: Any = None,
) -> StructuredProblem:
    """Minimise `|w|^2 / 2 + C sum_i u_i (max_z [cost + w . phi(x_i, z)] - w . phi(x_i, y_i))`.

    X, y: an entry for each example.
    structure: "candidates", where `X[i]` has a row `phi(x_i, z)` for each z and `y[i]` is the
        right row's number; "chain", where it has a row for each position and `y[i]` a label for
        each; or a `mcopt.Structure`.
    loss: "hinge", or "logistic" for log-sum-exp in place of the max.
    C: 1 by default; infinite for a hard margin. Or give `lam`, for `C = 1 / (lam * sum u)`.
    cost: for candidates, a vector for each example; for a chain, the cost of a wrong position, as
        a number or a matrix `[right, other]`. By default a wrong candidate or position costs 1
        under the hinge and nothing under the logistic loss, to which True adds the hinge's cost.
    sample_weight: u. Weight 0 removes an example.
    """
    return StructuredProblem(X, y, structure, loss, C, cost, lam, sample_weight)
