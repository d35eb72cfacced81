"""The solver for structured outputs.

Problem. With psi the right output's features less another's, and `v = cost - w . psi`,

    minimise  |w|^2 / 2  +  sum_i cap_i  max_z v_iz          or log-sum-exp in place of the max

Iteration, for the hinge. Few outputs carry a multiplier, so a round works on a set of those:

    search:   find each example's most violated output at w, which also gives the objective
    admit:    add those to the working set, and drop the ones that have fallen behind
    improve:  sweep over the set with damped block coordinate ascent; w is the sweeps' mean

Once the sweeps have cost as much as a few exact solves of the set would, each round solves it
exactly instead. The logistic loss is smooth, and takes L-BFGS.

Sources. A block for each example is from Lacoste-Julien, Jaggi, Schmidt and Pletscher (2013).
Osokin et al. (2016) keep outputs for reuse, and move weight between pairs of them.

Ours. Cutting a chain's labellings into stretches that are mixed independently; and the damping of
`solvers.ascent`, whose momentum carries over from one working set to the next.

`rounds` is the main loop. `oracles` search and admit, with `stretches` for chains. `ascent` drives
the sweeps of `blocks`, and `interior` is the exact solve. `quasi_newton` has the logistic loss.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from ...problems import Problem
from ..protocol import Need, Run, Solver, Step
from .quasi_newton import QuasiNewton
from .rounds import Rounds


@dataclass(frozen=True)
class Structured(Solver):
    """The solver for any structure, under either loss."""

    needs = (Need("risk", "worst", "a problem without a structure"),)

    def steps(self, problem: Problem, run: Run) -> Iterator[Step]:
        """An iteration has one search, or about one gradient, on every example."""
        yield from (QuasiNewton if problem.risk.logistic else Rounds)(problem, run).steps()
