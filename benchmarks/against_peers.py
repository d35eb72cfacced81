"""Time to an exact answer: mcopt against LIBLINEAR, ReHLine, scikit-learn and cvxpy.

Ours is the whole call, from arrays to a certified gap. A peer gets its data already converted and
the loosest tolerance that, in hindsight, comes within the same gap of the optimum.
"""

import argparse
import functools
import math
import statistics
import sys
import time
import warnings
from typing import NamedTuple

import mcopt
from mcopt.arrays import with_narrow_indices
from mcopt.compiled.compiler import compile_seconds
from mcopt.experiments.cells import Store, environment
from mcopt.experiments.fingerprints import fingerprint
from mcopt.experiments.measuring import Budget, arrival, best_time, climb, gap_from, prepare_peer
from mcopt.experiments.peers import PEERS, Peer, ScikitLearn
from mcopt.experiments.watchdog import Watchdog

from . import datasets
from .common import header, row

REPEATS = 5  # of short runs, on both sides; the least time counts


class Clarabel(Peer):
    """The textbook slack problem in cvxpy, with none of mcopt's rescaling."""

    name, tolerances = "clarabel", (1e-8, 1e-11)

    def prepare(self, problem):
        problem.to_cvxpy("slack")  # imports cvxpy

        def fit(tol, seed):
            stated = problem.to_cvxpy("slack")
            accuracy = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], tol)
            stated.solve("CLARABEL", canon_backend="SCIPY", **accuracy)
            return stated

        return fit

    def read(self, model, problem):
        return model.var_dict["W"].value, model.var_dict["b"].value.ravel(), None


class LogisticRegression(ScikitLearn):
    """One of scikit-learn's solvers. A Cholesky factor is tried only where it may win."""

    tolerances, LARGEST_FACTOR = (1e-2, 1e-12), 1500

    def __init__(self, solver):
        self.name = solver

    def refusal(self, problem):
        large = self.name == "newton-cholesky" and math.prod(problem.shape) > self.LARGEST_FACTOR
        return "so many weights" if large else None

    def prepare(self, problem):
        from sklearn import linear_model

        model = linear_model.LogisticRegression(C=problem.C, solver=self.name, max_iter=10**6)
        X = with_narrow_indices(problem.X.copy())
        return lambda tol, seed: model.set_params(tol=tol).fit(X, problem.labels)


class Contest(NamedTuple):
    title: str
    peers: tuple[Peer, ...]
    sets: tuple[str, ...]
    targets: dict[float, tuple[float, float]]  # gap: geometric mean and worst case
    raw: bool = False
    loss: str = "crammer_singer"
    penalty: str = "l2"
    intercept: str = "penalized"
    Cs: tuple[float, ...] | None = None
    limit: float = 10.0


LIBLINEAR = (PEERS["liblinear"],)
CONTESTS = {
    "dense": Contest(
        "LIBLINEAR `-s 4`, dense, scaled", LIBLINEAR, datasets.DENSE, {1e-6: (30, 5), 1e-3: (15, 1)}
    ),
    "raw": Contest(
        "LIBLINEAR `-s 4`, dense, raw",
        LIBLINEAR,
        datasets.RAW,
        {1e-6: (100, 5)},
        raw=True,
        limit=30.0,
    ),
    "text": Contest(
        "LIBLINEAR `-s 4`, text",
        LIBLINEAR,
        datasets.TEXT,
        {1e-6: (10, 2), 1e-3: (7, 1)},
        limit=20.0,
    ),
    "binary": Contest(
        "binary SVM: the faster of LIBLINEAR `-s 3` and ReHLine",
        (*LIBLINEAR, PEERS["rehline"]),
        datasets.DENSE + datasets.TEXT,
        {1e-6: (4, 1)},
        loss="hinge",
        limit=4.0,
    ),
    "logistic": Contest(
        "logistic: the fastest solver of `LogisticRegression`",
        tuple(map(LogisticRegression, ("lbfgs", "newton-cg", "newton-cholesky"))),
        datasets.DENSE + datasets.TEXT + tuple(datasets.EMBEDDINGS),
        {1e-6: (3, 1.5)},
        loss="logistic",
        intercept="free",
        Cs=(1.0,),
    ),
    "l1": Contest(
        "L1 logistic: LIBLINEAR `-s 6`",
        LIBLINEAR,
        datasets.DENSE + datasets.TEXT,
        {1e-6: (2, 1)},
        loss="binary_logistic",
        penalty="l1",
        Cs=(1.0,),
    ),
    "cvxpy": Contest(
        "cvxpy with Clarabel, where it finishes",
        (Clarabel(),),
        ("digits", "dna", "vowel", "yeast", "satimage"),
        {1e-8: (50, 10)},
        intercept="free",
        Cs=(1.0,),
        limit=120.0,
    ),
}
PLOTTED = {  # four wins and two losses
    *(("dense", "vowel", 0.1), ("dense", "letter", 1), ("raw", "digits", 1)),
    *(("text", "news20", 1), ("text", "banking77", 1), ("binary", "ohsumed", 0.1)),
}


