"""Losses that users write in cvxpy."""

import inspect
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from ...arrays import Floats, Ints
from ..description import Description
from .blocks import RowLosses, blocks_of
from .conic_loss import ConicLoss
from .risk import CustomRisk
from .stated import Stated, call, read_value, shown
from .tape import Expansion, Tape, Traced, obstacle

PROBED_ROWS = 41
PROBES = (1, 0), (0.1, 0.5), (30, 0), (1, 1e9), (1, -1e9)  # scores' scale, other rows' shift
BATCH_ROWS = 128  # about how many rows of a mini-batch are evaluated at once

Trace = Callable[[Ints], Stated]


def read(function: Any, row_data: Any, sum_to_zero: bool, problem: Description) -> Any:
    """The loss that a function `(scores, onehot[, row_data][, *, coef])` states."""
    labels, (K, d), n = problem.labels, problem.shape, len(problem.rows)
    data = [] if row_data is None else [_read_row_data(row_data, problem.n_given)[problem.rows]]
    title, wanted = getattr(function, "__name__", ""), _parameters(function).get("coef")
    sees_weights = wanted is not None and wanted.kind is wanted.KEYWORD_ONLY

    def trace(rows: Ints) -> Stated:
        targets = labels[rows] if labels.ndim == 2 else np.eye(len(problem.classes))[labels[rows]]
        inputs = [cp.Variable((len(rows), K), name="scores")]
        inputs += [cp.Variable((K, d), name="coef")] if sees_weights else []
        return _trace(function, sum_to_zero, inputs, targets, *(column[rows] for column in data))

    size = min(n, PROBED_ROWS)
    probed = np.random.default_rng(0).permutation(n)[: size - (size == K > 2)]  # n = K hides errors
    cause = obstacle(sample := trace(probed))
    if not (sample.own or sample.constraints):
        _require_separate_rows(trace, probed, sample, has_tape=not cause)
    if not cause:
        alike = not data and labels.ndim == 1
        return CustomLoss(title, trace, sum_to_zero, labels if alike else np.arange(n), K)
    return ConicLoss(title, trace(np.arange(n)), sum_to_zero, cause, problem)


def _parameters(function: Any) -> Any:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # one of Python's own
        return {}


class CustomLoss:
    """A loss of the scores alone, all of whose atoms have a rule.

    Rows of one `kind` have the same loss: those with one label, unless there is row data. `whole`
    is the loss of every row, `each_kind` of one row of each kind, and `batch` of several of each.
    """

    def __init__(self, title: str, trace: Trace, sum_to_zero: bool, kinds: Ints, K: int) -> None:
        self.title, self.sum_to_zero, self.kinds = title, sum_to_zero, kinds

        def on(rows: Ints) -> RowLosses:
            return RowLosses([Traced(trace(block)) for block in blocks_of(rows, K)], kinds[rows])

        self.whole = self.each_kind = self.batch = on(np.arange(len(kinds)))
        if not np.array_equal(firsts := np.unique(kinds, return_index=True)[1], range(len(kinds))):
            self.each_kind = on(firsts)
            self.batch = on(np.tile(firsts, BATCH_ROWS // len(firsts) + 1))

    def risk(self, problem: Description) -> CustomRisk:
        """This loss on the problem's rows."""
        costs = problem.C * problem.weights
        return CustomRisk(
            self.whole, self.each_kind, self.batch, self.kinds, costs, self.sum_to_zero
        )

    def expression(self, scores: Any) -> Any:
        """The loss of each row, for a cvxpy expression of their scores."""
        return self.whole.expression(scores)


def _trace(function: Any, sum_to_zero: bool, inputs: list[Any], *data: Any) -> Stated:
    scores, (n, K) = inputs[0], inputs[0].shape
    scores = scores - cp.sum(scores, axis=1, keepdims=True) / K if sum_to_zero else scores
    what = (
        f"loss(scores, onehot{', row_data' * (len(data) - 1)}), on {n} rows of {K} scores, {{}} "
        "(it must take any number of rows, with data about each in row_data=)"
    )
    options = {"coef": inputs[1]} if len(inputs) > 1 else {}
    stated = read_value(call(function, what, scores, *data, **options), "the loss", inputs)
    if (losses := stated.value).shape not in ((n,), (n, 1)):
        raise ValueError(
            f"the loss must return one value per row, shape ({n},) for {n} rows of {K} scores, "
            f"but {shown(losses)} has shape {losses.shape}; reduce with axis=1"
        )
    return stated if losses.ndim == 1 else Stated(losses[:, 0], stated.constraints, inputs)


def _require_separate_rows(trace: Trace, rows: Ints, whole: Stated, has_tape: bool) -> None:
    """A row's loss must be the same in any company, or no bound made row by row would hold."""
    rng, tape = np.random.default_rng(0), Traced(whole).tape if has_tape else None
    coef = [rng.normal(size=variable.shape) for variable in whole.inputs[1:]]
    for part in np.split(np.arange(len(rows)), [len(rows) // 3 or 1]):
        alone, others = trace(rows[part]), np.delete(np.arange(len(rows)), part)
        for scale, shift in PROBES:
            scores = scale * rng.normal(size=whole.inputs[0].shape)
            scores[others] += shift
            together = whole.evaluate([scores, *coef], {}, np.inf)[0][part]
            apart = alone.evaluate([scores[part], *coef], {}, np.inf)[0]
            comparable = has_tape | (together < np.inf)  # one row can leave a shared domain
            if not np.allclose(together[comparable], apart[comparable], rtol=1e-9, atol=1e-11):
                raise ValueError(
                    f"the loss mixes rows{_where_rows_mix(tape, scores, part) if tape else ''}: "
                    "a row's value must depend only on its own scores, label and row_data, and "
                    "not on the other rows or their number"
                )


def _read_row_data(row_data: Any, n_rows: int) -> Any:
    data = np.asarray(row_data.toarray() if sparse.issparse(row_data) else row_data)
    if data.shape[:1] != (n_rows,):
        raise ValueError(f"row_data must have X's {n_rows} rows, but has shape {data.shape}")
    if data.dtype.kind == "f" and not np.isfinite(data).all():
        raise ValueError(
            f"row_data contains NaN or infinity, at row {np.argwhere(~np.isfinite(data))[0, 0]}"
        )
    return data


def _where_rows_mix(tape: Tape, scores: Floats, part: Ints) -> str:
    """Name the first atom with an entry that follows both `part` and the other rows."""
    inside = np.isin(np.arange(len(scores)), part)[:, None]
    jump = 1e3 * np.random.default_rng(0).normal(size=scores.shape)
    before, *after = (Expansion(tape, scores + jump * m).results for m in (0, inside, ~inside))
    for atom, place in tape.places.values():
        first, second = (results[place].value != before[place].value for results in after)
        if np.any(first & second):
            return f" in {shown(atom)}"
    return ""
