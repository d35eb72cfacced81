"""Kernel SVMs certified to 1e-6, against LIBSVM (`SVC`) at its default tolerance."""

import argparse
import time

import numpy as np
from scipy import stats
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.svm import SVC

import mcopt
from benchmarks.common import header, row, timed
from benchmarks.datasets import load

GAMMAS = {
    "dna": 2**-6,
    "satimage": 1,
    "pendigits": 0.5,
    "usps": 2**-7,
    "letter": 4,
    "ohsumed": 1,
    "covtype": 1,
}
CS = 1, 100
COVTYPE_ROWS = 30_000, 5_000  # to train on, and to predict
GRID_CS, GRID_FACTORS = (0.25, 1, 4, 16, 64), (1 / 16, 1 / 4, 1 / 2, 1, 2)
CACHE = 2000  # LIBSVM's, in megabytes


def data(name, folder):
    X, y = load(name, folder)
    if name != "covtype":
        return X, y, *load(name, folder, part="test")
    order = np.random.default_rng(0).permutation(len(y))
    train, test = order[: COVTYPE_ROWS[0]], order[-COVTYPE_ROWS[1] :]
    return X[train], y[train], X[test], y[test]


def warm_up(X, y, gamma):
    """Compile the loops, or load them."""
    for kind in mcopt.AllVsAll, mcopt.MulticlassSVM:
        kind(kernel="rbf", C=1e4, gamma=gamma / 1e3).fit_path(X[::20], y[::20], [1, 1e4])


def summary(name, ratios):
    print(f"\n{name}: geometric mean {stats.gmean(ratios):.2g}x, worst {min(ratios):.2g}x")


def fits(names, Cs, folder):
    titles = "all-vs-all", "joint", "predict"
    header("data", "C", "SVC, s", *titles, "SVC, %", "all-vs-all, %", "joint, %")
    ratios = []
    for name in names:
        X, y, X_test, y_test = data(name, folder)
        warm_up(X, y, GAMMAS[name])
        for C in Cs:
            options = {"kernel": "rbf", "C": C, "gamma": GAMMAS[name]}
            models = (
                SVC(cache_size=CACHE, **options),
                mcopt.AllVsAll(**options),
                mcopt.MulticlassSVM(**options),
            )
            peer, pairs, joint = (timed(model.fit, X, y)[0] for model in models)
            assert all(one.gap <= 1e-6 for model in models[1:] for one in model.solutions_)
            seconds, labels = zip(*(timed(model.predict, X_test) for model in models), strict=True)
            ratios.append((peer / pairs, peer / joint, seconds[0] / seconds[1]))
            right = (f"{100 * np.mean(one == y_test):.2f}" for one in labels)
            row(name, C, f"{peer:.3g}", *(f"{ratio:.1f}x" for ratio in ratios[-1]), *right)
    for title, column in zip(titles, zip(*ratios, strict=True), strict=True):
        summary(title, column)


def grids(names, folder):
    header("data", "GridSearchCV, s", "compare", "GridSearchCV, %", "compare, %")
    ratios = []
    for name in names:
        X, y, *test = data(name, folder)
        warm_up(X, y, GAMMAS[name])
        gammas = [factor * GAMMAS[name] for factor in GRID_FACTORS]
        folds = StratifiedKFold(3, shuffle=True, random_state=0)
        start = time.perf_counter()
        search = GridSearchCV(SVC(cache_size=CACHE), {"C": GRID_CS, "gamma": gammas}, cv=folds)
        score, middle = search.fit(X, y).score(*test), time.perf_counter()
        options = {"kernel": "rbf", "Cs": GRID_CS, "gammas": gammas, "progress": False}
        (ours,) = mcopt.compare((X, y), ["all_vs_all"], test=tuple(test), **options).records
        ratios.append((middle - start) / (time.perf_counter() - middle))
        scores = (f"{100 * value:.2f}" for value in (score, ours["score"]))
        row(name, f"{middle - start:.3g}", f"{ratios[-1]:.1f}x", *scores)
    summary("grid", ratios)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--sets", nargs="+", choices=GAMMAS, default=list(GAMMAS))
    parser.add_argument("--Cs", nargs="+", type=float, default=CS)
    parser.add_argument("--grid", action="store_true", help="choose C and gamma instead")
    args = parser.parse_args()
    if args.grid:
        grids(args.sets, args.folder)
    else:
        fits(args.sets, args.Cs, args.folder)


if __name__ == "__main__":
    main()
