"""The data of a comparison, and the folds that all its learners share."""

import logging
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import StratifiedKFold
from sklearn.utils import _safe_indexing
from sklearn.utils.multiclass import check_classification_targets

from .. import io
from ..arrays import Ints, with_narrow_indices
from ..problems import validation

log = logging.getLogger("mcopt")

Labelled = tuple[Any, Any]


@dataclass(frozen=True, eq=False)
class Splits:
    """Training and held-out rows, for each outer fold and for the inner folds inside it.

    count: of the outer folds.
    outer: each row's fold, or -1 throughout if `test` is what is held out.
    inner: for each outer fold, the inner fold of each of its training rows; empty if unused.
    """

    data: Labelled
    test: Labelled | None
    count: int
    outer: Ints
    inner: list[Ints]
    scale: str | None

    def parts(
        self, fold: int, inner: int | None = None, pairwise: bool = False
    ) -> tuple[Labelled, Labelled]:
        """The training and held-out data, scaled by the former alone.

        If X is `pairwise`, a precomputed kernel, both keep only the training rows' columns.
        """
        train, held = np.flatnonzero(self.outer != fold), np.flatnonzero(self.outer == fold)
        if inner is not None:
            train, held = train[self.inner[fold] != inner], train[self.inner[fold] == inner]
        X, y = self._take(train)
        X_held, y_held = self.test if self.test and inner is None else self._take(held)
        if pairwise:
            if self.scale or X.shape[1] != len(self.outer):
                raise ValueError("a precomputed kernel must be square, and cannot be scaled")
            X, X_held = (_safe_indexing(part, train, axis=1) for part in (X, X_held))
        if self.scale:
            scaling = io.Scaling.fit(X, self.scale)
            X, X_held = scaling.transform(X), scaling.transform(X_held)
        return (X, y), (X_held, y_held)

    def _take(self, rows: Ints) -> Labelled:
        return _safe_indexing(self.data[0], rows), self.data[1][rows]


def name_data(data: Any, test: Any) -> dict[str, tuple[Labelled, Labelled | None]]:
    """Each data set and its test set, if it has one, checked and by name."""
    if isinstance(data, list | tuple) and all(isinstance(one, str | os.PathLike) for one in data):
        data = {os.fspath(source): source for source in data}
    elif not isinstance(data, Mapping):
        data = {os.fspath(data) if isinstance(data, str | os.PathLike) else "data": data}
    if not data:
        raise ValueError("there is no data set to compare on")
    if not isinstance(test, Mapping):
        if test is not None and len(data) > 1:
            raise ValueError("with several data sets, test must be a dict with the same names")
        test = dict.fromkeys(data, test)
    if unknown := test.keys() - data.keys():
        raise ValueError(f"test has the name {unknown.pop()!r}, which data does not")
    return {str(name): _read(source, test.get(name)) for name, source in data.items()}


def _read(source: Any, test: Any) -> tuple[Labelled, Labelled | None]:
    if isinstance(source, str | os.PathLike):
        source = io.load_dataset(source)
    if isinstance(test, str | os.PathLike):
        test = io.load_dataset(test, schema=getattr(source, "schema", None))
    train = _checked(source)
    if len(np.unique(train[1])) < 2:
        raise ValueError("at least two classes are needed, but y has one class")
    if test is None:
        return train, None
    test = _checked(test)
    if (width := test[0].shape[1:]) != (wanted := train[0].shape[1:]):
        raise ValueError(f"the test rows have shape {width}, but the training rows {wanted}")
    if not (known := np.isin(test[1].astype(object), np.unique(train[1]).astype(object))).any():
        raise ValueError(
            f"no label of the test data is a class of the training data: it has "
            f"{test[1].tolist()[0]!r}, and the training data {train[1].tolist()[0]!r}"
        )
    if not known.all():
        log.warning("%d test rows have a label that no training row has", (~known).sum())
    return train, test


def _checked(pair: Any) -> Labelled:
    try:
        X, y = pair
    except (TypeError, ValueError):
        raise ValueError("a data set must be a pair (X, y), a name or a path") from None
    if y is None:
        raise ValueError("the data has no labels to score against")
    if sparse.issparse(X):
        X = with_narrow_indices(X)
    elif not hasattr(X, "shape"):
        X = np.asarray(X)
    classes, labels = validation.encode_labels(y, X.shape[0])
    check_classification_targets(classes[labels])
    return X, classes[labels]


def split(
    name: str,
    data: Labelled,
    test: Labelled | None,
    folds: int,
    inner_folds: int | None,
    scale: str | None,
    seed: int,
) -> Splits:
    """Draw the folds. `inner_folds` is None if nothing is tuned."""
    y = data[1]
    outer = np.full(len(y), -1) if test else _stratify(y, folds, seed)
    count = 1 if test else int(outer.max()) + 1
    inner = [_stratify(y[outer != fold], inner_folds, seed) for fold in range(count) if inner_folds]
    if not test:
        if count < folds:
            log.warning("%s: no class has %d rows, so there are %d folds", name, folds, count)
        _report_small_classes(name, y, count)
    elif inner_folds:
        _report_small_classes(name, y, inner_folds)
    return Splits(data, test, count, outer, inner, scale)


def _stratify(y: Any, folds: int, seed: int) -> Ints:
    """Each row's fold, as in `StratifiedKFold(folds, shuffle=True, random_state=seed)`."""
    folds = min(folds, np.unique(y, return_counts=True)[1].max())
    if folds < 2:
        raise ValueError("too few rows for folds: every class would have a single one")
    numbers = np.empty(len(y), np.int64)
    splitter = StratifiedKFold(folds, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore"):  # small classes are reported once, by name
        for fold, (_, held) in enumerate(splitter.split(y, y)):
            numbers[held] = fold
    return numbers


def _report_small_classes(name: str, y: Any, folds: int) -> None:
    classes, counts = np.unique(y, return_counts=True)
    small = [f"{label} ({n})" for label, n in zip(classes, counts, strict=True) if n < folds]
    if small:
        log.warning(
            "%s: these classes have fewer rows than the %d folds, so some folds lack them: %s",
            name,
            folds,
            ", ".join(small[:10] + ["..."] * (len(small) > 10)),
        )
