"""An interior-point method for whatever cvxpy can state, at the cost of one dense factor a step.

Problem. The three parts in their cone forms, joined by `S = X W' + b`.

Iteration. That of `mcopt.conic`, whose matrix is `P + A' H A`. A general solver factors it with X
inside A. But a row's own variables meet nothing except that row's K scores. Eliminating them leaves
a K x K matrix `B_i` for each row, and then the system in the weights alone,

    sum_i kron(B_i, x_i x_i')  +  the same from the penalty and the constraints

which is dense and small, and is made by matrix products.

Sources. Interior-point methods for the binary SVM eliminate its slacks in this way.

Ours. Finding the blocks in any cone form, from its pattern alone.

`joined` builds the programme, and `bordered` solves its systems. `settling` and `attempts` set up
its proof.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from ...compiled import costs
from ...problems import Problem
from ..protocol import ROWS, Run, Solver, Step


@dataclass(frozen=True)
class Interior(Solver):
    """The fast solver for any loss, penalty and constraints. It takes no warm start."""

    needs = (ROWS,)
    takes_constraints = True

    def default_max_iter(self, problem: Problem) -> int:
        """Far more steps than any problem has been seen to need."""
        return 200

    def likely_seconds(self, problem: Problem) -> float:
        """A rough forecast of its time."""
        (K, d), n = problem.shape, len(problem.rows)
        return costs.interior_solve(n, K, d + 1) / 1e9

    def refusal(self, problem: Problem) -> str | None:
        """Every part needs a statement in cvxpy."""
        from ...problems.statements.programs import unstated  # cvxpy is slow to import

        return super().refusal(problem) or unstated(problem)

    def steps(self, problem: Problem, run: Run) -> Iterator[Step]:
        """Each step is a Newton step."""
        from .method import steps

        return steps(problem, run)
