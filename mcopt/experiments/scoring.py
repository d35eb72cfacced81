"""The scorers of a comparison, and what they make of one fitted model."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from .table import Record

Scorer = Callable[[Any, Any, Any], float]
BLOCKS = 5, 10  # the fewest and the most parts of a test set, for a paired test of any score
_COLUMNS = {
    *("data", "learner", "fold", "folds", "scoring", "score", "std", "params", "weights", "gap"),
    *("seconds", "fit_seconds", "status", "note", "seed", "machine", "versions", "p", "held_out"),
}


def name_scorers(scoring: Any) -> dict[str, Scorer]:
    """Read `compare`'s scoring."""
    if isinstance(scoring, list | tuple):
        listed = scoring
        scoring = {getattr(one, "__name__", str(one)): one for one in listed}
        if len(scoring) < len(listed):
            raise ValueError("two scorers have the same name; give a dict that names each")
    elif not isinstance(scoring, Mapping):
        name = scoring if isinstance(scoring, str) else getattr(scoring, "__name__", "score")
        scoring = {name: scoring}
    if not scoring:
        raise ValueError("scoring is empty")
    for name, one in scoring.items():
        if not (isinstance(one, str) or callable(one)):
            raise ValueError(f"scoring takes scorers or their names, not {one!r}")
        if len(scoring) > 1 and name in _COLUMNS:
            raise ValueError(f"the results have their own {name!r}; give a dict that renames it")
    return {str(name): get_scorer(one) for name, one in scoring.items()}


def judge(model: Any, scorers: Mapping[str, Scorer], X: Any, y: Any, final: bool) -> Record:
    """A fit's record. The first scorer must have a value, and any other may fail alone."""
    first, *others = scorers
    scores: dict[str, float | None] = {first: _score(scorers[first], model, X, y)}
    note = None
    for name in others:
        try:
            scores[name] = _score(scorers[name], model, X, y)
        except Exception as error:  # as for a log-loss, of a model without probabilities
            scores[name], note = None, f"no {name}: {type(error).__name__}: {error}"
    last = model[-1] if isinstance(model, Pipeline) else model
    solutions = getattr(last, "solutions_", [])
    is_kernel = hasattr(getattr(last, "predictor_", None), "basis")  # whose weights are sparse
    coef = last.predictor_.coef if is_kernel else getattr(last, "coef_", None)
    return {
        "score": scores[first],
        "accuracy": float(np.mean(model.predict(X) == y)) if final else None,
        **(scores if others else {}),
        "held_out": len(y),
        "weights": None if coef is None else int(coef.size),
        "gap": max((float(one.gap) for one in solutions), default=None),
        "status": "limit" if any(one.status == "limit" for one in solutions) else "ok",
        "seconds": None,  # the caller's to measure
        "note": note,
    }


def _score(scorer: Scorer, model: Any, X: Any, y: Any) -> float:
    if math.isnan(score := float(scorer(model, X, y))):
        raise ValueError("the score is not defined on this fold")
    return score


def in_parts(model: Any, scorers: Mapping[str, Scorer], X: Any, y: Any) -> Record:
    """What paired tests need of a single test set, for each scorer that can give it.

    That is the rows that are right, as the bits of a hexadecimal number, for accuracy; and for any
    other, a score on each of a few disjoint blocks, among which each class is dealt evenly.
    """
    _, labels, sizes = np.unique(y, return_inverse=True, return_counts=True)
    order, count = np.argsort(labels, kind="stable"), int(np.clip(sizes.min(), *BLOCKS))
    blocks = [order[first::count] for first in range(count)]
    parts: Record = {}
    for name, scorer in scorers.items():
        if repr(scorer) == repr(get_scorer("accuracy")):
            parts[name] = np.packbits(np.asarray(model.predict(X) == y)).tobytes().hex()
            continue
        try:
            parts[name] = [_score(scorer, model, _safe_indexing(X, b), y[b]) for b in blocks]
        except Exception:  # a block may be empty, or lack a class that the score needs
            parts[name] = None
    return parts
