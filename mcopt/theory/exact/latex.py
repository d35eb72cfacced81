"""A proof in LaTeX, which needs only amsmath. Every number is exact, and fits on the page."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from ...problems.losses import NAMED, Hinge
from ...problems.statements.notation import TITLES
from ...proofs.rational.candidates import Candidates
from ...proofs.rational.classification import Classification
from ...proofs.rational.values import written
from ...tables import escape_latex

LONGEST = 16  # digits above or below a fraction's bar. A longer one gets a name
WIDTH, HEIGHT = 60, 36  # of a table: in digits, and in rows


def title(problem: Classification | Candidates) -> str:
    """The problem's name and size, in plain text."""
    hardness = "hard margin" if problem.C is None else f"C = {written(problem.C)}"
    if isinstance(problem, Candidates):
        return (
            f"Structured SVM, {hardness}: {_counted(example=len(problem.X), weight=problem.size)}"
        )
    margin, *rest = problem.loss
    if margin == "ranking":
        name = "Label ranking"
    else:
        loss = Hinge(margin, *rest)  # type: ignore[arg-type]
        name = next((TITLES[key] for key, named in NAMED.items() if named == loss), "SVM")
        name = f"Top-{loss.aggregate} SVM" if isinstance(loss.aggregate, int) else name
    counts = _counted(row=len(problem.X), feature=problem.shape[1])
    return f"{name}, {hardness}: {counts}, {len(problem.classes)} classes"


def _counted(**sizes: int) -> str:
    return ", ".join(f"{size:,} {noun}{'s' * (size != 1)}" for noun, size in sizes.items())


class Page:
    """Sets numbers and tables, and keeps the numbers that are too long to stand in place."""

    def __init__(self) -> None:
        self.names: dict[Fraction, str] = {}

    def number(self, value: Fraction) -> str:
        """A fraction, or its name."""
        if max(abs(value.numerator), value.denominator) >= 10**LONGEST:
            return self.names.setdefault(value, f"q_{{{len(self.names) + 1}}}")
        if value.denominator == 1:
            return str(value)
        return "-" * (value < 0) + rf"\frac{{{abs(value.numerator)}}}{{{value.denominator}}}"

    def times(self, factor: Fraction, term: str) -> str:
        """A multiple of a term."""
        return {1: term, -1: f"-{term}"}.get(factor) or f"{self.number(factor)} {term}"  # type: ignore[call-overload]

    def table(self, columns: dict[str, Sequence[Any]]) -> Iterator[str]:
        """Displays of as many rows and columns as fit. The first column is in each."""
        key, *others = ([head, *map(self._cell, cells)] for head, cells in columns.items())
        groups: list[list[list[str]]] = [[key]]
        for column in others:
            if _width([*groups[-1], column]) > WIDTH:
                groups.append([key])
            groups[-1].append(column)
        for group in groups:
            head, *rows = (" & ".join(row) for row in zip(*group, strict=True))
            for first in range(0, len(rows), HEIGHT):
                body = " \\\\[2pt]\n".join(rows[first : first + HEIGHT])
                top = rf"\begin{{array}}{{c|{'c' * (len(group) - 1)}}}"
                yield _display(f"{top}\n{head} \\\\ \\hline\n\\rule{{0pt}}{{2.6ex}}{body}\n" + _END)

    def matrices(self, **named: Any) -> Iterator[str]:
        """Matrices with the same number of rows, side by side; or a table, if that is too wide."""
        cells = {name: np.vectorize(self.number, [object])(one) for name, one in named.items()}
        if _width(np.hstack(list(cells.values())).T.tolist()) + 10 * len(named) > WIDTH:
            columns: dict[str, Any] = {"k": range(len(next(iter(cells.values()))))}
            for name, matrix in cells.items():
                places = range(matrix.shape[1]) if matrix.shape[1] > 1 else [""]
                heads = (f"{name}_{{k{',' * (j != '')}{j}}}" for j in places)
                columns |= dict(zip(heads, matrix.T, strict=True))
            yield from self.table(columns)
            return
        shown = (
            rf"{name} = \left(\begin{{array}}{{@{{}}{'c' * matrix.shape[1]}@{{}}}} "
            + r" \\[2pt] ".join(map(" & ".join, matrix))
            + rf" {_END}\right)"
            for name, matrix in cells.items()
        )
        yield _display(", \\qquad\n".join(shown) + ".")

    def long_numbers(self) -> Iterator[str]:
        """What the names stand for, in digits that may break across lines."""
        for value, name in self.names.items():
            digits = "\\allowbreak\n".join(textwrap.wrap(written(value), 10))
            yield rf"\par{{\raggedright\noindent ${name} = {digits}$\par}}"

    def _cell(self, value: Any) -> str:
        return self.number(value) if isinstance(value, Fraction) else str(value)


_END = r"\end{array}"


