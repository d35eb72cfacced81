"""The minimisers of a conditional risk, `sum_y p_y L(f, y)`, and the decisions that they make.

A minimiser may not be unique, or not exist. Under argmax that is no obstacle: the risk is minimised
once for each score, with that score held on top, and a decision that costs nothing extra is
possible. A user's rule has no such convex regions. So the set of minimisers is pulled towards
distant points, and the rule is tried on mixtures of the ends reached, shaken enough to break ties.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Floats, Ints
from ..problems import Problem
from .accuracy import run_clarabel

Rule = Callable[[Floats], int]
Change = Callable[[Any, Any, Ints], tuple[Any, list[Any]]]  # of a risk, its scores and their cases

TIE = 1e-6  # risks this close, as a share of the price of a plainly wrong decision, are equal
TERMS = 15_000  # in one cvxpy problem
REACH = 4  # the distant points are this many times as far off as a typical score
PULL = 1e-4  # their force, against the risk's. A smooth risk yields by its square, well below TIE
SHAKE = 1e-4  # of the reach: above the solver's error, and far below a regret that counts
RANDOM_ENDS = 6  # beside the two ends of each axis
SHAKES, MIXTURES = 20, 100  # calls of the rule: for each end, and between the ends


@dataclass(frozen=True, eq=False)
class ConditionalRisk:
    """The least conditional risk at the class probabilities `p`.

    value: the least risk. scores: one minimiser, centred if the loss sees only differences.
    excess: for each score, what it adds to the risk to make it the highest. None under a rule.
    decisions: those that some minimiser makes, alone or in a tie.
    witnesses: for each of them, such a minimiser.
    """

    p: Floats
    value: float
    scores: Floats
    excess: Floats | None
    decisions: list[int]
    witnesses: dict[int, Floats] = field(default_factory=dict, repr=False)

    def __float__(self) -> float:
        return self.value


class Cases:
    """A conditional risk for each row of P, with scores `f`: a row of a problem for each label.

    One problem holds them all, unless the loss has a variable that its rows share. Then each case
    needs that variable to itself, and is a problem of its own.
    """

    def __init__(self, loss: Any, P: Floats, options: dict[str, Any]) -> None:
        whole = _problem(loss, P, options)
        if getattr(whole.loss, "sees_weights", False):
            raise ValueError("a loss that sees the weights (coef) has no conditional risk")
        self.P, self.width, self.binary = P, whole.shape[0], whole.binary
        self.parts = [(np.arange(len(P)), whole)]
        if len(P) > 1 and _joins_rows(whole, _problem(loss, np.ones((1, P.shape[1])), options)):
            self.parts = [(np.array([i]), _problem(loss, P[[i]], options)) for i in range(len(P))]

    def risks(self, f: Floats) -> Floats:
        """The risk of each case at its row of these scores."""
        risks = np.zeros(len(f))
        for cases, problem in self.parts:
            case = cases[problem.rows // self.P.shape[1]]
            np.add.at(risks, case, problem.weights * problem.risk.losses(f[case]))
        return risks

    def minimise(self, change: Change = lambda risk, f, cases: (risk, [])) -> Floats:
        """The scores that minimise the risks, after any change to the objective and its rules."""
        import cvxpy as cp  # slow to import

        from ..problems.statements.programs import direct_loss

        scores = np.zeros((len(self.P), self.width))
        for cases, problem in self.parts:
            f = cp.Variable((len(cases), self.width))
            risk, own = direct_loss(problem, f[problem.rows // self.P.shape[1]])
            objective, rules = change(risk, f, cases)
            centred = [cp.sum(f, axis=1) == 0] if problem.shift_invariant else []
            stated = cp.Problem(cp.Minimize(objective), [*rules, *own, *centred])
            # With p_y = 0 a smooth risk has no minimiser, and Clarabel stalls at a tight tolerance.
            _solve(stated, 1e-12 if stated.is_qp() or self.P[cases].all() else 1e-8)
            scores[cases] = f.value
        return scores


def _problem(loss: Any, P: Floats, options: dict[str, Any]) -> Problem:
    """`y` and `row_data` have a row for each class."""
    (m, K), options = P.shape, dict(options)
    labels = np.tile(np.arange(K), m)
    if callable(loss):  # as a matrix, the targets keep the column of a class with p = 0
        options.setdefault("y", np.eye(K))
    for name in options.keys() & {"y", "row_data"}:
        if np.shape(options[name])[:1] != (K,):
            raise ValueError(f"{name} must have a row for each of the {K} classes")
        options[name] = np.asarray(options[name])[labels]
    y = options.pop("y", labels)
    return Problem(np.zeros((m * K, 1)), y, loss, sample_weight=P.ravel(), **options)


def _joins_rows(*problems: Problem) -> bool:
    """Whether a variable or a constraint of the loss's own fails to grow with its rows."""

    def per_row(problem: Problem) -> list[float]:
        stated = getattr(problem.loss, "stated", None)
        parts = [] if stated is None else [stated.own, stated.constraints]
        return [sum(one.size for one in part) / len(problem.rows) for part in parts]

    return per_row(problems[0]) != per_row(problems[1])


