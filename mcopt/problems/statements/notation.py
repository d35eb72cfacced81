"""A problem in words and symbols, as plain text or LaTeX.

Each formula is written once, with `<name>` for a symbol that the two outputs spell differently.
"""

import re
from typing import Any, NamedTuple

from ...tables import escape_latex, printable
from ..description import Description
from ..losses import NAMED, Hinge, Logistic, Ranking
from ..penalties import NONE, Penalty

TITLES = {
    "hinge": "Binary SVM",
    "squared_hinge": "Binary SVM with the squared hinge",
    "binary_logistic": "Binary logistic regression",
    "crammer_singer": "Multiclass SVM (Crammer-Singer)",
    "weston_watkins": "Constraint classification (Weston-Watkins)",
    "squared_weston_watkins": "Weston-Watkins SVM with the squared hinge",
    "one_vs_all": "One-vs-all SVM",
    "lee_lin_wahba": "Lee-Lin-Wahba SVM",
    "mmr": "Multiclass maximum margin regression (MMR)",
    "ats": "SVM with absolute margins, all classes, summed (ATS)",
    "amo": "SVM with absolute margins, other classes, the largest (AMO)",
    "atm": "SVM with absolute margins, all classes, the largest (ATM)",
    "logistic": "Multinomial logistic regression",
}
SYMBOLS = {  # text, LaTeX
    "sum": ("sum", r"\sum"),
    "xi": ("xi", r"\xi"),
    "ge": (">=", r"\ge"),
    "ne": ("!=", r"\ne"),
    "norm": ("|", r"\|"),
    "log": ("log", r"\log"),
    "exp": ("exp", r"\exp"),
    "phi": ("phi", r"\phi"),
    "dot": (".", r"\cdot"),
    "gap": (" ", r"\;"),
}


class Line(NamedTuple):
    """A formula, with any words in quotes, and a remark, with any symbols between dollars."""

    formula: str
    remark: str = ""


def title(problem: Description) -> str:
    """The problem's name and size."""
    loss = problem.loss
    if isinstance(problem.loss, Ranking):
        name = "Label ranking by constraint classification"
    elif isinstance(loss, Hinge | Logistic):
        known = (TITLES.get(key, key) for key, named in NAMED.items() if named == loss)
        top = getattr(loss, "aggregate", "")
        name = next(known, "SVM" if isinstance(top, str) else f"Top-{top} SVM")
    else:
        name = "Linear classifier with a custom loss"
    if isinstance(loss, Hinge):
        name += ", hard margin" if problem.hard else ", soft margin"
    sizes = (
        (len(problem.rows), "row"),
        (getattr(problem.features, "data", problem.features).shape[1], "feature"),
    )
    counts = ", ".join(f"{size:,} {noun}{'s' * (size != 1)}" for size, noun in sizes)
    return f"{name}: {counts}, {len(problem.classes):,} classes"


def to_text(problem: Description) -> str:
    """The problem as lines of ASCII."""
    return as_text(title(problem), _sections(problem))


def to_latex(problem: Description) -> str:
    """The problem as an `aligned` environment, for mathematics mode."""
    return as_latex(title(problem), _sections(problem))


def as_text(name: str, sections: dict[str, list[Line]]) -> str:
    """Formulas under their headings, as lines of ASCII."""

    def spell(text: str) -> str:
        return re.sub('[{}$"]', "", _substitute(text, 0))

    lines = [(head, spell(line.formula), spell(line.remark)) for head, line in _headed(sections)]
    width = max(len(formula) for _, formula, remark in lines if remark)
    body = (f"  {head:<12}{formula:<{width}}   {remark}" for head, formula, remark in lines)
    return "\n".join([name, *(printable(line).rstrip() for line in body)])


def as_latex(name: str, sections: dict[str, list[Line]]) -> str:
    """The same in LaTeX."""

    def words(text: str) -> str:
        return rf"\text{{{escape_latex(text)}}}" if text else ""

    def spell(text: str, mark: str, start_in_words: bool) -> str:
        parts = enumerate(text.split(mark), start_in_words)
        return "".join(words(part) if i % 2 else _substitute(part, 1) for i, part in parts)

    rows = [f"& {words(name)}"]
    for head, (formula, remark) in _headed(sections):
        row = rf"{words(head)} \quad & " + spell(formula, '"', False)
        rows.append(row + (rf" \qquad {spell(remark, '$', True)}" if remark else ""))
    return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"


def _substitute(text: str, output: int) -> str:
    return re.sub(r"<(\w+)>", lambda name: SYMBOLS[name[1]][output], text)


def _sections(problem: Description) -> dict[str, list[Line]]:
    weighted = not problem.hard and (problem.weights != 1).any()
    hinge = isinstance(problem.loss, Hinge)
    loss, constraints, definitions = _hinge(problem) if hinge else _other_loss(problem)
    objective = "0" * problem.hard if problem.penalty is NONE else _penalty(problem)
    if not problem.hard:
        objective += " + " * bool(objective) + f"C <sum>_i {'u_i ' * int(weighted)}{loss}"
        definitions.append(Line(f"C = {problem.C:g}", "u holds the row weights" * int(weighted)))
    if problem.constraints is not None:
        constraints.append(Line(f"{_name(problem.constraints, 'constraints')}(W, b)", "all hold"))
    return {
        "minimise": [Line(objective)],
        "subject to": constraints,
        "where": [_scores(problem), *_kernel(problem), *definitions],
    }


