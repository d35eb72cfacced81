"""How much coordinate ascent damps each feature: a fixed shape, times a strength that adapts."""

import math

import numpy as np

from ..kernels.rows import Floats
from .state import State

PATIENCE = 8.0  # epochs without a better gap, before we blame too much momentum or too few pairs


class Damping:
    """Too little leaves the multipliers crawling; too much leaves the weights trailing behind.

    The best strength makes both travel equally far, each measured in its own metric.
    """

    def __init__(self, state: State) -> None:
        self.state, energy, U = state, state.design.energy, state.U
        # Whiten the strong features and treat the rest alike: half of the principal axes, but
        # otherwise only the very strongest, as a rare word's energy says little.
        place = int((0.5 if state.design.principal else 0.98) * (len(energy) - 1))
        usual = (
            max(np.partition(energy, place)[place], 1e-12 * (energy @ state.design.ridge)) or 1.0
        )
        self.shape = energy + 3 * usual
        if U.any() and state.alpha.any():  # a warm start: balance the distances from zero
            dual = np.linalg.norm(state.alpha) ** 2 * (energy / self.shape).sum()
            self.strength = (
                math.sqrt(dual / (np.einsum("kj,kj->j", U, U) @ self.shape + 1e-300)) / 2
            )
        else:  # a multiplier is at most its cap, and about 1 / |x|^2 where that is not reached
            square = np.minimum(energy, 3 * usual) @ state.regulariser.inverse or 1.0
            multiplier = min(float(state.form.cap.mean()), 10 / square)
            self.strength = 0.04 * multiplier * len(state.alpha) / len(U)
        self.strength = self.first = min(max(self.strength, 1e-100), 1e200)
        self.ceiling, self.best, self.idle, self.patience = math.inf, math.inf, 0, PATIENCE

    def values(self) -> Floats:
        """Each feature's damping."""
        state = self.state
        damping: Floats = self.strength * self.shape
        if state.design.free:  # its scale is its own, and it must not shorten the others' steps
            rest = state.design.energy[:-1] @ (1 / (state.regulariser.ridge + damping))[:-1]
            least = min(self.first, state.primal / len(state.U) / 25)
            damping[-1] = max(
                self.strength / 4, least, 3 / rest if rest * self.strength > 1e-6 else 0
            )
        return damping

    def adjust(self, primal: float, dual: float) -> None:
        """Follow an epoch in which the two sides travelled these squared distances."""
        gap = self.state.gap
        if gap < self.best:
            self.best, self.idle, self.ceiling = gap, 0, self.ceiling * 1.2
            self.state.caution = max(0.9 * self.state.caution, 1.0)
        elif (idle := self.idle + 1) < self.patience:
            self.idle = idle
        else:
            self.best, self.idle, self.ceiling = gap, 0, self.strength / 3
            self.state.caution = min(20 * self.state.caution, 1e6)
            self.patience *= 1.2  # a plateau looks the same, and must not starve the method
        if primal > 0 and dual > 0:
            self.strength *= min(max((dual / primal) ** 0.25, 0.5), 2.0)
        self.strength = max(min(self.strength, self.ceiling), 1e-100)
