"""The risk of a named loss: a `Table` of contrasts between scores."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Floats, Ints
from ..compiled import costs, terms
from ..compiled.compiler import bare_kernel, inline
from ..compiled.lanes import LANES, load, store
from ..compiled.table import ABSENT, LOGISTIC, Table
from ..proofs import contrasts as proofs
from ..proofs.balance import Spares
from ..proofs.blocks import by_blocks
from ..proofs.contrasts import Multipliers
from ..proofs.parts import Minorant, Rebalancing, Risk
from ..proofs.rounding import UNIT, Enclosure
from . import repair
from .description import Description
from .features import Features
from .listed import Listed

LARGE = 2**19  # scores, past which a hinge holds nothing of their size
LISTING = 6  # entries of an array that cost as much as one of a list


class Contrasts(Risk):
    """`divisor` is the k of a top-k mean, by which the table's caps are already divided."""

    floor = 0.0

    def __init__(self, table: Table, problem: Description, divisor: int, one_slack: bool) -> None:
        self.table, self.divisor, self.one_slack = table, divisor, one_slack
        self.n_scores, self.norms = problem.shape[0], problem.features.norms
        self.shape = len(table.line), table.target.shape[1]  # of the multipliers
        many = len(table.line) * self.n_scores > LARGE and self.n_scores > LISTING
        is_plain = table.power != LOGISTIC and isinstance(problem.features, Features)
        self.is_large, self.is_on_sparse_rows = (
            is_plain and many,
            is_plain and problem.features.is_sparse,
        )

    @cached_property
    def resolution(self) -> float:  # type: ignore[override]
        """The rounding of the risk at scores of zero."""
        table, lines = self.table, np.arange(len(self.table.target), dtype=np.uint32)
        if math.isinf(table.cap[0]):
            return 0.0
        zeros = np.zeros((len(lines), self.n_scores))
        at_zero = self._evaluate(table._replace(line=lines), zeros)
        return 2 * UNIT * float(table.cap @ at_zero[table.line])

    def violations(self, scores: Floats, rows: slice = slice(None)) -> Floats:
        """By how much each contrast falls short of its target, given the scores of these rows."""
        v, s = np.empty((len(scores), self.shape[1])), np.empty(self.n_scores + 1)
        _violations(self.table.part(rows), np.ascontiguousarray(scores), v, s)
        return v

    def losses(self, scores: Floats) -> Floats:
        """Each row's loss, unweighted."""
        return self._evaluate(self.table, scores) / self.divisor

    def slopes(self, scores: Floats, rows: Ints | None = None) -> Floats:
        """A subgradient of each row's unweighted loss. `scores` are those of `rows`, if given."""
        table = self.table if rows is None else self.table._replace(line=self.table.line[rows])
        slopes = np.empty(scores.shape)
        self._evaluate(table, scores, slopes)
        return slopes / self.divisor

    def slacks(self, scores: Floats) -> Any:
        """One slack per row, or per contrast where the loss adds up several."""
        if self.table.power == LOGISTIC:
            return self.losses(scores)
        if self.one_slack:
            return self._evaluate(self.table._replace(top=1, power=1), scores)
        if not self.is_large:
            return np.maximum(self.violations(scores), 0.0)
        return Listed.stacked(
            by_blocks(lambda rows, s: Listed.of(np.maximum(self.violations(s, rows), 0.0)), scores)
        )

    def _evaluate(self, table: Table, scores: Floats, slopes: Floats | None = None) -> Floats:
        losses, wanted = np.empty(len(scores)), np.empty((0, 0)) if slopes is None else slopes

        width = max(self.n_scores + 1, self.shape[1])

        def evaluate(rows: slice, block: Floats) -> None:
            _evaluate(table.part(rows), block, losses[rows], wanted[rows], np.empty((3, width)))

        by_blocks(evaluate, scores)
        return losses

    def upper(self, scores: Enclosure) -> float:
        """A number above the risk of all the enclosed scores."""
        return proofs.upper(self.table, scores)

    def minorant(self, multipliers: Multipliers, precise: bool = False) -> Minorant | None:
        """The plane that repaired multipliers give."""
        listed = self._is_worth_listing(multipliers) and not (precise or self.table.centred)
        return proofs.minorant(self.table, self.n_scores, multipliers, precise, listed)

    def _is_worth_listing(self, multipliers: Multipliers) -> bool:
        """Whether to list the pull: to save its memory, or most of a product with sparse rows."""
        if not self.is_on_sparse_rows:
            return self.is_large and self._are_few(multipliers)
        zeros = len(self.table.line) * self.n_scores - 2 * len(multipliers.values)
        return costs.ENTRY * zeros > 2 * costs.CALL

    def _are_few(self, multipliers: Multipliers) -> bool:
        return self.shape[1] > LISTING and LISTING * len(multipliers.values) < math.prod(self.shape)

    def rebalancing(self, net: float, offset: float) -> Rebalancing:
        """What exact balance would cost."""
        return Rebalancing(*proofs.rebalancing(self.table, self.n_scores, net))

    @cached_property
    def spares(self) -> Spares:
        """Planes with which to match the pull of constraints on the intercept."""
        return proofs.spares(self.table, self.n_scores)

    def repair(self, multipliers: Any, balanced: bool) -> Multipliers:
        """The nearest multipliers that are feasible (and balanced)."""
        if math.prod(shape := np.shape(multipliers)) != math.prod(self.shape):
            raise ValueError(f"multipliers must have shape {self.shape}, not {shape}")
        given = self.listed(multipliers)
        return repair.repaired(self.table, self.n_scores, given, balanced, self.norms)

    def listed(self, multipliers: Any) -> Listed:
        """A solver's multipliers, in whichever form they came."""
        if isinstance(multipliers, Listed):
            return multipliers
        return Listed.of(np.asarray(multipliers, np.float64).reshape(self.shape))

    def steer(self, multipliers: Multipliers, basis: Floats, change: Floats) -> Multipliers:
        """Nearby multipliers, whose `pull' basis` is greater by `change`."""
        return repair.steered(self.table, multipliers, basis, change)

    def reported(self, multipliers: Multipliers) -> Any:
        """The multipliers as an array, rows by contrasts; or listed, if they are few."""
        listed = Listed(*multipliers[:3], self.shape[1])
        return listed if self._are_few(multipliers) else np.asarray(listed)

    def feasible(self, multipliers: Floats) -> tuple[Floats, Floats]:
        """For a solver to start from: these multipliers made feasible, and their pull."""
        a = np.array(multipliers, np.float64, order="C").reshape(self.shape)
        pull = np.empty((len(a), self.n_scores))
        _make_feasible(self.table, a, pull, np.empty(self.n_scores + 1))
        return a, pull


