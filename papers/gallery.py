"""A gallery of objectives from the literature: each solved, proved, and held against cvxpy."""

import math

import numpy as np

import mcopt
from papers import objectives
from papers.report import main

AGREEMENT = 2e-6  # our tol, and as much again for Clarabel's own


def reproduce(report):
    X, y = report.load("wine", scale="minmax")
    y = np.unique(y, return_inverse=True)[1]
    records = []
    for objective in objectives.NAMED + objectives.GENERAL:
        options, name = objective(X, y), objective.__name__
        solution = mcopt.solve(mcopt.Problem(X, y, **options), tol=1e-6)
        value = objectives.plain(X, y, options).solve("CLARABEL", canon_backend="SCIPY")
        report.expect(solution.status == "optimal", f"a proof for {name}")
        report.expect(abs(solution.primal - value) <= AGREEMENT * value, f"the optimum of {name}")
        records.append(
            {
                "objective": name,
                "solver": solution.solver,
                "lower bound": f"{solution.dual:.6f}",
                "upper bound": f"{solution.primal:.6f}",
                "plain cvxpy": f"{value:.6f}",
            }
        )
    report.table("optima", records)
    rejection(report, X, y)
    price_of_fairness(report, X, y)
    ramp(report, X, y)
    implicit_bias(report)


def rejection(report, X, y):
    """On two features the classes overlap, so some rows are worth declining."""
    X, records = X[:, :2], []
    for price in (0.25, 0.3):
        solution = mcopt.solve(mcopt.Problem(X, y, C=10, **objectives.reject_option(X, y, price)))
        scores = X @ solution.coef.T + solution.intercept
        accepted, wrong = scores[:, -1] > 0, scores[:, :-1].argmax(axis=1) != y
        report.expect(wrong[accepted].mean() < wrong.mean(), f"fewer errors at a price of {price}")
        shares = {"accepted": accepted, "wrong": wrong, "wrong, of those accepted": wrong[accepted]}
        records.append({"price": price} | {k: f"{v.mean():.0%}" for k, v in shares.items()})
    report.table("rejection", records)


def price_of_fairness(report, X, y):
    """The optimum is convex in the bound, and its slope is minus the sum of the prices."""
    records, step = [], 1e-4
    for bound in (0.01, 0.05, 0.1):
        below, here, above = (
            mcopt.solve(mcopt.Problem(X, y, **objectives.fair(X, y, bound + h)), tol=1e-10)
            for h in (-step, 0, step)
        )
        price, slope = here.prices[0].sum(), (below.primal - above.primal) / (2 * step)
        report.expect(abs(price - slope) <= 1e-2 * slope, f"the price of fairness at {bound}")
        records.append(
            {
                "bound": bound,
                "optimum": f"{here.primal:.3f}",
                "price": f"{price:.1f}",
                "fall of the optimum per unit": f"{slope:.1f}",
            }
        )
    report.table("fairness", records)


def ramp(report, X, y):
    """Each convex step lies above the ramp's objective and touches it, so that can only fall."""
    y = np.where(np.arange(len(y)) % 10 == 0, (y + 1) % 3, y)  # a tenth of the labels are wrong
    solution, onehot, values = mcopt.solve(mcopt.Problem(X, y, C=10)), np.eye(3)[y], []
    for _ in range(4):
        scores = X @ solution.coef.T + solution.intercept
        losses = (scores + 1 - onehot).max(axis=1) - (scores - 1 + onehot).max(axis=1)
        values.append(np.sum(solution.coef**2) / 2 + 10 * losses.sum())
        options = objectives.ramp_step(X, y, scores)
        solution = mcopt.solve(mcopt.Problem(X, y, C=10, **options), tol=1e-6)
    falls = np.diff(values) <= 1e-5 * values[0]
    report.expect(falls.all() and values[-1] < values[0], "the fall of the ramp's objective")
    report.table("ramp", [{"step": i, "objective": f"{v:.3f}"} for i, v in enumerate(values)])


def gradient_descent(problem, rng):
    """Steps grow as the loss falls, which keeps to the same path and covers far more of it."""
    W = np.zeros(problem.shape)
    while True:
        W = W - 0.3 * problem.subgradient(W)[0] / problem.objective(W)
        yield W, None


def implicit_bias(report):
    """With no penalty the weights grow for ever, and their direction tends to the SVM's."""
    y = np.arange(30) % 3
    X = np.eye(3)[y] + 0.25 * np.random.default_rng(0).normal(size=(30, 3))
    svm = mcopt.solve(mcopt.multiclass_svm(X, y, math.inf, intercept="none")).coef
    problem, records, angles = mcopt.Problem(X, y, "logistic", None, intercept="none"), [], []
    for steps in (10, 100, 1000):
        W = mcopt.solve(problem, gradient_descent, tol=0, max_iter=steps).last[0]
        cosine = np.vdot(W, svm) / np.linalg.norm(W) / np.linalg.norm(svm)
        angles.append(math.degrees(math.acos(cosine)))
        length = f"{np.linalg.norm(W):.1f}"
        records.append({"steps": steps, "|W|": length, "degrees from the SVM": f"{angles[-1]:.2f}"})
    report.expect(angles == sorted(angles)[::-1] and angles[-1] < 2, "the turn towards the SVM")
    report.table("implicit bias", records)


if __name__ == "__main__":
    raise SystemExit(main(only="gallery"))