class Result(NamedTuple):
    key: str
    data: str
    C: float
    gap: float
    ours: float
    certified: bool
    peer: str
    theirs: float
    arrived: bool  # if not, `theirs` is a lower bound
    note: str

    @property
    def ratio(self):
        return self.theirs / self.ours if self.certified else math.nan

    @property
    def counts(self):
        return self.arrived or self.key != "cvxpy"


class Case:
    """One problem, with the peers' traces on it. Those are saved; our own times never are."""

    def __init__(self, key, name, C, args):
        self.contest, self.name, self.C, self.args = CONTESTS[key], name, C, args
        self.key = key
        X, y = datasets.load(name, args.folder, raw=self.contest.raw)
        form = self.contest.loss, self.contest.penalty, C
        y = datasets.two_classes(y) if mcopt.losses.NAMED[form[0]].margin == "binary" else y
        self.build = functools.partial(mcopt.Problem, X, y, *form, intercept=self.contest.intercept)
        self.problem, self.known = self.build(), {}
        self.identity = fingerprint([X, y, form, self.contest.intercept, environment()])

    def saved(self, what, compute):
        store, key = self.args.out, fingerprint([self.identity, what])
        result = self.known.get(key) or (store and store.get(key))
        if result is None:
            result = compute()
            if store and not result.get("retry"):
                store.put(key, result)
        self.known[key] = result
        return result

    def solve(self, tol, **options):
        problem = self.build()
        return mcopt.solve(problem, tol=tol, max_time=self.args.our_limit, **options)

    @functools.cached_property
    def bound(self):
        """A certified lower bound, so near the optimum that it costs a peer next to nothing."""

        def compute():
            solution = self.solve(min(self.contest.targets) / 100)
            return {"dual": solution.dual, "retry": solution.gap > min(self.contest.targets) / 10}

        result = self.saved(["optimum", min(self.contest.targets)], compute)
        return None if result["retry"] else result["dual"]

    @property
    def peers(self):
        return [peer for peer in self.contest.peers if not peer.refusal(self.problem)]

    def trace(self, peer, child):
        budget = Budget(
            sorted(self.contest.targets, reverse=True), self.args.limit or self.contest.limit
        )

        def compute():
            child.hold(prepare_peer, self.problem, peer, REPEATS)
            trace = climb(child, peer, self.bound, budget)
            if trace.get("failure") in ("error", "crashed"):
                sys.exit(f"{peer.name} failed on {self.name}: {trace['note']}")
            return trace

        return self.saved([peer.name, *budget], compute)

    def ours(self, gap):
        """Our time, and whether the gap was certified. A call that compiled is made again."""
        while True:
            compiled = compile_seconds()
            seconds, solution = best_time(lambda: self.solve(gap), REPEATS)
            if compile_seconds() - compiled < seconds / 100:
                return seconds, solution.status == "optimal"

    def theirs(self, gap, child):
        """The first peer to arrive or, if none does, the one that tried longest."""
        if self.bound is None:
            return "", math.nan, False, "no certified optimum"
        traces = {peer.name: self.trace(peer, child) for peer in self.peers}
        arrivals = [
            (point["seconds"], name, point["tol"])
            for name, trace in traces.items()
            if (point := arrival(trace["history"], self.bound, gap))
        ]
        if arrivals:
            seconds, name, tol = min(arrivals)
            return name, seconds, True, f"tolerance {tol:.0e}"
        name, trace = max(traces.items(), key=lambda item: item[1]["seconds"])
        gaps = [gap_from(self.bound, point["primal"]) for point in trace["history"]]
        return name, trace["seconds"], False, f"{min(gaps):.0e} short" if gaps else "no answer"


def times(ratio, bounded=False):
    return "≥ " * bounded + (f"{ratio:.0f}x" if ratio >= 10 else f"{ratio:.2g}x")


def summarise(results):
    header("against", "gap", "cases", "peer short", "geometric mean", "worst", "target", "met")
    for name, contest in CONTESTS.items():
        for gap, (mean_goal, worst_goal) in contest.targets.items():
            tried = [one for one in results if (one.key, one.gap) == (name, gap) and one.counts]
            if not (cases := [one for one in tried if not math.isnan(one.ratio)]):
                continue
            mean = statistics.geometric_mean(one.ratio for one in cases)
            worst = min(cases, key=lambda one: one.ratio)
            bounded = sum(not one.arrived for one in cases)
            if len(cases) < len(tried):
                verdict = f"no: {len(tried) - len(cases)} not certified"
            elif mean >= mean_goal and worst.ratio >= worst_goal:
                verdict = "yes"
            else:
                lost = any(one.arrived and one.ratio < worst_goal for one in cases)
                verdict = "no" if lost or not bounded else "not shown"
            where = f"{times(worst.ratio, not worst.arrived)} ({worst.data}, C = {worst.C:g})"
            found = [len(tried), bounded, times(mean, bounded > 0), where]
            row(contest.title, f"{gap:.0e}", *found, f"{mean_goal}x, {worst_goal}x", verdict)


