"""mcopt's own methods: what each heuristic is worth, found by switching it off."""

import importlib
import math
import statistics
import tempfile
import warnings
from functools import partial

import cvxpy as cp
import numpy as np

import mcopt
from benchmarks import datasets, sweep
from mcopt.child import Child
from mcopt.experiments.measuring import best_time
from mcopt.solvers import truncated_newton
from mcopt.solvers.newton import reduced
from papers.report import main

OFF = math.inf
SLOWEST = 5  # a solve is stopped at this many times its usual time, or a second
COMPILED = (
    "compiled.scan",
    "compiled.sweep",
    "solvers.ascent.damping",
    "solvers.ascent.passes",
    "solvers.newton.proximal_map",
)


def unturned(matrix, *_):
    return matrix, None


# What is switched off: the group of problems that it can affect, its module, and the new values.
ABLATIONS = {
    "nothing (the noise)": ("l2", "solvers.design", {}),
    "principal axes": ("l2", "solvers.design", {"turned": unturned}),
    "outliers' lengths": ("l2", "solvers.outliers", {"OUTLYING": OFF}),
    "shrinking": ("l2", "compiled.scan", {"SHRINKING": 1e30}),
    "full scans now and then": ("l2", "compiled.scan", {"FULL_SCANS": OFF}),
    "a full scan as the gap falls": ("l2", "solvers.ascent.passes", {"STALE": 0.0}),
    "scaling up to the margin": ("l2", "compiled.scan", {"STRETCHABLE": 0.0}),
    "damping by each feature's energy": ("l2", "solvers.ascent.damping", {"FLOOR": 1e6}),
    "adapting the damping": ("l2", "solvers.ascent.damping", {"LARGEST_CHANGE": 1.0}),
    "less momentum on a plateau": ("l2", "solvers.ascent.damping", {"MOMENTUM_CUT": 1e-30}),
    "leaning to less damping": ("l2", "solvers.ascent.passes", {"LEAN": 1.0}),
    "calming the damping with age": ("l2", "solvers.ascent.passes", {"YOUTH": 10**9}),
    "the intercept's share of a step": ("l2", "solvers.ascent.damping", {"INTERCEPT_STEP": OFF}),
    "sweeps between scans": ("l2", "solvers.ascent.passes", {"MOST_SWEEPS": 0}),
    "shuffling in blocks": ("l2", "compiled.sweep", {"BLOCK": 1}),
    "going back to busy rows": ("l2", "compiled.sweep", {"BUSY": OFF}),
    "discounting their travel": ("l2", "solvers.ascent.passes", {"CREEPING": 1e30}),
    "resting pairs on sparse rows": ("l2", "solvers.ascent.method", {"RESTING": 0.0}),
    "aiming below tol": ("l2", "solvers.ascent.method", {"AIM": 1.0}),
    "Newton's method after ascent": ("l2", "solvers.newton.handover", {"CLEARLY": OFF}),
    "the benefit of the doubt to ascent": (
        "l2",
        "solvers.newton.handover",
        {"CLEARLY": 0, "FAIR_SHARE": 0},
    ),
    "secant slopes": ("l2", "solvers.newton.proximal_map", {"SECANT": OFF}),
    "memory of a kink just left": ("norm", "solvers.newton.proximal_map", {"MEMORY": 0.0}),
    "sampling a smooth Hessian": ("l2", "solvers.newton.system", {"SAMPLE": OFF}),
    "slower sigma after a hard step": ("norm", "solvers.newton.step_size", {"EASY": OFF}),
    "restarts from the mean": ("norm", "solvers.ascent.splitting", {"WINDOW": 0.9}),
    "judging a mean early": ("norm", "solvers.ascent.splitting", {"MEAN_GAIN": 0}),
    "a norm's dearer Newton steps": ("norm", "solvers.newton.handover", {"NORM_OVERHEAD": 1}),
    "screening features": ("norm", "solvers.newton.screening", {"FEW_WEIGHTS": OFF}),
    "a rough solve to start from": ("norm", "solvers.newton.screening", {"ROUGH_STEPS": 0}),
    "raising C by stages": ("custom", "solvers.smoothing.method", {"FIRST_LEVERAGE": OFF}),
}


def hinge(scores, onehot):
    return cp.max(scores + 1 - onehot, axis=1) - cp.sum(cp.multiply(scores, onehot), axis=1)