@inline
def _row_violations(table: Table, scores: Floats, i: int, s: Floats, v: Floats) -> None:
    K = scores.shape[1]
    for k in range(0, K, LANES):
        store(s, k, K - k, load(scores, i * K + k, K - k))
    terms.violations(table, i, s, v)


@bare_kernel
def _violations(table: Table, scores: Floats, v: Floats, s: Floats) -> None:
    for i in range(len(scores)):
        _row_violations(table, scores, i, s, v[i])


@bare_kernel
def _evaluate(table: Table, scores: Floats, losses: Floats, slopes: Floats, room: Floats) -> None:
    m = table.target.shape[1]
    s, v, a = room[0, : scores.shape[1] + 1], room[1, :m], room[2, :m]
    for i in range(len(scores)):
        _row_violations(table, scores, i, s, v)
        if table.top == 1 and table.power == 1 and not len(slopes):
            losses[i] = terms.largest(v)
        else:
            losses[i] = terms.loss(v, table.top, table.power, a)
        if len(slopes):
            terms.class_pull(table, i, a, s)
            for k in range(scores.shape[1]):
                slopes[i, k] = -s[k]


@bare_kernel
def _make_feasible(table: Table, a: Floats, pull: Floats, s: Floats) -> None:
    for i in range(len(a)):
        for j in range(a.shape[1]):
            a[i, j] = 0.0 if table.target[table.line[i], j] == ABSENT else a[i, j]
        terms.make_feasible(a[i], table.cap[i], table.top, table.power)
        terms.class_pull(table, i, a[i], s)
        for k in range(pull.shape[1]):
            pull[i, k] = s[k]
