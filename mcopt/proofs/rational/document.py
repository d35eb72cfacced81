"""A proof as JSON: the user's problem, the solution, and a checksum.

An optimum has `coef`, `intercept`, `multipliers`, `prices` and `value`. In a proof that the
constraints conflict, the weights and the value are null.

The mathematics cannot see a change that leaves a true proof, as of a row far from its margin.
The checksum does. It is optional, so that other programs can write proofs too.
"""

import hashlib
import json
from fractions import Fraction
from typing import Any

from .candidates import Candidates
from .classification import Classification
from .program import Flaw
from .values import choice, fields, fractions, written

FORMAT = {"format": "mcopt proof", "version": 1}
KINDS: dict[str, Any] = {reader.kind: reader for reader in (Classification, Candidates)}
SOLUTION = "coef", "intercept", "multipliers", "prices", "value"


def compose(statement: Classification | Candidates, **solution: Any) -> dict[str, Any]:
    """The document of a problem and its solution."""
    return {**FORMAT, "kind": statement.kind, "problem": statement.saved(), **solution}


def check(document: Any) -> tuple[Classification | Candidates, Fraction | None]:
    """The problem and its proved optimum, which is None if no weights are feasible.

    Raises `Flaw` if the proof is false, and `ValueError` if this is no proof's document.
    """
    if not isinstance(document, dict) or document.get("format") != FORMAT["format"]:
        raise ValueError("it is not a proof that mcopt saved")
    choice(document.get("version"), "the version of its format", [FORMAT["version"]])
    body = {key: value for key, value in document.items() if key != "sha256"}
    *_, kind, problem, coef, intercept, multipliers, prices, value = fields(
        body, "a proof", *FORMAT, "kind", "problem", *SOLUTION
    )
    statement = KINDS[choice(kind, "kind", KINDS)].read(problem)
    a = statement.flat_multipliers(multipliers, prices)
    if (coef, intercept, value) == (None, None, None):
        statement.program.check_conflict(a)
    else:
        value = fractions(value, "value")
        statement.program.check_optimum(statement.flat_weights(coef, intercept), a, value)
    if "sha256" in document and document["sha256"] != _checksum(body):
        raise Flaw("the mathematics holds, but the checksum shows a change since it was saved")
    return statement, value


def to_json(document: dict[str, Any]) -> str:
    """The document and its checksum, with a line for each field."""
    plain = json.loads(json.dumps(document, default=written))
    return _lines(plain | {"sha256": _checksum(plain)}, "") + "\n"


def _lines(value: Any, indent: str) -> str:
    if not isinstance(value, dict) or len(indent) > 2:
        return json.dumps(value)
    inner = indent + "  "
    lines = (f'{inner}"{key}": {_lines(entry, inner)}' for key, entry in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def _checksum(body: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()
