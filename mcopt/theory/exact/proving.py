"""`prove`: the exact optimum of a problem."""

from contextvars import ContextVar
from fractions import Fraction
from typing import Any

import numpy as np

from ...problems import NotSeparableError, Problem
from ...problems.description import NoOptimumError
from ...proofs.rational.classification import Classification
from ...proofs.rational.program import Flaw, Program, whole
from . import candidates
from .guess import blind, guess
from .intercept import projection
from .pivoting import solution
from .proof import Proof, array
from .quadratic import lifted
from .statement import stated

READABLE = 300  # constraints. Up to here a vertex, with its short fractions, is worth more pivots

collected: ContextVar[list[Proof] | None] = ContextVar("collected", default=None)


def prove(problem: Problem) -> Proof:
    """The optimum, weights and multipliers as fractions, checked to have primal equal to dual.

    It takes the hinge losses, under the L2 or L1 penalty, the elastic net or none, with linear side
    constraints; and the structured SVM over candidates. Each input is read as the shortest decimal
    that gives its double: 0.1 is 1/10. Any other problem, or too large a one, raises `Unprovable`.

    A hard margin on inseparable data raises `NotSeparableError`, whose `witness` is then exact,
    and whose `proof` can be checked and saved like any other. So can that of the `NoOptimumError`
    which conflicting side constraints raise.
    """
    if isinstance(problem, Problem) and hasattr(problem, "structure"):
        listed = candidates.stated(problem)
        proof: Proof = candidates.proved(problem, listed, *optimum(listed.program))
    else:
        proof = _of_classes(problem)
    try:
        proof.check()
    except Flaw as flaw:
        raise RuntimeError(f"mcopt made a false proof, which is a bug: {flaw}") from None
    if (proofs := collected.get()) is not None:
        proofs.append(proof)
    if proof.value is None:
        raise _conflict(proof)
    return proof


def _of_classes(problem: Problem) -> Proof:
    statement, owners = stated(problem)
    w, a = optimum(statement.program)
    coef, intercept = (None, None) if w is None else _weights(problem, statement, w, a)
    value = None if w is None else statement.program.dual(a)
    multipliers, prices = _shaped(problem, statement, a)
    return Proof(statement, coef, intercept, multipliers, value, problem.rows, prices, owners)


def optimum(
    program: Program, guessing: bool = True
) -> tuple[list[Fraction] | None, list[Fraction]]:
    """Optimal weights and multipliers; or None, and a conflicting mixture that sums to 1."""
    qp = lifted(program)
    vertex = len(qp.rows) <= READABLE
    x, multipliers = solution(qp, guess(qp, vertex) if guessing else blind(qp), vertex)
    a = [multipliers[row] for row in qp.contrasts]
    if x is None:
        total = sum(a)
        return None, _fractions([share / total for share in a])
    return _fractions(x[: qp.n_weights]), _fractions(a)


def _fractions(values: list[Any]) -> list[Fraction]:
    return [Fraction(int(value.p), int(value.q)) for value in values]


def _weights(
    problem: Problem, statement: Classification, w: list[Fraction], a: list[Fraction]
) -> tuple[Any, Any]:
    """`coef` and `intercept`, with the choice that `solve` makes among intercepts."""
    K, d = statement.shape
    table = array(w).reshape(K, -1)
    coef, b = table[:, :d], array([Fraction(0)] * K) if table.shape[1] == d else table[:, d]
    if statement.intercept != "free":
        return coef, b
    u, (weights, unit) = array(statement.weights), whole(w)
    mean = np.append(u @ array(statement.X) / u.sum(), 1)
    scores = array(weights).reshape(K, -1) @ mean / unit
    places = range(d, len(w), d + 1)
    nearest = projection(statement.program, w, a, dict(zip(places, scores, strict=True)))
    b = b + array(optimum(nearest, guessing=False)[0]) - scores
    return coef, b - b.sum() / K if problem.shift_invariant and not statement.constraints else b


def _shaped(problem: Problem, statement: Classification, a: list[Fraction]) -> tuple[Any, Any]:
    """The multipliers as a `Solution` has them, and the price of each scalar constraint."""
    table = np.full((problem.n_given, problem.risk.shape[1]), Fraction(0))
    own = [shares for _, shares in statement.program.by_example(a)]
    for row, label, shares in zip(problem.rows, statement.y, own, strict=False):
        table[row, [term.column for term in statement.terms(label)]] = shares
    prices = [below - sum(above) for below, *above in own[len(problem.rows) :]]
    return table[:, 0] if problem.binary else table, array(prices)


def _conflict(proof: Proof) -> ValueError:
    rows = proof.support
    shown = np.array2string(rows, separator=", ", threshold=20)
    error: ValueError
    if proof.scalar_prices.any():
        also = f" and the hard margin on rows {shown}" * bool(len(rows))
        error = NoOptimumError(f"the problem is infeasible: no point meets its constraints{also}")
    else:
        message = f"the data is not separable: rows {shown} conflict, exactly; use a finite C"
        error = NotSeparableError(message, rows, proof.multipliers, 0.0)
    vars(error).update(solver="prove", proof=proof)
    return error
