"""The perceptron: binary, multiclass through Kesler's update, or over structured outputs."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..arrays import Floats, Ints
from ..compiled.compiler import kernel
from ..compiled.rows import Rows, row_add
from ..compiled.scores import row_scores
from ..models import LinearPredictor
from ..problems import structured, validation
from ..solvers.online import Sums, Visits
from .base import Classifier, Examples, ShortfallWarning, seed_of
from .structured import score, structured_tags, take_weights

# A structure's default patience. A tagger's accuracy peaks within about ten passes, and then falls.
# Few examples are cheap, and their count of mistakes is noisy, so they get so many visits in all.
PATIENT_PASSES, PATIENT_VISITS = 10, 100_000


@dataclass(eq=False, repr=False, kw_only=True)
class Perceptron(Classifier):
    """The perceptron, plain or averaged.

    Where another class scores at least as high as the label y, it adds x to `w_y` and takes it from
    the best other class's weights. Two classes have one weight vector, which gains or loses x.

    intercept: "penalized" (a constant feature 1) or "none".
    average: predict with the mean of the weights after every visit to a row.
    max_iter: the most passes. Training ends sooner after a pass with no update.
    patience: it also gives up after this many passes in which the updates of a pass have not
        halved. By default it never does; with a structure, after 10, or 100,000 visits if more.
    shuffle: visit the rows in a new order in each pass, drawn from `random_state`.
    structure: as in `mcopt.structured`. Then X and y have an entry for each example, a mistake adds
        the right output's features and takes away the best other's, and there is no intercept.
    keep_updates: keep `updates_`, a line (row, rival's place in `classes_`) for each update.

    After `fit`: `n_updates_`, `n_iter_`, and `converged_`, which says that the last weights
    separate the data.
    """

    structure: Any = None
    intercept: str = "penalized"
    average: bool = False
    max_iter: int = 1000
    patience: int | None = None
    shuffle: bool = True
    keep_updates: bool = False
    random_state: Any = 0

    def fit(self, X: Any, y: Any) -> Self:
        """Make passes over the rows until one needs no update, or warn at a limit."""
        if self.structure is not None:
            return self._fit_structured(X, y)
        return self._fit(self._examples(X, y))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy or, with a structure, the share of positions that are right."""
        if self.structure is None:
            return float(super().score(X, y, sample_weight))
        check_is_fitted(self)
        return score(self.predictor_, X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        return tags if self.structure is None else structured_tags(tags)

    def _passes_rows_on(self) -> bool:
        return self.structure is not None

    def _check_options(self) -> None:
        validation.one_of(self.intercept, "a perceptron's intercept", ("penalized", "none"))
        validation.count(self.max_iter, "max_iter")
        if self.patience is not None:
            validation.count(self.patience, "patience")
        for name in ("average", "shuffle", "keep_updates"):
            if getattr(self, name) not in (False, True):
                raise ValueError(f"{name} must be True or False, not {getattr(self, name)!r}")

    def _train(self, one_pass: Callable[[Ints, int], int], rows: Ints, patience: float) -> int:
        """Call `one_pass(order, visits so far)`, which counts its updates. Returns the visits."""
        rng, patience = np.random.default_rng(seed_of(self.random_state)), self.patience or patience
        self.n_iter_, self.n_updates_, self.converged_ = 0, 0, False
        mark, marked = math.inf, 0  # the count when it last halved, and that pass
        while self.n_iter_ < min(self.max_iter, marked + patience) and not self.converged_:
            order = rng.permutation(rows) if self.shuffle else rows
            count = one_pass(order, self.n_iter_ * len(rows))
            self.n_iter_, self.n_updates_ = self.n_iter_ + 1, self.n_updates_ + count
            self.converged_ = count == 0
            if count <= mark / 2:
                mark, marked = count, self.n_iter_
        return self.n_iter_ * len(rows)

    def _fit_structured(self, X: Any, y: Any) -> Self:
        """The problem only reads the examples, and is never solved."""
        self._forget()
        self._check_options()
        if self.keep_updates:
            raise ValueError("keep_updates lists rival classes, so it does not take a structure")
        problem = structured(X, y, self.structure)
        sums, n = Sums(problem.risk, np.zeros(problem.shape), with_cost=False), len(problem.rows)
        ones, mistakes = np.ones(n), np.empty(n)

        def one_pass(order: Ints, date: int) -> int:
            dates = np.arange(date, date + n, dtype=float) * bool(self.average)
            sums.visit(Visits(order, np.arange(n + 1), ones, dates, ones, ones, mistakes))
            return int(mistakes.sum())

        visits = self._train(one_pass, np.arange(n), max(PATIENT_PASSES, PATIENT_VISITS // n))
        take_weights(self, problem, sums.weights(sums.total - sums.lag / visits)[0])
        return self._warned()

    def _fit(self, examples: Examples) -> Self:
        if self.structure is not None:
            raise ValueError("a perceptron with a structure cannot be part of a decomposition")
        self._check_options()
        classes, examples = examples.encoded()
        rows, features = np.flatnonzero(examples.weights), examples.features
        K, n = len(classes) if len(classes) > 2 else 1, len(rows)

        # The mean of T iterates is W - lag / T, where `lag` sums each update times its date.
        W, lag = features.zeros(K), features.zeros(K)
        b, b_lag = np.zeros(K), np.zeros(K)
        updates: list[Ints] = []
        rivals, constant = np.empty(n, np.int64), float(self.intercept == "penalized")

        def one_pass(order: Ints, date: int) -> int:
            count = _one_pass(
                features.packed, examples.y, order, constant, bool(self.average), float(date),
                W, b, lag, b_lag, rivals,
            )  # fmt: skip
            if self.keep_updates:
                updates.append(np.column_stack([order, rivals])[rivals >= 0])
            return count

        visits = self._train(one_pass, rows, math.inf)
        if self.keep_updates:
            self.updates_ = np.concatenate(updates)
        if self.average:
            W, b = W - lag / visits, b - b_lag / visits
        self.classes_, self.n_features_in_ = classes, features.shape[1]
        self.predictor_ = LinearPredictor(classes, W, b)
        return self._warned()

    def _warned(self) -> Self:
        if self._warns and not self.converged_:
            message = f"the perceptron stopped at its limit, with {self._shortfall()}"
            warnings.warn(message, ShortfallWarning, stacklevel=4)
        return self

    def _shortfall(self) -> str | None:
        if self.converged_:
            return None
        is_early = self.n_iter_ < self.max_iter
        return (
            f"{self.n_updates_:,} updates in {'' if is_early else 'max_iter='}{self.n_iter_} "
            "passes and no clean pass: the data may not be linearly separable"
            + "; a greater patience= goes on"
            * is_early
        )


@kernel
def _one_pass(
    X: Rows,
    labels: Ints,
    order: Ints,
    constant: float,
    average: bool,
    date: float,
    W: Floats,
    b: Floats,
    lag: Floats,
    b_lag: Floats,
    rivals: Ints,
) -> int:
    """Visit the rows in `order`. Note each visit's rival, or -1 if none, and count the updates."""
    K, count = len(W), 0
    scored, scores = np.arange(K).astype(np.uint32), np.empty(K)
    for visit, i in enumerate(order):
        y = labels[i]
        row_scores(X, i, W, scored, scores)
        if K == 1:
            rival, margin = 1 - y, (2 * y - 1) * (scores[0] + b[0])
        else:
            rival, best = int(y == 0), -np.inf
            for k in range(K):
                if k != y and scores[k] + b[k] > best:
                    rival, best = k, scores[k] + b[k]
            margin = scores[y] + b[y] - best
        rivals[visit] = -1 if margin > 0 else rival
        if margin > 0:
            continue
        count += 1
        for label, sign in ((y, 1.0), (rival, -1.0)):
            k = label - (K == 1)  # of two classes, only the second has weights
            if k >= 0:
                row_add(X, i, W, k, sign)
                b[k] += sign * constant
                if average:
                    row_add(X, i, lag, k, sign * (date + visit))
                    b_lag[k] += sign * (date + visit) * constant
    return count
