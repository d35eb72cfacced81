"""The binary problems of a coding matrix: their data, their training and their errors."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from ..models import Decoder
from ..models.base import Array, best_class, in_blocks
from ..problems import NotSeparableError
from ..solvers import Solution
from .base import Examples
from .binary import fit_binary
from .foreign import Given
from .sharing import received, share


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

    def each(self, job: Callable[..., Any], extras: Iterable[Any], n_jobs: int | None) -> list[Any]:
        """Return `job(self, s, extra)` for each column s, with a column's name on its errors."""
        shared = share(self)
        tasks = (delayed(_named)(job, shared, s, extra) for s, extra in enumerate(extras))
        return list(Parallel(n_jobs, prefer="threads")(tasks))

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
        examples = self.examples

        def judge(rows: Array) -> Array:
            X = examples.features
            scores = decoder._scores(X.rows(rows) if isinstance(X, Given) else X.take(rows).matrix)
            labels, book = examples.y[rows], decoder.codebook
            wrong = best_class(book.class_scores(scores, decoder.decoding)) != labels
            return np.column_stack([wrong, book.error_bounds(scores, labels, decoder.decoding)])

        rows = np.flatnonzero(examples.weights)
        error, bound = np.average(in_blocks(judge, rows, decoder._width), 0, examples.weights[rows])
        return float(error), float(bound)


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
