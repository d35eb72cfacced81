"""Other libraries' solvers, set to minimise exactly a problem's objective."""

import ctypes
import math
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from importlib.util import find_spec
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from ..arrays import Floats
from ..models.kernel import dense
from ..problems import Problem, losses, penalties

Answer = tuple[Floats, Any, float | None]  # coef, intercept, and passes if they are known
_MANY = 10**8  # iterations; the time limit is what stops a peer


class Peer(ABC):
    """A solver that reports nothing until it ends, so it is run afresh at each tolerance."""

    name: ClassVar[str]
    module: ClassVar[str | None] = None
    """What must be importable."""
    tolerances: ClassVar[tuple[float, float]] = (1.0, 1e-12)
    """The loosest and the tightest value of its own tolerance worth trying."""

    @property
    def installed(self) -> bool:
        """Whether the library is there."""
        return self.module is None or find_spec(self.module) is not None

    def refusal(self, problem: Problem) -> str | None:
        """What it cannot take ("a free intercept"), if the problem has any such part."""
        return None

    @abstractmethod
    def prepare(self, problem: Problem) -> Callable[[float, int], Any]:
        """Convert the data, untimed, and return the timed function `(tol, seed) -> model`."""

    @abstractmethod
    def read(self, model: Any, problem: Problem) -> Answer:
        """The model's weights, in the order of `problem.classes`. Not timed."""


def _form(problem: Problem) -> tuple[str, str]:
    """The names of the loss and the penalty."""
    penalty = problem.penalty if problem.kernel is None else penalties.NAMED["l2"]
    return (
        next((name for name, loss in losses.NAMED.items() if loss == problem.loss), ""),
        next((name for name, norm in penalties.NAMED.items() if norm == penalty), ""),
    )


def _refusal(
    problem: Problem,
    forms: Collection[tuple[str, str]],
    modes: Collection[str],
    weights: bool,
    kernel: bool = False,
) -> str | None:
    loss, penalty = _form(problem)
    parts = {
        "a kernel": problem.kernel is not None and not kernel,
        "a ranking": np.ndim(getattr(problem, "labels", 0)) != 1,
        f"the {loss} loss" if loss else "this loss": all(loss != form[0] for form in forms),
        f"the {penalty} penalty" if penalty else "this penalty": (loss, penalty) not in forms,
        "a hard margin": problem.hard,
        "a cost matrix": problem.cost is not None,
        "side constraints": problem.constraints is not None,
        "weighted rows": not weights and (problem.weights != 1).any(),
        f"intercept {problem.intercept}, only {' or '.join(modes)}": problem.intercept not in modes,
    }
    return next((part for part, present in parts.items() if present), None)


def _csr(X: Any) -> Any:
    """The matrix type and 32-bit indices that compiled libraries expect."""
    return sparse.coo_matrix(X).tocsr()


def _split(W: Floats, problem: Problem) -> tuple[Floats, Any]:
    """Weights whose last column belongs to the constant feature, if there is one."""
    return (W[:, :-1], W[:, -1]) if problem.penalized else (W, None)


class Liblinear(Peer):
    """LIBLINEAR, through its own Python interface. Its `-B 1` is `intercept="penalized"`."""

    name, module = "liblinear", "liblinear"
    SOLVERS: ClassVar = {
        ("crammer_singer", "l2"): 4,
        ("hinge", "l2"): 3,
        ("one_vs_all", "l2"): 3,
        ("squared_hinge", "l2"): 2,
        ("binary_logistic", "l2"): 0,
        ("squared_hinge", "l1"): 5,
        ("binary_logistic", "l1"): 6,
    }

    def refusal(self, problem: Problem) -> str | None:
        """It has no free intercept and no row weights."""
        return _refusal(problem, self.SOLVERS, ("penalized", "none"), weights=False)

    def prepare(self, problem: Problem) -> Callable[[float, int], Any]:
        """Build its list of nodes."""
        from liblinear import liblinear, liblinearutil

        bias = 1 if problem.penalized else -1
        data = liblinear.problem(problem.labels.astype(float), _csr(problem.X), bias)
        options = f"-s {self.SOLVERS[_form(problem)]} -c {problem.C!r} -B {bias}"
        c_library = ctypes.CDLL(None) if os.name == "posix" else ctypes.cdll.msvcrt

        def fit(tol: float, seed: int) -> Any:
            printed: list[bytes] = []
            settings = liblinear.parameter(f"{options} -e {tol!r}")
            settings.print_func = liblinear.PRINT_STRING_FUN(printed.append)
            c_library.srand(seed + 1)  # it shuffles with C's rand()
            return liblinearutil.train(data, settings), printed

        return fit

    def read(self, model: Any, problem: Problem) -> Answer:
        """It orders classes as it meets them, and a single score favours the first."""
        model, printed = model
        order = np.argsort(model.get_labels())
        scores = 1 if len(order) == 2 and model.param.solver_type != 4 else len(order)
        W = np.ctypeslib.as_array(model.w, (problem.shape[1] + problem.penalized, scores)).T
        W = np.vstack([W, -W])[order][-problem.shape[0] :]
        counts = re.findall(rb"#iter = (\d+)", b"".join(printed))
        return *_split(W, problem), max(map(int, counts), default=None)


