"""The minimisers of a conditional risk, `sum_y p_y L(f, y)`, and the decisions that they make.

A minimiser may not be unique, or not exist. Under argmax that is no obstacle: the risk is minimised
once for each score, with that score held on top, and a decision that costs nothing extra is
possible. A user's rule has no such convex regions. So the set of minimisers is pulled towards
distant points, and the rule is tried on mixtures of the ends reached, shaken enough to break ties.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..arrays import Floats
from ..problems import Problem
from .accuracy import run_clarabel

Rule = Callable[[Floats], int]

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

    The cases are independent, so one cvxpy problem solves them all.
    """

    def __init__(self, loss: Any, P: Floats, options: dict[str, Any]) -> None:
        import cvxpy as cp  # slow to import

        self.P, (m, K) = P, P.shape
        X, y = np.zeros((m * K, 1)), np.tile(np.arange(K), m)
        self.problem = Problem(X, y, loss, sample_weight=P.ravel(), **options)
        self.case, self.f = self.problem.rows // K, cp.Variable((m, self.problem.shape[0]))

    def risks(self, f: Floats) -> Floats:
        """The risk of each case at its row of these scores."""
        losses = self.problem.risk.losses(np.ascontiguousarray(f[self.case]))
        return np.bincount(self.case, self.problem.weights * losses).astype(float)

    def minimise(self, rules: list[Any], unit: float = 1.0, added: Any = 0) -> Floats:
        """The scores that minimise the risks in this unit, plus anything added, under the rules."""
        import cvxpy as cp

        from ..problems.statements.programs import direct_loss

        risk, own = direct_loss(self.problem, self.f[self.case])
        centred = [cp.sum(self.f, axis=1) == 0] if self.problem.shift_invariant else []
        stated = cp.Problem(cp.Minimize(risk / unit + added), [*rules, *own, *centred])
        # With p_y = 0 a smooth risk has no minimiser, and Clarabel stalls at a tight tolerance.
        status = run_clarabel(stated, 1e-12 if stated.is_qp() or self.P.all() else 1e-8)
        if not status.startswith("optimal"):
            status = run_clarabel(stated, 1e-8)
        if status.startswith("unbounded"):
            raise ValueError(
                "the conditional risk is unbounded below, so it has no minimiser to test"
            )
        if not status.startswith("optimal"):
            raise ValueError(
                f"Clarabel cannot minimise this conditional risk: it ended as {status}"
            )
        return np.asarray(self.f.value)


def argmax_decisions(loss: Any, K: int, options: dict[str, Any]) -> int:
    """How many decisions argmax has: one for each score, or two for a binary loss's sign."""
    problem = Cases(loss, np.full((1, K), 1 / K), options).problem
    return 2 if problem.binary else problem.shape[0]


def under_argmax(loss: Any, P: Floats, options: dict[str, Any]) -> Iterator[ConditionalRisk]:
    """The conditional risks, where the decision is the highest score."""
    K = P.shape[1]
    m = argmax_decisions(loss, K, options)
    for batch in _batches(P, m):
        cases = Cases(loss, np.repeat(batch, m, axis=0), options)
        top = np.tile(np.arange(m), len(batch))
        f = cases.f @ np.array([[-0.5, 0.5]]) if cases.problem.binary else cases.f
        case, rival = np.nonzero(top[:, None] != np.arange(m))
        found = cases.minimise([f[case, top[case]] >= f[case, rival]])
        risks, scores = cases.risks(found).reshape(-1, m), found.reshape(len(batch), m, -1)
        excess = risks - risks.min(axis=1, keepdims=True)
        tie = _tie(excess[-K:].max(), risks)
        for i, p in enumerate(batch[:-K]):
            best, made = risks[i].argmin(), np.flatnonzero(excess[i] <= tie).tolist()
            witnesses = {k: scores[i, k] for k in made}
            yield ConditionalRisk(
                p, float(risks[i, best]), scores[i, best], excess[i], made, witnesses
            )


def under_rule(
    loss: Any, P: Floats, decide: Rule, seed: int, options: dict[str, Any]
) -> Iterator[ConditionalRisk]:
    """The conditional risks, with the decisions that a rule was seen to make."""
    import cvxpy as cp

    K, rng = P.shape[1], np.random.default_rng(seed)
    for batch in _batches(P, 2 * K + RANDOM_ENDS):
        cases = Cases(loss, batch, options)
        scores = cases.minimise([])
        values, m = cases.risks(scores), scores.shape[1]
        typical = np.abs(scores[-K:]).max()
        reach = REACH * (typical if typical > TIE else 1.0)

        ways = np.vstack([np.eye(m), -np.eye(m), rng.normal(size=(RANDOM_ENDS, m)) / m**0.5])
        pulled = Cases(loss, np.repeat(batch, len(ways), axis=0), options)
        distant = (scores[:, None] + reach * ways).reshape(-1, m)
        rises = (pulled.risks(distant).reshape(len(batch), -1) - values[:, None])[-K:]
        rise = rises.mean(where=np.isfinite(rises)) if np.isfinite(rises).any() else 0.0
        unit = float(rise) if rise > 0 else 1.0
        found = pulled.minimise([], unit, PULL * cp.sum_squares((pulled.f - distant) / reach))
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
