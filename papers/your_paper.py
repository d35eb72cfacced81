"""A solver figure, a table and a rank diagram, ready for a paper. Copy this to start your own."""

import io

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import train_test_split

import mcopt
from mcopt.experiments import SHORT_NAMES
from mcopt.solvers.examples import adagrad, frank_wolfe
from papers.report import main

SETS = ("iris", "wine", "digits", "ecoli", "yeast", "vowel", "dna", "satimage", "pendigits")
LEARNERS = ["crammer_singer", "weston_watkins", "lee_lin_wahba", "mmr", "logistic", "all_vs_all"]
PANELS = [
    ("seconds", "gap", "best"),
    ("passes", "gap", "both"),
    ("passes", "duality_gap", "best"),
    ("passes", "test error", "raw"),
]
WIDTH = 6.5  # inches, as of the page's text, so that the fonts keep their size
DOCUMENT = r"""\documentclass{article}
\usepackage[textwidth=6.5in, textheight=9in]{geometry}
\usepackage{booktabs, graphicx}
\begin{document}
\begin{figure}
\centering
\includegraphics{solvers.pdf}
\caption{Solvers of the multiclass SVM.}
\end{figure}
\input{times.tex}
\input{accuracy.tex}
\begin{figure}
\centering
\includegraphics{ranks.pdf}
\caption{Mean ranks. A bar joins learners that cannot be told apart.}
\end{figure}
\end{document}
"""


def sgd(problem, rng, batch_size=32):
    """Minibatch steps of 1/t, which suit a 1-strongly convex objective."""
    coef, intercept, t = np.zeros(problem.shape), np.zeros(problem.shape[0]), 0
    while True:
        rows, t = rng.integers(problem.n_given, size=batch_size), t + 1
        g_coef, g_intercept = problem.subgradient(coef, intercept, rows)
        coef, intercept = coef - g_coef / t, intercept - g_intercept / t
        yield coef, intercept


def time_solvers(name, X, y, seeds, max_time):
    X, X_test, y, y_test = train_test_split(X, y, test_size=1 / 3, stratify=y, random_state=0)
    problem = mcopt.multiclass_svm(X, y, C=0.1, intercept="penalized")

    def test_error(coef, intercept):
        predicted = problem.classes[(X_test @ coef.T + intercept).argmax(axis=1)]
        return {"test error": np.mean(predicted != y_test)}

    solvers = {
        r"SGD, $\eta_t = 1/t$": sgd,
        "AdaGrad": adagrad,
        "Frank-Wolfe": frank_wolfe,
        "coordinate ascent": "coordinate",
        "scikit-learn": "sklearn",
    }
    return mcopt.bench(
        {f"Multiclass SVM on {name}, $C = 0.1$": problem},
        solvers,
        seeds=seeds,
        tol=1e-4,
        max_time=max_time,
        max_iter=None,
        callback=test_error,
    )


def draw_solvers(runs, axes):
    """Four panels, under one title and one legend."""
    figure = axes[0].figure
    for ax, (x, y, iterates) in zip(axes, PANELS, strict=True):
        runs.plot(x, y, iterates=iterates, title="", escape=False, ax=ax)
    legend = axes[1].get_legend()
    names = [text.get_text() for text in legend.get_texts()]
    notes = " ".join(legend.get_title().get_text().replace("\nthin", "; thin").split())
    figure.legend(
        legend.legend_handles,
        names,
        title=notes,
        loc="outside lower center",
        ncols=3,
        frameon=False,
    )
    for ax in axes:
        ax.get_legend().remove()
    figure.suptitle(runs.records[0]["problem"])


def as_pdf(figure):
    with io.BytesIO() as file:
        figure.savefig(file, format="pdf")
        return file.getvalue()


@plt.rc_context({"font.size": 8, "pdf.fonttype": 42})
def reproduce(report):
    name, seeds, seconds, folds = ("wine", 2, 0.1, 2) if report.offline else ("digits", 5, 2, 10)
    runs = time_solvers(name, *report.load(name, scale="maxabs"), seeds, seconds)
    report.expect({"limit", "optimal"} >= set(runs.frame.status), "every solver runs")
    draw_solvers(runs, axes := report.figure("your-solvers", 2, 2, (WIDTH, 5.4)))
    print(runs)

    data = {name: tuple(pair) for name in SETS if (pair := report.load(name))}
    table = mcopt.compare(data, LEARNERS, folds=folds, scale="standard").renamed(SHORT_NAMES)
    report.expect(table.frame.score.notna().all(), "every learner has a score")
    (ax,) = report.figure("your-ranks", 1, 1, (WIDTH * 0.8, 2))
    table.critical_difference(ax=ax)
    print(table)
    report.table("ranks", table.ranks.round({"mean_rank": 2, "p": 4}).to_dict("records"))

    times = {"to 1e-2": "to $10^{-2}$", "to 1e-4": "to $10^{-4}$", "gap": "final gap"}
    report.files |= {
        "solvers.pdf": as_pdf(axes[0].figure),
        "ranks.pdf": as_pdf(ax.figure),
        "times.tex": runs.to_latex(escape=False, columns=times, spread=True, caption=True).encode(),
        "accuracy.tex": table.to_latex(number=".1%", caption=True, label="tab:accuracy").encode(),
        "paper.tex": DOCUMENT.encode(),
    }


if __name__ == "__main__":
    raise SystemExit(main(only="your_paper"))
