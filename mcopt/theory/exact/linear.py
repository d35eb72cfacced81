"""Side constraints in fractions.

cvxpy's own matrices have rounded arithmetic in them: `W + 0.1 <= 0.3` has the bound
0.19999999999999998. So the user's expressions are evaluated again, on arrays of `Affine` entries.
"""

from fractions import Fraction
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from ...arrays import Ints
from ...problems.custom import internals
from ...problems.custom.constraints import linear_pieces
from ...problems.custom.stated import Stated, parts_of, shown
from ...proofs.rational.classification import ONE, ZERO, Constraint
from .inputs import Unprovable, decimals

CONSTANT = -1  # the place of an entry's constant term


class Affine:
    """An affine function of the weights: its coefficients, by place."""

    def __init__(self, terms: dict[int, Fraction]) -> None:
        self.terms = terms

    def __add__(self, other: "Affine | Fraction") -> "Affine":
        other = np.asarray(other, object).item()  # NumPy passes a scalar as an array
        added = other.terms if isinstance(other, Affine) else {CONSTANT: other}
        return Affine(self.terms | {k: self.terms.get(k, 0) + z for k, z in added.items()})

    def __mul__(self, factor: Fraction) -> "Affine":
        return Affine({k: factor * z for k, z in self.terms.items()} if factor else {})

    __radd__, __rmul__ = __add__, __mul__


def sides(stated: Stated) -> list[tuple[list[Any], str]]:
    """For each constraint, affine expressions that must all be "<=" or "=" zero."""
    if stated.own:
        raise Unprovable("prove takes side constraints on W and b alone, with no other variables")
    return [_sides(rule) for rule in stated.constraints]


def _sides(rule: Any) -> tuple[list[Any], str]:
    pieces, is_equation = linear_pieces(rule)
    nodes = list(parts_of(*pieces))
    if pieces and all(node.is_affine() and not node.is_complex() for node in nodes):
        return pieces, "=" if is_equation else "<="
    if pieces and all(piece.is_pwl() for piece in pieces) and rule.expr.is_real():
        raise Unprovable(f"prove takes linear side constraints: write {shown(rule)} as several")
    raise Unprovable(
        f"with the side constraint {shown(rule)} the optimum need not be rational; "
        "prove takes linear ones"
    )


def sizes(stated: Stated) -> tuple[int, int]:
    """How many scalar constraints there are, and how many entries it takes to evaluate them."""
    pieces = [piece for some, _ in sides(stated) for piece in some]
    return sum(piece.size for piece in pieces), sum(node.size for node in parts_of(*pieces))


def scalars(stated: Stated) -> tuple[list[Constraint], list[Ints]]:
    """The scalar constraints; and for each of the user's, their numbers, as pieces x its shape."""
    (W, b), constraints, owners = stated.inputs, list[Constraint](), []
    unknowns = np.array([Affine({k: ONE}) for k in range(W.size + b.size)])
    values = {id(W): unknowns[: W.size].reshape(W.shape), id(b): unknowns[W.size :]}
    listed = sides(stated)  # it keeps their nodes alive, and so their ids distinct
    for rule, (pieces, relation) in zip(stated.constraints, listed, strict=True):
        for node in parts_of(*pieces):
            if id(node) not in values:
                value = _evaluated(node, [values[id(argument)] for argument in node.args])
                values[id(node)] = np.asarray(value, object).reshape(node.shape)
        first = len(constraints)
        for entry in (entry for piece in pieces for entry in values[id(piece)].flat):
            terms = (Affine({}) + entry).terms
            z = [terms.get(k, ZERO) for k in range(len(unknowns))]
            coef = [z[k : k + W.shape[1]] for k in range(0, W.size, W.shape[1])]
            constraints.append(Constraint(coef, z[W.size :], relation, -terms.get(CONSTANT, ZERO)))
        owners.append(np.arange(first, len(constraints)).reshape(-1, *rule.shape))
    return constraints, owners


def _evaluated(node: Any, arguments: list[Any]) -> Any:
    match node:
        case internals.Add() | cp.broadcast_to():
            return np.broadcast_to(sum(arguments[1:], arguments[0]), node.shape)
        case internals.Negate():
            return arguments[0] * -1
        case cp.multiply():
            return arguments[0] * arguments[1]
        case internals.Divide():
            return arguments[0] * (1 / arguments[1])
        case internals.MatMul():
            return arguments[0] @ arguments[1]
        case internals.Sum():
            return arguments[0].sum(axis=node.axis)
        case _ if isinstance(node, internals.COPYING):  # run it on the entries' numbers
            ends = np.cumsum([0.0, *(argument.size for argument in arguments)])
            numbers = [
                first + np.arange(argument.size).reshape(argument.shape)
                for first, argument in zip(ends, arguments, strict=False)
            ]
            entries = np.concatenate([argument.ravel() for argument in arguments])
            return entries[np.asarray(node.numeric(numbers)).astype(int)]
        case _ if node.is_constant():
            return decimals(node.value)
    return _by_jacobian(node, arguments)


def _by_jacobian(node: Any, arguments: list[Any]) -> Any:
    """Any other atom, such as `trace` or `kron`. Its matrix holds ones, or a constant's entries."""
    zeros = [part.value if part.is_constant() else np.zeros(part.shape) for part in node.args]
    result = np.array(decimals(node.numeric(zeros)), object).ravel("F")
    for j, jacobian in enumerate(internals.jacobians(node, zeros)):
        if not node.args[j].is_constant():
            matrix = sparse.coo_array(jacobian if sparse.issparse(jacobian) else [[jacobian]])
            entries = arguments[j].ravel("F")
            for source, target, z in zip(*matrix.coords, decimals(matrix.data), strict=True):
                result[target] += z * entries[source]
    return result.reshape(node.shape, order="F")
