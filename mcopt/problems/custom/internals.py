"""Every use of cvxpy's private names. tests/test_internals.py says what each must do."""

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms import affine
from cvxpy.atoms.perspective import PerspectiveAtom
from cvxpy.lin_ops import lin_utils

from ...arrays import Floats

Atom, Affine = cp.atoms.atom.Atom, affine.affine_atom.AffAtom
Add, Negate, Sum = (
    affine.add_expr.AddExpression,
    affine.unary_operators.NegExpression,
    affine.sum.Sum,
)
Divide, MatMul = affine.binary_operators.DivExpression, affine.binary_operators.MulExpression
Huber = cp.atoms.elementwise.huber.HuberAtom
nonneg_wrap = affine.wraps.nonneg_wrap
Equality, Inequality = cp.constraints.Equality, cp.constraints.Inequality

# Each entry of these atoms is a copy of one entry of an argument.
COPYING = (
    *(affine.index.index, affine.index.special_index, affine.promote.Promote),
    *(affine.hstack.Hstack, affine.vstack.Vstack, affine.concatenate.Concatenate),
    *(affine.transpose.transpose, affine.wraps.Wrap, cp.reshape),
)


def jacobians(atom: Any, values: list[Floats]) -> list[Any]:
    """For each argument of an affine atom: inputs by outputs, both column by column."""
    return list(atom._grad(values))


def first_columns(data: dict[str, Any]) -> dict[int, int]:
    """By a variable's id, where its entries begin in the data for a solver."""
    return dict(data[cp.settings.PARAM_PROB].var_id_to_col)


def constant(inverses: list[Any]) -> float:
    """The objective's constant, which those data leave out."""
    return float(inverses[-1][cp.settings.OFFSET])


def scs_answer(x: Floats, y: Floats) -> dict[str, Any]:
    """A point as SCS would return it."""
    info = {"status_val": 1, "solve_time": 0, "setup_time": 0, "iter": 0, "pobj": 0.0}
    return {"x": x, "y": y, "info": info}


def ids_used(at_least: int = 0) -> int:
    """How many ids cvxpy has given out. Objects from another process must not share theirs."""
    counter = lin_utils.ID_COUNTER
    counter.count = max(counter.count, at_least)
    return int(counter.count)


def is_copyable(node: Any) -> bool:
    """Whether a node's arguments are all that it depends on."""
    plain = Atom | cp.Variable | cp.Constant | cp.Constraint | cp.transforms.indicator
    return isinstance(node, plain) and not isinstance(node, PerspectiveAtom)


def rules_of(node: Any) -> list[Any]:
    """What must hold at a node: the constraint that it is, or an atom's domain."""
    if isinstance(node, Atom) and not isinstance(node, Affine):
        return list(node._domain())
    return [node] if isinstance(node, cp.Constraint) else []


def cone_violation(rule: Any) -> float:
    """About how far an exponential or power cone's arguments are outside it."""
    *bases, last = (np.asarray(argument.value, np.float64) for argument in rule.args)
    if isinstance(rule, cp.ExpCone):
        x, y = bases
        height = np.where(y > 0, y * np.exp(x / y), np.maximum(x, -y).clip(0))
        return float(np.max(height - last))
    a, lowest = rule.alpha.value, min(base.min() for base in bases)
    if isinstance(rule, cp.PowCone3D):
        mean = bases[0].clip(0) ** a * bases[1].clip(0) ** (1 - a)
    else:
        mean = np.prod(bases[0].clip(0) ** a, axis=rule.axis)
    return float(max(np.max(np.abs(last) - mean), -lowest))


def shaped_dual(rule: Any, dual: Any) -> Any:
    """A constraint's multiplier as its `dual_value` would give it."""
    if dual is None:  # it has no variables
        return np.zeros(rule.shape)[()]
    rule.save_dual_value(dual)
    return rule.dual_value
