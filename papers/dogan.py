"""Dogan, Glasmachers and Igel (JMLR 17, 2016), with Liu (AISTATS 2007): consistency and circles."""

import numpy as np

import mcopt
from mcopt import plots
from mcopt.theory.claims import consistency as known
from mcopt.theory.claims.instances import circle
from papers.report import main

LOSSES = (*known.GOOD_ON_CLEAN, *known.POOR_ON_CLEAN)
CLEAN_CS, NOISY_CS = 10.0 ** np.arange(5), 10.0 ** np.arange(-4, 1)
SAMPLES = 5


def consistency(report):
    records, axes = [], report.figure("dogan-consistency", 2, 4, (11, 5.4))
    for ax, loss in zip(axes, (*known.CONSISTENT, *known.INCONSISTENT), strict=True):
        found = mcopt.theory.consistency(loss, points=325)
        found.plot(ax).get_legend().set_visible(ax is axes[0])
        report.expect(found.consistent == (loss in known.CONSISTENT), f"consistency of {loss}")
        records.append(
            {
                "loss": loss,
                "published": "consistent" if loss in known.CONSISTENT else "not consistent",
                "points that fail": f"{len(found.failures)} of {len(found.risks)}",
                "largest regret": f"{found.regrets.max():.3f}",
            }
        )
    report.table("consistency", records)
    records = [
        {
            "loss": loss,
            "p": p,
            "known": shown(scores),
            "ours": shown(mcopt.theory.conditional_risk(loss, p).scores),
        }
        for loss, p, scores in known.MINIMISERS
    ]
    report.expect(all(row["known"] == row["ours"] for row in records), "the minimisers")
    report.table("minimisers", records)


def shown(scores):
    return ", ".join(f"{round(score, 3) + 0.0:g}" for score in scores)


def circle_accuracy(loss, samples, Cs, X, y):
    """Accuracy by sample and C; NaN where W = 0 is optimal, and any argmax would be rounding."""
    table = []
    for sample in samples:
        problem = mcopt.Problem(*sample, loss, intercept="none")
        for C, solution in zip(Cs, mcopt.path(problem, Cs, tol=1e-9), strict=True):
            at_zero = problem.with_C(C).objective(np.zeros(problem.shape))
            zero = at_zero - solution.dual <= 1e-9 * at_zero
            table.append(
                np.nan if zero else 100 * np.mean((X @ solution.coef.T).argmax(axis=1) == y)
            )
    return np.reshape(table, (len(samples), len(Cs)))


def circles(report):
    rng = np.random.default_rng(0)
    test = circle(rng, 5000)
    clean = [circle(rng, 100) for _ in range(SAMPLES)]
    noisy = [circle(rng, 500, noise=0.9) for _ in range(SAMPLES)]
    records, means, axes = [], {}, report.figure("dogan-circles", 1, 2, (10, 3.6), sharey=True)
    for k, loss in enumerate(LOSSES):
        records.append({"loss": loss})
        for ax, name, samples, Cs in [
            (axes[0], "clean", clean, CLEAN_CS),
            (axes[1], "noisy", noisy, NOISY_CS),
        ]:
            table = circle_accuracy(loss, samples, Cs, *test)
            means[loss, name] = curve = np.nan_to_num(table, nan=100 / 3).mean(axis=0)
            zeros = np.isnan(table).sum()
            records[-1][f"{name}: accuracy"] = (
                "" if zeros == table.size else f"{curve.min():.1f} to {curve.max():.1f}"
            )
            records[-1][f"{name}: W = 0"] = f"{zeros} of {table.size}"
            ax.semilogx(Cs, curve, **plots.style(k), label=loss, fillstyle="none")
            ax.set(title=f"{name} circle", xlabel="C")
        lost = records[-1]["noisy: accuracy"] == ""
        report.expect(lost == (loss in known.LOST_IN_NOISE), f"whether {loss} has W = 0 in noise")
    axes[0].set_ylabel("accuracy on clean test points (%)")
    axes[1].annotate("W = 0, shown as chance", (1e-2, 36), ha="center", size="small")
    axes[0].figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False
    )
    report.table("circles", records)
    good, poor = (
        [means[loss, "clean"].max() for loss in group]
        for group in (known.GOOD_ON_CLEAN, known.POOR_ON_CLEAN)
    )
    report.expect(min(good) > max(poor), "WW, CS and MMR lead on the clean circle")


def reproduce(report):
    consistency(report)
    circles(report)


if __name__ == "__main__":
    raise SystemExit(main(only="dogan"))