def line(one):
    ratio = "-" if math.isnan(one.ratio) else times(one.ratio, not one.arrived)
    return [
        *(one.key, one.data, f"{one.C:g}", f"{one.gap:.0e}"),
        f"{one.ours:.3g}" + ("" if one.certified else ", not certified"),
        "≥ " * (not one.arrived) + f"{one.theirs:.3g}",
        f"{one.peer}, {one.note}",
        f"**{ratio}**" if one.ratio < 1 else ratio if one.counts else "left out",
    ]


def draw(cases, child, path):
    """Gap against time, for the cases in `PLOTTED` or, if none of them ran, the first six."""
    from matplotlib import pyplot

    from mcopt import plots

    cases = [case for case in cases if case.bound is not None]
    chosen = [case for case in cases if (case.key, case.name, case.C) in PLOTTED] or cases[:6]
    shape = math.ceil(len(chosen) / 3), min(len(chosen), 3)
    figure = pyplot.figure(
        figsize=(3.4 * shape[1] + 0.5, 2.7 * shape[0] + 0.4), layout="constrained"
    )
    legend = {}
    for place, case in enumerate(chosen, 1):
        curves = {"mcopt, certified": []}
        for tol in (1e-1, 1e-2, 1e-3, 1e-4, 1e-6):
            seconds, solution = best_time(functools.partial(case.solve, tol), REPEATS)
            curves["mcopt, certified"].append({"seconds": seconds, "primal": solution.primal})
        curves |= {peer.name: case.trace(peer, child)["history"] for peer in case.peers}
        ax = plots.convergence(curves, optimum=case.bound, ax=figure.add_subplot(*shape, place))
        ax.set_title(f"{case.name} ({case.key}), C = {case.C:g}", fontsize="medium")
        names = [text.get_text() for text in ax.get_legend().get_texts()]
        legend |= dict(zip(names, ax.get_legend().legend_handles, strict=True))
        ax.get_legend().remove()
    figure.legend(legend.values(), legend, loc="outside upper center", ncols=3, frameon=False)
    plots.save(figure, path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="the folder of data sets")
    parser.add_argument("--rows", nargs="+", choices=CONTESTS, default=list(CONTESTS))
    parser.add_argument("--sets", nargs="+", choices=CONTESTS["logistic"].sets)
    parser.add_argument("--Cs", "-C", nargs="+", type=float, help="default: 0.1 1 30 (8 for text)")
    parser.add_argument("--limit", type=float, help="seconds for one run of a peer")
    parser.add_argument("--our-limit", type=float, default=60, help="seconds for one of our runs")
    parser.add_argument("--out", type=Store, help="a folder in which peers' results are kept")
    parser.add_argument("--plot", help="draw gap against time in this file")
    args = parser.parse_args()
    warnings.simplefilter("ignore", mcopt.LimitWarning)  # the table says so

    start, cases, results = time.perf_counter(), [], []
    with Watchdog() as child:
        for key in args.rows:
            contest = CONTESTS[key]
            possible = datasets.DENSE if key == "cvxpy" else contest.sets
            for name in (
                [one for one in args.sets if one in possible] if args.sets else contest.sets
            ):
                largest = 8.0 if name in datasets.TEXT else 30.0
                for C in args.Cs or contest.Cs or (0.1, 1.0, largest):
                    cases.append(case := Case(key, name, C, args))
                    for gap in contest.targets:
                        theirs = case.theirs(gap, child)
                        results.append(Result(key, name, C, gap, *case.ours(gap), *theirs))
                        print(*line(results[-1]), sep=" | ", file=sys.stderr)
        if not results:
            parser.error("none of these sets belongs to these rows")
        summarise(results)
        header("row", "data", "C", "gap", "mcopt (s)", "peer (s)", "peer", "ratio")
        for result in results:
            row(*line(result))
        print(
            "\n≥ marks a peer that never came within the gap, and is charged its longest run. "
            "Losses are in bold.",
            f"Compiling or loading kernels took {compile_seconds():.1f} s, counted apart; "
            f"the whole run took {time.perf_counter() - start:.0f} s.",
            "{machine}. {versions}.".format(**environment()),
            sep="\n",
            flush=True,
        )
        if args.plot:
            draw(cases, child, args.plot)


if __name__ == "__main__":
    main()
