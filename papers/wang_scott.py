"""Wang and Scott (ICML 2021): test accuracy of the Weston-Watkins SVM with no intercept."""

import numpy as np

import mcopt
from mcopt import plots
from papers.report import main

LOG2_C = np.arange(-6, 4)
PUBLISHED = {  # from the authors' notebook, in the repository YutongWangUMich/liblinear
    "dna": [94.77, 94.69, 95.11, 94.77, 93.76, 93.34, 92.41, 92.24, 92.24, 92.24],
    "satimage": [82.35, 82.65, 83.20, 83.65, 83.80, 84.10, 84.20, 84.10, 84.15, 84.10],
    "letter": [70.04, 71.28, 71.70, 71.66, 71.48, 71.30, 71.26, 71.30, 71.02, 71.22],
}
WITHIN = {"dna": 0.5, "satimage": 0.5}  # points; letter's split may not be the authors'


def accuracies(X, y, X_test, y_test, log2_C=LOG2_C):
    problem = mcopt.Problem(X, y, "weston_watkins", intercept="none")
    path = mcopt.path(problem, 2.0**log2_C, tol=1e-8)
    labels = [problem.classes[(X_test @ solution.coef.T).argmax(axis=1)] for solution in path]
    return 100 * np.mean(np.equal(labels, y_test), axis=1), max(one.gap for one in path)


def resplit(report, X, y, X_test, y_test, splits=8):
    """How much of letter's difference can the choice of test rows explain?"""
    X, y, rng = np.vstack([X, X_test]), np.hstack([y, y_test]), np.random.default_rng(0)
    table, columns = [], [0, 6]
    for _ in range(splits):
        test, train = np.split(rng.permutation(len(y)), [len(y_test)])
        table.append(accuracies(X[train], y[train], X[test], y[test], LOG2_C[columns])[0])
    records = [
        {"log2 C": LOG2_C[j], "published": PUBLISHED["letter"][j]}
        | {f"{splits} random splits": f"{min(found):.2f} to {max(found):.2f}"}
        for j, found in zip(columns, np.transpose(table), strict=True)
    ]
    report.table("letter", records)


def reproduce(report):
    ours, records = {}, []
    for name, published in PUBLISHED.items():
        if data := report.load(name, "train", "test", scale=None if name == "dna" else "minmax"):
            ours[name], gap = accuracies(*data)
            worst = np.abs(ours[name] - published).max()
            report.expect(gap <= 1e-8, f"{name} is solved to 1e-8")
            report.expect(worst <= WITHIN.get(name, np.inf), f"{name} is {worst:.2f} points off")
            for source, row, off in [
                ("published", published, ""),
                ("ours", ours[name], f"{worst:.2f}"),
            ]:
                cells = {str(c): f"{value:.2f}" for c, value in zip(LOG2_C, row, strict=True)}
                records.append({"log2 C": f"{name}, {source}", **cells, "largest difference": off})
            if name == "letter":
                resplit(report, *data)
    if not ours:
        return
    report.table("accuracy", records)
    axes = report.figure("wang-scott", 1, len(ours), (3.4 * len(ours), 3.1))
    for ax, name in zip(axes, ours, strict=True):
        ax.plot(LOG2_C, ours[name], **plots.style(0), label="ours")
        ax.plot(LOG2_C, PUBLISHED[name], **plots.style(1), fillstyle="none", label="published")
        ax.set(title=name, xlabel="log2 C", ylabel="test accuracy (%)")
    axes[0].legend(frameon=False)


if __name__ == "__main__":
    raise SystemExit(main(only="wang_scott"))
