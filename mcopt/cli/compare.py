"""`mcopt compare`: learners side by side."""

import argparse
import contextlib
import pkgutil
from typing import Any

from .. import experiments, tables
from . import experiment, kernels, options

_LEARNER_OPTIONS = ("intercept", "penalty", "class_weight", "solver", "tol", "max_time", "max_iter")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the command's arguments."""
    options.add_data(parser, nargs="+")
    group = parser.add_argument_group("what to compare")
    group.add_argument(
        "--learner",
        "--learners",
        **experiment.LIST,
        metavar="NAMES",
        help="learners or losses by name, scikit-learn classes such as sklearn.svm.SVC, or "
        "FILE.py:NAME for your own loss, estimator or (estimator, grid) (default: the lecture's)",
    )
    group.add_argument(
        "--Cs",
        type=experiment.numbers,
        metavar="LIST",
        help="the values of C to choose among (default: 0.01,0.1,1,10,100); -C fixes one",
    )
    group.add_argument(
        "--grid",
        action="append",
        default=[],
        metavar="NAME=LIST",
        help="another parameter to choose, in each learner that has it, such as code=dense,sparse",
    )
    group.add_argument(
        "--scoring",
        **experiment.LIST,
        metavar="NAMES",
        help="scikit-learn's scorers, or FILE.py:NAME; the first chooses (default: accuracy)",
    )
    group.add_argument("--folds", type=int, metavar="N", help="(default: 5)")
    group.add_argument(
        "--inner-folds", type=int, metavar="N", help="those that choose the settings (default: 3)"
    )
    group.add_argument(
        "--test", action="append", metavar="FILE", help="held-out data, once for each DATA"
    )
    kernels.add(parser).add_argument(
        "--gammas",
        type=lambda text: list(map(kernels.gamma, options.comma_list(text))),
        metavar="LIST",
        help="those to choose among, with C (default: 1/16 to 16 times scale); --gamma fixes one",
    )
    options.add(parser, "C", *_LEARNER_OPTIONS, "seed")
    experiment.add_arguments(parser)
    parser.add_argument(
        "--rank-plot",
        type=options.output_file(".png", ".svg", ".pdf"),
        metavar="FILE",
        help="draw the critical-difference diagram over several DATA",
    )


def run(args: argparse.Namespace) -> int:
    """Cross-validate the learners, and print the table."""
    experiment.protect_inputs(args, args.data + (args.test or []))
    if args.Cs:
        options.refuse(args, ["C"], "with --Cs")
    sources = experiment.titles(args.data)
    if args.test and len(args.test) != len(sources):
        raise ValueError("give --test once for each DATA, in the same order")
    learners = _learners(args)
    names = experiment.new_names(args, learners, sources)
    if min(len(sources), len(learners)) < 2:
        options.refuse(args, ["rank_plot"], "without two data sets and two learners")
    data = {name: options.dataset(args, source) for name, source in sources.items()}
    test = {
        name: options.held_out(args, file, data[name].schema)
        for name, file in zip(data, args.test or [], strict=False)
    }
    with experiment.workers(args) as running:
        table = experiments.compare(
            data,
            learners,
            test=test,
            scoring=experiment.by_name(args.scoring or ["accuracy"]),
            **options.given(args, "folds", "inner_folds", "scale", "seed"),
            **running,
        ).renamed(names)
    print(tables.to_json(table.summary) if args.json else table)
    experiment.write_files(table, args)
    return 0


def _learners(args: argparse.Namespace) -> dict[str, Any]:
    """Each learner with its grid. An option goes to those that take it, and one of them must."""
    from ..experiments import entrants
    from ..learners import learner_options, make_learner

    fixed = options.given(args, *_LEARNER_OPTIONS)
    if args.penalty:
        fixed["penalty"] = experiment.user_code(args.penalty)[1]
    grid = dict(map(_choices, args.grid))
    if costs := args.Cs or (args.C is not None and [args.C]):
        grid["C"] = entrants.checked_costs(costs)
    kernel = kernels.given(args)
    if args.gammas:
        options.refuse(args, ["gamma"], "with --gammas")
    if gammas := args.gammas or ("gamma" in kernel and [kernel.pop("gamma")]):
        grid["gamma"] = entrants.checked_gammas(gammas, args.kernel)
    unused, learners = {*fixed, *grid}, {}
    for title, learner in experiment.by_name(args.learner or entrants.lecture(args.kernel)).items():
        if isinstance(learner, str) and learner.startswith("sklearn."):
            learner = _scikit_learn(learner)
        if isinstance(learner, tuple):
            learners[title] = learner  # its file has said everything
            continue
        if entrants.is_estimator(learner):
            learner.set_params(
                **{name: kernel[name] for name in kernel.keys() & learner.get_params()}
            )
            chosen = {name: grid[name] for name in grid if name in learner.get_params()}
        else:
            name, own = entrants.describe(learner)
            takes = learner_options(name)
            given = {option: fixed[option] for option in fixed if option in takes}
            learner = make_learner(name, **own, **given, **kernel, random_state=args.seed or 0)
            usual: dict[str, Any] = {} if "lam" in grid else {"C": list(entrants.DEFAULT_CS)}
            usual |= entrants.gamma_grid(args.kernel, None)
            chosen = {
                option: values for option, values in (usual | grid).items() if option in takes
            }
            unused -= given.keys()
        unused -= chosen.keys()
        learners[title] = learner, chosen
    if unused:
        raise ValueError(f"none of these learners takes {' or '.join(sorted(unused))}")
    return learners


def _choices(text: str) -> tuple[str, list[Any]]:
    name, equals, values = text.partition("=")
    if not equals:
        raise ValueError(f"--grid takes NAME=LIST, such as code=dense,sparse, not {text}")
    return name.strip(), [_value(item) for item in options.comma_list(values)]


def _value(text: str) -> Any:
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(text)
    return {"True": True, "False": False, "None": None}.get(text, text)


def _scikit_learn(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)()
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise ValueError(f"cannot make {name}: {error}") from None
