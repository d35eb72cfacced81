"""A structured problem in words and symbols."""

from typing import Any

import numpy as np

from .notation import Line, as_latex, as_text

SCORE = "w <dot> <phi>(x_i, {})"


def to_text(problem: Any) -> str:
    """The problem as lines of ASCII."""
    return as_text(_title(problem), _sections(problem))


def to_latex(problem: Any) -> str:
    """The problem as an `aligned` environment, for mathematics mode."""
    return as_latex(_title(problem), _sections(problem))


def _title(problem: Any) -> str:
    name = "Conditional random field" if problem.logistic else "Structured SVM"
    structure = problem.structure
    sizes = {"example": len(problem.rows)}
    if not isinstance(structure, str):
        name += f" on {type(structure).__name__}"
    elif structure == "chain":
        name, sizes["position"] = f"{name} on chains", problem.starts[-1]
    else:
        name, sizes["candidate"] = f"{name} on candidates", problem.starts[-1]
    name += "" if problem.logistic else ", hard margin" if problem.hard else ", soft margin"
    sizes["weight"] = problem.shape[1]
    counts = [f"{size:,} {noun}{'s' * int(size != 1)}" for noun, size in sizes.items()]
    classes = [f"{len(problem.classes):,} classes"] * bool(len(problem.classes))
    return f"{name}: {', '.join(counts + classes)}"


def _sections(problem: Any) -> dict[str, list[Line]]:
    weighted, costly = bool((problem.weights != 1).any()), bool(np.any(problem.cost))
    own, other, cost = SCORE.format("y_i"), SCORE.format("z"), '"cost"(y_i, z)'
    objective, constraints, definitions = "<norm>w<norm>^2 / 2", [], _definitions(problem, costly)
    if not problem.logistic:
        margin = f"{own} - {other} <ge> {cost}" + " - <xi>_i" * (not problem.hard)
        constraints = [Line(margin, "for each example $i$ and output $z$")]
    if not problem.hard:
        total = f"(<log> <sum>_z <exp>({other}{f' + {cost}' * costly}) - {own})"
        objective += f" + C <sum>_i {'u_i ' * weighted}{total if problem.logistic else '<xi>_i'}"
        definitions.append(Line(f"C = {problem.C:g}", "u holds the examples' weights" * weighted))
    return {"minimise": [Line(objective)], "subject to": constraints, "where": definitions}


def _definitions(problem: Any, costly: bool) -> list[Line]:
    if not isinstance(problem.structure, str):
        return [Line("<phi>" + ', "cost"' * costly, "are the structure's own")]
    if problem.structure == "candidates":
        lines = [Line("<phi>(x_i, z)", "is row $z$ of example $i$")]
        plain = np.count_nonzero(problem.cost == 1) == len(problem.cost) - len(problem.rows)
        cost = Line('"cost"(y, z) = [z <ne> y]') if plain else Line('"cost"(y_i, z)', "is given")
    else:
        score = "w <dot> <phi>(x, z) = <sum>_t W[z_t] <dot> x_t + <sum>_t A[z_{t-1}, z_t]"
        lines = [Line(score, "$w$ is $W$ and then $A$, by rows")]
        plain = np.array_equal(problem.cost, 1 - np.eye(len(problem.cost)))
        each = "[z_t <ne> y_t]" if plain else '"cost"[y_t, z_t]'
        cost = Line(f'"cost"(y, z) = <sum>_t {each}')
    return lines + [cost] * (costly or not problem.logistic)
