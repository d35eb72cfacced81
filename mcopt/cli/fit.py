"""`mcopt fit DATA -o MODEL`: train a classifier, print its certificate and save it."""

import argparse
import logging
import time
from pathlib import Path
from typing import Any

from .. import io, learners, tables
from ..io.data.named import BUNDLED, locate
from ..learners import LEARNERS, learner_options, make_learner
from ..models.codes import CODES
from ..models.decoding import DECODINGS
from . import kernels, options

log = logging.getLogger("mcopt")

# A decomposition into more problems than this shows only their total. JSON has them all.
MAX_LISTED = 12

_LEARNER_OPTIONS = (*options.PROBLEM, *options.SOLVER, "lam", "code", "decoding", "voting", "jobs")
_KEYWORDS = {"seed": "random_state", "jobs": "n_jobs"}
_FORMATS = {"primal": ".10g", "dual": ".10g", "gap": ".1e", "seconds": ".3g"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "learners:\n" + "\n".join(
        f"  {name:27}{learner.summary}" for name, learner in LEARNERS.items()
    )
    parser.add_argument("-o", "--output", metavar="MODEL", help="the model file to write")
    add = parser.add_argument_group("learner").add_argument
    add(
        "--learner",
        choices=LEARNERS,
        metavar="NAME",
        help="listed below (default: multiclass_svm, or linear with --loss or --penalty)",
    )
    add("--lam", type=float, help="in place of -C, for C = 1 / (lam * rows)")
    add("--code", choices=CODES, help="for output_codes (default: dense)")
    add("--decoding", choices=DECODINGS, help="for output_codes (default: hinge)")
    add("--voting", choices=["majority", "tournament"], help="for all_vs_all (default: majority)")
    add(
        "--estimator",
        choices=["perceptron", "averaged_perceptron"],
        help="what a decomposition or constraint classification trains in place of the SVM",
    )
    add("--jobs", type=int, metavar="N", help="columns of a decomposition to train at once")
    add("--calibrate", action="store_true", help="fit one temperature, for probabilities")
    kernels.add(parser)
    add = parser.add_argument_group("row weights").add_mutually_exclusive_group().add_argument
    add("--weights", metavar="COLUMN", help="the column of DATA that holds each row's weight")
    add("--weights-file", metavar="FILE", help="a file with a weight for each row of DATA")
    options.add_data(parser)
    options.add(parser, *options.PROBLEM, *options.SOLVER, "json", "plot")


def run(args: argparse.Namespace) -> int:
    """Train, save, and print the certificate."""
    _check_outputs(args)
    name = args.learner or ("linear" if args.loss or args.penalty else "multiclass_svm")
    estimator = _estimator(args, name)
    kernel_map = _kernel_map(args, estimator)
    data = options.dataset(args, weights=args.weights)
    weights = _weights(args, data)
    weighted = {} if weights is None else {"sample_weight": weights}

    X = data.X
    steps: list[Any] = []
    if args.scale:
        steps.append(io.Scaling.fit(X, args.scale, weights))
        X = steps[-1].transform(X)
    if kernel_map:
        kernel_map.gamma = _gamma(kernel_map, X, weights)
        X = kernel_map.fit_transform(X)
        steps.append(kernel_map.predictor_)
    start, temperature = time.perf_counter(), None
    if args.calibrate:
        calibrated = learners.Calibrated(estimator).fit(X, data.y, **weighted)
        estimator, temperature = calibrated.estimator_, calibrated.temperature_
    else:
        estimator.fit(X, data.y, **weighted)
    seconds = time.perf_counter() - start

    model = io.Model(data.schema, tuple(steps), estimator.predictor_, data.spelling, temperature)
    if args.output:
        io.save(model, args.output)
    if hasattr(estimator, "training_error_") and args.class_weight is None:
        accuracy = 1 - estimator.training_error_  # to predict a kernel's rows can outlast its fit
    else:
        accuracy = float(estimator.score(X, data.y, weights))
    record = {
        "learner": name,
        "rows": len(data.y),
        "features": data.schema.features,
        "classes": len(model.classes_),
        "training_accuracy": accuracy,
        **({"support_vectors": len(estimator.support_)} if args.kernel and not kernel_map else {}),
        **_certificate(estimator, seconds),
        **({"temperature": temperature} if temperature else {}),
    }
    print(tables.to_json(record) if args.json else _as_text(record))
    if args.output:
        log.info("saved the model as %s", args.output)
    else:
        log.info("the model is not saved; -o MODEL saves it")
    if args.plot:
        from .. import plots

        draw = plots.decision_regions if data.schema.features == 2 else plots.margins
        plots.save(draw(model if steps else estimator, data.X, data.y), args.plot)
    return 0


def _check_outputs(args: argparse.Namespace) -> None:
    inputs = [args.data if args.data in BUNDLED else locate(args.data, folder=args.data_folder)]
    inputs += options.given(args, "cost_file", "weights_file").values()
    outputs = list(options.given(args, "output", "plot").values())
    for path in outputs:
        io.check_writable(path, inputs)
    if len({Path(path).resolve() for path in outputs}) < len(outputs):
        raise ValueError("the model and the plot need two different files")


def _weights(args: argparse.Namespace, data: io.Dataset) -> Any:
    weights = data.weights if args.weights_file is None else io.read_weights(args.weights_file)
    if weights is None:
        return None
    if len(weights) != len(data.y):
        raise ValueError(
            f"{args.weights_file} has {len(weights):,} weights, but {len(data.y):,} rows are used; "
            "if rows are dropped, keep the weights in a column, and name it with --weights"
        )
    if not weights.any():
        raise ValueError("every weight is zero, so there is nothing to fit")
    return weights


def _estimator(args: argparse.Namespace, name: str) -> Any:
    """Build the learner, refusing any option that it would ignore."""
    if args.C is not None:
        options.refuse(args, ["lam"], "together with -C")
    if args.estimator or LEARNERS[name].estimator == "Perceptron":
        options.refuse(args, ["weights", "weights_file"], "to a perceptron")
    if args.estimator and "estimator" not in learner_options(name):
        options.refuse(args, ["estimator"], f"to the learner {name}")
    # In a decomposition each column has an intercept, but Kesler's rows carry their own.
    perceptrons = ["max_iter"] if name == "constraint_classification" else ["max_iter", "intercept"]
    outer: dict[str, Any] = {}
    inner: dict[str, Any] = {}
    for option, value in options.given(args, *_LEARNER_OPTIONS).items():
        keyword = _KEYWORDS.get(option, option)
        if args.estimator and option in perceptrons:
            inner[keyword] = value
        elif keyword in learner_options(name):
            outer[keyword] = value
        else:
            options.refuse(args, [option], f"to the learner {name}")
    if args.estimator:
        outer["estimator"] = make_learner(args.estimator, **inner)
    return make_learner(name, **outer)


def _kernel_map(args: argparse.Namespace, estimator: Any) -> Any:
    """Give the estimator its kernel or, if it cannot take one, return a map to features."""
    kernel, own = kernels.given(args), estimator.get_params()
    if not kernel:
        return None
    if "kernel" in own and own.get("penalty", "l2") == "l2" and own.get("estimator") is None:
        estimator.set_params(**kernel)
        return None
    options.refuse(args, ["cache_size"], "to explicit features, which this learner needs")
    return learners.KernelMap(**kernel)


def _gamma(kernel_map: Any, X: Any, weights: Any) -> Any:
    """A map takes no row weights, but its rule for gamma must count them."""
    from ..problems.kernels.reading import read_kernel  # `--help` would wait for numba

    options = kernel_map.get_params()
    return options["gamma"] if weights is None else read_kernel(X, weights, **options).gamma


def _certificate(estimator: Any, seconds: float) -> dict[str, Any]:
    """Return the bounds. A decomposition's are its columns' sums, with their worst gap."""
    fields = ("solver", "primal", "dual", "gap", "status", "seconds")
    if not hasattr(estimator, "solutions_"):  # A perceptron minimises nothing.
        parts = getattr(estimator, "estimators_", [getattr(estimator, "estimator_", estimator)])
        return dict.fromkeys(fields) | {
            "solver": "perceptron",
            "status": "separated" if all(part.converged_ for part in parts) else "limit",
            "seconds": seconds,
            "updates": sum(part.n_updates_ for part in parts),
        }
    columns = [{field: getattr(one, field) for field in fields} for one in estimator.solutions_]
    if not hasattr(estimator, "code_"):
        return columns[0]
    worst = max(columns, key=lambda column: (column["status"] != "optimal", column["gap"]))
    return worst | {
        "solver": ", ".join(dict.fromkeys(column["solver"] for column in columns)),
        **{key: sum(column[key] for column in columns) for key in ("primal", "dual", "seconds")},
        "columns": columns,
    }


def _as_text(record: dict[str, Any]) -> str:
    columns = record.get("columns", [])
    shown = ("solver", "primal", "dual", "gap", "updates", "status", "seconds")
    rows = [{key: record[key] for key in shown if record.get(key) is not None}]
    if columns:
        listed = enumerate(columns if len(columns) <= MAX_LISTED else [], 1)
        total = {"column": f"all {len(columns)}", **rows[0]}
        rows = [*({"column": str(number), **column} for number, column in listed), total]
    return (
        "{learner} on {rows:,} rows, {features:,} features and {classes:,} classes\n\n"
        "{table}\n\ntraining accuracy {training_accuracy:.2%}"
        + "\nsupport vectors {support_vectors:,}" * ("support_vectors" in record)
        + "\ntemperature {temperature:.4g}" * ("temperature" in record)
    ).format(table=tables.to_text(rows, _FORMATS), **record)
