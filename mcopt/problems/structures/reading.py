"""Users' examples, checked once. Each reader returns the risk, and the plain values behind it."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Floats, Ints, column_peaks
from ...models.structured import entries, stacked
from .. import validation
from ..features import Features
from ..memory import require_memory
from .candidates import Candidates
from .chain import Chain
from .listing import Enumerated
from .own import Own
from .risk import StructuredRisk, spans

METHODS = "features", "cost", "argmax"
COPIES = 8  # of the scores and of the weights, in a solver and its certificate


class Read(NamedTuple):
    """Example i is `inputs[starts[i] : starts[i + 1]]`: rows of a matrix, or one item of a list."""

    risk: StructuredRisk
    inputs: Any
    starts: Ints
    labels: Any
    cost: Any
    classes: Any = ()


def read(X: Any, y: Any, structure: Any, logistic: bool, cost: Any, rows: Ints) -> Read:
    """The examples `rows`, of those in the lists X and y."""
    if isinstance(structure, str):
        name = validation.one_of(structure, "a named structure", ("candidates", "chain"))
        return (_chain if name == "chain" else _candidates)(X, y, logistic, cost, rows)
    if isinstance(structure, type) or not all(hasattr(structure, name) for name in METHODS):
        raise ValueError(
            "structure must be 'candidates', 'chain' or an instance of a mcopt.Structure, "
            f"not {structure!r:.80}"
        )
    if cost is not None and cost is not True:
        raise ValueError("a Structure has its own `cost`; cost=True adds it to the logistic loss")
    X, y = [X[i] for i in rows], [y[i] for i in rows]
    risk: Any = Own(structure, X, y, rows)
    if logistic and not hasattr(structure, "outputs"):
        raise ValueError(
            "the logistic loss sums over every output, so the structure needs `outputs`"
        )
    risk = Enumerated(risk, bool(cost)) if logistic else risk
    return Read(risk, X, np.arange(len(X) + 1), y, bool(cost) or not logistic)


def _features(matrix: Any, starts: Ints, rows: Ints) -> tuple[Features, Ints, Ints]:
    """The rows of these examples, their numbers, and where each example starts among them."""
    matrix = validation.as_matrix(matrix, check=False)
    kept, own = spans(starts, rows)
    features = Features(validation.frozen(matrix[kept] if len(kept) < starts[-1] else matrix))
    with np.errstate(over="ignore"):
        if not features.norms.max() <= validation.LARGEST_FEATURE:
            peaks = column_peaks(features.source.T)
            i = rows[own.searchsorted(peaks.argmax(), "right") - 1]
            raise ValueError(
                f"example {i} has the value {peaks.max():g}: "
                f"scale rows to below {validation.LARGEST_FEATURE:g}"
            )
    return features, kept, own


def _candidates(X: Any, y: Any, logistic: bool, cost: Any, rows: Ints) -> Read:
    matrix, starts = stacked(X, "candidate")
    counts, right = np.diff(starts), np.empty(len(y), np.int64)
    for i, place in enumerate(y):
        if not (isinstance(place, int | float | np.number) and place in range(counts[i])):
            raise ValueError(
                f"y[{i}] must be the number of one of example {i}'s {counts[i]} candidates, "
                f"from 0, not {place!r:.80}"
            )
        right[i] = place
    if cost is None or cost is True:
        costs = np.full(starts[-1], float(cost or not logistic))
        costs[starts[:-1] + right] = 0.0
    else:
        costs = _costs(entries(cost, "cost"), counts, right)
    features, kept, own = _features(matrix, starts, rows)
    require_memory(8 * COPIES * sum(features.shape), f"a problem with {matrix.shape[1]:,} weights")
    risk = Candidates(features, own, right[rows], costs[kept], logistic, counts)
    return Read(risk, features.source, own, right[rows], costs[kept])


def _costs(cost: list[Any], counts: Ints, right: Ints) -> Floats:
    if len(cost) != len(counts):
        raise ValueError(f"X has {len(counts)} examples, but cost has {len(cost)}")
    costs = [validation.as_floats(own, f"example {i}'s cost") for i, own in enumerate(cost)]
    for i, own in enumerate(costs):
        if own.shape != (counts[i],):
            raise ValueError(
                f"example {i} has {counts[i]} candidates, but its cost has shape {own.shape}"
            )
        if own[right[i]]:
            raise ValueError(
                f"the right candidate of example {i} costs {own[right[i]]:g}; "
                "subtract that from all of its costs, so that it costs 0"
            )
    return np.concatenate(costs)


def _chain(X: Any, y: Any, logistic: bool, cost: Any, rows: Ints) -> Read:
    matrix, starts = stacked(X, "position")
    for i, (own, length) in enumerate(zip(y, np.diff(starts).tolist(), strict=True)):
        if not (hasattr(own, "__len__") and getattr(own, "ndim", True)) or isinstance(
            own, set | dict
        ):
            raise ValueError(f"example {i} needs a label for each position, but has {own!r:.80}")
        if len(own) != length:
            raise ValueError(f"example {i} has {length} positions in X, but {len(own)} labels in y")
    features, _, own = _features(matrix, starts, rows)
    classes, labels = _encoded(y, rows)
    (T, d), K = features.shape, len(classes)
    require_memory(
        8 * COPIES * K * (T + d + K),
        f"a chain with {T:,} positions, {d:,} features and {K:,} classes",
    )
    table = _cost_table(float(not logistic) if cost is None else cost, K)
    risk = Chain(features, own, labels, table, logistic, classes)
    return Read(risk, features.source, own, labels, table, classes)


def _encoded(y: list[Any], rows: Ints) -> tuple[Any, Ints]:
    """The sorted labels of these examples, and each position's place among them."""
    lists = [y[i].tolist() if hasattr(y[i], "tolist") else y[i] for i in rows]
    seen: set[Any] = set()
    for i, own in zip(rows, lists, strict=True):
        try:
            for label in set(own) - seen:
                if label is None or label != label or label in (np.inf, -np.inf):
                    raise TypeError(f"one is {label!r}")
                sorted([label, next(iter(seen), label)])
                seen.add(label)
        except TypeError as error:
            raise ValueError(
                f"example {i} has missing labels, or ones that cannot be sorted: {error}"
            ) from None
    if len(ordered := sorted(seen)) < 2:
        raise ValueError(f"a chain needs at least two classes, but y has only {ordered[0]!r}")
    classes = np.fromiter(ordered, object)
    if all(map(np.isscalar, ordered)) and np.array(ordered).tolist() == ordered:
        classes = np.array(ordered)
    number = {label: k for k, label in enumerate(ordered)}
    return classes, np.fromiter(map(number.get, itertools.chain(*lists)), np.int64)


def _cost_table(cost: Any, K: int) -> Floats:
    table = validation.as_floats(cost, "cost")
    table = table * (1 - np.eye(K)) if table.ndim == 0 else table.copy()
    if table.shape != (K, K) or table.min() < 0:
        raise ValueError(
            f"a chain's cost is that of a wrong position: a number, or a {K} x {K} matrix "
            "[right, other], and never negative"
        )
    if table.diagonal().any():
        raise ValueError("the right label must cost 0; subtract the diagonal from each row of cost")
    return table
