"""Accelerated dual coordinate ascent, for every named loss and penalty.

Problem. With Z the map from weights to contrasts, t their targets and f* the loss's conjugate,

    minimise over U   ridge |U|^2 / 2  +  max over alpha  [ alpha . (t - Z U) - f*(alpha) ]

Iteration. A pass works on this plus a proximal term, `sum_j damping_j |U_j - anchor_j|^2 / 2`:

    for each row i of the working set, in random order:
        alpha_i  <-  the maximiser of the dual over row i's multipliers
        U        <-  U + Z_i' (the change in alpha_i) / (ridge + damping)
    U, anchor  <-  U + (U - anchor) damping / (ridge + damping),  U

The last line moves the anchor to U and keeps `Z' alpha = ridge U + damping (U - anchor)`. So each
update is shrunk at first, and the rest of it arrives over the next passes, as momentum.

Sources. The row step and shrinking are LIBLINEAR's (Fan et al. 2008). Accelerating a method by a
proximal term is Catalyst's idea (Lin, Mairal and Harchaoui 2015). Under a norm, restarts from the
mean follow Applegate et al. (arXiv 2105.12715).

Ours. One pass for each proximal step; a damping for each feature, which whitens the data and lets
a free intercept be just a feature without a ridge; the rule that sets its strength; and further
steps on the few rows that gain most (`compiled/sweep`).

`method` and `splitting` drive the passes without and with a norm, `passes` is their compiled loop,
and `damping` is the step-size rule. papers/methods.md has the derivation.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from ...problems import Problem
from ..protocol import NORM_AND_SQUARE, ROWS, TABLE, Run, Solver, Step
from ..state import State
from .method import Ascent
from .splitting import NormAscent


@dataclass(frozen=True)
class Coordinate(Solver):
    """Dual coordinate ascent, for every named loss and penalty."""

    needs = (TABLE, NORM_AND_SQUARE, ROWS)

    def steps(self, problem: Problem, run: Run) -> Iterator[Step]:
        """Each iteration is a pass over the working set."""
        ascent = ascent_for(State(problem, run.start), run)
        while not ascent.epoch.stalled:
            yield ascent.advance()


def ascent_for(state: State, run: Run, polishing: bool = False) -> Ascent:
    """The kind of ascent that the penalty needs."""
    return (NormAscent if state.model.penalty.l1 else Ascent)(state, run, polishing)