def _width(columns: list[list[str]]) -> int:
    """About how many digits wide these columns are."""

    def width(cell: str) -> int:
        if fraction := re.fullmatch(r"-?\\frac{(\d+)}{(\d+)}", cell):
            return max(map(len, fraction.groups())) + 1
        return len(re.sub(r"\\[a-z]+|[{}_]", "", cell)) + 1

    return sum(max(map(width, column)) + 1 for column in columns)


def _display(formula: str) -> str:
    return f"\\[\n{formula}\n\\]"


def data(X: Any, y: Sequence[Any]) -> dict[str, Any]:
    """The columns of a data set. Rows, features and classes count from 0, as in Python."""
    features = {f"x_{{i,{j}}}": column for j, column in enumerate(zip(*X, strict=True))}
    return {"i": range(len(y)), **features, "y_i": y}


def typeset(problem: Classification, solution: dict[str, Any]) -> str:
    """The problem, its data, and the `solution` fields of a saved proof."""
    page = Page()
    name, _, sizes = title(problem).partition(": ")
    lines = [rf"\par\medskip\noindent\textbf{{{name.rpartition(', ')[0]}.}}"]
    lines += _statement(page, problem)
    columns = data(problem.X, [_label(label) for label in problem.y])
    if set(problem.weights) != {1} and problem.C is not None:
        columns["u_i"] = problem.weights
    alpha: dict[int, list[Any]] = {}
    for i, (label, own) in enumerate(zip(problem.y, solution["multipliers"], strict=True)):
        for term, share in zip(problem.terms(label), own, strict=True):
            alpha.setdefault(term.column, [r"\cdot"] * len(problem.y))[i] = share
    index = "" if problem.loss.margin == "binary" else ",{}"
    columns |= {rf"\alpha_{{i{index.format(k)}}}": alpha[k] for k in sorted(alpha)}
    lines += [rf"The data ({sizes}) and the multipliers $\alpha$ are", *page.table(columns)]
    if problem.classes != [str(k) for k in range(len(problem.classes))]:
        names = ", ".join(f"{k} is {escape_latex(one)}" for k, one in enumerate(problem.classes))
        lines.append(f"Class {names}.")
    if problem.constraints:
        prices = {"c": range(len(problem.constraints)), r"\nu_c": solution["prices"]}
        lines += [r"The side constraints have the prices $\nu$:", *page.table(prices)]
    lines += _conclusion(page, problem, solution)
    return "\n".join([*lines, *page.long_numbers()]) + "\n"


def typeset_candidates(problem: Candidates, solution: dict[str, Any]) -> str:
    """The same for a structured SVM, with a line of data for each candidate."""
    page, weighted = Page(), set(problem.weights) != {1} and problem.C is not None
    margin = r"w \cdot (\phi_{i y_i} - \phi_{iz})"
    rest = (
        rf"\quad \text{{subject to}} \quad {margin} \ge \Delta_{{iz}} \quad \text{{for all }} i, z"
    )
    if problem.C is not None:
        hinge = rf"\max_z \bigl(\Delta_{{iz}} - {margin}\bigr)"
        rest = "+ " + page.times(problem.C, rf"\sum_i {'u_i ' * weighted}{hinge}")
    pairs = [(i, z) for i, rows in enumerate(problem.X) for z in range(len(rows))]
    columns: dict[str, Any] = {"i, z": [f"{i}, {z}" for i, z in pairs]}
    for k in range(problem.size):
        columns[rf"\phi_{{iz,{k}}}"] = [problem.X[i][z][k] for i, z in pairs]
    columns["y_i"] = [problem.y[i] for i, _ in pairs]
    columns |= {"u_i": [problem.weights[i] for i, _ in pairs]} if weighted else {}
    columns[r"\Delta_{iz}"] = [problem.cost[i][z] for i, z in pairs]
    columns[r"\alpha_{iz}"] = [solution["multipliers"][i][z] for i, z in pairs]
    lines = [
        r"\par\medskip\noindent\textbf{Structured SVM.} Minimise",
        _display(rf"P = \frac{{1}}{{2}} \|w\|^2 {rest}."),
        r"The candidates, their costs $\Delta$ and the multipliers $\alpha$ are",
        *page.table(columns),
        *_conclusion(page, problem, solution),
    ]
    return "\n".join([*lines, *page.long_numbers()]) + "\n"


def _label(label: Any) -> str:
    if not isinstance(label, list):
        return str(label)
    return r",\ ".join(f"{above} > {below}" for above, below in label) or r"\emptyset"


