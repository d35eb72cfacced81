"""The three decompositions against scikit-learn's, on the same binary problems at C = 1.

    python -m benchmarks.decompositions DATA_FOLDER [NAME...]

The peer runs at its defaults, and our problems score both answers. "Matched" is our fit with `tol`
set to the peer's own error, and checked to have a summed objective at least as good. "Certified" is
our default, a proven gap of 1e-6 in every column. Ratios are the peer's time over ours, on one
worker; 0 means that ours never got there.
"""

import sys
import warnings

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.multiclass import OutputCodeClassifier
from sklearn.svm import SVC, LinearSVC

import mcopt

from . import datasets
from .common import header, row, timed

SETS = ("satimage", "letter", "news20")
SVC_TEXT_ROWS = 2000  # LIBSVM takes minutes on all of news20


def all_vs_all(X, y):
    peer = SVC(kernel="linear")
    seconds = timed(peer.fit, X, y)[0]
    # LIBSVM makes the first class of each pair the positive one.
    coef = peer.coef_.toarray() if sparse.issparse(peer.coef_) else peer.coef_
    return mcopt.AllVsAll(), peer, seconds, -coef, -peer.intercept_


def one_vs_all(X, y):
    peer = LinearSVC(loss="hinge", random_state=0)
    seconds = timed(peer.fit, X, y)[0]
    return mcopt.OneVsAll(intercept="penalized"), peer, seconds, peer.coef_, peer.intercept_


def output_codes(X, y):
    peer = OutputCodeClassifier(LinearSVC(loss="hinge", random_state=0), random_state=0)
    seconds = timed(peer.fit, X, y)[0]
    ours = mcopt.OutputCodes(code=peer.code_book_, intercept="penalized")
    coef = np.vstack([one.coef_ for one in peer.estimators_])
    return ours, peer, seconds, coef, np.hstack([one.intercept_ for one in peer.estimators_])


def objective(model):
    return sum(solution.primal for solution in model.solutions_)


def matched_seconds(ours, X, y, target, excess):
    for tol in max(excess, 1e-10) * np.array([1, 0.1, 0.01]):
        model = clone(ours).set_params(tol=tol)
        seconds = timed(model.fit, X, y)[0]
        if objective(model) <= target:
            return seconds
    return np.inf


def predict_ratio(ours, peer, X, rows):
    X = X[np.arange(rows) % X.shape[0]]
    return timed(peer.predict, X)[0] / timed(ours.predict, X)[0]


def compare(name, contest, X, y):
    text, libsvm = sparse.issparse(X), contest is all_vs_all
    if text and libsvm:
        rows = np.random.default_rng(0).permutation(len(y))[:SVC_TEXT_ROWS]
        name, X, y = f"{name}, {len(rows):,} rows", X[rows], y[rows]
    ours, peer, theirs, coef, intercept = contest(X, y)
    problems = ours.problems(X, y).values()
    target = sum(map(mcopt.Problem.objective, problems, coef, intercept))
    certified = timed(ours.fit, X, y)[0]
    if any(solution.status != "optimal" for solution in ours.solutions_):
        certified = np.inf
    excess = target / objective(ours) - 1
    matched = matched_seconds(ours, X, y, target, excess)
    many = (1_000_000 if not text else 50_000) // (100 if libsvm else 1)
    row(
        *(name, type(ours).__name__, type(peer).__name__, f"{theirs:.2f}", f"{excess:.0e}"),
        *(f"{theirs / seconds:.1f}" for seconds in (matched, certified)),
        f"{predict_ratio(ours, peer, X, 1):.1f}",
        f"{predict_ratio(ours, peer, X, many):.1f} ({many:,})",
    )


def main(folder, *names):
    warnings.simplefilter("ignore", ConvergenceWarning)  # the table shows how short a peer stops
    header(
        *("data", "mcopt", "peer", "peer's fit, s", "peer above our optimum"),
        *("fit, matched", "fit, certified", "predict one row", "predict many (rows)"),
    )
    for name in names or SETS:
        X, y = datasets.load(name, folder)
        for contest in (all_vs_all, one_vs_all, output_codes):
            compare(name, contest, X, y)


if __name__ == "__main__":
    main(*sys.argv[1:])
