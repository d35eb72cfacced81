"""Allwein, Schapire and Singer, "Reducing multiclass to binary" (JMLR 1, 2000)."""

import numpy as np
from sklearn.model_selection import train_test_split

import mcopt
from mcopt import codes, plots
from mcopt.theory.claims.allwein import FIGURE_2, FIGURE_2_CODE, FIGURE_2_SCORES
from papers.report import main

CODES = ("one_vs_all", "complete", "all_pairs", "dense", "sparse")
SPLIT_HERE, SPLIT_GIVEN = ("iris", "wine", "yeast"), ("satimage", "vowel", "pendigits")


def figure_2(report):
    records = []
    for decoding, published in FIGURE_2.items():
        ours = codes.distances(FIGURE_2_CODE, FIGURE_2_SCORES, decoding)
        report.expect(
            np.allclose(ours, published, rtol=1e-5, atol=0.5 * (decoding != "hamming")), decoding
        )
        for source, values in [("published", published), ("ours", ours.round(2))]:
            cells = {f"row {r}": f"{value:.8g}" for r, value in enumerate(values, 1)}
            records.append({"decoding": decoding, "source": source, **cells})
    report.table("figure 2", records)


def splits(report):
    for name in SPLIT_HERE:
        if data := report.load(name, scale="minmax"):
            X, X_test, y, y_test = train_test_split(
                *data, test_size=0.3, stratify=data[1], random_state=0
            )
            yield name, X, y, X_test, y_test
    for name in SPLIT_GIVEN:
        if data := report.load(name, "train", "test", scale="minmax"):
            yield name, *data


def errors(model, X, y):
    """The error of Hamming and of loss-based decoding, from the same binary classifiers."""
    away = (
        codes.distances(model.code_, model.column_scores(X), rule) for rule in ("hamming", "hinge")
    )
    return [np.mean(model.classes_[distances.argmin(axis=1)] != y) for distances in away]


def reproduce(report):
    figure_2(report)
    tests, trainings, points = [], [], {code: [] for code in CODES}
    for name, X, y, X_test, y_test in splits(report):
        tests.append({"data": name, "K": len(set(y))})
        trainings.append({"data": name})
        for code in CODES:
            model = mcopt.OutputCodes(code=code, decoding="hinge", tol=1e-4).fit(X, y)
            train, test, bound = (
                errors(model, X, y),
                errors(model, X_test, y_test),
                model.error_bound_,
            )
            report.expect(train[1] <= bound, f"Theorem 1 on {name}, {code}")
            report.expect(train[0] <= 2 * bound, f"Corollary 2 on {name}, {code}")
            tests[-1][code] = f"{100 * test[0]:.1f} / {100 * test[1]:.1f}"
            trainings[-1][code] = f"{train[0]:.2f} ≤ {2 * bound:.2f} / {train[1]:.2f} ≤ {bound:.2f}"
            points[code].append([(bound, train[1]), (2 * bound, train[0]), test])
    report.table("bounds", trainings)
    report.table("test errors", tests)

    axes = report.figure("allwein", 1, 3, (11, 3.8))
    labels = [
        ("Theorem 1", "bound", "training error, loss-based"),
        ("Corollary 2", "bound", "training error, Hamming"),
        ("Decoding", "test error, Hamming", "test error, loss-based"),
    ]
    for panel, (ax, (title, across, up)) in enumerate(zip(axes, labels, strict=True)):
        for k, code in enumerate(CODES):
            ax.plot(
                *np.array(points[code])[:, panel].T,
                **plots.style(k) | {"linestyle": ""},
                label=code,
            )
        ax.axline((0, 0), slope=1, color="0.3", linewidth=0.8, label="equal")
        if across == "bound":
            ax.axvspan(1, max(ax.get_xlim()[1], 1.1), color="0.92", zorder=0, label="vacuous")
        ax.set(title=title, xlabel=across, ylabel=up)
        ax.margins(x=0)
    axes[0].figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False
    )


if __name__ == "__main__":
    raise SystemExit(main(only="allwein"))