def _statement(page: Page, problem: Classification) -> Iterator[str]:
    loss, K = problem.loss, len(problem.classes)
    W = r"(W\;b)" if problem.intercept == "penalized" else "W"
    norms = (problem.l1, rf"\|{W}\|_1"), (problem.l2 / 2, rf"\|{W}\|^2")
    objective = " + ".join(page.times(size, norm) for size, norm in norms if size) or "0"
    required = "1" if problem.cost is None else r"\Delta_{y_i k}"
    k, scope, margin = "k", r"k \ne y_i", "f_{i y_i} - f_{ik}"
    remarks = ["$f_i = W x_i" + " + b" * (problem.intercept != "none") + "$"]
    if loss.margin == "binary":
        k, scope, margin = "", "", "(2 y_i - 1) f_i"
        required = required.replace(" k", ", 1 - y_i")
    elif loss.margin == "ranking":
        scope, margin = r"(j > k) \in y_i", "f_{ij} - f_{ik}"
        remarks.append(r"$\alpha_{i,c}$ for the $c$-th preference in $y_i$")
    elif loss.margin == "absolute":
        scope = {"own": "k = y_i", "others": scope, "all": "k"}[loss.classes]
        score = r"(f_{ik} - \bar f_i)" if loss.sum_to_zero else " f_{ik}"
        margin = "t_{ik}" + score
        remarks.append("$t_{ik} = 1$ if $k = y_i$ and $-1$ if not")
        remarks += [rf"$\bar f_i = \frac{{1}}{{{K}}} \sum_k f_{{ik}}$"] * loss.sum_to_zero
    yield f"With {', '.join(remarks)}, minimise"
    if problem.C is None:
        where = "i" + f",\\ {scope}" * bool(k)
        objective += rf" \quad \text{{subject to}} \quad {margin} \ge {required} \quad"
        objective += rf" \text{{for all }} {where}"
    else:
        over = {"sum": r"\sum", "max": r"\max"}.get(str(loss.aggregate))
        over = (over or rf"\operatorname*{{mean\,of\,top\,{loss.aggregate}}}") + f"_{{{scope}}}"
        margin = f"({margin})" if loss.margin in ("relative", "ranking") else margin
        term = rf"\bigl({required} - {margin}\bigr)_+" + "^2" * (loss.power == 2)
        weighted = "u_i " * (set(problem.weights) != {1})
        objective += " + " + page.times(problem.C, rf"\sum_i {weighted}{over * bool(k)} {term}")
    yield _display(f"P = {objective.removeprefix('0 + ')}.")
    if problem.cost is not None:
        yield "The required margins are"
        own = np.eye(K, dtype=int) * (loss.classes != "others")  # a row's own score wants 1
        yield from page.matrices(**{r"\Delta": np.array(problem.cost) + own})
    if problem.constraints:
        yield "The side constraints are"
    for c, (coef, intercept, relation, bound) in enumerate(problem.constraints):
        terms = [(value, f"W_{{{k},{j}}}") for (k, j), value in np.ndenumerate(np.array(coef))]
        terms += [(value, f"b_{{{k}}}") for k, value in enumerate(intercept)]
        left = "\n+ ".join(page.times(*term) for term in terms if term[0]).replace("+ -", "- ")
        sign = r"\le" if relation == "<=" else "="
        end = "." if c + 1 == len(problem.constraints) else ","
        yield f"({c})~${left or 0} {sign} {page.number(bound)}${end}"


def _conclusion(
    page: Page, problem: Classification | Candidates, solution: dict[str, Any]
) -> Iterator[str]:
    program, value = problem.program, solution["value"]
    a = problem.flat_multipliers(solution["multipliers"], solution["prices"])
    targets = (contrast.target for one in program.examples for contrast in one.contrasts)
    gain = sum((share * target for share, target in zip(a, targets, strict=True)), Fraction(0))
    if value is None:
        yield (
            f"The constraints, times their multipliers, add up to $0 \\ge {page.number(gain)}$. "
            "So no weights meet them."
        )
        return
    coef, b = np.array(solution["coef"]), np.array(solution["intercept"])[:, None]
    yield "The solution is"
    if isinstance(problem, Candidates):
        yield from page.matrices(w=coef[:, None])
    else:
        yield from page.matrices(W=coef, **({} if problem.intercept == "none" else {"b": b}))
    w = problem.flat_weights(solution["coef"], solution["intercept"])
    parts = zip(program.l1, program.l2, w, strict=True)
    penalty = sum((l1 * abs(one) + l2 * one**2 / 2 for l1, l2, one in parts), Fraction(0))

    def side(name: str, first: Fraction, sign: str, second: Fraction) -> str:
        steps = f"{page.number(first)} {sign} {page.number(second)} = " * bool(first and second)
        return f"{name} &= {steps}{page.number(value)}"

    yield (
        "It is optimal, because its objective $P$ (the penalty plus the loss) equals the dual "
        "objective $D$ (the multipliers times their required margins, less the conjugates of the "
        "penalty and the loss), which no weights can go below:"
    )
    primal, dual = side("P", penalty, "+", value - penalty), side("D", gain, "-", gain - value)
    yield f"\\begin{{align*}}\n{primal}, \\\\\n{dual}.\n\\end{{align*}}"