def cases(folder):
    """Each problem's group, name, data and options."""
    small = ("digits", "dna", "vowel", "yeast", "pendigits", "satimage")
    for name in datasets.DENSE + datasets.TEXT:
        X, y = datasets.load(name, folder)
        yield "l2", f"{name}", X, y, {}
        yield "l2", f"{name}, two classes", X, datasets.two_classes(y), {"loss": "hinge"}
        for C in (0.1, 30) if name in (*small, "letter", "usps", "isolet") else (0.1,):
            yield "l2", f"{name}, C = {C}", X, y, {"C": C, "intercept": "penalized"}
        if name in datasets.RAW:
            yield "l2", f"{name}, raw", *datasets.load(name, folder, raw=True), {}
        if name in (*small, "letter", "ohsumed"):
            for loss in ("logistic", "squared_weston_watkins", *["ats"] * (name in small)):
                yield "l2", f"{name}, {loss}", X, y, {"loss": loss}
            for penalty in ("group_lasso", *["l1", "nuclear"] * (name != "ohsumed")):
                yield "norm", f"{name}, {penalty}", X, y, {"penalty": penalty}
            yield "norm", f"{name}, L1 logistic", X, y, {"loss": "logistic", "penalty": "l1"}
        for C in (1, 30) if name in small else ():
            yield "custom", f"{name}, C = {C}", X, y, {"loss": hinge, "C": C}
    for name, data, given in sweep.cases():
        X, y = data(2000)
        options = {key: value(len(y)) if callable(value) else value for key, value in given.items()}
        yield "norm" if "penalty" in options else "l2", f"generated: {name}", X, y, options
    X, y = sweep.blobs(2000, 200)
    X[0, 0] = 999_999_999
    yield "l2", "generated: one huge cell", X, y, {}


def solve(X, y, solver="auto", max_time=None, **options):
    return mcopt.solve(mcopt.Problem(X, y, **options), solver, max_time=max_time, warn=False)


def measure(problems, limits, module, values):
    """In a process of its own, since compiled loops take their constants once and for all."""
    warnings.simplefilter("ignore")
    for special in (truncated_newton, reduced):  # the rules under test are the general methods'
        special.suits = lambda *_: False
    for name, value in values.items():
        assert hasattr(importlib.import_module(f"mcopt.{module}"), name), name
        setattr(importlib.import_module(f"mcopt.{module}"), name, value)
    times = {}
    for name, X, y, options in problems:
        seconds, solution = best_time(
            partial(solve, X, y, max_time=limits.get(name), **options), 5, 0.1
        )
        times[name] = seconds, solution.status == "optimal"
    return times


def timed(problems, limits, module="solvers", values=None):
    with Child() as child, tempfile.TemporaryDirectory() as cache:
        if values and module in COMPILED:
            before_numba_loads = f"import os; os.environ['NUMBA_CACHE_DIR'] = {cache!r}"
            child.start(exec, before_numba_loads)
            child.receive()
        child.start(measure, problems, limits, module, values or {})
        while not isinstance(times := child.receive(), dict):  # the rest are signs of life
            pass
        return times


def reproduce(report):
    if report.offline or not report.folder:
        report.skipped.append("the benchmark sets")
        return
    groups = {}
    for group, *problem in cases(report.folder):
        groups.setdefault(group, []).append(problem)
    usual = {}
    for group, problems in groups.items():
        runs = [timed(problems, {}) for _ in range(3)]
        usual[group] = {name: statistics.median(run[name][0] for run in runs) for name in runs[0]}
        report.expect(
            all(done for _, done in runs[0].values()), f"every {group} solve is certified"
        )
    records = []
    for title, (group, module, values) in ABLATIONS.items():
        limits = {name: max(SLOWEST * seconds, 1) for name, seconds in usual[group].items()}
        times = timed(groups[group], limits, module, values)
        ratios = {name: seconds / usual[group][name] for name, (seconds, _) in times.items()}
        worst = max(ratios, key=ratios.get)
        records.append(
            {
                "switched off": title,
                "problems": len(ratios),
                "time": f"{np.exp(np.mean(np.log(list(ratios.values())))):.2f}",
                "worst": f"{ratios[worst]:.1f} ({worst})",
                "uncertified": sum(not done for _, done in times.values()),
            }
        )
        print(*records[-1].values(), sep=" | ", flush=True)
    report.table("ablation", records)


if __name__ == "__main__":
    raise SystemExit(main(only="methods"))
