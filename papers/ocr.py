"""Handwritten words (Taskar, Guestrin and Koller): a chain against letters taken one at a time."""

import string
import sys
import warnings
from pathlib import Path

import numpy as np

import mcopt
from benchmarks.sequences import ocr
from papers.report import main

C, FOLDS = 0.1, range(10)
PUBLISHED = {"multiclass SVM": 0.713812, "chain SVM": 0.787844}  # pystruct's example, on fold 1
NEAR = 0.005  # its runs stop early, and its flat SVM is one-vs-all


def reproduce(report):
    report.claims("claims", "structured")
    if not (Path(report.folder or "") / "structured" / "ocr.npz").is_file() or report.offline:
        report.skipped.append("ocr")
        print("skipped ocr: it needs structured/ocr.npz in --data-folder", file=sys.stderr)
        return
    learners = {
        "multiclass SVM": mcopt.MulticlassSVM(C=C, intercept="none"),
        "averaged chain perceptron": mcopt.Perceptron(structure="chain", average=True, max_iter=20),
        "chain CRF": mcopt.StructuredClassifier("chain", "logistic", C=10 * C),
        "chain SVM": mcopt.StructuredClassifier("chain", C=C),
    }
    small, large = np.empty((2, len(learners), len(FOLDS)))
    for fold in FOLDS:
        one, rest = ocr(report.folder, [fold]), ocr(report.folder, np.delete(FOLDS, fold))
        for place, (name, model) in enumerate(learners.items()):
            small[place, fold] = accuracy(name, model, one, rest)
            large[place, fold] = accuracy(name, model, rest, one)
    records = []
    for place, name in enumerate(learners):
        if name in PUBLISHED:
            report.expect(abs(small[place, 1] - PUBLISHED[name]) < NEAR, f"the accuracy of {name}")
        records.append(
            {
                "learner": name,
                "trained on fold 1": f"{small[place, 1]:.1%}",
                "published": f"{PUBLISHED[name]:.1%}" if name in PUBLISHED else "",
                "on each fold": f"{small[place].mean():.1%} ± {small[place].std(ddof=1):.1%}",
                "on nine folds": f"{large[place].mean():.1%} ± {large[place].std(ddof=1):.1%}",
            }
        )
    report.expect((small[-1] > small[0]).all(), "the chain's lead on every fold")
    report.table("accuracy", records)
    transitions(report, learners["chain SVM"].fit(*ocr(report.folder, [1])))


def accuracy(name, model, train, test):
    if "chain" not in name:
        train, test = (list(map(np.concatenate, part)) for part in (train, test))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the perceptron stopped")
        return model.fit(*train).score(*test)


def transitions(report, model):
    A, letters = model.coef_[-26 * 26 :].reshape(26, 26), string.ascii_lowercase
    strongest = [divmod(place, 26) for place in np.argsort(-A, axis=None)[:5]]
    pairs = ", ".join(letters[j] + letters[k] for j, k in strongest)
    bounds = {"lower bound": model.solution_.dual, "upper bound": model.solution_.primal}
    report.table(
        "fold-1", [{k: f"{v:.4f}" for k, v in bounds.items()} | {"strongest pairs": pairs}]
    )


if __name__ == "__main__":
    raise SystemExit(main(only="ocr"))
