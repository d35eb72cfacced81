"""Exact proofs of the structured SVM over lists of candidates."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from ...arrays import Ints
from ...proofs.rational import document
from ...proofs.rational.candidates import Candidates
from ...proofs.rational.program import Flaw
from . import latex
from .inputs import Unprovable, decimals, require_small
from .proof import Proof, array


@dataclass(frozen=True, eq=False, repr=False)
class CandidatesProof(Proof):
    """`coef` is the vector w, and `multipliers` a list with a vector for each example."""

    @property
    def support(self) -> Ints:
        """The user's numbers of the examples that have a multiplier."""
        return np.flatnonzero([np.count_nonzero(own) for own in self.multipliers])

    def to_latex(self) -> str:
        """The problem, its data, the solution and the two objectives. It needs only amsmath."""
        return latex.typeset_candidates(self.statement, self._document())

    def _document(self) -> dict[str, Any]:
        if not np.isin(self.support, self.rows).all():
            raise Flaw("a multiplier belongs to no term of the loss")
        return document.compose(
            self.statement,
            coef=array(self.coef).tolist(),
            intercept=array(self.intercept).tolist(),
            multipliers=[list(self.multipliers[i]) for i in self.rows],
            prices=[],
            value=self.value,
        )


def stated(problem: Any) -> Candidates:
    """A structured problem in fractions."""
    if problem.logistic:
        raise Unprovable("with the logistic loss the optimum need not be rational")
    if not (isinstance(problem.structure, str) and problem.structure == "candidates"):
        raise Unprovable("prove takes a structure as 'candidates': list each example's outputs")
    require_small(problem.shape[1], problem.X.shape[0])
    rows, cost = decimals(problem.X), decimals(problem.cost)
    spans = list(map(slice, problem.starts, problem.starts[1:]))
    return Candidates(
        X=[rows[span] for span in spans],
        y=problem.labels.tolist(),
        cost=[cost[span] for span in spans],
        weights=decimals(problem.weights),
        C=None if problem.hard else decimals(problem.C),
    )


def proved(
    problem: Any, statement: Candidates, w: list[Fraction] | None, a: list[Fraction]
) -> CandidatesProof:
    """The proof that its program's weights and multipliers make, still to be checked."""
    multipliers: Any = [np.full(count, Fraction(0)) for count in problem.risk.counts]
    each = zip(problem.rows, statement.y, statement.program.by_example(a), strict=True)
    for i, right, (_, own) in each:
        multipliers[i] = array([*own[:right], Fraction(0), *own[right:]])
    coef, intercept = (None, None) if w is None else (array(w), array([Fraction(0)]))
    value = None if w is None else statement.program.dual(a)
    solution = coef, intercept, multipliers, value
    return CandidatesProof(statement, *solution, problem.rows, array([]), [])