def _headed(sections: dict[str, list[Line]]) -> list[tuple[str, Line]]:
    return [
        (head * (place == 0), line)
        for head, lines in sections.items()
        for place, line in enumerate(lines)
    ]


def _penalty(problem: Description) -> str:
    penalty, W = problem.penalty, "[W<gap>b]" if problem.penalized else "W"
    if problem.kernel is not None:
        return '"trace"(W G W^T) / 2' + " + <norm>b<norm>^2 / 2" * problem.penalized
    if not isinstance(penalty, Penalty):
        return f"{_name(penalty, 'penalty')}({W})"
    norm = {
        "entries": f"<sum>_{{kj}} |{W}_{{kj}}|",
        "columns": f"<sum>_j <norm>{W}_{{:j}}<norm>",
        "spectrum": f"<norm>{W}<norm>_*",
    }[penalty.over]
    terms = (penalty.l1, norm), (penalty.l2, f"<norm>{W}<norm>^2 / 2")
    return " + ".join(term if size == 1 else f"{size:g} {term}" for size, term in terms if size)


def _kernel(problem: Description) -> list[Line]:
    if (kernel := problem.kernel) is None:
        return []
    gamma, named = f"{kernel.gamma:g}", not callable(kernel.kernel)
    formula = (
        {
            "rbf": f"<exp>(-{gamma} <norm>x_i - x_j<norm>^2)",
            "poly": f"({gamma} x_i^T x_j + {kernel.coef0:g})^{{{kernel.degree}}}",
            "linear": "x_i^T x_j",
            "precomputed": "X_{ij}",
        }[kernel.kernel]
        if named
        else '"kernel"(x_i, x_j)'
    )
    return [Line(f"G_{{ij}} = {formula}", "the Gram matrix, with columns $G_i$")]


def _scores(problem: Description) -> Line:
    formula = ("f_i = W x_i" if problem.kernel is None else "f_i = W G_i") + (
        "" if problem.intercept == "none" else " + b"
    )
    remark = {
        "free": "the intercept $b$ is not penalised",
        "none": "there is no intercept",
        "penalized": "the intercept $b$ is penalised",
    }[problem.intercept]
    if problem.shift_invariant and not problem.relative:
        formula += ' - "mean"'
        remark = f"each row's scores sum to 0; {remark}"
    return Line(formula, remark)


def _hinge(problem: Description) -> tuple[str, list[Line], list[Line]]:
    """A row's loss, the constraints, and what their symbols mean."""
    loss, definitions = problem.loss, []
    assert isinstance(loss, Hinge)
    index, others = "k", "each row $i$ and class $k <ne> y_i$"
    if isinstance(problem.loss, Ranking):
        index, margins = "jk", [("f_i[j] - f_i[k]", "each row $i$ that prefers $j$ to $k$")]
    elif loss.margin == "binary":
        index, margins, definitions = "", [("t_i f_i", "each row $i$")], [_SIGNS]
    elif loss.margin == "relative":
        margins = [("f_i[y_i] - f_i[k]", others)]
    else:
        margins = [("f_i[k]", "each row $i$ and $k = y_i$")] * (loss.classes != "others")
        margins += [("-f_i[k]", others)] * (loss.classes != "own")
    if loss.aggregate == "max":
        index = ""
    xi, required = f"<xi>_{{i{index}}}", "1" if problem.cost is None else '"cost"[y_i, k]'
    if loss.margin == "binary":
        required = required.replace("k", "1 - y_i")
    slack = "" if problem.hard else f" - {xi}"
    constraints = [
        Line(f"{margin} <ge> {1 if '$k = y_i' in scope else required}{slack}", f"for {scope}")
        for margin, scope in margins
    ]
    if not problem.hard:
        constraints.append(Line(f"{xi} <ge> 0"))
    term = xi + "^2" * (loss.power == 2)
    if index and loss.aggregate == "sum":
        term = f"<sum>_{{{index}}} {term}"
    elif index:
        term = f'("mean of the {loss.aggregate} largest "{term})'
    return term, constraints, definitions


_SIGNS = Line("t_i = -1, +1", "for the first class and the second")


def _other_loss(problem: Description) -> tuple[str, list[Line], list[Line]]:
    if not isinstance(problem.loss, Logistic):
        weights = ", W" * getattr(problem.loss, "sees_weights", False)
        return f"{_name(problem.loss, 'loss')}(f_i, y_i{weights})", [], []
    has_cost = problem.cost is not None
    if problem.binary:
        cost = '"cost"[y_i, 1 - y_i] - ' if has_cost else "-"
        return f"<log>(1 + <exp>({cost}t_i f_i))", [], [_SIGNS]
    term = '(f_i[k] + "cost"[y_i, k])' if has_cost else " f_i[k]"
    return f"(<log> <sum>_k <exp>{term} - f_i[y_i])", [], []


def _name(custom: Any, role: str) -> str:
    """The name of a user's function or class, as words in a formula."""
    name = getattr(custom, "title", type(custom).__name__)
    return f'"{name if name.isidentifier() else role}"'
