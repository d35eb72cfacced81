"""The models of one path of C predict held-out rows together, from one set of kernel values."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ..compiled import costs
from ..compiled.threads import in_parallel, own_threads, split
from ..models import KernelCodePredictor, KernelPredictor, KernelRankPredictor
from ..models.base import Array, as_matrix, best_class, in_blocks


class _Foreseen:
    """A predictor, whose labels for the rows X come from elsewhere."""

    def __init__(self, predictor: Any, X: Any, labels: Callable[[], Array], place: int) -> None:
        self._predictor, self._X, self._labels, self._place = predictor, X, labels, place

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_predictor"), name)

    def predict(self, X: Any) -> Any:
        if X is not self._X:
            return self._predictor.predict(X)
        return self.classes.take(self._labels()[:, self._place])


def foreseeing(models: Sequence[Any], X: Any) -> Sequence[Any]:
    """These models of one path or, if they have a kernel, copies that share the work on X."""
    predictors: list[Any] = [getattr(model, "predictor_", None) for model in models]
    if len(models) == 1 or not isinstance(predictors[0], KernelPredictor | KernelCodePredictor):
        return models
    labels = functools.cache(lambda: _class_numbers(predictors, _joined(models), X))
    copies = list(map(copy.copy, models))
    for place, model in enumerate(copies):
        model.predictor_ = _Foreseen(model.predictor_, X, labels, place)
    return copies


def _joined(models: Sequence[Any]) -> KernelRankPredictor:
    """One expansion with all the models' scores, on each of their support vectors once."""
    parts = [model.predictor_ for model in models]
    rows = np.concatenate([model.support_ for model in models])
    _, first, places = np.unique(rows, return_index=True, return_inverse=True)
    coef = sparse.block_diag([one.coef for one in parts], "csr")
    stack = sparse.vstack if sparse.issparse(parts[0].basis) else np.vstack
    return KernelRankPredictor(
        sparse.csr_array(
            (coef.data, places[coef.indices], coef.indptr), (coef.shape[0], len(first))
        ),
        np.concatenate([one.intercept for one in parts]),
        basis=stack([one.basis for one in parts])[first],
        kinds=np.concatenate([one.kinds for one in parts])[first],
        **{name: getattr(parts[0], name) for name in ("kernel", "gamma", "degree", "coef0")},
    )


def _class_numbers(predictors: list[Any], joined: KernelRankPredictor, X: Any) -> Array:
    """Each row's best class under each predictor."""
    X, first = as_matrix(X, joined.n_features), predictors[0]

    def decide(block: Any) -> Array:
        scores = np.hsplit(joined._scores(block), len(predictors))
        if isinstance(first, KernelCodePredictor):
            scores = [first.codebook.class_scores(one, first.decoding) for one in scores]
        return np.column_stack([best_class(one) for one in scores])

    def run(rows: slice) -> Array:
        return in_blocks(decide, X[rows], len(first.intercept))

    # A user's function is called by one thread at a time.
    work = 0 if callable(first.kernel) else X.shape[0] * joined._plan[2] * costs.ENTRY
    with own_threads():
        return np.vstack(in_parallel(run, split(X.shape[0], work)))
