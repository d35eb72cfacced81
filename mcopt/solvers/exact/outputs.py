"""A structured problem's slack form in units that suit a general solver, and the map back."""

import math
from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np

from ...arrays import Floats, Ints, column_peaks
from ...problems.memory import require_memory
from ...problems.statements import structured
from ...problems.structures.risk import Weighted
from .rescaled import BYTES_PER_ENTRY, STEEPEST, Answer, no_answer

TRACE = 1e-11  # of an example's multipliers: what an interior point leaves on unused outputs


class RescaledStructure:
    """As `Rescaled`. Each weight is in the unit that moves a score by 1, if it can matter."""

    steepness = 0.0

    def __init__(self, problem: Any, size: float | None = None) -> None:
        require_memory(
            BYTES_PER_ENTRY * structured.entries(problem), "stating this problem in cvxpy"
        )
        self.problem, K = problem, len(problem.classes)
        self.listed = None if K else structured.lists(problem)
        peaks = column_peaks(problem.X if self.listed is None else self.listed.rows)
        peaks = np.r_[np.tile(peaks, K), np.ones(K * K)] if K else peaks
        unit = float(np.median(peaks[peaks > 0])) if peaks.any() else 1.0
        least = min(unit, 1.0) if problem.hard else 1 / math.sqrt(problem.C * problem.weights.sum())
        cost = 0.0 if problem.hard else problem.C * float(problem.weights.mean())
        self.size = size or max(max(unit, least) ** -2, cost / STEEPEST)
        self.w = cp.multiply(1 / np.maximum(peaks, least), cp.Variable(len(peaks)))
        _, losses, self.constraints = structured.program(problem, self.w, self.listed)
        objective = cp.sum_squares(self.w / math.sqrt(2 * self.size))
        if not problem.hard:
            objective += (problem.C / self.size * problem.weights) @ losses
        self.program = cp.Problem(cp.Minimize(objective), self.constraints)

    def read(self, tidy: bool) -> Answer:
        """The answer. `tidy` drops the traces that an interior point leaves in the multipliers."""
        if self.w.value is None:
            return no_answer(self.problem)
        W, value = self.w.value[None], float(self.program.value) * self.size
        risk, least = self.problem.risk, TRACE if tidy else TRACE**2
        if self.problem.logistic:
            return Answer(W, np.zeros(1), value, risk.touching(W))
        duals = [self.size * np.ravel(rule.dual_value) for rule in self.constraints]
        if self.listed is None:
            owners, labellings, widths = zip(*self._paths(duals, least), strict=True)
            multipliers = risk.on_labellings(np.array(owners), labellings, np.array(widths))
            return Answer(W, np.zeros(1), value, multipliers)
        _, _, examples, outputs = self.listed
        weights = duals[0] * (duals[0] > least * np.bincount(examples, duals[0])[examples])
        if outputs:
            found = (Weighted(examples[r], outputs[r], weights[r]) for r in np.flatnonzero(weights))
            return Answer(W, np.zeros(1), value, risk.on_outputs(found))
        return Answer(W, np.zeros(1), value, risk.on_rows(weights))

    def _paths(self, duals: list[Floats], least: float) -> Iterator[tuple[int, Ints, float]]:
        """The flow through each chain, taken apart into labellings, the widest edge first."""
        K, starts = len(self.problem.classes), self.problem.starts
        ends = duals[0].reshape(-1, K)
        steps = duals[2].reshape(-1, K, K) if starts[-1] > len(ends) else np.zeros((0, K, K))
        for i, last in enumerate(ends):
            own, trace = steps[starts[i] - i : starts[i + 1] - i - 1], least * last.sum()
            while True:
                z = np.full(len(own) + 1, last.argmax())
                for t in reversed(range(len(own))):
                    z[t] = own[t, :, z[t + 1]].argmax()
                edges = np.arange(len(own)), z[:-1], z[1:]
                weight = max(own[edges].min(initial=last[z[-1]]), 0.0)
                yield i, z, weight
                own[edges] -= weight
                last[z[-1]] = last[z[-1]] - weight if weight > trace else 0.0
                if not last.max() > trace:
                    break
