"""What a user's cvxpy function returned, checked once on the way in.

A function is called only then, on variables of ours. The expressions that it returns hold copies of
their constants, so nothing that it captured can change a problem afterwards.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from ...arrays import Floats
from . import internals
from .forms import compiling

NOT_CONVEX = "is not convex by cvxpy's rules (DCP)"


class Stated:
    """A `value` under `constraints`, both in terms of `inputs` and any variables of its `own`."""

    def __init__(self, value: Any, constraints: Sequence[Any], inputs: Sequence[Any]) -> None:
        self.value, self.constraints, self.inputs = value, list(constraints), list(inputs)
        self.value, self.constraints = self.replaced({}) or (value, self.constraints)
        used = {v.id: v for part in (value, *constraints) for v in part.variables()}
        self.own = [v for v in used.values() if all(v is not known for known in inputs)]
        self.ids = internals.ids_used()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        internals.ids_used(at_least=self.ids)

    @property
    def nodes(self) -> list[Any]:
        """Every sub-expression and constraint."""
        return list(parts_of(self.value, *self.constraints))

    def replaced(self, table: Mapping[int, Any]) -> tuple[Any, list[Any]] | None:
        """Copies with other expressions for some nodes, by `id`; None if an atom hides its own."""
        if not all(map(internals.is_copyable, nodes := self.nodes)):
            return None
        copies = dict(table)
        for node in nodes:
            if id(node) not in copies:
                arguments = [copies[id(argument)] for argument in node.args]
                same = all(new is old for new, old in zip(arguments, node.args, strict=True))
                copies[id(node)] = node if same else node.copy(arguments)
                if isinstance(node, cp.real | cp.conj) and not arguments[0].is_complex():
                    copies[id(node)] = arguments[0]  # cvxpy cannot compile these on real numbers
        return copies[id(self.value)], [copies[id(rule)] for rule in self.constraints]

    def at(self, *arguments: Any) -> tuple[Any, list[Any]]:
        """The value and the constraints, with these expressions for the inputs."""
        pairs = list(zip(self.inputs, arguments, strict=False))
        links = [variable == argument for variable, argument in pairs]
        copies = self.replaced({id(variable): argument for variable, argument in pairs})
        return copies or (self.value, self.constraints + links)

    def expression(self, *arguments: Any) -> Any:
        """The same as one expression, which is infinite where a constraint fails."""
        value, constraints = self.at(*arguments)
        return value + cp.transforms.indicator(constraints) if constraints else value

    @np.errstate(all="ignore")
    def evaluate(
        self, inputs: Sequence[Floats], own: Mapping[int, Any], tolerance: float
    ) -> tuple[Floats, list[Any]]:
        """The value, and each constraint's `expr`, given the values of all the variables.

        The value is infinite if a constraint or an atom's domain is missed by more than
        `tolerance`, relative to its terms and the inputs.
        """
        with compiling:
            for variable, value in zip(self.inputs, inputs, strict=False):
                variable.save_value(value)
            for variable in self.own:
                variable.save_value(own.get(variable.id, np.zeros(variable.shape)))
            size = max(float(np.abs(value).max()) for value in inputs)
            rules = [rule for node in self.nodes for rule in internals.rules_of(node)]
            met = tolerance == np.inf or all(
                _violation(rule) <= tolerance * (size + _size(rule)) for rule in rules
            )
            value = np.asarray(np.real(self.value.value), np.float64)
            sides = [rule.expr.value if len(rule.args) == 2 else None for rule in self.constraints]
        return np.where(met & np.isfinite(value), value, np.inf), sides


def _violation(rule: Any) -> float:
    if isinstance(rule, cp.ExpCone | cp.PowCone3D | cp.PowConeND):  # cvxpy would call a solver
        return internals.cone_violation(rule)
    return float(np.max(rule.violation()))


def _size(rule: Any) -> float:
    sizes = (abs(side.value).max() if side.shape else abs(side.value) for side in rule.args)
    return float(np.nan_to_num(max(sizes), posinf=0.0))


def call(function: Callable[..., Any], call: str, *arguments: Any, **options: Any) -> Any:
    """The function's result. `call` describes the call, with a place for what went wrong."""
    try:
        with compiling:
            return function(*arguments, **options)
    except Exception as error:  # cvxpy raises plain Exceptions too
        raise ValueError(call.format(f"raised {type(error).__name__}: {error}")) from error


def read_value(result: Any, role: str, inputs: list[Any]) -> Stated:
    """A loss's or a penalty's result: an expression, or one with a list of constraints."""
    is_pair = isinstance(result, tuple | list) and len(result) == 2
    value, constraints = result if is_pair else (result, [])
    if not isinstance(value, cp.Expression):
        raise ValueError(f"{role} must return a cvxpy expression, not {type(value).__name__}")
    _require_fixed(value, role)
    if value.is_complex():
        raise ValueError(f"{role} must be real, but {shown(value)} is complex")
    if not value.is_convex():
        part = next((part for part in parts_of(value) if not part.is_dcp()), value)
        fault = "is concave" if isinstance(part, cp.Expression) and part.is_concave() else ""
        raise ValueError(f"{role} {NOT_CONVEX}: {shown(part)} {fault or 'breaks them'}")
    return Stated(value, read_rules(constraints, role, f"{role}'s constraints"), inputs)


def read_rules(constraints: Any, role: str, name: str) -> list[Any]:
    """A list of convex constraints."""
    if not isinstance(constraints, list | tuple):
        kind = type(constraints).__name__
        raise ValueError(f"{role} must return a list of constraints, not {kind}")
    for i, constraint in enumerate(constraints):
        if not isinstance(constraint, cp.Constraint):
            kind = type(constraint).__name__
            raise ValueError(f"{name}[{i}] must be a cvxpy constraint, not {kind}")
        _require_fixed(constraint, f"{name}[{i}]")
        if not constraint.is_dcp():
            raise ValueError(f"{name}[{i}], {shown(constraint)}, {NOT_CONVEX}")
    return list(constraints)


def _require_fixed(tree: Any, role: str) -> None:
    for variable in tree.variables():
        if variable.attributes["integer"] or variable.attributes["boolean"]:
            raise ValueError(f"{role} is not convex: its variable {variable.name()} is an integer")
    if parameters := tree.parameters():
        raise ValueError(
            f"{role} has a cvxpy Parameter, {parameters[0].name()}, whose value could change "
            "under a certificate; use a number or an array"
        )
    for constant in tree.constants():
        value = constant.value
        if not np.isfinite(value.data if sparse.issparse(value) else value).all():
            raise ValueError(f"{role} has a constant that is NaN or infinite")


def parts_of(*trees: Any) -> Iterator[Any]:
    """Every node once, each after its arguments."""
    seen, stack = set(), [(tree, False) for tree in reversed(trees)]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            yield node
        elif id(node) not in seen:
            seen.add(id(node))
            stack += [(node, True), *((argument, False) for argument in reversed(node.args))]


def shown(expression: Any) -> str:
    """An expression on one line, with arrays left out."""
    text = str(expression)
    for constant in expression.constants():
        if constant.size > 1:
            text = text.replace(str(constant), "[...]")
    text = " ".join(text.split())
    return f"`{text if len(text) <= 160 else text[:157] + '...'}`"
