"""`mcopt check`: state each learner, solve it exactly and fast, and show that the answers agree."""

import argparse
import dataclasses
import logging
from typing import Any

import numpy as np
from scipy import sparse

from .. import tables
from ..experiments.checking import Report, Section, check
from ..learners import LEARNERS, learner_options, make_learner
from ..problems import Problem, validation
from ..solvers.precompiling import compiling_ahead
from . import kernels, options

DEFAULT_LEARNERS = (
    "binary_svm",
    "multiclass_svm",
    "hard_multiclass_svm",
    "constraint_classification",
    "one_vs_all",
    "all_vs_all",
    "output_codes",
)
CONVEX = [name for name, learner in LEARNERS.items() if learner.estimator != "Perceptron"]
DECOMPOSITIONS = DEFAULT_LEARNERS[-3:]
SAMPLE_VALUES = 1_000_000  # of X, in all the columns checked by default
SAMPLE_COLUMNS = (3, 50)  # the fewest and the most

log = logging.getLogger("mcopt")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    options.add_data(parser, nargs="?", help=options.DATA_HELP + " (default: wine, scaled)")
    several: dict[str, Any] = {"metavar": "NAMES", "type": options.comma_list, "action": "extend"}
    parser.add_argument(
        "--learner",
        **several,
        help=f"any of {', '.join(CONVEX)} (default: the SVMs and the three decompositions)",
    )
    parser.add_argument(
        "--solver",
        **several,
        help="solvers to hold against Clarabel (default: every fast one, and osqp on small data)",
    )
    parser.add_argument("--code", help="the code of output_codes, such as dense or minimal")
    parser.add_argument(
        "--columns",
        type=int,
        metavar="N",
        help="how many of a decomposition's binary problems to check (default: up to 50, by size)",
    )
    kernels.add(parser)
    options.add(parser, *options.PROBLEM, "tol", "max_time", "max_iter", "seed", "json", "plot")


def run(args: argparse.Namespace) -> int:
    """Check each learner, printing as they finish. Return 1 if the check fails."""
    learners = _learners(args)
    if args.data is None:
        args.data, args.scale = "wine", args.scale or "minmax"
    X, y = options.load(args)
    sections = []
    with compiling_ahead(sparse.issparse(X)):
        for name, estimator in learners.items():
            sections.append(_check(name, estimator, X, y, args))
            if args.json:
                for finding in sections[-1].findings:
                    log.info("%s: %s", name, finding)
            else:
                print(sections[-1], end="\n\n", flush=True)
    report = Report(sections)
    print(tables.to_json(report.records) if args.json else report.summary)
    if args.plot:
        from .. import plots

        plots.save(report.plot(), args.plot)
    return 0 if report.ok else 1


def _learners(args: argparse.Namespace) -> dict[str, Any]:
    """The estimators by name, each with those of the given options that it takes."""
    names = args.learner or (["linear"] if args.loss or args.penalty else DEFAULT_LEARNERS)
    for name in names:
        if name not in CONVEX:
            raise ValueError(f"check takes the learners {', '.join(CONVEX)}, not {name!r}")
    given = options.given(args, *options.PROBLEM, "code") | kernels.given(args)
    taken = {name: learner_options(name) for name in names}
    options.refuse(args, sorted(set(given).difference(*taken.values())), f"to {', '.join(names)}")
    if not set(names) & set(DECOMPOSITIONS):
        options.refuse(args, ["columns"], f"to {', '.join(names)}")
    elif args.columns is not None:
        validation.count(args.columns, "--columns")
    given["random_state"] = args.seed or 0
    return {
        name: make_learner(name, **{key: given[key] for key in given if key in taken[name]})
        for name in names
    }


def _check(name: str, estimator: Any, X: Any, y: Any, args: argparse.Namespace) -> Section:
    """Check one learner. A binary one gets the first two classes."""
    classes, findings = np.unique(y), []
    if LEARNERS[name].estimator == "BinarySVM" and len(classes) > 2:
        rows = np.flatnonzero(np.isin(y, classes[:2]))
        X, y = X[rows][:, rows] if args.kernel == "precomputed" else X[rows], y[rows]
        findings.append(f"This is on the classes {classes[0]} and {classes[1]} alone.")
    columns = estimator.problems(X, y)
    sample = _sample(columns, args.columns)
    if len(sample) < len(columns):
        findings.append(
            f"This is on {len(sample)} of the {len(columns):,} columns, evenly spaced; "
            "--columns checks more."
        )
    limits = options.given(args, "tol", "max_time", "max_iter", "seed")
    (section,) = check(sample, args.solver, learner=name, **limits).sections
    return dataclasses.replace(section, findings=findings + section.findings)


def _sample(columns: dict[str, Problem], wanted: int | None) -> dict[str, Problem]:
    """Some of a decomposition's columns: by default, as many as cvxpy can solve in seconds."""
    titles = list(columns)
    size = np.mean([problem.features.stored + 1 for problem in columns.values()])
    count = min(len(titles), wanted or int(np.clip(SAMPLE_VALUES / size, *SAMPLE_COLUMNS)))
    chosen = (titles[place * len(titles) // count] for place in range(count))
    return {title: columns[title] for title in chosen}
