"""The binary problems of a coding matrix: their data, their training and their errors."""

import contextlib
import copy
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from ..compiled.threads import MOST_PARTS, available, in_parallel, own_threads
from ..models import CodePredictor, Decoder
from ..models.base import Array, best_class, in_blocks
from ..problems import Features, NotSeparableError
from ..proofs.blocks import Deferred, by_blocks
from ..solvers import Solution
from ..solvers.clock import Clock, ProgressBar
from .base import Examples
from .binary import fit_binary
from .foreign import Given
from .linear import BinarySVM
from .sharing import received, share

SMALL = 5e4, 1e7  # stored values. With fewer Python is most of a column's time; more fill the cores
LEAST_SMOOTH = 5e5  # the first, for a smooth loss on dense rows, whose steps are more in Python


@dataclass(frozen=True, eq=False)
class Columns:
    """The columns of `code`, to be learnt by copies of the binary estimator `template`.

    `examples` are labelled by class number, that is, by row of the code.
    """

    template: Any
    examples: Examples
    classes: Array
    code: Array

    def __len__(self) -> int:
        return int(self.code.shape[1])

    def __getitem__(self, s: int) -> Examples:
        """Column s's examples: labels -1 and +1, and weight 0 for the classes left out."""
        signs = self.code[:, s][self.examples.y]
        labels = np.where(signs > 0, 1, -1)
        return Examples(self.examples.features, labels, self.examples.weights * (signs != 0))

    def title(self, s: int) -> str:
        """Name column s by its positive and its negative classes."""
        plus, minus = (self.classes[self.code[:, s] == sign].tolist() for sign in (1, -1))
        is_rest = len(plus) == 1 < len(minus) == len(self.classes) - 1
        return f"column {s}: {_listed(plus)} against {'the rest' if is_rest else _listed(minus)}"

    def each(self, job: Callable[..., Any], extras: Sequence[Any], n_jobs: int | None) -> list[Any]:
        """Return `job(self, s, extra)` for each column s, with a column's name on its errors."""
        clock, bar, results = Clock(), ProgressBar("columns", None), {}

        def record(s: int, result: Any) -> None:
            results[s] = result
            done = len(results) * len(self) // len(extras)  # a job may be a block of columns
            bar.say(clock.seconds(), f"{done:,} of {len(self):,} done")

        with contextlib.closing(bar):
            if n_jobs is None and self._are_small():
                _side_by_side(lambda s, extra: record(s, _named(job, self, s, extra)), extras)
            else:
                shared = share(self)
                tasks = (delayed(_named)(job, shared, s, extra) for s, extra in enumerate(extras))
                streams = get_active_backend(prefer="threads")[0].supports_return_generator
                run = Parallel(
                    n_jobs, prefer="threads", return_as="generator" if streams else "list"
                )
                for s, result in enumerate(run(tasks)):
                    record(s, result)
        return [results[s] for s in range(len(results))]

    def _are_small(self) -> bool:
        """Whether these are our own problems, too small to use more than one core each."""
        X, template = self.examples.features, self.template
        is_plain = isinstance(template, BinarySVM) and isinstance(X, Features)
        if not (is_plain and template.solver == "auto"):
            return False
        if template.callback is not None or effective_n_jobs(None) > 1:
            return False
        sizes = np.bincount(self.examples.y, self.examples.weights > 0) @ (self.code != 0)
        least = SMALL[0] if X.is_sparse or template.loss == "hinge" else LEAST_SMOOTH
        return bool(least <= sizes.mean() * X.stored / X.shape[0] and X.stored <= SMALL[1])

    def fit(self, s: int, start: Solution | None) -> Any:
        """Return column s's fitted estimator."""
        if start is None:
            return fit_binary(self.template, self[s])
        return copy.copy(self.template)._fit(self[s], [start])

    def fit_path(self, s: int, Cs: list[float]) -> Any:
        """Return column s's fitted estimators along a path of C."""
        return self.template._fit_path(self[s], Cs)

    def error_and_bound(self, decoder: Decoder) -> tuple[float, float]:
        """Return the weighted training error, and Allwein, Schapire and Singer's bound on it."""
        X, kept = self.examples.features, np.flatnonzero(self.examples.weights)

        def judge(rows: Array) -> Array:
            block = X.rows(rows) if isinstance(X, Given) else X.take(rows).matrix
            return self._verdicts(decoder, decoder._scores(block), rows)

        verdicts = np.zeros((len(self.examples.y), 2))
        if type(decoder) is CodePredictor:
            X = X if len(kept) == len(verdicts) else X.take(kept)
            scores = Deferred(X, decoder.coef, decoder.intercept)
            with own_threads():  # BLAS's would spin on, and take a core from the next fit
                each = by_blocks(lambda rows, s: self._verdicts(decoder, s, kept[rows]), scores)
            verdicts[kept] = np.concatenate(each)
        else:
            verdicts[kept] = in_blocks(judge, kept, decoder._width)
        return self._averages(verdicts)

    def _verdicts(self, decoder: Decoder, scores: Array, rows: Array) -> Array:
        """For each of these rows, whether it is decoded wrongly, and its term of the bound."""
        book, rule, labels = decoder.codebook, decoder.decoding, self.examples.y[rows]
        wrong = best_class(book.class_scores(scores, rule)) != labels
        return np.column_stack([wrong, book.error_bounds(scores, labels, rule)])

    def _averages(self, verdicts: Array) -> tuple[float, float]:
        weights = self.examples.weights
        error, bound = np.einsum("i,ij", weights, verdicts) / weights.sum()
        return float(error), float(bound)


def _side_by_side(job: Callable[[int, Any], None], extras: Iterable[Any]) -> None:
    """Run the jobs on the solvers' own threads. joblib's would wait longer than a column takes."""
    waiting, lock = deque(enumerate(extras)), threading.Lock()

    def take() -> tuple[int, Any] | None:
        with lock:
            return waiting.popleft() if waiting else None

    def work(_: int) -> None:
        try:
            for task in iter(take, None):
                job(*task)
        finally:  # after an error, no thread starts another
            with lock:
                waiting.clear()

    with own_threads():
        in_parallel(work, range(min(available(), MOST_PARTS)))


def _named(job: Callable[..., Any], shared: Any, s: int, extra: Any) -> Any:
    columns: Columns = received(shared)
    try:
        return job(columns, s, extra)
    except NotSeparableError as error:
        error.args = (f"{columns.title(s)}: {error}", *error.args[1:])
        raise


def _listed(labels: list[Any]) -> str:
    shown = ", ".join(map(repr, labels[:4])) + (", ..." if len(labels) > 4 else "")
    return f"class {shown}" if len(labels) == 1 else f"classes {shown}"