def _solve(stated: Any, tolerance: float) -> None:
    status = run_clarabel(stated, tolerance)
    if not status.startswith("optimal"):
        status = run_clarabel(stated, 1e-8)
    if status.startswith("unbounded"):
        raise ValueError("the conditional risk is unbounded below, so it has no minimiser to test")
    if not status.startswith("optimal"):
        raise ValueError(f"Clarabel cannot minimise this conditional risk: it ended as {status}")


def argmax_decisions(loss: Any, K: int, options: dict[str, Any]) -> int:
    """How many decisions argmax has: one for each score, or two for a binary loss's sign."""
    cases = Cases(loss, np.full((1, K), 1 / K), options)
    return 2 if cases.binary else cases.width


def _on_top(top: Ints, binary: bool, risk: Any, f: Any, cases: Ints) -> tuple[Any, list[Any]]:
    f, top = f @ np.array([[-0.5, 0.5]]) if binary else f, top[cases]
    case, rival = np.nonzero(top[:, None] != np.arange(f.shape[1]))
    return risk, [f[case, top[case]] >= f[case, rival]] if len(case) else []


def _pulled(
    towards: Floats, reach: float, unit: float, risk: Any, f: Any, cases: Ints
) -> tuple[Any, list[Any]]:
    import cvxpy as cp

    return risk / unit + PULL * cp.sum_squares((f - towards[cases]) / reach), []


def under_argmax(loss: Any, P: Floats, options: dict[str, Any]) -> Iterator[ConditionalRisk]:
    """The conditional risks, where the decision is the highest score."""
    K = P.shape[1]
    m = argmax_decisions(loss, K, options)
    for batch in _batches(P, m):
        cases = Cases(loss, np.repeat(batch, m, axis=0), options)
        found = cases.minimise(partial(_on_top, np.tile(np.arange(m), len(batch)), cases.binary))
        risks, scores = cases.risks(found).reshape(-1, m), found.reshape(len(batch), m, -1)
        excess = risks - risks.min(axis=1, keepdims=True)
        for i, p in enumerate(batch[:-K]):
            # A loss may tie even at the clear points. The scale is then the point's own.
            tie = _tie(max(excess[-K:].max(), excess[i].max() / 10), risks)
            best, made = risks[i].argmin(), np.flatnonzero(excess[i] <= tie).tolist()
            witnesses = {k: scores[i, k] for k in made}
            yield ConditionalRisk(
                p, float(risks[i, best]), scores[i, best], excess[i], made, witnesses
            )


def under_rule(
    loss: Any, P: Floats, decide: Rule, seed: int, options: dict[str, Any]
) -> Iterator[ConditionalRisk]:
    """The conditional risks, with the decisions that a rule was seen to make."""
    K, rng = P.shape[1], np.random.default_rng(seed)
    for batch in _batches(P, 2 * K + RANDOM_ENDS):
        cases = Cases(loss, batch, options)
        scores = cases.minimise()
        values, m = cases.risks(scores), scores.shape[1]
        typical = np.abs(scores[-K:]).max()
        reach = REACH * (typical if typical > TIE else 1.0)

        ways = np.vstack([np.eye(m), -np.eye(m), rng.normal(size=(RANDOM_ENDS, m)) / m**0.5])
        pulled = Cases(loss, np.repeat(batch, len(ways), axis=0), options)
        distant = (scores[:, None] + reach * ways).reshape(-1, m)
        clear = Cases(loss, pulled.P[-K * len(ways) :], options)
        rises = clear.risks(distant[-K * len(ways) :]).reshape(K, -1) - values[-K:, None]
        rise = rises.mean(where=np.isfinite(rises)) if np.isfinite(rises).any() else 0.0
        unit = float(rise) if rise > 0 else 1.0
        found = pulled.minimise(partial(_pulled, distant, reach, unit))
        risks = pulled.risks(found).reshape(len(batch), -1)
        optimal = risks <= values[:, None] + _tie(unit, values)

        for i, p in enumerate(batch[:-K]):
            ends = np.vstack([scores[i], found.reshape(*risks.shape, m)[i, optimal[i]]])
            shares = rng.dirichlet(np.full(len(ends), 1 / len(ends)), MIXTURES)
            tried = np.vstack([np.repeat(ends, SHAKES, axis=0), shares @ ends])
            tried += SHAKE * reach * rng.uniform(-1, 1, tried.shape)
            witnesses = {_decision(decide, f): f for f in tried}
            yield ConditionalRisk(
                p, float(values[i]), scores[i], None, sorted(witnesses), witnesses
            )


def _batches(P: Floats, cases_each: int) -> Iterator[Floats]:
    """Parts of P. Each ends with K points at which one class leads clearly: they set the scale."""
    n, K = P.shape
    for batch in np.array_split(P, min(math.ceil(n * cases_each * K**2 / TERMS), n)):
        yield np.vstack([batch, (np.eye(K) + 1 / K) / 2])


def _tie(scale: float, risks: Floats) -> float:
    return float(TIE * scale + 1e-9 * np.abs(risks).max() + 1e-11)


def _decision(decide: Rule, scores: Floats) -> int:
    decision = decide(scores.copy())
    if not isinstance(decision, int | np.integer | np.bool_) or decision < 0:
        raise ValueError(
            f"decide must return a decision's number, its column of target, but gave {decision!r}"
        )
    return int(decision)
