"""Five ways to a multiclass SVM, under a tuned RBF kernel."""

import numpy as np
from sklearn.base import clone
from sklearn.svm import SVC

import mcopt
from papers.report import main

# Each set's C and gamma for the comparison with LIBSVM. The grid is centred on that gamma.
SETTINGS = {"dna": (8, 2**-6), "satimage": (16, 1), "letter": (16, 4)}
CS, FACTORS = (1, 8, 64), (1 / 4, 1, 4)
TUNING_ROWS = 5000
TOL = 1e-3  # about the gap at which LIBSVM ends
LEARNERS = {
    "one-vs-all": mcopt.OneVsAll(tol=TOL),
    "all-vs-all": mcopt.AllVsAll(tol=TOL),
    "output codes": mcopt.OutputCodes(code="dense", tol=TOL),
    "Crammer-Singer": mcopt.MulticlassSVM(tol=TOL),
    "Weston-Watkins": mcopt.ConstraintClassifier(tol=TOL),
}


def against_libsvm(report, name, X, y, X_test, y_test):
    C, gamma = SETTINGS[name]
    ours = mcopt.AllVsAll(C=C, kernel="rbf", gamma=gamma).fit(X, y)
    peer = SVC(C=C, gamma=gamma).fit(X, y)
    votes = np.sort((ours.column_scores(X_test) * ours.code_[:, None] > 0).sum(axis=2), axis=0)
    mine, theirs, tied = ours.predict(X_test), peer.predict(X_test), votes[-1] == votes[-2]
    untied = np.sum((mine != theirs) & ~tied)
    report.expect(untied <= len(y_test) / 1000, f"{name}: {untied} untied rows differ from LIBSVM")
    return {
        "data": name,
        "C": C,
        "gamma": f"{gamma:g}",
        "summed optimum": f"{sum(one.primal for one in ours.solutions_):.6g}",
        "ours, %": f"{100 * np.mean(mine == y_test):.2f}",
        "LIBSVM, %": f"{100 * np.mean(theirs == y_test):.2f}",
        "rows that differ": np.sum(mine != theirs),
        "not in a tie": untied,
    }


def refitted(title, params, X, y, X_test, y_test):
    """The test accuracy, and the number of non-zero coefficients."""
    model = clone(LEARNERS[title]).set_params(kernel="rbf", **params).fit(X, y)
    return model.score(X_test, y_test), np.count_nonzero(model.coef_)


def tuned(name, X, y, *test):
    gammas, step = [factor * SETTINGS[name][1] for factor in FACTORS], -(-len(y) // TUNING_ROWS)
    options = {"kernel": "rbf", "Cs": CS, "gammas": gammas, "inner_folds": 2}
    for record in mcopt.compare((X[::step], y[::step]), LEARNERS, test=test, **options).records:
        score, size = refitted(record["learner"], record["params"], X, y, *test)
        error = np.sqrt(score * (1 - score) / len(test[1]))
        yield {
            "data": name,
            "learner": record["learner"],
            "accuracy, %": f"{100 * score:.2f} ± {100 * error:.2f}",
            "C": f"{record['params']['C']:g}",
            "gamma": f"{record['params']['gamma']:g}",
            "coefficients": f"{size:,}",
        }


def reproduce(report):
    scales = {name: None if name == "dna" else "minmax" for name in SETTINGS}
    loaded = {name: report.load(name, "train", "test", scale=scales[name]) for name in SETTINGS}
    if not (sets := {name: data for name, data in loaded.items() if data}):
        return
    report.table("libsvm", [against_libsvm(report, name, *data) for name, data in sets.items()])
    report.table("tuned", [row for name, data in sets.items() for row in tuned(name, *data)])


if __name__ == "__main__":
    raise SystemExit(main(only="kernels"))
