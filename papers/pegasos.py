"""Pegasos (Shalev-Shwartz, Singer, Srebro and Cotter) and averaging: errors against bounds."""

import numpy as np

import mcopt
from mcopt import plots
from mcopt.theory.claims import rates
from papers.report import main

LAMBDA, RUNS = 0.1, 5
METHODS = {
    "full batches, mean iterate": (rates.PEGASOS, 10_000),
    "last iterate": (rates.LAST, 500_000),
    "weighted average": (rates.WEIGHTED, 500_000),
}


def reproduce(report):
    X, y = report.load("wine", scale="minmax")
    problems = {
        "hinge": mcopt.binary_svm(X, y == 1, lam=LAMBDA, intercept="none"),
        "crammer_singer": mcopt.multiclass_svm(X, y, lam=LAMBDA, intercept="none"),
    }
    records, axes = [], report.figure("pegasos", 1, 3, (11, 3.7), sharey=True)
    for ax, (method, (rate, steps)) in zip(axes, METHODS.items(), strict=True):
        for colour, (loss, problem) in zip(plots.COLOURS, problems.items(), strict=False):
            T, error, bound = rate.measure(problem, steps, RUNS)
            report.expect((error <= bound).all(), f"the bound for {method}, {loss}")
            late = T[-1] / 100 <= T
            records.append(
                {
                    "method": method,
                    "loss": loss,
                    "steps": f"{T[-1]:,.0f}",
                    "error": f"{error[-1]:.1e}",
                    "bound": f"{bound[-1]:.1e}",
                    "largest error / bound": f"{(error / bound).max():.1e}",
                    "slope": f"{np.polyfit(np.log(T[late]), np.log(error[late]), 1)[0]:.2f}",
                }
            )
            ax.loglog(T, bound, "--", color=colour, label=f"bound, {loss}")
            ax.loglog(T, error, color=colour, label=f"measured, {loss}")
        ax.set(title=method, xlabel="steps")
    axes[0].set_ylabel("F - min F")
    axes[0].legend(frameon=False, loc="lower left")
    report.table("rates", records)


if __name__ == "__main__":
    raise SystemExit(main(only="pegasos"))
