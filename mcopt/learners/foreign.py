"""Another library's classifier inside one of ours. It gets the rows as the user gave them.

So it alone decides whether it takes NaN, text, named columns or a precomputed kernel.
"""

import inspect
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.base import clone, is_classifier
from sklearn.utils import InputTags, Tags, _safe_indexing, check_array, get_tags, metadata_routing

from .. import frames
from ..arrays import with_narrow_indices
from ..models.base import Array


@dataclass(frozen=True, eq=False)
class Given:
    """The user's X, and the other arguments of `fit`.

    With a `kernel`, X has a column for each training row, so leaving out a row removes both.
    """

    X: Any
    kernel: bool = False
    params: dict[str, Any] = field(default_factory=dict)
    config: dict[str, Any] = field(default_factory=get_config)  # a worker would not have it

    @classmethod
    def of(cls, X: Any, kernel_width: int = 0) -> Self:
        """Change X only so far that its rows can be selected. A kernel has the given width."""
        X = frames.collected(X)
        if kernel_width:
            X = check_array(X, accept_sparse="csr", ensure_all_finite=False)
            if X.shape[1] != kernel_width:
                raise ValueError(
                    f"X has {X.shape[1]} features, but a precomputed kernel needs one for each of "
                    f"the {kernel_width} training rows"
                )
        if sparse.issparse(X):
            X = with_narrow_indices(X.tocsr())
        elif not isinstance(X, list | tuple) and not hasattr(X, "shape"):
            X = np.asarray(X)
        if not _length(X):
            raise ValueError(f"X must have at least one row, but has shape {np.shape(X)}")
        return cls(X, bool(kernel_width))

    @classmethod
    def to_fit(cls, owner: Any, X: Any, params: dict[str, Any]) -> Self:
        """Return the training data of `owner.estimator`."""
        given = cls.of(X)
        if input_tags(owner.estimator).pairwise:
            given = cls.of(given.X, len(given))
        if params and given.config["enable_metadata_routing"]:
            params = metadata_routing.process_routing(owner, "fit", **params)["estimator"]["fit"]
        return replace(given, params=dict(params))

    def __len__(self) -> int:
        return _length(self.X) or 0

    def rows(self, rows: Array, training: Array | slice = slice(None)) -> Any:
        """Return a copy of some rows, for a classifier that learns from the rows `training`."""
        X = _safe_indexing(self.X, rows)
        return X[:, training] if self.kernel else X

    def fit(self, estimator: Any, y: Array, weights: Array, rows: Array) -> Any:
        """Fit a copy of the estimator to some of the rows."""
        params = self.params | ({"sample_weight": weights} if is_weighted(weights) else {})
        for name, value in params.items():
            params[name] = _safe_indexing(value, rows) if _length(value) == len(self) else value
        with config_context(**self.config):
            return clone(estimator).fit(self.rows(rows, rows), y[rows], **params)


def _length(value: Any) -> int | None:
    if isinstance(value, list | tuple):
        return len(value)
    return next(iter(getattr(value, "shape", ())), None)


def is_weighted(weights: Array) -> bool:
    """Whether the weights do more than leave rows out."""
    return bool(((weights != 0) & (weights != 1)).any())


def check_classifier(estimator: Any, weights: Array) -> None:
    """Refuse what is no classifier, or cannot be given these row weights."""
    if not (_is_estimator(estimator) and is_classifier(estimator)):
        raise ValueError(f"estimator must be a scikit-learn classifier, not {estimator!r}")
    # A pipeline or a search takes any keyword, and itself passes it on or refuses it.
    parameters = inspect.signature(estimator.fit).parameters.values()
    takes = any(p.name == "sample_weight" or p.kind == p.VAR_KEYWORD for p in parameters)
    if is_weighted(weights) and not takes:
        raise ValueError(
            f"{type(estimator).__name__} takes no sample_weight, so it cannot honour row or "
            "class weights"
        )


def input_tags(estimator: Any) -> InputTags:
    """Return what X may be for this estimator or, if there is none, for our SVM."""
    return get_tags(estimator).input_tags if _is_estimator(estimator) else InputTags(sparse=True)


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "__sklearn_tags__") and not isinstance(value, type)


class Wrapper:
    """A mixin for an estimator of ours that accepts whatever its `estimator` does."""

    estimator: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        own_kernel, tags.input_tags = tags.input_tags.pairwise, input_tags(self.estimator)
        tags.input_tags.pairwise |= own_kernel
        return tags

    def get_metadata_routing(self) -> Any:
        """Ask for what `estimator` asks for. Weights that it asks for count here as well."""
        own = super().get_metadata_routing()  # type: ignore[misc]
        if self.estimator is None:
            return own
        own = metadata_routing.get_routing_for_object(own)  # a copy
        inner = metadata_routing.get_routing_for_object(self.estimator)
        if own.fit.requests.get("sample_weight") is None and inner.consumes(
            "fit", ["sample_weight"]
        ):
            own.fit.add_request(param="sample_weight", alias=True)
        mapping = metadata_routing.MethodMapping().add(caller="fit", callee="fit")
        router = metadata_routing.MetadataRouter(owner=type(self).__name__).add_self_request(own)
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def _describe_input(self, fitted: Any, given: Given) -> None:
        """Take on what a fitted copy of `estimator` found X to be."""
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(fitted, name):
                setattr(self, name, getattr(fitted, name))
        if given.kernel:
            self.n_features_in_ = len(given)
