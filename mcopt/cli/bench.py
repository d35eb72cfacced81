"""`mcopt bench`: solvers side by side."""

import argparse
from typing import Any

from .. import experiments, learners
from . import experiment, kernels, options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the command's arguments."""
    options.add_data(parser, nargs="+")
    group = parser.add_argument_group("what to run")
    group.add_argument(
        "--learner",
        **experiment.LIST,
        metavar="NAMES",
        help="whose problems (default: multiclass_svm, or linear with --loss or --penalty)",
    )
    group.add_argument(
        "--solver",
        "--solvers",
        **experiment.LIST,
        metavar="NAMES",
        help="ours, cvxpy's, sklearn, liblinear, libsvm, rehline, or FILE.py:NAME for a "
        "generator of your own (default: ours, clarabel, osqp and the installed peers)",
    )
    group.add_argument(
        "--Cs", type=experiment.numbers, metavar="LIST", help="a problem for each of these C"
    )
    group.add_argument("--repeats", type=int, default=3, metavar="N", help="(default: 3)")
    group.add_argument("--tol", type=float, help="the gap at which a run ends (default: 1e-6)")
    group.add_argument(
        "--accuracies",
        type=experiment.numbers,
        metavar="LIST",
        help="looser gaps to report as well (default: 1e-2,1e-4)",
    )
    group.add_argument(
        "--against",
        choices=["seconds", "passes", "iterations"],
        help="the horizontal axis of one problem's plot; several get a performance profile",
    )
    group.add_argument(
        "--show",
        metavar="NAME",
        help="its vertical axis: gap (the default), duality_gap, primal, or a callback's value",
    )
    group.add_argument(
        "--iterates", choices=["best", "raw", "both"], help="those that it draws (default: best)"
    )
    group.add_argument(
        "--callback",
        metavar="FILE.py:NAME",
        help="a function (coef, intercept) or (coef, intercept, problem) that returns a dict",
    )
    group.add_argument(
        "--threads", type=int, metavar="N", help="the most for each solver (default: the cores)"
    )
    kernels.add(parser)
    options.add(parser, *options.PROBLEM, "max_time", "max_iter", "seed")
    experiment.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    """Time the solvers, and print the table."""
    from ..experiments.benchmarking import usual_solvers

    experiment.protect_inputs(args, args.data)
    if args.repeats < 1:
        raise ValueError("--repeats must be at least 1")
    if args.Cs:
        options.refuse(args, ["C"], "with --Cs")
    problems, owners = _problems(args)
    if not args.plot or len(problems) > 1:
        options.refuse(args, ["against", "show", "iterates"], "without --plot of a single problem")
    if not args.callback and args.show not in (None, "gap", "duality_gap", "primal"):
        raise ValueError("without --callback, --show takes gap, duality_gap or primal")
    solvers = experiment.by_name(args.solver or usual_solvers(problems))
    names = experiment.new_names(args, solvers, problems)

    first = args.seed or 0
    with experiment.workers(args) as running:
        table = experiments.bench(
            problems,
            solvers,
            callback=args.callback and experiment.user_code(args.callback)[1],
            seeds=range(first, first + args.repeats),
            **options.given(args, "tol", "accuracies", "max_time", "max_iter", "threads"),
            **running,
        )
    for record in table.records:
        record["learner"] = owners[record["problem"]]
    table = table.renamed(names)
    if args.json:
        print(table.to_json())
    else:
        places = dict.fromkeys(f"{one['machine']}\n{one['versions']}" for one in table.records)
        print(table, *places, sep="\n")
    title = "{problem}: {objective}".format(**table.records[0]) if len(problems) == 1 else None
    drawing = {"x": args.against, "y": args.show, "iterates": args.iterates, "title": title}
    experiment.write_files(table, args, **drawing)
    return 0


def _problems(args: argparse.Namespace) -> tuple[dict[str, Any], dict[str, str]]:
    """Every problem by its title, and the learner that each belongs to."""
    given = options.given(args, *options.PROBLEM) | kernels.given(args)
    for name in options.given(args, "loss", "penalty"):
        given[name] = experiment.user_code(given[name])[1]
    names = args.learner or ["linear" if args.loss or args.penalty else "multiclass_svm"]
    costs = {f"C={C!r}".removesuffix(".0"): {"C": C} for C in args.Cs or []} or {"": {}}
    estimators = {
        (name, cost): learners.make_learner(name, **given, **costs[cost])
        for name in names
        for cost in costs
    }
    problems, owners = {}, {}
    for data, source in experiment.titles(args.data).items():
        X, y = options.load(args, source)
        for (name, cost), estimator in estimators.items():
            if not hasattr(estimator, "problems"):
                raise ValueError(f"the learner {name} minimises no objective to time solvers on")
            for part, problem in (parts := estimator.problems(X, y)).items():
                words = [data, name * (len(names) > 1), cost, part * (len(parts) > 1)]
                title = ", ".join(filter(None, words))
                problems[title], owners[title] = problem, name
    return problems, owners
