"""Fisher consistency: does minimising a loss, with the class probabilities p known, decide well?

The conditional risk of scores f is `sum_y p_y L(f, y)`. A loss is consistent at p if every decision
that a minimiser can make is a best one, by the target's loss matrix.
"""

import itertools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Floats
from ..problems.validation import as_floats, count, one_of
from .minimisers import ConditionalRisk, Rule, argmax_decisions, under_argmax, under_rule

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CLEAR = 1e-2  # a smooth risk grows as the regret squared, so a smaller one would pass for a tie
MAX_CLASSES = 30
OPTIONS = "cost", "sum_to_zero", "outputs", "y", "row_data"


@dataclass(frozen=True, eq=False)
class Consistency:
    """A loss, tested at many points of the simplex.

    risks: the `ConditionalRisk` at each point. target: `target[true, decision]`.
    regrets: at each point, how much more its worst possible decision loses than the best one.
    """

    name: str
    target: Floats
    risks: list[ConditionalRisk]
    regrets: Floats

    @property
    def consistent(self) -> bool:
        """Whether no point fails. That is evidence, and no proof."""
        return not self.regrets.any()

    @property
    def failures(self) -> list[Floats]:
        """The class probabilities at which the loss fails, the worst first."""
        order = np.argsort(-self.regrets, kind="stable")
        return [self.risks[i].p for i in order if self.regrets[i]]

    @property
    def worst(self) -> ConditionalRisk | None:
        """The point with the largest regret, if any fails."""
        return None if self.consistent else self.risks[self.regrets.argmax()]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the triangle of three classes' probabilities, marking where the loss fails."""
        from .triangle import draw

        return draw(self, ax)

    def __repr__(self) -> str:
        if (worst := self.worst) is None:
            return f"{self.name}: consistent at all {len(self.risks)} points tried"
        losses, (K, m) = worst.p @ self.target, self.target.shape
        noun = "class" if m == K and worst.excess is not None else "decision"
        return (
            f"{self.name}: not consistent, at {len(self.failures)} of {len(self.risks)} points. "
            f"At p = {worst.p.round(3).tolist()} {noun} {losses.argmin()} is best, but a minimiser "
            f"can pick {noun} {max(worst.decisions, key=losses.__getitem__)}, "
            f"which loses {self.regrets.max():.3g} more"
        )


def conditional_risk(
    loss: Any, p: Any, *, decide: Rule | None = None, seed: int = 0, **options: Any
) -> ConditionalRisk:
    """Minimise `sum_y p[y] loss(f, y)` over the scores f. The arguments are `consistency`'s."""
    if np.ndim(p) != 1:
        raise ValueError(f"p must hold one probability per class, but has shape {np.shape(p)}")
    return _minimise(loss, _probabilities([p]), decide, seed, options)[0]


def consistency(
    loss: Any,
    classes: int | None = None,
    target: Any = None,
    *,
    decide: Rule | None = None,
    points: Any = None,
    seed: int = 0,
    **options: Any,
) -> Consistency:
    """Test whether minimising a loss always leads to a best decision.

    loss: any that `Problem` takes and that does not see the weights, with its options `cost`,
        `sum_to_zero` and `outputs`. A matrix of targets `y`, and `row_data`, have a row per class.
    classes: 3, unless `target`, `points` or an option shows another number.
    target: the K x m loss matrix `target[true, decision]`; 0/1 error by default.
    decide: a function from one example's scores to a column of `target`; argmax by default.
    points: rows of class probabilities, or about how many to take: from a lattice that includes
        ties and edges, or, where that would be coarse, at random from `seed`.
    """
    if classes is None:
        by_class = [target, *(options.get(name, 0) for name in ("y", "row_data", "cost"))]
        sizes = [*(size for one in by_class for size in np.shape(one)[:1]), *np.shape(points)[-1:]]
        classes = sizes[0] if sizes else 3
    K = _class_count(classes)
    target = 1 - np.eye(K) if target is None else as_floats(target, "target").copy()
    if decide is None and target.shape != (K, m := argmax_decisions(loss, K, _checked(options))):
        raise ValueError(
            f"target must be {K} x {m}, classes by scores, not {target.shape}; for other decisions "
            "give decide=, a function from the scores to a column of target"
        )
    if target.ndim != 2 or len(target) != K or not target.size:
        raise ValueError(
            f"target must have a row for each of {K} classes, not shape {target.shape}"
        )
    if not np.ndim(points):
        number = min(max(60_000 // K**3, 20), 500) if points is None else count(points, "points")
        points = _simplex(K, number, seed)
    if (P := _probabilities(points)).shape[1] != K:
        raise ValueError(f"points must have {K} columns, like the classes, not {P.shape[1]}")
    risks = _minimise(loss, P, decide, seed, options)
    if (last := max(risk.decisions[-1] for risk in risks)) >= target.shape[1]:
        raise ValueError(f"decide gave {last}, but target's last column is {target.shape[1] - 1}")
    name = loss if isinstance(loss, str) else getattr(loss, "name", getattr(loss, "__name__", ""))
    regrets = np.array([_regret(risk, target) for risk in risks])
    return Consistency(name if name.isidentifier() else "the loss", target, risks, regrets)


def _minimise(
    loss: Any, P: Floats, decide: Rule | None, seed: int, options: dict[str, Any]
) -> list[ConditionalRisk]:
    if decide is None:
        return list(under_argmax(loss, P, _checked(options)))
    if not callable(decide):
        raise ValueError(f"decide must be a function of the scores, not {decide!r}")
    return list(under_rule(loss, P, decide, seed, _checked(options)))


def _checked(options: dict[str, Any]) -> dict[str, Any]:
    for name in options:
        one_of(name, "an option of the loss", OPTIONS)
    return options


def _class_count(K: int) -> int:
    if count(K, "the number of classes", 2) > MAX_CLASSES:
        raise ValueError(f"the work grows as K^3, so give 2 to {MAX_CLASSES} classes, not {K}")
    return int(K)


def _probabilities(rows: Any) -> Floats:
    P = np.atleast_2d(as_floats(rows, "p"))
    if P.ndim != 2 or not len(P):
        raise ValueError(f"points must be rows of class probabilities, not of shape {P.shape}")
    _class_count(P.shape[1])
    if (P < 0).any() or not np.allclose(P.sum(axis=1), 1):
        raise ValueError("class probabilities must be non-negative and sum to 1")
    return P.copy()


def _simplex(K: int, number: int, seed: int) -> Floats:
    """Points in multiples of 1/6 or finer, since hinge losses change course at 1/2 and 1/3."""
    steps = 6
    while math.comb(steps + 6 + K - 1, K - 1) <= number:
        steps += 6
    if steps > 6:
        cuts = list(itertools.combinations_with_replacement(range(steps + 1), K - 1))
        return np.diff(cuts, prepend=0, append=steps) / steps
    rng = np.random.default_rng(seed)
    draws = [rng.dirichlet(np.full(K, 4 ** rng.uniform(-1, 1))) for _ in range(number)]
    return rng.multinomial(60, draws) / 60


def _regret(risk: ConditionalRisk, target: Floats) -> float:
    extra = target[:, risk.decisions] - target[:, [(risk.p @ target).argmin()]]
    regrets = risk.p @ extra
    return float(regrets.max(initial=0.0, where=regrets > CLEAR * np.abs(extra).max(axis=0)))
