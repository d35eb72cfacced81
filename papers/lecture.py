"""The lecture "From Binary to Multiclass Classification" (CS 6355, Structured Prediction)."""

import math

import numpy as np

import mcopt
from mcopt import plots
from mcopt.theory.claims.reductions import CYCLE, THREE_SIDES
from papers.report import main

LEARNERS = {
    "one-vs-all": mcopt.OneVsAll(),
    "all-vs-all": mcopt.AllVsAll(),
    "output code (minimal)": mcopt.OutputCodes(code="minimal"),
    "perceptron": mcopt.Perceptron(),
    "constraint classification": mcopt.ConstraintClassifier(),
    "multiclass SVM": mcopt.MulticlassSVM(),
}


def clusters(centres, spread, each=20):
    y = np.repeat(np.arange(len(centres)), each)
    return np.array(centres)[y] + spread * np.random.default_rng(0).normal(size=(len(y), 2)), y


def equivalences(report):
    report.claims("equivalences", "hinge-reformulation", "slacks-are-losses", "two-classes")
    report.claims("kesler", "kesler-separability", "constraint-hard", "constraint-soft")
    X, y = np.array([[1, 2], [3, 4]]), [0, 2]
    Z = mcopt.kesler([*X, [0, 0]], [*y, 1]).toarray().astype(int)
    pairs = [(x, label, k) for x, label in zip(X, y, strict=True) for k in range(3) if k != label]
    records = [
        {"x": tuple(x.tolist()), "label": label, "rival": k}
        | {f"block {j}": tuple(block) for j, block in enumerate(z.reshape(3, 2).tolist())}
        for (x, label, k), z in zip(pairs, Z, strict=False)
    ]
    report.table("kesler rows", records)


def regions(report):
    X, y = clusters([(-3, -2), (3, -2), (3, 3), (-2, 2)], 0.8)
    axes = report.figure("lecture-regions", 2, 3, (10, 6), sharex=True, sharey=True)
    for ax, (name, learner) in zip(axes, LEARNERS.items(), strict=True):
        plots.decision_regions(
            learner.fit(X, y), X, y, margins=False, support=False, legend=False, ax=ax
        )
        ax.set_title(name)
        ax.label_outer()


def middle_class(report, left, right):
    X, y = clusters([(-1, 0), (0, 0), (1, 0)], 0.15)
    records = []
    for ax, name in [(left, "one-vs-all"), (right, "multiclass SVM")]:
        model = LEARNERS[name].fit(X, y)
        plots.decision_regions(model, X, y, margins=False, support=False, legend=False, ax=ax)
        ax.set_title(f"a class between two others: {name}", size="medium")
        records.append({"learner": name, "training errors of 60": (model.predict(X) != y).sum()})
    report.table("middle class", records)
    found = mcopt.theory.separability(X, y)
    report.expect(found.argmax and not found.one_vs_all, "argmax separates, and one-vs-all cannot")


def margins_and_slacks(report, ax):
    X, y = clusters([(-2, -1), (2, -1), (0, 2)], 1.0, each=12)
    model = mcopt.MulticlassSVM().fit(X, y)
    plots.decision_regions(model, X, y, legend=False, ax=ax)
    for x, slack in zip(X, model.solution_.slacks, strict=True):
        if slack > 0.05:
            ax.annotate(f"{slack:.1f}", x, (6, 4), textcoords="offset points", size="small")
    ax.set_title("margins (dashed), support vectors (ringed), slacks", size="medium")


def vote_cycle(report, ax):
    model = mcopt.AllVsAll(C=math.inf).fit(*THREE_SIDES)
    plots.decision_regions(model, *THREE_SIDES, margins=False, support=False, legend=False, ax=ax)

    def votes(points):
        return (model.column_scores(points)[:, None] * model.code_ > 0).sum(axis=2)

    grid = np.meshgrid(np.linspace(*ax.get_xlim(), 400), np.linspace(*ax.get_ylim(), 400))
    tied = votes(np.stack(grid, axis=-1).reshape(-1, 2)).max(axis=1) == 1
    ax.contourf(*grid, tied.reshape(400, 400), [0.5, 1.5], colors="none", hatches=["///"])
    ax.plot(*CYCLE.T, "k*", markersize=11)
    ax.set_title("all-vs-all: one vote each (hatched)", size="medium")
    report.expect(votes(CYCLE).tolist() == [[1, 1, 1]], "the votes at (4, 5) tie in a cycle")


def reproduce(report):
    equivalences(report)
    regions(report)
    axes = report.figure("lecture-cases", 2, 2, (9.5, 7))
    middle_class(report, *axes[:2])
    margins_and_slacks(report, axes[2])
    vote_cycle(report, axes[3])
    report.claims("code", "lecture-code-decodes", "lecture-code-distance", "code-length")


if __name__ == "__main__":
    raise SystemExit(main(only="lecture"))
