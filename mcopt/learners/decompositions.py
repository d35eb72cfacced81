"""One-vs-all, all-vs-all and output codes: one engine over a ternary coding matrix."""

import copy
import warnings
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..models import CodePredictor, Decoder, KernelCodePredictor, codes
from ..models.base import Array
from ..models.decoding import Decoding, check_rule, loss_of
from ..problems import Problem, validation
from ..problems.kernels.reading import read_gram
from ..problems.memory import require_memory
from ..solvers import Solution
from . import binary, foreign
from .base import Classifier, Examples, ShortfallWarning, only_if, seed_of
from .columns import Columns
from .convex import SVM_OPTIONS
from .kernel_columns import KernelColumns, fitted
from .linear import BinarySVM, ConvexClassifier, LinearClassifier
from .plain_columns import PlainColumns
from .support import Support

LOSSES = ("hinge", "squared_hinge", "binary_logistic")


@dataclass(eq=False, repr=False)
class Decomposition(foreign.Wrapper, ConvexClassifier):
    """A binary classifier for each column of a coding matrix, and a rule that combines them.

    estimator: any binary classifier; X may then be whatever that takes. Without one, `C`,
        `intercept`, `loss` and the options of `mcopt.solve` configure ours.
    loss: "hinge", "squared_hinge" or "binary_logistic".
    class_weight: a weight on each original class's rows, in every column.
    n_jobs: columns trained at once, through joblib; on threads unless a backend is configured.

    After `fit`: `code_` and `code_report_`; `estimators_` and `solutions_`, one for each column;
    `training_error_`, and Allwein, Schapire and Singer's bound on it, `error_bound_`.
    """

    estimator: Any = None
    _: KW_ONLY
    loss: str = "hinge"
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit to X and y. `params` go to the `fit` of `estimator`, cut to each column's rows."""
        return self._fit_data(X, y, sample_weight, **params)

    def column_scores(self, X: Any) -> Array:
        """Return the n x L scores of the binary classifiers, before they are combined."""
        X = self._checked(X)
        return self.predictor_.column_scores(X)  # type: ignore[no-any-return]

    def _code(self, n_classes: int) -> tuple[Array, Decoding]:
        """The coding matrix, and the rule that reads it."""
        raise NotImplementedError

    def _passes_rows_on(self) -> bool:
        base = self.estimator
        return base is not None and (not isinstance(base, Classifier) or base._passes_rows_on())

    def _examples(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Examples:
        if self._passes_rows_on():
            self._forget()
            given = foreign.Given.to_fit(self, X, params)
            return Examples(given, *self._targets(y, sample_weight, len(given)))
        if params:
            raise TypeError(f"fit takes {', '.join(params)} only for another library's estimator")
        return super()._examples(X, y, sample_weight)

    def _gives_probabilities(self) -> bool:
        return False

    def _is_convex(self) -> bool:
        base = self.estimator
        single = isinstance(base, ConvexClassifier) and not isinstance(base, Decomposition)
        return base is None or (single and base._is_convex())

    @property
    def code_report_(self) -> codes.CodeReport:
        """The code's least distance, the errors it is sure to correct, and repeated columns."""
        return codes.describe(self.code_)

    @cached_property
    def estimators_(self) -> list[Any]:
        """Each column's classifier. Those of the built-in SVM may wait until they are asked for."""
        is_linear = type(self.predictor_) is CodePredictor
        support = None if is_linear else Support.held_by(self.predictor_, self.support_)
        return [fitted(self._blank, solution, support) for solution in self.solutions_]

    def _template(self, examples: Examples) -> Any:
        """The unfitted binary estimator that each column copies."""
        names = (*SVM_OPTIONS, "loss")
        if self.estimator is None:
            validation.one_of(self.warm_start, "a decomposition's warm_start", (False, True))
            logistic = validation.one_of(self.loss, "loss", LOSSES) == "binary_logistic"
            options = {name: getattr(self, name) for name in (*names, "random_state")}
            template: Any = (LinearClassifier if logistic else BinarySVM)(**options)
        else:
            self._refuse_options(names)
            foreign.check_classifier(self.estimator, examples.weights)
            template = binary.seeded(self.estimator, seed_of(self.random_state))
        if not self._passes_rows_on():
            template.random_state, template._warns = seed_of(template.random_state), False
        return template

    def _columns(self, examples: Examples) -> tuple[Columns, Decoding]:
        given, (classes, examples) = examples, examples.encoded(self.class_weight)
        template = self._template(examples)
        code, rule = self._code(len(classes))
        if self._is_convex() and template.kernel is not None:
            kinds = None if code.all() else examples.y  # columns that leave out whole classes
            gram = read_gram(
                given.features, given.weights, kinds=kinds, **template._kernel_options()
            )
            return KernelColumns(template, replace(examples, features=gram), classes, code), rule
        if not self._passes_rows_on():
            d, L = examples.features.shape[1], code.shape[1]
            require_memory(16 * L * d, f"a model of {L:,} columns and {d:,} features")
        return Columns(template, examples, classes, code), rule

    def _problems(self, examples: Examples) -> dict[str, Problem]:
        columns, _ = self._columns(examples)
        problem = columns.template._problem
        return {columns.title(s): problem(columns[s]) for s in range(len(columns))}

    def _fit(self, examples: Examples, last: list[Solution] | None = None) -> Self:
        columns, rule = self._columns(examples)
        if not last and PlainColumns.takes(columns):
            return self._fit_plain(PlainColumns(**vars(columns)), rule)
        starts = last if last and len(last) == len(columns) else [None] * len(columns)
        return self._assemble(columns, rule, columns.each(type(columns).fit, starts, self.n_jobs))

    def _fit_path(self, examples: Examples, Cs: list[float]) -> list[Self]:
        columns, rule = self._columns(examples)
        paths = columns.each(type(columns).fit_path, [Cs] * len(columns), self.n_jobs)
        models = [
            self._at(C)._assemble(columns, rule, [fits[place] for fits in paths])
            for place, C in enumerate(Cs)
        ]
        if isinstance(columns, KernelColumns):
            for model, C in zip(models, Cs, strict=True):
                model._blank = model._blank._at(C)
        return models

    def _at(self, C: float) -> Self:
        if self.estimator is None:
            return super()._at(C)
        model = copy.copy(self)
        model.estimator = self.estimator._at(C)
        return model

    def _assemble(self, columns: Columns, rule: Decoding, estimators: list[Any]) -> Self:
        classes, code, X = columns.classes, columns.code, columns.examples.features
        if isinstance(columns, KernelColumns):
            return self._assemble_expansion(columns, rule, estimators)
        predictor: Decoder
        if isinstance(X, foreign.Given):
            self._describe_input(estimators[0], X)
            seen = [np.flatnonzero(columns[s].weights) for s in range(len(columns)) if X.kernel]
            width = getattr(self, "n_features_in_", 0)
            predictor = binary.ForeignColumns(classes, code, rule, estimators, width, seen)
        elif all(map(binary.is_own_linear, estimators)):
            coef = np.array([binary.one_score(one.coef_) for one in estimators], order="F")
            intercept = np.array([binary.one_score(one.intercept_) for one in estimators])
            predictor = CodePredictor(
                classes, code, rule, coef, intercept, self._gives_probabilities()
            )
            self._warn_of_limits(columns, estimators)
        else:
            predictor = binary.ForeignColumns(classes, code, rule, estimators, X.shape[1])
        if self._is_convex():
            self.solutions_ = [one.solution_ for one in estimators]
            self.support_ = np.unique(np.concatenate([one.support_ for one in estimators]))
        if predictor.n_features:
            self.n_features_in_ = predictor.n_features
        self.classes_, self.code_ = classes, predictor.code
        self.estimators_, self.n_iter_ = estimators, max(map(binary.iterations, estimators))
        self.training_error_, self.error_bound_ = columns.error_and_bound(predictor)
        self.predictor_ = predictor
        return self

    def _fit_plain(self, columns: PlainColumns, rule: Decoding) -> Self:
        found, supported = columns.solutions(self.n_jobs), np.zeros(len(columns.examples.y), bool)
        coef = np.array([one.coef[0] for one in found], order="F")
        intercept = np.concatenate([one.intercept for one in found])
        predictor = CodePredictor(columns.classes, columns.code, rule, coef, intercept)
        for one in found:
            supported[one.support] = True
        self.training_error_, self.error_bound_ = columns.error_and_bound(predictor)
        return self._keep_columns(columns, predictor, found, np.flatnonzero(supported))

    def _assemble_expansion(self, columns: KernelColumns, rule: Decoding, found: list[Any]) -> Self:
        support = Support.of(columns.examples.features.source, found)
        coef = support.stacked([(one.kept.rows, binary.one_score(one.held)) for one in found])
        intercept = np.array([binary.one_score(one.intercept) for one in found])
        parts = columns.classes, columns.code, rule, coef, intercept, self._gives_probabilities()
        predictor = KernelCodePredictor(*parts, **support.fields)
        self.training_error_, self.error_bound_ = columns.training_errors(predictor, found, support)
        return self._keep_columns(columns, predictor, found, support.rows)

    def _keep_columns(
        self,
        columns: KernelColumns | PlainColumns,
        predictor: Decoder,
        found: list[Solution],
        support: Array,
    ) -> Self:
        self.predictor_, self.classes_, self.code_ = predictor, columns.classes, predictor.code
        self.solutions_, self.support_, self._blank = found, support, columns.blank
        self.n_features_in_ = predictor.n_features
        self.n_iter_ = max(one.iterations for one in found)
        if any(one.status == "limit" for one in found):
            self._warn_of_limits(columns, self.estimators_)
        return self

    def _warn_of_limits(self, columns: Columns, estimators: list[Any]) -> None:
        if short := [(s, how) for s, one in enumerate(estimators) if (how := one._shortfall())]:
            message = (
                f"{len(short)} of {len(columns)} columns stopped at a limit. The first is "
                f"{columns.title(short[0][0])}, with {short[0][1]}"
            )
            warnings.warn(message, ShortfallWarning, stacklevel=2)


@dataclass(eq=False, repr=False)
class OneVsAll(Decomposition):
    """Each class against the rest; the largest score wins. Two classes need one classifier.

    The options and fitted attributes are `Decomposition`'s. Columns that give probabilities, such
    as those of `loss="binary_logistic"`, give it `predict_proba`.
    """

    def _gives_probabilities(self) -> bool:
        if self.estimator is None:
            return self.loss == "binary_logistic"
        return hasattr(self.estimator, "predict_proba")

    @only_if(_gives_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """Return each class's probability in its own column, scaled so that a row sums to 1."""
        X = self._checked(X)
        return self.predictor_.predict_proba(X)  # type: ignore[no-any-return]

    def _code(self, n_classes: int) -> tuple[Array, Decoding]:
        return codes.make_code("one_vs_all" if n_classes > 2 else "all_pairs", n_classes), "argmax"


@dataclass(eq=False, repr=False, kw_only=True)
class AllVsAll(Decomposition):
    """A classifier for each pair of classes.

    voting: "majority", with ties going to the summed scores, or "tournament", a knockout in which
        neighbours in `classes_` meet. The other options are `Decomposition`'s.
    """

    voting: str = "majority"

    def _code(self, n_classes: int) -> tuple[Array, Decoding]:
        voting = validation.one_of(self.voting, "voting", ("majority", "tournament"))
        return _affordable_code("all_pairs", n_classes), voting


@dataclass(eq=False, repr=False, kw_only=True)
class OutputCodes(Decomposition):
    """A classifier for each column of a code; the class with the nearest row wins.

    code: a name in `mcopt.codes.CODES`, or a K x L matrix of -1, 0 and +1 in the order of
        `classes_`. `random_state` draws the "dense" and "sparse" codes.
    decoding: a name in `mcopt.codes.DECODINGS`, or a loss applied to each of an array of margins.
        The other options are `Decomposition`'s.
    """

    code: Any = "dense"
    decoding: Decoding = "hinge"

    def _code(self, n_classes: int) -> tuple[Array, Decoding]:
        code = _affordable_code(self.code, n_classes, seed_of(self.random_state))
        check_rule(code, loss_of(self.decoding))
        return code, self.decoding


def _affordable_code(code: Any, n_classes: int, seed: int = 0) -> Array:
    if isinstance(code, str) and code == "all_pairs":
        require_memory(20 * n_classes**3, f"the all-pairs code of {n_classes:,} classes")
    return codes.make_code(code, n_classes, seed)
