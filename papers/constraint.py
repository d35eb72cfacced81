"""Constraint classification: the perceptron on Kesler's rows, and label ranking."""

import math

import numpy as np
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

import mcopt
from mcopt import plots
from papers.report import main

KEBI = {"authorship": 4, "cpu": 5, "iris": 3, "vowel": 11, "wine": 3, "wisconsin": 16}  # labels


def separable(rng, K, margin):
    """Unit rows in 10 dimensions, labelled by a random argmax that wins by `margin`."""
    X = rng.normal(size=(2000, 10))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    scores = X @ np.linalg.qr(rng.normal(size=(10, K)))[0]
    clear = np.flatnonzero(np.diff(np.sort(scores))[:, -1] >= margin)[:400]
    return X[clear], scores[clear].argmax(axis=1)


def updates_and_bound(X, y):
    hard = mcopt.solve(mcopt.multiclass_svm(X, y, math.inf, intercept="none"))
    models = (mcopt.Perceptron(intercept="none", max_iter=10**5, random_state=s) for s in range(5))
    most = max(model.fit(X, y).n_updates_ for model in models)
    return most, 2 * (X**2).sum(axis=1).max() * (hard.coef**2).sum()


def perceptron(report, ax):
    rng, records = np.random.default_rng(0), []
    for k, K in enumerate((3, 5, 10)):
        margins = (0.4, 0.2, 0.1, 0.03, 0.01)
        updates, bounds = np.array([updates_and_bound(*separable(rng, K, m)) for m in margins]).T
        report.expect((updates <= bounds).all(), f"the perceptron's bound for {K} classes")
        cells = zip(margins, updates, bounds, strict=True)
        records.append({"classes": K} | {f"margin {m}": f"{u:.0f} ≤ {b:.0f}" for m, u, b in cells})
        ax.loglog(bounds, updates, **plots.style(k), label=f"{K} classes")
    report.table("perceptron", records)
    ax.axline((10, 10), (100, 100), color="0.3", linewidth=0.8, label="the bound")
    ax.set(title="Perceptron", xlabel="$2 R^2 |W_{hard}|^2$", ylabel="updates (most of 5 orders)")
    ax.legend(frameon=False)


def ranking(report, ax):
    records, taus = [], {}
    for name, K in KEBI.items():
        if not (data := report.load(f"ranking/{name}", label=[f"L{j + 1}" for j in range(K)])):
            continue
        X, ranks = data
        folds = KFold(5, shuffle=True, random_state=0)
        inner = KFold(3, shuffle=True, random_state=0)
        tuned = GridSearchCV(mcopt.LabelRanker(tol=1e-3), {"C": [0.01, 0.1, 1, 10]}, cv=inner)
        ours = cross_val_score(tuned, X, ranks, cv=folds, error_score="raise")
        blind = cross_val_score(mcopt.LabelRanker(), np.zeros((len(X), 1)), ranks, cv=folds)
        report.expect(ours.mean() > blind.mean(), f"features help to rank {name}")
        taus[name] = ours.mean(), blind.mean()
        records.append(
            {
                "data": name,
                "rows": len(X),
                "labels": K,
                "tau": f"{ours.mean():.3f} ± {ours.std():.3f}",
            }
            | {"tau without features": f"{blind.mean():.3f}"}
        )
    ax.set_visible(bool(taus))
    if taus:
        report.table("ranking", records)
        for k, label in enumerate(["constraint classification", "without features"]):
            ax.plot(
                [tau[k] for tau in taus.values()],
                list(taus),
                **plots.style(k) | {"linestyle": ""},
                label=label,
            )
        ax.set(title="Label ranking", xlabel="Kendall's tau, held out")
        ax.grid(axis="y", color="0.9")
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=2, frameon=False)


def reproduce(report):
    left, right = report.figure("constraint", 1, 2, (10, 4))
    perceptron(report, left)
    ranking(report, right)


if __name__ == "__main__":
    raise SystemExit(main(only="constraint"))