class ScikitLearn(Peer):
    """`LinearSVC`, `LogisticRegression` or, for the hinge with a free intercept, `SVC`."""

    name, module = "sklearn", "sklearn"
    MODES: ClassVar = {
        ("crammer_singer", "l2"): ("penalized", "none"),
        ("hinge", "l2"): ("free", "penalized", "none"),
        ("one_vs_all", "l2"): ("penalized", "none"),
        ("squared_hinge", "l2"): ("penalized", "none"),
        ("squared_hinge", "l1"): ("penalized", "none"),
        ("logistic", "l2"): ("free", "none"),
        ("binary_logistic", "l2"): ("free", "none"),
    }

    def refusal(self, problem: Problem) -> str | None:
        """Which intercepts it has depends on the loss."""
        if _form(problem)[0] == "logistic" and len(problem.classes) == 2:
            return "the logistic loss on two classes, only binary_logistic"
        return _refusal(problem, self.MODES, self.MODES.get(_form(problem), ()), weights=True)

    def prepare(self, problem: Problem) -> Callable[[float, int], Any]:
        """Choose the estimator."""
        from sklearn.linear_model import LogisticRegression
        from sklearn.svm import SVC, LinearSVC

        loss, penalty = _form(problem)
        X = _csr(problem.X) if sparse.issparse(problem.X) else problem.X
        options = {"C": problem.C, "fit_intercept": problem.intercept != "none", "max_iter": _MANY}
        if loss.endswith("logistic"):
            estimator = LogisticRegression(**options)
        elif problem.intercept == "free":
            estimator = SVC(kernel="linear", C=problem.C)
        elif loss == "crammer_singer":
            estimator = LinearSVC(multi_class=loss, **options)
        else:
            estimator = LinearSVC(penalty, loss.replace("one_vs_all", "hinge"), **options)
        weights = problem.weights if (problem.weights != 1).any() else None
        return lambda tol, seed: estimator.set_params(tol=tol, random_state=seed).fit(
            X, problem.labels, weights
        )

    def read(self, model: Any, problem: Problem) -> Answer:
        """For two classes it keeps one score: Crammer-Singer's difference, or one-vs-all's own."""
        W = model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_
        b = np.broadcast_to(model.intercept_, len(W))
        if len(W) < problem.shape[0]:
            signs = np.array([-1, 1]) / (2 if problem.shift_invariant else 1)
            W, b = signs[:, None] * W, signs * b
        return W, b, None if hasattr(model, "kernel") else int(np.max(model.n_iter_))


class Libsvm(Peer):
    """LIBSVM, as scikit-learn's `SVC` carries it, with a cache of 2 GB."""

    name, module = "libsvm", "sklearn"

    def refusal(self, problem: Problem) -> str | None:
        """It has the binary hinge with a free intercept. Without a kernel it is "sklearn"."""
        if problem.kernel is None:
            return "a problem without a kernel, which it solves as the peer sklearn"
        return _refusal(problem, [("hinge", "l2")], ("free",), weights=True, kernel=True)

    def prepare(self, problem: Problem) -> Callable[[float, int], Any]:
        """Give it the problem's own rows."""
        from sklearn.svm import SVC

        gram, X = problem.features, problem.features.data.matrix
        X = gram.whole() if gram.kernel.kernel == "precomputed" else X
        X = _csr(X) if sparse.issparse(X) else X
        estimator = SVC(C=problem.C, **vars(gram.kernel), cache_size=2000)
        return lambda tol, seed: estimator.set_params(tol=tol).fit(
            X, problem.labels, problem.weights
        )

    def read(self, model: Any, problem: Problem) -> Answer:
        """It lists its support vectors by class."""
        coef = np.zeros(problem.shape)
        coef[:, model.support_] = dense(model.dual_coef_)
        return coef, model.intercept_, None


class ReHLine(Peer):
    """Dai and Qiu's coordinate descent for piecewise linear-quadratic losses."""

    name, module = "rehline", "rehline"
    tolerances = (0.1, 1e-12)

    def refusal(self, problem: Problem) -> str | None:
        """It has one score, and no free intercept."""
        forms = [("hinge", "l2"), ("squared_hinge", "l2")]
        return _refusal(problem, forms, ("penalized", "none"), weights=True)

    def prepare(self, problem: Problem) -> Callable[[float, int], Any]:
        """Write the loss as `ReLU(U f + V)` or `ReHU(S f + T)`, where ReHU(z) is z^2 / 2."""
        import rehline

        X, constant = problem.X, np.ones((len(problem.rows), int(problem.penalized)))
        X = _csr(sparse.hstack([X, constant])) if sparse.issparse(X) else np.hstack([X, constant])
        signs, costs = 2.0 * problem.labels - 1, problem.C * problem.weights[None]
        terms = {"U": -signs * costs, "V": costs}
        if _form(problem)[0] == "squared_hinge":
            root = np.sqrt(2 * costs)
            terms = {"S": -signs * root, "T": root, "Tau": np.full_like(root, math.inf)}
        return lambda tol, seed: rehline.ReHLine(
            **terms, tol=tol, max_iter=_MANY, shrink=seed + 1
        ).fit(X)

    def read(self, model: Any, problem: Problem) -> Answer:
        """The constant feature came last."""
        return *_split(model.coef_[None], problem), model.n_iter_


PEERS: dict[str, Peer] = {
    peer.name: peer for peer in (ScikitLearn(), Liblinear(), Libsvm(), ReHLine())
}
