"""One-vs-all, all-vs-all and output codes: one engine over a ternary coding matrix."""

import copy
import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from ..models import CodePredictor, Decoder, codes
from ..models.base import Array
from ..models.decoding import Decoding, check_rule, loss_of
from ..problems import Problem, validation
from ..problems.memory import require_memory
from ..solvers import Solution
from . import binary
from .base import Classifier, Examples, ShortfallWarning, seed_of
from .columns import Columns
from .convex import SVM_OPTIONS
from .linear import BinarySVM, ConvexClassifier


@dataclass(eq=False, repr=False)
class Decomposition(ConvexClassifier):
    """A binary classifier for each column of a coding matrix, and a rule that combines them.

    estimator: any binary classifier. Without one, `C`, `intercept`, `loss` and the options of
        `mcopt.solve` configure a `BinarySVM`.
    class_weight: a weight on each original class's rows, in every column.
    n_jobs: columns trained at once, through joblib; on threads unless a backend is configured.

    After `fit`: `code_` and `code_report_`; `estimators_` and `solutions_`, one for each column;
    `training_error_`, and Allwein, Schapire and Singer's bound on it, `error_bound_`.
    """

    estimator: Any = None
    _: KW_ONLY
    loss: str = "hinge"
    n_jobs: int | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = binary.takes_sparse(self.estimator)
        return tags

    def column_scores(self, X: Any) -> Array:
        """Return the n x L scores of the binary classifiers, before they are combined."""
        X = self._checked(X)
        return self.predictor_.column_scores(X)  # type: ignore[no-any-return]

    def _code(self, n_classes: int) -> tuple[Array, Decoding]:
        """The coding matrix, and the rule that reads it."""
        raise NotImplementedError

    def _is_convex(self) -> bool:
        base = self.estimator
        single = isinstance(base, ConvexClassifier) and not isinstance(base, Decomposition)
        return base is None or (single and base._is_convex())

    @property
    def code_report_(self) -> codes.CodeReport:
        """The code's least distance, the errors it is sure to correct, and repeated columns."""
        return codes.describe(self.code_)

    def _template(self, examples: Examples) -> Any:
        """The unfitted binary estimator that each column copies."""
        names = (*SVM_OPTIONS, "loss")
        if self.estimator is None:
            validation.one_of(self.warm_start, "a decomposition's warm_start", (False, True))
            options = {name: getattr(self, name) for name in names}
            template = BinarySVM(**options, random_state=self.random_state)
        else:
            self._refuse_options(names)
            binary.check_binary(self.estimator, examples.weights)
            template = binary.seeded(self.estimator, seed_of(self.random_state))
        if isinstance(template, Classifier):
            template.random_state, template._warns = seed_of(template.random_state), False
        return template

    def _columns(self, examples: Examples) -> tuple[Columns, Decoding]:
        classes, examples = examples.encoded(self.class_weight)
        template = self._template(examples)
        code, rule = self._code(len(classes))
        (_, d), L = examples.features.shape, code.shape[1]
        if isinstance(template, Classifier):
            require_memory(16 * L * d, f"a model of {L:,} columns and {d:,} features")
        return Columns(template, examples, classes, code), rule

    def _problems(self, examples: Examples) -> dict[str, Problem]:
        columns, _ = self._columns(examples)
        problem = columns.template._problem
        return {columns.title(s): problem(columns[s]) for s in range(len(columns))}

    def _fit(self, examples: Examples, last: list[Solution] | None = None) -> Self:
        columns, rule = self._columns(examples)
        starts = last if last and len(last) == len(columns) else [None] * len(columns)
        return self._assemble(columns, rule, columns.each(Columns.fit, starts, self.n_jobs))

    def _fit_path(self, examples: Examples, Cs: list[float]) -> list[Self]:
        columns, rule = self._columns(examples)
        paths = columns.each(Columns.fit_path, [Cs] * len(columns), self.n_jobs)
        return [
            self._at(C)._assemble(columns, rule, [fits[place] for fits in paths])
            for place, C in enumerate(Cs)
        ]

    def _at(self, C: float) -> Self:
        if self.estimator is None:
            return super()._at(C)
        model = copy.copy(self)
        model.estimator = self.estimator._at(C)
        return model

    def _assemble(self, columns: Columns, rule: Decoding, estimators: list[Any]) -> Self:
        classes, code, width = columns.classes, columns.code, columns.examples.features.shape[1]
        predictor: Decoder
        if all(map(binary.is_own_linear, estimators)):
            coef = np.array([binary.one_score(one.coef_) for one in estimators], order="F")
            intercept = np.array([binary.one_score(one.intercept_) for one in estimators])
            predictor = CodePredictor(classes, code, rule, coef, intercept)
            self._warn_of_limits(columns, estimators)
        else:
            predictor = binary.ForeignColumns(classes, code, rule, estimators, width)
        if self._is_convex():
            self.solutions_ = [one.solution_ for one in estimators]
            self.support_ = np.unique(np.concatenate([one.support_ for one in estimators]))
        self.classes_, self.n_features_in_, self.code_ = classes, width, predictor.code
        self.estimators_, self.n_iter_ = estimators, max(map(binary.iterations, estimators))
        self.training_error_, self.error_bound_ = columns.error_and_bound(predictor)
        self.predictor_ = predictor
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

    The options and fitted attributes are `Decomposition`'s.
    """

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
